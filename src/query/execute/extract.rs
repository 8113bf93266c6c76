//! Working out an item's index entries.
//!
//! This runs inside each write, on a network thread and under a partition's lock, so its limits are
//! small. They depend on nothing but the item, because the entries that a write removes are found by
//! working them out again from the old value.

use jiff::Timestamp;
use smallvec::{SmallVec, smallvec};

use super::Machine;
use crate::model::{Attributes, parse_counter};
use crate::query::functions::Moment;
use crate::query::plan::{IndexPlan, Layout};
use crate::query::source::{Extractor, SortKeys};
use crate::query::{Budget, Error, Result, Value};

/// Starts the one entry of a document whose keys are too large or cannot be worked out. No regular
/// entry starts so. Every scan of the index visits these, so no document is ever missed.
pub const IRREGULAR: u8 = u8::MAX;
/// For the value of one key, or one element of an array key.
const MAX_KEY_WEIGHT: usize = 4096;
/// For all of one item's entries in one index, each with the item's key and [`ENTRY_OVERHEAD`].
const MAX_TOTAL_LEN: usize = 256 << 10;
const ENTRY_OVERHEAD: usize = 32;
/// With the item's key, it must fit a key of the cold files.
const MAX_ENTRY_LEN: usize = 60_000;
/// Enough to read through 4 MiB, or to evaluate this many operators.
const MAX_WORK: usize = 1 << 16;
/// For the fields that are parsed and the values that are computed.
const MAX_MEMORY: usize = 1 << 20;

pub struct IndexExtractor(pub IndexPlan);

impl Extractor for IndexExtractor {
    fn sort_keys(&self, key: &[u8], value: &[u8]) -> SortKeys {
        self.regular_keys(key, value)
            .unwrap_or_else(|_| smallvec![smallvec![IRREGULAR, 0]])
    }

    fn is_indifferent(&self, old: &[u8], new: &[u8]) -> bool {
        !self.0.reads_whole && are_counts(old, new)
    }
}

impl IndexExtractor {
    fn regular_keys(&self, key: &[u8], value: &[u8]) -> Result<SortKeys> {
        let IndexPlan {
            shape,
            layout,
            reads_whole,
        } = &self.0;
        let budget = budget_in_write();
        let mut machine = Machine::in_write((layout, *reads_whole), (key, value), &budget)?;
        if !machine.all_hold(shape.condition.as_slice())? {
            return Ok(SortKeys::new());
        }
        let mut entries: SortKeys = smallvec![SmallVec::new()];
        let mut total_len = key.len() + ENTRY_OVERHEAD;
        for index_key in &shape.keys {
            let value = machine.eval(&index_key.expr)?;
            // With no elements it still gets an entry, for queries on the keys before this one.
            let elements =
                (value.as_array()).filter(|items| index_key.is_array && !items.is_empty());
            let parts = elements.unwrap_or(std::slice::from_ref(&value));
            total_len = total_len.saturating_mul(parts.len());
            if total_len > MAX_TOTAL_LEN
                || parts.iter().map(Value::weight).max() > Some(MAX_KEY_WEIGHT)
            {
                return Err(too_large());
            }
            // An index has one array key at most, so until then there is a single entry.
            if parts.len() > 1 {
                entries.resize(parts.len(), entries[0].clone());
            }
            for (entry, part) in entries.iter_mut().zip(parts.iter().cycle()) {
                let start = entry.len();
                part.write_sort_key(entry);
                if index_key.descending {
                    invert(&mut entry[start..]);
                }
                total_len += entry.len() - start;
                if total_len > MAX_TOTAL_LEN || entry.len() > MAX_ENTRY_LEN {
                    return Err(too_large());
                }
            }
        }
        Ok(entries)
    }
}

/// Every event moves a counter, which has no fields whatever its number.
pub(super) fn are_counts(old: &[u8], new: &[u8]) -> bool {
    parse_counter(old).is_some() && parse_counter(new).is_some()
}

pub(super) fn budget_in_write() -> Budget {
    Budget::fixed(MAX_WORK, MAX_MEMORY)
}

impl<'p> Machine<'p> {
    /// With the item as document 0, of which it may need only the key and some fields.
    #[inline]
    pub(super) fn in_write(
        (layout, reads_whole): (&'p Layout, bool),
        (key, value): (&[u8], &[u8]),
        budget: &'p Budget,
    ) -> Result<Machine<'p>> {
        let started = Timestamp::UNIX_EPOCH;
        let mut machine = Machine::new(layout, Vec::new(), Moment { started, budget });
        match reads_whole {
            true => machine.documents[0].load(key, value, Attributes::default())?,
            false => machine.documents[0].load_fields(key, value)?,
        }
        Ok(machine)
    }
}

fn too_large() -> Error {
    Error::evaluation("too large to index")
}

/// Reverses the order of sort keys.
pub fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}
