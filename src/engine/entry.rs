//! The commit path: every change that a command makes to an item goes through an [`Entry`].
//!
//! A change reserves its memory and takes its place in the log before it is applied, so a refusal
//! leaves everything as it was. All that happens under the partition's lock, so the log has each
//! key's changes in their true order.

use parking_lot::MutexGuard;

use super::Handle;
use super::indexing::Changes;
use super::lock::reported_cas;
use crate::model::{Attributes, Key, Refusal};
use crate::storage::log::{Appended, Kind, Priority, RECORD_HEADER_LEN, Record};
use crate::storage::memory::{Item, Partition, Position};

/// A key's place in its locked partition. An expired item is never seen through it.
pub struct Entry<'a> {
    handle: &'a Handle,
    partition: MutexGuard<'a, Partition>,
    key: Key<'a>,
    position: Position,
    found_expired: bool,
    memory_wanted: usize,
}

/// The CAS that a change leaves on the item.
#[derive(Clone, Copy)]
pub enum NewCas {
    Next,
    Exactly(u64),
}

impl From<Option<u64>> for NewCas {
    fn from(chosen: Option<u64>) -> NewCas {
        chosen.map_or(NewCas::Next, NewCas::Exactly)
    }
}

impl<'a> Entry<'a> {
    #[inline(always)]
    pub fn open(handle: &'a Handle, key: Key<'a>) -> Entry<'a> {
        let mut partition = handle.bucket.lock(key.partition());
        if partition.unsettled.latest() > handle.safe {
            handle.depend_on(partition.unsettled.latest_for(key.hash()));
        }
        let mut position = partition.find(key);
        let mut found_expired = false;
        if let Position::Occupied(index) = position
            && partition.get(index).expiry().has_passed(handle.now)
        {
            handle.reclaim(&handle.bucket, &mut partition, index);
            position = partition.find(key);
            found_expired = true;
        }
        Entry {
            handle,
            partition,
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

    pub fn found_expired(&self) -> bool {
        self.found_expired
    }

    /// The item, for reading and for noting its use.
    #[inline]
    pub fn item(&mut self) -> Option<&mut Item> {
        match self.position {
            Position::Occupied(index) => Some(self.partition.get_mut(index)),
            Position::Vacant(_) => None,
        }
    }

    #[inline]
    pub fn is_locked(&self) -> bool {
        let (partition, now) = (&self.partition, self.handle.now);
        matches!(self.position, Position::Occupied(at) if partition.is_locked(partition.get(at), now))
    }

    /// Refuses to change a locked item for a client that does not have the lock's CAS.
    #[inline]
    pub fn check_lock(&mut self, cas: Option<u64>) -> Result<(), Refusal> {
        match self.is_locked() && self.item().map(|item| item.cas()) != cas {
            true => Err(Refusal::Locked),
            false => Ok(()),
        }
    }

    pub fn lock_until(&mut self, time: u32) {
        if let Position::Occupied(index) = self.position {
            self.partition.lock_item(index, time, self.handle.now);
        }
    }

    pub fn unlock(&mut self) {
        if let Position::Occupied(index) = self.position {
            self.partition.unlock_item(index);
        }
    }

    /// The item and the CAS to tell a reader, if there is an item.
    #[inline]
    pub fn readable(&mut self) -> Option<(&mut Item, u64)> {
        let Position::Occupied(index) = self.position else {
            return None;
        };
        let cas = reported_cas(&self.partition, self.partition.get(index), self.handle.now);
        Some((self.partition.get_mut(index), cas))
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

    #[inline]
    pub fn reserve(&mut self, bytes: usize) -> Result<(), Refusal> {
        self.memory_wanted = bytes;
        match self.handle.engine.memory.reserve(bytes) {
            true => Ok(()),
            false => Err(Refusal::OutOfMemory),
        }
    }

    /// Stores `value`, and returns its CAS.
    #[inline]
    pub fn put(
        &mut self,
        value: &[u8],
        mut attributes: Attributes,
        cas: NewCas,
    ) -> Result<u64, Refusal> {
        let Handle {
            engine,
            now,
            bucket,
            ..
        } = self.handle;
        self.handle.check_bucket()?;
        let growth = (self.partition).growth(self.position, self.key, value, attributes.flags);
        let key = self.key.bytes();
        let changes = bucket
            .indexes
            .plan(key, self.item().map(|old| old.value()), Some(value));
        let reserved = growth + changes.as_ref().map_or(0, Changes::growth);
        self.reserve(reserved)?;
        attributes.cas = self.assign(cas);
        let appended = self.append(Kind::Put, attributes, value, Priority::Write);
        let appended = appended.inspect_err(|_| engine.memory.settle(reserved, 0))?;
        let charged = self.partition.footprint() + growth;
        let index = (self.partition).put(self.position, self.key, value, attributes, *now);
        self.position = Position::Occupied(index);
        engine.memory.settle(charged, self.partition.footprint());
        if let Some(changes) = changes {
            changes.apply(&engine.memory);
        }
        self.finish(appended);
        Ok(attributes.cas)
    }

    /// Changes the item's expiry and staleness but not its value or flags.
    pub fn amend(&mut self, mut attributes: Attributes, cas: NewCas) -> Result<(), Refusal> {
        let Position::Occupied(index) = self.position else {
            return Err(Refusal::NotFound);
        };
        attributes.cas = self.assign(cas);
        let value = self.partition.get(index).value();
        let appended = self.append(Kind::Put, attributes, value, Priority::Write)?;
        self.partition.amend(index, attributes);
        self.finish(appended);
        Ok(())
    }

    /// Removes the item, if there is one, and returns the CAS of the removal.
    pub fn remove(&mut self) -> Result<u64, Refusal> {
        let attributes = Attributes {
            cas: self.assign(NewCas::Next),
            ..Attributes::default()
        };
        if let Position::Occupied(index) = self.position {
            let appended = self.append(Kind::Delete, attributes, b"", Priority::Delete)?;
            self.handle
                .unlink(&self.handle.bucket, &mut self.partition, index);
            self.position = self.partition.find(self.key);
            self.finish(appended);
        }
        Ok(attributes.cas)
    }

    /// For compaction: logs the item as it is, unless that has been done in this `lap` or it no
    /// longer has the CAS of the record being dropped. Returns the bytes copied.
    pub fn log_again(mut self, cas: Option<u64>, lap: bool) -> Result<usize, Refusal> {
        let Position::Occupied(index) = self.position else {
            return Ok(0);
        };
        let item = self.partition.get(index);
        if item.lap() == lap || cas.is_some_and(|cas| cas != item.cas()) {
            return Ok(0);
        }
        let size = RECORD_HEADER_LEN + item.key().len() + item.value().len();
        self.append(
            Kind::Put,
            item.attributes(),
            item.value(),
            Priority::Compaction,
        )?;
        self.partition.changes += 1;
        self.partition.get_mut(index).set_lap(lap);
        Ok(size)
    }

    #[inline]
    fn append(
        &self,
        kind: Kind,
        attributes: Attributes,
        value: &[u8],
        priority: Priority,
    ) -> Result<Option<Appended>, Refusal> {
        let Handle { engine, bucket, .. } = self.handle;
        let Some(log) = engine.log() else {
            return Ok(None);
        };
        let record = Record {
            kind,
            keyspace: bucket.keyspace,
            sequence: self.next_sequence(),
            attributes,
            key: self.key.bytes(),
            value,
        };
        let appended = log.append(&record, priority).map_err(Refusal::from);
        if priority != Priority::Compaction
            && let Err(refusal) = appended
        {
            self.handle.note_refusal(refusal);
        }
        appended.map(Some)
    }

    /// Completes a change that has been applied.
    #[inline]
    fn finish(&mut self, appended: Option<Appended>) {
        self.handle.sequence.set(self.next_sequence());
        self.partition.changes += 1;
        if let Some(Appended { lsn, lap }) = appended {
            (self.partition.unsettled).note_write(self.key.hash(), lsn, self.handle.safe);
            self.handle.depend_on(lsn);
            if let Some(item) = self.item() {
                item.set_lap(lap);
            }
        }
    }

    #[inline]
    fn next_sequence(&self) -> u64 {
        self.handle.engine.first_cas + self.partition.changes + 1
    }

    #[inline]
    fn assign(&self, cas: NewCas) -> u64 {
        match cas {
            NewCas::Next => self.handle.engine.next_cas(),
            NewCas::Exactly(cas) => cas,
        }
    }
}
