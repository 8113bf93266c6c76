//! One client's way into one keyspace.

use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::engine::catalog::{Bucket, Buckets, Usage};
use crate::engine::commit::{Barrier, Caller, Entry, catch_up};
use crate::engine::config::Mode;
use crate::engine::derived::{Index, IndexEntry, View};
use crate::engine::maintenance::{Checkpointer, Maintenance, Room};
use crate::engine::state::Engine;
use crate::engine::stats::Stat;
use crate::model::{
    Attempt, CollectionId, DEFAULT_BUCKET, DEFAULT_COLLECTION_ID, Expiry, Halt, Key, Manifests,
    Refusal, Retention, Ticket, Ttl, bucket_of, keyspace_name,
};
use crate::storage::cold::ColdError;

pub struct Handle {
    pub(super) engine: Arc<Engine>,
    pub(super) bucket: Arc<Bucket>,
    bucket_name: Arc<str>,
    pub(super) caller: Caller,
    /// A read of a larger value waits on [`Ticket::ReplyRoom`].
    pub largest_reply: usize,
    pub(super) max_value: usize,
}

impl Handle {
    /// In the default bucket.
    pub fn new(engine: Arc<Engine>) -> Handle {
        let mut handle = Handle {
            bucket: engine.catalog.all()[0].clone(),
            bucket_name: DEFAULT_BUCKET.into(),
            caller: Caller::new(&engine),
            largest_reply: usize::MAX,
            max_value: engine.config.max_value,
            engine,
        };
        catch_up(&handle.engine, &handle.bucket, &mut handle.caller);
        handle
    }

    /// For another thread, in the same bucket and as of the same time.
    pub fn fork(&self) -> Handle {
        let mut caller = Caller::new(&self.engine);
        caller.now = self.caller.now;
        Handle {
            engine: self.engine.clone(),
            bucket: self.bucket.clone(),
            bucket_name: self.bucket_name.clone(),
            caller,
            ..*self
        }
    }

    /// Reads the clock. The commands that follow all run as of this moment.
    #[inline]
    pub fn tick(&mut self) {
        self.read_clock();
        if self.bucket.is_dropped() {
            // A client stays with the name, in case the bucket is made again.
            let _ = self.select(self.bucket.name().as_bytes());
        }
    }

    /// As [`Handle::tick`], but stays in a bucket that has been dropped.
    #[inline]
    pub fn read_clock(&mut self) {
        self.caller.read_clock(&self.engine);
        catch_up(&self.engine, &self.bucket, &mut self.caller);
    }

    /// Moves to another bucket or collection, or stays if there is none of that name.
    pub fn select(&mut self, name: &[u8]) -> Result<(), Refusal> {
        let name = keyspace_name(name);
        self.move_to(|buckets| buckets.named(name).ok_or_else(|| Refusal::absent(name)))
    }

    /// Moves to another collection of its bucket, or stays if there is none with that id.
    #[inline]
    pub fn enter_collection(&mut self, id: CollectionId) -> Result<(), Refusal> {
        let is_usable = id == DEFAULT_COLLECTION_ID || !self.bucket.is_dropped();
        if self.bucket.collection_id() == id && is_usable {
            return Ok(());
        }
        let name = self.bucket_name.clone();
        self.move_to(|buckets| buckets.collection(bucket_of(&name), id))
    }

    fn move_to(
        &mut self,
        find: impl FnOnce(&Buckets) -> Result<Arc<Bucket>, Refusal>,
    ) -> Result<(), Refusal> {
        let buckets = self.engine.catalog.read();
        self.caller.barrier.depend_on(buckets.last_change);
        self.bucket = find(&buckets)?;
        self.bucket_name = self.bucket.name();
        drop(buckets);
        // The bucket may take the place of one that was dropped since the clock was read.
        self.caller.last_stamp = self.caller.last_stamp.max(self.engine.forgotten_stamp());
        catch_up(&self.engine, &self.bucket, &mut self.caller);
        Ok(())
    }

    /// Of all buckets. What is told of them must wait for the barrier.
    pub fn manifests(&mut self) -> Arc<Manifests> {
        let buckets = self.engine.catalog.read();
        self.caller.barrier.depend_on(buckets.last_change);
        buckets.manifests()
    }

    /// Runs `command`, and again after each wait. Not for a network thread.
    pub fn blocking<T>(
        &mut self,
        mut command: impl FnMut(&mut Handle) -> Attempt<T>,
    ) -> Result<T, Refusal> {
        loop {
            match command(self) {
                Ok(outcome) => return Ok(outcome),
                Err(Halt::Refused(refusal)) => return Err(refusal),
                Err(Halt::Waits(ticket)) => self.wait_on(ticket),
            }
        }
    }

    /// Blocks until the command that was given `ticket` should run again.
    pub fn wait_on(&mut self, ticket: Ticket) {
        match (ticket, self.engine.log()) {
            // Doing the log's work here spares the wait for its threads.
            (Ticket::LogRoom(round), Some(log)) if log.write().is_ok() => {
                Checkpointer::new(&self.engine).inspect(|checkpointer| checkpointer.help());
                log.wait_until_past(round);
            }
            (Ticket::LogRoom(_) | Ticket::Cluster, _) => {}
            (Ticket::ReplyRoom(len), _) => self.largest_reply = len,
            (Ticket::Pause(micros), _) => std::thread::sleep(Duration::from_micros(micros.into())),
            (Ticket::Disk, _) => self.caller.may_wait_for_disk = true,
        }
    }

    /// Whether it is on a thread that may block.
    pub fn may_wait(&self) -> bool {
        self.caller.may_wait_for_disk
    }

    /// Undoes [`Handle::wait_on`] of [`Ticket::Disk`], before it returns to a network thread.
    #[inline]
    pub fn stop_waiting_for_disk(&mut self) {
        if std::mem::take(&mut self.caller.may_wait_for_disk) {
            self.caller.cold_reader.clear();
        }
    }

    /// What must be safe in the log before the outcomes so far are passed on.
    #[inline]
    pub fn barrier(&mut self) -> &mut Barrier {
        &mut self.caller.barrier
    }

    pub fn now(&self) -> u32 {
        self.caller.now
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub fn shared_engine(&self) -> Arc<Engine> {
        self.engine.clone()
    }

    pub fn bucket_name(&self) -> &str {
        &self.bucket_name
    }

    pub fn usage(&self) -> Usage {
        self.bucket.usage()
    }

    /// The bucket's indexes, including any that are not yet built.
    pub fn indexes(&self) -> Vec<Arc<Index>> {
        self.bucket.indexes.all()
    }

    pub fn views(&self) -> Vec<Arc<View>> {
        self.bucket.views.all()
    }

    /// The most bytes of keys and values that the bucket may hold.
    pub fn quota(&self) -> Option<u64> {
        self.bucket.quota.limit()
    }

    /// In seconds.
    #[inline]
    pub fn max_ttl(&self) -> Option<NonZeroU32> {
        self.bucket.max_ttl()
    }

    pub fn retention(&self) -> Retention {
        self.bucket.retention()
    }

    /// Takes about `count` entries off one end of `span`, and returns their items' keys. None means
    /// that the span has no more. Not for a network thread.
    pub fn take_from_index(
        &mut self,
        index: &Index,
        span: &mut Range<Vec<u8>>,
        backwards: bool,
        count: usize,
    ) -> Result<Vec<Vec<u8>>, Refusal> {
        let keys = index.take(span, (backwards, count), &self.stored_entries(index));
        // An entry that is absent can reveal a delete.
        self.caller.barrier.depend_on_everything();
        keys.map_err(|error| self.engine.cold_refusal(error))
    }

    pub(super) fn stored_entries(
        &self,
        index: &Index,
    ) -> impl Fn(&Range<Vec<u8>>, bool, usize) -> Result<Vec<IndexEntry>, ColdError> {
        |span, backwards, count| match self.bucket.cold.files() {
            Some(files) => files.store.index_entries(index.id, span, backwards, count),
            None => Ok(Vec::new()),
        }
    }

    /// For an index, a view, or one build of a view. It is a stamp, so no restart gives it again.
    pub(super) fn new_derived_id(&mut self) -> u64 {
        let last = &mut *self.engine.last_derived_id.lock();
        *last = self.caller.stamp_after(*last);
        last.0
    }

    /// Fails if the bucket has been dropped.
    #[inline]
    pub fn check_bucket(&self) -> Result<(), Refusal> {
        self.bucket.check_not_dropped()
    }

    #[inline]
    pub fn note(&self, stat: Stat) {
        self.caller.stats.note(stat);
    }

    #[inline]
    pub fn note_amount(&self, stat: Stat, amount: usize) {
        self.caller.stats.add(stat, amount as u64);
    }

    /// Starts loading the memory that commands on `keys` will need. The cache misses of a batch
    /// then overlap instead of following one another.
    #[inline]
    pub fn prefetch<'a>(&self, keys: impl Iterator<Item = Key<'a>> + Clone) {
        self.bucket.prefetch(keys);
    }

    /// The moment that `ttl` names, or why a data store will not guess at it.
    #[inline]
    pub(super) fn expiry(&self, ttl: Ttl) -> Result<Expiry, Refusal> {
        if ttl.is_overlong_duration() && self.engine.config.mode == Mode::Store {
            return Err(Refusal::OverlongDuration);
        }
        Ok(ttl.expiry(self.now()))
    }

    #[inline(always)]
    pub(super) fn open<'a>(&'a mut self, key: Key<'a>) -> Attempt<Entry<'a>> {
        Entry::open(&self.engine, &self.bucket, &mut self.caller, key)
    }

    /// Runs `command` on the key's entry, and again if it ran out of memory and room was made.
    #[inline(always)]
    pub(super) fn update<T>(
        &mut self,
        key: Key,
        mut command: impl FnMut(&mut Entry) -> Attempt<T>,
    ) -> Attempt<T> {
        let mut may_pass_limit = false;
        loop {
            let mut entry = self.open(key)?;
            entry.may_pass_limit = may_pass_limit;
            let outcome = command(&mut entry);
            // What follows works on other partitions, so this one's lock has to go first.
            let lacking = entry.close();
            let Err(Halt::Refused(Refusal::OutOfMemory)) = outcome else {
                if !matches!(outcome, Err(Halt::Waits(_))) {
                    self.caller.lacks_memory_since = None;
                }
                self.after_use(lacking);
                return outcome;
            };
            match Maintenance(&self.engine).make_room(lacking, &mut self.caller) {
                Ok(room) => may_pass_limit = matches!(room, Room::OnlyBeyondLimit),
                Err(Halt::Refused(Refusal::OutOfMemory)) => {
                    self.note(Stat::StoreNoMemory);
                    return outcome;
                }
                Err(halt) => return Err(halt),
            }
        }
    }

    /// Runs `command` on the key's entry, for a change that cannot be put off. It passes the limits
    /// on memory, the log and the quota, and may read the disk.
    #[inline(always)]
    pub(super) fn force<T>(
        &mut self,
        key: Key,
        command: impl FnOnce(&mut Entry) -> Attempt<T>,
    ) -> Result<T, Refusal> {
        let may_wait = std::mem::replace(&mut self.caller.may_wait_for_disk, true);
        self.caller.overdraws = true;
        // Used in place, as an entry is large to move.
        let outcome = match &mut self.open(key) {
            Ok(entry) => {
                entry.may_pass_limit = true;
                command(entry)
            }
            Err(halt) => Err(*halt),
        };
        (self.caller.overdraws, self.caller.may_wait_for_disk) = (false, may_wait);
        outcome.map_err(|halt| halt.refusal().expect("nothing that it needs is waited for"))
    }

    /// `lacking` is the memory for which an item that was read could not be kept.
    #[inline(always)]
    pub(super) fn after_use(&mut self, lacking: usize) {
        if lacking > 0 {
            Maintenance(&self.engine).page_out_for(lacking, &mut self.caller);
        }
        Maintenance(&self.engine).offset_growth();
    }

    #[inline]
    pub(super) fn note_if_absent<T>(&self, outcome: Attempt<T>, miss: Stat) -> Attempt<T> {
        if let Err(Halt::Refused(Refusal::NotFound)) = outcome {
            self.note(miss);
        }
        outcome
    }
}

/// Waits unless a reply of `len` bytes is at most `largest`.
#[inline(always)]
pub(super) fn check_room_to_reply(len: usize, largest: usize) -> Attempt<()> {
    match len <= largest {
        true => Ok(()),
        false => Err(Halt::Waits(Ticket::ReplyRoom(len))),
    }
}
