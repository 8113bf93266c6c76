//! Any body of events is refused with nothing stored, or each record that it stores is a JSON object
//! under a number that its counter has reached. It does the same if it is compressed.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use tallyd::engine::{Handle, Scan};
use tallyd::model::event_key::counter_of;
use tallyd::model::{Selection, parse_counter};

use super::http::{ask, start};
use super::shared::{connect, each_of, is_json};

fn checker(path: &str, media_type: &str) -> impl FnMut(&[u8]) -> bool + use<> {
    let (node, line, header) = (
        start(),
        format!("POST {path}"),
        format!("Content-Type: {media_type}"),
    );
    let post = move |body: &[u8]| {
        let engine = &node.service().engine;
        connect(engine).send(b"flush_all\r\n");
        let (status, _) = ask(&node, line.as_bytes(), header.as_bytes(), body);
        let (mut handle, mut scan) = (Handle::new(engine.clone()), Scan::items(Selection::All));
        let mut items = std::collections::BTreeMap::new();
        while !scan.is_done() {
            let add = |it: tallyd::engine::Scanned| {
                drop(items.insert(it.item.key.to_vec(), it.item.value.to_vec()))
            };
            scan.step(&mut handle, add).unwrap();
        }
        assert!(status == 200 || items.is_empty());
        items
    };
    move |input| {
        let items = post(input);
        for (key, value) in items.iter().filter(|(key, _)| !key.ends_with(b"::counter")) {
            let (counter, number) = counter_of(key).unwrap();
            assert!(parse_counter(&items[&counter]) >= Some(number));
            assert!(
                value.starts_with(b"{") && is_json(value),
                "{}",
                value.escape_ascii()
            );
        }
        if !items.is_empty() && !input.starts_with(b"\x1f\x8b") {
            let mut packer = GzEncoder::new(Vec::new(), Compression::none());
            packer.write_all(input).unwrap();
            assert_eq!(post(&packer.finish().unwrap()), items);
        }
        !items.is_empty()
    }
}

pub fn of_protobuf() -> impl FnMut(&[u8]) -> bool {
    checker("/v1/logs", "application/x-protobuf")
}

pub fn of_otlp_json() -> impl FnMut(&[u8]) -> bool {
    checker("/v1/logs", "application/json")
}

pub fn of_msgpack() -> impl FnMut(&[u8]) -> bool {
    checker("/api/events?type=A&time_field=date", "application/msgpack")
}

pub fn of_posted_json() -> impl FnMut(&[u8]) -> bool {
    checker("/api/events", "application/json")
}

pub fn protobuf() -> Vec<Vec<u8>> {
    let field = |number: u8, parts: &[&[u8]]| {
        postcard::to_stdvec(&(number << 3 | 2, parts.concat())).unwrap()
    };
    let pair =
        |number, key: &[u8], any: &[u8]| field(number, &[&field(1, &[key]), &field(2, &[any])]);
    let (text, time) = (
        field(1, &[b"hi"]),
        1_735_689_600_000_000_001_u64.to_le_bytes(),
    );
    let scalars: [&[u8]; 4] = [
        b"\x10\x01",
        b"\x18\xff\x01",
        b"\x21\0\0\0\0\0\0\xf8\x7f",
        b"\x3a\x01\xff",
    ];
    let array = field(5, &[&scalars.map(|any| field(1, &[any])).concat()]);
    let records = [
        field(
            2,
            &[
                b"\x09",
                &time,
                b"\x10\x09",
                &field(3, &[b"Note"]),
                &field(5, &[&text]),
            ],
        ),
        field(
            2,
            &[
                b"\x59",
                &time,
                b"\x45\x01\0\0\0",
                &field(9, &[b"id"]),
                &pair(6, b"a", &array),
            ],
        ),
        field(
            2,
            &[
                &field(5, &[&field(6, &[&pair(1, b"a\"", &text)])]),
                &field(12, &[b"name"]),
            ],
        ),
    ];
    let resource = field(1, &[&pair(1, b"service.name", &text)]);
    let scope = field(1, &[&field(1, &[b"lib"]), &pair(3, b"b", &text)]);
    records
        .map(|record| field(1, &[&resource, &field(2, &[&scope, &record])]))
        .into()
}

pub fn otlp_json() -> Vec<Vec<u8>> {
    let records = [
        r#"{"timeUnixNano":"1735689600000000001","severityNumber":9,"severityText":"Note","body":{"stringValue":"é\n"}}"#,
        r#"{"observedTimeUnixNano":1,"traceId":"5B8E","flags":1,"eventName":null,"body":{"kvlistValue":{"values":[{"key":"a\"","value":{"bytesValue":"YQ=="}}]}}}"#,
        r#"{"attributes":[{"key":"a","value":{"arrayValue":{"values":[{"boolValue":true},{"intValue":"-7"},{"doubleValue":"NaN"},{}]}}}]}"#,
    ];
    let resource = r#"{"attributes":[{"key":"service.name","value":{"stringValue":"shop"}}]}"#;
    let request = |record| {
        let logs =
            format!(r#"[{{"scope":{{"name":"lib","version":"1"}},"logRecords":[{record}]}}]"#);
        format!(r#"{{"resourceLogs":[{{"resource":{resource},"scopeLogs":{logs}}}]}}"#).into()
    };
    records.map(request).into()
}

pub fn msgpack() -> Vec<Vec<u8>> {
    let entries: [&[u8]; 3] = [
        b"\x92\xce\x67\x74\x85\x80\x82\xa1a\x93\xc0\xc3\xd0\xff\x07\x81\xa0\xc4\x01\xff",
        b"\x92\x92\xd7\x00\x67\x74\x85\x80\0\0\x10\0\x81\xa1m\x90\x81\xd9\x01f\xca\x7f\xc0\0\0",
        b"\x92\xff\x80\x92\xcb\x41\xd9\xdd\x21\x60\x20\0\0\xde\0\x01\xa1x\xd4\x05y",
    ];
    entries.map(Vec::from).into()
}

pub fn posted_json() -> Vec<Vec<u8>> {
    each_of(&[
        "{\"type\":\"A\",\"n\":1}\n{\"type\":\"a b\",\n \"s\":\"\\u00e9\"}\nbroken\n",
        "[{\"type\":\"A\"}, 7, {\"type\":3,\"a\":[{}]}]",
    ])
}
