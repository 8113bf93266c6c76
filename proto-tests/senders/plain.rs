//! `/api/events`.

use serde_json::json;

use super::{CACHE, gzip, post, stored};
use crate::http::metric;
use crate::support::{Response, Tallyd, Telnet};

const BY_TIME: &str = "/api/events?bucket=&type=&type_field=&time_field=t";

#[test]
fn every_layout_gives_the_same_events_and_they_survive_a_kill() {
    let folder = tempfile::tempdir().unwrap();
    let server = Tallyd::start_in(folder.path(), &[]);
    let records = [
        r#"{"type":"a b", "t":1434991304}"#,
        r#"{"t":"2015-06-22T18:00:00+02:00","type":"a b"}"#,
    ];
    let lines = records.join("\r\n");
    let bodies: [(Vec<u8>, &[&str]); 5] = [
        (format!("\u{feff}{lines}\n").into(), &[]),
        (
            format!("[{}]", records.join(",")).into(),
            &["Content-Type: application/json"],
        ),
        (records.concat().into(), &[]),
        (gzip(&lines), &["Content-Encoding: gzip"]),
        ([gzip(records[0]), gzip(records[1])].concat(), &[]),
    ];
    for (body, headers) in bodies {
        let reply = json!({"stored": 2, "rejected": 0, "errors": []});
        assert_eq!(post(&server, BY_TIME, headers, body), (200, reply));
    }
    assert_eq!(post(&server, BY_TIME, &[], "").1["stored"], 0);
    assert_eq!(
        metric(&server, r#"events_total{bucket="default",type="a b"}"#),
        10.0
    );
    drop(server);
    let server = Tallyd::start_in(folder.path(), &[]);
    assert_eq!(stored(&server, "a%20b::2015062216"), records.repeat(5));
}

#[test]
fn bad_records_are_named_and_the_rest_go_in() {
    let server = Tallyd::start(&[&CACHE[..], &["-I", "1m"]].concat());
    let good = r#"{"log":{"level":"a"},"t":"2015-06-22 18:00:00"}"#;
    let large = good.replace(
        "{\"log",
        &format!("{{\"x\":\"{}\",\"log", "x".repeat(1 << 20)),
    );
    let body = [good, &large, "", "panic: oops", r#"{"t":1}"#, good].join("\n");
    let path = "/api/events?type_field=log.level&time_field=t&timezone=Europe/Berlin";
    let (status, reply) = post(&server, path, &[], body);
    assert_eq!(
        (status, &reply["stored"], &reply["rejected"]),
        (200, &json!(2), &json!(3))
    );
    let expected = [
        (2, 2, "too large"),
        (3, 4, "JSON object"),
        (4, 5, "with type_field"),
    ];
    for (error, (record, line, words)) in reply["errors"].as_array().unwrap().iter().zip(expected) {
        assert!(
            error["record"] == record && error["line"] == line,
            "{error}"
        );
        assert!(error["error"].to_string().contains(words), "{error}");
    }
    assert_eq!(stored(&server, "a::2015062216"), [good; 2]);

    let (status, reply) = post(&server, path, &[], "{}\n".repeat(1001));
    assert_eq!((status, &reply["rejected"]), (422, &json!(1001)));
    assert_eq!(reply["errors"].as_array().unwrap().len(), 1000);
    assert_eq!(metric(&server, "intake_rejected_records_total"), 1004.0);
}

#[test]
fn a_body_of_many_batches_keeps_its_order_and_the_largest_record_fits() {
    let server = Tallyd::start(&["-m", "128"]);
    let record = |n: usize, len| format!(r#"{{"t":1434991304,"n":{n},"x":"{}"}}"#, "x".repeat(len));
    let records =
        Vec::from_iter((0..300).map(|n| record(n, if n == 250 { 300_000 } else { 10_000 })));
    let path = "/api/events?type=a&time_field=t";
    assert_eq!(
        post(&server, path, &[], records.join("\n")).1["stored"],
        300
    );
    assert!(stored(&server, "a::2015062216") == records);
    assert_eq!(
        post(&server, path, &[], record(0, (20 << 20) - 64)).1["stored"],
        1
    );
}

#[test]
fn a_wrong_request_stores_nothing() {
    let server = Tallyd::start(&CACHE);
    let record = r#"{"type":"a"}"#;
    let (packed, plain) = (gzip(record.repeat(100)), record.as_bytes());
    let (full, past) = (gzip([b' '; 1 << 20]).repeat(20), vec![b' '; (20 << 20) + 1]);
    assert_eq!(post(&server, "/api/events", &[], &full).0, 200);
    let long_key = format!("Idempotency-Key: {}", "k".repeat(256));
    for (query, header, body, status, words) in [
        ("time-field=t", "A: b", plain, 400, "time_field"),
        ("type=a&type_field=b", "A: b", plain, 400, "not both"),
        ("timezone=Mars", "A: b", plain, 400, "timezone"),
        ("bucket=absent", "A: b", plain, 404, "no such bucket"),
        ("", "Content-Encoding: br", plain, 415, "gzip"),
        ("", "A: b", b"\xff\xfe{\0}\0", 415, "UTF-16"),
        ("", "Content-Encoding: gzip", plain, 400, "gzip"),
        ("", "A: b", &packed[..packed.len() - 4], 400, "truncated"),
        ("", "A: b", &[gzip(record), full].concat(), 413, "20 MiB"),
        ("", "A: b", &past, 413, "20 MiB"),
        ("", &long_key, plain, 400, "255"),
        (
            "",
            "Content-Type: application/msgpack",
            plain,
            400,
            "MessagePack",
        ),
        (
            "",
            "Origin: http://other.example",
            plain,
            403,
            "other sites",
        ),
    ] {
        let reply = Response::post(&server, &format!("/api/events?{query}"), &[header], body);
        assert!(
            reply.status == status && reply.body.contains(words),
            "{query} {header}: {reply:?}"
        );
    }
    assert_eq!(Telnet::to(&server).stat("curr_items"), 0);

    let guarded = Tallyd::start_with(
        &CACHE,
        &[("TALLYD_USER", "app"), ("TALLYD_PASSWORD", "secret")],
    );
    for path in ["/api/events", "/v1/logs"] {
        assert_eq!(Response::post(&guarded, path, &[], plain).status, 401);
    }
    let login = ["Authorization: Basic YXBwOnNlY3JldA=="];
    assert_eq!(post(&guarded, "/api/events", &login, record).0, 200);
}

#[test]
fn fluent_bits_messagepack_becomes_its_json() {
    let server = Tallyd::start(&CACHE);
    let seconds = 1_434_991_304_u32.to_be_bytes();
    let body = [
        // [time as an extension, {"log": "hi", "n": [-1, nil, true]}]
        &b"\x92\xd7\x00"[..],
        &seconds,
        &500_000_000_u32.to_be_bytes(),
        b"\x82\xa3log\xa2hi\xa1n\x93\xff\xc0\xc3",
        // [[time, {"m": {}}], {}]
        b"\x92\x92\xce",
        &seconds,
        b"\x81\xa1m\x80\x80",
        // [1, {"deep": [[[...]]]}]
        b"\x92\x01\x81\xa4deep",
        &[0x91; 32],
        b"\x01",
    ];
    let (path, headers) = (
        "/api/events?type=a&time_field=date",
        ["Content-Type: application/msgpack"],
    );
    let (_, reply) = post(&server, path, &headers, body.concat());
    assert!(
        reply["errors"][0]["error"]
            .to_string()
            .contains("32 levels"),
        "{reply}"
    );
    assert_eq!(post(&server, path, &headers, body[..6].concat()).0, 400);
    let events = [
        r#"{"date":1434991304.5,"log":"hi","n":[-1,null,true]}"#,
        r#"{"date":1434991304.0}"#,
    ];
    assert_eq!(stored(&server, "a::2015062216"), events);
}
