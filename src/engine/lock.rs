//! Pessimistic locks, by Couchbase's rules. They last seconds, and do not outlive the process.
//!
//! While an item is locked, only a write that carries the lock's CAS succeeds, and reads report
//! [`HIDDEN_CAS`] so that nobody else learns it.

use super::entry::NewCas;
use super::{Handle, Stat};
use crate::model::{Key, Refusal};
use crate::storage::memory::{Item, Partition};

const HIDDEN_CAS: u64 = u64::MAX;
const LONGEST_LOCK: u32 = 30;
const DEFAULT_LOCK: u32 = 15;

/// The CAS that anyone who reads `item` is told.
#[inline]
pub(super) fn reported_cas(partition: &Partition, item: &Item, now: u32) -> u64 {
    match partition.is_locked(item, now) {
        true => HIDDEN_CAS,
        false => item.cas(),
    }
}

impl Handle {
    /// `reply` sees the item with the lock's CAS.
    pub fn lock<T>(
        &self,
        key: Key,
        seconds: u32,
        mut reply: impl FnMut(&Item) -> T,
    ) -> Result<T, Refusal> {
        let seconds = if (1..=LONGEST_LOCK).contains(&seconds) {
            seconds
        } else {
            DEFAULT_LOCK
        };
        let outcome = self.update(key, |entry| {
            let item = entry.item_with_cas(None)?;
            self.check_room_to_reply(item.value().len())?;
            let attributes = item.attributes();
            entry.amend(attributes, NewCas::Next)?;
            // The clock counts whole seconds, and a lock must not end early.
            entry.lock_until(self.now + seconds + 1);
            self.note(Stat::GetHits);
            Ok(reply(entry.item().expect("just changed")))
        });
        self.note_if_absent(outcome, Stat::GetMisses)
    }

    pub fn unlock(&self, key: Key, cas: u64) -> Result<(), Refusal> {
        self.update(key, |entry| {
            if entry.item().is_some() && !entry.is_locked() {
                return Err(Refusal::NotLocked);
            }
            entry.item_with_cas(Some(cas))?;
            entry.unlock();
            Ok(())
        })
    }
}
