//! `types`, and `counts` and `last` over periods.

use std::net::SocketAddr;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::console::api;
use crate::events::{Ran, run_at};
use crate::support::{Cluster, Memcached, Tallyd, Telnet, connect};

/// Events on two days of 2015, and one from a clock that is far ahead.
const HISTORY: [(&str, &str); 7] = [
    ("error", "2015-06-22T16:10:00Z"),
    ("error", "2015-06-22T16:20:00Z"),
    ("error", "2015-06-22T23:59:59Z"),
    ("error", "2015-08-01T00:00:00Z"),
    ("error", "2962-01-01T00:00:00Z"),
    ("error::disk", "2015-06-22T03:00:00Z"),
    ("Link Down", "2015-08-01T05:00:00Z"),
];

fn line(kind: &str, time: impl ToString) -> String {
    json!({"type": kind, "time": time.to_string()}).to_string() + "\n"
}

fn history(indexes: &[usize]) -> String {
    let events = indexes.iter().map(|&index| HISTORY[index]);
    events.map(|(kind, time)| line(kind, time)).collect()
}

fn run(server: SocketAddr, command: &str) -> Ran {
    run_at(server, command, &[], "")
}

fn report(server: SocketAddr, command: &str) -> Value {
    serde_json::from_str(run(server, &format!("{command} --json")).expect(0, &[])).unwrap()
}

fn ingest(server: SocketAddr, lines: String) {
    run_at(server, "ingest --time-field time", &[], lines).expect(0, &[]);
}

fn telnet(server: SocketAddr) -> Telnet {
    Telnet(std::io::BufReader::new(connect(server)))
}

fn write_history(server: SocketAddr) {
    ingest(server, history(&[0, 1, 2, 3, 4, 5, 6]));
    for (key, value) in [
        ("error::disk::2015062203::0", "{}"),
        ("broken::2015062203::counter", "many"),
        ("user::counter", "5"),
    ] {
        assert_eq!(telnet(server).set(key, value), "STORED");
    }
}

fn check_history(server: SocketAddr) {
    let row = |name, total, first, last| json!({"type": name, "total": total, "first_hour": first, "last_hour": last});
    let link_down = row("Link Down", 1, "2015080105", "2015080105");
    let types = [
        row("error", 5, "2015062216", "2962010100"),
        row("error::disk", 2, "2015062203", "2015062203"),
        link_down.clone(),
    ];
    assert_eq!(report(server, "types"), json!({"total": 8, "types": types}));
    let since = report(server, "types --since 2015080101");
    assert_eq!(since, json!({"total": 1, "types": [link_down]}));

    let latest = run(server, "counts error");
    let bars = latest.expect(0, &["--since 2015-06-22", "--since 2962-01-01"]);
    assert!(bars.starts_with("error on 2015-08-01 (UTC)\n00:00  1  █"));
    for (period, total) in [
        ("--since 2015-01-01", 4),
        ("--until 2015-06-22", 3),
        ("--since 2015-06-22T16:30 --until 2015-06-22T23:00", 2),
        ("--since 2962-01-01", 1),
    ] {
        let counts = report(server, &format!("counts error {period}"));
        assert_eq!(counts["total"], total, "{period}");
    }
    assert_eq!(run(server, "last error").out, history(&[3, 2, 1, 0]));
    let earlier = run(server, "last error --until 2015-07-01 -n 2");
    assert_eq!(earlier.out, history(&[2, 1]));
    run(server, "counts ERROR").expect(0, &["did you mean error?"]);
}

#[test]
fn events_are_found_in_memory_and_in_cold_files() {
    let cache = Tallyd::start(&["--cache"]);
    write_history(cache.address);
    check_history(cache.address);

    let store = Tallyd::start(&["--memory-limit", "4k"]);
    write_history(store.address);
    check_history(store.address);
    run(store.address, "compact").expect(0, &[]);
    check_history(store.address);
}

#[test]
#[ignore = "slow"]
fn events_are_found_on_a_cluster() {
    let cluster = Cluster::founded(&["--groups", "3"]);
    write_history(cluster.node(0).address);
    check_history(cluster.node(1).address);
}

#[test]
#[ignore = "needs memcached"]
fn events_are_found_in_memcached() {
    let server = Memcached::start(&[]);
    write_history(server.address);
    check_history(server.address);
}

#[test]
fn recent_periods_count_from_now() {
    let server = Tallyd::start(&[]);
    let ago = |hours| {
        line(
            "error",
            Timestamp::now() - SignedDuration::from_hours(hours),
        )
    };
    let lines = [ago(300), ago(100), ago(20), ago(0), ago(-3)];
    ingest(server.address, lines.concat());
    for (command, total) in [
        ("counts error", 3),
        ("counts error --since 7d", 4),
        ("counts error --since 7d --until 2d", 1),
        ("counts error --since 2w --until now", 4),
        ("types --since 12h", 2),
    ] {
        assert_eq!(report(server.address, command)["total"], total, "{command}");
    }
    let day = report(server.address, "counts error --day yesterday");
    assert_eq!(day["hours"].as_array().unwrap().len(), 24);
    let last = run(server.address, "last error --since 2d --until 1h");
    assert_eq!(last.out, lines[2]);
}

#[test]
fn long_periods_have_longer_bars() {
    let server = Tallyd::start(&[]);
    write_history(server.address);
    let bars = |flags| run(server.address, &format!("counts error {flags}")).out;
    let (full, third) = ("█".repeat(50), "█".repeat(17));
    assert_eq!(
        bars("--since 2015-06-01 --until 2015-08-31"),
        format!(
            "error from 2015-06-01 to 2015-08-31 (UTC)\n\
             2015-06  3  {full}\n2015-07  0\n2015-08  1  {third}\ntotal    4\n"
        )
    );
    let by_day = bars("--since 2015-06-21 --until 2015-06-22 --by day");
    assert!(
        by_day.contains("\n2015-06-21  0\n2015-06-22  3  █"),
        "{by_day}"
    );
}

#[test]
fn an_empty_answer_and_a_bad_period_are_explained() {
    let server = Tallyd::start(&[]);
    run(server.address, "last error").expect(0, &["no events at all"]);
    write_history(server.address);
    for (command, code, note) in [
        ("last eror", 0, "did you mean error"),
        ("last link", 0, "did you mean Link Down?"),
        ("last zzz --day today", 0, "`tallyd types`"),
        ("counts error::disk --day today", 0, "from 2015-06-22 03:00"),
        ("types --day today", 0, "no events in this period"),
        ("counts error --since 7", 2, "7d"),
        ("counts error --since 1h --until 2d", 1, "before it starts"),
        ("counts error --since 1h --day today", 2, "cannot be used"),
    ] {
        run(server.address, command).expect(code, &[note]);
    }
}

#[test]
fn a_type_is_read_by_the_name_that_is_listed_though_its_writer_did_not_escape_it() {
    let server = Tallyd::start(&["--cache"]);
    let mut telnet = telnet(server.address);
    telnet.set("100%::2015062216::counter", "1");
    telnet.set("100%::2015062216::1", r#"{"n":1}"#);
    assert_eq!(report(server.address, "types")["types"][0]["type"], "100%");
    for period in ["", " --day 2015-06-22"] {
        let counts = report(server.address, &format!("counts 100%{period}"));
        assert_eq!(
            [&counts["type"], &counts["total"]],
            [&json!("100%"), &json!(1)]
        );
        let last = run(server.address, &format!("last 100%{period}"));
        assert_eq!(last.expect(0, &[]), "{\"n\":1}\n");
    }
    telnet.set("100%25::2015062216::counter", "5");
    assert_eq!(report(server.address, "counts 100%")["total"], 5);
}

#[test]
fn a_large_summary_counts_each_event_zero() {
    let server = Tallyd::start(&["--cache", "--http-address", "127.0.0.1:0"]);
    let mut telnet = telnet(server.address);
    for (kind, hour) in (0..1001).flat_map(|kind| (0..20).map(move |hour| (kind, hour))) {
        let series = format!("t{kind}::20150622{hour:02}");
        telnet.send(format!("set {series}::counter 0 0 1 noreply\r\n2\r\n"));
        if kind == 7 && (5..15).contains(&hour) {
            telnet.send(format!("set {series}::0 0 0 2 noreply\r\n{{}}\r\n"));
        }
    }
    assert_eq!(telnet.ask("mn"), "MN");
    let types = report(server.address, "types");
    assert_eq!(types["total"], 1001 * 20 * 2 + 10);
    assert_eq!(types["types"][0]["type"], "t7");
    assert_eq!(api(&server, "counts?span=month")["total"], types["total"]);
}

#[test]
fn the_text_protocol_lists_types_and_counters() {
    let server = Tallyd::start(&[]);
    write_history(server.address);
    let mut telnet = telnet(server.address);
    assert_eq!(telnet.set("a\u{7}%::2015010100::counter", "9"), "STORED");
    assert_eq!(
        telnet.list("types 2015010100 2015080100"),
        [
            "TYPE a%07%25 9 1 2015010100 2015010100 escaped",
            "TYPE error 4 3 2015062216 2015080100",
            "TYPE error::disk 1 1 2015062203 2015062203",
        ]
    );
    let counters = telnet.list("counters error 2015062200 2015062216");
    assert_eq!(counters, ["COUNTER error 2015062216 2"]);
    assert_eq!(telnet.list("counters * 2015080101 2015080105").len(), 1);
    assert_eq!(telnet.list("counters error 2015080105 2015010100").len(), 0);
    assert!(telnet.ask("types today").starts_with("CLIENT_ERROR"));
    let table = run(server.address, "types --day 2015-01-01").out;
    assert!(table.contains("\na\\u0007%"), "{table}");
}
