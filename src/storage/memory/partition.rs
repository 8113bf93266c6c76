//! One of a bucket's partitions: a table, and totals that every change keeps true.

use super::locks::Locks;
use super::table::Table;
use super::unsettled::Unsettled;
use super::{Item, ItemHint, Position, SlotHint, Version};
use crate::model::{Attributes, Expiry, Key, is_counter_key};

/// A hash in a list that may have twice the room it needs.
const LISTING_FOOTPRINT: usize = 2 * size_of::<u32>();

/// Kept apart, so that a partition fits in two cache lines.
#[derive(Default)]
struct SeldomUsed {
    /// The hashes of the counters' keys, in order, so that the console finds them without reading
    /// every key. They are otherwise treated like any other.
    counters: Vec<u32>,
    locks: Locks,
}

#[derive(Default)]
pub struct Partition {
    table: Table,
    item_bytes: usize,
    data_bytes: usize,
    /// No item expires sooner, so until then a sweep can pass this partition by.
    first_expiry: Expiry,
    /// The hash at which the next sample starts.
    hand: u32,
    /// No lock lasts beyond this Unix time.
    locked_until: u32,
    counter_count: u32,
    seldom_used: Option<Box<SeldomUsed>>,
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
        self.item_bytes + self.table.footprint() + self.counter_count as usize * LISTING_FOOTPRINT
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

    /// What an item adds to a partition's footprint, its table aside.
    #[inline]
    pub fn footprint_of(key: Key, value: &[u8], flags: u32) -> usize {
        let listing = usize::from(is_counter_key(key.bytes())) * LISTING_FOOTPRINT;
        Item::footprint_of(key, value, flags) + listing
    }

    /// How much the footprint grows if this item is put at its key's `position`.
    #[inline]
    pub fn growth(&self, position: Position, key: Key, value: &[u8], flags: u32) -> usize {
        match position {
            Position::Occupied(index) => {
                Item::footprint_of(key, value, flags).saturating_sub(self.get(index).footprint())
            }
            Position::Vacant(_) => Partition::footprint_of(key, value, flags) + self.table.growth(),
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
                if is_counter_key(key.bytes()) {
                    self.change_counters(key.hash(), |list, at| list.insert(at, key.hash()));
                }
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
        if is_counter_key(item.key()) {
            self.change_counters(item.hash(), |list, at| _ = list.remove(at));
        }
        item
    }

    /// Calls `change` with the list, and the first place in it for `hash`.
    #[cold]
    fn change_counters(&mut self, hash: u32, change: impl FnOnce(&mut Vec<u32>, usize)) {
        let list = &mut self.seldom_used.get_or_insert_default().counters;
        let place = list.partition_point(|&listed| listed < hash);
        change(list, place);
        if list.len() < list.capacity() / 4 {
            list.shrink_to_fit();
        }
        self.counter_count = list.len() as u32;
    }

    /// Like [`Partition::scan`], but only over the counters' keys.
    pub fn scan_counters(&self, from: u32, count: usize) -> (Vec<&Item>, Option<u32>) {
        let list = self.seldom_used.as_ref().map_or(&[][..], |s| &s.counters);
        let rest = &list[list.partition_point(|&hash| hash < from)..];
        let mut hashes = rest.chunk_by(u32::eq).map(|run| run[0]);
        let same_hash = |hash| self.table.items(self.table.span(hash, 1).0);
        let mut items: Vec<_> = hashes.by_ref().take(count).flat_map(same_hash).collect();
        items.iter().for_each(|item| item.hint().prefetch());
        items.retain(|item| is_counter_key(item.key()));
        (items, hashes.next())
    }

    #[inline]
    pub fn is_locked(&self, item: &Item, now: u32) -> bool {
        self.locked_until > now
            && (self.seldom_used.as_ref()).is_some_and(|s| s.locks.holds(item.cas(), now))
    }

    pub fn lock_item(&mut self, index: usize, until: u32, now: u32) {
        self.locked_until = self.locked_until.max(until);
        let cas = self.get(index).cas();
        self.seldom_used
            .get_or_insert_default()
            .locks
            .add(cas, until, now);
    }

    pub fn unlock_item(&mut self, index: usize) {
        let cas = self.get(index).cas();
        self.seldom_used.get_or_insert_default().locks.remove(cas);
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
