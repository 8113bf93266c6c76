//! The first keys of a range, in the order of their bytes.

use std::collections::BTreeSet;

use super::handle::Handle;
use super::scan::Scan;
use crate::model::{Attempt, Selection};

/// Scans come in no order. So once it has enough keys, it starts again from time to time on only the
/// range up to the last of them, and the cost follows the keys wanted rather than the keys there are.
pub struct FirstKeys {
    scan: Scan,
    start: Vec<u8>,
    limit: usize,
    kept: BTreeSet<Box<[u8]>>,
    /// How many keys it has met since the scan began, and at how many it narrows the range.
    met: usize,
    narrow_at: usize,
    was_narrowed: bool,
}

impl FirstKeys {
    /// A range of up to `counted` keys is read whole, so that they are counted.
    pub fn new(selection: Selection, limit: usize, counted: usize) -> FirstKeys {
        FirstKeys {
            start: match &selection {
                Selection::Range(start, _) => start.clone(),
                Selection::All
                | Selection::Counters
                | Selection::CountersIn(..)
                | Selection::Events(_) => Vec::new(),
            },
            scan: Scan::keys(selection),
            limit,
            kept: BTreeSet::new(),
            met: 0,
            narrow_at: counted.max(4 * limit),
            was_narrowed: false,
        }
    }

    pub fn is_done(&self) -> bool {
        self.scan.is_done()
    }

    pub fn step(&mut self, handle: &mut Handle) -> Attempt<()> {
        self.scan.step(handle, |found| {
            let key = found.item.key;
            self.met += 1;
            if self.kept.len() < self.limit || self.kept.last().is_some_and(|last| *key < **last) {
                self.kept.insert(key.into());
                if self.kept.len() > self.limit {
                    self.kept.pop_last();
                }
            }
        })?;
        // Without cold files, a narrower range is no cheaper.
        if let Some(last) = self
            .kept
            .last()
            .filter(|_| self.met > self.narrow_at && self.scan.is_in_cold_files())
        {
            self.scan = Scan::keys(Selection::Range(self.start.clone(), Some(last.to_vec())));
            // Doubling keeps the whole within a few times one scan, in whatever order keys come.
            self.narrow_at = if self.was_narrowed {
                2 * self.narrow_at
            } else {
                4 * self.limit
            };
            (self.met, self.was_narrowed) = (0, true);
        }
        Ok(())
    }

    /// How many keys the range has. `None` if it stopped counting.
    pub fn count(&self) -> Option<usize> {
        (!self.was_narrowed).then_some(self.met)
    }

    pub fn take_keys(&mut self) -> BTreeSet<Box<[u8]>> {
        std::mem::take(&mut self.kept)
    }
}
