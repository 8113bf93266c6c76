//! Keeping memory tidy: in the background, and for a write that finds it full.

use std::sync::Arc;

use super::defragment::defragment;
use super::eviction::evict_for;
use super::sweep::{sweep_all, sweep_for};
use crate::engine::catalog::Bucket;
use crate::engine::commit::{Caller, catch_up};
use crate::engine::config::WhenFull;
use crate::engine::state::Engine;

/// No partition may be locked while one of its methods is called.
pub struct Maintenance<'a>(pub &'a Engine);

impl Maintenance<'_> {
    /// Removes every expired item, and returns how many there were.
    pub fn sweep(&self) -> usize {
        let mut caller = Caller::new(self.0);
        sweep_all(self.0, &self.buckets_in_use(&mut caller), &caller)
    }

    /// For recovery, which cannot yet log a delayed flush that is due.
    pub(in crate::engine) fn sweep_without_flushing(&self) {
        let mut buckets = self.0.catalog.all().to_vec();
        buckets.retain(|bucket| !bucket.partitions().is_empty());
        sweep_all(self.0, &buckets, &Caller::new(self.0));
        for bucket in &buckets {
            for partition in bucket.partitions() {
                let items = &mut bucket.lock(partition).items;
                let before = items.footprint();
                items.shrink_to_fit();
                self.0.memory.adjust(before, items.footprint());
            }
        }
    }

    /// Sweeps, closes the holes in the heap, and gives free memory back to the system.
    pub fn tidy(&self) {
        self.sweep();
        defragment(self.0, usize::MAX);
        self.0.heap.release_free_memory();
    }

    /// After a write: frees as much of a heap that is full of holes as the heap has grown.
    #[inline]
    pub(in crate::engine) fn offset_growth(&self) {
        if let growth @ 1.. = self.0.heap.take_growth() {
            defragment(self.0, growth);
        }
    }

    /// Returns whether `bytes` now fit.
    #[cold]
    pub(in crate::engine) fn make_room(&self, bytes: usize, caller: &mut Caller) -> bool {
        let (engine, buckets) = (self.0, self.buckets_in_use(caller));
        bytes <= engine.config.memory_limit
            && match engine.config.when_full {
                WhenFull::Refuse => sweep_for(engine, &buckets, caller, bytes),
                WhenFull::Evict => evict_for(engine, &buckets, caller, bytes),
            }
    }

    /// With any delayed flush that is due carried out.
    pub(super) fn buckets_in_use(&self, caller: &mut Caller) -> Vec<Arc<Bucket>> {
        let mut buckets = self.0.catalog.all().to_vec();
        buckets.retain(|bucket| !bucket.partitions().is_empty());
        (buckets.iter()).for_each(|bucket| catch_up(self.0, bucket, caller));
        buckets
    }
}
