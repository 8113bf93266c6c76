//! A command's view of one key: every change that it makes to the item goes through an [`Entry`].
//!
//! All of it happens under the partition's lock, so the log has each key's changes in their true
//! order.

use std::sync::atomic::Ordering::Relaxed;

use super::caller::Caller;
use super::prepare::weight;
use super::shard::{LockedShard, Place};
use crate::engine::catalog::Bucket;
use crate::engine::derived::Index;
use crate::engine::state::Engine;
use crate::engine::stats::Stat;
use crate::model::{
    Addition, Attempt, Attributes, Cause, Changed, Expiry, Halt, ItemChange, ItemView, Key,
    Mutation, Refusal, Ticket, is_counter_key, xattrs,
};
use crate::storage::log::{Burden, Log, Priority};
use crate::storage::memory::{Item, Position};

/// More than an item takes besides its key and value, in memory or in the log.
const ITEM_OVERHEAD: usize = 64;

/// A key's place in its locked partition. An expired item is never seen through it, and a tombstone
/// only on request.
pub struct Entry<'a> {
    shard: LockedShard<'a>,
    caller: &'a mut Caller,
    key: Key<'a>,
    place: Place,
    found_expired: bool,
    memory_wanted: usize,
    /// No more memory can be freed, and the one change that it makes may pass the limit.
    pub may_pass_limit: bool,
}

impl<'a> Entry<'a> {
    #[inline(always)]
    pub fn open(
        engine: &'a Engine,
        bucket: &'a Bucket,
        caller: &'a mut Caller,
        key: Key<'a>,
    ) -> Attempt<Entry<'a>> {
        let (shard, place) = LockedShard::locate(engine, bucket, caller, key)?;
        caller.depend_on_last_write(&shard, key);
        let found_expired = shard.at(&place).is_some_and(|item| {
            bucket.has_lapsed(key.bytes(), item.expiry(), bucket.time(caller.now))
                && !item.is_bare_tombstone()
        });
        let mut entry = Entry {
            shard,
            caller,
            key,
            place,
            found_expired,
            memory_wanted: 0,
            may_pass_limit: false,
        };
        if found_expired {
            entry.discard_expired();
        }
        Ok(entry)
    }

    #[cold]
    fn discard_expired(&mut self) {
        let Caller { now, stats, .. } = &*self.caller;
        let burden = (self.shard).discard(&mut self.place, Cause::Expiry, *now, stats);
        // It is too late to wait, but the next writer will.
        (self.shard.engine.log()).inspect(|log| log.add_burden(burden));
    }

    /// Whether its item came from the cold files, and is not in memory.
    #[inline(always)]
    pub fn is_cold(&self) -> bool {
        self.place.cold.is_some()
    }

    /// Keeps such an item in memory, if there is room.
    pub fn page_in(&mut self) {
        self.memory_wanted = self.shard.page_in(&mut self.place, self.may_pass_limit);
    }

    /// Unlocks the partition, and returns the bytes of memory that it found lacking.
    pub fn close(self) -> usize {
        self.memory_wanted
    }

    #[inline]
    pub fn now(&self) -> u32 {
        self.caller.now
    }

    #[inline]
    pub fn note(&self, stat: Stat) {
        self.caller.stats.note(stat);
    }

    #[inline]
    pub fn note_miss(&self, miss: Stat) {
        self.note(miss);
        if self.found_expired {
            self.note(Stat::GetExpired);
        }
    }

    /// The item, for reading and for noting its use.
    #[inline(always)]
    pub fn item(&mut self) -> Option<&mut Item> {
        self.item_or_tombstone(false)
    }

    /// Only a tombstone with attributes can be seen. Others go at any checkpoint, so a cluster's
    /// copies differ in them.
    #[inline(always)]
    pub fn item_or_tombstone(&mut self, sees_tombstone: bool) -> Option<&mut Item> {
        let item = match self.place.position {
            Position::Occupied(index) => self.shard.items.get_mut(index),
            Position::Vacant(_) => self.place.cold.as_mut()?,
        };
        Some(item).filter(|it| !it.is_tombstone() || sees_tombstone && !it.is_bare_tombstone())
    }

    /// The item and the CAS to tell a reader, if there is an item.
    #[inline(always)]
    pub fn readable(&mut self) -> Option<(&mut Item, u64)> {
        let cas = (self.shard).reported_cas(self.shard.at(&self.place)?.cas(), self.now());
        Some((self.item()?, cas))
    }

    /// The CAS of the lock on the item, if there is one.
    #[inline]
    pub fn lock(&mut self) -> Option<u64> {
        let cas = self.item()?.cas();
        self.shard.locks.holds(cas, self.now()).then_some(cas)
    }

    /// Refuses to change a locked item for a client that does not have the lock's CAS.
    #[inline]
    pub fn check_lock(&mut self, cas: Option<u64>) -> Result<(), Refusal> {
        match self.lock() {
            Some(lock) if Some(lock) != cas => Err(Refusal::Locked),
            _ => Ok(()),
        }
    }

    pub fn set_lock(&mut self, cas: u64, end: Option<u32>) {
        let now = self.now();
        match end {
            Some(end) => {
                self.shard.bucket.locks_end.fetch_max(end, Relaxed);
                self.shard.locks.add(cas, end, now);
            }
            None => self.shard.locks.remove(cas),
        }
    }

    /// The item, for changing: if there is one, and it has the CAS that the client expects.
    #[inline]
    pub fn item_with_cas(&mut self, expected: Option<u64>) -> Result<&mut Item, Refusal> {
        self.check_lock(expected)?;
        match self.item() {
            None => Err(Refusal::NotFound),
            Some(item) if expected.is_some_and(|cas| cas != item.cas()) => {
                Err(Refusal::CasMismatch)
            }
            Some(item) => Ok(item),
        }
    }

    /// Stores `value`, beside any extended attributes that the item has. Its CAS is `chosen_cas`, or
    /// else the change's stamp.
    pub fn put(
        &mut self,
        value: &[u8],
        attributes: Attributes,
        chosen_cas: Option<u64>,
    ) -> Attempt<Changed> {
        let changed = self.next_change(chosen_cas);
        match self.item().map(|item| item.xattrs()) {
            None | Some([]) => self.put_whole(value, b"", attributes, changed),
            Some(kept) => {
                let kept = kept.to_vec();
                self.put_with_xattrs(value, &kept, attributes, changed)
            }
        }
    }

    /// `changed` is from [`Entry::next_change`].
    #[inline(never)]
    pub fn put_with_xattrs(
        &mut self,
        value: &[u8],
        xattrs: &[u8],
        attributes: Attributes,
        changed: Changed,
    ) -> Attempt<Changed> {
        self.put_whole(value, xattrs, attributes, changed)
    }

    /// Inlined, so that an item with no extended attributes has code that knows it.
    #[inline(always)]
    fn put_whole(
        &mut self,
        value: &[u8],
        xattrs: &[u8],
        attributes: Attributes,
        changed: Changed,
    ) -> Attempt<Changed> {
        let content = ItemView {
            key: self.key.bytes(),
            value,
            xattrs,
            attributes: Attributes {
                cas: changed.cas,
                // A transaction may need a tombstone for longer than the collection's items last.
                expiry: match attributes.deleted {
                    true => attributes.expiry,
                    false => self.capped(attributes.expiry),
                },
                ..attributes
            },
        };
        self.commit(ItemChange::Put(content), changed)
    }

    /// Stores an item from another copy, exactly as it is there.
    pub fn put_as_is(&mut self, content: ItemView) -> Attempt<Changed> {
        let changed = self.next_change(Some(content.attributes.cas));
        self.commit(ItemChange::Put(content), changed)
    }

    /// Changes the item's expiry and staleness, and adds to its value. Only that is logged.
    pub fn amend(
        &mut self,
        attributes: Attributes,
        addition: Addition,
        chosen_cas: Option<u64>,
    ) -> Attempt<Changed> {
        let old = self.item().ok_or(Refusal::NotFound)?.attributes();
        let changed = self.next_change(chosen_cas);
        let change = ItemChange::Amend {
            key: self.key.bytes(),
            base: old.cas,
            attributes: Attributes {
                cas: changed.cas,
                flags: old.flags,
                expiry: match (addition, attributes == old) {
                    // A lock changes only the CAS.
                    (Addition::Nothing, true) => old.expiry,
                    _ => self.capped(attributes.expiry),
                },
                ..attributes
            },
            addition,
        };
        self.commit(change, changed)
    }

    /// Removes the item, if there is one, but for its system attributes. The change has a stamp of
    /// its own either way.
    pub fn remove(&mut self) -> Attempt<Changed> {
        let changed = self.next_change(None);
        match self.item().map(|item| item.xattrs()) {
            None => {
                self.shard.last_stamp = changed.stamp;
                Ok(changed)
            }
            Some([]) => self.bury(b"", changed),
            Some(block) => {
                let kept = xattrs::system_part(block);
                self.bury(&kept, changed)
            }
        }
    }

    /// Leaves nothing of the key but a tombstone with these extended attributes, if there are any.
    pub fn bury(&mut self, xattrs: &[u8], changed: Changed) -> Attempt<Changed> {
        if xattrs.is_empty() {
            let key = self.key.bytes();
            return self.commit(ItemChange::Delete { key }, changed);
        }
        let attributes = Attributes {
            deleted: true,
            expiry: Expiry(self.now().saturating_add(xattrs::TOMBSTONE_SECONDS)),
            ..Attributes::default()
        };
        self.put_with_xattrs(b"", xattrs, attributes, changed)
    }

    /// The expiry that a change which asks for this one gives the item.
    #[inline(always)]
    pub fn capped(&self, expiry: Expiry) -> Expiry {
        let key = self.key.bytes();
        let capped = expiry.capped(self.shard.bucket.max_ttl(), key, self.now());
        if capped == expiry || !is_counter_key(key) {
            return capped;
        }
        // It has to outlive the events that it counted before the limit.
        let old = self.shard.at(&self.place).filter(|it| !it.is_tombstone());
        old.map_or(capped, |old| {
            capped.max(expiry.min(old.attributes().expiry))
        })
    }

    #[inline(always)]
    pub fn next_change(&mut self, chosen_cas: Option<u64>) -> Changed {
        let stamp = (self.caller.given_stamp)
            .unwrap_or_else(|| self.caller.stamp_after(self.shard.last_stamp));
        let cas = chosen_cas.unwrap_or(stamp.0);
        Changed { cas, stamp }
    }

    /// Each kind of change gets its own copy, which spares it the others' branches and moves.
    #[inline(always)]
    fn commit(&mut self, change: ItemChange, changed: Changed) -> Attempt<Changed> {
        let (engine, bucket) = (self.shard.engine, self.shard.bucket);
        bucket.check_not_dropped()?;
        if bucket.retention().has_removed(self.key.bytes()) {
            return Err(Refusal::PastRetention.into());
        }
        let prepared = self.shard.prepare(&self.place, change);
        let prepared = prepared.expect("a command amends the item that it has read");
        let before = weight(self.shard.at(&self.place));
        let after = prepared.weight(before);
        let gain = after.bytes as i64 - before.bytes as i64;
        self.check_quota(before.bytes, after.bytes)?;
        self.reserve(prepared.growth)?;
        let priority = match change {
            _ if self.caller.overdraws => Priority::Overdraft,
            _ if !after.is_item && gain < 0 => Priority::Delete,
            _ => Priority::Write,
        };
        let burden = |logged| self.shard.burden(&self.place, &prepared, logged);
        let logged = match change {
            ItemChange::Put(content) if !before.is_item && bucket.views.any_keeps_lapsed() => {
                ItemChange::Create(content)
            }
            _ => change,
        };
        let last_change = self.shard.recent_writes.latest_for(self.key.hash());
        let id = (bucket.keyspace, changed.stamp);
        let mutation = (Mutation::Item(logged), Some(last_change));
        let lsn = self.caller.log(engine, id, mutation, priority, burden);
        let lsn = lsn.inspect_err(|_| engine.memory.adjust(prepared.growth, 0))?;

        self.shard.apply(&mut self.place, prepared, self.caller.now);
        self.shard.last_stamp = changed.stamp;
        self.caller.room -= gain;
        if let (false, ItemChange::Put(item)) = (before.is_item, change) {
            self.shard.announce(item, changed.stamp, lsn, self.caller);
        }
        if let Some(lsn) = lsn {
            let safe = self.caller.barrier.safe();
            (self.shard.recent_writes).note_write(self.key.hash(), lsn, safe);
        }
        Ok(changed)
    }

    #[inline(always)]
    fn check_quota(&self, old_bytes: usize, new_bytes: usize) -> Result<(), Refusal> {
        let fits = || {
            self.shard.bucket.quota.admits(old_bytes, new_bytes)
                && new_bytes as i64 - old_bytes as i64 <= self.caller.room.max(0)
        };
        if self.caller.overdraws || fits() {
            return Ok(());
        }
        self.note(Stat::StoreOverQuota);
        Err(Refusal::OverQuota)
    }

    /// Fails unless the quota, the memory and the log have room for `count` more items, with `bytes`
    /// of keys and values. Those can then be stored as changes that cannot be put off.
    #[inline]
    pub fn check_room_for(&mut self, count: usize, bytes: usize) -> Attempt<()> {
        let (engine, len) = (self.shard.engine, bytes + count * ITEM_OVERHEAD);
        self.check_quota(0, bytes)?;
        if !engine.memory.has_room_for(len) {
            self.reserve(len)?;
            engine.memory.adjust(len, 0);
        }
        let logged = engine.log().map_or(Ok(()), |log| log.check_room(len));
        if let Err(Halt::Refused(_)) = logged {
            self.note(Stat::StoreNoDisk);
        }
        logged
    }

    /// Fails if opening another key's entry could need the disk, and this thread may not wait.
    #[inline]
    pub fn check_disk_for(&self, key: &[u8]) -> Attempt<()> {
        let cold = &self.shard.bucket.cold;
        let may_be_cold = !self.caller.may_wait_for_disk
            && !cold.is_all_in_memory()
            && (cold.borrow_files().as_ref()).is_some_and(|files| files.store.may_hold(key));
        match may_be_cold {
            true => Err(Halt::Waits(Ticket::Disk)),
            false => Ok(()),
        }
    }

    /// Counts the bucket's flushes.
    #[inline]
    pub fn generation(&self) -> u64 {
        self.shard.bucket.cold.generation()
    }

    /// For a key that came with no prefetch, so that the next such key can have one.
    #[inline]
    pub fn note_table(&self) {
        (self.shard.bucket).note_table(self.key.partition(), &self.shard);
    }

    #[inline]
    fn reserve(&mut self, bytes: usize) -> Result<(), Refusal> {
        let memory = &self.shard.engine.memory;
        if memory.reserve(bytes) {
            return Ok(());
        }
        if self.may_pass_limit {
            memory.adjust(0, bytes);
            return Ok(());
        }
        self.memory_wanted = bytes;
        Err(Refusal::OutOfMemory)
    }

    /// Adds the item, if there is one, to an index that is being built.
    pub fn backfill(&mut self, index: &Index, ignores_limits: bool) -> Attempt<()> {
        let (engine, bucket) = (self.shard.engine, self.shard.bucket);
        let Some(item) = self.item() else {
            return Ok(());
        };
        let changes = (bucket.indexes).plan_backfill(index, item.key(), item.value());
        let changes = changes.ok_or(Refusal::NoSuchIndex)?;
        let log = engine.log().filter(|_| !ignores_limits);
        log.map_or(Ok(()), Log::admit_unlogged)?;
        self.may_pass_limit |= ignores_limits;
        self.reserve(changes.growth())?;
        let burden = Burden {
            bytes: changes.growth() as u64,
            nanos: 1,
            ..Burden::default()
        };
        changes.apply(&engine.memory);
        bucket.cold.wants_checkpoint.store(true, Relaxed);
        log.inspect(|log| log.add_burden(burden));
        Ok(())
    }
}
