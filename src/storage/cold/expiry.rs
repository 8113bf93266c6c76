//! Finds expired items without reading the others.
//!
//! A tree entry in which something expires has exactly one note, which sorts by the first such
//! time. The checkpoint that replaces the entry replaces its note.

use super::changes::Keys;
use super::error::{InFile, Result};
use super::layout::{EXPIRIES, Place, RunId, expiry_key, split_expiry_key};
use super::run::{Run, Values, below, slots};
use super::tree::{Ingestion, Snapshot, Walk};
use crate::model::Expiry;

/// The notes that one checkpoint adds and removes.
#[derive(Default)]
pub struct ExpiryChanges {
    /// In the order written, so their indexes sort as they do.
    tree_keys: Keys,
    /// The time, the index of the tree key, and whether the note is added.
    notes: Vec<(Expiry, u32, bool)>,
}

impl ExpiryChanges {
    /// Tree keys must ascend.
    pub fn note(&mut self, tree_key: &[u8], old: Expiry, new: Expiry) {
        if old != new {
            let index = self.tree_keys.push(tree_key);
            let notes = [(old, index, false), (new, index, true)].into_iter();
            self.notes
                .extend(notes.filter(|note| note.0 != Expiry::NEVER));
        }
    }

    /// Takes the first expiry in `before`, and returns the first once these changes are made.
    pub fn write(
        mut self,
        before: &dyn Snapshot,
        ingestion: &mut dyn Ingestion,
        first: Expiry,
    ) -> Result<Expiry> {
        if self.notes.is_empty() {
            return Ok(first);
        }
        self.notes.sort_unstable();
        let key = |&(time, index, _): &(_, _, bool)| expiry_key(time, self.tree_keys.get(index));
        for note in &self.notes {
            match note.2 {
                true => ingestion.write(&key(note), Some(&[]), None)?,
                false => ingestion.write(&key(note), None, Some(0))?,
            }
        }
        let first_added = self.notes.iter().find(|note| note.2);
        let first_added = first_added.map_or(Expiry::NEVER, |note| note.0);
        let mut removed = self.notes.iter().filter(|note| !note.2).map(key);
        let earlier = expiry_key(first, &[])..expiry_key(first_added, &[]);
        for entry in before.range(earlier, Walk::Forwards) {
            let (note, _) = entry?;
            if removed.next().is_none_or(|removed| *removed != *note) {
                return Ok(split_expiry_key(&note).in_file(before.path())?.0);
            }
        }
        Ok(first_added)
    }
}

/// How far a search of one store for expired items has got.
#[derive(Default)]
pub struct ExpiryCursor {
    /// The note to go on from, and the slot if it is a run's. It is empty before the first.
    note: Vec<u8>,
    slot: u8,
    /// The store's version when the search began.
    version: u64,
    /// When the first of the events that were passed over in runs expires.
    passed_over: Expiry,
    has_caught_up: bool,
}

impl ExpiryCursor {
    /// `first` is the first expiry in the store at `version`.
    pub(super) fn advance(
        &mut self,
        snapshot: &dyn Snapshot,
        (version, first): (u64, Expiry),
        now: u32,
        limit: usize,
    ) -> Result<Vec<Box<[u8]>>> {
        let may_have_missed = self.version != version || self.passed_over.has_passed(now);
        if self.note.is_empty() || (self.has_caught_up && may_have_missed) {
            *self = ExpiryCursor {
                note: expiry_key(first, &[]),
                version,
                ..ExpiryCursor::default()
            };
        }
        let (path, mut keys) = (snapshot.path(), Vec::new());
        let (mut run, mut passed_over) = (Run::default(), self.passed_over);
        // The cursor moves only on success, so that an error skips nothing.
        let mut position = (self.note.clone(), self.slot);
        let end = now
            .checked_add(1)
            .map_or(vec![EXPIRIES + 1], |end| expiry_key(Expiry(end), &[]));
        'notes: for entry in snapshot.range(self.note.clone()..end, Walk::Forwards) {
            if keys.len() == limit {
                break;
            }
            let (note, _) = entry?;
            let (_, tree_key) = split_expiry_key(&note).in_file(path)?;
            let event_key = |id: RunId, slot| {
                let mut key = Vec::new();
                id.put_event_key(slot, &mut key);
                key.into()
            };
            match Place::of(tree_key).in_file(path)? {
                Place::Item(key) => keys.push(key.into()),
                Place::Apart(id, slot) => keys.push(event_key(id, slot)),
                Place::Run(id) => {
                    let stored = snapshot.get(tree_key)?.in_file(path)?;
                    run.decode(&stored, Values::NotWanted).in_file(path)?;
                    let done = if *note == *self.note {
                        below(self.slot)
                    } else {
                        0
                    };
                    for slot in slots(run.present & !done) {
                        let expiry = run.attributes(slot).expiry;
                        if !expiry.has_passed(now) {
                            passed_over = passed_over.min(expiry);
                        } else if keys.len() < limit {
                            keys.push(event_key(id, slot));
                        } else {
                            position = (note.to_vec(), slot);
                            break 'notes;
                        }
                    }
                }
            }
            position = ([&note[..], &[0]].concat(), 0);
        }
        (self.note, self.slot) = position;
        self.passed_over = passed_over;
        self.has_caught_up = keys.len() < limit;
        Ok(keys)
    }
}
