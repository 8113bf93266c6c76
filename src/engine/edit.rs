//! Changing a value as a function of itself, atomically: what sub-document writes and queries need.

use super::entry::NewCas;
use super::{Handle, Stat};
use crate::model::{Attributes, Edit, Expiry, Key, Refusal};

impl Handle {
    /// Calls `change` under the partition's lock with the present value, or with `None` if there
    /// is none, and stores what it returns under the same flags. It may be called more than once.
    /// Returns the new CAS.
    pub fn edit<E: From<Refusal>>(
        &self,
        key: Key,
        edit: Edit,
        mut change: impl FnMut(Option<&[u8]>) -> Result<Edited, E>,
    ) -> Result<u64, E> {
        let expiry = self.expiry(edit.ttl)?;
        self.update(key, |entry| {
            let item = match entry.item_with_cas(edit.if_cas) {
                Err(Refusal::NotFound) if edit.if_cas.is_none() => None,
                found => Some(&*found?),
            };
            let old = item.map(|item| item.attributes());
            let value = match change(item.map(|item| item.value())) {
                Ok(Edited::To(value)) => value,
                Ok(Edited::Removed) => return entry.remove().map(Ok),
                Err(error) => return Ok(Err(error)),
            };
            if value.len() > self.engine.config.max_value {
                self.note(Stat::StoreTooLarge);
                return Err(Refusal::TooLarge);
            }
            let kept: Option<Expiry> = old.filter(|_| edit.keep_expiry).map(|old| old.expiry);
            let attributes = Attributes {
                flags: old.map_or(0, |old| old.flags),
                expiry: kept.unwrap_or(expiry),
                ..Attributes::default()
            };
            let cas = entry.put(&value, attributes, NewCas::Next)?;
            self.note(Stat::CmdSet);
            Ok(Ok(cas))
        })?
    }
}

pub enum Edited {
    To(Vec<u8>),
    Removed,
}
