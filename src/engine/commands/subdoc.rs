//! Reading and changing parts of a JSON document, atomically.
//!
//! Each spec takes a pass over the document. So a large one is copied under the partition's lock,
//! and worked on outside it.

use super::handle::Handle;
use crate::engine::commit::Entry;
use crate::engine::reserve::{Exhausted, Grant, Reserve};
use crate::engine::stats::Stat;
use crate::engine::subdoc::{
    self, Draft, Edited, Failure, MAX_LOCKED_WORK, Mutated, Operation, Patch, PatchError, Patched,
    Presence,
};
use crate::model::{Attempt, Attributes, Expiry, Halt, Key, Refusal, Ticket};
use crate::storage::memory::Item;

type PatchOutcome = Attempt<Result<Patched, PatchError>>;

impl Handle {
    /// Lends an item's value and attributes to `read`, with the CAS to report. `is_parsed` says
    /// whether `read` looks inside the value, which takes far longer than copying it.
    pub fn read_document(
        &mut self,
        key: Key,
        is_parsed: bool,
        mut read: impl FnMut(&[u8], Attributes) -> Attempt<()>,
    ) -> Attempt<Result<(), Exhausted>> {
        let is_done = self.update(key, |entry| {
            let (value, attributes) = readable(entry)?;
            match is_parsed && value.len() > MAX_LOCKED_WORK {
                true => Ok(false),
                false => read(value, attributes).map(|()| true),
            }
        })?;
        if !is_done {
            let mut grant = self.engine.reserve().empty_grant();
            let copied = self.update(key, |entry| {
                let (value, attributes) = readable(entry)?;
                Ok(grant
                    .resize(value.len())
                    .map(|()| (value.to_vec(), attributes)))
            })?;
            match copied {
                Ok((value, attributes)) => read(&value, attributes)?,
                Err(exhausted) => return Ok(Err(exhausted)),
            }
        }
        self.note(Stat::GetHits);
        Ok(Ok(()))
    }

    pub fn patch(&mut self, key: Key, patch: Patch) -> PatchOutcome {
        let patcher = Patcher {
            patch,
            expiry: self.expiry(patch.ttl)?,
            max_value: self.max_value,
        };
        let if_small = self.update(key, |entry| {
            let value = patcher.target(entry)?.map(Item::value);
            if Draft::size(value, patch.specs) > MAX_LOCKED_WORK {
                return Ok(None);
            }
            let mutated = subdoc::mutate(value, patch.specs);
            patcher.commit(entry, &mutated).map(Some)
        })?;
        if_small.map_or_else(|| self.patch_large(key, &patcher), Ok)
    }

    /// If another client changes the item meanwhile, the work is done again under the lock, so
    /// that a busy item cannot hold this client off for ever.
    fn patch_large(&mut self, key: Key, patcher: &Patcher) -> PatchOutcome {
        // The thread that applies small entries also sends every group's heartbeats.
        if self.caller.given_stamp.is_some() && !self.may_wait() {
            return Err(Halt::Waits(Ticket::Disk));
        }
        // A committed command cannot be refused for what one node lacks.
        let mut grant = match self.caller.given_stamp {
            Some(_) => Reserve::new(usize::MAX).empty_grant(),
            None => self.engine.reserve().empty_grant(),
        };
        let copied =
            self.update(key, |entry| {
                let item = patcher.target(entry)?;
                Ok(charged_draft(item, &patcher.patch, &mut grant)
                    .map(|draft| (draft, identity(item))))
            })?;
        let (mut mutated, mut base) = match copied {
            Ok((draft, base)) => (Some(draft.finish()), base),
            Err(error) => return Ok(Err(error)),
        };
        self.update(key, |entry| {
            let item = patcher.target(entry)?;
            let current = identity(item);
            // An outdated copy is freed before the next is made, since the grant covers only one.
            let result = match mutated.take().filter(|_| current == base) {
                Some(result) => result,
                None => match charged_draft(item, &patcher.patch, &mut grant) {
                    Ok(draft) => draft.finish(),
                    Err(error) => return Ok(Err(error)),
                },
            };
            base = current;
            patcher.commit(entry, mutated.insert(result))
        })
    }
}

/// A patch, with what its steps need to know from outside the partition's lock.
struct Patcher<'a> {
    patch: Patch<'a>,
    expiry: Expiry,
    max_value: usize,
}

impl Patcher<'_> {
    /// The item to change, or `None` if one is to be created.
    fn target<'e>(&self, entry: &'e mut Entry) -> Result<Option<&'e Item>, Refusal> {
        let Patch {
            specs,
            presence,
            if_cas,
            ..
        } = self.patch;
        let removes = specs
            .iter()
            .any(|spec| spec.operation == Operation::RemoveWhole);
        let may_create = presence != Presence::Required && if_cas.is_none() && !removes;
        match entry.item_with_cas(if_cas) {
            Err(Refusal::NotFound) if may_create => Ok(None),
            Ok(_) if presence == Presence::Forbidden => Err(Refusal::Exists),
            found => Ok(Some(found?)),
        }
    }

    fn commit(&self, entry: &mut Entry, mutated: &Result<Mutated, Failure>) -> PatchOutcome {
        let mutated = match mutated {
            Ok(mutated) => mutated,
            Err(failure) => return Ok(Err(PatchError::Spec(*failure))),
        };
        let change = match &mutated.document {
            Edited::Removed => entry.remove()?,
            Edited::To(value) if value.len() > self.max_value => {
                entry.note(Stat::StoreTooLarge);
                return Err(Refusal::TooLarge.into());
            }
            Edited::To(value) => {
                let old = entry.item().map(|item| item.attributes());
                let kept = old.filter(|_| self.patch.keep_expiry).map(|old| old.expiry);
                let attributes = Attributes {
                    flags: old.map_or(0, |old| old.flags),
                    expiry: kept.unwrap_or(self.expiry),
                    ..Attributes::default()
                };
                (entry.put(value, attributes, None)).inspect(|_| entry.note(Stat::CmdSet))?
            }
        };
        let counters = mutated.counters.clone();
        Ok(Ok(Patched { change, counters }))
    }
}

/// The item's value, and its attributes with the CAS to report.
fn readable<'e>(entry: &'e mut Entry) -> Result<(&'e [u8], Attributes), Refusal> {
    if entry.item().is_none() {
        entry.note_miss(Stat::GetMisses);
    }
    let now = entry.now();
    let (item, cas) = entry.readable().ok_or(Refusal::NotFound)?;
    item.note_read(now);
    Ok((
        item.value(),
        Attributes {
            cas,
            ..item.attributes()
        },
    ))
}

fn charged_draft<'a>(
    item: Option<&Item>,
    patch: &Patch<'a>,
    grant: &mut Grant,
) -> Result<Draft<'a>, PatchError> {
    let value = item.map(Item::value);
    (grant.resize(Draft::size(value, patch.specs))).map_err(PatchError::NoRoom)?;
    Ok(Draft::new(value, patch.specs))
}

/// Tells versions of an item apart. The CAS alone would not, since a meta client can choose it.
fn identity(item: Option<&Item>) -> Option<(u64, u32)> {
    item.map(|item| (item.cas(), crc32fast::hash(item.value())))
}
