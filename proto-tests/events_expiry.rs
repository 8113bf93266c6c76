//! `ingest --ttl`: a counter outlives every event it numbers.

use crate::events::{INGEST, ask, lines, run};
use crate::support::Tallyd;

const DAY: i64 = 86_400;
const NEVER: i64 = -1;

fn seconds_left(server: &Tallyd, suffix: &str) -> i64 {
    let reply = ask(server, &format!("mg E::2015062216::{suffix} t"));
    reply.trim().strip_prefix("HD t").unwrap().parse().unwrap()
}

fn ingest(server: &Tallyd, flags: &str, count: usize) {
    run(server, &format!("{INGEST}{flags}"), lines(0..count)).expect(0, &[]);
}

#[test]
fn a_counter_is_extended_and_never_shortened() {
    let server = Tallyd::start(&[]);
    for (ttl, longest) in [("1h", 3600), ("45d", 45 * DAY), ("10m", 45 * DAY)] {
        ingest(&server, &format!(" --ttl {ttl}"), 1);
        let left = seconds_left(&server, "counter");
        assert!((longest..longest + 3610).contains(&left), "{ttl}: {left}");
    }
    assert!((45 * DAY - 60..=45 * DAY + 1).contains(&seconds_left(&server, "2")));
    assert!((540..=601).contains(&seconds_left(&server, "3")));
}

#[test]
fn an_event_without_expiry_makes_its_counter_permanent() {
    let server = Tallyd::start(&[]);
    for flags in [" --ttl 1h", "", " --ttl 30d"] {
        ingest(&server, flags, 1);
    }
    assert_eq!(seconds_left(&server, "2"), NEVER);
    assert_eq!(seconds_left(&server, "counter"), NEVER);
}

#[test]
fn the_longest_of_racing_ttls_wins() {
    let server = Tallyd::start(&[]);
    for round in 0..10 {
        assert_eq!(ask(&server, "flush_all"), "OK\r\n");
        let forever = round % 2 == 1;
        let longest = if forever { "" } else { " --ttl 90d" };
        std::thread::scope(|scope| {
            for flags in [" --ttl 1h", " --ttl 1d", longest, " --ttl 9d"] {
                scope.spawn(|| ingest(&server, flags, 100));
            }
        });
        let left = seconds_left(&server, "counter");
        assert!(
            if forever {
                left == NEVER
            } else {
                left > 90 * DAY
            },
            "{left}"
        );
    }
}
