//! What indexes and views store: sorted maps of their own, each under an id.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::error::Result;
use super::layout::{INDEX_PREFIX_LEN, index_key};
use super::summary;
use super::tree::{Bytes, Snapshot, Walk};

/// One entry that a checkpoint puts or deletes.
pub struct DerivedChange<'a> {
    pub id: u64,
    /// Under 65,000 bytes.
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
    /// Of the value that it replaces.
    pub old_len: Option<usize>,
}

/// All of those maps, as one checkpoint left them. Making it does no I/O.
pub struct Derived(pub(super) Arc<dyn Snapshot>);

impl<'a> DerivedChange<'a> {
    /// An index's entry has no value.
    pub fn of_entry(id: u64, key: &'a [u8], is_present: bool) -> DerivedChange<'a> {
        DerivedChange {
            id,
            key,
            value: is_present.then_some(&[]),
            old_len: (!is_present).then_some(0),
        }
    }
}

impl Derived {
    /// The first segment of the log that it does not cover.
    pub fn segment(&self) -> Result<u64> {
        Ok(summary::read(&*self.0)?.0.segment)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn get(&self, id: u64, key: &[u8]) -> Result<Option<Bytes>> {
        self.0.get(&index_key(id, key))
    }

    pub fn range(
        &self,
        id: u64,
        range: &Range<Vec<u8>>,
        walk: Walk,
    ) -> impl Iterator<Item = Result<(Box<[u8]>, Bytes)>> + use<> {
        let entries = (self.0).range(index_key(id, &range.start)..index_key(id, &range.end), walk);
        entries.map(|entry| entry.map(|(key, value)| (key[INDEX_PREFIX_LEN..].into(), value)))
    }
}
