//! A keyspace: its partitions, each behind a lock, and flushing.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::{array, thread};

use arrayvec::ArrayVec;
use parking_lot::{Mutex, MutexGuard};

use super::{Engine, Refusal};
use crate::log::{Kind, Lsn, Priority, Record};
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
    /// Its number in the log.
    pub keyspace: u32,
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
    /// The length of all keys and values.
    pub data_bytes: usize,
}

impl Usage {
    /// What counts towards the memory limit.
    pub fn memory(&self) -> usize {
        self.item_bytes + self.table_bytes
    }
}

impl Bucket {
    pub fn new() -> Bucket {
        Bucket {
            keyspace: 0,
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
            usage.data_bytes += partition.data_bytes();
            usage.table_bytes += partition.footprint() - partition.item_bytes();
        }
        usage
    }

    pub fn flush_time(&self) -> Expiry {
        Expiry(self.flush_at.load(Relaxed))
    }

    /// Empties the bucket at `time`, or now if that is [`Expiry::PAST`], in place of any flush
    /// that is still to come. Returns the position of its record, if there is a log.
    pub fn flush(&self, engine: &Engine, time: Expiry) -> Result<Lsn, Refusal> {
        let partitions = self.lock_all();
        // It frees more than it takes, so it may use what is kept for compaction.
        let lsn = self.log_flush(engine, time, Priority::Compaction)?;
        self.apply_flush(engine, partitions, time, lsn);
        Ok(lsn)
    }

    pub fn replay_flush(&self, engine: &Engine, time: Expiry) {
        self.apply_flush(engine, self.lock_all(), time, 0);
    }

    /// Carries out a delayed flush if it is due. Call it before using the bucket as of `now`.
    #[inline]
    pub fn catch_up(&self, engine: &Engine, now: u32) {
        if self.flush_time().has_passed(now) {
            let partitions = self.lock_all();
            if self.flush_time().has_passed(now) {
                // A log that has failed takes no later write either, so a restart flushes again.
                let lsn = self.log_flush(engine, Expiry::PAST, Priority::Overdraft);
                self.apply_flush(engine, partitions, Expiry::PAST, lsn.unwrap_or(0));
            }
        }
    }

    /// Logs again what the bucket itself depends on, before an old segment is dropped.
    pub fn log_again(&self, engine: &Engine) {
        let _no_flush_meanwhile = self.lock(0);
        if self.flush_time() != Expiry::NEVER {
            let _ = self.log_flush(engine, self.flush_time(), Priority::Overdraft);
        }
    }

    fn log_flush(&self, engine: &Engine, time: Expiry, priority: Priority) -> Result<Lsn, Refusal> {
        let Some(log) = engine.log() else {
            return Ok(0);
        };
        let kind = if time == Expiry::PAST {
            Kind::Flush
        } else {
            Kind::FlushAt
        };
        let mut record = Record::about(self.keyspace, kind);
        record.attributes.expiry = time;
        Ok(log.append(&record, priority)?.lsn)
    }

    /// The only place that holds more than one partition, so there is one lock order.
    fn lock_all(&self) -> Vec<MutexGuard<'_, Partition>> {
        (0..PARTITIONS).map(|index| self.lock(index)).collect()
    }

    fn apply_flush(
        &self,
        engine: &Engine,
        mut partitions: Vec<MutexGuard<Partition>>,
        time: Expiry,
        lsn: Lsn,
    ) {
        if time != Expiry::PAST {
            return self.flush_at.store(time.0, Relaxed);
        }
        self.flush_at.store(Expiry::NEVER.0, Relaxed);
        let old: Vec<_> = partitions.iter_mut().map(|p| p.take_items()).collect();
        partitions
            .iter_mut()
            .for_each(|p| p.unsettled.note_flush(lsn));
        engine
            .memory
            .settle(old.iter().map(Partition::footprint).sum(), 0);
        drop(partitions);
        if old.iter().map(Partition::item_count).sum::<usize>() > FREED_IN_PLACE {
            // If no thread can be had, dropping the closure frees them here.
            let _ = thread::Builder::new().spawn(move || {
                drop(old);
                heap::release_free_memory();
            });
        }
    }
}
