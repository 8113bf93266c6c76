//! Commands that read: get, get-and-touch with its meta variants, and scans.
//!
//! They lend the item to a closure under the partition's lock, so a reply is copied once,
//! straight into the output, and nothing is allocated.

use super::entry::{Entry, NewCas};
use super::{Fetch, Fetched, Handle, Refusal, Stat};
use crate::store::{Attributes, Expiry, Item, Key, PARTITIONS};

/// How many slots one step of a scan looks at, and so how long it holds a lock.
pub(super) const SCAN_STEP: usize = 256;

/// How far a scan has got. The default is the start.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor {
    partition: usize,
    hash: u32,
}

impl Handle {
    #[inline(always)]
    pub fn get<T>(&self, key: Key, reply: impl FnOnce(&Item) -> T) -> Option<T> {
        let mut entry = Entry::open(self, key);
        let Some(item) = entry.item() else {
            self.note_miss(&entry, Stat::GetMisses);
            return None;
        };
        self.note(Stat::GetHits);
        item.note_read(self.now);
        Some(reply(item))
    }

    /// Looks at an item without counting it as a request or as a use.
    pub fn inspect<T>(&self, key: Key, look: impl FnOnce(&Item) -> T) -> Option<T> {
        Entry::open(self, key).item().map(|item| look(item))
    }

    /// `reply` sees the item with its new expiry, but before this use is noted.
    pub fn fetch<T>(
        &self,
        key: Key,
        fetch: Fetch,
        mut reply: impl FnMut(&Item, Fetched) -> T,
    ) -> Result<T, Refusal> {
        let touch = fetch.touch.map(|ttl| self.expiry(ttl)).transpose()?;
        let lease = fetch.lease.unwrap_or_default();
        let (hit, miss) = match touch {
            Some(_) => (Stat::TouchHits, Stat::TouchMisses),
            None => (Stat::GetHits, Stat::GetMisses),
        };
        self.update(key, |entry| {
            let old = entry.item().map(|item| item.attributes());
            match (old, lease.create, touch) {
                (None, None, _) => {
                    self.note_miss(entry, miss);
                    return Err(Refusal::NotFound);
                }
                (None, Some(ttl), _) => {
                    let attributes = Attributes {
                        expiry: touch.map_or_else(|| self.expiry(ttl), Ok)?,
                        ..Attributes::default()
                    };
                    entry.put(b"", attributes, lease.new_cas.into())?;
                    self.note(Stat::TotalItems);
                }
                (Some(old), _, Some(expiry)) if expiry != old.expiry => {
                    entry.amend(Attributes { expiry, ..old }, NewCas::Exactly(old.cas))?;
                }
                (Some(_), ..) => {}
            }
            self.note(hit);

            let item = entry.item().expect("found or just created");
            let deadline = lease.if_expiring_before.map(|ttl| ttl.expiry(self.now));
            let needs_refresh = old.is_none_or(|old| {
                old.stale || deadline.is_some_and(|d| old.expiry < d && d != Expiry::NEVER)
            });
            let fetched = Fetched {
                old_expiry: old.map_or(Expiry::NEVER, |old| old.expiry),
                won_lease: fetch.lease.is_some() && needs_refresh && !item.is_leased(),
            };
            let answer = reply(item, fetched);
            if fetched.won_lease {
                item.set_leased(true);
            }
            if !fetch.peek {
                item.note_read(self.now);
            }
            Ok(answer)
        })
    }

    /// Visits the next few items, and returns where to go on, if anywhere. A whole scan visits
    /// once every item that exists throughout.
    pub fn scan(&self, from: Cursor, visit: impl FnMut(&Item)) -> Option<Cursor> {
        let partition = self.bucket.lock(from.partition);
        self.depend_on(partition.unsettled.latest());
        let (items, next) = partition.scan(from.hash, SCAN_STEP);
        let live = items.filter(|item| !item.expiry().has_passed(self.now));
        live.for_each(visit);
        match next {
            Some(hash) => Some(Cursor { hash, ..from }),
            None => (from.partition + 1 < PARTITIONS).then_some(Cursor {
                partition: from.partition + 1,
                hash: 0,
            }),
        }
    }

    #[inline]
    fn note_miss(&self, entry: &Entry, miss: Stat) {
        self.note(miss);
        if entry.found_expired() {
            self.note(Stat::GetExpired);
        }
    }
}
