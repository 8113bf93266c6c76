//! Reading and changing parts of a JSON document and of its extended attributes, atomically.
//!
//! Each spec takes a pass over the document. So a large one is copied under the partition's lock,
//! and worked on outside it.

use super::handle::Handle;
use crate::engine::commit::Entry;
use crate::engine::reserve::{Exhausted, Grant, Reserve};
use crate::engine::stats::Stat;
use crate::engine::subdoc::{
    Edited, Failure, MAX_LOCKED_WORK, Operation, Patch, PatchError, Patched, Presence, Reading,
    Revised, Revision, revision_size,
};
use crate::model::{
    Attempt, Attributes, Changed, Expiry, Halt, ItemView, Key, Refusal, Stamp, Ticket, xattrs,
};

type PatchOutcome = Attempt<Result<Patched, PatchError>>;

impl Handle {
    /// Lends an item to `read`, with the CAS to report, and tells it the Unix time.
    pub fn read_document(
        &mut self,
        key: Key,
        reading: Reading,
        mut read: impl FnMut(ItemView, u32) -> Attempt<()>,
    ) -> Attempt<Result<(), Exhausted>> {
        let now = self.now();
        let is_done = self.update(key, |entry| {
            let item = readable(entry, reading)?;
            let work = usize::from(reading.parses_value) * item.value.len()
                + usize::from(reading.parses_xattrs) * item.xattrs.len();
            if work <= MAX_LOCKED_WORK {
                read(item, now)?;
            }
            entry.page_in();
            Ok(work <= MAX_LOCKED_WORK)
        })?;
        if !is_done {
            let mut grant = self.engine.reserve().empty_grant();
            let copied = self.update(key, |entry| {
                let item = readable(entry, reading)?;
                let charged = grant.resize(item.value.len() + item.xattrs.len());
                Ok(charged.map(|()| (item.value.to_vec(), item.xattrs.to_vec(), item.attributes)))
            })?;
            let (value, xattrs, attributes) = match copied {
                Ok(copied) => copied,
                Err(exhausted) => return Ok(Err(exhausted)),
            };
            let item = ItemView {
                key: key.bytes(),
                value: &value,
                xattrs: &xattrs,
                attributes,
            };
            read(item, now)?;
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
            let old = patcher.target(entry)?;
            if revision_size(old, &patch) > MAX_LOCKED_WORK {
                return Ok(None);
            }
            let (revision, changed) = (Revision::new(old, &patch), entry.next_change(None));
            (patcher.commit(entry, &revision.finish(changed.stamp), changed)).map(Some)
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
        let (patch, mut ready) = (&patcher.patch, None);
        let can_work_ahead = !patch.names_its_stamp();
        if can_work_ahead {
            let copied = self.update(key, |entry| {
                let old = patcher.target(entry)?;
                Ok(charged_revision(old, patch, &mut grant).map(|it| (it, identity(old))))
            })?;
            match copied {
                Ok((revision, base)) => ready = Some((revision.finish(Stamp::default()), base)),
                Err(error) => return Ok(Err(error)),
            }
        }
        self.update(key, |entry| {
            let changed = entry.next_change(None);
            let old = patcher.target(entry)?;
            let current = identity(old);
            // An outdated copy is freed before the next is made, since the grant covers only one.
            let revised =
                match (ready.take()).filter(|(_, base)| can_work_ahead && *base == current) {
                    Some((revised, _)) => revised,
                    None => match charged_revision(old, patch, &mut grant) {
                        Ok(revision) => revision.finish(changed.stamp),
                        Err(error) => return Ok(Err(error)),
                    },
                };
            patcher.commit(entry, &ready.insert((revised, current)).0, changed)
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
    /// The item or tombstone to change, or `None` if one is to be created.
    fn target<'e>(&self, entry: &'e mut Entry) -> Result<Option<ItemView<'e>>, Refusal> {
        let Patch {
            specs,
            presence,
            tombstones,
            if_cas,
            ..
        } = self.patch;
        let removes = (specs.iter()).any(|spec| spec.operation == Operation::RemoveWhole);
        entry.check_lock(if_cas)?;
        match (entry.item_or_tombstone(tombstones.is_seen), if_cas) {
            (None, None) if presence != Presence::Required && !removes => Ok(None),
            // Couchbase would have kept a tombstone with no attributes and another CAS. A
            // transaction that has lost a race expects to hear of that one.
            (None, Some(_)) if tombstones.is_seen => Err(Refusal::CasMismatch),
            (None, _) => Err(Refusal::NotFound),
            (Some(item), Some(cas)) if cas != item.cas() => Err(Refusal::CasMismatch),
            (Some(_), _) if presence == Presence::Forbidden => Err(Refusal::Exists),
            (Some(item), _) => Ok(Some(item.view())),
        }
    }

    fn commit(
        &self,
        entry: &mut Entry,
        revised: &Result<Revised, Failure>,
        changed: Changed,
    ) -> PatchOutcome {
        let revised = match revised {
            Ok(revised) => revised,
            Err(failure) => return Ok(Err(PatchError::Spec(*failure))),
        };
        let (patch, old) = (&self.patch, self.target(entry)?);
        let (was_on_tombstone, old) = (patch.leaves_tombstone(old), old.map(|it| it.attributes));
        let (value, xattrs) = match &revised.value {
            Edited::To(value) => (&value[..], &revised.xattrs),
            Edited::Removed => (&b""[..], &xattrs::system_part(&revised.xattrs)),
        };
        if value.len() + xattrs.len() > self.max_value {
            entry.note(Stat::StoreTooLarge);
            return Err(Refusal::TooLarge.into());
        }
        let change = if was_on_tombstone || matches!(revised.value, Edited::Removed) {
            entry.bury(xattrs, changed)?
        } else {
            let kept = old.filter(|_| patch.keep_expiry).map(|old| old.expiry);
            let attributes = Attributes {
                flags: patch.flags.or(old.map(|old| old.flags)).unwrap_or(0),
                expiry: kept.unwrap_or(self.expiry),
                ..Attributes::default()
            };
            (entry.put_with_xattrs(value, xattrs, attributes, changed))
                .inspect(|_| entry.note(Stat::CmdSet))?
        };
        Ok(Ok(Patched {
            change,
            counters: revised.counters.clone(),
            was_on_tombstone,
        }))
    }
}

/// The item, with the CAS to report.
fn readable<'e>(entry: &'e mut Entry, reading: Reading) -> Result<ItemView<'e>, Refusal> {
    if entry.item_or_tombstone(reading.sees_tombstones).is_none() {
        entry.note_miss(Stat::GetMisses);
    }
    let (now, reported_cas) = (entry.now(), entry.readable().map(|(_, cas)| cas));
    let item = (entry.item_or_tombstone(reading.sees_tombstones)).ok_or(Refusal::NotFound)?;
    item.note_read(now);
    let mut item = item.view();
    item.attributes.cas = reported_cas.unwrap_or(item.attributes.cas);
    Ok(item)
}

fn charged_revision<'a>(
    old: Option<ItemView>,
    patch: &Patch<'a>,
    grant: &mut Grant,
) -> Result<Revision<'a>, PatchError> {
    // The attributes are copied once more as they are changed.
    let size = revision_size(old, patch) + old.map_or(0, |old| old.xattrs.len());
    grant.resize(size).map_err(PatchError::NoRoom)?;
    Ok(Revision::new(old, patch))
}

/// Tells versions of an item apart. The CAS alone would not, since a meta client can choose it.
fn identity(item: Option<ItemView>) -> Option<(Attributes, [u32; 2])> {
    item.map(|it| (it.attributes, [it.value, it.xattrs].map(crc32fast::hash)))
}
