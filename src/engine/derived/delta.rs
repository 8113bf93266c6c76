//! The changes to an index that the cold files do not hold yet. With no disk, that is all of it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::ops::{Bound, Range};

/// An entry's share of the tree's nodes, which are over half full.
const TREE_BYTES_PER_ENTRY: usize = 34;

#[derive(Clone, Copy)]
pub struct Mark {
    pub is_present: bool,
    /// The older layers are known to say the opposite, so the reverse change simply cancels it.
    pub is_exact: bool,
}

#[derive(Clone, Default)]
pub struct Delta {
    marks: BTreeMap<Box<[u8]>, Mark>,
    bytes: usize,
}

pub fn footprint(entry: &[u8]) -> usize {
    mimalloc::good_size(entry.len()) + TREE_BYTES_PER_ENTRY
}

impl Delta {
    pub fn len(&self) -> usize {
        self.marks.len()
    }

    pub fn footprint(&self) -> usize {
        self.bytes
    }

    pub fn mark(&mut self, entry: Box<[u8]>, new: Mark) {
        let size = footprint(&entry);
        match self.marks.entry(entry) {
            Vacant(place) => {
                place.insert(new);
                self.bytes += size;
            }
            Occupied(old) if old.get().is_exact && old.get().is_present != new.is_present => {
                old.remove();
                self.bytes -= size;
            }
            Occupied(mut old) => old.get_mut().is_present = new.is_present,
        }
    }

    /// For a delta with no older layer.
    pub fn forget(&mut self, entry: &[u8]) {
        self.bytes -= self.marks.remove(entry).map_or(0, |_| footprint(entry));
    }

    pub fn absorb(&mut self, newer: Delta) {
        (newer.marks.into_iter()).for_each(|(entry, mark)| self.mark(entry, mark));
    }

    /// Each entry, and whether it is present.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], bool)> {
        self.marks
            .iter()
            .map(|(entry, mark)| (&**entry, mark.is_present))
    }

    /// Up to `count` entries from one end of `span`, each with whether it is present.
    pub fn piece(
        &self,
        span: &Range<Vec<u8>>,
        backwards: bool,
        count: usize,
    ) -> Vec<(Box<[u8]>, bool)> {
        let bounds = (
            Bound::Included(&span.start[..]),
            Bound::Excluded(&span.end[..]),
        );
        let marks = self.marks.range::<[u8], _>(bounds);
        let marks = marks.map(|(entry, mark)| (entry.clone(), mark.is_present));
        match backwards {
            true => marks.rev().take(count).collect(),
            false => marks.take(count).collect(),
        }
    }
}
