//! A bucket's quota, from every interface.

use std::io::{BufReader, Write};

use serde_json::json;
use tempfile::TempDir;

use crate::console::api;
use crate::events::{INGEST, lines, run};
use crate::http::metric;
use crate::query_service::{post, send};
use crate::support::{Packet, Tallyd, Telnet, eventually};

const CAUSE: &str = "the bucket has reached its quota";
const REFUSED: &str = "SERVER_ERROR the bucket has reached its quota";

fn set_quota(server: &Tallyd, bucket: &str, size: &str) {
    run(server, &format!("bucket set {bucket} --quota {size}"), "").expect(0, &[]);
}

/// With the key `k`, a value of this length takes `bytes`.
fn taking(bytes: usize) -> String {
    "x".repeat(bytes - 1)
}

#[test]
fn a_full_bucket_refuses_growth_in_every_dialect_and_nothing_else() {
    let server = Tallyd::start(&["--bucket", "other"]);
    let mut telnet = Telnet::to(&server);
    set_quota(&server, "default", "1k");
    assert_eq!(telnet.set("k", &taking(1024)), "STORED");
    for request in [
        "set a 0 0 1\r\nx",
        "append k 0 0 1\r\nx",
        "ms a 1\r\nx",
        "ma n N0",
    ] {
        assert_eq!(telnet.ask(request), REFUSED, "{request}");
    }
    let mut binary = server.connect();
    let set = Packet::request("set", "a").extra(0).extra(0).value("x");
    binary.write_all(&set.encode()).unwrap();
    let reply = Packet::read_reply(&mut binary).unwrap();
    assert_eq!((reply.status, &reply.value[..]), (0x82, CAUSE.as_bytes()));
    let upsert = json!({"statement": "UPSERT INTO default (KEY, VALUE) VALUES ('a', 1)"});
    let errors = post(&server, upsert).1["errors"].to_string();
    assert!(errors.contains(CAUSE), "{errors}");
    assert_eq!(metric(&server, r#"errors_total{cause="quota"}"#), 6.0);
    run(&server, INGEST, lines(0..1)).expect(1, &[CAUSE, "stopped"]);
    let warning = "the bucket default is refusing writes at its quota";
    eventually(warning, || server.log().contains(warning));
    assert_eq!(metric(&server, "writable"), 1.0);

    run(&server, &format!("{INGEST} --bucket other"), lines(0..100)).expect(0, &[]);
    set_quota(&server, "default", "10");
    assert_eq!(telnet.ask("touch k 100"), "TOUCHED");
    assert_eq!(telnet.set("k", &taking(500)), "STORED");
    assert_eq!(telnet.ask("delete k"), "DELETED");
    assert_eq!(telnet.set("k", &taking(10)), "STORED");
    set_quota(&server, "default", "none");
    assert_eq!(telnet.set("k", &taking(5000)), "STORED");
}

#[test]
fn a_quota_outlasts_restarts_checkpoints_and_flushes() {
    let place = TempDir::new().unwrap();
    let mut server = Tallyd::start_in(place.path(), &[]);
    set_quota(&server, "default", "100");
    for step in ["nothing", "compact", "flush", "compact", "nothing"] {
        match step {
            "compact" => _ = run(&server, "compact", "").expect(0, &[]),
            "flush" => assert_eq!(Telnet::to(&server).ask("flush_all"), "OK"),
            _ => {}
        }
        for _ in 0..2 {
            let mut telnet = Telnet::to(&server);
            assert_eq!(telnet.set("k", &taking(100)), "STORED", "after {step}");
            assert_eq!(telnet.set("a", ""), REFUSED, "after {step}");
            drop(server);
            server = Tallyd::start_in(place.path(), &[]);
        }
    }
}

#[test]
fn a_quota_is_set_and_shown_by_subcommand_text_and_http() {
    let server = Tallyd::start(&["--bucket", "logs"]);
    let quota = || api(&server, "buckets")["buckets"][1]["quota_bytes"].clone();
    let status = |line| Telnet(BufReader::new(send(&server, line, ""))).rest()[9..12].to_owned();
    assert_eq!(status("PUT /api/buckets/logs/quota?bytes=2048"), "204");
    assert_eq!(quota(), 2048);
    let table = run(&server, "bucket list --long", "").out;
    let row = Vec::from_iter(table.lines().last().unwrap().split_whitespace());
    assert_eq!(row[..6], ["logs", "0", "0", "B", "2.00", "KiB"]);
    assert_eq!(
        metric(&server, r#"bucket_quota_bytes{bucket="logs"}"#),
        2048.0
    );

    assert_eq!(status("PUT /api/buckets/logs/quota?bytes=0"), "400");
    assert_eq!(status("PUT /api/buckets/logs/quota"), "400");
    assert_eq!(status("PUT /api/buckets/typo/quota?bytes=1"), "404");
    run(&server, "bucket set logs --quota 0", "").expect(2, &["or none"]);
    run(&server, "bucket set typo --quota 1m", "").expect(1, &["typo: no such bucket"]);
    let mut telnet = Telnet::to(&server);
    for bad in ["0", "-1", "1k", "99999999999999999999"] {
        let reply = telnet.ask(&format!("bucket quota logs {bad}"));
        assert!(reply.starts_with("CLIENT_ERROR a quota is"), "{reply}");
    }
    assert_eq!(quota(), 2048);
    assert_eq!(status("DELETE /api/buckets/logs/quota"), "204");
    assert_eq!(quota(), json!(null));
}

#[test]
fn a_bucket_over_its_quota_restores_whole_and_then_has_the_quota() {
    let source = Tallyd::start(&[]);
    run(&source, INGEST, lines(0..100)).expect(0, &[]);
    set_quota(&source, "default", "1000");
    let dump = run(&source, "dump", "").out;
    assert!(dump.contains(r#"{"catalog":"bucket","name":"default","quota":1000}"#));

    let target = Tallyd::start(&["--bucket", "roomy,tight"]);
    run(&target, "restore", &dump).expect(0, &["101 restored"]);
    assert_eq!(Telnet::to(&target).set("a", "1"), REFUSED);
    set_quota(&target, "roomy", "1m");
    run(&target, "restore --bucket roomy", &dump).expect(0, &["roomy keeps its quota of 1048576"]);
    set_quota(&target, "tight", "500");
    run(&target, "restore --bucket tight", &dump).expect(1, &[CAUSE, "only part"]);
}
