//! One of a bucket's partitions: a table, and totals that every change keeps true.

use std::sync::Arc;

use super::heap::Heap;
use super::item::{Item, ItemHint, Version};
use super::table::{Position, SlotHint, Table};
use crate::model::{Attributes, Expiry, ItemView, Key};

#[derive(Default)]
pub struct Partition {
    table: Table,
    item_bytes: usize,
    /// No item expires sooner, so until then a sweep can pass this partition by.
    first_expiry: Expiry,
    /// The hash at which the next sample starts.
    hand: u32,
}

impl Partition {
    /// How many slots one step of a scan looks at, and so how long it holds a lock.
    pub const SCAN_STEP: usize = 256;

    pub fn item_count(&self) -> usize {
        self.table.len()
    }

    pub fn item_bytes(&self) -> usize {
        self.item_bytes
    }

    /// The memory that its items and table take.
    #[inline]
    pub fn footprint(&self) -> usize {
        self.item_bytes + self.table.footprint()
    }

    #[inline]
    pub fn find(&self, key: Key) -> Position {
        self.table.find(key)
    }

    #[inline]
    pub fn find_by(&self, hash: u32, is_wanted: impl Fn(&Item) -> bool) -> Position {
        self.table.find_by(hash, is_wanted)
    }

    pub fn find_version(&self, version: Version) -> Position {
        (self.table).find_by(version.hash(), |item| item.version() == version)
    }

    #[inline]
    pub fn get(&self, index: usize) -> &Item {
        self.table.get(index)
    }

    #[inline]
    pub fn get_mut(&mut self, index: usize) -> &mut Item {
        self.table.get_mut(index)
    }

    /// How much the footprint grows if this content is put at its key's `position`.
    #[inline]
    pub fn growth(&self, position: Position, content: ItemView) -> usize {
        let footprint = Item::footprint_of(content);
        match position {
            Position::Occupied(index) => footprint.saturating_sub(self.get(index).footprint()),
            Position::Vacant(index) => footprint + self.table.growth(index),
        }
    }

    /// Stores an item at its key's `position`, and returns its index.
    #[inline]
    pub fn put(
        &mut self,
        heap: &Arc<Heap>,
        (position, hash): (Position, u32),
        content: ItemView,
        now: u32,
    ) -> usize {
        self.first_expiry = self.first_expiry.min(content.attributes.expiry);
        match position {
            Position::Occupied(index) => {
                let item = self.table.get_mut(index);
                if !item.overwrite(content, now) {
                    self.item_bytes -= item.footprint();
                    *item = Item::new(heap, hash, content, now);
                    self.item_bytes += item.footprint();
                }
                index
            }
            Position::Vacant(index) => {
                self.insert(heap, index, Item::new(heap, hash, content, now))
            }
        }
    }

    /// Puts `item` at the vacant position `index`, and returns where it ended up.
    #[inline]
    pub fn insert(&mut self, heap: &Heap, index: usize, item: Item) -> usize {
        self.first_expiry = self.first_expiry.min(item.expiry());
        self.item_bytes += item.footprint();
        let old_table = self.table.footprint();
        let index = self.table.insert(index, item);
        if self.table.footprint() != old_table {
            heap.note_abandoned(old_table);
        }
        index
    }

    /// Returns the item whose place it takes, which has the same key.
    pub fn swap(&mut self, index: usize, item: Item) -> Item {
        self.first_expiry = self.first_expiry.min(item.expiry());
        self.item_bytes = self.item_bytes + item.footprint() - self.get(index).footprint();
        std::mem::replace(self.table.get_mut(index), item)
    }

    /// Changes an item's CAS, expiry and staleness.
    pub fn amend(&mut self, index: usize, attributes: Attributes) {
        self.first_expiry = self.first_expiry.min(attributes.expiry);
        self.table.get_mut(index).amend(attributes);
    }

    pub fn remove(&mut self, index: usize) -> Item {
        let item = self.table.remove(index);
        self.item_bytes -= item.footprint();
        item
    }

    /// The items whose keys have this hash.
    pub fn with_hash(&self, hash: u32) -> impl Iterator<Item = &Item> {
        self.table.items(self.table.run_of(hash))
    }

    /// The indexes of the same items.
    pub fn indexes_with_hash(&self, hash: u32) -> std::ops::Range<usize> {
        self.table.run_of(hash)
    }

    /// The items in about `count` slots from hash `from`, and the hash to go on from, if any.
    /// Following that hash visits once every item that exists throughout.
    pub fn scan(
        &self,
        from: u32,
        count: usize,
    ) -> (impl Iterator<Item = &Item> + Clone, Option<u32>) {
        let (span, next) = self.table.span(from, count);
        (self.table.items(span), next)
    }

    /// The items in the `count` slots after the last sample.
    pub fn sample(&mut self, count: usize) -> impl Iterator<Item = &mut Item> {
        let (span, next) = self.table.span(self.hand, count);
        self.hand = next.unwrap_or(0);
        self.table
            .items(span.clone())
            .for_each(Item::prefetch_header);
        self.table.items_mut(span)
    }

    /// Whether any item may have expired. If so, the caller must scan the whole partition and
    /// report the survivors to [`Partition::expect_expiry`].
    pub fn begin_sweep(&mut self, now: u32) -> bool {
        let due = self.first_expiry.has_passed(now);
        if due {
            self.first_expiry = Expiry::NEVER;
        }
        due
    }

    pub fn expect_expiry(&mut self, expiry: Expiry) {
        self.first_expiry = self.first_expiry.min(expiry);
    }

    #[inline]
    pub fn slot_hint(&self) -> SlotHint {
        self.table.hint()
    }

    /// The item that is most likely the key's, found without reading any.
    #[inline]
    pub fn item_hint(&self, key: Key) -> Option<ItemHint> {
        match self.table.find_by(key.hash(), |_| true) {
            Position::Occupied(index) => Some(self.get(index).hint()),
            Position::Vacant(_) => None,
        }
    }
}
