//! `tallyd compact`, and the figures that say what is in memory and on disk.

use tempfile::TempDir;

use crate::console::api;
use crate::events::{INGEST, event, lines, run, run_at};
use crate::http::metric;
use crate::support::{Memcached, Response, Tallyd, Telnet, eventually};

#[test]
fn compacting_shrinks_the_data_and_keeps_it() {
    let place = TempDir::new().unwrap();
    let server = Tallyd::start_in(place.path(), &["--fsync", "everysec"]);
    run(&server, INGEST, lines(0..5000)).expect(0, &[]);
    let ran = run(&server, "compact", "");
    assert!(ran.expect(0, &[]).starts_with("compacted "), "{}", ran.out);
    let mut telnet = Telnet::to(&server);
    let size = telnet.stat("disk_bytes");
    assert!(size < telnet.stat("data_bytes") / 2, "{size}");

    assert_eq!(telnet.ask("flush_all"), "OK");
    run(&server, INGEST, lines(0..10)).expect(0, &[]);
    run(&server, "compact", "").expect(0, &[]);
    assert!(telnet.stat("disk_bytes") < size / 2);
    drop(server);
    let server = Tallyd::start_in(place.path(), &[]);
    assert_eq!(Telnet::to(&server).get("E::2015062216::10"), Some(event(9)));
}

#[test]
fn a_compaction_can_be_followed_from_telnet() {
    let server = Tallyd::start(&[]);
    let mut telnet = Telnet::to(&server);
    assert_eq!(telnet.ask("compact status"), "NOT_FOUND");
    assert!(telnet.ask("compact").starts_with("STARTED 1 "));
    eventually("it is done", || {
        telnet.ask("compact status").starts_with("DONE ")
    });
    assert!(telnet.ask("compact status 1").starts_with("DONE "));
    assert_eq!(telnet.ask("compact status 2"), "NOT_FOUND");
    assert!(telnet.ask("compact status x").starts_with("CLIENT_ERROR"));
    assert_eq!(telnet.ask("compact now"), "ERROR");
}

#[test]
fn a_cache_has_nothing_to_compact() {
    run(&Tallyd::start(&["--cache"]), "compact", "").expect(1, &["keeps nothing on disk"]);
}

#[test]
#[ignore = "needs memcached"]
fn memcached_has_no_compaction_and_no_quotas() {
    let memcached = Memcached::start(&[]);
    for command in [
        "compact",
        "bucket set default --quota 1m",
        "bucket list --long",
    ] {
        run_at(memcached.address, command, &[], "").expect(1, &["it is memcached"]);
    }
}

#[test]
fn every_report_agrees_on_data_beyond_memory_and_none_calls_it_a_problem() {
    let server = Tallyd::start(&["-m", "4", "--fsync", "everysec"]);
    let (mut telnet, value) = (Telnet::to(&server), "x".repeat(20_000));
    let keys = Vec::from_iter((100..500).map(|n| format!("k{n}")));
    for key in &keys {
        assert_eq!(telnet.set(key, &value), "STORED");
    }
    run(&server, "compact", "").expect(0, &[]);
    assert!(
        keys.iter()
            .all(|key| telnet.get(key).as_ref() == Some(&value))
    );

    let (status, data_bytes) = (api(&server, "status"), 400 * 20_004);
    let (bucket, stats) = (&status["bucket_usage"][0], telnet.stats("buckets"));
    assert_eq!([&bucket["items"], &bucket["data_bytes"]], [400, data_bytes]);
    assert_eq!(status["disk"]["cold_data_bytes"], data_bytes);
    assert!(bucket["items_in_memory"].as_u64().unwrap() < 200);
    for name in ["items", "items_in_memory", "data_bytes", "disk_bytes"] {
        assert_eq!(bucket[name].to_string(), stats[&format!("default:{name}")]);
        let sample = format!(r#"bucket_{name}{{bucket="default"}}"#);
        assert_eq!(bucket[name], metric(&server, &sample) as u64, "{name}");
    }
    assert!(metric(&server, "compression_ratio") > 10.0);
    assert!(metric(&server, "cold_reads_total") >= 200.0);
    assert_eq!(
        telnet.stats("slabs")["1:used_chunks"],
        stats["default:items_in_memory"]
    );

    assert_eq!(Response::get(&server, "/health", &[]).status, 200);
    let page = Response::get(&server, "/status", &[]).body;
    assert!(page.contains("Taking writes") && !page.contains("Refuses writes"));
    assert!(!server.log().contains("refus"), "{}", server.log());
}
