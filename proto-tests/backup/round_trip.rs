//! What a dump holds, and what a restore does with it.

use super::*;

#[test]
fn any_bytes_flags_and_expiry_come_back() {
    assert_everything_moves(Tallyd::start(&[]).address);
}

#[test]
fn lines_are_readable_and_counters_come_last() {
    let server = Tallyd::start(&[]);
    let mut telnet = Telnet::to(&server);
    telnet.set("a::counter", "7");
    telnet.ask("set Café 3 4000000000 7\r\n{\"n\":1}");
    let text = dump(server.address);
    let lines: Vec<_> = text.lines().collect();
    assert!(lines[0].starts_with(r#"{"format":"tallyd-dump","version":2,"#));
    let expected = [
        r#"{"catalog":"bucket","name":"default"}"#,
        r#"{"key":"Café","value":"{\"n\":1}","flags":3,"expires":4000000000}"#,
        r#"{"key":"a::counter","value":"7"}"#,
        r#"{"end":{"items":2}}"#,
    ];
    assert_eq!(lines[1..], expected);
}

#[test]
fn an_empty_server_round_trips() {
    let server = Tallyd::start(&[]);
    run(&server, "restore", dump(server.address)).expect(0, &["0 restored"]);
}

#[test]
fn a_dump_leaves_the_refresh_of_a_stale_item_to_the_application() {
    let server = Tallyd::start(&[]);
    let mut telnet = Telnet::to(&server);
    telnet.set("k", "old");
    assert_eq!(telnet.ask("md k I"), "HD");
    dump(server.address);
    assert_eq!(telnet.ask("mg k"), "HD X W");
}

#[test]
fn a_server_that_holds_data_is_refused() {
    let server = Tallyd::start(&[]);
    let mut telnet = Telnet::to(&server);
    telnet.set("mine", "1");
    let text = dump_of(&[r#"{"key":"new","value":"2"}"#]);
    run(&server, "restore", &text).expect(1, &["already holds data", "--merge"]);
    assert_eq!(telnet.get("new"), None);
    assert_eq!(telnet.ask("flush_all"), "OK");
    run(&server, "restore", &text).expect(0, &["1 restored"]);
}

#[test]
fn expired_and_oversize_items_are_counted_and_the_rest_load() {
    let server = Tallyd::start(&["-I", "1m"]);
    let text = dump_of(&[
        r#"{"key":"old","value":"","expires":60}"#,
        &format!(r#"{{"key":"big","value":"{}"}}"#, "x".repeat(2 << 20)),
        r#"{"key":"fine","value":"v"}"#,
    ]);
    run(&server, "restore", text).expect(1, &["\"big\"", "1 restored, 1 expired, 1 too large"]);
    assert_eq!(Telnet::to(&server).list("keys"), ["KEY fine"]);
}

#[test]
fn a_cache_that_evicts_fails_the_restore() {
    let line = |n| format!(r#"{{"key":"k{n}","value":"{n:010000}"}}"#);
    let lines: Vec<_> = (0..1000).map(line).collect();
    let cache = Tallyd::start(&["--cache", "-m", "4"]);
    run(&cache, "restore", dump_of(&lines)).expect(1, &["evicted"]);
}
