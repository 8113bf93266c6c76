//! Events that are sent over HTTP. `real_senders.py` beside this has syslog-ng and OpenTelemetry's SDK.

mod otlp;
mod plain;
mod retries;

use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::Value;

use crate::support::{Response, Tallyd, Telnet};

const CACHE: [&str; 3] = ["--cache", "--http-address", "127.0.0.1:0"];

fn post(server: &Tallyd, path: &str, headers: &[&str], body: impl AsRef<[u8]>) -> (u16, Value) {
    let reply = Response::post(server, path, headers, body.as_ref());
    (
        reply.status,
        serde_json::from_str(&reply.body).expect(&reply.body),
    )
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// All that its counter has numbered. `series` is `TYPE::YYYYMMDDHH`.
fn stored(server: &Tallyd, series: &str) -> Vec<String> {
    let mut telnet = Telnet::to(server);
    let count = telnet.get(&format!("{series}::counter"));
    let numbers = 1..=count.map_or(0, |count| count.parse().unwrap());
    Vec::from_iter(numbers.map(|number: u32| telnet.get(&format!("{series}::{number}")).unwrap()))
}
