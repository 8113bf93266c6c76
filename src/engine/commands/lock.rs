//! Pessimistic locks, by Couchbase's rules. They last seconds, and do not outlive the process.
//!
//! While an item is locked, only a write that carries the lock's CAS succeeds, and reads hide that
//! CAS so that nobody else learns it.

use super::handle::{Handle, check_room_to_reply};
use crate::engine::stats::Stat;
use crate::model::{Addition, Attempt, Key, Refusal};
use crate::storage::memory::Item;

const LONGEST_LOCK: u32 = 30;
const DEFAULT_LOCK: u32 = 15;

/// When a lock ends that was asked for at `now`.
pub fn lock_end(now: u32, seconds: u32) -> u32 {
    let seconds = Some(seconds).filter(|seconds| (1..=LONGEST_LOCK).contains(seconds));
    // The clock counts whole seconds, and a lock must not end early.
    now + seconds.unwrap_or(DEFAULT_LOCK) + 1
}

impl Handle {
    /// `reply` sees the item with the lock's CAS.
    pub fn lock<T>(
        &mut self,
        key: Key,
        seconds: u32,
        mut reply: impl FnMut(&Item) -> T,
    ) -> Attempt<T> {
        let end = lock_end(self.now(), seconds);
        let largest_reply = self.largest_reply;
        let outcome = self.update(key, |entry| {
            let item = entry.item_with_cas(None)?;
            check_room_to_reply(item.value().len(), largest_reply)?;
            let attributes = item.attributes();
            let cas = entry.amend(attributes, Addition::Nothing, None)?.cas;
            entry.set_lock(cas, Some(end));
            entry.note(Stat::GetHits);
            Ok(reply(entry.item().expect("just changed")))
        });
        self.note_if_absent(outcome, Stat::GetMisses)
    }

    pub fn unlock(&mut self, key: Key, cas: u64) -> Attempt<()> {
        self.update(key, |entry| {
            if entry.item().is_some() && entry.lock().is_none() {
                return Err(Refusal::NotLocked.into());
            }
            entry.item_with_cas(Some(cas))?;
            entry.set_lock(cas, None);
            Ok(())
        })
    }
}
