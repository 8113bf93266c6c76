//! Choosing what a full cache drops.
//!
//! Each round samples items across partitions and drops those with the fewest recent reads,
//! the large and long unused first. That keeps popular items better than LRU does, and needs no
//! list pointers in the items.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Handle, Stat};
use crate::store::{PARTITIONS, Position, Version};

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
    partition: usize,
}

impl Handle {
    /// Drops items until `bytes` fit. Returns false if there is nothing left to drop.
    pub(super) fn evict_for(&self, bytes: usize) -> bool {
        while !self.engine.memory.has_room_for(bytes) {
            let mut candidates = self.sample();
            if candidates.is_empty() {
                return self.engine.memory.has_room_for(bytes);
            }
            let victims = candidates.len().div_ceil(SAMPLED_PER_VICTIM);
            candidates.select_nth_unstable(victims - 1);
            candidates[..victims].iter().for_each(|c| self.evict(c));
        }
        true
    }

    fn sample(&self) -> Vec<Candidate> {
        let last_cas = self.engine.last_cas.load(Relaxed);
        let hand = &self.engine.evictor.hand;
        let start = hand.load(Relaxed);
        let mut candidates = Vec::with_capacity(SAMPLE + SLOTS_PER_PARTITION);
        for index in (start..start + PARTITIONS).map(|p| p % PARTITIONS) {
            let mut partition = self.bucket.lock(index);
            let cache_len = (partition.item_count() * PARTITIONS) as u64;
            for item in partition.sample(SLOTS_PER_PARTITION) {
                // The CAS counts writes, so it tells an item's age more finely than the clock.
                let age = last_cas.saturating_sub(item.cas());
                let idle = self.now.saturating_sub(item.accessed());
                candidates.push(Candidate {
                    is_live: !item.expiry().has_passed(self.now),
                    is_new: age < cache_len / PROTECTED_FRACTION,
                    hits: item.hits(),
                    waste: Reverse((u64::from(idle) + 1) * item.footprint() as u64),
                    version: item.version(),
                    partition: index,
                });
                if fastrand::usize(..SAMPLED_PER_VICTIM) == 0 {
                    item.forget_a_hit();
                }
            }
            if candidates.len() >= SAMPLE {
                hand.store(index + 1, Relaxed);
                break;
            }
        }
        candidates
    }

    fn evict(&self, victim: &Candidate) {
        let mut partition = self.bucket.lock(victim.partition);
        let Position::Occupied(index) = partition.find_version(victim.version) else {
            return;
        };
        if partition.get(index).expiry().has_passed(self.now) {
            return self.reclaim(&mut partition, index);
        }
        self.note(Stat::Evictions);
        if !self.unlink(&mut partition, index).was_fetched() {
            self.note(Stat::EvictedUnfetched);
        }
    }
}
