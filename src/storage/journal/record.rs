//! The records in the journal's batches.

use bytes::{Buf, BufMut, Bytes};

use super::stream::{StreamId, StreamState};

pub const HEADER_LEN: usize = 27;
/// Keeps the length of a batch within its 32 bits.
pub const MAX_PAYLOAD: usize = 1 << 31;
const CHECKSUM_LEN: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum Kind {
    Entry = 1,
    /// A stream's vote and note, and which of its earlier entries still count.
    State = 2,
    Removal = 3,
}

pub struct Record<Body = Bytes> {
    pub kind: Kind,
    pub stream: StreamId,
    pub index: u64,
    pub body: Body,
}

impl Record {
    /// `None` stands for a stream that has been removed.
    pub fn of_state(stream: StreamId, state: Option<StreamState>) -> Record {
        let (kind, index, body) = match state {
            None => (Kind::Removal, 0, Vec::new()),
            Some(state) => {
                let fields = (state.entries.end, state.vote, state.purged);
                let body = postcard::to_stdvec(&fields).expect("a vector has room");
                (Kind::State, state.entries.start, body)
            }
        };
        Record {
            kind,
            stream,
            index,
            body: body.into(),
        }
    }

    pub fn write(&self, marker: u64, batch: &mut Vec<u8>) {
        let start = batch.len();
        batch.put_bytes(0, CHECKSUM_LEN);
        batch.put_u32_le(self.size() as u32);
        batch.put_u8(self.kind as u8);
        batch.put_u16_le(self.stream.0);
        batch.put_u64_le(self.stream.1);
        batch.put_u64_le(self.index);
        batch.put_slice(&self.body);
        let checksum = checksum(&batch[start..], marker);
        batch[start..][..CHECKSUM_LEN].copy_from_slice(&checksum.to_le_bytes());
    }
}

impl<Body: AsRef<[u8]>> Record<Body> {
    pub fn size(&self) -> usize {
        HEADER_LEN + self.body.as_ref().len()
    }

    pub fn state(&self) -> Option<StreamState> {
        let (end, vote, purged) = postcard::from_bytes(self.body.as_ref()).ok()?;
        Some(StreamState {
            vote,
            purged,
            entries: self.index..end,
        })
    }
}

/// The record that `bytes` start with, if it is whole and passes its checksum.
pub fn intact(bytes: &[u8], marker: u64) -> Option<&[u8]> {
    let mut header = bytes.get(..HEADER_LEN)?;
    let (expected, size) = (header.get_u32_le(), header.get_u32_le() as usize);
    let record = bytes.get(..size).filter(|_| size >= HEADER_LEN)?;
    (checksum(record, marker) == expected).then_some(record)
}

/// Takes what [`intact`] returned. `None` if it is of an unknown kind.
pub fn decode(record: &[u8]) -> Option<Record<&[u8]>> {
    let mut rest = &record[CHECKSUM_LEN + size_of::<u32>()..];
    Some(Record {
        kind: Kind::from_repr(rest.get_u8())?,
        stream: (rest.get_u16_le(), rest.get_u64_le()),
        index: rest.get_u64_le(),
        body: rest,
    })
}

fn checksum(record: &[u8], marker: u64) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(marker as u32);
    hasher.update(&record[CHECKSUM_LEN..]);
    hasher.finalize()
}
