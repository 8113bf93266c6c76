//! The HTTP port, and the log.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use crate::support::{Response, Tallyd, Telnet, eventually, tallyd};

pub fn metric(server: &Tallyd, name: &str) -> f64 {
    let page = Response::get(server, "/metrics", &[]).body;
    let prefix = format!("tallyd_{name} ");
    let value = page.lines().find_map(|line| line.strip_prefix(&prefix));
    value
        .unwrap_or_else(|| panic!("no {name} in:\n{page}"))
        .parse()
        .unwrap()
}

#[test]
fn http_is_off_at_port_0_and_for_a_cache_unless_asked_for() {
    for flags in [&["--http-port", "0"][..], &["--cache"]] {
        assert!(!Tallyd::start(flags).log().contains("serving HTTP"));
    }
    let cache = Tallyd::start(&["--cache", "--http-address", "127.0.0.1:0"]);
    assert_eq!(Response::get(&cache, "/health", &[]).status, 200);
}

#[test]
fn health_fails_while_memory_is_full() {
    for len in [100, 10_000, 400_000] {
        let server = Tallyd::start(&["-m", "4", "--cache", "-M", "--http-address", "127.0.0.1:0"]);
        let health = || Response::get(&server, "/health", &[]);
        assert_eq!(health().status, 200);
        let (mut telnet, value) = (Telnet::to(&server), "x".repeat(len));
        (0..).find(|n| telnet.set(&format!("k{n}"), &value) != "STORED");
        assert_eq!(health().status, 503, "with values of {len} bytes");
        assert!(health().body.contains("memory"));
        assert_eq!(
            metric(&server, r#"errors_total{cause="out_of_memory"}"#),
            1.0
        );
        assert_eq!(telnet.ask("flush_all"), "OK");
        eventually("it is healthy again", || health().status == 200);
    }
}

#[test]
fn metrics_count_what_happened() {
    let server = Tallyd::start(&["-m", "64", "-I", "1m"]);
    let mut telnet = Telnet::to(&server);
    telnet.set("k", "1");
    telnet.list("get k k absent");
    telnet.ask("incr k 1");
    telnet.ask("ma made N0");
    telnet.ask("cas k 0 0 1 1\r\nx");
    telnet.ask("bogus");
    telnet.set("big", &"x".repeat(2 << 20));
    // Prometheus's counters must not fall.
    telnet.ask("stats reset");
    for (name, expected) in [
        (r#"operations_total{operation="get"}"#, 3),
        (r#"operations_total{operation="incr"}"#, 2),
        (r#"hits_total{operation="get"}"#, 2),
        (r#"misses_total{operation="get"}"#, 1),
        (r#"errors_total{cause="cas_mismatch"}"#, 1),
        (r#"errors_total{cause="bad_request"}"#, 1),
        (r#"errors_total{cause="too_large"}"#, 1),
        ("connections", 1),
        ("items", 2),
        ("memory_limit_bytes", 64 << 20),
    ] {
        assert_eq!(metric(&server, name), f64::from(expected), "{name}");
    }
    for name in [
        "memory_used_bytes",
        "disk_used_bytes",
        "sync_duration_seconds_count",
        "request_duration_seconds_sum",
    ] {
        assert!(metric(&server, name) > 0.0, "{name}");
    }
}

#[test]
fn another_sites_page_gets_nothing() {
    let server = Tallyd::start(&[]);
    for (headers, status) in [
        (&["Origin: http://localhost"][..], 200),
        (
            &["Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"],
            200,
        ),
        (&["Origin: http://other.example"], 403),
        (&["Origin: http://localhost:3000"], 403),
        (&["Origin: http://localhost.other.example"], 403),
        (&["Origin: null"], 403),
        (
            &["Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: script"],
            403,
        ),
    ] {
        let response = Response::get(&server, "/metrics", headers);
        assert_eq!(response.status, status, "{headers:?}");
        assert_eq!(response.body.contains("tallyd_items"), status == 200);
        assert!(!response.head.contains("access-control-allow"));
    }
}

#[test]
fn a_name_that_could_be_rebound_must_be_allowed() {
    let server = Tallyd::start(&["--allow-host", "db.example,tallyd"]);
    let get = |path, host| Response::get(&server, path, &[&format!("Host: {host}")]);
    for host in [
        "127.0.0.1:8093",
        "[::1]:8093",
        "LOCALHOST",
        "db.example:80",
        "tallyd",
    ] {
        assert_eq!(get("/metrics", host).status, 200, "{host}");
    }
    for host in [
        "other.example",
        "127.0.0.1.other.example",
        "localhost.other.example",
        "a.db.example",
    ] {
        let response = get("/metrics", host);
        assert_eq!(response.status, 403, "{host}");
        assert!(response.body.contains("--allow-host"));
        assert_eq!(get("/health", host).status, 200);
    }
}

#[test]
fn the_log_can_be_json() {
    let scratch = tempfile::tempdir().unwrap();
    let mut command = tallyd();
    command
        .current_dir(&scratch)
        .args(["-l", "127.0.0.1:0", "--log-format", "json"]);
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = Vec::new();
    for line in BufReader::new(child.stderr.take().unwrap())
        .lines()
        .map_while(Result::ok)
    {
        if line.contains("listening on") {
            child.kill().unwrap();
        }
        lines.push(line);
    }
    child.wait().unwrap();
    let records: Vec<Value> = lines
        .iter()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let is_ready = |record: &&Value| {
        record["message"]
            .as_str()
            .unwrap()
            .starts_with("listening on")
    };
    assert_eq!(records.iter().find(is_ready).unwrap()["level"], "INFO");
}

#[test]
fn the_log_follows_verbose_and_rust_log() {
    let quiet = Tallyd::start(&[]);
    Telnet::to(&quiet).ask("mn");
    for server in [
        Tallyd::start(&["-v"]),
        Tallyd::start_with(&[], &[("RUST_LOG", "debug")]),
    ] {
        Telnet::to(&server).ask("mn");
        eventually("a connection is logged", || {
            server.log().contains("accepted a connection")
        });
    }
    assert!(!quiet.log().contains("DEBUG"));
}
