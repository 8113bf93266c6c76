//! A bucket's views.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use parking_lot::RwLock;

use super::view::{FrozenView, ItemShift, View};
use crate::engine::memory::Memory;
use crate::model::Refusal;

#[derive(Default)]
pub struct ViewSet {
    /// These two spare a bucket with no view the lock.
    count: AtomicUsize,
    any_keeps_lapsed: AtomicBool,
    list: RwLock<Vec<Arc<View>>>,
}

impl ViewSet {
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    #[inline(always)]
    pub fn any_keeps_lapsed(&self) -> bool {
        self.any_keeps_lapsed.load(Relaxed)
    }

    pub fn all(&self) -> Vec<Arc<View>> {
        self.list.read().clone()
    }

    pub fn with_id(&self, id: u64) -> Result<Arc<View>, Refusal> {
        let found = self.list.read().iter().find(|view| view.id == id).cloned();
        found.ok_or(Refusal::NoSuchView)
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.list.read().iter().any(|view| view.name == name)
    }

    #[inline(never)]
    pub fn follow(&self, shift: &ItemShift, memory: &Memory) {
        self.list
            .read()
            .iter()
            .for_each(|view| view.follow(shift, memory));
    }

    /// Every partition must be locked.
    pub fn change(&self, change: impl FnOnce(&mut Vec<Arc<View>>)) {
        let mut list = self.list.write();
        change(&mut list);
        self.count.store(list.len(), Relaxed);
        (self.any_keeps_lapsed).store(list.iter().any(|view| view.keeps_lapsed()), Relaxed);
    }

    pub fn freeze(&self, segment: u64, memory: &Memory) -> Vec<FrozenView> {
        self.list
            .read()
            .iter()
            .map(|view| view.freeze(segment, memory))
            .collect()
    }
}
