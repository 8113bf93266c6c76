//! A folder with any records in it, and any damage on top, opens or is refused with a reason. A
//! repair makes a damaged one open, and one that opens holds the same items the next time.
//!
//! The input is a list of steps. The files are written from `docs/format.md`, with right checksums.

#![no_main]

use std::collections::BTreeSet;
use std::sync::Arc;

use libfuzzer_sys::arbitrary::Unstructured;
use tallyd::engine::{Config, Cursor, Engine, Handle};
use tallyd::query;
use tallyd::storage::log::{self, Disk, Fsync, OpenError};
use tallyd_fuzz::fake_disk::{FakeDisk, Faults, Image};
use tallyd_fuzz::{NOW, byte, clock, connect, field};

const MARKER: u64 = 0x0123_4567_89ab_cdef;
const SEGMENT: u64 = 1;

fn header(magic: &[u8], fields: &[u64]) -> Vec<u8> {
    let mut bytes = [magic, &1u32.to_le_bytes()].concat();
    bytes.extend(fields.iter().flat_map(|field| field.to_le_bytes()));
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn record(kind: u8, input: &mut Unstructured) -> Vec<u8> {
    // Extending the sign reaches both ends of each field's range.
    let [keyspace, cas, flags, expiry] = [(); 4].map(|()| i64::from(byte(input) as i8));
    let expiry = if expiry > 0 {
        i64::from(NOW) + expiry - 8
    } else {
        expiry
    };
    let (key, value) = (field(input), field(input));
    let mut rest = vec![kind, key.len() as u8];
    rest.extend((value.len() as u32).to_le_bytes());
    for (number, len) in [(keyspace, 4), (cas, 8), (cas, 8), (flags, 4), (expiry, 4)] {
        rest.extend(&number.to_le_bytes()[..len]);
    }
    rest.extend([key, value].concat());
    let mut checksum = crc32fast::Hasher::new_with_initial(MARKER as u32);
    checksum.update(&rest);
    [&checksum.finalize().to_le_bytes()[..], &rest].concat()
}

fn add_batch(segment: &mut Vec<u8>, records: &[u8]) {
    let offset = (segment.len() as u64).to_le_bytes();
    let len = (records.len() as u32).to_le_bytes();
    let fields = [&MARKER.to_le_bytes()[..], &offset, &len, &[0; 4]].concat();
    let checksum = crc32fast::hash(&[&fields[..], &SEGMENT.to_le_bytes(), &offset].concat());
    segment.extend([&fields[..], &checksum.to_le_bytes(), records].concat());
}

/// Also returns whether anything was damaged.
fn folder(input: &mut Unstructured) -> (FakeDisk, bool) {
    let mut segment = header(b"tallyseg", &[MARKER, SEGMENT]);
    let mut manifest = header(b"tallyman", &[MARKER, SEGMENT, SEGMENT, 32, 1]);
    let (mut records, mut is_damaged) = (Vec::new(), false);
    while !input.is_empty() {
        match byte(input) {
            0 => add_batch(&mut segment, &std::mem::take(&mut records)),
            step @ (0xfe | 0xff) => {
                let file = if step == 0xfe {
                    &mut manifest
                } else {
                    &mut segment
                };
                let index = input.choose_index(file.len()).unwrap();
                file[index] ^= byte(input);
                is_damaged = true;
            }
            kind => records.extend(record(kind, input)),
        }
    }
    add_batch(&mut segment, &records);
    let disk = FakeDisk::new(Image::default(), Faults::default());
    for (name, bytes) in [("manifest", manifest), ("segment-0000000001.log", segment)] {
        disk.create(name).unwrap().write(0, &bytes).unwrap();
    }
    (disk, is_damaged)
}

fn open(disk: &FakeDisk) -> Result<Arc<Engine>, OpenError> {
    Engine::recover(
        Config::store(),
        clock(),
        Arc::new(disk.clone()),
        Fsync::Always,
    )
}

fn items(engine: &Arc<Engine>) -> BTreeSet<String> {
    let (mut handle, mut items) = (Handle::new(engine.clone()), BTreeSet::new());
    for bucket in engine.bucket_names() {
        handle.select(bucket.as_bytes()).unwrap();
        let mut cursor = Some(Cursor::default());
        while let Some(from) = cursor {
            cursor = handle.scan(from, |item, _| {
                let item = (&bucket, item.key(), item.value(), item.attributes());
                items.insert(format!("{item:?}"));
            });
        }
    }
    items
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (disk, is_damaged) = folder(&mut Unstructured::new(input));
    let opened = match open(&disk) {
        Err(OpenError::Damaged { .. }) if is_damaged => {
            log::repair(&disk).and_then(|_| open(&disk))
        }
        opened => opened,
    };
    let engine = match opened {
        Err(OpenError::NewerFormat { .. }) => return,
        opened => opened.unwrap(),
    };
    assert!(engine.bucket_names().is_sorted_by(|a, b| a < b));
    // A definition that is no statement is an error like any other.
    let _ = query::rebuild_indexes(&query::Source::new(&engine));
    connect(&engine).send(b"append k 0 0 1\r\n1\r\n");
    engine.log().unwrap().write().unwrap();
    assert_eq!(items(&engine), items(&open(&disk).unwrap()));
});
