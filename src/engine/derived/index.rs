//! Secondary indexes: ordered sets of entries that change together with the items.
//!
//! An entry is what the index's [`Extractor`] makes of an item, then the item's key, then that
//! key's length in one byte. Entries change only under the item's partition lock, so a reader that
//! starts after a write was answered sees it.

use std::collections::BTreeSet;
use std::ops::{Bound, Range};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::RwLock;

use super::watch::{Journal, Watch};
use crate::engine::memory::Memory;

/// An entry's share of the tree's nodes, which are over half full.
const TREE_BYTES_PER_ENTRY: usize = 32;

pub trait Extractor: Send + Sync {
    /// The sort keys under which an item is indexed. The same item must always give the same.
    fn sort_keys(&self, key: &[u8], value: &[u8]) -> Vec<Vec<u8>>;
}

pub(in crate::engine) type Entries = BTreeSet<Box<[u8]>>;

pub struct Index {
    pub(in crate::engine) id: u64,
    pub name: String,
    /// What the extractor is made from. It is all that the log keeps.
    pub definition: String,
    /// Absent between recovery and the rebuilding of the index.
    pub(in crate::engine) extractor: OnceLock<Box<dyn Extractor>>,
    pub(in crate::engine) is_logged: AtomicBool,
    pub(in crate::engine) is_ready: AtomicBool,
    tree: RwLock<Tree>,
}

#[derive(Default)]
struct Tree {
    entries: Entries,
    bytes: usize,
    journal: Journal,
}

/// What one write does to one index.
#[derive(Default)]
pub(super) struct Change {
    still_exists: bool,
    removed: Vec<Box<[u8]>>,
    added: Vec<Box<[u8]>>,
}

impl Index {
    pub(in crate::engine) fn new(id: u64, name: &str, definition: &str) -> Index {
        Index {
            id,
            name: name.to_owned(),
            definition: definition.to_owned(),
            extractor: OnceLock::new(),
            is_logged: false.into(),
            is_ready: false.into(),
            tree: RwLock::default(),
        }
    }

    /// It is built, and has not been dropped.
    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Relaxed)
    }

    pub fn entry_count(&self) -> usize {
        self.tree.read().entries.len()
    }

    pub fn footprint(&self) -> usize {
        self.tree.read().bytes
    }

    pub fn watch(&self) -> Watch {
        self.tree.write().journal.watch()
    }

    /// Takes up to `count` entries off one end of `span`, and returns their items' keys.
    pub fn take(&self, span: &mut Range<Vec<u8>>, backwards: bool, count: usize) -> Vec<Vec<u8>> {
        if span.start >= span.end {
            return Vec::new();
        }
        let tree = self.tree.read();
        let bounds = (
            Bound::Included(&span.start[..]),
            Bound::Excluded(&span.end[..]),
        );
        let entries = tree.entries.range::<[u8], _>(bounds);
        let entries: Vec<_> = match backwards {
            true => entries.rev().take(count).collect(),
            false => entries.take(count).collect(),
        };
        match entries.last() {
            Some(last) if backwards => span.end = last.to_vec(),
            Some(last) => span.start = [&last[..], &[0]].concat(),
            None => {}
        }
        entries
            .into_iter()
            .map(|entry| key_of(entry).to_vec())
            .collect()
    }

    /// For an item whose value goes from `old` to `new`.
    pub(super) fn plan(&self, key: &[u8], old: Option<&[u8]>, new: Option<&[u8]>) -> Change {
        let entries = |value: Option<&[u8]>| {
            let sort_keys = self
                .extractor
                .get()
                .zip(value)
                .map(|(e, value)| e.sort_keys(key, value));
            let entry = |sort_key: Vec<u8>| [&sort_key, key, &[key.len() as u8]].concat().into();
            let mut entries: Vec<Box<[u8]>> = sort_keys.into_iter().flatten().map(entry).collect();
            entries.sort_unstable();
            entries.dedup();
            entries
        };
        let (removed, added) = (entries(old), entries(new));
        // While the index is being built, the old entries may not be there.
        match removed == added && self.is_ready() {
            true => Change::default(),
            false => Change {
                still_exists: new.is_some(),
                removed,
                added,
            },
        }
    }

    /// Returns the footprint before and after.
    pub(super) fn apply(&self, change: Change) -> (usize, usize) {
        if change.removed.is_empty() && change.added.is_empty() {
            return (0, 0);
        }
        let tree = &mut *self.tree.write();
        let before = tree.bytes;
        if let Some(entry) = change.removed.first() {
            tree.journal.note(key_of(entry), change.still_exists);
        }
        for entry in change.removed {
            tree.bytes -= usize::from(tree.entries.remove(&entry)) * footprint(&entry);
        }
        for entry in change.added {
            tree.bytes += footprint(&entry) * usize::from(tree.entries.insert(entry));
        }
        (before, tree.bytes)
    }

    /// Empties it, and returns its entries to be dropped elsewhere.
    pub(in crate::engine) fn clear(&self, memory: &Memory) -> Entries {
        let tree = &mut *self.tree.write();
        memory.adjust(std::mem::take(&mut tree.bytes), 0);
        std::mem::take(&mut tree.entries)
    }
}

impl Change {
    pub fn growth(&self) -> usize {
        let total =
            |entries: &[Box<[u8]>]| entries.iter().map(|entry| footprint(entry)).sum::<usize>();
        total(&self.added).saturating_sub(total(&self.removed))
    }
}

fn key_of(entry: &[u8]) -> &[u8] {
    let (&len, rest) = entry.split_last().expect("an entry ends with a length");
    &rest[rest.len() - usize::from(len)..]
}

fn footprint(entry: &[u8]) -> usize {
    mimalloc::good_size(entry.len()) + TREE_BYTES_PER_ENTRY
}
