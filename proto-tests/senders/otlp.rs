//! `/v1/logs`. Its protobuf is also checked against OpenTelemetry's own classes, in `real_senders.py`.

use serde_json::{Value, json};

use super::{CACHE, gzip, post, stored};
use crate::support::{Response, Tallyd, Telnet};

const JSON: &str = "Content-Type: application/json; charset=utf-8";
const PROTOBUF: &str = "Content-Type: application/x-protobuf";

fn pair(key: &str, value: Value) -> Value {
    json!({"key": key, "value": value})
}

fn request(records: Value) -> String {
    json!({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}).to_string()
}

fn parsed(events: Vec<String>) -> Value {
    events
        .iter()
        .map(|event| event.parse::<Value>().unwrap())
        .collect()
}

/// A protobuf field that has a length.
fn field(number: u8, content: &[u8]) -> Vec<u8> {
    let len = content.len();
    let len = [len | 128, len >> 7 | 128, len >> 14].map(|part| part as u8);
    [&[number << 3 | 2][..], &len, content].concat()
}

#[test]
fn a_record_becomes_plain_json_under_its_severity_and_hour() {
    let server = Tallyd::start(&CACHE);
    let attributes = [
        pair("int", json!({"intValue": "-9007199254740993"})),
        pair("bare", json!({"intValue": 7})),
        pair("nan", json!({"doubleValue": "NaN"})),
        pair("bytes", json!({"bytesValue": "YWJj"})),
        pair(
            "list",
            json!({"arrayValue": {"values": [{"boolValue": false}, {}, {"doubleValue": 0.5}]}}),
        ),
    ];
    let record = json!({
        "timeUnixNano": "1434991304747000000", "observedTimeUnixNano": 1_434_999_999_000_000_000_u64,
        "severityNumber": 20, "severityText": "Severe", "eventName": null, "fromTheFuture": [{}],
        "traceId": "5B8EFFF798038103D269B633813FC60C", "spanId": "", "attributes": attributes,
        "body": {"kvlistValue": {"values": [pair("a\"", json!({"stringValue": "é\n"}))]}},
    });
    let body = json!({"resourceLogs": [{
        "scopeLogs": [{"logRecords": [record], "scope": {"name": "lib", "version": "1"}}],
        "resource": {"attributes": [pair("service.name", json!({"stringValue": "shop"}))]},
    }, {
        "scopeLogs": [{"logRecords": [{"observedTimeUnixNano": "1434991304000000000"}]}],
    }]});
    let headers = [JSON, "Content-Encoding: gzip"];
    assert_eq!(
        post(&server, "/v1/logs", &headers, gzip(body.to_string())),
        (200, json!({}))
    );
    let event = json!({
        "time": "2015-06-22T16:41:44.747000000Z", "observed_time": "2015-06-22T19:06:39.000000000Z",
        "severity": "ERROR", "severity_number": 20, "severity_text": "Severe", "body": {"a\"": "é\n"},
        "attributes": {"int": -9_007_199_254_740_993_i64, "bare": 7, "nan": "NaN", "bytes": "YWJj", "list": [false, null, 0.5]},
        "trace_id": "5b8efff798038103d269b633813fc60c", "scope": "lib", "scope_version": "1",
        "service": "shop", "resource": {"service.name": "shop"},
    });
    assert_eq!(parsed(stored(&server, "ERROR::2015062216")), json!([event]));
    let bare = json!({"time": "2015-06-22T16:41:44.000000000Z", "severity": "UNSPECIFIED"});
    assert_eq!(
        parsed(stored(&server, "UNSPECIFIED::2015062216")),
        json!([bare])
    );

    let (status, reply) = post(
        &server,
        "/v1/logs?type_field=service",
        &[JSON],
        body.to_string(),
    );
    assert_eq!(
        (status, &reply["partialSuccess"]["rejectedLogRecords"]),
        (200, &json!("1"))
    );
    assert_eq!(parsed(stored(&server, "shop::2015062216")), json!([event]));

    let time = [
        &[1 << 3 | 1][..],
        &1_434_991_304_000_000_000_u64.to_le_bytes(),
    ]
    .concat();
    let record = [
        &time[..],
        &[2 << 3, 9],
        &field(5, &field(1, b"hi")),
        &field(15, b"unknown"),
    ]
    .concat();
    let reply = Response::post(
        &server,
        "/v1/logs",
        &[PROTOBUF],
        &field(1, &field(2, &field(2, &record))),
    );
    assert!(reply.status == 200 && reply.body.is_empty() && reply.head.contains("x-protobuf"));
    assert_eq!(parsed(stored(&server, "INFO::2015062216"))[0]["body"], "hi");
}

#[test]
fn a_request_that_cannot_be_read_or_held_stores_nothing() {
    let server = Tallyd::start(&CACHE);
    assert_eq!(post(&server, "/v1/logs", &[JSON], "{}"), (200, json!({})));
    assert_eq!(
        post(&server, "/v1/logs", &["Content-Type: text/plain"], "{}").0,
        415
    );
    for (body, words) in [
        (
            request(json!([{}, {"timeUnixNano": "soon"}])),
            "timeUnixNano",
        ),
        (request(json!([{}, 7])), "logRecords"),
        (request(json!([{}])) + "]", "the body"),
    ] {
        let (status, reply) = post(&server, "/v1/logs", &[JSON], body);
        assert!(
            status == 400 && reply["message"].to_string().contains(words),
            "{reply}"
        );
    }
    let deep = (0..32).fold(
        json!({}),
        |inner, _| json!({"arrayValue": {"values": [inner]}}),
    );
    let (_, reply) = post(
        &server,
        "/v1/logs",
        &[JSON],
        request(json!([{"body": deep}])),
    );
    assert!(
        reply["partialSuccess"]["errorMessage"]
            .to_string()
            .contains("32 levels")
    );

    // Each empty record repeats a resource of 64 KiB.
    let resource = field(1, &field(1, &field(1, &[b'x'; 64 << 10])));
    let records = field(2, &field(2, b"").repeat(8200));
    let body = field(1, &[resource, records].concat());
    assert_eq!(
        Response::post(&server, "/v1/logs", &[PROTOBUF], &body).status,
        413
    );
    assert_eq!(Telnet::to(&server).stat("curr_items"), 0);
}
