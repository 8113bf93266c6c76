//! One client's way into the engine.

use std::cell::Cell;
use std::sync::Arc;

use super::bucket::Bucket;
use super::counters::Counters;
use super::entry::Entry;
use super::{Engine, Mode, Refusal, Stat, Ttl, WhenFull};
use crate::log::{Log, Lsn};
use crate::store::{Expiry, Item, Key, Partition, heap};

pub struct Handle {
    pub(super) engine: Arc<Engine>,
    pub(super) bucket: Arc<Bucket>,
    counters: Arc<Counters>,
    pub(super) now: u32,
    /// How far the log was safe at the last tick.
    pub(super) safe: Lsn,
    /// The last record that any outcome so far has made or revealed.
    depends_on: Cell<Lsn>,
    must_retry: Cell<bool>,
}

impl Handle {
    pub fn new(engine: Arc<Engine>) -> Handle {
        let mut handle = Handle {
            bucket: engine.bucket.clone(),
            counters: engine.counters.join(),
            now: 0,
            safe: 0,
            depends_on: Cell::new(0),
            must_retry: Cell::new(false),
            engine,
        };
        handle.tick();
        handle
    }

    /// Reads the clock. The commands that follow all run as of this moment.
    #[inline]
    pub fn tick(&mut self) {
        self.now = self.engine.now();
        self.safe = self.engine.log().map_or(0, Log::safe);
        self.bucket.catch_up(&self.engine, self.now);
    }

    /// The record that must be safe before the outcomes so far are passed on to the client.
    #[inline]
    pub fn awaited(&self) -> Option<Lsn> {
        Some(self.depends_on.get()).filter(|&lsn| lsn > self.safe)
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
    pub(super) fn unlink(&self, partition: &mut Partition, index: usize) -> Item {
        self.engine
            .change(partition, |partition| partition.remove(index))
    }

    #[cold]
    pub(super) fn reclaim(&self, partition: &mut Partition, index: usize) {
        self.note(Stat::Reclaimed);
        if !self.unlink(partition, index).was_fetched() {
            self.note(Stat::ExpiredUnfetched);
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.engine.counters.leave(&self.counters);
    }
}
