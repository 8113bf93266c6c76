//! The commands about one item. Each means what the engine's command of the same name does.

use super::events::series_to_append_to;
use super::state::Handle;
use crate::cluster::command::{Command, Outcome, decode};
use crate::engine::subdoc::{Patch, PatchError, Patched, Reading};
use crate::engine::{Exhausted, Stat};
use crate::model::{
    Attempt, Changed, Count, Counted, Fetch, Fetched, Halt, Invalidate, ItemView, Key, Refusal,
    Store, StoreMode, Stored, Ticket,
};
use crate::storage::memory::Item;

impl Handle {
    #[inline(always)]
    pub fn get<T>(&mut self, key: Key, reply: impl FnOnce(&Item, u64) -> T) -> Attempt<Option<T>> {
        match self.routing {
            None => self.local.get(key, reply),
            Some(_) => Ok(self
                .find(key, Command::Get)?
                .map(|(item, fetched)| reply(&item, fetched.cas))),
        }
    }

    pub fn inspect<T>(
        &mut self,
        key: Key,
        look: impl FnOnce(&Item, u64) -> T,
    ) -> Attempt<Option<T>> {
        match self.routing {
            None => self.local.inspect(key, look),
            Some(_) => Ok(self
                .find(key, Command::Inspect)?
                .map(|(item, fetched)| look(&item, fetched.cas))),
        }
    }

    pub fn fetch<T>(
        &mut self,
        key: Key,
        fetch: Fetch,
        mut reply: impl FnMut(&Item, Fetched) -> T,
    ) -> Attempt<T> {
        if self.routing.is_none() {
            return self.local.fetch(key, fetch, reply);
        }
        let (item, fetched) = self
            .find(key, Command::Fetch(fetch))?
            .ok_or(Refusal::NotFound)?;
        Ok(reply(&item, fetched))
    }

    pub fn lock<T>(
        &mut self,
        key: Key,
        seconds: u32,
        mut reply: impl FnMut(&Item) -> T,
    ) -> Attempt<T> {
        if self.routing.is_none() {
            return self.local.lock(key, seconds, reply);
        }
        Ok(reply(
            &self
                .find(key, Command::Lock(seconds))?
                .ok_or(Refusal::NotFound)?
                .0,
        ))
    }

    pub fn read_document(
        &mut self,
        key: Key,
        reading: Reading,
        mut read: impl FnMut(ItemView, u32) -> Attempt<()>,
    ) -> Attempt<Result<(), Exhausted>> {
        if self.routing.is_none() {
            return self.local.read_document(key, reading, read);
        }
        self.ask(key, reading.into(), |outcome| match outcome {
            Outcome::Document(item, now) => Some(read(item, now).map(Ok)),
            _ => None,
        })?
    }

    #[inline]
    pub fn store(&mut self, key: Key, store: Store) -> Attempt<Stored> {
        if let Some(series) = series_to_append_to(key, &store) {
            return self.store_next(series, store);
        }
        match self.routing {
            None => self.local.store(key, store),
            Some(_) if store.value.len() > self.engine().config().max_value => {
                Err(self.refuse_oversize(key, store.mode))
            }
            Some(_) => self.ask(key, Command::Store(store), |outcome| match outcome {
                Outcome::Stored(stored) => Some(stored),
                _ => None,
            }),
        }
    }

    pub fn refuse_oversize(&mut self, key: Key, mode: StoreMode) -> Halt {
        match self.is_looking_ahead() {
            true => Refusal::TooLarge.into(),
            false => self.local.refuse_oversize(key, mode),
        }
    }

    #[inline]
    pub fn count(&mut self, key: Key, count: Count) -> Attempt<Counted> {
        match self.routing {
            None => self.local.count(key, count),
            Some(_) => self.ask(key, Command::Count(count), |outcome| match outcome {
                Outcome::Counted(counted) => Some(counted),
                _ => None,
            }),
        }
    }

    pub fn delete(&mut self, key: Key, if_cas: Option<u64>) -> Attempt<Changed> {
        match self.routing {
            None => self.local.delete(key, if_cas),
            Some(_) => self.ask(key, Command::Delete(if_cas), |outcome| match outcome {
                Outcome::Deleted(change) => Some(change),
                _ => None,
            }),
        }
    }

    pub fn invalidate(&mut self, key: Key, invalidate: Invalidate) -> Attempt<()> {
        match self.routing {
            None => self.local.invalidate(key, invalidate),
            Some(_) => self.ask(key, Command::Invalidate(invalidate), |_| Some(())),
        }
    }

    pub fn unlock(&mut self, key: Key, cas: u64) -> Attempt<()> {
        match self.routing {
            None => self.local.unlock(key, cas),
            Some(_) => self.ask(key, Command::Unlock(cas), |_| Some(())),
        }
    }

    pub fn patch(&mut self, key: Key, patch: Patch) -> Attempt<Result<Patched, PatchError>> {
        if self.routing.is_none() {
            return self.local.patch(key, patch);
        }
        self.ask(key, patch.into(), |outcome| match outcome {
            Outcome::Patched(patched) => Some(patched.map_err(PatchError::Spec)),
            _ => None,
        })
    }

    /// `read` takes the one kind of outcome that the command has when it is not refused.
    #[inline(never)]
    pub(super) fn ask<T>(
        &mut self,
        key: Key,
        command: Command,
        read: impl FnOnce(Outcome) -> Option<T>,
    ) -> Attempt<T> {
        let largest = self.largest_reply();
        let routing = self.routing.as_mut().expect("only a cluster is asked");
        match decode(&routing.ask(key, command, largest)?) {
            Outcome::Refused(Refusal::NoSuchBucket) => {
                Err(Refusal::absent(&*routing.chosen.name).into())
            }
            Outcome::Refused(refusal) => {
                let is_setback =
                    matches!(refusal, Refusal::Unavailable(_) | Refusal::OutcomeUnknown);
                routing.setback = is_setback.then_some(refusal);
                if refusal == Refusal::DiskFull {
                    self.note(Stat::StoreNoDisk);
                }
                Err(refusal.into())
            }
            outcome => Ok(read(outcome).expect("a command has its own kind of outcome")),
        }
    }

    /// Makes again, for a moment, the item that a copy has found.
    #[inline(never)]
    fn find(&mut self, key: Key, command: Command) -> Attempt<Option<(Item, Fetched)>> {
        let largest = if matches!(command, Command::Inspect) {
            usize::MAX
        } else {
            self.largest_reply()
        };
        let (now, heap) = (self.now(), self.engine().heap().clone());
        let found = self.ask(key, command, |outcome| {
            let Outcome::Found(found) = outcome else {
                return None;
            };
            if found.value.len() > largest {
                return Some(Err(Halt::Waits(Ticket::ReplyRoom(found.value.len()))));
            }
            let content = ItemView {
                key: key.bytes(),
                value: found.value,
                xattrs: b"",
                attributes: found.attributes,
            };
            let used = now.saturating_sub(found.idle_seconds);
            let mut item = Item::new(&heap, key.hash(), content, used);
            if found.was_fetched {
                item.note_read(used);
            }
            item.set_leased(found.is_leased);
            Some(Ok((item, found.fetched)))
        });
        match found.flatten() {
            Err(Halt::Refused(Refusal::NotFound)) => Ok(None),
            found => found.map(Some),
        }
    }
}
