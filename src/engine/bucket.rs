//! A keyspace: its partitions, each behind a lock, and flushing.

use std::iter::Sum;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::{array, thread};

use arrayvec::ArrayVec;
use parking_lot::{Mutex, MutexGuard};

use super::Engine;
use super::indexing::Indexes;
use crate::model::{Expiry, Key, PARTITIONS, Refusal};
use crate::storage::log::{Kind, Lsn, Priority, Record};
use crate::storage::memory::{ItemHint, Partition, SlotHint, heap};

/// Enough cache misses in flight to keep the memory system busy.
pub const MAX_PREFETCH: usize = 32;

/// More items than this are freed on a thread of their own after a flush.
const FREED_IN_PLACE: usize = 10_000;

/// A plain mutex: it is held for one short command, and reads update the item too.
#[derive(Default)]
#[repr(align(64))]
struct Shard(Mutex<Partition>);

struct Shards {
    partitions: [Shard; PARTITIONS],
    /// A [`SlotHint`] for each partition.
    hints: [AtomicU64; PARTITIONS],
}

const _: () = assert!(size_of::<Shard>() == 128);

pub struct Bucket {
    pub name: String,
    /// Its number in the log.
    pub keyspace: u32,
    /// Made at the first use, so that an idle bucket costs next to nothing.
    shards: OnceLock<Box<Shards>>,
    pub indexes: Indexes,
    is_dropped: AtomicBool,
    /// The [`Expiry`] of everything in the bucket, set by a delayed flush.
    flush_at: AtomicU32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub items: usize,
    pub item_bytes: usize,
    pub table_bytes: usize,
    pub index_bytes: usize,
    /// The length of all keys and values.
    pub data_bytes: usize,
}

impl Usage {
    /// What counts towards the memory limit.
    pub fn memory(&self) -> usize {
        self.item_bytes + self.table_bytes + self.index_bytes
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Usage>>(parts: I) -> Usage {
        parts.fold(Usage::default(), |a, b| Usage {
            items: a.items + b.items,
            item_bytes: a.item_bytes + b.item_bytes,
            table_bytes: a.table_bytes + b.table_bytes,
            index_bytes: a.index_bytes + b.index_bytes,
            data_bytes: a.data_bytes + b.data_bytes,
        })
    }
}

impl Bucket {
    pub fn new(keyspace: u32, name: &str) -> Bucket {
        Bucket {
            name: name.to_owned(),
            keyspace,
            shards: OnceLock::new(),
            indexes: Indexes::default(),
            is_dropped: AtomicBool::new(false),
            flush_at: AtomicU32::new(Expiry::NEVER.0),
        }
    }

    #[inline]
    fn shards(&self) -> &Shards {
        self.shards.get_or_init(|| {
            Box::new(Shards {
                partitions: array::from_fn(|_| Shard::default()),
                hints: [const { AtomicU64::new(0) }; PARTITIONS],
            })
        })
    }

    #[inline]
    pub fn lock(&self, partition: usize) -> MutexGuard<'_, Partition> {
        self.shards().partitions[partition].0.lock()
    }

    /// The partitions that are worth looking at: all of them, or none if it has never been used.
    pub fn partitions(&self) -> Range<usize> {
        0..self.shards.get().map_or(0, |_| PARTITIONS)
    }

    /// Does not change while a partition is locked.
    #[inline]
    pub fn is_dropped(&self) -> bool {
        self.is_dropped.load(Relaxed)
    }

    /// Prefetches come in bursts with no locking between them, since taking a lock waits for the
    /// address translations that are under way.
    #[inline]
    pub fn prefetch<'a>(&self, keys: impl Iterator<Item = Key<'a>> + Clone) {
        let Some(Shards { partitions, hints }) = self.shards.get().map(Box::as_ref) else {
            return;
        };
        for key in keys.clone() {
            SlotHint(hints[key.partition()].load(Relaxed)).prefetch(key);
        }
        let mut items = ArrayVec::<_, MAX_PREFETCH>::new();
        for key in keys.take(MAX_PREFETCH) {
            let (partition, hint) = (
                partitions[key.partition()].0.lock(),
                &hints[key.partition()],
            );
            if hint.load(Relaxed) != partition.slot_hint().0 {
                hint.store(partition.slot_hint().0, Relaxed);
            }
            items.extend(partition.item_hint(key));
        }
        items.into_iter().for_each(ItemHint::prefetch);
    }

    pub fn usage(&self) -> Usage {
        let usage = |partition: MutexGuard<Partition>| Usage {
            items: partition.item_count(),
            item_bytes: partition.item_bytes(),
            table_bytes: partition.footprint() - partition.item_bytes(),
            index_bytes: 0,
            data_bytes: partition.data_bytes(),
        };
        Usage {
            index_bytes: self
                .indexes
                .all()
                .iter()
                .map(|index| index.footprint())
                .sum(),
            ..self.partitions().map(|index| usage(self.lock(index))).sum()
        }
    }

    pub fn flush_time(&self) -> Expiry {
        Expiry(self.flush_at.load(Relaxed))
    }

    /// Empties the bucket at `time`, or now if that is [`Expiry::PAST`], in place of any flush
    /// that is still to come. Returns the position of its record, if there is a log.
    pub fn flush(&self, engine: &Engine, time: Expiry) -> Result<Lsn, Refusal> {
        let partitions = self.lock_all();
        if self.is_dropped() {
            return Err(Refusal::NoSuchBucket);
        }
        // It frees more than it takes, so it may use what is kept for compaction.
        let lsn = self.log_flush(engine, time, Priority::Compaction)?;
        self.apply_flush(engine, partitions, time, lsn);
        Ok(lsn)
    }

    /// Empties it for good.
    pub fn close(&self, engine: &Engine) -> Result<Lsn, Refusal> {
        let partitions = self.lock_all();
        let record = Record::about(self.keyspace, Kind::DropBucket);
        let lsn = engine.append(&record, Priority::Compaction)?;
        self.is_dropped.store(true, Relaxed);
        self.apply_flush(engine, partitions, Expiry::PAST, lsn);
        Ok(lsn)
    }

    /// For recovery, which may pass through any number of buckets that are long gone.
    pub fn free_partitions(&mut self) {
        debug_assert!(self.is_dropped());
        self.shards.take();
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
        self.indexes.log_again(engine, self.keyspace);
        if self.flush_time() != Expiry::NEVER {
            let _no_flush_meanwhile = self.lock(0);
            let _ = self.log_flush(engine, self.flush_time(), Priority::Overdraft);
        }
    }

    fn log_flush(&self, engine: &Engine, time: Expiry, priority: Priority) -> Result<Lsn, Refusal> {
        let kind = if time == Expiry::PAST {
            Kind::Flush
        } else {
            Kind::FlushAt
        };
        let mut record = Record::about(self.keyspace, kind);
        record.attributes.expiry = time;
        engine.append(&record, priority)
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
        let entries = self.indexes.clear(&engine.memory);
        drop(partitions);
        discard(old.iter().map(Partition::item_count).sum(), (old, entries));
    }
}

/// Drops something that has `count` parts, on a thread of its own if that would take long.
pub fn discard(count: usize, garbage: impl Send + 'static) {
    if count > FREED_IN_PLACE {
        // If no thread can be had, dropping the closure frees it here.
        let _ = thread::Builder::new().spawn(move || {
            drop(garbage);
            heap::release_free_memory();
        });
    }
}
