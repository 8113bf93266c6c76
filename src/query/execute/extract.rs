//! Working out an item's index entries. This runs inside each write.

use jiff::Timestamp;

use super::{Budget, Machine};
use crate::engine::Extractor;
use crate::model::Attributes;
use crate::query::functions::Moment;
use crate::query::plan::IndexPlan;
use crate::query::{Error, Result};

/// Starts the one entry of a document whose keys are too large or cannot be worked out. No regular
/// entry starts so. Every scan of the index visits these, so no document is ever missed.
pub const IRREGULAR: u8 = u8::MAX;
const MAX_ENTRY_LEN: usize = 4096;
const MAX_ENTRIES: usize = 10_000;
const MAX_WORK: usize = 1_000_000;
const MAX_MEMORY: usize = 16 << 20;

pub struct IndexExtractor(pub IndexPlan);

impl Extractor for IndexExtractor {
    fn sort_keys(&self, key: &[u8], value: &[u8]) -> Vec<Vec<u8>> {
        self.regular_keys(key, value)
            .unwrap_or_else(|_| vec![vec![IRREGULAR, 0]])
    }
}

impl IndexExtractor {
    fn regular_keys(&self, key: &[u8], value: &[u8]) -> Result<Vec<Vec<u8>>> {
        let IndexPlan { shape, layout } = &self.0;
        let (budget, started) = (Budget::fixed(MAX_WORK, MAX_MEMORY), Timestamp::UNIX_EPOCH);
        let mut machine = Machine::new(
            layout,
            Vec::new(),
            budget,
            Moment {
                started,
                is_indexing: true,
            },
        );
        machine.documents[0].load(key, value, Attributes::default());
        machine.documents[0].parse(&layout.documents[0]);
        if !machine.all_hold(shape.condition.as_slice())? {
            return Ok(Vec::new());
        }
        let mut entries = vec![Vec::with_capacity(64)];
        for key in &shape.keys {
            let value = machine.eval(&key.expr)?;
            // With no elements it still gets an entry, for queries on the keys before this one.
            let elements = value
                .as_array()
                .filter(|items| key.is_array && !items.is_empty());
            let parts = elements.unwrap_or(std::slice::from_ref(&value));
            if parts.len() > MAX_ENTRIES || parts.iter().any(|part| part.weight() > MAX_ENTRY_LEN) {
                return Err(Error::evaluation("too large to index"));
            }
            if parts.len() > 1 {
                entries.resize(parts.len(), entries[0].clone());
            }
            for (entry, part) in entries.iter_mut().zip(parts.iter().cycle()) {
                let start = entry.len();
                part.write_sort_key(entry);
                if key.descending {
                    invert(&mut entry[start..]);
                }
                machine.budget.charge(entry.len() - start)?;
            }
        }
        Ok(entries)
    }
}

/// Reverses the order of sort keys.
pub fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}
