//! Giving back the memory of expired items that nobody reads.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::engine::catalog::Bucket;
use crate::engine::commit::{Caller, LockedShard};
use crate::engine::state::Engine;
use crate::model::{Cause, Expiry, PARTITIONS};
use crate::storage::log::Burden;
use crate::storage::memory::{Item, Partition, Position};

/// Returns how many items were removed.
pub fn sweep_all(engine: &Engine, buckets: &[Arc<Bucket>], caller: &Caller) -> usize {
    let sweep = |partition| sweep_partition(engine, buckets, partition, caller);
    let removed = (0..PARTITIONS).map(sweep).sum();
    engine.sweep.swept_at.store(caller.now, Relaxed);
    removed
}

pub fn sweep_bucket(engine: &Engine, bucket: &Bucket, caller: &Caller) {
    for partition in bucket.partitions() {
        let _alone = engine.sweep.busy.lock();
        sweep_shard(engine, bucket, partition, caller);
    }
}

/// Removes expired items until `bytes` fit, and returns whether they do.
pub fn sweep_for(engine: &Engine, buckets: &[Arc<Bucket>], caller: &Caller, bytes: usize) -> bool {
    let Engine { sweep, memory, .. } = engine;
    if sweep.swept_at.load(Relaxed) != caller.now {
        let start = sweep.hand.load(Relaxed);
        for partition in (start..start + PARTITIONS).map(|p| p % PARTITIONS) {
            if sweep_partition(engine, buckets, partition, caller) > 0 && memory.has_room_for(bytes)
            {
                sweep.hand.store(partition + 1, Relaxed);
                return true;
            }
        }
        sweep.swept_at.store(caller.now, Relaxed);
    }
    memory.has_room_for(bytes)
}

fn sweep_partition(
    engine: &Engine,
    buckets: &[Arc<Bucket>],
    partition: usize,
    caller: &Caller,
) -> usize {
    let _alone = engine.sweep.busy.lock();
    let sweep = |bucket: &Arc<Bucket>| sweep_shard(engine, bucket, partition, caller);
    buckets.iter().map(sweep).sum()
}

fn sweep_shard(engine: &Engine, bucket: &Bucket, partition: usize, caller: &Caller) -> usize {
    let now = bucket.time(caller.now);
    let mut from = (bucket.lock(partition).items.begin_sweep(now)).then_some(0);
    let (mut expired, mut removed, mut burden) = (Vec::new(), 0, Burden::default());
    while let Some(hash) = from {
        let mut shard = LockedShard::new(engine, bucket, partition);
        let mut first_expiry = Expiry::NEVER;
        let items;
        (items, from) = shard.items.scan(hash, Partition::SCAN_STEP);
        items.clone().for_each(Item::prefetch_header);
        for item in items {
            if bucket.has_lapsed(item.key(), item.expiry(), now) && !item.is_bare_tombstone() {
                expired.push(item.version());
            } else {
                first_expiry = first_expiry.min(item.expiry());
            }
        }
        shard.items.expect_expiry(first_expiry);
        removed += expired.len();
        for version in expired.drain(..) {
            if let Position::Occupied(index) = shard.items.find_version(version) {
                let mut place = shard.place_at(index);
                burden += shard.discard(&mut place, Cause::Expiry, caller.now, &caller.stats);
            }
        }
    }
    if let Some(log) = engine.log().filter(|_| removed > 0) {
        // A sweep takes no memory, so it need not wait.
        log.add_burden(burden);
    }
    removed
}
