//! Changing parts of a JSON document, atomically.

use super::handle::Handle;
use crate::engine::stats::Stat;
use crate::engine::subdoc::{self, Edited, Failure, Mutation, Patch, Patched, Presence};
use crate::model::{Attempt, Attributes, Key, Refusal};

impl Handle {
    /// The inner error is that of a spec which does not fit the document.
    pub fn patch(&mut self, key: Key, patch: Patch) -> Attempt<Result<Patched, Failure>> {
        let (expiry, max_value) = (self.expiry(patch.ttl)?, self.engine.config.max_value);
        let removes = (patch.specs.iter()).any(|spec| spec.mutation == Mutation::RemoveWhole);
        let may_create = patch.presence != Presence::Required && patch.if_cas.is_none() && !removes;
        self.update(key, |entry| {
            let item = match entry.item_with_cas(patch.if_cas) {
                Err(Refusal::NotFound) if may_create => None,
                Ok(_) if patch.presence == Presence::Forbidden => {
                    return Err(Refusal::Exists.into());
                }
                found => Some(&*found?),
            };
            let old = item.map(|item| item.attributes());
            let mutated = match subdoc::mutate(item.map(|item| item.value()), patch.specs) {
                Ok(mutated) => mutated,
                Err(failure) => return Ok(Err(failure)),
            };
            let change = match mutated.document {
                Edited::Removed => entry.remove()?,
                Edited::To(value) if value.len() > max_value => {
                    entry.note(Stat::StoreTooLarge);
                    return Err(Refusal::TooLarge.into());
                }
                Edited::To(value) => {
                    let kept = old.filter(|_| patch.keep_expiry).map(|old| old.expiry);
                    let attributes = Attributes {
                        flags: old.map_or(0, |old| old.flags),
                        expiry: kept.unwrap_or(expiry),
                        ..Attributes::default()
                    };
                    (entry.put(&value, attributes, None)).inspect(|_| entry.note(Stat::CmdSet))?
                }
            };
            let counters = mutated.counters;
            Ok(Ok(Patched { change, counters }))
        })
    }
}
