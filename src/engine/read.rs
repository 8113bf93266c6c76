//! Commands that read: get, get-and-touch with its meta variants, and scans.
//!
//! They lend the item to a closure under the partition's lock, so a reply is copied once,
//! straight into the output, and nothing is allocated. With it comes the CAS to report, which hides
//! that of a locked item.

use super::entry::{Entry, NewCas};
use super::lock::reported_cas;
use super::{Handle, Stat};
use crate::model::{Attributes, Expiry, Fetch, Fetched, Key, PARTITIONS, Refusal};
use crate::storage::memory::{Item, ItemHint, Partition};

/// How many slots one step of a scan looks at, and so how long it holds a lock.
pub(super) const SCAN_STEP: usize = 256;

/// How far a scan has got. The default is the start.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor {
    partition: usize,
    hash: u32,
}

impl Cursor {
    /// `None` if there is no such partition.
    pub fn start_of(partition: usize) -> Option<Cursor> {
        (partition < PARTITIONS).then_some(Cursor { partition, hash: 0 })
    }

    /// `rest` of this partition, or else the next one.
    fn then(self, rest: Option<Cursor>) -> Option<Cursor> {
        rest.or(Cursor::start_of(self.partition + 1))
    }
}

impl Handle {
    #[inline(always)]
    pub fn get<T>(&self, key: Key, reply: impl FnOnce(&Item, u64) -> T) -> Option<T> {
        let mut entry = Entry::open(self, key);
        let Some((item, cas)) = entry.readable() else {
            self.note_miss(&entry, Stat::GetMisses);
            return None;
        };
        self.check_room_to_reply(item.value().len()).ok()?;
        self.note(Stat::GetHits);
        item.note_read(self.now);
        Some(reply(item, cas))
    }

    /// Looks at an item without counting it as a request or as a use.
    pub fn inspect<T>(&self, key: Key, look: impl FnOnce(&Item, u64) -> T) -> Option<T> {
        let mut entry = Entry::open(self, key);
        entry.readable().map(|(item, cas)| look(item, cas))
    }

    pub fn describe(&self, key: Key) -> Option<Attributes> {
        self.inspect(key, |item, cas| Attributes {
            cas,
            ..item.attributes()
        })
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
            self.check_room_to_reply(entry.item().map_or(0, |item| item.value().len()))?;
            if touch.is_some() {
                entry.check_lock(None)?;
            }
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

            let (item, cas) = entry.readable().expect("found or just created");
            let deadline = lease.if_expiring_before.map(|ttl| ttl.expiry(self.now));
            let needs_refresh = old.is_none_or(|old| {
                old.stale || deadline.is_some_and(|d| old.expiry < d && d != Expiry::NEVER)
            });
            let fetched = Fetched {
                cas,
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
    pub fn scan(&self, from: Cursor, visit: impl FnMut(&Item, u64)) -> Option<Cursor> {
        self.bucket.partitions().next()?;
        from.then(self.scan_partition(from, SCAN_STEP, visit))
    }

    /// Adds where the items are that [`Handle::scan`] would visit now, so that they can be
    /// prefetched during other work.
    pub fn foresee(&self, from: Cursor, hints: &mut Vec<ItemHint>) {
        let partition = self.bucket.lock(from.partition);
        hints.extend(partition.scan(from.hash, SCAN_STEP).0.map(Item::hint));
    }

    /// Visits the items in the next `slots` slots, and returns where to go on in this partition.
    pub fn scan_partition(
        &self,
        from: Cursor,
        slots: usize,
        visit: impl FnMut(&Item, u64),
    ) -> Option<Cursor> {
        let partition = self.bucket.lock(from.partition);
        let (items, next) = partition.scan(from.hash, slots);
        items.clone().for_each(|item| item.hint().prefetch());
        self.visit(&partition, from, (items, next), visit)
    }

    /// Like [`Handle::scan`], but over only the keys that end in `::counter`, at a cost that does
    /// not depend on how many other keys there are.
    pub fn scan_counters(&self, from: Cursor, visit: impl FnMut(&Item, u64)) -> Option<Cursor> {
        self.bucket.partitions().next()?;
        let partition = self.bucket.lock(from.partition);
        let counters = partition.scan_counters(from.hash, SCAN_STEP);
        from.then(self.visit(&partition, from, counters, visit))
    }

    fn visit<'a>(
        &self,
        partition: &Partition,
        from: Cursor,
        (items, next): (impl IntoIterator<Item = &'a Item>, Option<u32>),
        mut visit: impl FnMut(&Item, u64),
    ) -> Option<Cursor> {
        self.depend_on(partition.unsettled.latest());
        let live = items
            .into_iter()
            .filter(|item| !item.expiry().has_passed(self.now));
        live.for_each(|item| visit(item, reported_cas(partition, item, self.now)));
        next.map(|hash| Cursor { hash, ..from })
    }

    #[inline]
    fn note_miss(&self, entry: &Entry, miss: Stat) {
        self.note(miss);
        if entry.found_expired() {
            self.note(Stat::GetExpired);
        }
    }
}
