//! A command's view of one key: every change that it makes to the item goes through an [`Entry`].
//!
//! All of it happens under the partition's lock, so the log has each key's changes in their true
//! order.

use super::apply::LockedShard;
use super::caller::Caller;
use crate::engine::catalog::Bucket;
use crate::engine::derived::Index;
use crate::engine::state::Engine;
use crate::engine::stats::Stat;
use crate::model::{
    Addition, Attempt, Attributes, Cause, Changed, ItemChange, ItemView, Key, Mutation, Refusal,
    Stamp,
};
use crate::storage::log::{Priority, Record};
use crate::storage::memory::{Item, Position};

/// A key's place in its locked partition. An expired item or a tombstone is never seen through it.
pub struct Entry<'a> {
    shard: LockedShard<'a>,
    caller: &'a mut Caller,
    key: Key<'a>,
    position: Position,
    found_expired: bool,
    memory_wanted: usize,
}

impl<'a> Entry<'a> {
    #[inline(always)]
    pub fn open(
        engine: &'a Engine,
        bucket: &'a Bucket,
        caller: &'a mut Caller,
        key: Key<'a>,
    ) -> Entry<'a> {
        let mut shard = LockedShard::new(engine, bucket, key.partition());
        if shard.recent_writes.latest() > caller.barrier.safe() {
            (caller.barrier).depend_on(shard.recent_writes.latest_for(key.hash()));
        }
        let mut position = shard.items.find(key);
        let mut found_expired = false;
        if let Position::Occupied(index) = position
            && shard.items.get(index).expiry().has_passed(caller.now)
        {
            shard.discard(index, Cause::Expiry, caller.now, &caller.stats);
            position = shard.items.find(key);
            found_expired = true;
        }
        Entry {
            shard,
            caller,
            key,
            position,
            found_expired,
            memory_wanted: 0,
        }
    }

    /// Unlocks the partition, and returns the bytes that a refused change asked for.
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
        let Position::Occupied(index) = self.position else {
            return None;
        };
        Some(self.shard.items.get_mut(index)).filter(|item| !item.is_tombstone())
    }

    /// The item and the CAS to tell a reader, if there is an item.
    #[inline(always)]
    pub fn readable(&mut self) -> Option<(&mut Item, u64)> {
        let cas = (self.shard).reported_cas(self.shard.at(self.position)?, self.now());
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
            Some(end) => self.shard.locks.add(cas, end, now),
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

    /// Stores `value`. Its CAS is `chosen_cas`, or else the change's stamp.
    #[inline(always)]
    pub fn put(
        &mut self,
        value: &[u8],
        attributes: Attributes,
        chosen_cas: Option<u64>,
    ) -> Attempt<Changed> {
        let changed = self.next_change(chosen_cas);
        let content = ItemView {
            key: self.key.bytes(),
            value,
            xattrs: b"",
            attributes: Attributes {
                cas: changed.cas,
                ..attributes
            },
        };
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
                ..attributes
            },
            addition,
        };
        self.commit(change, changed)
    }

    /// Removes the item, if there is one. The change has a stamp of its own either way.
    pub fn remove(&mut self) -> Attempt<Changed> {
        let (changed, key) = (self.next_change(None), self.key.bytes());
        if self.item().is_none() {
            self.shard.last_stamp = changed.stamp;
            return Ok(changed);
        }
        self.commit(ItemChange::Delete { key }, changed)
    }

    #[inline(always)]
    fn next_change(&mut self, chosen_cas: Option<u64>) -> Changed {
        let stamp = self.caller.stamp_after(self.shard.last_stamp);
        let cas = chosen_cas.unwrap_or(stamp.0);
        Changed { cas, stamp }
    }

    #[inline]
    fn commit(&mut self, change: ItemChange, changed: Changed) -> Attempt<Changed> {
        let (engine, bucket) = (self.shard.engine, self.shard.bucket);
        if bucket.is_dropped() {
            return Err(Refusal::NoSuchBucket.into());
        }
        let prepared = self.shard.prepare(self.position, change);
        let prepared = prepared.expect("a command amends the item that it has read");
        self.reserve(prepared.growth)?;
        let priority = match change {
            ItemChange::Delete { .. } => Priority::Delete,
            ItemChange::Put(_) | ItemChange::Amend { .. } => Priority::Write,
        };
        let place = (bucket.keyspace, changed.stamp);
        let appended = (self.caller).log(engine, place, Mutation::Item(change), priority);
        let appended = appended.inspect_err(|_| engine.memory.adjust(prepared.growth, 0))?;

        let old_pass = self.shard.at(self.position).map(Item::pass);
        let index = (self.shard).apply((self.position, self.key.hash()), prepared, self.caller.now);
        self.position = index.map_or_else(|| self.shard.items.find(self.key), Position::Occupied);
        self.shard.last_stamp = changed.stamp;
        if let Some(appended) = appended {
            let safe = self.caller.barrier.safe();
            (self.shard.recent_writes).note_write(self.key.hash(), appended.lsn, safe);
            // An amendment leaves the item depending on its last whole record.
            let pass = old_pass.filter(|_| matches!(change, ItemChange::Amend { .. }));
            if let Some(item) = self.item() {
                item.set_pass(pass.unwrap_or(appended.pass));
            }
        }
        Ok(changed)
    }

    #[inline]
    fn reserve(&mut self, bytes: usize) -> Result<(), Refusal> {
        self.memory_wanted = bytes;
        match self.shard.engine.memory.reserve(bytes) {
            true => Ok(()),
            false => Err(Refusal::OutOfMemory),
        }
    }

    /// Adds the item, if there is one, to an index that is being built.
    pub fn backfill(&mut self, index: &Index, may_pass_limit: bool) -> Result<(), Refusal> {
        let (engine, bucket) = (self.shard.engine, self.shard.bucket);
        let Some(item) = self.item() else {
            return Ok(());
        };
        let changes = (bucket.indexes).plan_backfill(index, item.key(), item.value());
        let changes = changes.ok_or(Refusal::NoSuchIndex)?;
        match may_pass_limit {
            true => engine.memory.adjust(0, changes.growth()),
            false => self.reserve(changes.growth())?,
        }
        changes.apply(&engine.memory);
        Ok(())
    }

    /// For compaction: logs the whole item again, unless that has been done in this `pass`.
    /// Returns the bytes copied.
    pub fn log_again(mut self, pass: bool) -> Attempt<usize> {
        let (Position::Occupied(index), Some(log)) = (self.position, self.shard.engine.log())
        else {
            return Ok(0);
        };
        let item = self.shard.items.get(index);
        if item.pass() == pass {
            return Ok(0);
        }
        // The record is shortest if its stamp is the CAS.
        let stamp = Stamp(item.cas()).min(self.shard.last_stamp.max(self.caller.last_stamp));
        let put = Mutation::Item(ItemChange::Put(item.view()));
        let record = Record::new(self.shard.bucket.keyspace, stamp, put).encode();
        let size = record.size();
        log.append(&[record], Priority::Compaction)?;
        self.shard.items.get_mut(index).set_pass(pass);
        Ok(size)
    }
}
