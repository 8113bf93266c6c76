//! Giving back the memory of expired items that nobody reads.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::bucket::Bucket;
use super::read::SCAN_STEP;
use super::{Engine, Handle};
use crate::model::{Expiry, PARTITIONS};
use crate::storage::memory::{Item, Position};

#[derive(Default)]
pub struct Sweeper {
    /// The partition where the next search for room starts.
    hand: AtomicUsize,
    /// The time of the last whole sweep. Until the clock moves on, another would find nothing.
    swept_at: AtomicU32,
    /// Held for one partition, so that a search for room waits for what another is freeing.
    busy: Mutex<()>,
}

impl Engine {
    /// Removes every expired item, and returns how many there were.
    pub fn sweep(self: &Arc<Engine>) -> usize {
        let handle = Handle::new(self.clone());
        let buckets = handle.current_buckets();
        let removed = (0..PARTITIONS)
            .map(|p| handle.sweep_partition(&buckets, p))
            .sum();
        self.sweeper.swept_at.store(handle.now, Relaxed);
        removed
    }
}

impl Handle {
    /// Removes expired items until `bytes` fit, and returns whether they do.
    pub(super) fn sweep_for(&self, bytes: usize) -> bool {
        let Engine {
            sweeper, memory, ..
        } = &*self.engine;
        if sweeper.swept_at.load(Relaxed) != self.now {
            let (start, buckets) = (sweeper.hand.load(Relaxed), self.current_buckets());
            for partition in (start..start + PARTITIONS).map(|p| p % PARTITIONS) {
                if self.sweep_partition(&buckets, partition) > 0 && memory.has_room_for(bytes) {
                    sweeper.hand.store(partition + 1, Relaxed);
                    return true;
                }
            }
            sweeper.swept_at.store(self.now, Relaxed);
        }
        memory.has_room_for(bytes)
    }

    /// The buckets that are in use, with any delayed flush that is due carried out.
    pub(super) fn current_buckets(&self) -> Vec<Arc<Bucket>> {
        let mut buckets = self.engine.catalog.all().to_vec();
        buckets.retain(|bucket| !bucket.partitions().is_empty());
        buckets
            .iter()
            .for_each(|bucket| bucket.catch_up(&self.engine, self.now));
        buckets
    }

    fn sweep_partition(&self, buckets: &[Arc<Bucket>], index: usize) -> usize {
        let _alone = self.engine.sweeper.busy.lock();
        buckets
            .iter()
            .map(|bucket| self.sweep_in(bucket, index))
            .sum()
    }

    fn sweep_in(&self, bucket: &Bucket, index: usize) -> usize {
        let mut from = bucket.lock(index).begin_sweep(self.now).then_some(0);
        let mut expired = Vec::new();
        let mut removed = 0;
        while let Some(hash) = from {
            let mut partition = bucket.lock(index);
            let mut first_expiry = Expiry::NEVER;
            let items;
            (items, from) = partition.scan(hash, SCAN_STEP);
            items.clone().for_each(Item::prefetch_header);
            for item in items {
                if item.expiry().has_passed(self.now) {
                    expired.push(item.version());
                } else {
                    first_expiry = first_expiry.min(item.expiry());
                }
            }
            partition.expect_expiry(first_expiry);
            removed += expired.len();
            for version in expired.drain(..) {
                if let Position::Occupied(index) = partition.find_version(version) {
                    self.reclaim(bucket, &mut partition, index);
                }
            }
        }
        removed
    }
}
