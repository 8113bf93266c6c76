//! The commit path: every change that a command makes to an item goes through an [`Entry`].
//!
//! Each change first reserves what it needs, so a refusal leaves everything as it was.

use parking_lot::MutexGuard;

use super::{Handle, Refusal};
use crate::store::{Attributes, Item, Key, Partition, Position};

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
        let mut position = partition.find(key);
        let mut found_expired = false;
        if let Position::Occupied(index) = position
            && partition.get(index).expiry().has_passed(handle.now)
        {
            handle.reclaim(&mut partition, index);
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

    /// The item, if there is one and it has the CAS that the client expects.
    #[inline]
    pub fn item_with_cas(&mut self, expected: Option<u64>) -> Result<&mut Item, Refusal> {
        match self.item() {
            None => Err(Refusal::NotFound),
            Some(item) if expected.is_some_and(|cas| cas != item.cas()) => {
                Err(Refusal::CasMismatch)
            }
            Some(item) => Ok(item),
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
        let Handle { engine, now, .. } = self.handle;
        let size = Item::footprint_of(self.key, value, attributes.flags);
        let growth = self.partition.growth(self.position, size);
        if !engine.memory.reserve(growth) {
            self.memory_wanted = growth;
            return Err(Refusal::OutOfMemory);
        }
        attributes.cas = self.assign(cas);
        let charged = self.partition.footprint() + growth;
        let index = (self.partition).put(self.position, self.key, value, attributes, *now);
        self.position = Position::Occupied(index);
        engine.memory.settle(charged, self.partition.footprint());
        Ok(attributes.cas)
    }

    /// Changes the item's expiry and staleness but not its value or flags.
    pub fn amend(&mut self, mut attributes: Attributes, cas: NewCas) -> Result<(), Refusal> {
        let Position::Occupied(index) = self.position else {
            return Err(Refusal::NotFound);
        };
        attributes.cas = self.assign(cas);
        self.partition.amend(index, attributes);
        Ok(())
    }

    /// Removes the item, if there is one, and returns the CAS of the removal.
    pub fn remove(&mut self) -> Result<u64, Refusal> {
        if let Position::Occupied(index) = self.position {
            self.handle.unlink(&mut self.partition, index);
            self.position = self.partition.find(self.key);
        }
        Ok(self.assign(NewCas::Next))
    }

    #[inline]
    fn assign(&self, cas: NewCas) -> u64 {
        match cas {
            NewCas::Next => self.handle.engine.next_cas(),
            NewCas::Exactly(cas) => cas,
        }
    }
}
