//! Storing events in one step, on a single node. The script `tallyd/next` has the replies.

use std::collections::BTreeSet;
use std::io::{BufRead, Write};
use std::thread;

use bytes::BufMut;
use serde_json::json;
use tempfile::TempDir;

use crate::durability::client::Client;
use crate::events::run;
use crate::query_service::post;
use crate::support::{Packet, Tallyd, Telnet, eventually};

const SERIES: &str = "E::2015062216::";

fn counter(telnet: &mut Telnet) -> usize {
    (telnet.get(&format!("{SERIES}counter"))).map_or(0, |value| value.parse().unwrap())
}

/// All that the counter has numbered, in order. It fails on a gap.
pub fn events_of(telnet: &mut Telnet) -> Vec<String> {
    let (numbers, mut events) = (Vec::from_iter(1..=counter(telnet) + 1), Vec::new());
    for numbers in numbers.chunks(200) {
        let keys: String = numbers.iter().map(|it| format!(" {SERIES}{it}")).collect();
        for pair in telnet.list(&format!("get{keys}")).chunks(2) {
            let expected = format!("VALUE {SERIES}{} ", events.len() + 1);
            assert!(pair[0].starts_with(&expected), "{expected} is missing");
            events.push(pair[1].clone());
        }
    }
    assert_eq!(events.len(), numbers.len() - 1, "the counter is wrong");
    events
}

/// Returns the events that were answered before the connection failed, with their numbers.
pub fn write_until_failure(mut telnet: Telnet, name: &str) -> Vec<(usize, String)> {
    let mut answered = Vec::new();
    loop {
        let values = Vec::from_iter((0..20).map(|at| format!("{name}-{}", answered.len() + at)));
        let request =
            |value: &String| format!("ms {SERIES}next {} ME k\r\n{value}\r\n", value.len());
        let _ = (telnet.0.get_mut())
            .write_all(String::from_iter(values.iter().map(request)).as_bytes());
        for value in values {
            let mut line = String::new();
            let _ = telnet.0.read_line(&mut line);
            let number = line
                .strip_suffix("\r\n")
                .and_then(|it| it.rsplit_once("::"));
            match number {
                Some((_, number)) => answered.push((number.parse().unwrap(), value)),
                None => return answered,
            }
        }
    }
}

#[test]
fn a_kill_leaves_no_gap_and_loses_no_answered_event() {
    let (place, mut answered) = (TempDir::new().unwrap(), Vec::new());
    for round in 0..4 {
        let server = Tallyd::start_in(place.path(), &["-t", "3", "-m", "8"]);
        let mut telnet = Telnet::to(&server);
        let events = events_of(&mut telnet);
        assert_eq!(BTreeSet::from_iter(&events).len(), events.len());
        (answered.iter())
            .for_each(|(number, value): &(usize, _)| assert_eq!(events[number - 1], *value));
        if round == 2 {
            run(&server, "compact", "").expect(0, &[]);
        }
        let writers = Vec::from_iter((0..3).map(|writer| {
            let telnet = Telnet::to(&server);
            thread::spawn(move || write_until_failure(telnet, &format!("{round}.{writer}")))
        }));
        eventually("events are stored", || {
            let last = counter(&mut telnet);
            let is_there = telnet.get(&format!("{SERIES}{last}")).is_some();
            assert!(is_there || last == 0, "{last} was shown before its event");
            last > events.len() + 1000
        });
        drop(server);
        answered.extend(writers.into_iter().flat_map(|it| it.join().unwrap()));
    }
}

#[test]
fn it_races_with_writers_that_take_two_steps_and_no_event_is_overwritten() {
    let server = Tallyd::start(&["-t", "4", "--fsync", "everysec"]);
    assert_eq!(
        Telnet::to(&server).set(&format!("{SERIES}counter"), "0"),
        "STORED"
    );
    thread::scope(|scope| {
        for writer in 0..4 {
            let mut telnet = Telnet::to(&server);
            scope.spawn(move || {
                for event in 0..300 {
                    let request = match writer % 2 {
                        0 => format!("add {SERIES}next"),
                        _ => format!(
                            "set {SERIES}{}",
                            telnet.ask(&format!("incr {SERIES}counter 1"))
                        ),
                    };
                    assert_eq!(
                        telnet.ask(&format!("{request} 0 0 4\r\n{writer}{event:03}")),
                        "STORED"
                    );
                }
            });
        }
    });
    assert_eq!(
        BTreeSet::from_iter(events_of(&mut Telnet::to(&server))).len(),
        1200
    );
}

#[test]
fn a_quota_refuses_the_event_and_its_number_together() {
    let server = Tallyd::start(&[]);
    let (mut telnet, add) = (
        Telnet::to(&server),
        format!("add {SERIES}next 0 0 100\r\n{:100}", 1),
    );
    assert_eq!(telnet.ask("bucket quota default 1000"), "OK");
    let stored = (0..20).take_while(|_| telnet.ask(&add) == "STORED").count();
    assert_eq!((stored, events_of(&mut telnet).len()), (8, 8));
}

/// The binary request that `ingest` sends, for a source that is sixteen of that byte.
pub fn append(source: u8, events: &[(u64, &str)]) -> Packet {
    let mut request = Packet::request("0xe0", format!("{SERIES}next")).extra(0);
    request.extras.extend([source; 16]);
    for (position, value) in events {
        request.value.put_u64(*position);
        request.value.put_u32(value.len() as u32);
        request.value.put_slice(value.as_bytes());
    }
    request
}

fn send(server: &Tallyd, request: Packet) -> Packet {
    Client::to(server).call(request)
}

#[test]
fn a_source_stores_each_position_once_across_restarts_and_from_cold_files() {
    let place = TempDir::new().unwrap();
    let all = [(3, "a"), (5, "b"), (6, "c"), (9, "d"), (10, "e")];
    for (count, compacts) in [(2, false), (3, true), (4, false), (5, false)] {
        let server = Tallyd::start_in(place.path(), &[]);
        assert_eq!(
            send(&server, append(1, &all[..count])).number(),
            count as u64
        );
        if compacts {
            run(&server, "compact", "").expect(0, &[]);
        }
    }
    let server = Tallyd::start_in(place.path(), &[]);
    assert_eq!(send(&server, append(2, &all[..1])).number(), 1);
    let mut telnet = Telnet::to(&server);
    assert_eq!(events_of(&mut telnet), ["a", "b", "c", "d", "e", "a"]);

    // What is remembered of sources is no bucket's, and counts as no item.
    assert_eq!(telnet.list("bucket"), ["BUCKET default selected"]);
    assert_eq!(telnet.ask("bucket .sources"), "CLIENT_ERROR no such bucket");
    assert_eq!(telnet.stat("curr_items"), 7);
}

#[test]
fn an_event_that_was_too_large_is_refused_again_on_a_retry() {
    let (server, large) = (Tallyd::start(&["-I", "1k"]), "x".repeat(1025));
    let all = [(1, "a"), (2, &*large), (3, "b")];
    for _ in 0..2 {
        assert_eq!(send(&server, append(1, &all)).number(), 1);
        assert_eq!(send(&server, append(1, &all[1..])).status, 0x03);
        assert_eq!(send(&server, append(1, &all[2..])).number(), 1);
    }
    assert_eq!(events_of(&mut Telnet::to(&server)), ["a", "b"]);
}

#[test]
fn events_that_are_cut_or_out_of_order_are_refused_whole() {
    let server = Tallyd::start(&[]);
    let mut cut = append(1, &[(1, "a"), (2, "bb")]);
    cut.value.pop();
    for request in [
        cut,
        append(1, &[(2, "a"), (2, "b")]),
        append(1, &[(0, "a")]),
        append(1, &[]),
    ] {
        assert_eq!(send(&server, request).status, 0x04);
    }
    assert_eq!(counter(&mut Telnet::to(&server)), 0);
}

#[test]
fn an_insert_statement_takes_numbers_and_returns_the_real_keys() {
    let server = Tallyd::start(&[]);
    let rows = format!("('{SERIES}next', 1), ('{SERIES}next', 2)");
    let statement =
        format!("INSERT INTO default (KEY, VALUE) VALUES {rows} RETURNING RAW META().id");
    let keys = [format!("{SERIES}1"), format!("{SERIES}2")];
    assert_eq!(
        post(&server, json!({ "statement": statement })).1["results"],
        json!(keys)
    );
    assert_eq!(events_of(&mut Telnet::to(&server)), ["1", "2"]);
}

#[test]
fn an_item_that_is_stored_under_next_is_restored_as_it_was() {
    let (old, new, key) = (
        Tallyd::start(&[]),
        Tallyd::start(&[]),
        format!("{SERIES}next"),
    );
    assert_eq!(Telnet::to(&old).set(&key, "plain"), "STORED");
    let dump = run(&old, "dump", "").out;
    run(&new, "restore", &dump).expect(0, &["1 restored"]);
    run(&new, "restore --merge", &dump).expect(0, &["0 restored, 1 already there"]);
    let mut telnet = Telnet::to(&new);
    assert_eq!(
        (telnet.get(&key).unwrap(), counter(&mut telnet)),
        ("plain".into(), 0)
    );
}
