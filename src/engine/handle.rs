//! One client's way into the engine.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use super::bucket::Bucket;
use super::counters::Counters;
use super::entry::Entry;
use super::{Engine, Mode, Stat, WhenFull};
use crate::model::{Expiry, Key, Refusal, Ttl};
use crate::storage::log::{Log, Lsn};
use crate::storage::memory::{Item, Partition, heap};

/// Before running again a command that found the log busy. That is rare and brief.
pub const RETRY_PAUSE: Duration = Duration::from_millis(1);

pub struct Handle {
    pub(super) engine: Arc<Engine>,
    pub(super) bucket: Arc<Bucket>,
    counters: Arc<Counters>,
    pub(super) now: u32,
    /// A read of a larger value is put off, as a write is when the log is busy.
    pub largest_reply: usize,
    /// How far the log was safe at the last tick.
    pub(super) safe: Lsn,
    /// The last record that any outcome so far has made or revealed.
    depends_on: Cell<Lsn>,
    /// The last record that must be synced too, whatever the mode.
    must_sync: Cell<Lsn>,
    must_retry: Cell<bool>,
    /// The sequence number of its last change.
    pub(super) sequence: Cell<u64>,
}

impl Handle {
    pub fn new(engine: Arc<Engine>) -> Handle {
        let mut handle = Handle {
            bucket: engine.catalog.all()[0].clone(),
            counters: engine.counters.join(),
            now: 0,
            largest_reply: usize::MAX,
            safe: 0,
            depends_on: Cell::new(0),
            must_sync: Cell::new(0),
            must_retry: Cell::new(false),
            sequence: Cell::new(0),
            engine,
        };
        handle.tick();
        handle
    }

    /// Reads the clock. The commands that follow all run as of this moment.
    #[inline]
    pub fn tick(&mut self) {
        self.read_clock();
        if self.bucket.is_dropped() {
            // A client stays with the name, in case the bucket is made again.
            let _ = self.select(self.bucket.clone().name.as_bytes());
        }
    }

    /// As [`Handle::tick`], but stays in a bucket that has been dropped.
    #[inline]
    pub fn read_clock(&mut self) {
        self.now = self.engine.now();
        self.safe = self.engine.log().map_or(0, Log::safe);
        self.bucket.catch_up(&self.engine, self.now);
    }

    /// For an outcome that may reveal any write so far.
    pub fn depend_on_everything(&self) {
        self.depend_on(self.engine.log().map_or(0, Log::appended));
    }

    /// The record that must be safe before the outcomes so far are passed on to the client.
    #[inline]
    pub fn awaited(&self) -> Option<Lsn> {
        Some(self.depends_on.get()).filter(|&lsn| lsn > self.safe)
    }

    /// Asks that the outcomes so far also be synced before they are passed on.
    pub fn require_sync(&self) {
        self.must_sync.set(self.depends_on.get());
    }

    /// The record that [`Handle::require_sync`] is still waiting for.
    #[inline]
    pub fn awaited_sync(&self) -> Option<Lsn> {
        let is_unsynced =
            |&lsn: &Lsn| lsn > 0 && self.engine.log().is_some_and(|log| log.synced() < lsn);
        Some(self.must_sync.get()).filter(is_unsynced)
    }

    /// Blocks until the outcomes so far may be passed on. Not for a network thread.
    pub fn settle(&self) -> Result<(), Refusal> {
        let Some(log) = self.engine.log() else {
            return Ok(());
        };
        let is_safe = || log.safe() >= self.depends_on.get();
        if !is_safe() {
            log.write().map_err(|_| Refusal::DiskFailed)?;
        }
        if is_safe() {
            Ok(())
        } else {
            Err(Refusal::DiskFull)
        }
    }

    /// Runs `command` until it is not refused as busy. Not for a network thread.
    pub fn patiently<T>(&self, mut command: impl FnMut() -> T) -> T {
        loop {
            let outcome = command();
            let Some(log) = self.engine.log().filter(|_| self.take_retry()) else {
                return outcome;
            };
            log.wake_writer.raise();
            std::thread::sleep(RETRY_PAUSE);
        }
    }

    pub fn last_sequence(&self) -> u64 {
        self.sequence.get()
    }

    #[inline]
    pub(super) fn depend_on(&self, lsn: Lsn) {
        self.depends_on.set(self.depends_on.get().max(lsn));
    }

    /// Whether a command has met [`Refusal::Busy`] since this was last asked.
    #[inline]
    pub fn take_retry(&self) -> bool {
        self.must_retry.take()
    }

    /// Fails, and asks for a retry, if there is no room for a reply of `len` bytes.
    #[inline]
    pub fn check_room_to_reply(&self, len: usize) -> Result<(), Refusal> {
        if len > self.largest_reply {
            self.note_refusal(Refusal::Busy);
            return Err(Refusal::Busy);
        }
        Ok(())
    }

    #[cold]
    pub(super) fn note_refusal(&self, refusal: Refusal) {
        match refusal {
            Refusal::Busy => self.must_retry.set(true),
            Refusal::DiskFull | Refusal::DiskFailed => self.note(Stat::StoreNoDisk),
            _ => {}
        }
    }

    pub fn now(&self) -> u32 {
        self.now
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    #[inline]
    pub fn note(&self, stat: Stat) {
        self.counters.add(stat, 1);
    }

    #[inline]
    pub fn note_amount(&self, stat: Stat, amount: usize) {
        self.counters.add(stat, amount as u64);
    }

    /// Starts loading the memory that commands on `keys` will need. The cache misses of a batch
    /// then overlap instead of following one another.
    #[inline]
    pub fn prefetch<'a>(&self, keys: impl Iterator<Item = Key<'a>> + Clone) {
        self.bucket.prefetch(keys);
    }

    #[inline]
    pub(super) fn expiry(&self, ttl: Ttl) -> Result<Expiry, Refusal> {
        if ttl.is_overlong_duration() && self.engine.config.mode == Mode::Store {
            return Err(Refusal::OverlongDuration);
        }
        Ok(ttl.expiry(self.now))
    }

    /// Runs `command` on the key's entry, and again if it ran out of memory and room was made.
    #[inline]
    pub(super) fn update<T>(
        &self,
        key: Key,
        mut command: impl FnMut(&mut Entry) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        loop {
            let mut entry = Entry::open(self, key);
            let outcome = command(&mut entry);
            // What follows works on other partitions, so this one's lock has to go first.
            let memory_wanted = entry.close();
            let Err(Refusal::OutOfMemory) = outcome else {
                if let growth @ 1.. = heap::take_growth() {
                    self.engine.defragment(growth);
                }
                return outcome;
            };
            if !self.make_room(memory_wanted) {
                self.note(Stat::StoreNoMemory);
                return outcome;
            }
        }
    }

    #[inline]
    pub(super) fn note_if_absent<T>(
        &self,
        outcome: Result<T, Refusal>,
        miss: Stat,
    ) -> Result<T, Refusal> {
        if let Err(Refusal::NotFound) = outcome {
            self.note(miss);
        }
        outcome
    }

    #[cold]
    fn make_room(&self, bytes: usize) -> bool {
        let config = &self.engine.config;
        bytes <= config.memory_limit
            && match config.when_full {
                WhenFull::Refuse => self.sweep_for(bytes),
                WhenFull::Evict => self.evict_for(bytes),
            }
    }

    /// Takes an item out of its partition, for whatever reason, and gives back its memory.
    pub(super) fn unlink(&self, bucket: &Bucket, partition: &mut Partition, index: usize) -> Item {
        let item = self
            .engine
            .change(partition, |partition| partition.remove(index));
        if let Some(changes) = bucket.indexes.plan(item.key(), Some(item.value()), None) {
            changes.apply(&self.engine.memory);
        }
        item
    }

    #[cold]
    pub(super) fn reclaim(&self, bucket: &Bucket, partition: &mut Partition, index: usize) {
        self.note(Stat::Reclaimed);
        if !self.unlink(bucket, partition, index).was_fetched() {
            self.note(Stat::ExpiredUnfetched);
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.engine.counters.leave(&self.counters);
    }
}
