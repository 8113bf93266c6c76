//! A folder with any records in it, and any damage on top, opens or is refused with a reason. A
//! repair makes a damaged one open, and one that opens holds the same items the next time.
//!
//! The input is a list of steps. The files are written from `docs/format.md`, with right checksums.
//! Each batch is in format 1 or 2, as in a folder that has been migrated.

use std::collections::BTreeSet;
use std::sync::Arc;

use tallyd::engine::{Config, Engine, Handle, Scan, Scanned};
use tallyd::model::Selection;
use tallyd::query;
use tallyd::storage::log::{self, Disk, Fsync, OpenError};

use super::shared::{NOW, byte, clock, connect, field, fields, flip};
use super::{kept_rows::VIEW, twin_file};
use crate::crash::fake_disk::{FakeDisk, Faults, Image};

pub const MARKER: u64 = 0x0123_4567_89ab_cdef;
pub const SEGMENT: u64 = 1;

pub fn header(magic: &[u8], fields: &[u64]) -> Vec<u8> {
    let mut bytes = [magic, &1u32.to_le_bytes()].concat();
    bytes.extend(fields.iter().flat_map(|field| field.to_le_bytes()));
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn record(format: u16, kind: u8, input: &mut &[u8]) -> Vec<u8> {
    // Extending the sign reaches both ends of each field's range.
    let [keyspace, cas, flags, expiry] = [(); 4].map(|()| i64::from(byte(input) as i8));
    let expiry = if expiry > 0 {
        i64::from(NOW) + expiry - 8
    } else {
        expiry
    };
    let (key, value) = (field(input), field(input));
    let put = |(number, len): (i64, usize)| number.to_le_bytes().into_iter().take(len);
    let (rest, marker) = if format == 1 {
        let mut rest = vec![kind, key.len() as u8];
        let numbers = [
            (value.len() as i64, 4),
            (keyspace, 4),
            (cas, 8),
            (cas, 8),
            (flags, 4),
            (expiry, 4),
        ];
        rest.extend(numbers.into_iter().flat_map(put));
        ([&rest, key, value].concat(), MARKER as u32)
    } else {
        let (present, base, xattrs_len) = (byte(input), byte(input) as i8, byte(input));
        let optional: [&[_]; 6] = [
            &[(cas, 8)],
            &[(flags, 4)],
            &[(expiry, 4)],
            &[(base.into(), 8)],
            &[(1, 2), (1, 8)],
            &[(xattrs_len.into(), 4)],
        ];
        let mut rest = vec![kind, present, key.len() as u8];
        rest.extend([(keyspace, 4), (cas, 8)].into_iter().flat_map(put));
        for bit in (0..optional.len()).filter(|bit| present >> bit & 1 == 1) {
            rest.extend(optional[bit].iter().copied().flat_map(put));
        }
        let len = (8 + rest.len() + key.len() + value.len()) as u32;
        (
            [&len.to_le_bytes()[..], &rest, key, value].concat(),
            (MARKER >> 32) as u32,
        )
    };
    let mut checksum = crc32fast::Hasher::new_with_initial(marker);
    checksum.update(&rest);
    [&checksum.finalize().to_le_bytes()[..], &rest].concat()
}

pub fn add_batch(segment: &mut Vec<u8>, format: u16, records: &[u8]) {
    let offset = (segment.len() as u64).to_le_bytes();
    let len = (records.len() as u32).to_le_bytes();
    let fields = [
        &MARKER.to_le_bytes()[..],
        &offset,
        &len,
        &[0; 2],
        &(format - 1).to_le_bytes(),
    ]
    .concat();
    let checksum = crc32fast::hash(&[&fields[..], &SEGMENT.to_le_bytes(), &offset].concat());
    segment.extend([&fields[..], &checksum.to_le_bytes(), records].concat());
}

/// Also returns whether anything was damaged.
fn folder(input: &mut &[u8]) -> (FakeDisk, bool) {
    let mut segment = header(b"tallyseg", &[MARKER, SEGMENT]);
    let mut manifest = header(b"tallyman", &[MARKER, SEGMENT, SEGMENT, 32, 1]);
    let (mut records, mut is_damaged) = (Vec::new(), false);
    let mut format = 1 + u16::from(byte(input) % 2);
    while !input.is_empty() {
        match byte(input) {
            0 => {
                add_batch(&mut segment, format, &std::mem::take(&mut records));
                format = 1 + u16::from(byte(input) % 2);
            }
            step @ (0xfe | 0xff) => {
                let file = if step == 0xfe {
                    &mut manifest
                } else {
                    &mut segment
                };
                flip(file, input);
                is_damaged = true;
            }
            kind => records.extend(record(format, kind, input)),
        }
    }
    add_batch(&mut segment, format, &records);
    let disk = FakeDisk::new(Image::default(), Faults::default());
    for (name, bytes) in [("manifest", manifest), ("segment-0000000001.log", segment)] {
        disk.create(name).unwrap().write(0, &bytes).unwrap();
    }
    (disk, is_damaged)
}

fn open(disk: &FakeDisk) -> Result<Arc<Engine>, OpenError> {
    let storage = disk.storage(Fsync::Always);
    Engine::recover(Config::store(), clock(), storage, query::compile_definition)
}

fn items(engine: &Arc<Engine>) -> BTreeSet<String> {
    let (mut handle, mut items) = (Handle::new(engine.clone()), BTreeSet::new());
    for bucket in engine.keyspace_names() {
        handle.select(bucket.as_bytes()).unwrap();
        let mut scan = Scan::items(Selection::All);
        let mut add = |Scanned { item, .. }: Scanned| {
            let item = (&bucket, item.key, item.value, item.attributes);
            items.insert(format!("{item:?}"));
        };
        while !scan.is_done() {
            handle
                .blocking(|handle| scan.step(handle, &mut add))
                .unwrap();
        }
    }
    items
}

pub fn check(mut input: &[u8]) -> bool {
    let (disk, is_damaged) = folder(&mut input);
    let opened = match open(&disk) {
        Err(OpenError::Damaged { .. }) if is_damaged => {
            log::repair(&disk, 0).and_then(|_| open(&disk))
        }
        opened => opened,
    };
    let engine = match opened {
        // A definition that is no statement is an error like any other.
        Err(OpenError::NewerFormat { .. } | OpenError::Index { .. }) => return false,
        // A record may claim cold files, and there are none.
        Err(OpenError::Missing { file }) if file.to_string_lossy().starts_with("cold-") => {
            return false;
        }
        opened => opened.unwrap(),
    };
    assert!(engine.keyspace_names().is_sorted_by(|a, b| a < b));
    connect(&engine).send(b"append k 0 0 1\r\n1\r\n");
    engine.log().unwrap().write().unwrap();
    assert_eq!(items(&engine), items(&open(&disk).unwrap()));
    true
}

#[rustfmt::skip]
pub fn seeds() -> Vec<Vec<u8>> {
    const INDEX: &str = "CREATE INDEX i ON default(n)";
    let old = |kind, keyspace, key: &str, value: &str| {
        [vec![kind, keyspace, 1, 0, 0xff], fields(&[key.as_bytes(), value.as_bytes()])].concat()
    };
    // Its CAS and its base are 1. Any attributes are the first two bytes of its key and value.
    let new = |kind, keyspace, key: &str, value: &[u8], present| {
        [vec![kind, keyspace, 1, 7, 20], fields(&[key.as_bytes(), value]), vec![present, 1, 2]].concat()
    };
    let (put, view) = (new(1, 0, "k", br#"{"n":1}"#, 7), new(16, 0, "v", VIEW.as_bytes(), 8));
    let manifests = twin_file::manifests().encode();
    let seeds = [
        vec![vec![0], old(5, 1, "", "b"), old(1, 1, "k", "1"), old(2, 1, "k", ""), old(6, 1, "", "")],
        vec![vec![0], old(7, 0, "", &format!("i\0{INDEX}")), old(3, 0, "", ""), vec![0, 1], put.clone()],
        vec![vec![1], put.clone(), new(9, 0, "k", b"", 12), new(10, 0, "k", b"2", 8), new(2, 0, "k", b"", 0)],
        vec![vec![1], new(7, 0, "i", INDEX.as_bytes(), 8), put.clone(), new(8, 0, "i", b"", 0)],
        vec![vec![1], new(1, 0, "{", b"}k1", 32), new(12, 0, "", b"", 8), new(14, 0, "", b"", 8), new(4, 0, "", b"", 4)],
        vec![vec![1], view, new(15, 0, "k", b"{}", 4), new(18, 0, "", b"\x01\0\x01\0\x02\0", 8), new(17, 0, "", b"", 8)],
        vec![vec![1], new(5, 1, "b", b"", 0), new(19, 2, "", b"b:s:c", 0), new(20, 0, "", &manifests, 0)],
        vec![vec![1], put.clone(), vec![0, 1], put, vec![0, 1, 0xff, 80, 0, 1]],
    ];
    seeds.iter().map(|steps| steps.concat()).collect()
}
