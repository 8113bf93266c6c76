//! A keyspace: its partitions, each behind a lock.

use std::array;
use std::num::NonZeroU32;
use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrayvec::ArrayVec;
use parking_lot::{Mutex, MutexGuard, RwLock};

use super::cold::ColdPart;
use super::quota::Quota;
use super::shard::{Shard, Usage};
use crate::engine::derived::{IndexSet, ViewSet};
use crate::engine::feed::{Feed, Label};
use crate::model::{
    CollectionId, DEFAULT_COLLECTION_ID, Expiry, Key, PARTITIONS, Refusal, Retention, SOURCES,
    is_copy_name,
};
use crate::storage::memory::{ItemHint, SlotHint, prefetch_all_of};

/// Enough cache misses in flight to keep the memory system busy.
pub const MAX_PREFETCH: usize = 32;

/// A plain mutex: it is held for one short command, and reads update the item too.
#[derive(Default)]
#[repr(align(64))]
struct Guarded(Mutex<Shard>);

struct Shards {
    partitions: [Guarded; PARTITIONS],
    /// A [`SlotHint`] for each partition.
    hints: [AtomicU64; PARTITIONS],
}

pub struct Bucket {
    /// Its number in the log, which no other bucket ever gets.
    pub keyspace: u32,
    /// Only recovery changes it, as a bucket's items can come before its name in the log.
    name: RwLock<Arc<str>>,
    /// Made at the first use, so that an idle bucket costs next to nothing.
    shards: OnceLock<Box<Shards>>,
    pub indexes: IndexSet,
    pub views: ViewSet,
    pub feed: Feed,
    /// Made for its first event.
    pub label: OnceLock<Label>,
    pub cold: ColdPart,
    pub quota: Quota,
    /// No lock on an item lasts beyond this Unix time.
    pub locks_end: AtomicU32,
    is_dropped: AtomicBool,
    /// The [`Expiry`] of everything in the bucket, set by a delayed flush.
    flush_at: AtomicU32,
    /// Nothing in it expires after this Unix time, whatever the node's clock says. A copy has the
    /// time of its group, so that all copies remove the same items. Other buckets have no limit.
    time_limit: AtomicU32,
    /// A [`Retention`]. It does not change while a partition is locked.
    retention: AtomicU64,
    /// In seconds, or 0 for none. Both of these follow from its bucket's manifest.
    max_ttl: AtomicU32,
    collection_id: AtomicU32,
}

fn first_time_limit(name: &str) -> u32 {
    if is_copy_name(name) { 0 } else { u32::MAX }
}

impl Bucket {
    pub fn new(keyspace: u32, name: &str) -> Bucket {
        Bucket {
            keyspace,
            name: RwLock::new(name.into()),
            shards: OnceLock::new(),
            indexes: IndexSet::default(),
            views: ViewSet::default(),
            feed: Feed::default(),
            label: OnceLock::new(),
            cold: ColdPart::default(),
            quota: Quota::default(),
            locks_end: AtomicU32::new(0),
            is_dropped: AtomicBool::new(false),
            flush_at: AtomicU32::new(Expiry::NEVER.0),
            time_limit: AtomicU32::new(first_time_limit(name)),
            retention: AtomicU64::new(0),
            max_ttl: AtomicU32::new(0),
            collection_id: AtomicU32::new(DEFAULT_COLLECTION_ID),
        }
    }

    pub fn name(&self) -> Arc<str> {
        self.name.read().clone()
    }

    pub fn rename(&self, name: &str) {
        *self.name.write() = name.into();
        self.set_time_limit(first_time_limit(name));
    }

    /// The time as of which its items expire, when the node's is `now`.
    #[inline]
    pub fn time(&self, now: u32) -> u32 {
        now.min(self.time_limit.load(Relaxed))
    }

    /// Whether it is part of a cluster's copy, whose time is its group's.
    pub fn is_copy(&self) -> bool {
        self.time(u32::MAX) < u32::MAX
    }

    pub fn set_time_limit(&self, time: u32) {
        self.time_limit.store(time, Relaxed);
    }

    #[inline]
    fn shards(&self) -> &Shards {
        self.shards.get_or_init(|| {
            Box::new(Shards {
                partitions: array::from_fn(|_| Guarded::default()),
                hints: [const { AtomicU64::new(0) }; PARTITIONS],
            })
        })
    }

    #[inline]
    pub fn lock(&self, partition: usize) -> MutexGuard<'_, Shard> {
        self.shards().partitions[partition].0.lock()
    }

    /// The only way to hold more than one partition, so that there is one lock order.
    pub fn lock_all(&self) -> Vec<MutexGuard<'_, Shard>> {
        (0..PARTITIONS).map(|index| self.lock(index)).collect()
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

    #[inline]
    pub fn check_not_dropped(&self) -> Result<(), Refusal> {
        match self.is_dropped() {
            true => Err(self.absence()),
            false => Ok(()),
        }
    }

    #[cold]
    fn absence(&self) -> Refusal {
        Refusal::absent(&*self.name())
    }

    pub fn mark_dropped(&self) {
        self.is_dropped.store(true, Relaxed);
    }

    #[inline]
    pub fn flush_time(&self) -> Expiry {
        Expiry(self.flush_at.load(Relaxed))
    }

    pub fn set_flush_time(&self, time: Expiry) {
        self.flush_at.store(time.0, Relaxed);
    }

    #[inline(always)]
    pub fn retention(&self) -> Retention {
        Retention::from_bits(self.retention.load(Relaxed))
    }

    pub fn set_retention(&self, retention: Retention) {
        self.retention.store(retention.to_bits(), Relaxed);
    }

    #[inline(always)]
    pub fn max_ttl(&self) -> Option<NonZeroU32> {
        NonZeroU32::new(self.max_ttl.load(Relaxed))
    }

    pub fn set_max_ttl(&self, seconds: Option<NonZeroU32>) {
        (self.max_ttl).store(seconds.map_or(0, NonZeroU32::get), Relaxed);
    }

    #[inline]
    pub fn collection_id(&self) -> CollectionId {
        self.collection_id.load(Relaxed)
    }

    pub fn set_collection_id(&self, id: CollectionId) {
        self.collection_id.store(id, Relaxed);
    }

    /// Whether an item has expired as of `now`, or is past the retention.
    #[inline(always)]
    pub fn has_lapsed(&self, key: &[u8], expiry: Expiry, now: u32) -> bool {
        expiry.has_passed(now) || self.retention().has_removed(key)
    }

    /// Whether clients can name it.
    pub fn is_listed(&self) -> bool {
        &**self.name.read() != SOURCES
    }

    /// Starts loading a key's slot, and its partition's own fields.
    #[inline]
    pub fn prefetch_place(&self, partition: usize, hash: u32) {
        SlotHint(self.shards().hints[partition].load(Relaxed)).prefetch_hash(hash);
        prefetch_all_of(&self.shards().partitions[partition]);
    }

    /// Lets [`Bucket::prefetch_place`] find the partition's table without its lock.
    #[inline]
    pub fn note_table(&self, partition: usize, shard: &Shard) {
        let hint = &self.shards().hints[partition];
        if hint.load(Relaxed) != shard.items.slot_hint().0 {
            hint.store(shard.items.slot_hint().0, Relaxed);
        }
    }

    /// Prefetches come in bursts with no locking between them, since taking a lock waits for the
    /// address translations that are under way.
    #[inline]
    pub fn prefetch<'a>(&self, keys: impl Iterator<Item = Key<'a>> + Clone) {
        if self.shards.get().is_none() {
            return;
        }
        (keys.clone()).for_each(|key| self.prefetch_place(key.partition(), key.hash()));
        let mut items = ArrayVec::<_, MAX_PREFETCH>::new();
        for key in keys.take(MAX_PREFETCH) {
            let shard = self.lock(key.partition());
            self.note_table(key.partition(), &shard);
            match shard.items.item_hint(key) {
                Some(item) => items.push(item),
                // It is most likely about to be added.
                None => shard.unstored.prefetch_next(),
            }
        }
        items.into_iter().for_each(ItemHint::prefetch);
    }

    /// How many items it has, and how many bytes of keys and values, given each partition.
    pub fn totals(
        &self,
        shards: impl Iterator<Item = impl Deref<Target = Shard>>,
    ) -> (usize, usize) {
        let gains = shards.fold((0, 0), |sum, shard| {
            (sum.0 + shard.item_gain, sum.1 + shard.data_gain)
        });
        let (items, bytes) = self.cold.initial();
        (
            items.saturating_add_signed(gains.0),
            bytes.saturating_add_signed(gains.1),
        )
    }

    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        let shards = self.partitions().map(|index| self.lock(index));
        let totals = self.totals(shards.inspect(|shard| {
            usage.items_in_memory += shard.items.item_count();
            usage.item_bytes += shard.items.item_bytes();
            usage.table_bytes += shard.footprint() - shard.items.item_bytes();
        }));
        (usage.items, usage.data_bytes) = totals;
        (usage.quota, usage.retention) = (self.quota.limit(), self.retention());
        usage.max_ttl = self.max_ttl();
        usage.index_bytes = self
            .indexes
            .all()
            .iter()
            .map(|index| index.footprint())
            .sum();
        usage.index_bytes += self
            .views
            .all()
            .iter()
            .map(|view| view.footprint())
            .sum::<usize>();
        if let Some(files) = self.cold.files() {
            usage.cold_bytes = files.store.disk_bytes();
            usage.cold_data_bytes = files.store.summary().data_bytes;
        }
        usage
    }

    /// Whether a checkpoint would have anything of it to store.
    pub fn has_unstored_changes(&self) -> bool {
        self.cold.wants_checkpoint.load(Relaxed)
            || self
                .views
                .all()
                .iter()
                .any(|view| view.has_unstored_changes())
            || self
                .partitions()
                .any(|index| !self.lock(index).unstored.is_empty())
    }
}
