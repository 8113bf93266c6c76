//! What happens at `-m`, and how memory comes back.

use crate::support::{Tallyd, Telnet, eventually};

const LIMIT: usize = 8 << 20;
const VALUE_SIZE: usize = 4000;
const REFUSING: &[&str] = &["-m", "8", "--cache", "-M"];
const OUT_OF_MEMORY: &str = "SERVER_ERROR out of memory storing object";

fn value(number: usize) -> String {
    format!("{number:0VALUE_SIZE$}")
}

/// Stores `prefix0`, `prefix1`, ... until one is refused, and returns how many went in.
fn fill(client: &mut Telnet, prefix: &str) -> usize {
    for number in 0..=LIMIT / VALUE_SIZE {
        let reply = client.set(&format!("{prefix}{number}"), &value(number));
        if reply != "STORED" {
            assert_eq!(reply, OUT_OF_MEMORY);
            return number;
        }
    }
    panic!("more was stored than the limit allows");
}

#[test]
fn a_full_cache_that_may_not_evict_refuses_writes_and_drops_nothing() {
    let server = Tallyd::start(REFUSING);
    let mut client = Telnet::to(&server);
    client.set("counter", "1");
    let stored = fill(&mut client, "k");
    assert!(stored * VALUE_SIZE > LIMIT / 2, "only {stored} fitted");

    let large = "x".repeat(500_000);
    assert_eq!(client.set("k0", &large), OUT_OF_MEMORY);
    for number in 0..stored {
        assert_eq!(client.get(&format!("k{number}")), Some(value(number)));
    }
    assert_eq!(client.ask("incr counter 1"), "2");
    assert_eq!(client.stat("evictions"), 0);
    assert!(client.stat("bytes") <= LIMIT as u64);
}

#[test]
fn a_data_store_holds_many_times_its_memory() {
    let server = Tallyd::start(&["-m", "2", "--fsync", "everysec"]);
    let mut client = Telnet::to(&server);
    client.set("counter", "1");
    let stored = LIMIT / VALUE_SIZE;
    for number in 0..stored {
        assert_eq!(client.set(&format!("k{number}"), &value(number)), "STORED");
    }
    for number in 0..stored {
        assert_eq!(client.get(&format!("k{number}")), Some(value(number)));
    }
    assert_eq!(client.ask("incr counter 1"), "2");
    assert_eq!(
        (client.stat("evictions"), client.stat("curr_items")),
        (0, stored as u64 + 1)
    );
    assert!(client.stat("bytes") <= 2 << 20 && client.stat("cold_reads") > 0);
}

#[test]
fn deleting_or_flushing_makes_room() {
    let server = Tallyd::start(REFUSING);
    let mut client = Telnet::to(&server);
    let stored = fill(&mut client, "k");
    for number in 0..100 {
        assert_eq!(client.ask(&format!("delete k{number}")), "DELETED");
    }
    assert!(fill(&mut client, "n") >= 90);

    assert_eq!(client.ask("flush_all"), "OK");
    eventually("flushed items are freed", || client.stat("curr_items") == 0);
    assert!(fill(&mut client, "f") >= stored * 9 / 10);
}

#[test]
fn a_cache_evicts_what_is_not_read() {
    let server = Tallyd::start(&["-m", "8", "--cache"]);
    let mut client = Telnet::to(&server);
    let written = 3 * LIMIT / VALUE_SIZE;
    client.set("hot", "kept");
    for number in 0..written {
        assert_eq!(client.set(&format!("k{number}"), &value(number)), "STORED");
        assert_eq!(client.get("hot").unwrap(), "kept");
    }
    let (items, evictions) = (client.stat("curr_items"), client.stat("evictions"));
    assert_eq!(items + evictions, written as u64 + 1);
    let held = items as usize * VALUE_SIZE;
    assert!((LIMIT / 2..LIMIT).contains(&held), "{items} items");
}

#[test]
fn expired_items_give_their_memory_back_unread() {
    let server = Tallyd::start(REFUSING);
    let mut client = Telnet::to(&server);
    client.set("lasting", "v");
    let stored = fill(&mut client, "k");
    for number in 0..stored {
        assert_eq!(client.ask(&format!("touch k{number} 1")), "TOUCHED");
    }

    eventually("expired items are freed", || client.stat("curr_items") == 1);
    assert!(client.stat("bytes") < LIMIT as u64 / 10);
    assert!(fill(&mut client, "n") >= stored * 9 / 10);
    assert_eq!(client.get("lasting").unwrap(), "v");
}

#[test]
fn a_write_refused_under_noreply_is_logged_at_a_limited_rate() {
    const REFUSED: usize = 1000;
    let server = Tallyd::start(REFUSING);
    let mut client = Telnet::to(&server);
    fill(&mut client, "k");
    let lines = || server.log().matches("noreply").count();
    assert_eq!(lines(), 0);

    let request = format!("set more 0 0 {VALUE_SIZE} noreply\r\n{}\r\n", value(0));
    client.send(request.repeat(REFUSED));
    assert_eq!(client.ask("mn"), "MN");
    eventually("the refusal is logged", || lines() > 0);
    assert!(lines() < REFUSED / 10);
}

#[test]
fn pages_pinned_by_a_few_survivors_are_reused_for_another_size() {
    const LIMIT: usize = 24 << 20;
    let server = Tallyd::start(&["-m", "24"]);
    let mut client = Telnet::to(&server);
    let item = |size: usize, n: usize| (format!("{size}:{n}"), format!("{n:0size$}"));
    let sizes = [400, 1500, 6000, 30_000];
    let count = |size| LIMIT / 2 / size;
    for size in sizes {
        for (key, value) in (0..count(size)).map(|n| item(size, n)) {
            client.send(format!("set {key} 7 0 {size} noreply\r\n{value}\r\n"));
        }
        let held: usize = client.stats("slabs")["total_malloced"].parse().unwrap();
        assert!(held < LIMIT, "{held} bytes are held with values of {size}");
        for n in (0..count(size)).filter(|n| n % 8 != 0) {
            client.send(format!("delete {size}:{n} noreply\r\n"));
        }
    }
    for size in sizes {
        for (key, value) in (0..count(size)).step_by(8).map(|n| item(size, n)) {
            let expected = [format!("VALUE {key} 7 {size}"), value];
            assert_eq!(client.list(&format!("get {key}")), expected);
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn large_survivors_pin_only_their_own_memory() {
    const LIMIT: usize = 64 << 20;
    let server = Tallyd::start(&["-m", "64", "-t", "4", "--cache", "-M"]);
    let peak_resident = || (server.mebibytes("VmHWM") as usize) << 20;
    let mut clients = [(); 4].map(|()| Telnet::to(&server));
    let at_start = peak_resident();
    let item = |size: usize, n: usize| {
        let value = format!("{n:08}").repeat((size + n % 5 * 3000) / 8);
        (format!("{size}:{n}"), value)
    };
    let sizes = [70_000, 150_000, 300_000, 90_000, 500_000, 30_000];
    let count = |size| LIMIT / 2 / size;
    for size in sizes {
        for n in 0..count(size) {
            let (key, value) = item(size, n);
            assert_eq!(clients[n % 3].set(&key, &value), "STORED");
        }
        for n in (0..count(size)).filter(|n| n % 8 != 0) {
            assert_eq!(clients[3].ask(&format!("delete {size}:{n}")), "DELETED");
        }
    }
    let grown = peak_resident() - at_start;
    assert!(grown < LIMIT + LIMIT / 4, "it grew by {grown} bytes");
    for size in sizes {
        for (key, value) in (0..count(size)).step_by(8).map(|n| item(size, n)) {
            assert!(clients[0].get(&key) == Some(value), "{key} has changed");
        }
    }
}
