//! A restored counter is never behind its events.

use std::io::Read;

use super::*;
use crate::events::spawn;

const COUNTER: &str = "E::2015062216::counter";

/// `count` items of 10 kB, and then their counter.
fn series(prefix: &str, count: u64) -> String {
    let event = |n| format!(r#"{{"key":"{prefix}::{n}","value":"{n:010000}"}}"#);
    let counter = format!(r#"{{"key":"{prefix}::counter","value":"{count}","flags":2}}"#);
    dump_of(&(1..=count).map(event).chain([counter]).collect::<Vec<_>>())
}

fn assert_counter_covers_events(server: &Tallyd, prefix: &str) {
    let mut telnet = Telnet::to(server);
    let keys = telnet.list(&format!("keys {prefix}:: 100000"));
    let numbers = keys
        .iter()
        .filter_map(|key| key.rsplit("::").next()?.parse::<u64>().ok());
    let highest = numbers.max().expect("some events were loaded");
    let counter = telnet.get(&format!("{prefix}::counter")).unwrap();
    assert!(counter.parse::<u64>().unwrap() >= highest);
}

#[test]
fn counters_created_during_a_dump_are_in_it() {
    let server = Tallyd::start(&["--cache"]);
    let mut telnet = Telnet::to(&server);
    fill(&mut telnet, 20_000);
    let mut child = spawn(server.address, "dump", &[]);
    let mut out = child.stdout.take().unwrap();
    // The dump is now under way, and stalls on the full pipe.
    out.read_exact(&mut [0; 1000]).unwrap();
    for n in 0..100 {
        telnet.set(&format!("T{n}::2015062216::counter"), "1");
        telnet.set(&format!("T{n}::2015062216::1"), "{}");
    }
    let mut rest = String::new();
    out.read_to_string(&mut rest).unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(rest.matches("::counter").count(), 100);
}

#[test]
fn a_pipe_that_is_cut_off_leaves_no_counter_behind() {
    let (server, text) = (Tallyd::start(&[]), series("E::2015062216", 100));
    run(&server, "restore", &text[..text.len() / 2])
        .expect(1, &["cut off", "only part", "--merge"]);
    assert_counter_covers_events(&server, "E::2015062216");

    run(&server, "restore --merge", &text).expect(0, &["already there"]);
    let mut telnet = Telnet::to(&server);
    assert_eq!(telnet.stat("curr_items"), 101);
    assert_eq!(
        telnet.list(&format!("get {COUNTER}")),
        [&format!("VALUE {COUNTER} 2 3"), "100"]
    );
}

#[test]
fn a_file_that_fills_the_server_leaves_no_counter_behind() {
    let server = Tallyd::start(&["-m", "4", "--cache", "-M"]);
    restore_file(&server, "restore", series("user", 1000))
        .expect(1, &["out of memory", "only part"]);
    assert_counter_covers_events(&server, "user");
}

#[test]
fn a_counter_that_was_evicted_is_rebuilt_from_its_events() {
    let server = Tallyd::start(&[]);
    let text = dump_of(&[
        r#"{"key":"E::2015062216::9","value":"{}"}"#,
        r#"{"key":"E::2015062216::293","value":"{}","expires":4000000000}"#,
        r#"{"key":"order::7","value":"{}"}"#,
    ]);
    restore_file(&server, "restore", text).expect(0, &["3 restored"]);
    let mut telnet = Telnet::to(&server);
    assert_eq!(telnet.ask(&format!("mg {COUNTER} t")), "HD t-1");
    assert_eq!(telnet.get(COUNTER).unwrap(), "293");
    assert_eq!(telnet.get("order::counter"), None);
}

#[test]
fn merging_keeps_keys_and_only_raises_counters() {
    let server = Tallyd::start(&[]);
    let mut telnet = Telnet::to(&server);
    for (key, value) in [
        ("doc", "mine"),
        ("low::counter", "9"),
        ("high::counter", "50"),
        ("n", "1"),
    ] {
        telnet.set(key, value);
    }
    telnet.ask("set brief::counter 0 100 2\r\n50");
    let text = dump_of(&[
        r#"{"key":"doc","value":"theirs"}"#,
        r#"{"key":"new","value":"theirs"}"#,
        r#"{"key":"n","value":"10"}"#,
        r#"{"key":"low::counter","value":"10","expires":4000000000}"#,
        r#"{"key":"high::counter","value":"10"}"#,
        r#"{"key":"brief::counter","value":"10"}"#,
    ]);
    run(&server, "restore --merge", text).expect(0, &["3 restored, 3 already there"]);
    for (key, value) in [
        ("doc", "mine"),
        ("new", "theirs"),
        ("n", "1"),
        ("low::counter", "10"),
        ("high::counter", "50"),
        ("brief::counter", "50"),
    ] {
        assert_eq!(telnet.get(key).unwrap(), value, "{key}");
        assert_eq!(telnet.ask(&format!("mg {key} t")), "HD t-1", "{key}");
    }
}
