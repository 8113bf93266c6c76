//! A keyspace: its partitions, each behind a lock, and flushing.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::{array, mem, thread};

use arrayvec::ArrayVec;
use parking_lot::{Mutex, MutexGuard};

use super::Engine;
use crate::store::{Expiry, ItemHint, Key, PARTITIONS, Partition, SlotHint, heap};

/// Enough cache misses in flight to keep the memory system busy.
pub const MAX_PREFETCH: usize = 32;

/// More items than this are freed on a thread of their own after a flush.
const FREED_IN_PLACE: usize = 10_000;

/// A plain mutex: it is held for one short command, and reads update the item too.
#[derive(Default)]
#[repr(align(64))]
struct Shard(Mutex<Partition>);

pub struct Bucket {
    shards: Box<[Shard; PARTITIONS]>,
    /// A [`SlotHint`] for each partition.
    hints: Box<[AtomicU64; PARTITIONS]>,
    /// The [`Expiry`] of everything in the bucket, set by a delayed flush.
    flush_at: AtomicU32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub items: usize,
    pub item_bytes: usize,
    pub table_bytes: usize,
}

impl Bucket {
    pub fn new() -> Bucket {
        Bucket {
            shards: Box::new(array::from_fn(|_| Shard::default())),
            hints: Box::new([const { AtomicU64::new(0) }; PARTITIONS]),
            flush_at: AtomicU32::new(Expiry::NEVER.0),
        }
    }

    #[inline]
    pub fn lock(&self, partition: usize) -> MutexGuard<'_, Partition> {
        self.shards[partition].0.lock()
    }

    /// Prefetches come in bursts with no locking between them, since taking a lock waits for the
    /// address translations that are under way.
    #[inline]
    pub fn prefetch<'a>(&self, keys: impl Iterator<Item = Key<'a>> + Clone) {
        for key in keys.clone() {
            SlotHint(self.hints[key.partition()].load(Relaxed)).prefetch(key);
        }
        let mut items = ArrayVec::<_, MAX_PREFETCH>::new();
        for key in keys.take(MAX_PREFETCH) {
            let (partition, hint) = (self.lock(key.partition()), &self.hints[key.partition()]);
            if hint.load(Relaxed) != partition.slot_hint().0 {
                hint.store(partition.slot_hint().0, Relaxed);
            }
            items.extend(partition.item_hint(key));
        }
        items.into_iter().for_each(ItemHint::prefetch);
    }

    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        for index in 0..PARTITIONS {
            let partition = self.lock(index);
            usage.items += partition.item_count();
            usage.item_bytes += partition.item_bytes();
            usage.table_bytes += partition.footprint() - partition.item_bytes();
        }
        usage
    }

    /// Empties the bucket at `time`, in place of any flush that is still to come.
    pub fn flush(&self, engine: &Engine, time: Expiry, now: u32) {
        let partitions = self.lock_all();
        if time.has_passed(now) {
            self.empty(engine, partitions);
        } else {
            self.flush_at.store(time.0, Relaxed);
        }
    }

    /// Carries out a delayed flush if it is due. Call it before using the bucket as of `now`.
    #[inline]
    pub fn catch_up(&self, engine: &Engine, now: u32) {
        let is_due = || Expiry(self.flush_at.load(Relaxed)).has_passed(now);
        if is_due() {
            let partitions = self.lock_all();
            if is_due() {
                self.empty(engine, partitions);
            }
        }
    }

    /// The only place that holds more than one partition, so there is one lock order.
    fn lock_all(&self) -> Vec<MutexGuard<'_, Partition>> {
        (0..PARTITIONS).map(|index| self.lock(index)).collect()
    }

    fn empty(&self, engine: &Engine, mut partitions: Vec<MutexGuard<Partition>>) {
        self.flush_at.store(Expiry::NEVER.0, Relaxed);
        let old: Vec<_> = partitions.iter_mut().map(|p| mem::take(&mut **p)).collect();
        engine
            .memory
            .settle(old.iter().map(Partition::footprint).sum(), 0);
        drop(partitions);
        if old.iter().map(Partition::item_count).sum::<usize>() > FREED_IN_PLACE {
            thread::spawn(move || {
                drop(old);
                heap::release_free_memory();
            });
        }
    }
}
