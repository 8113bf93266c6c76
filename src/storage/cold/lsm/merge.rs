//! Which layers to merge, and one step of merging them.
//!
//! Layers that are chosen sink into the layer beneath them from their lowest key up, a few tables
//! at a step. Each step is published, so it frees its inputs and survives a restart. Tables beneath
//! that no sinking key falls in are left alone. Newer layers can sink while an older merge is still
//! under way, and go first.

use std::cmp::Ordering;
use std::ops::{Bound, Range};

use super::layers::{Layer, Layers, Merged, Part};
use super::output::Output;
use super::table::Entry;
use crate::storage::cold::error::Result;
use crate::storage::cold::tree::{KeyRange, Walk};

/// Merging fewer layers is not worth the writing.
const MIN_LAYERS_MERGED: usize = 4;
/// With more, reads suffer, so the newest are merged whatever their sizes.
const MAX_RESTING_LAYERS: usize = 12;
/// A step starts no more work once it has read this many tables' worth.
const STEP_TABLES: u64 = 2;
/// The spare room that merging needs, in tables: what one step writes, and a partly merged table in
/// each sinking layer.
pub const SPARE_TABLES: u64 = 2 * STEP_TABLES + MAX_RESTING_LAYERS as u64;
/// Everything is merged once one part in this many is garbage.
const GARBAGE_SHARE: u64 = 5;
/// With under a quarter of the disk free, this share is enough.
const GARBAGE_SHARE_WHEN_SHORT_OF_ROOM: u64 = 50;
/// So is this share of the free space, which deletes from runs would otherwise use up.
const GARBAGE_SHARE_OF_FREE_SPACE: u64 = 4;

/// Whether the tree's garbage is worth a merge of everything. `bytes` is the size of its entries.
fn has_much_garbage(tree: &Layers, bytes: u64) -> bool {
    let is_short_of_room = |disk: rustix::fs::StatVfs| {
        let free = disk.f_bavail * disk.f_frsize;
        let is_a_share = tree.garbage > bytes / GARBAGE_SHARE_WHEN_SHORT_OF_ROOM;
        let most = (free / GARBAGE_SHARE_OF_FREE_SPACE).max(tree.folder.table_bytes);
        disk.f_bavail < disk.f_blocks / 4 && (is_a_share || tree.garbage > most)
    };
    tree.garbage > bytes / GARBAGE_SHARE
        || tree.garbage > 0 && rustix::fs::statvfs(&tree.folder.path).is_ok_and(is_short_of_room)
}

/// The layers to work on next: the one that is merged into, and those above it that sink.
pub fn due(tree: &Layers) -> Option<Range<usize>> {
    let layers = &tree.layers;
    let sizes: Vec<_> = layers.iter().map(Layer::entry_bytes).collect();
    let newest_sinking = layers.iter().rposition(|layer| layer.is_sinking);
    if newest_sinking.is_none() && has_much_garbage(tree, sizes.iter().sum()) {
        return Some(0..layers.len());
    }
    // A layer is merged into once those above are as large, so an entry is rewritten about once
    // for each doubling of the tree.
    let resting = newest_sinking.map_or(0, |at| at + 1)..layers.len();
    let candidates = resting.start..(layers.len() + 1).saturating_sub(MIN_LAYERS_MERGED);
    let outgrown = candidates
        .clone()
        .find(|&at| sizes[at + 1..].iter().sum::<u64>() >= sizes[at]);
    let forced = candidates
        .last()
        .filter(|_| resting.len() > MAX_RESTING_LAYERS);
    if let Some(target) = outgrown.or(forced) {
        return Some(target..layers.len());
    }
    let newest = newest_sinking?;
    Some(
        layers[..newest]
            .iter()
            .rposition(|layer| !layer.is_sinking)?..newest + 1,
    )
}

/// Whether nothing in the part is wanted.
pub fn is_discarded(part: &Part, discarded: &[KeyRange]) -> bool {
    let covers = |range: &KeyRange| *range.start <= *part.start && *part.file.last_key < *range.end;
    discarded.iter().any(covers)
}

/// Does one step. Returns the layers that replace `group`, and the bytes of entries that it freed.
pub fn step(
    tree: &Layers,
    group: Range<usize>,
    discarded: &[KeyRange],
) -> Result<(Vec<Layer>, u64)> {
    let mut layers = tree.layers[group.clone()].to_vec();
    let parts = layers.iter().flat_map(|layer| &layer.parts);
    let recency = parts.map(|part| part.file.name.recency).max();
    let (target, sinking) = layers.split_first_mut().expect("a group has layers");
    let mut step = Step {
        sinking: Merged::new(sinking, &[], None, Walk::Once),
        output: Output::new(&tree.folder, recency.unwrap_or_default()),
        table_bytes: tree.folder.table_bytes,
        keeps_deletes: group.start > 0,
        discarded,
        target_bytes_read: 0,
        bytes_written: 0,
    };
    let replaced = step.run(target)?;
    let freed = step.bytes_read() - step.bytes_written;
    target.parts.splice(replaced, step.output.finish()?);

    let rest = step.sinking.peek()?.map(|entry| &entry.key);
    for layer in sinking {
        layer.is_sinking = true;
        layer
            .parts
            .drain(..rest.map_or(layer.parts.len(), |rest| layer.position(rest)));
        if let (Some(part), Some(rest)) = (layer.parts.first_mut(), rest) {
            part.start = rest.max(&part.start).clone();
        }
    }
    Ok((layers, freed))
}

struct Step<'a> {
    sinking: Merged,
    output: Output,
    table_bytes: u64,
    /// A delete is needed while an older layer may have the key.
    keeps_deletes: bool,
    discarded: &'a [KeyRange],
    target_bytes_read: u64,
    bytes_written: u64,
}

impl Step<'_> {
    /// Returns which of the target's parts the output replaces.
    fn run(&mut self, target: &Layer) -> Result<Range<usize>> {
        let Some(first) = self.sinking.peek()? else {
            return Ok(0..0);
        };
        let mut start = target.position(&first.key);
        if start > 0 && self.is_small(&target.parts[start - 1]) {
            start -= 1;
        }
        for (at, part) in target.parts.iter().enumerate().skip(start) {
            self.sink_while(|key| *key < *part.start)?;
            let next = self.sinking.peek()?;
            let is_touched = next.is_some_and(|entry| entry.key <= part.file.last_key);
            let is_done = self.bytes_read() >= STEP_TABLES * self.table_bytes;
            if is_done || !(is_touched || self.is_small(part)) {
                return Ok(start..at);
            }
            self.rewrite(part)?;
        }
        self.sink_while(|_| true)?;
        Ok(start..target.parts.len())
    }

    /// Small tables are joined to their neighbours, so that they do not pile up.
    fn is_small(&self, part: &Part) -> bool {
        part.file.entry_bytes < self.table_bytes / 4
    }

    fn bytes_read(&self) -> u64 {
        self.sinking.bytes_passed + self.target_bytes_read
    }

    /// Writes the whole part, with as many of the sinking entries as the step has room for.
    fn rewrite(&mut self, part: &Part) -> Result<()> {
        let mut is_cut = false;
        for entry in part
            .file
            .clone()
            .range(part.start.clone(), Bound::Unbounded, Walk::Once)
        {
            let entry = entry?;
            self.target_bytes_read += entry.bytes();
            if !is_cut {
                self.sink_while(|key| *key < *entry.key)?;
                match self.sinking.peek()?.map(|next| next.key.cmp(&entry.key)) {
                    Some(Ordering::Equal) if !self.is_full() => {
                        self.sink_one()?;
                        continue;
                    }
                    // The step is full, so the rest of the part stays as old as it was.
                    Some(Ordering::Less | Ordering::Equal) => {
                        self.output.cut(part.file.name.recency)?;
                        is_cut = true;
                    }
                    Some(Ordering::Greater) | None => {}
                }
            }
            self.write(entry)?;
        }
        Ok(())
    }

    fn sink_while(&mut self, is_wanted: impl Fn(&[u8]) -> bool) -> Result<()> {
        while !self.is_full()
            && self
                .sinking
                .peek()?
                .is_some_and(|next| is_wanted(&next.key))
        {
            self.sink_one()?;
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.sinking.bytes_passed >= STEP_TABLES * self.table_bytes
    }

    fn sink_one(&mut self) -> Result<()> {
        self.sinking
            .pop()?
            .map_or(Ok(()), |entry| self.write(entry))
    }

    fn write(&mut self, entry: Entry) -> Result<()> {
        let holds_key = |range: &KeyRange| *range.start <= *entry.key && *entry.key < *range.end;
        if (entry.value.is_none() && !self.keeps_deletes) || self.discarded.iter().any(holds_key) {
            return Ok(());
        }
        self.bytes_written += entry.bytes();
        self.output.push(entry)
    }
}
