//! One of a bucket's partitions: a table, and totals that every change keeps true.

use super::table::Table;
use super::unsettled::Unsettled;
use super::{Attributes, Expiry, Item, ItemHint, Key, Position, SlotHint, Version};

#[derive(Default)]
pub struct Partition {
    table: Table,
    item_bytes: usize,
    data_bytes: usize,
    /// No item expires sooner, so until then a sweep can pass this partition by.
    first_expiry: Expiry,
    /// The hash at which the next sample starts.
    hand: u32,
    /// How many changes it has had since the start.
    pub changes: u64,
    pub unsettled: Unsettled,
}

impl Partition {
    pub fn item_count(&self) -> usize {
        self.table.len()
    }

    pub fn item_bytes(&self) -> usize {
        self.item_bytes
    }

    /// The length of all keys and values.
    pub fn data_bytes(&self) -> usize {
        self.data_bytes
    }

    pub fn table_footprint_for(item_count: usize) -> usize {
        Table::footprint_for(item_count)
    }

    pub fn shrink_to_fit(&mut self) {
        self.table.shrink_to_fit();
    }

    /// Empties it, and returns its contents to be dropped elsewhere.
    pub fn take_items(&mut self) -> Partition {
        let empty = Partition {
            changes: self.changes,
            ..Partition::default()
        };
        std::mem::replace(self, empty)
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

    /// How much the footprint grows if an item of `size` bytes is put at `position`.
    #[inline]
    pub fn growth(&self, position: Position, size: usize) -> usize {
        match position {
            Position::Occupied(index) => size.saturating_sub(self.get(index).footprint()),
            Position::Vacant(_) => size + self.table.growth(),
        }
    }

    /// Stores an item at its key's `position`, and returns its index.
    #[inline]
    pub fn put(
        &mut self,
        position: Position,
        key: Key,
        value: &[u8],
        attributes: Attributes,
        now: u32,
    ) -> usize {
        self.first_expiry = self.first_expiry.min(attributes.expiry);
        match position {
            Position::Occupied(index) => {
                let item = self.table.get_mut(index);
                self.data_bytes = self.data_bytes - item.value().len() + value.len();
                if !item.overwrite(value, attributes, now) {
                    self.item_bytes -= item.footprint();
                    *item = Item::new(key, value, attributes, now);
                    self.item_bytes += item.footprint();
                }
                index
            }
            Position::Vacant(index) => {
                let item = Item::new(key, value, attributes, now);
                self.item_bytes += item.footprint();
                self.data_bytes += key.bytes().len() + value.len();
                self.table.insert(index, item)
            }
        }
    }

    /// Changes an item's CAS, expiry and staleness.
    pub fn amend(&mut self, index: usize, attributes: Attributes) {
        self.first_expiry = self.first_expiry.min(attributes.expiry);
        self.table.get_mut(index).amend(attributes);
    }

    pub fn remove(&mut self, index: usize) -> Item {
        let item = self.table.remove(index);
        self.item_bytes -= item.footprint();
        self.data_bytes -= item.key().len() + item.value().len();
        item
    }

    /// The items in about `count` slots from hash `from`, and the hash to go on from, if any.
    /// Following that hash visits once every item that exists throughout.
    pub fn scan(&self, from: u32, count: usize) -> (impl Iterator<Item = &Item>, Option<u32>) {
        let (span, next) = self.table.span(from, count);
        self.table
            .items(span.clone())
            .for_each(Item::prefetch_header);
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
