//! Which of a partition's items the cold files do not hold yet.
//!
//! A checkpoint stores every item exactly as it was at one moment, while writes go on. At that
//! moment the changed items become *frozen*, which touches none of them: each is marked with the
//! parity of the period in which it changed, and only the parity flips. A write to a frozen item
//! first sets that version aside, where the checkpoint will find it.

use super::heap::Heap;
use super::item::{self, Item};
use super::partition::Partition;
use super::table::Position;
use crate::model::Key;

/// A hash in a list that may have twice the room it needs.
const LISTING_FOOTPRINT: usize = 2 * size_of::<u32>();

#[derive(Default)]
pub struct Unstored {
    /// The hashes of the items that have changed in this period. Some may be there twice, or
    /// belong to items that have gone again.
    recent: Vec<u32>,
    frozen: Option<Box<Frozen>>,
    /// Kept here, as each write asks for it.
    frozen_footprint: usize,
    period: bool,
}

#[derive(Default)]
struct Frozen {
    hashes: Vec<u32>,
    /// The frozen versions of items that have changed again.
    replaced: Partition,
}

impl Unstored {
    /// What a first change to an item adds to the footprint.
    pub const GROWTH: usize = LISTING_FOOTPRINT;

    #[inline]
    pub fn footprint(&self) -> usize {
        self.recent.len() * LISTING_FOOTPRINT + self.frozen_footprint
    }

    fn weigh_frozen(&mut self) {
        let weigh = |f: &Frozen| f.hashes.len() * LISTING_FOOTPRINT + f.replaced.footprint();
        self.frozen_footprint = self.frozen.as_deref().map_or(0, weigh);
    }

    /// Starts loading the place where the next change will be listed.
    #[inline]
    pub fn prefetch_next(&self) {
        item::prefetch(self.recent.as_ptr_range().end.addr());
    }

    pub fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.frozen.is_none()
    }

    #[inline]
    pub fn is_recent(&self, item: &Item) -> bool {
        item.changed_in() == Some(self.period)
    }

    #[inline]
    pub fn is_frozen(&self, item: &Item) -> bool {
        item.changed_in() == Some(!self.period)
    }

    /// For an item that has just changed. `was_recent` says whether it already had in this period.
    #[inline]
    pub fn note(&mut self, item: &mut Item, was_recent: bool, is_only_here: bool) {
        item.mark(Some(self.period), is_only_here);
        if !was_recent {
            self.recent.push(item.hash());
        }
    }

    /// Keeps a frozen item that has left the table.
    pub fn set_aside(&mut self, heap: &Heap, item: Item) {
        let replaced = &mut self.frozen.as_mut().expect("it has a frozen item").replaced;
        if let Position::Vacant(index) = replaced.find_by(item.hash(), |_| false) {
            replaced.insert(heap, index, item);
        }
        self.weigh_frozen();
    }

    /// Begins a checkpoint. If the last one failed, this one takes its items over.
    pub fn freeze(&mut self, items: &mut Partition) {
        let mut hashes = std::mem::take(&mut self.recent);
        match self.frozen.take() {
            None => self.period = !self.period,
            Some(earlier) => {
                for index in hashes
                    .iter()
                    .flat_map(|&hash| items.indexes_with_hash(hash))
                    .collect::<Vec<_>>()
                {
                    if items.get(index).changed_in().is_some() {
                        items.get_mut(index).mark(Some(!self.period), false);
                    }
                }
                hashes.extend(earlier.hashes);
            }
        }
        let replaced = Partition::default();
        self.frozen = (!hashes.is_empty()).then(|| Box::new(Frozen { hashes, replaced }));
        self.weigh_frozen();
    }

    /// The frozen version of each item that has one.
    pub fn frozen<'a>(&'a self, items: &'a Partition) -> impl Iterator<Item = &'a Item> {
        self.frozen.iter().flat_map(move |frozen| {
            let in_table = with_hashes(items, frozen.hashes.clone());
            (in_table.filter(|item| self.is_frozen(item)))
                .chain(frozen.replaced.scan(0, u32::MAX as usize).0)
        })
    }

    /// `None` if the key has no frozen version.
    #[inline]
    pub fn frozen_version<'a>(&'a self, items: &'a Partition, key: Key) -> Option<&'a Item> {
        let find = |partition: &'a Partition| match partition.find(key) {
            Position::Occupied(index) => Some(partition.get(index)),
            Position::Vacant(_) => None,
        };
        (find(items).filter(|item| self.is_frozen(item)))
            .or_else(|| find(&self.frozen.as_ref()?.replaced))
    }

    /// The present version of each item that the cold files may not hold as it is.
    pub fn changed<'a>(&self, items: &'a Partition) -> impl Iterator<Item = &'a Item> + use<'a> {
        let frozen = self.frozen.iter().flat_map(|frozen| &frozen.hashes);
        let hashes = self.recent.iter().chain(frozen).copied().collect();
        with_hashes(items, hashes).filter(|item| item.changed_in().is_some())
    }

    /// Ends a checkpoint that has stored the frozen items. Tombstones have then done their job, and
    /// each is passed to `removed`.
    pub fn thaw(&mut self, items: &mut Partition, mut removed: impl FnMut(Item)) {
        let Some(frozen) = self.frozen.take() else {
            return;
        };
        self.weigh_frozen();
        prefetch(items, &frozen.hashes);
        for hash in frozen.hashes {
            while let Position::Occupied(index) = items.find_by(hash, |item| self.is_frozen(item)) {
                match items.get(index).is_bare_tombstone() {
                    true => removed(items.remove(index)),
                    false => items.get_mut(index).mark(None, false),
                }
            }
        }
    }
}

/// Each item once, however often its hash is listed.
fn with_hashes(items: &Partition, mut hashes: Vec<u32>) -> impl Iterator<Item = &Item> {
    hashes.sort_unstable();
    hashes.dedup();
    prefetch(items, &hashes);
    hashes.into_iter().flat_map(|hash| items.with_hash(hash))
}

fn prefetch(items: &Partition, hashes: &[u32]) {
    hashes
        .iter()
        .for_each(|&hash| items.slot_hint().prefetch_hash(hash));
    (hashes.iter().flat_map(|&hash| items.with_hash(hash))).for_each(Item::prefetch_header);
}
