//! A record: the result of one change. It never holds a delta, so replaying it needs no history.

use bytes::{Buf, BufMut};
use strum::FromRepr;

use crate::model::{Attributes, Expiry};

pub const RECORD_HEADER_LEN: usize = 38;
const CHECKSUM_LEN: usize = 4;
/// Set in the kind's byte.
const STALE: u8 = 0x80;

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(u8)]
pub enum Kind {
    /// The whole item as it now is.
    Put = 1,
    Delete = 2,
    /// Empties the keyspace, and cancels any `FlushAt`.
    Flush = 3,
    /// The keyspace is to be emptied at the record's expiry.
    FlushAt = 4,
    /// Gives the keyspace the name in the value.
    CreateBucket = 5,
    DropBucket = 6,
    /// The value is the index's name, a NUL, and its definition.
    CreateIndex = 7,
    DropIndex = 8,
}

#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub kind: Kind,
    pub keyspace: u32,
    /// Grows with each change to the key's partition.
    pub sequence: u64,
    pub attributes: Attributes,
    pub key: &'a [u8],
    pub value: &'a [u8],
}

impl<'a> Record<'a> {
    /// A record about a whole keyspace.
    pub fn about(keyspace: u32, kind: Kind) -> Record<'a> {
        Record {
            kind,
            keyspace,
            sequence: 0,
            attributes: Attributes::default(),
            key: b"",
            value: b"",
        }
    }

    #[inline]
    pub fn size(&self) -> usize {
        RECORD_HEADER_LEN + self.key.len() + self.value.len()
    }

    /// This release never names or drops the default bucket, and leaves a keyspace for the next.
    #[inline]
    pub(super) fn is_understood(&self) -> bool {
        match self.keyspace {
            0 => !matches!(self.kind, Kind::CreateBucket | Kind::DropBucket),
            keyspace => keyspace < u32::MAX,
        }
    }

    /// Leaves the checksum for [`add_checksums`], which runs off the network threads.
    #[inline]
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let mut header = [0; RECORD_HEADER_LEN];
        let mut fields = &mut header[CHECKSUM_LEN..];
        fields.put_u8(self.kind as u8 | (u8::from(self.attributes.stale) * STALE));
        fields.put_u8(self.key.len() as u8);
        fields.put_u32_le(self.value.len() as u32);
        fields.put_u32_le(self.keyspace);
        fields.put_u64_le(self.sequence);
        fields.put_u64_le(self.attributes.cas);
        fields.put_u32_le(self.attributes.flags);
        fields.put_u32_le(self.attributes.expiry.0);
        out.reserve(self.size());
        out.extend_from_slice(&header);
        out.extend_from_slice(self.key);
        out.extend_from_slice(self.value);
    }

    /// The record at the start of `bytes`, whatever its checksum. `None` if it is cut short or
    /// of no kind that this release knows.
    #[inline]
    pub(super) fn decode(bytes: &'a [u8]) -> Option<Record<'a>> {
        let mut fields = bytes.get(CHECKSUM_LEN..size_at(bytes)?)?;
        let (kind, key_len, _) = (fields.get_u8(), fields.get_u8(), fields.get_u32_le());
        let (keyspace, sequence) = (fields.get_u32_le(), fields.get_u64_le());
        let attributes = Attributes {
            cas: fields.get_u64_le(),
            flags: fields.get_u32_le(),
            expiry: Expiry(fields.get_u32_le()),
            stale: kind & STALE != 0,
            deleted: false,
        };
        let (key, value) = fields.split_at(key_len.into());
        Some(Record {
            kind: Kind::from_repr(kind & !STALE)?,
            keyspace,
            sequence,
            attributes,
            key,
            value,
        })
    }
}

/// The size that the record at the start of `bytes` claims.
#[inline]
fn size_at(bytes: &[u8]) -> Option<usize> {
    let mut lengths = bytes.get(CHECKSUM_LEN + 1..RECORD_HEADER_LEN)?;
    Some(RECORD_HEADER_LEN + usize::from(lengths.get_u8()) + lengths.get_u32_le() as usize)
}

/// Seeded by the folder's secret, so that a value cannot pass for a record during a repair.
#[inline]
fn checksum(record: &[u8], marker: u64) -> [u8; CHECKSUM_LEN] {
    let mut hasher = crc32fast::Hasher::new_with_initial(marker as u32);
    hasher.update(&record[CHECKSUM_LEN..]);
    hasher.finalize().to_le_bytes()
}

pub(super) fn add_checksums(mut records: &mut [u8], marker: u64) {
    while let Some(size) = size_at(records) {
        let record;
        (record, records) = records.split_at_mut(size);
        let checksum = checksum(record, marker);
        record[..CHECKSUM_LEN].copy_from_slice(&checksum);
    }
}

/// The size of the record at the start of `bytes`, if it is whole and its checksum holds.
#[inline]
pub(super) fn intact_size(bytes: &[u8], marker: u64) -> Option<usize> {
    let record = bytes.get(..size_at(bytes)?)?;
    (record[..CHECKSUM_LEN] == checksum(record, marker)).then_some(record.len())
}

/// The records of a batch that has been checked.
#[derive(Clone, Copy)]
pub struct Records<'a>(pub(super) &'a [u8]);

impl Records<'_> {
    /// Of those still to come.
    pub fn size(&self) -> usize {
        self.0.len()
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        let record = Record::decode(self.0)?;
        self.0 = &self.0[record.size()..];
        Some(record)
    }
}
