//! What the targets share.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tallyd::cluster::command::encode;
use tallyd::engine::{Config, Engine, ManualClock};
use tallyd::protocol::{Service, Settings};
use tallyd::query::compile_definition;
use tallyd::storage::log::Fsync;

use crate::crash::fake_disk::{FakeDisk, Faults, Image};
use crate::support::Pipe;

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
        connect(&engine).send(b"scope create default:s\r\ncollection create default:s:c\r\n");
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

/// It has room for all that one input writes, so nothing waits for a checkpoint.
pub fn roomy_disk() -> FakeDisk {
    let faults = Faults {
        capacity: Some(1 << 20),
        ..Faults::default()
    };
    FakeDisk::new(Image::default(), faults)
}

pub fn engine_on(disk: &FakeDisk, clock: Arc<ManualClock>) -> Arc<Engine> {
    let storage = disk.storage(Fsync::EverySecond);
    Engine::recover(Config::store(), clock, storage, compile_definition).unwrap()
}

/// What `input` decodes to, encoded again. That must then come through unchanged.
pub fn recoded<T: Serialize + DeserializeOwned>(input: &[u8]) -> Option<Vec<u8>> {
    let encoded = encode(&postcard::from_bytes::<T>(input).ok()?);
    assert_eq!(
        encode(&postcard::from_bytes::<T>(&encoded).unwrap()),
        encoded
    );
    Some(encoded)
}

/// A byte of length, then that many bytes or as many as are left.
pub fn field<'a>(input: &mut &'a [u8]) -> &'a [u8] {
    let len = usize::from(byte(input)).min(input.len());
    input.split_off(..len).unwrap()
}

/// As [`field`] reads them.
pub fn fields(parts: &[&[u8]]) -> Vec<u8> {
    let field = |part: &&[u8]| [&[part.len().try_into().unwrap()], *part].concat();
    parts.iter().flat_map(field).collect()
}

/// Zero at the end of the input.
pub fn byte(input: &mut &[u8]) -> u8 {
    input.split_off_first().copied().unwrap_or(0)
}

/// Takes two bytes that choose a place in `file`, and one with the bits to flip there.
pub fn flip(file: &mut [u8], input: &mut &[u8]) {
    let place = usize::from(u16::from_le_bytes([byte(input), byte(input)]));
    file[place % file.len()] ^= byte(input);
}

/// The input's first line, and the rest.
pub fn two_texts(input: &[u8]) -> [String; 2] {
    let text = String::from_utf8_lossy(input);
    let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
    [first, rest].map(String::from)
}

pub fn each_of(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().copied().map(Vec::from).collect()
}

/// Of all the files under `path`, in order.
pub fn lines_in(path: impl AsRef<Path>) -> Vec<String> {
    let Ok(entries) = fs::read_dir(&path) else {
        let text = fs::read_to_string(path).unwrap();
        return text.lines().map(String::from).collect();
    };
    let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    paths.sort();
    paths.into_iter().flat_map(lines_in).collect()
}
