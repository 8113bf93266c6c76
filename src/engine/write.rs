//! Commands that write: the store family, counters, deletes and flushes.

use super::entry::Entry;
use super::{Handle, Mode, Stat};
use crate::model::{
    Attributes, Count, Counted, Expiry, Invalidate, Key, Refusal, Step, Store, StoreMode, Stored,
    Ttl,
};

impl Handle {
    #[inline]
    pub fn store(&self, key: Key, store: Store) -> Result<Stored, Refusal> {
        if store.value.len() > self.engine.config.max_value {
            return Err(self.refuse_oversize(key, store.mode));
        }
        let outcome = self.update(key, |entry| match store.mode {
            StoreMode::Append | StoreMode::Prepend => self.extend(entry, &store),
            _ => self.replace(entry, &store),
        });
        match (outcome, store.if_cas) {
            (Err(Refusal::Busy), _) => return outcome,
            (Ok(_), Some(_)) => self.note(Stat::CasHits),
            (Err(Refusal::NotFound), Some(_)) => self.note(Stat::CasMisses),
            (Err(Refusal::CasMismatch), _) => self.note(Stat::CasBadval),
            _ => {}
        }
        self.note(Stat::CmdSet);
        outcome.inspect(|_| self.note(Stat::TotalItems))
    }

    /// The outcome of storing a value above the limit, which a dialect need not even read.
    pub fn refuse_oversize(&self, key: Key, mode: StoreMode) -> Refusal {
        self.note(Stat::StoreTooLarge);
        // In a cache, a miss is better than the value that the client meant to replace.
        if self.engine.config.mode == Mode::Cache && mode == StoreMode::Set {
            let _ = self.update(key, |entry| {
                entry.check_lock(None).and_then(|()| entry.remove())
            });
        }
        Refusal::TooLarge
    }

    #[inline]
    fn replace(&self, entry: &mut Entry, store: &Store) -> Result<Stored, Refusal> {
        // libmemcached asks whether a key exists by adding nothing with an overlong duration.
        let expiry = if store.mode == StoreMode::Add && store.value.is_empty() {
            store.ttl.expiry(self.now)
        } else {
            self.expiry(store.ttl)?
        };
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
            (Some(_), StoreMode::Add, _) => return Err(Refusal::Exists),
            (None, StoreMode::Replace, _) | (None, _, Some(_)) => return Err(Refusal::NotFound),
            (Some(item), _, Some(cas)) if cas != item.cas() => {
                if !store.accept_older_cas || cas > item.cas() {
                    return Err(Refusal::CasMismatch);
                }
                attributes.stale = true;
                attributes.expiry = item.expiry();
                leased = item.is_leased();
            }
            _ => {}
        }
        let cas = if attributes.expiry.has_passed(self.now) {
            entry.remove()?
        } else {
            entry.put(store.value, attributes, store.new_cas.into())?
        };
        if leased && let Some(item) = entry.item() {
            item.set_leased(true);
        }
        let value_len = store.value.len();
        Ok(Stored { cas, value_len })
    }

    fn extend(&self, entry: &mut Entry, store: &Store) -> Result<Stored, Refusal> {
        let item = match entry.item_with_cas(store.if_cas) {
            Err(Refusal::NotFound) if store.create => return self.replace(entry, store),
            Err(Refusal::NotFound) => return Err(Refusal::NotStored),
            found => found?,
        };
        let value_len = item.value().len() + store.value.len();
        if value_len > self.engine.config.max_value {
            self.note(Stat::StoreTooLarge);
            return Err(Refusal::Outgrown);
        }
        let value = match store.mode {
            StoreMode::Prepend => [store.value, item.value()].concat(),
            _ => [item.value(), store.value].concat(),
        };
        let attributes = Attributes {
            stale: false,
            ..item.attributes()
        };
        let cas = entry.put(&value, attributes, store.new_cas.into())?;
        Ok(Stored { cas, value_len })
    }

    #[inline]
    pub fn count(&self, key: Key, count: Count) -> Result<Counted, Refusal> {
        let touch = count.touch.map(|ttl| self.expiry(ttl)).transpose()?;
        let (hit, miss, creation) = match count.step {
            Step::Up(_) => (Stat::IncrHits, Stat::IncrMisses, Stat::IncrCreates),
            Step::Down(_) => (Stat::DecrHits, Stat::DecrMisses, Stat::DecrCreates),
        };
        let outcome = self.update(key, |entry| {
            let (number, mut attributes, old_expiry, stat) =
                match (entry.item_with_cas(count.if_cas), count.create) {
                    (Ok(item), _) => {
                        let old = parse_counter(item.value()).ok_or(Refusal::NotANumber)?;
                        item.note_read(self.now);
                        let number = match count.step {
                            Step::Up(delta) => old.wrapping_add(delta),
                            Step::Down(delta) => old.saturating_sub(delta),
                        };
                        (number, item.attributes(), item.expiry(), hit)
                    }
                    (Err(Refusal::NotFound), Some((initial, ttl))) if count.if_cas.is_none() => {
                        let attributes = Attributes {
                            expiry: self.expiry(ttl)?,
                            ..Attributes::default()
                        };
                        (initial, attributes, Expiry::NEVER, creation)
                    }
                    (Err(refusal), _) => return Err(refusal),
                };
            attributes.expiry = touch.unwrap_or(attributes.expiry);
            let mut digits = itoa::Buffer::new();
            let digits = digits.format(number).as_bytes();
            let cas = entry.put(digits, attributes, count.new_cas.into())?;
            self.note(stat);
            if stat == creation {
                self.note(Stat::TotalItems);
            }
            Ok(Counted {
                number,
                cas,
                expiry: attributes.expiry,
                old_expiry,
            })
        });
        self.note_if_absent(outcome, miss)
    }

    /// Returns the CAS of the removal.
    pub fn delete(&self, key: Key, if_cas: Option<u64>) -> Result<u64, Refusal> {
        let outcome = self.update(key, |entry| {
            entry.item_with_cas(if_cas)?;
            entry.remove().inspect(|_| self.note(Stat::DeleteHits))
        });
        self.note_if_absent(outcome, Stat::DeleteMisses)
    }

    pub fn invalidate(&self, key: Key, invalidate: Invalidate) -> Result<(), Refusal> {
        let touch = invalidate.touch.map(|ttl| self.expiry(ttl)).transpose()?;
        let outcome = self.update(key, |entry| {
            let mut attributes = entry.item_with_cas(invalidate.if_cas)?.attributes();
            attributes.stale = invalidate.mark_stale;
            if invalidate.empty {
                attributes.flags = invalidate.flags;
                attributes.expiry = touch.unwrap_or(Expiry::NEVER);
                entry.put(b"", attributes, invalidate.new_cas.into())?;
            } else {
                attributes.expiry = touch.unwrap_or(attributes.expiry);
                entry.amend(attributes, invalidate.new_cas.into())?;
            }
            entry.item().expect("just changed").set_leased(false);
            Ok(())
        });
        self.note_if_absent(outcome, Stat::DeleteMisses)
    }

    /// Empties the bucket after `delay`, of whatever it holds by then.
    pub fn flush(&self, delay: Ttl) -> Result<(), Refusal> {
        let time = match self.expiry(delay)? {
            time if delay == Ttl(0) || time.has_passed(self.now) => Expiry::PAST,
            time => time,
        };
        let outcome = match self.engine.config.flush_enabled {
            true => self.bucket.flush(&self.engine, time),
            false => Err(Refusal::FlushDisabled),
        };
        if outcome != Err(Refusal::Busy) {
            self.note(Stat::CmdFlush);
        }
        self.depend_on(outcome.inspect_err(|&refusal| self.note_refusal(refusal))?);
        Ok(())
    }
}

/// Decimal digits, with the `+` and surrounding white space that memcached allows.
#[inline]
pub fn parse_counter(value: &[u8]) -> Option<u64> {
    str::from_utf8(value.trim_ascii()).ok()?.parse().ok()
}
