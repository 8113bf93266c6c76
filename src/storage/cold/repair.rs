//! Checks and repairs a store that is not open.
//!
//! The tree saves every entry that can be read. What was lost may have been described by other
//! entries, so these are then made to agree with what is left.

use std::collections::BTreeMap;

use super::error::{ColdError, InFile, Result};
use super::item;
use super::layout::{self, COUNTERS, EVENTS, EXPIRIES, INDEXES, Place, RunId};
use super::lsm::{LsmTrees, Repair};
use super::run::{self, Run, Values};
use super::summary::{self, Summary, TellingDigits};
use super::tree::{Bytes, Snapshot, Tree, Trees, Walk};
use crate::model::Expiry;

/// How many corrections are held in memory before they are written.
const MAX_PENDING: usize = 10_000;

/// Reads every byte of the store, changes nothing, and returns what is wrong with each file.
pub fn check(trees: &LsmTrees, name: &str) -> Vec<ColdError> {
    trees.check(name)
}

/// The store's summary and its size on the disk. It changes nothing.
pub fn peek(trees: &LsmTrees, name: &str) -> Result<(Summary, u64)> {
    let (snapshot, bytes) = trees.peek(name)?;
    Ok((summary::read(&snapshot)?.0, bytes))
}

/// Replaces damaged files with what can be read from them, and keeps the originals. If anything
/// is lost, all index entries are removed and the summary says to rebuild them and the counts.
pub fn repair(trees: &LsmTrees, name: &str) -> Result<Repair> {
    // The mark is published with the salvaged files, so no crash can leave a loss unmarked.
    let repair = trees.salvage(name, |snapshot, ingestion| {
        let (mut summary, _) = summary::read(snapshot)?;
        summary.needs_recount = true;
        summary.complete_indexes.clear();
        summary::write(ingestion, &summary, Expiry::PAST, TellingDigits(None))
    })?;
    let tree = trees.open(name)?;
    let (mut summary, _) = summary::read(&*tree.snapshot())?;
    if summary.needs_recount {
        correct(&*tree, match_runs_to_events_apart)?;
        correct(&*tree, remove_outdated_entries)?;
        let next_expiry = correct(&*tree, add_expiry_notes)?;
        summary.complete_indexes.clear();
        let mut ingestion = tree.ingest();
        summary::write(&mut *ingestion, &summary, next_expiry, TellingDigits(None))?;
        ingestion.commit()?;
    }
    Ok(repair)
}

struct Corrections<'a> {
    tree: &'a dyn Tree,
    pending: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
}

impl Corrections<'_> {
    fn set(&mut self, key: &[u8], value: Option<Vec<u8>>) -> Result<()> {
        self.pending.insert(key.into(), value);
        if self.pending.len() == MAX_PENDING {
            self.write()?;
        }
        Ok(())
    }

    fn write(&mut self) -> Result<()> {
        let mut ingestion = self.tree.ingest();
        for (key, value) in std::mem::take(&mut self.pending) {
            ingestion.write(&key, value.as_deref(), Some(0))?;
        }
        ingestion.commit()?;
        while self.tree.is_behind() && self.tree.merge_step()? {}
        Ok(())
    }
}

fn correct<T>(
    tree: &dyn Tree,
    pass: fn(&dyn Snapshot, &mut Corrections) -> Result<T>,
) -> Result<T> {
    let pending = BTreeMap::new();
    let mut corrections = Corrections { tree, pending };
    let outcome = pass(&*tree.snapshot(), &mut corrections)?;
    corrections.write()?;
    Ok(outcome)
}

/// Makes each run list exactly the events that are stored apart from it.
fn match_runs_to_events_apart(
    snapshot: &dyn Snapshot,
    corrections: &mut Corrections,
) -> Result<()> {
    let mut last_run = None;
    for entry in snapshot.range(layout::sections(EVENTS, EVENTS), Walk::Once) {
        let (tree_key, stored) = entry?;
        let id = match Place::of(&tree_key).in_file(snapshot.path())? {
            Place::Apart(id, _) => id,
            Place::Run(id) if decode(snapshot, &stored, Values::NotWanted)?.apart != 0 => id,
            Place::Run(_) | Place::Item(_) => continue,
        };
        if last_run.replace(id.key()) != Some(id.key()) {
            match_run(snapshot, id, corrections)?;
        }
    }
    Ok(())
}

fn match_run(snapshot: &dyn Snapshot, id: RunId, corrections: &mut Corrections) -> Result<()> {
    let old = match snapshot.get(&id.key())? {
        Some(stored) => decode(snapshot, &stored, Values::Wanted)?,
        None => Run::default(),
    };
    let mut new = Run::default();
    for entry in snapshot.range(id.apart_key(0).to_vec()..id.key().to_vec(), Walk::Forwards) {
        let (tree_key, stored) = entry?;
        let slot = tree_key[tree_key.len() - 1];
        let cas = item::decode(&[], &stored)
            .in_file(snapshot.path())?
            .attributes
            .cas;
        // Where a loss has left two versions of an event, the later one stays.
        if old.present & (1 << slot) != 0 && old.attributes(slot).cas > cas {
            corrections.set(&tree_key, None)?;
        } else {
            new.apart |= 1 << slot;
        }
    }
    if new.apart == old.apart {
        return Ok(());
    }
    new.push_from(&old, !new.apart);
    let mut encoded = Vec::new();
    new.encode(&mut run::compressor(), &mut encoded);
    corrections.set(&id.key(), (!new.is_empty()).then_some(encoded))
}

/// Removes all index entries, and the expiry notes that are no longer true.
fn remove_outdated_entries(snapshot: &dyn Snapshot, corrections: &mut Corrections) -> Result<()> {
    for entry in snapshot.range(layout::sections(EXPIRIES, INDEXES), Walk::Once) {
        let (key, value) = entry?;
        // Only a view's entries have values, and nothing could rebuild those of its kept rows.
        if key[0] == INDEXES && !value.is_empty() {
            continue;
        }
        if key[0] == EXPIRIES {
            let (time, tree_key) = layout::split_expiry_key(&key).in_file(snapshot.path())?;
            if let Some(stored) = snapshot.get(tree_key)?
                && first_expiry(snapshot, tree_key, &stored)? == time
            {
                continue;
            }
        }
        corrections.set(&key, None)?;
    }
    Ok(())
}

/// Returns the first expiry of all.
fn add_expiry_notes(snapshot: &dyn Snapshot, corrections: &mut Corrections) -> Result<Expiry> {
    let mut first = Expiry::NEVER;
    for entry in snapshot.range(layout::sections(COUNTERS, EVENTS), Walk::Once) {
        let (tree_key, stored) = entry?;
        let time = first_expiry(snapshot, &tree_key, &stored)?;
        let note = layout::expiry_key(time, &tree_key);
        if time != Expiry::NEVER && snapshot.get(&note)?.is_none() {
            corrections.set(&note, Some(Vec::new()))?;
        }
        first = first.min(time);
    }
    Ok(first)
}

fn first_expiry(snapshot: &dyn Snapshot, tree_key: &[u8], stored: &Bytes) -> Result<Expiry> {
    match Place::of(tree_key).in_file(snapshot.path())? {
        Place::Run(_) => Ok(decode(snapshot, stored, Values::NotWanted)?.first_expiry()),
        Place::Item(_) | Place::Apart(..) => item::expiry(stored).in_file(snapshot.path()),
    }
}

fn decode(snapshot: &dyn Snapshot, stored: &[u8], values: Values) -> Result<Run> {
    let mut run = Run::default();
    run.decode(stored, values).in_file(snapshot.path())?;
    Ok(run)
}
