//! Keeping memory tidy: in the background, and for a write that finds it full.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::defragment::defragment;
use super::eviction::evict_for;
use super::sweep::{sweep_all, sweep_for};
use crate::engine::catalog::Bucket;
use crate::engine::commit::{Caller, catch_up};
use crate::engine::config::WhenFull;
use crate::engine::state::Engine;
use crate::model::{Attempt, Refusal};

pub enum Room {
    Made,
    /// Nothing is left to free. The change may pass the limit, and leaves memory with the next
    /// checkpoint, so that a value larger than the memory can be stored.
    OnlyBeyondLimit,
}

/// No partition may be locked while one of its methods is called.
pub struct Maintenance<'a>(pub &'a Engine);

impl Maintenance<'_> {
    /// Removes every expired item, and returns how many there were.
    pub fn sweep(&self) -> usize {
        let mut caller = Caller::new(self.0);
        sweep_all(self.0, &self.buckets_in_use(&mut caller), &caller)
    }

    /// Sweeps, closes the holes in the heap, and gives free memory back to the system.
    pub fn tidy(&self) {
        self.sweep();
        self.0.listings.remove_idle(self.0.now());
        if self.0.cold.is_some() {
            // A start, an expiry or a very large value can leave memory over its limit.
            self.page_out_for(0, &mut Caller::new(self.0));
        }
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

    /// Frees memory so that `bytes` fit.
    #[cold]
    pub(in crate::engine) fn make_room(&self, bytes: usize, caller: &mut Caller) -> Attempt<Room> {
        let (engine, buckets) = (self.0, self.buckets_in_use(caller));
        let evicts = engine.cold.is_some() || engine.config.when_full == WhenFull::Evict;
        let is_made = match evicts {
            _ if bytes > engine.memory.limit() && engine.cold.is_none() => false,
            true => evict_for(engine, &buckets, caller, bytes),
            false => sweep_for(engine, &buckets, caller, bytes),
        };
        if is_made {
            return Ok(Room::Made);
        }
        let (log, cold) = (engine.log().zip(engine.cold.as_ref())).ok_or(Refusal::OutOfMemory)?;
        // Other writers may leave something unstored for ever, so one whole checkpoint is enough.
        let ended = cold.checkpoints.load(Relaxed);
        let has_waited = ended >= *caller.lacks_memory_since.get_or_insert(ended) + 2;
        match has_waited || !buckets.iter().any(|bucket| bucket.has_unstored_changes()) {
            true => Ok(Room::OnlyBeyondLimit),
            false => Err(log.wait_for_checkpoint()),
        }
    }

    /// Frees the items that the cold files hold, as a full memory would.
    pub fn page_out_everything(&self) {
        if self.0.cold.is_some() {
            self.page_out_after_replay(&Caller::new(self.0));
        }
    }

    /// For recovery, which cannot yet log a delayed flush that is due.
    pub(in crate::engine) fn page_out_after_replay(&self, caller: &Caller) {
        let mut buckets = self.0.catalog.all().to_vec();
        buckets.retain(|bucket| !bucket.partitions().is_empty());
        evict_for(self.0, &buckets, caller, self.0.memory.limit());
    }

    /// Makes room for items that reads bring in, if that takes no waiting.
    #[cold]
    pub(in crate::engine) fn page_out_for(&self, bytes: usize, caller: &mut Caller) {
        // One large item is not worth emptying the memory for.
        if bytes <= self.0.memory.limit() / 8 {
            evict_for(self.0, &self.buckets_in_use(caller), caller, bytes);
        }
    }

    /// With any delayed flush that is due carried out.
    fn buckets_in_use(&self, caller: &mut Caller) -> Vec<Arc<Bucket>> {
        let mut buckets = self.0.catalog.all().to_vec();
        buckets.retain(|bucket| !bucket.partitions().is_empty());
        (buckets.iter()).for_each(|bucket| catch_up(self.0, bucket, caller));
        buckets
    }
}
