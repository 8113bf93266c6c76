//! The console's search.

use serde_json::{Value, json};

use crate::console::{api, column, serve};
use crate::events::{INGEST, lines, run};
use crate::support::{Cluster, Response, Tallyd, Telnet};

/// In the order of storing.
const EVENTS: [(&str, &str); 7] = [
    ("web::2015062116::1", r#"{"msg":"Timeout","status":504}"#),
    (
        "web::2015062216::0",
        r#"{"msg":"caf\u00e9 \"x\"","status":200}"#,
    ),
    (
        "web::2015062216::1",
        r#"{"status":"500","log":{"level":"warn"}}"#,
    ),
    (
        "web::db::2015062216::1",
        r#"{"log.level":"warn","tags":["a","read timeout"]}"#,
    ),
    ("web::2015062216::3", r#"{"timeout":1.50,"a`b":true}"#),
    ("Link%20Down::2015062218::1", "plain TIMEOUT"),
    ("web::2962010100::1", r#"{"msg":"timeout"}"#),
];
const TWO_DAYS: &str = "since=2015-06-21&until=2015-06-22";

fn fill(server: &Tallyd) {
    let mut telnet = Telnet::to(server);
    for (key, value) in EVENTS {
        let (series, number) = key.rsplit_once("::").unwrap();
        assert_eq!(telnet.set(&format!("{series}::counter"), number), "STORED");
        assert_eq!(telnet.set(key, value), "STORED");
    }
    // Events are found above their counter, and without one.
    assert_eq!(telnet.set("web::2015062216::counter", "1"), "STORED");
    assert_eq!(telnet.ask("delete web::2015062116::counter"), "DELETED");
    assert_eq!(telnet.set("user::1", r#"{"msg":"timeout"}"#), "STORED");
}

fn keys(indexes: &[usize]) -> Value {
    indexes.iter().map(|&index| EVENTS[index].0).collect()
}

fn check(server: &Tallyd) {
    for (question, expected) in [
        ("text=timeout", &[5, 3, 0][..]),
        ("text=CAF%C3%89+%22x", &[1]),
        ("text=504", &[0]),
        ("text=%25", &[]),
        ("text=timeout&type=web", &[0]),
        ("type=Link+Down", &[5]),
        ("type=web&limit=2", &[4, 2]),
        ("text=timeout&hour=2015062116", &[0]),
        ("field=status&value=500", &[2]),
        ("field=status&test=at-least&value=500", &[2, 0]),
        ("field=status&test=at-most&value=499.5", &[1]),
        ("field=status&test=is-not&value=200&type=web", &[4, 2, 0]),
        ("field=status&test=is-not&type=web", &[4]),
        ("field=log.level&value=warn", &[3, 2]),
        ("field=tags&value=a", &[3]),
        ("field=msg&test=contains&value=OUT", &[0]),
        ("field=timeout&value=1.5", &[4]),
        ("field=a%60b", &[4]),
        ("field=status&text=warn", &[2]),
    ] {
        let found = api(server, &format!("search?{TWO_DAYS}&{question}"));
        assert_eq!(
            column(&found["events"], "key"),
            keys(expected),
            "{question}"
        );
        assert_eq!(found["complete"], true, "{question}");
    }

    let found = api(server, &format!("search?{TWO_DAYS}&text=timeout&limit=1"));
    let mut bars = vec![0; 48];
    (bars[16], bars[40], bars[42]) = (1, 1, 1);
    assert_eq!(column(&found["bars"], "count"), json!(bars));
    assert_eq!(
        (&found["total"], &found["step"]),
        (&json!(3), &json!("hour"))
    );
    assert_eq!(
        column(&found["types"], "type"),
        json!(["Link Down", "web", "web::db"])
    );
    let month = api(server, "search?since=2015-06-01&until=2015-06-30");
    assert_eq!(
        month["bars"][21],
        json!({"first_hour": "2015062200", "count": 5})
    );
    let latest = api(server, "search?text=timeout");
    assert_eq!(column(&latest["events"], "key"), keys(&[5, 3]));
}

#[test]
fn events_are_found_by_text_and_field_in_memory_and_in_cold_files() {
    let cache = Tallyd::start(&["--cache", "--http-address", "127.0.0.1:0"]);
    fill(&cache);
    check(&cache);
    assert_eq!(Telnet::to(&cache).stat("get_hits"), 0);

    let store = Tallyd::start(&["--memory-limit", "4k"]);
    fill(&store);
    run(&store, "compact", "").expect(0, &[]);
    check(&store);
}

#[test]
#[ignore = "slow"]
fn events_are_found_by_text_and_field_on_a_cluster() {
    let cluster = Cluster::founded(&["--groups", "3"]);
    fill(cluster.node(0));
    check(cluster.node(1));
}

#[test]
fn every_event_of_a_long_series_is_searched_once() {
    let server = Tallyd::start(&["--cache", "--http-address", "127.0.0.1:0"]);
    run(&server, INGEST, lines(1..=5000)).expect(0, &[]);
    let found = api(
        &server,
        "search?field=n&test=at-most&value=4500&limit=2&seconds=30",
    );
    assert_eq!(found["total"], 4500);
    assert_eq!(column(&found["events"], "number"), json!([4500, 4499]));
}

#[test]
fn a_search_that_cannot_finish_says_where_it_stopped() {
    let (server, mut telnet) = serve(&[]);
    fill(&server);
    // Each of two million numbers is compared with a long text.
    let numbers = format!("[{}0]", "0,".repeat(100_000));
    for number in 1..=20 {
        telnet.set(&format!("slow::2015062217::{number}"), &numbers);
    }
    let question = format!("search?{TWO_DAYS}&text={}&seconds=1", "X".repeat(30_000));
    let found = api(&server, &question);
    assert_eq!(found["complete"], false);
    assert!(found["stopped_in"].as_str() >= Some("2015062217"));
    let page = Response::get(&server, &format!("/{question}"), &[]).body;
    assert!(page.contains("stopped early") && page.contains("At least"));
}

#[test]
fn an_event_too_large_to_read_is_reported_and_the_others_are_searched() {
    let server = Tallyd::start(&[
        "--cache",
        "--http-address",
        "127.0.0.1:0",
        "-m",
        "64",
        "-I",
        "8m",
    ]);
    fill(&server);
    let huge = format!(r#"{{"a":[{}0]}}"#, "[],".repeat(1 << 20));
    assert_eq!(
        Telnet::to(&server).set("web::2015062216::2", &huge),
        "STORED"
    );
    let found = api(
        &server,
        &format!("search?{TWO_DAYS}&text=timeout&seconds=30"),
    );
    assert_eq!(column(&found["events"], "key"), keys(&[5, 3, 0]));
    assert_eq!(
        (&found["too_large"], &found["complete"]),
        (&json!(1), &json!(false))
    );
}
