//! Choosing what leaves a full memory. A cache drops it. With a disk, only items that the cold
//! files hold can leave, and they stay there.
//!
//! Each round samples items across partitions and drops those with the fewest recent reads,
//! the large and long unused first. That keeps popular items better than LRU does, and needs no
//! list pointers in the items.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::engine::catalog::Bucket;
use crate::engine::commit::{Caller, LockedShard};
use crate::engine::state::Engine;
use crate::engine::stats::Stat;
use crate::model::{Cause, PARTITIONS};
use crate::storage::memory::{Position, Version};

const SAMPLE: usize = 64;
const SLOTS_PER_PARTITION: usize = 24;
/// One in this many sampled items is dropped, and one in this many loses a hit. So an item
/// loses one hit in the time that the cache takes to turn over.
const SAMPLED_PER_VICTIM: usize = 8;
/// A period lasts until one in this many items has been evicted. What was written in the last two
/// periods is dropped last, so that a value lives long enough to be read.
const PERIODS_PER_TURNOVER: usize = 48;

const LEASE_SECONDS: u32 = 60;
/// With a disk, leased items stay until they take memory this far past its limit.
const LEASE_OVERDRAFT: usize = 1 << 20;

/// Ordered with the best victim first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    is_live: bool,
    /// Its lease is in memory alone, and a second client would win it.
    is_leased: bool,
    is_new: bool,
    hits: u8,
    /// Bytes times seconds since the last use.
    waste: Reverse<u64>,
    version: Version,
    bucket: usize,
    partition: usize,
}

/// Drops items until `bytes` fit. Returns false if there is nothing left to drop.
pub fn evict_for(engine: &Engine, buckets: &[Arc<Bucket>], caller: &Caller, bytes: usize) -> bool {
    while !engine.memory.has_room_for(bytes) {
        let (mut candidates, items) = sample(engine, buckets, caller.now);
        if engine.cold.is_some() && engine.memory.used() < engine.memory.limit() + LEASE_OVERDRAFT {
            candidates.retain(|candidate| !candidate.is_leased);
        }
        if candidates.is_empty() {
            return engine.memory.has_room_for(bytes);
        }
        let victims = victim_count(engine, &candidates);
        let new_from = advance_period(engine, caller, &candidates, (victims, items));
        (candidates.iter_mut()).for_each(|c| c.is_new = c.version.cas() >= new_from);
        candidates.select_nth_unstable(victims - 1);
        for victim in &candidates[..victims] {
            evict(engine, &buckets[victim.bucket], victim, caller);
        }
    }
    true
}

/// Sampling is what a steady ingest spends most on. With a disk, a poor choice costs only a read, so
/// most of the items that nobody has read go at once.
fn victim_count(engine: &Engine, candidates: &[Candidate]) -> usize {
    let is_unread = |candidate: &&Candidate| engine.cold.is_some() && candidate.hits == 0;
    let unread = candidates.iter().filter(is_unread).count();
    (unread * 3 / 4).max(candidates.len().div_ceil(SAMPLED_PER_VICTIM))
}

/// Also returns about how many items there are in all.
fn sample(engine: &Engine, buckets: &[Arc<Bucket>], now: u32) -> (Vec<Candidate>, usize) {
    let start = engine.eviction.hand.load(Relaxed);
    let mut candidates = Vec::with_capacity(SAMPLE + SLOTS_PER_PARTITION);
    let (mut seen, mut partitions) = (0, 0);
    while candidates.len() < SAMPLE && partitions < PARTITIONS {
        let partition = (start + partitions) % PARTITIONS;
        // A bucket is sampled in proportion to its items, or a small one would age faster.
        let (mut chosen, mut total) = (0, 0);
        for (number, bucket) in buckets.iter().enumerate() {
            let items = bucket.lock(partition).items.item_count();
            total += items;
            if items > 0 && fastrand::usize(..total) < items {
                chosen = number;
            }
        }
        if total > 0 {
            sample_shard(&buckets[chosen], (chosen, partition), now, &mut candidates);
        }
        (seen, partitions) = (seen + total, partitions + 1);
    }
    (engine.eviction.hand).store((start + partitions) % PARTITIONS, Relaxed);
    (candidates, seen * PARTITIONS / partitions)
}

fn sample_shard(bucket: &Bucket, place: (usize, usize), now: u32, candidates: &mut Vec<Candidate>) {
    // A copy's leases last by its group's time, whatever this node's clock shows.
    let now = bucket.time(now);
    for item in bucket.lock(place.1).items.sample(SLOTS_PER_PARTITION) {
        if item.changed_in().is_some() {
            continue;
        }
        candidates.push(Candidate {
            is_live: !item.expiry().has_passed(now),
            is_leased: item.is_leased() && item.idle_seconds(now) < LEASE_SECONDS,
            is_new: false,
            hits: item.hits(),
            waste: Reverse((u64::from(item.idle_seconds(now)) + 1) * item.footprint() as u64),
            version: item.version(),
            bucket: place.0,
            partition: place.1,
        });
        if fastrand::usize(..SAMPLED_PER_VICTIM) == 0 {
            item.forget_a_hit();
        }
    }
}

/// Counts `victims` out of `items` towards the period. Returns the lowest CAS of a new item.
fn advance_period(
    engine: &Engine,
    caller: &Caller,
    candidates: &[Candidate],
    (victims, items): (usize, usize),
) -> u64 {
    let ([earlier, later], evicted) = (
        &engine.eviction.period_starts,
        &engine.eviction.evicted_in_period,
    );
    if later.load(Relaxed) == 0 {
        // Before any period, the newest in the sample stands for where the last would have begun.
        let newest = candidates.iter().map(|c| c.version.cas()).max();
        later.store(newest.unwrap_or(0).min(caller.last_stamp.0), Relaxed);
    } else if evicted.fetch_add(victims, Relaxed) < items / PERIODS_PER_TURNOVER {
        return earlier.load(Relaxed);
    }
    evicted.store(0, Relaxed);
    earlier.store(later.swap(caller.last_stamp.0, Relaxed), Relaxed);
    earlier.load(Relaxed)
}

fn evict(engine: &Engine, bucket: &Bucket, victim: &Candidate, caller: &Caller) {
    let mut shard = LockedShard::new(engine, bucket, victim.partition);
    let Position::Occupied(index) = shard.items.find_version(victim.version) else {
        return;
    };
    let item = shard.items.get(index);
    if engine.cold.is_none() {
        let cause = if item.is_live(caller.now) {
            Cause::Eviction
        } else {
            Cause::Expiry
        };
        let mut place = shard.place_at(index);
        shard.discard(&mut place, cause, caller.now, &caller.stats);
    } else if item.changed_in().is_none() {
        caller.stats.note(Stat::PagedOut);
        shard.page_out(index);
    }
}
