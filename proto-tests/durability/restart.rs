//! Each kind of write comes back after `kill -9`, in both modes.

use super::client::{Client, incr, numbered, set, store};
use super::folder::{Folder, stop};
use super::{MIB, MODES, noise, unix_time};
use crate::support::{Packet, Tallyd, Telnet, eventually};

/// Runs `write`, kills the server at once, and gives the next one to `check`.
fn across_a_kill<T>(write: impl Fn(&Tallyd) -> T, check: impl Fn(&Tallyd, T)) {
    for mode in MODES {
        let folder = Folder::new();
        let written = write(&folder.start(mode));
        check(&folder.start(mode), written);
    }
}

/// Every item's key, absolute expiry, CAS, size and flags. The last access is not kept.
fn metadata(server: &Tallyd) -> Vec<String> {
    let is_kept = |field: &&str| !field.starts_with("la=") && !field.starts_with("fetch=");
    let kept = |line: &String| Vec::from_iter(line.split(' ').filter(is_kept)).join(" ");
    let lines = Telnet::to(server).list("lru_crawler metadump all");
    let mut items: Vec<_> = lines.iter().map(kept).collect();
    items.sort();
    items
}

fn wait_for_second(second: u32) {
    eventually("the time comes", || unix_time() >= second);
}

#[test]
fn values_of_every_size() {
    const LENS: [usize; 5] = [0, 1, 4096, 20 * MIB, 105];
    across_a_kill(
        |server| {
            let mut client = Client::to(server);
            for (number, len) in LENS.into_iter().enumerate() {
                client.ok(numbered(number, len));
            }
        },
        |server, ()| {
            for (number, len) in LENS.into_iter().enumerate() {
                Client::to(server).expect_numbered([number], len);
            }
        },
    );
}

#[test]
fn keys_of_any_bytes() {
    let keys = || [b"\0 \r\n\xff".to_vec(), vec![b'k'; 250]];
    across_a_kill(
        |server| {
            for key in keys() {
                let request = Packet::request("set", key.clone()).extra(0).extra(0);
                Client::to(server).ok(request.value(key));
            }
        },
        |server, ()| {
            for key in keys() {
                let reply = Client::to(server).ok(Packet::request("get", key.clone()));
                assert_eq!(reply.value, key);
            }
        },
    );
}

#[test]
fn the_result_of_every_command_with_its_flags_cas_and_expiry() {
    #[rustfmt::skip]
    const WRITES: [(&str, &str); 17] = [
        ("set flagged 4294967295 0 1\r\nf", "STORED"),
        ("add relative 1 3600 1\r\nr", "STORED"),
        ("set absolute 2 4000000000 1\r\na", "STORED"),
        ("set joined 3 3600 1\r\n-", "STORED"),
        ("replace joined 4 7200 1\r\nb", "STORED"),
        ("append joined 0 0 1\r\nc", "STORED"),
        ("prepend joined 0 0 1\r\na", "STORED"),
        ("set counter 5 3600 1\r\n9", "STORED"),
        ("incr counter 100", "109"),
        ("decr counter 10", "99"),
        ("touch flagged 4100000000", "TOUCHED"),
        ("touch relative 0", "TOUCHED"),
        ("mg absolute T4200000000", "HD"),
        ("set deleted 0 0 1\r\nd", "STORED"),
        ("delete deleted", "DELETED"),
        ("set lapsed 0 0 1\r\nl", "STORED"),
        ("set lapsed 0 -1 1\r\nm", "STORED"),
    ];
    across_a_kill(
        |server| {
            let mut client = Telnet::to(server);
            for (request, reply) in WRITES {
                assert_eq!(client.ask(request), reply, "{request}");
            }
            metadata(server)
        },
        |server, before| {
            assert_eq!(metadata(server), before);
            let all = "get flagged relative absolute joined counter deleted lapsed";
            let expected = "VALUE flagged 4294967295 1,f,VALUE relative 1 1,r,VALUE absolute 2 1,a,\
                            VALUE joined 4 3,abc,VALUE counter 5 2,99";
            assert_eq!(Telnet::to(server).list(all).join(","), expected);
        },
    );
}

#[test]
fn a_cas_from_before_still_works_once() {
    across_a_kill(
        |server| Client::to(server).ok(set("key", "old")).cas,
        |server, cas| {
            let mut client = Client::to(server);
            assert!(client.ok(set("key", "new").cas(cas)).cas > cas);
            assert_eq!(client.call(set("key", "newer").cas(cas)).status, 2);
        },
    );
}

#[test]
fn quiet_writes_once_a_noop_is_answered() {
    across_a_kill(
        |server| {
            let write = |n| store("setq", &format!("k{n}"), 0, 0, noise(n, 100));
            let delete = Packet::request("deleteq", "k0");
            Client::to(server).quietly((0..500).map(write).chain([delete]));
        },
        |server, ()| {
            Client::to(server).expect_numbered(1..500, 100);
            assert!(Client::to(server).get("k0").is_none());
        },
    );
}

#[test]
fn noreply_writes_once_anything_after_them_is_answered() {
    across_a_kill(
        |server| {
            let writes = "set n 0 0 1 noreply\r\n1\r\nincr n 1 noreply\r\nma n q\r\nmn";
            assert_eq!(Telnet::to(server).ask(writes), "MN");
        },
        |server, ()| assert_eq!(Telnet::to(server).get("n").unwrap(), "3"),
    );
}

#[test]
fn a_flush_and_what_followed_it() {
    across_a_kill(
        |server| {
            let mut client = Client::to(server);
            client.ok(set("before", "1"));
            client.ok(Packet::request("flush", ""));
            client.ok(set("after", "2"));
        },
        |server, ()| assert_eq!(Telnet::to(server).list("keys"), ["KEY after"]),
    );
}

#[test]
fn time_passes_while_the_server_is_down() {
    let folder = Folder::new();
    let server = folder.start(&[]);
    let mut client = Client::to(&server);
    client.ok(set("expires", "an older value with no expiry"));
    client.ok(store("set", "expires", 0, 2, "1"));
    client.ok(set("shortened", "2"));
    client.ok(Packet::request("touch", "shortened").extra(2));
    // By the time of the replay, the first of these records has expired.
    client.ok(store("set", "extended", 0, 3, "3"));
    client.ok(Packet::request("touch", "extended").extra(3600));
    drop(server);

    wait_for_second(unix_time() + 3);
    let server = folder.start(&[]);
    assert_eq!(Telnet::to(&server).list("keys"), ["KEY extended"]);
    assert_eq!(Client::to(&server).text("extended").unwrap(), "3");
}

#[test]
fn a_delayed_flush_happens_once_whether_the_server_is_up_or_down() {
    let (up, down) = (Folder::new(), Folder::new());
    for folder in [&up, &down] {
        let server = folder.start(&[]);
        let mut client = Client::to(&server);
        client.ok(set("before", "1"));
        client.ok(Packet::request("flush", "").extra(2));
        client.ok(set("during", "2"));
    }
    let running = up.start(&[]);
    wait_for_second(unix_time() + 2);

    for (folder, server) in [(&up, running), (&down, down.start(&[]))] {
        assert!(Telnet::to(&server).list("keys").is_empty());
        Client::to(&server).ok(set("after", "3"));
        drop(server);
        assert_eq!(Telnet::to(&folder.start(&[])).list("keys"), ["KEY after"]);
    }
}

#[test]
fn a_flush_that_is_not_yet_due_removes_nothing() {
    across_a_kill(
        |server| {
            Client::to(server).ok(set("key", "kept"));
            Client::to(server).ok(Packet::request("flush", "").extra(3600));
        },
        |server, ()| assert_eq!(Client::to(server).text("key").unwrap(), "kept"),
    );
}

#[test]
fn the_modes_share_a_folder_through_stops_and_kills() {
    let folder = Folder::new();
    for life in 0..6 {
        let server = folder.start(MODES[life % 2]);
        let number = Client::to(&server).ok(incr("lives")).number();
        assert_eq!(number, life as u64 + 1);
        if life % 3 == 0 {
            stop(server);
        } else {
            drop(server);
        }
        folder.expect_sound();
    }
}

#[test]
fn clients_that_read_large_cold_values_at_once_take_turns() {
    // Only two of these are let in at a time.
    let (folder, flags, len) = (Folder::new(), ["-m", "16"], 8 * MIB);
    let server = folder.start(&flags);
    (0..3).for_each(|n| drop(Client::to(&server).ok(numbered(n, len))));
    std::thread::scope(|scope| {
        for first in 0..6 {
            let mut client = Client::to(&server);
            scope.spawn(move || client.expect_numbered([first % 3, (first + 1) % 3], len));
        }
    });
}
