//! A bucket's indexes, and keeping them in step with its writes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{RwLock, RwLockReadGuard};

use super::index::{Change, FrozenIndex, Index};
use crate::engine::memory::Memory;

#[derive(Default)]
pub struct IndexSet {
    /// Spares a bucket with no index the lock.
    any: AtomicBool,
    /// Read under a partition's lock, and never written under one.
    list: RwLock<Vec<Arc<Index>>>,
}

/// What one write does to a bucket's indexes. None can be dropped while this is held.
pub struct IndexChanges<'a> {
    indexes: RwLockReadGuard<'a, Vec<Arc<Index>>>,
    changes: Vec<Change>,
}

impl IndexChanges<'_> {
    pub fn growth(&self) -> usize {
        let pairs = self.indexes.iter().zip(&self.changes);
        pairs.map(|(index, change)| index.growth(change)).sum()
    }

    pub fn index_count(&self) -> usize {
        self.indexes.len()
    }

    /// [`IndexChanges::growth`] must have been charged.
    pub fn apply(self, memory: &Memory) {
        for (index, change) in self.indexes.iter().zip(self.changes) {
            let charged = index.growth(&change);
            let (before, after) = index.apply(change);
            memory.adjust(before + charged, after);
        }
    }
}

impl IndexSet {
    /// For an item whose value goes from `old` to `new`. `None` if there is no index.
    #[inline]
    pub fn plan(
        &self,
        key: &[u8],
        old: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Option<IndexChanges<'_>> {
        (self.any.load(Relaxed)).then(|| self.plan_each(|index| index.plan(key, old, new)))
    }

    /// For adding an item that is older than `index` to it. `None` if that has been dropped.
    pub fn plan_backfill(
        &self,
        index: &Index,
        key: &[u8],
        value: &[u8],
    ) -> Option<IndexChanges<'_>> {
        let changes = self.plan_each(|other| match other.id == index.id {
            true => index.plan(key, None, Some(value)),
            false => Change::default(),
        });
        let is_listed = changes.indexes.iter().any(|other| other.id == index.id);
        is_listed.then_some(changes)
    }

    fn plan_each(&self, plan: impl Fn(&Index) -> Change) -> IndexChanges<'_> {
        let indexes = self.list.read();
        let changes = indexes.iter().map(|index| plan(index)).collect();
        IndexChanges { indexes, changes }
    }

    pub fn all(&self) -> Vec<Arc<Index>> {
        self.list.read().clone()
    }

    /// Holds off all writes to the bucket, and all other changes to the list, meanwhile.
    pub fn change<T>(&self, change: impl FnOnce(&mut Vec<Arc<Index>>) -> T) -> T {
        let mut list = self.list.write();
        let outcome = change(&mut list);
        self.any.store(!list.is_empty(), Relaxed);
        outcome
    }

    pub fn freeze(&self, memory: &Memory) -> Vec<FrozenIndex> {
        let list = self.list.read();
        list.iter().map(|index| index.freeze(memory)).collect()
    }

    /// Empties them, and returns their entries to be dropped elsewhere.
    pub fn clear(&self, memory: &Memory) -> Vec<(usize, impl Send + use<>)> {
        let list = self.list.read();
        list.iter().map(|index| index.clear(memory)).collect()
    }
}
