//! Secondary indexes: ordered sets of entries that change together with the items.
//!
//! An entry is what the index's [`Extractor`] makes of an item, then the item's key, then that
//! key's length in one byte. Entries change only under the item's partition lock, so a reader that
//! starts after a write was answered sees it.
//!
//! An index has three layers: the recent changes, those that a checkpoint is storing, and the cold
//! files. They are frozen at the same moment as the items, so the files always describe themselves.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use smallvec::SmallVec;

use super::delta::{Delta, Mark, footprint};
use super::watch::{Journal, Watch};
use crate::engine::memory::Memory;
use crate::storage::cold::ColdError;

/// Above every entry.
const END: [u8; 8] = [u8::MAX; 8];
const COUNTED_AT_ONCE: usize = 1024;

pub trait Extractor: Send + Sync {
    /// The sort keys under which an item is indexed. The same item must always give the same, in
    /// every release: entries are stored, and are found again by working them out again.
    fn sort_keys(&self, key: &[u8], value: &[u8]) -> SortKeys;

    /// Whether an item's sort keys are sure to be the same for both values.
    fn is_indifferent(&self, old: &[u8], new: &[u8]) -> bool;
}

/// Most items have one short sort key, which then takes no allocation.
pub type SortKeys = SmallVec<[SmallVec<[u8; 64]>; 1]>;
type Entries = SmallVec<[IndexEntry; 1]>;

pub type IndexEntry = Box<[u8]>;

/// Reads a piece of an index from the cold files, as [`Delta::piece`] does from memory.
pub type ReadCold<'a> =
    &'a dyn Fn(&Range<Vec<u8>>, bool, usize) -> Result<Vec<IndexEntry>, ColdError>;

pub struct Index {
    pub(in crate::engine) id: u64,
    pub name: String,
    /// What the extractor is made from.
    pub definition: String,
    /// Until it has one, writes leave it alone.
    pub(in crate::engine) extractor: OnceLock<Box<dyn Extractor>>,
    pub(in crate::engine) is_logged: AtomicBool,
    pub(in crate::engine) is_ready: AtomicBool,
    /// Whether it has layers under its recent changes.
    has_disk: bool,
    layers: RwLock<Layers>,
}

#[derive(Default)]
struct Layers {
    recent: Delta,
    frozen: Option<Arc<Delta>>,
    /// Grows whenever entries move between layers.
    version: u64,
    /// Every item has its entries, so an entry that is added was absent, and the reverse.
    is_filled: bool,
    /// How many entries there are below `counted_to`.
    count: u64,
    counted_to: Vec<u8>,
    journal: Journal,
}

/// What a checkpoint has to store of one index.
pub struct FrozenIndex {
    pub index: Arc<Index>,
    pub changes: Arc<Delta>,
    /// `None` if it is still being built.
    pub entry_count: Option<u64>,
}

/// What one write does to one index.
#[derive(Default)]
pub(super) struct Change {
    still_exists: bool,
    removed: Entries,
    added: Entries,
}

impl Layers {
    fn footprint(&self) -> usize {
        self.recent.footprint() + self.frozen.as_ref().map_or(0, |frozen| frozen.footprint())
    }

    /// Newest first.
    fn pieces(&self, span: &Range<Vec<u8>>, backwards: bool, count: usize) -> Vec<Piece> {
        let deltas = [Some(&self.recent), self.frozen.as_deref()]
            .into_iter()
            .flatten();
        deltas
            .map(|delta| delta.piece(span, backwards, count))
            .collect()
    }
}

type Piece = Vec<(Box<[u8]>, bool)>;

impl Index {
    pub(in crate::engine) fn new(id: u64, name: &str, definition: &str, has_disk: bool) -> Index {
        Index {
            id,
            name: name.to_owned(),
            definition: definition.to_owned(),
            extractor: OnceLock::new(),
            is_logged: false.into(),
            is_ready: false.into(),
            has_disk,
            layers: RwLock::default(),
        }
    }

    /// For one whose entries are all in the cold files.
    pub(in crate::engine) fn resume(&self, extractor: Box<dyn Extractor>, count: u64) {
        let mut layers = self.layers.write();
        (layers.is_filled, layers.count, layers.counted_to) = (true, count, END.into());
        self.extractor.get_or_init(|| extractor);
    }

    /// It is built, and has not been dropped.
    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Relaxed)
    }

    pub fn entry_count(&self) -> usize {
        self.layers.read().count as usize
    }

    /// The memory that it takes.
    pub fn footprint(&self) -> usize {
        self.layers.read().footprint()
    }

    pub fn watch(&self) -> Watch {
        self.layers.write().journal.watch()
    }

    /// Takes some entries off one end of `span`, about `count`, and returns their items' keys. None
    /// means that the span has no more.
    pub(in crate::engine) fn take(
        &self,
        span: &mut Range<Vec<u8>>,
        (backwards, count): (bool, usize),
        read_cold: ReadCold,
    ) -> Result<Vec<Vec<u8>>, ColdError> {
        while span.start < span.end {
            // Memory first: whatever leaves it meanwhile is in the cold files by then.
            let pieces = self.layers.read().pieces(span, backwards, count);
            let stored = read_cold(span, backwards, count)?;
            let entries = merge(pieces, stored, span, (backwards, count));
            if !entries.is_empty() {
                return Ok(entries.iter().map(|entry| key_of(entry).to_vec()).collect());
            }
        }
        Ok(Vec::new())
    }

    /// Once every item has been added: counts some more entries, and returns whether any are left.
    /// Writes keep the count true for the part that is done.
    pub(in crate::engine) fn count_some(&self, read_cold: ReadCold) -> Result<bool, ColdError> {
        let (mut span, version) = {
            let layers = &mut *self.layers.write();
            layers.is_filled = true;
            (layers.counted_to.clone()..END.into(), layers.version)
        };
        let stored = read_cold(&span, false, COUNTED_AT_ONCE)?;
        let layers = &mut *self.layers.write();
        if layers.version == version {
            let pieces = layers.pieces(&span, false, COUNTED_AT_ONCE);
            layers.count += merge(pieces, stored, &mut span, (false, COUNTED_AT_ONCE)).len() as u64;
            layers.counted_to = span.start;
        }
        Ok(layers.counted_to != END)
    }

    /// For an item whose value goes from `old` to `new`.
    pub(super) fn plan(&self, key: &[u8], old: Option<&[u8]>, new: Option<&[u8]>) -> Change {
        let Some(extractor) = self.extractor.get() else {
            return Change::default();
        };
        if self.is_ready() && (old.zip(new)).is_some_and(|(a, b)| extractor.is_indifferent(a, b)) {
            return Change::default();
        }
        let entries = |value: Option<&[u8]>| {
            let sort_keys = value.map_or_else(SortKeys::new, |it| extractor.sort_keys(key, it));
            let entry = |sort_key: &[u8]| [sort_key, key, &[key.len() as u8]].concat().into();
            let mut entries = Entries::from_iter(sort_keys.iter().map(|it| entry(it)));
            entries.sort_unstable();
            entries.dedup();
            entries
        };
        let (removed, added) = (entries(old), entries(new));
        // While the index is being built, the old entries may not be there.
        match removed == added && self.is_ready() {
            true => Change::default(),
            false => Change {
                still_exists: new.is_some(),
                removed,
                added,
            },
        }
    }

    /// Returns the footprint before and after.
    pub(super) fn apply(&self, change: Change) -> (usize, usize) {
        if change.removed.is_empty() && change.added.is_empty() {
            return (0, 0);
        }
        let layers = &mut *self.layers.write();
        let (before, is_exact) = (layers.footprint(), layers.is_filled);
        if let Some(entry) = change.removed.first() {
            layers.journal.note(key_of(entry), change.still_exists);
        }
        for entry in change.removed {
            layers.count -= u64::from(*entry < *layers.counted_to);
            match self.has_disk {
                true => layers.recent.mark(
                    entry,
                    Mark {
                        is_present: false,
                        is_exact,
                    },
                ),
                false => layers.recent.forget(&entry),
            }
        }
        for entry in change.added {
            layers.count += u64::from(*entry < *layers.counted_to);
            layers.recent.mark(
                entry,
                Mark {
                    is_present: true,
                    is_exact,
                },
            );
        }
        (before, layers.footprint())
    }

    pub(super) fn growth(&self, change: &Change) -> usize {
        let total =
            |entries: &[Box<[u8]>]| entries.iter().map(|entry| footprint(entry)).sum::<usize>();
        match self.has_disk {
            // A removal is a mark too, until a checkpoint has stored it.
            true => total(&change.added) + total(&change.removed),
            false => total(&change.added).saturating_sub(total(&change.removed)),
        }
    }

    /// Begins a checkpoint. If the last one failed, this one takes its changes over.
    pub(in crate::engine) fn freeze(self: &Arc<Index>, memory: &Memory) -> FrozenIndex {
        let layers = &mut *self.layers.write();
        let (before, recent) = (layers.footprint(), std::mem::take(&mut layers.recent));
        match &mut layers.frozen {
            Some(earlier) => Arc::make_mut(earlier).absorb(recent),
            none => *none = Some(Arc::new(recent)),
        }
        memory.adjust(before, layers.footprint());
        layers.version += 1;
        FrozenIndex {
            index: self.clone(),
            changes: layers.frozen.clone().expect("just set"),
            entry_count: self.is_ready().then_some(layers.count),
        }
    }

    /// Ends a checkpoint that has stored the frozen changes.
    pub(in crate::engine) fn thaw(&self, memory: &Memory) {
        let layers = &mut *self.layers.write();
        memory.adjust(
            layers.frozen.take().map_or(0, |frozen| frozen.footprint()),
            0,
        );
        layers.version += 1;
    }

    /// Empties it. Returns how many entries were in memory, and those to be dropped elsewhere.
    pub(in crate::engine) fn clear(&self, memory: &Memory) -> (usize, impl Send + use<>) {
        let layers = &mut *self.layers.write();
        memory.adjust(layers.footprint(), 0);
        (layers.count, layers.version) = (0, layers.version + 1);
        (
            layers.recent.len(),
            (std::mem::take(&mut layers.recent), layers.frozen.take()),
        )
    }
}

/// Joins a piece of each layer, newest first, into the entries that are present. It goes only as far
/// as every layer has been read, and takes that much off `span`.
fn merge(
    mut pieces: Vec<Piece>,
    stored: Vec<Box<[u8]>>,
    span: &mut Range<Vec<u8>>,
    (backwards, count): (bool, usize),
) -> Vec<Box<[u8]>> {
    pieces.push(stored.into_iter().map(|entry| (entry, true)).collect());
    let order = |a: &[u8], b: &[u8]| if backwards { b.cmp(a) } else { a.cmp(b) };
    let cut_short = pieces.iter().filter(|piece| piece.len() == count);
    let last = cut_short
        .map(|piece| &piece[count - 1].0)
        .min_by(|a, b| order(a, b))
        .cloned();
    match &last {
        None => span.start = span.end.clone(),
        Some(last) if backwards => span.end = last.to_vec(),
        Some(last) => span.start = [&last[..], &[0]].concat(),
    }
    let mut marks: Piece = pieces.into_iter().flatten().collect();
    // A stable sort keeps the newest mark of each entry first.
    marks.sort_by(|a, b| order(&a.0, &b.0));
    marks.dedup_by(|later, earlier| later.0 == earlier.0);
    let is_read = |entry: &[u8]| last.as_ref().is_none_or(|last| order(entry, last).is_le());
    let present = marks
        .into_iter()
        .filter(|(entry, is_present)| *is_present && is_read(entry));
    present.map(|(entry, _)| entry).collect()
}

fn key_of(entry: &[u8]) -> &[u8] {
    let (&len, rest) = entry.split_last().expect("an entry ends with a length");
    &rest[rest.len() - usize::from(len)..]
}
