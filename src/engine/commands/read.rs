//! Commands that read one item: get, and get-and-touch with its meta variants.
//!
//! They lend the item to a closure under the partition's lock, so a reply is copied once,
//! straight into the output, and nothing is allocated. With it comes the CAS to report, which hides
//! that of a locked item.

use super::handle::{Handle, check_room_to_reply};
use crate::engine::stats::Stat;
use crate::model::{Addition, Attempt, Attributes, Expiry, Fetch, Fetched, Key, Refusal};
use crate::storage::memory::{Item, Position};

impl Handle {
    /// `None` is a miss.
    #[inline(always)]
    pub fn get<T>(&mut self, key: Key, reply: impl FnOnce(&Item, u64) -> T) -> Attempt<Option<T>> {
        let (now, largest_reply) = (self.now(), self.largest_reply);
        let lend = |item: &mut Item, cas| {
            check_room_to_reply(item.value().len(), largest_reply)?;
            item.note_read(now);
            Ok(reply(item, cas))
        };
        // What memory alone can answer is cheaper without an entry.
        let mut shard = self.bucket.lock(key.partition());
        self.caller.depend_on_last_write(&shard, key);
        let (answer, stat) = match shard.items.find(key) {
            Position::Occupied(index)
                if shard.items.get(index).is_live(now)
                    && !self.bucket.retention().has_removed(key.bytes()) =>
            {
                let cas = shard.reported_cas(shard.items.get(index).cas(), now);
                (Some(lend(shard.items.get_mut(index), cas)?), Stat::GetHits)
            }
            Position::Vacant(_) if self.bucket.cold.is_all_in_memory() => (None, Stat::GetMisses),
            _ => {
                drop(shard);
                return self.get_through_entry(key, lend);
            }
        };
        self.note(stat);
        Ok(answer)
    }

    #[inline(never)]
    fn get_through_entry<T>(
        &mut self,
        key: Key,
        lend: impl FnOnce(&mut Item, u64) -> Attempt<T>,
    ) -> Attempt<Option<T>> {
        let mut entry = self.open(key)?;
        let Some((item, cas)) = entry.readable() else {
            entry.note_miss(Stat::GetMisses);
            return Ok(None);
        };
        let answer = lend(item, cas)?;
        entry.note(Stat::GetHits);
        if entry.is_cold() {
            entry.page_in();
            let lacking = entry.close();
            self.after_use(lacking);
        }
        Ok(Some(answer))
    }

    /// Looks at an item without counting it as a request or as a use.
    pub fn inspect<T>(
        &mut self,
        key: Key,
        look: impl FnOnce(&Item, u64) -> T,
    ) -> Attempt<Option<T>> {
        Ok(self
            .open(key)?
            .readable()
            .map(|(item, cas)| look(item, cas)))
    }

    /// `reply` sees the item with its new expiry, but before this use is noted.
    pub fn fetch<T>(
        &mut self,
        key: Key,
        fetch: Fetch,
        mut reply: impl FnMut(&Item, Fetched) -> T,
    ) -> Attempt<T> {
        let (now, largest_reply) = (self.now(), self.largest_reply);
        let touch = fetch.touch.map(|ttl| self.expiry(ttl)).transpose()?;
        let lease = fetch.lease.unwrap_or_default();
        let create = lease.create.map(|ttl| self.expiry(ttl));
        let (hit, miss) = match touch {
            Some(_) => (Stat::TouchHits, Stat::TouchMisses),
            None => (Stat::GetHits, Stat::GetMisses),
        };
        self.update(key, |entry| {
            check_room_to_reply(
                entry.item().map_or(0, |item| item.value().len()),
                largest_reply,
            )?;
            if touch.is_some() {
                entry.check_lock(None)?;
            }
            let old = entry.item().map(|item| item.attributes());
            match (old, create, touch) {
                (None, None, _) => {
                    entry.note_miss(miss);
                    return Err(Refusal::NotFound.into());
                }
                (None, Some(expiry), _) => {
                    let attributes = Attributes {
                        expiry: expiry?,
                        ..Attributes::default()
                    };
                    entry.put(b"", attributes, lease.new_cas)?;
                    entry.note(Stat::TotalItems);
                }
                (Some(old), _, Some(expiry)) if entry.capped(expiry) != old.expiry => {
                    let expiry = entry.capped(expiry);
                    entry.amend(
                        Attributes { expiry, ..old },
                        Addition::Nothing,
                        Some(old.cas),
                    )?;
                }
                (Some(_), ..) => {}
            }
            entry.note(hit);

            let (item, cas) = entry.readable().expect("found or just created");
            let deadline = lease.if_expiring_before.map(|ttl| ttl.expiry(now));
            let needs_refresh = old.is_none_or(|old| {
                let expiry = if lease.judges_new_expiry {
                    item.expiry()
                } else {
                    old.expiry
                };
                old.stale || deadline.is_some_and(|d| expiry < d && d != Expiry::NEVER)
            });
            let fetched = Fetched {
                cas,
                old_expiry: old.map(|old| old.expiry),
                won_lease: fetch.lease.is_some() && needs_refresh && !item.is_leased(),
            };
            let answer = reply(item, fetched);
            if fetched.won_lease {
                item.set_leased(true);
            }
            if !fetch.peek {
                item.note_read(now);
            }
            if fetched.won_lease {
                // A lease is kept in memory alone.
                entry.may_pass_limit = true;
            }
            if !fetch.peek || fetched.won_lease {
                entry.page_in();
            }
            Ok(answer)
        })
    }
}
