//! A journal with any records in it, and any damage on top, opens if and only if its check passes.
//! Every entry can then be read, and the next start finds the same.
//!
//! The input is a list of steps. The files are written from `docs/format.md`, with right checksums.

use std::sync::Arc;

use bytes::Bytes;
use tallyd::storage::journal::{Journal, StreamId, StreamState};
use tallyd::storage::log::Disk;

use super::log::{MARKER, SEGMENT, add_batch, header};
use super::shared::{byte, field, flip};
use crate::crash::fake_disk::{FakeDisk, Faults, Image};

const HEADER_LEN: usize = 27;

fn record(kind: u8, input: &mut &[u8]) -> Vec<u8> {
    // Extending the sign reaches both ends of the index's range.
    let (group, index, body) = (byte(input), i64::from(byte(input) as i8), field(input));
    let len = ((HEADER_LEN + body.len()) as u32).to_le_bytes();
    let rest = [
        &len[..],
        &[kind, group],
        &[0; 9],
        &index.to_le_bytes(),
        body,
    ]
    .concat();
    let mut checksum = crc32fast::Hasher::new_with_initial(MARKER as u32);
    checksum.update(&rest);
    [&checksum.finalize().to_le_bytes()[..], &rest].concat()
}

fn folder(input: &mut &[u8]) -> FakeDisk {
    let mut segment = header(b"tallyrft", &[MARKER, SEGMENT, 0]);
    let mut manifest = header(b"tallyman", &[MARKER, SEGMENT, SEGMENT, 40, 0]);
    let mut records = Vec::new();
    while !input.is_empty() {
        match byte(input) {
            0 => add_batch(&mut segment, 2, &std::mem::take(&mut records)),
            0xfe => flip(&mut manifest, input),
            0xff => flip(&mut segment, input),
            kind => records.extend(record(kind, input)),
        }
    }
    add_batch(&mut segment, 2, &records);
    let disk = FakeDisk::new(Image::default(), Faults::default());
    for (name, bytes) in [("raft-manifest", manifest), ("raft-0000000001", segment)] {
        disk.create(name).unwrap().write(0, &bytes).unwrap();
    }
    disk
}

fn content(journal: &Journal) -> Vec<(StreamId, StreamState, Vec<Bytes>)> {
    let read = |stream| journal.read(stream, 0..u64::MAX, usize::MAX).unwrap();
    let streams = journal.streams().into_iter();
    streams
        .map(|it| (it, journal.state(it), read(it)))
        .collect()
}

pub fn check(mut input: &[u8]) -> bool {
    let disk = Arc::new(folder(&mut input));
    let (checked, opened) = (Journal::check(&*disk), Journal::open(disk.clone()));
    assert_eq!(checked.is_ok(), opened.is_ok());
    let Ok(journal) = opened else {
        return false;
    };
    let entries: usize = content(&journal).iter().map(|stream| stream.2.len()).sum();
    assert_eq!(checked.unwrap(), Some(entries as u64));
    journal.set_vote((1, 0), "a vote".into());
    journal.flush().unwrap();
    assert_eq!(content(&journal), content(&Journal::open(disk).unwrap()));
    entries > 0
}

pub fn seeds() -> Vec<Vec<u8>> {
    let entries = b"\x01\x01\x05\x01a\x01\x01\x06\x01b\x01\x02\x00\x00\x00";
    let endings: [&[u8]; 5] = [
        b"\x01\x01\x07\x03new",
        // A state that purges one entry, and one that cuts one off.
        b"\x02\x01\x06\x07\x07\x01\x01v\x01\x01p",
        b"\x02\x01\x05\x03\x06\x00\x00\x01\x01\x06\x01c",
        b"\x03\x02\x00\x00",
        // The highest index is refused.
        b"\x01\x03\xff\x00",
    ];
    endings.map(|ending| [entries, ending].concat()).into()
}
