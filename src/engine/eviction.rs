//! Choosing what a full cache drops.
//!
//! Each round samples items across partitions and drops those with the fewest recent reads,
//! the large and long unused first. That keeps popular items better than LRU does, and needs no
//! list pointers in the items.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::bucket::Bucket;
use super::{Handle, Stat};
use crate::model::PARTITIONS;
use crate::storage::memory::{Position, Version};

const SAMPLE: usize = 64;
const SLOTS_PER_PARTITION: usize = 24;
/// One in this many sampled items is dropped, and one in this many loses a hit. So an item
/// loses one hit in the time that the cache takes to turn over.
const SAMPLED_PER_VICTIM: usize = 8;
/// The newest part of the cache is dropped last, so that a value lives long enough to be read.
const PROTECTED_FRACTION: u64 = 32;

#[derive(Default)]
pub struct Evictor {
    hand: AtomicUsize,
}

/// Ordered with the best victim first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    is_live: bool,
    is_new: bool,
    hits: u8,
    /// Bytes times seconds since the last use.
    waste: Reverse<u64>,
    version: Version,
    bucket: usize,
    partition: usize,
}

impl Handle {
    /// Drops items until `bytes` fit. Returns false if there is nothing left to drop.
    pub(super) fn evict_for(&self, bytes: usize) -> bool {
        let buckets = self.current_buckets();
        while !self.engine.memory.has_room_for(bytes) {
            let mut candidates = self.sample(&buckets);
            if candidates.is_empty() {
                return self.engine.memory.has_room_for(bytes);
            }
            let victims = candidates.len().div_ceil(SAMPLED_PER_VICTIM);
            candidates.select_nth_unstable(victims - 1);
            candidates[..victims]
                .iter()
                .for_each(|c| self.evict(&buckets[c.bucket], c));
        }
        true
    }

    fn sample(&self, buckets: &[Arc<Bucket>]) -> Vec<Candidate> {
        let hand = &self.engine.evictor.hand;
        let start = hand.load(Relaxed);
        let mut candidates = Vec::with_capacity(SAMPLE + SLOTS_PER_PARTITION);
        for index in (start..start + PARTITIONS).map(|p| p % PARTITIONS) {
            // A bucket is sampled in proportion to its items, or a small one would age faster.
            let (mut chosen, mut total) = (0, 0);
            for (number, bucket) in buckets.iter().enumerate() {
                let items = bucket.lock(index).item_count();
                total += items;
                if items > 0 && fastrand::usize(..total) < items {
                    chosen = number;
                }
            }
            if total > 0 {
                self.sample_in(&buckets[chosen], (chosen, index), total, &mut candidates);
            }
            if candidates.len() >= SAMPLE {
                hand.store(index + 1, Relaxed);
                break;
            }
        }
        candidates
    }

    fn sample_in(
        &self,
        bucket: &Bucket,
        place: (usize, usize),
        items_here: usize,
        candidates: &mut Vec<Candidate>,
    ) {
        let last_cas = self.engine.last_cas.load(Relaxed);
        let protected = (items_here * PARTITIONS) as u64 / PROTECTED_FRACTION;
        for item in bucket.lock(place.1).sample(SLOTS_PER_PARTITION) {
            let idle = self.now.saturating_sub(item.accessed());
            candidates.push(Candidate {
                is_live: !item.expiry().has_passed(self.now),
                // The CAS counts writes, so it tells an item's age more finely than the clock.
                is_new: last_cas.saturating_sub(item.cas()) < protected,
                hits: item.hits(),
                waste: Reverse((u64::from(idle) + 1) * item.footprint() as u64),
                version: item.version(),
                bucket: place.0,
                partition: place.1,
            });
            if fastrand::usize(..SAMPLED_PER_VICTIM) == 0 {
                item.forget_a_hit();
            }
        }
    }

    fn evict(&self, bucket: &Bucket, victim: &Candidate) {
        let mut partition = bucket.lock(victim.partition);
        let Position::Occupied(index) = partition.find_version(victim.version) else {
            return;
        };
        if partition.get(index).expiry().has_passed(self.now) {
            return self.reclaim(bucket, &mut partition, index);
        }
        self.note(Stat::Evictions);
        if !self.unlink(bucket, &mut partition, index).was_fetched() {
            self.note(Stat::EvictedUnfetched);
        }
    }
}
