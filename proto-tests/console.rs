//! The console's routes. `proto-tests/browser` drives its pages in a browser.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::events::{INGEST, lines, run};
use crate::support::{Packet, Response, Tallyd, Telnet, connect, tallyd};

const EVENTS: &str = "events?type=RouterError&hour=2015062216";

pub fn serve(items: &[(&str, &str)]) -> (Tallyd, Telnet) {
    let server = Tallyd::start(&["--bucket", "other"]);
    let mut telnet = Telnet::to(&server);
    for (key, value) in items {
        assert_eq!(telnet.set(key, value), "STORED");
    }
    (server, telnet)
}

fn text(server: &Tallyd, path: &str) -> String {
    let response = Response::get(server, path, &[]);
    assert_eq!(response.status, 200, "{path}: {}", response.body);
    response.body
}

pub fn api(server: &Tallyd, route: &str) -> Value {
    serde_json::from_str(&text(server, &format!("/api/{route}"))).unwrap()
}

pub fn column(rows: &Value, name: &str) -> Value {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| row[name].clone())
        .collect()
}

#[test]
fn counts_come_from_counters_and_event_zero() {
    let (server, mut telnet) = serve(&[
        ("RouterError::2015062216::counter", "293"),
        ("RouterError::2015062216::0", "{}"),
        ("Link%20Down::2015062203::counter", "7"),
        ("100%::2015062203::counter", "2"),
        ("Broken::2015062203::counter", "many"),
        ("Earlier::2015060100::counter", "1"),
        ("not::an::hour::counter", "5"),
    ]);
    let counts = api(&server, "counts");
    assert_eq!(counts["day"], "2015-06-22");
    assert_eq!(counts["days"], json!(["2015-06-01", "2015-06-22"]));
    assert_eq!(
        column(&counts["types"], "type"),
        json!(["RouterError", "Link Down", "100%"])
    );
    assert_eq!(
        [&counts["total"], &counts["hours"][3], &counts["hours"][16]],
        [303, 9, 294]
    );
    assert_eq!(counts["unreadable_counters"], 1);

    let types = |query| column(&api(&server, query)["types"], "type");
    assert_eq!(types("counts?filter=link+d"), json!(["Link Down"]));
    assert_eq!(types("counts?sort=3&offset=1&limit=1"), json!(["100%"]));
    assert_eq!(types("counts?day=2015-06-01"), json!(["Earlier"]));
    assert_eq!(types("counts?bucket=other"), json!([]));
    assert_eq!(
        api(&server, "events?type=Link+Down&hour=2015062203")["count"],
        7
    );
    assert_eq!(
        api(&server, "events?type=100%25&hour=2015062203")["count"],
        2
    );
    assert!(text(&server, "/?bucket=other").contains("--bucket other"));
    assert_eq!([telnet.stat("get_hits"), telnet.stat("get_misses")], [0, 0]);
}

#[test]
fn a_week_and_a_month_are_counted_by_the_day() {
    let (server, _) = serve(&[
        ("a::2015053123::counter", "1"),
        ("a::2015062123::counter", "2"),
        ("a::2015062200::counter", "4"),
        ("a::2015062216::counter", "8"),
        ("a::2015062216::0", "{}"),
        ("b::2015062823::counter", "20"),
    ]);
    let week = api(&server, "counts?span=week");
    assert_eq!(
        [&week["first_day"], &week["last_day"]],
        ["2015-06-22", "2015-06-28"]
    );
    assert_eq!(week["daily"], json!([13, 0, 0, 0, 0, 0, 20]));
    let month = api(&server, "counts?span=month&day=2015-06-05&sort=20");
    assert_eq!(column(&month["types"], "total"), json!([15, 20]));
    assert_eq!(month["daily"].as_array().unwrap().len(), 30);
    assert_eq!(
        api(&server, "counts?span=month&day=2015-05-01")["daily"][30],
        1
    );
}

#[test]
fn it_does_not_open_on_a_day_in_the_future() {
    let (server, mut telnet) = serve(&[("a::2962010100::counter", "1")]);
    assert_eq!(api(&server, "counts")["total"], 0);
    assert!(text(&server, "/").contains("Go to 2962-01-01"));
    telnet.set("a::2015062216::counter", "2");
    for span in ["day", "week", "month"] {
        let counts = api(&server, &format!("counts?span={span}"));
        assert_eq!(
            (&counts["day"], &counts["total"]),
            (&json!("2015-06-22"), &json!(2))
        );
    }
    assert_eq!(api(&server, "counts?day=2962-01-01")["total"], 1);
}

#[test]
fn events_are_paged_from_the_newest_with_their_gaps() {
    let (server, mut telnet) = serve(&[
        ("RouterError::2015062216::counter", "6"),
        ("RouterError::2015062216::5", r#"{"n":5}"#),
        ("RouterError::2015062216::2", "two"),
        ("RouterError::2015062216::0", "\0"),
    ]);
    let page = api(&server, &format!("{EVENTS}&limit=2"));
    assert_eq!(
        column(&page["entries"], "kind"),
        json!(["gap", "event", "gap", "event"])
    );
    assert_eq!(page["entries"][1]["value"]["json"], json!({"n": 5}));
    assert_eq!(
        page["entries"][2],
        json!({"kind": "gap", "first": 3, "last": 4})
    );
    assert_eq!(page["entries"][3]["value"]["text"], "two");
    assert_eq!(page["next"], 2);
    let page = api(&server, &format!("{EVENTS}&before=2"));
    assert_eq!(page["entries"][1]["value"]["base64"], "AA==");
    assert_eq!(page["next"], Value::Null);

    telnet.set("RouterError::2015062216::counter", &u64::MAX.to_string());
    assert_eq!(api(&server, EVENTS)["next"], u64::MAX - 99_999);
    assert!(text(&server, "/").contains("18.4E"));
}

#[test]
fn json_is_shown_as_stored() {
    let stored = r#"{"z":12345678901234567890123,"a":1.10,"z":"\ud800"}"#;
    let deep = "[".repeat(50_000) + &"]".repeat(50_000);
    let (server, _) = serve(&[("doc", stored), ("deep", &deep)]);
    assert!(text(&server, "/api/key?key=doc").contains(stored));
    let page = text(&server, "/key?key=doc");
    let places =
        [">12345678901234567890123<", ">1.10<", r"\ud800"].map(|token| page.find(token).unwrap());
    assert!(places.is_sorted());
    assert!(text(&server, "/key?key=deep").len() < 2 * deep.len());
}

#[test]
fn keys_are_listed_in_order_and_huge_values_are_cut() {
    let huge = "€".repeat(1 << 20);
    let (server, mut telnet) = serve(&[("u::3", &huge), ("u::1", "1"), ("v", "")]);
    assert_eq!(telnet.ask("set u::2 42 4000000000 1\r\nx"), "STORED");
    let listing = api(&server, "keys?prefix=u::&limit=2");
    assert_eq!(column(&listing["items"], "key"), json!(["u::1", "u::2"]));
    assert_eq!(listing["matches"], 3);
    let rest = api(
        &server,
        &format!(
            "keys?prefix=u::&after={}",
            listing["next"].as_str().unwrap()
        ),
    );
    assert_eq!(column(&rest["items"], "key"), json!(["u::3"]));

    let item = api(&server, "key?key=u::2");
    let cas = item["cas"].as_str().unwrap();
    assert_eq!(
        telnet.list("gets u::2")[0],
        format!("VALUE u::2 42 1 {cas}")
    );
    assert_eq!([&item["flags"], &item["expiry"]], [42, 4_000_000_000_u64]);
    let value = &api(&server, "key?key=u::3")["value"];
    assert_eq!(value["text"], huge[..(256 << 10) / 3 * 3]);
    assert_eq!(value["truncated"], true);
    assert_eq!(text(&server, "/api/value?key=u::3"), huge);
    assert_eq!(Response::get(&server, "/key?key=absent", &[]).status, 404);

    let status = api(&server, "status?bucket=other");
    assert_eq!([&status["items"], &status["bucket"]["items"]], [4, 0]);
    assert_eq!([&status["mode"], &status["fsync"]], ["store", "always"]);
}

#[test]
fn a_bad_parameter_is_named() {
    let (server, _) = serve(&[]);
    for (query, name) in [
        ("counts?day=2015-02-30", "day"),
        ("counts?dya=2015-06-22", "dya"),
        ("counts?sort=24", "sort"),
        ("counts?span=week&sort=7", "sort"),
        ("counts?span=year", "span"),
        ("search?since=7", "since"),
        ("search?since=1h&until=2d", "until"),
        ("search?value=1", "field"),
        ("search?field=a.b.c.d.e.f.g.h.i.j.k.l.m.n.o.p.q", "field"),
        ("search?field=a&test=at-least&value=x", "value"),
        ("search?test=like", "test"),
        ("search?seconds=31", "seconds"),
        ("counts?offset=-1", "offset"),
        ("events?hour=2015062216", "type"),
        ("events?type=a&type=b", "type"),
        ("events?type=a&hour=2015062224", "hour"),
        ("events?type=a&before=x", "before"),
        ("keys?limit=0", "limit"),
        ("key?key=a&view=xml", "view"),
        ("status?bucket=absent", "bucket"),
    ] {
        let reply = Response::get(&server, &format!("/api/{query}"), &[]);
        let body: Value = serde_json::from_str(&reply.body).unwrap();
        assert_eq!(
            (reply.status, &body["parameter"]),
            (400, &json!(name)),
            "{query}"
        );
        let page = Response::get(&server, &format!("/{}", query.replace("counts", "")), &[]);
        assert_eq!(page.status, 400, "{query}");
        assert!(
            page.body.contains(&format!("&quot;{name}&quot;")),
            "{query}"
        );
    }
}

#[test]
fn the_demo_prints_the_address_of_a_console_with_days_of_events() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = tallyd();
    command
        .args(["demo", "--http-port", "0"])
        .current_dir(&folder);
    let mut demo = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines();
    let line = lines.next().unwrap().unwrap();
    let address = line.split('/').nth(2).unwrap().parse().unwrap();
    let reply = Response::get_over(connect(address), "/api/counts", &[]);
    demo.kill().unwrap();
    demo.wait().unwrap();
    let counts: Value = serde_json::from_str(&reply.body).unwrap();
    assert!(counts["days"].as_array().unwrap().len() >= 3);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_cas_of_a_locked_item_is_hidden() {
    let (server, _) = serve(&[("k", "1")]);
    let mut locker = server.connect();
    let lock = Packet::request("lock", "k").extra(30);
    locker.write_all(&lock.encode()).unwrap();
    let secret = Packet::read_reply(&mut locker).unwrap().cas.to_string();
    assert_eq!(api(&server, "key?key=k")["cas"], u64::MAX.to_string());
    for path in ["/key?key=k", "/api/key?key=k", "/keys", "/api/keys"] {
        assert!(!text(&server, path).contains(&secret), "{path}");
    }
}

#[test]
fn pages_of_keys_join_up_wherever_the_keys_are() {
    let server = Tallyd::start(&["-m", "8", "--fsync", "everysec"]);
    run(&server, INGEST, lines(0..12_000)).expect(0, &[]);
    run(&server, "compact", "").expect(0, &[]);
    let mut telnet = Telnet::to(&server);
    assert_eq!(telnet.ask("delete E::2015062216::10"), "DELETED");
    telnet.set("E::2015062216::1!", "new");
    let numbers = (1..=12_000).filter(|&n| n != 10).map(|n| n.to_string());
    let endings = numbers.chain(["1!".into(), "counter".into()]);
    let mut keys = Vec::from_iter(endings.map(|end| format!("E::2015062216::{end}")));
    keys.sort();

    let mut after = String::new();
    for expected in keys.chunks(20).take(3) {
        let page = api(&server, &format!("keys?limit=20&after={after}"));
        assert_eq!(column(&page["items"], "key"), json!(expected));
        assert_eq!(
            (&page["matches"], &page["complete"]),
            (&json!(10_000), &json!(false))
        );
        after = page["next"].as_str().unwrap().to_owned();
    }
    assert_eq!(api(&server, "keys?thorough=true")["matches"], keys.len());
    let last = api(&server, "keys?prefix=E::&after=E::2015062216::9998");
    assert_eq!(column(&last["items"], "key"), json!(keys[keys.len() - 2..]));
    assert_eq!((&last["matches"], &last["next"]), (&json!(2), &Value::Null));
    assert_eq!(api(&server, "keys?prefix=E::&after=F")["items"], json!([]));
}
