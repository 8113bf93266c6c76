//! What the fuzz targets share. `docs/testing.md` says how to run them.

#[path = "../crash/fake_disk.rs"]
pub mod fake_disk;
#[path = "../cold/fake_trees.rs"]
pub mod fake_trees;
#[path = "../support/packet.rs"]
pub mod packet;
#[path = "../support/pipe.rs"]
mod pipe;

use std::sync::Arc;

use libfuzzer_sys::arbitrary::Unstructured;
use tallyd::engine::{Config, Engine, ManualClock};
use tallyd::protocol::{Service, Settings};

use pipe::Pipe;

/// Where the fake disk finds its trees among the tests.
mod cold {
    pub use crate::fake_trees;
}

/// 2025-01-01T00:00:00Z.
pub const NOW: u32 = 1_735_689_600;
pub const DOCUMENT: &str =
    r#"{"a": {"b": [1, "x", {"c": null}], "n": 9223372036854775806}, "e": [ ], "a.b": -1.5e3}"#;

pub fn clock() -> Arc<ManualClock> {
    Arc::new(ManualClock::new(NOW))
}

pub fn connect(engine: &Arc<Engine>) -> Pipe {
    Pipe::new(&Service::new(engine.clone(), Settings::default()))
}

pub fn store(engine: &Arc<Engine>, key: &str, value: &str) {
    let request = format!("set {key} 0 0 {}\r\n{value}\r\n", value.len());
    assert_eq!(connect(engine).send(request.as_bytes()), b"STORED\r\n");
}

/// Cuts `input` into short pieces, in the same places each time.
pub fn pieces(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut random = fastrand::Rng::with_seed(input.len() as u64);
    std::iter::from_fn(move || {
        let len = random.usize(1..12).min(input.len());
        input.split_off(..len).filter(|piece| !piece.is_empty())
    })
}

/// The replies of two like servers, one given `requests` at once and the other in pieces.
pub fn whole_and_split(requests: &[u8]) -> [Vec<u8>; 2] {
    let server = || {
        let mut config = [Config::store, Config::cache][requests.len() % 2]();
        // Low enough for a short input to pass it.
        config.max_value = 200;
        let engine = Engine::new(config, clock());
        store(&engine, "d", DOCUMENT);
        store(&engine, "k", "41");
        connect(&engine)
    };
    let whole = server().send(requests);
    let mut pipe = server();
    let split = pieces(requests).flat_map(|piece| pipe.send(piece));
    [whole, split.collect()]
}

#[track_caller]
pub fn assert_same_text(left: &[u8], right: &[u8]) {
    let (shown_left, shown_right) = (left.escape_ascii(), right.escape_ascii());
    assert!(left == right, "\n{shown_left}\n{shown_right}");
}

pub fn is_json(bytes: &[u8]) -> bool {
    serde_json::from_slice::<&serde_json::value::RawValue>(bytes).is_ok()
}

/// A byte of length, then that many bytes or as many as are left.
pub fn field<'a>(input: &mut Unstructured<'a>) -> &'a [u8] {
    let len = usize::from(byte(input)).min(input.len());
    input.bytes(len).unwrap()
}

/// Zero at the end of the input.
pub fn byte(input: &mut Unstructured) -> u8 {
    input.arbitrary().unwrap()
}
