//! Commands that write whole values or remove them.

use super::handle::Handle;
use crate::engine::commit::{Entry, KeyspaceWriter};
use crate::engine::config::Mode;
use crate::engine::stats::Stat;
use crate::model::{
    Addition, Attempt, Attributes, Changed, Expiry, Halt, Invalidate, Key, Refusal, Store,
    StoreMode, Stored, Ttl,
};

impl Handle {
    #[inline]
    pub fn store(&mut self, key: Key, store: Store) -> Attempt<Stored> {
        let max_value = self.max_value;
        if store.value.len() > max_value {
            return Err(self.refuse_oversize(key, store.mode));
        }
        // libmemcached asks whether a key exists by adding nothing with an overlong duration.
        let expiry = match store.mode == StoreMode::Add && store.value.is_empty() {
            true => Ok(store.ttl.expiry(self.now())),
            false => self.expiry(store.ttl),
        };
        let outcome = self.update(key, |entry| match store.mode {
            StoreMode::Append | StoreMode::Prepend if entry.item().is_some() => {
                extend(entry, &store, max_value)
            }
            StoreMode::Append | StoreMode::Prepend if !store.create => {
                Err(Refusal::NotStored.into())
            }
            StoreMode::Append | StoreMode::Prepend => {
                let store = Store {
                    if_cas: None,
                    ..store
                };
                replace(entry, &store, expiry?, max_value)
            }
            StoreMode::Set | StoreMode::Add | StoreMode::Replace => {
                replace(entry, &store, expiry?, max_value)
            }
        });
        match (outcome, store.if_cas) {
            (Err(Halt::Waits(_)), _) => return outcome,
            (Ok(_), Some(_)) => self.note(Stat::CasHits),
            (Err(Halt::Refused(Refusal::NotFound)), Some(_)) => self.note(Stat::CasMisses),
            (Err(Halt::Refused(Refusal::CasMismatch)), _) => self.note(Stat::CasBadval),
            _ => {}
        }
        self.note(Stat::CmdSet);
        outcome.inspect(|_| self.note(Stat::TotalItems))
    }

    /// The outcome of storing a value above the limit, which a dialect need not even read.
    pub fn refuse_oversize(&mut self, key: Key, mode: StoreMode) -> Halt {
        self.note(Stat::StoreTooLarge);
        // In a cache, a miss is better than the value that the client meant to replace.
        if self.engine.config.mode == Mode::Cache && mode == StoreMode::Set {
            let _ = self.update(key, |entry| {
                entry.check_lock(None)?;
                entry.remove()
            });
        }
        Refusal::TooLarge.into()
    }

    pub fn delete(&mut self, key: Key, if_cas: Option<u64>) -> Attempt<Changed> {
        let outcome = self.update(key, |entry| {
            entry.item_with_cas(if_cas)?;
            entry.remove().inspect(|_| entry.note(Stat::DeleteHits))
        });
        self.note_if_absent(outcome, Stat::DeleteMisses)
    }

    pub fn invalidate(&mut self, key: Key, invalidate: Invalidate) -> Attempt<()> {
        let touch = invalidate.touch.map(|ttl| self.expiry(ttl)).transpose()?;
        let outcome = self.update(key, |entry| {
            let mut attributes = entry.item_with_cas(invalidate.if_cas)?.attributes();
            attributes.stale = invalidate.mark_stale;
            if invalidate.empty {
                attributes.flags = invalidate.flags;
                attributes.expiry = touch.unwrap_or(Expiry::NEVER);
                entry.put(b"", attributes, invalidate.new_cas)?;
            } else {
                attributes.expiry = touch.unwrap_or(attributes.expiry);
                entry.amend(attributes, Addition::Nothing, invalidate.new_cas)?;
            }
            entry.item().expect("just changed").set_leased(false);
            Ok(())
        });
        self.note_if_absent(outcome, Stat::DeleteMisses)
    }

    /// Empties the keyspace after `delay`, of whatever it holds by then.
    pub fn flush(&mut self, delay: Ttl) -> Attempt<()> {
        let time = Some(self.expiry(delay)?);
        let time = time.filter(|time| delay != Ttl(0) && !time.has_passed(self.now()));
        let (now, engine, caller) = (self.now(), &*self.engine, &mut self.caller);
        let mut writer = KeyspaceWriter { engine, caller };
        let outcome = match engine.config.flush_enabled {
            true => writer.flush(&self.bucket, time).and_then(|()| match time {
                None => writer.change_retention(&self.bucket, |old| old.after_flush(now)),
                Some(_) => Ok(()),
            }),
            false => Err(Refusal::FlushDisabled.into()),
        };
        if !matches!(outcome, Err(Halt::Waits(_))) {
            self.note(Stat::CmdFlush);
        }
        outcome
    }
}

#[inline]
fn replace(entry: &mut Entry, store: &Store, expiry: Expiry, max_value: usize) -> Attempt<Stored> {
    let mut attributes = Attributes {
        flags: store.flags,
        expiry,
        ..Attributes::default()
    };
    let mut leased = false;
    entry.check_lock(store.if_cas)?;
    if store.keep_expiry
        && let Some(item) = entry.item()
    {
        attributes.expiry = item.expiry();
    }
    match (entry.item(), store.mode, store.if_cas) {
        (Some(_), StoreMode::Add, _) => return Err(Refusal::Exists.into()),
        (None, StoreMode::Replace, _) | (None, _, Some(_)) => return Err(Refusal::NotFound.into()),
        // As in memcached, a CAS of 0 matches nothing, and is not older than anything.
        (Some(_), _, Some(0)) => return Err(Refusal::CasMismatch.into()),
        (Some(item), ..) if store.value.len() + item.xattrs().len() > max_value => {
            entry.note(Stat::StoreTooLarge);
            return Err(Refusal::TooLarge.into());
        }
        (Some(item), _, Some(cas)) if cas != item.cas() => {
            if !store.accept_older_cas || cas > item.cas() {
                return Err(Refusal::CasMismatch.into());
            }
            attributes.stale = true;
            attributes.expiry = item.expiry();
            leased = item.is_leased();
        }
        _ => {}
    }
    let change = if attributes.expiry.has_passed(entry.now()) {
        entry.remove()?
    } else {
        entry.put(store.value, attributes, store.new_cas)?
    };
    if leased && let Some(item) = entry.item() {
        item.set_leased(true);
    }
    let value_len = store.value.len();
    Ok(Stored {
        change,
        value_len,
        number: None,
    })
}

fn extend(entry: &mut Entry, store: &Store, max_value: usize) -> Attempt<Stored> {
    let item = entry.item_with_cas(store.if_cas)?;
    let value_len = item.value().len() + store.value.len();
    let attributes = Attributes {
        stale: false,
        ..item.attributes()
    };
    if value_len + item.xattrs().len() > max_value {
        entry.note(Stat::StoreTooLarge);
        return Err(Refusal::Outgrown.into());
    }
    let addition = match store.mode {
        StoreMode::Prepend => Addition::Before(store.value),
        _ => Addition::After(store.value),
    };
    let change = entry.amend(attributes, addition, store.new_cas)?;
    Ok(Stored {
        change,
        value_len,
        number: None,
    })
}
