//! Migrating from format 1, which only this module can read.
//!
//! Nothing is rewritten, so a migration needs no free space and has no state in between. The first
//! start overwrites the manifest in place, and from then on adds batches of format 2. Batches of
//! format 1 are translated as they are read, until their segments are deleted in the usual way.

use bytes::Buf;

use super::record::Record;
use crate::model::{Attributes, Expiry, ItemChange, ItemView, KeyspaceChange, Mutation, Stamp};

const HEADER_LEN: usize = 38;
const CHECKSUM_LEN: usize = 4;
const STALE: u8 = 0x80;
/// The manifest's limit on CAS values was this far above the first of the last run.
const CAS_LEASE: u64 = 1 << 40;
/// A CAS that is further than this from its record's sequence number was chosen by a client.
const MOST_WRITES: u64 = 1 << 36;

/// The first CAS of the last run, which is above all those of earlier runs.
pub(super) fn last_stamp(cas_limit: u64) -> Stamp {
    Stamp(cas_limit.saturating_sub(CAS_LEASE))
}

/// The size of the record at the start of `bytes`, if it is whole and its checksum holds.
pub(super) fn intact_size(bytes: &[u8], marker: u64) -> Option<usize> {
    let (checksum, covered) = bytes.get(..size_at(bytes)?)?.split_at(CHECKSUM_LEN);
    let mut hasher = crc32fast::Hasher::new_with_initial(marker as u32);
    hasher.update(covered);
    (checksum == hasher.finalize().to_le_bytes()).then_some(CHECKSUM_LEN + covered.len())
}

fn size_at(bytes: &[u8]) -> Option<usize> {
    let mut lengths = bytes.get(CHECKSUM_LEN + 1..HEADER_LEN)?;
    Some(HEADER_LEN + usize::from(lengths.get_u8()) + lengths.get_u32_le() as usize)
}

/// As [`Record::decode`].
pub(super) fn decode(bytes: &[u8]) -> Option<(Record<'_>, usize)> {
    let size = size_at(bytes)?;
    let mut fields = bytes.get(CHECKSUM_LEN..size)?;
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
    let text = || str::from_utf8(value).ok();
    let index = || {
        text()?
            .split_once('\0')
            .filter(|(name, _)| name.len() <= u8::MAX.into())
    };
    let mutation = match (kind & !STALE, key) {
        (1, [_, ..]) => Mutation::Item(ItemChange::Put(ItemView {
            key,
            value,
            xattrs: b"",
            attributes,
        })),
        (2, [_, ..]) => Mutation::Item(ItemChange::Delete { key }),
        (kind, _) => Mutation::Keyspace(match kind {
            3 => KeyspaceChange::Flush,
            4 => KeyspaceChange::FlushAt(attributes.expiry),
            5 if keyspace != 0 && value.len() <= u8::MAX.into() => {
                KeyspaceChange::Define { bucket: text()? }
            }
            6 => KeyspaceChange::Drop,
            7 => KeyspaceChange::DefineIndex {
                id: id_for(value),
                name: index()?.0,
                definition: index()?.1,
            },
            8 => KeyspaceChange::DropIndex { name: index()?.0 },
            _ => return None,
        }),
    };
    // Both count from the start of the run: the CAS all writes, the sequence number its partition's.
    let is_counted = attributes
        .cas
        .checked_sub(sequence)
        .is_some_and(|lead| lead < MOST_WRITES);
    let stamp = Stamp(if is_counted { attributes.cas } else { sequence });
    let record = Record::new(keyspace, stamp, mutation);
    record.is_understood().then_some((record, size))
}

/// Indexes had no ids. This one is the same at each reading, and below those given out since.
fn id_for(name_and_definition: &[u8]) -> u64 {
    let digest = ring::digest::digest(&ring::digest::SHA256, name_and_definition);
    digest.as_ref().get_uint(7)
}
