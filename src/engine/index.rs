//! Secondary indexes: ordered sets of entries that change together with the items.
//!
//! An entry is what the index's [`Extractor`] makes of an item, then the item's key, then that
//! key's length in one byte. Entries change only under the item's partition lock, so a reader that
//! starts after a write was answered sees it.

use std::collections::{BTreeSet, HashSet};
use std::ops::{Bound, Range};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::{Mutex, RwLock};

/// An entry's share of the tree's nodes, which are over half full.
const TREE_BYTES_PER_ENTRY: usize = 32;
/// With more than this, a watch takes every item that enters the index to have moved.
const MAX_DEPARTURES: usize = 1024;

pub trait Extractor: Send + Sync {
    /// The sort keys under which an item is indexed. The same item must always give the same.
    fn sort_keys(&self, key: &[u8], value: &[u8]) -> Vec<Vec<u8>>;
}

pub(super) type Entries = BTreeSet<Box<[u8]>>;

#[derive(Default)]
struct Moves {
    keys: HashSet<Box<[u8]>>,
    /// Of items that left the index, up to [`MAX_DEPARTURES`] and one more.
    departed: HashSet<Box<[u8]>>,
}

type Moved = Mutex<Moves>;

pub struct Index {
    pub name: String,
    /// What the extractor is made from. It is all that the log keeps.
    pub definition: String,
    /// Absent between recovery and the rebuilding of the index.
    pub(super) extractor: OnceLock<Box<dyn Extractor>>,
    pub(super) is_logged: AtomicBool,
    pub(super) is_ready: AtomicBool,
    tree: RwLock<Tree>,
}

#[derive(Default)]
struct Tree {
    entries: Entries,
    bytes: usize,
    watchers: Vec<Weak<Moved>>,
}

/// What one write does to one index.
pub(super) struct Change {
    removed: Vec<Box<[u8]>>,
    added: Vec<Box<[u8]>>,
}

/// The keys of the items that have moved within an index since this was made. A reader that takes
/// the index a piece at a time could otherwise miss them.
pub struct Watch(Arc<Moved>);

impl Moves {
    /// An item that leaves and comes back has moved as well.
    fn note(&mut self, change: &Change) {
        let has_lost_track = self.departed.len() > MAX_DEPARTURES;
        match (change.removed.first(), change.added.first()) {
            (Some(entry), None) if !has_lost_track => self.departed.insert(key_of(entry).into()),
            (old, Some(entry))
                if old.is_some() || has_lost_track || self.departed.contains(key_of(entry)) =>
            {
                self.keys.insert(key_of(entry).into())
            }
            _ => false,
        };
    }
}

impl Watch {
    pub fn has_moved(&self, key: &[u8]) -> bool {
        self.0.lock().keys.contains(key)
    }

    pub fn finish(self) -> Vec<Box<[u8]>> {
        self.0.lock().keys.drain().collect()
    }
}

impl Index {
    pub(super) fn new(name: &str, definition: &str) -> Index {
        Index {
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
        let moved = Arc::default();
        let watchers = &mut self.tree.write().watchers;
        watchers.retain(|watcher| watcher.strong_count() > 0);
        watchers.push(Arc::downgrade(&moved));
        Watch(moved)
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
            true => Change {
                removed: Vec::new(),
                added: Vec::new(),
            },
            false => Change { removed, added },
        }
    }

    /// Returns the footprint before and after.
    pub(super) fn apply(&self, change: Change) -> (usize, usize) {
        if change.removed.is_empty() && change.added.is_empty() {
            return (0, 0);
        }
        let tree = &mut *self.tree.write();
        let before = tree.bytes;
        tree.watchers.retain(|watcher| watcher.strong_count() > 0);
        for moves in tree.watchers.iter().filter_map(Weak::upgrade) {
            moves.lock().note(&change);
        }
        for entry in change.removed {
            tree.bytes -= usize::from(tree.entries.remove(&entry)) * footprint(&entry);
        }
        for entry in change.added {
            tree.bytes += footprint(&entry) * usize::from(tree.entries.insert(entry));
        }
        (before, tree.bytes)
    }

    /// Empties it, and returns its entries, to be dropped elsewhere, and their footprint.
    pub(super) fn clear(&self) -> (Entries, usize) {
        let tree = &mut *self.tree.write();
        (
            std::mem::take(&mut tree.entries),
            std::mem::take(&mut tree.bytes),
        )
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
