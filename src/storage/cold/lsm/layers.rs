//! A tree at one moment: layers of tables, in which a newer layer hides the keys of older ones.

use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;

use lsm_tree::table::filter::standard_bloom;

use super::folder::Folder;
use super::table::{Entry, TableEntries, TableFile};
use crate::storage::cold::error::{ColdError, Result};
use crate::storage::cold::tree::{
    Bytes, Entries, KeyRange, LARGEST_SMALL_READ, Room, Snapshot, Walk,
};

/// A table from some key on. What comes before has been merged into an older layer.
#[derive(Clone)]
pub struct Part {
    pub file: Arc<TableFile>,
    pub start: Bytes,
}

#[derive(Clone, Default)]
pub struct Layer {
    /// In order, and with no overlap.
    pub parts: Vec<Part>,
    /// It is being merged into the nearest older layer that is not.
    pub is_sinking: bool,
}

impl Layer {
    pub fn of(parts: Vec<Part>) -> Layer {
        Layer {
            parts,
            is_sinking: false,
        }
    }

    /// The position of the first part that does not end before `key`.
    pub fn position(&self, key: &[u8]) -> usize {
        self.parts
            .partition_point(|part| *part.file.last_key < *key)
    }

    fn part_for(&self, key: &[u8]) -> Option<&Part> {
        let part = self.parts.get(self.position(key));
        part.filter(|part| *part.start <= *key)
    }

    pub fn entry_bytes(&self) -> u64 {
        self.parts.iter().map(|part| part.file.entry_bytes).sum()
    }

    /// Tables are opened only when they are reached.
    fn range(&self, start: &[u8], end: Option<&[u8]>, walk: Walk) -> TableEntries {
        let parts = self.parts[self.position(start)..].iter();
        let parts = parts.take_while(|part| end.is_none_or(|end| *part.start < *end));
        let mut parts: Vec<_> = parts.cloned().collect();
        if walk == Walk::Backwards {
            parts.reverse();
        }
        let start = Bytes::from(start);
        let end = end.map_or(Bound::Unbounded, |end| Bound::Excluded(end.into()));
        let read = move |part: Part| {
            part.file
                .range(part.start.max(start.clone()), end.clone(), walk)
        };
        Box::new(parts.into_iter().flat_map(read))
    }
}

#[derive(Clone)]
pub struct Layers {
    pub folder: Arc<Folder>,
    /// Oldest first.
    pub layers: Vec<Layer>,
    /// How many bytes of entries merging all the layers would free.
    pub garbage: u64,
}

impl Layers {
    /// Waits for room to rewrite the tree's largest entry, if that is large.
    pub fn room_to_rewrite(&self) -> Option<Room> {
        self.room_for(self.layers.iter().flat_map(|layer| &layer.parts))
    }

    fn room_for<'a>(&self, parts: impl Iterator<Item = &'a Part>) -> Option<Room> {
        let largest = parts.map(|part| part.file.largest_entry).max()?;
        let gate = &self.folder.caches.large_reads;
        (largest > LARGEST_SMALL_READ as u64).then(|| Box::new(gate.enter(largest)) as Room)
    }

    pub fn empty(folder: Arc<Folder>) -> Layers {
        Layers {
            folder,
            layers: Vec::new(),
            garbage: 0,
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &TableFile> {
        self.layers
            .iter()
            .flat_map(|layer| &layer.parts)
            .map(|part| &*part.file)
    }

    /// Removes the layers that are empty, unless others are sinking into them.
    pub fn tidy(&mut self) {
        self.layers
            .retain(|layer| !(layer.is_sinking && layer.parts.is_empty()));
        for at in (0..self.layers.len()).rev() {
            let is_filling = self
                .layers
                .get(at + 1)
                .is_some_and(|above| above.is_sinking);
            if self.layers[at].parts.is_empty() && !is_filling {
                self.layers.remove(at);
            }
        }
        if self.layers.len() <= 1 {
            self.garbage = 0;
        }
    }
}

impl Snapshot for Layers {
    fn path(&self) -> &Path {
        &self.folder.path
    }

    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        let hash = standard_bloom::Builder::get_hash(key);
        for layer in self.layers.iter().rev() {
            if let Some(part) = layer.part_for(key)
                && let Some(entry) = part.file.get(key, hash)?
            {
                return Ok(entry.value);
            }
        }
        Ok(None)
    }

    fn room_to_get(&self, key: &[u8]) -> Option<Room> {
        self.room_for(self.layers.iter().filter_map(|layer| layer.part_for(key)))
    }

    fn range(&self, range: KeyRange, walk: Walk) -> Entries {
        let layers = if range.is_empty() {
            &[]
        } else {
            &self.layers[..]
        };
        let mut merged = Merged::new(layers, &range.start, Some(&range.end), walk);
        let entries = std::iter::from_fn(move || merged.pop().transpose());
        Box::new(entries.filter_map(|entry| match entry {
            Ok(Entry { key, value }) => Some(Ok((key, value?))),
            Err(error) => Some(Err(error)),
        }))
    }
}

/// The newest entry for each key in some layers, deletes included.
pub struct Merged {
    /// Newest first, each with its next entry once that has been read.
    sources: Vec<(TableEntries, Option<Entry>)>,
    walk: Walk,
    /// It is repeated, since going on past damage would uncover older entries.
    failure: Option<ColdError>,
    /// Of the entries that were given out or hidden.
    pub bytes_passed: u64,
}

impl Merged {
    pub fn new(layers: &[Layer], start: &[u8], end: Option<&[u8]>, walk: Walk) -> Merged {
        let source = |layer: &Layer| (layer.range(start, end, walk), None);
        Merged {
            sources: layers.iter().rev().map(source).collect(),
            walk,
            failure: None,
            bytes_passed: 0,
        }
    }

    pub fn peek(&mut self) -> Result<Option<&Entry>> {
        self.sources.retain_mut(|(entries, head)| {
            if head.is_none() && self.failure.is_none() {
                match entries.next().transpose() {
                    Ok(entry) => *head = entry,
                    Err(error) => self.failure = Some(error),
                }
            }
            head.is_some()
        });
        if let Some(error) = &self.failure {
            return Err(error.clone());
        }
        // Of equal keys, this gives the first.
        let heads = self.sources.iter().filter_map(|(_, head)| head.as_ref());
        Ok(heads.min_by(|a, b| match self.walk {
            Walk::Forwards | Walk::Once => a.key.cmp(&b.key),
            Walk::Backwards => b.key.cmp(&a.key),
        }))
    }

    pub fn pop(&mut self) -> Result<Option<Entry>> {
        let Some(next) = self.peek()?.cloned() else {
            return Ok(None);
        };
        for (_, head) in &mut self.sources {
            if let Some(passed) = head.take_if(|head| head.key == next.key) {
                self.bytes_passed += passed.bytes();
            }
        }
        Ok(Some(next))
    }
}
