//! `ingest` into memcached, which takes an increment and then the adds.

use std::io::BufReader;

use crate::events::{INGEST, Ran, event, lines, run_at};
use crate::several_servers::proxy::Failure::{self, *};
use crate::several_servers::proxy::Proxy;
use crate::several_servers::{QUIET_ADD, status};
use crate::support::{Memcached, Telnet, connect};

const COUNTER: &str = "E::2015062216::counter";
const DAY: i64 = 86_400;
/// How binary requests begin.
const INCREMENT: &[u8] = b"\x80\x05\x00";
const QUIET_GET: &[u8] = b"\x80\x09\x00";

fn start() -> (Memcached, Telnet) {
    let server = Memcached::start(&[]);
    let telnet = Telnet(BufReader::new(connect(server.address)));
    (server, telnet)
}

fn ingest(server: &Memcached, flags: &str, input: String) -> Ran {
    run_at(server.address, &format!("{INGEST}{flags}"), &[], input)
}

/// Its first server fails at `trigger`.
fn ingest_failing(
    server: &Memcached,
    flags: &str,
    input: &str,
    trigger: &[u8],
    failure: Failure,
) -> Ran {
    let proxy = Proxy::start(server.address, trigger, failure);
    let servers = format!("{},{}", proxy.address, server.address);
    let ran = run_at(servers, &format!("{INGEST}{flags}"), &[], input);
    assert!(proxy.has_failed(), "{}", ran.err);
    ran
}

fn newest_first(server: &Memcached) -> String {
    run_at(server.address, "last E --hour 2015062216 --all", &[], "").out
}

#[test]
#[ignore = "needs memcached"]
fn a_lost_counter_passes_its_old_events_in_few_steps() {
    let (server, mut telnet) = start();
    ingest(&server, "", lines(1..=5000)).expect(0, &[]);
    assert_eq!(telnet.ask(&format!("delete {COUNTER}")), "DELETED");
    ingest(&server, "", lines([5001])).expect(0, &["1 stored"]);
    assert_eq!(telnet.get("E::2015062216::5001"), Some(event(5001)));
    assert_eq!(telnet.get(COUNTER).unwrap().trim(), "5001");
    assert!(telnet.stat("incr_hits") < 100);
}

#[test]
#[ignore = "needs memcached"]
fn a_counter_is_extended_and_never_shortened() {
    let (server, mut telnet) = start();
    let mut seconds_left_after = |flags: &str| -> i64 {
        ingest(&server, flags, lines([1])).expect(0, &[]);
        let reply = telnet.ask(&format!("mg {COUNTER} t"));
        reply.strip_prefix("HD t").unwrap().parse().unwrap()
    };
    for (ttl, longest) in [("1h", 3600), ("45d", 45 * DAY), ("10m", 45 * DAY)] {
        let left = seconds_left_after(&format!(" --ttl {ttl}"));
        assert!((longest..longest + 3610).contains(&left), "{ttl}: {left}");
    }
    assert_eq!(
        [seconds_left_after(""), seconds_left_after(" --ttl 1h")],
        [-1, -1]
    );
}

#[test]
#[ignore = "needs memcached"]
fn an_expiry_that_memcached_would_misread_is_refused() {
    ingest(&start().0, " --ttl 9000d", lines([1])).expect(1, &["2038", "0 stored"]);
}

#[test]
#[ignore = "needs memcached"]
fn a_failover_neither_loses_nor_doubles_an_event() {
    // Identical events must not be taken for one another.
    let input = lines((0..20).map(|n| n / 2));
    let failures = [
        (LoseRequest, false),
        (Refuse(status(0x86)), false),
        (CutReplies(0), true),
        (Misanswer(status(0xa3)), true),
    ];
    for (failure, arrives) in failures {
        for trigger in [INCREMENT, QUIET_GET, QUIET_ADD] {
            let (server, mut telnet) = start();
            let ran = ingest_failing(&server, "", &input, trigger, failure.clone());
            ran.expect(0, &["trying the next server", "20 stored, 0 rejected"]);
            assert_eq!(
                ran.err.contains("up to 20 may be left as gaps"),
                trigger == INCREMENT
            );
            assert_eq!(newest_first(&server), lines((0..20).rev().map(|n| n / 2)));
            let counter = if arrives && trigger == INCREMENT {
                "40"
            } else {
                "20"
            };
            assert_eq!(telnet.get(COUNTER).unwrap(), counter);
        }
    }
}

#[test]
#[ignore = "needs memcached"]
fn a_failover_with_an_expiry_moves_both_connections() {
    for trigger in [&b"\x80\x10\x00"[..], b"mg E::", QUIET_ADD] {
        let (server, _) = start();
        ingest_failing(&server, " --ttl 1h", &lines(0..5), trigger, CutReplies(3))
            .expect(0, &["5 stored"]);
        assert_eq!(newest_first(&server), lines((0..5).rev()));
    }
}

#[test]
#[ignore = "needs memcached"]
fn one_server_is_never_sent_a_batch_again() {
    for failure in [CutReplies(0), Misanswer(status(0xa3))] {
        let (server, _) = start();
        let proxy = Proxy::start(server.address, QUIET_ADD, failure);
        let ran = run_at(proxy.address, INGEST, &[], lines(0..3));
        ran.expect(1, &["may not all be stored", "0 stored, 0 rejected"]);
    }
}
