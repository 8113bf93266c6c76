//! A partition's hash table: linear probing over one-word slots, kept sorted by hash.
//!
//! An item sits at or after its home slot with no gap between, and homes grow with the hash. So
//! a search stops at the first greater hash, resizing is one pass that reads no item, and a hash
//! is a scan position that survives any change to the table.

use std::mem;
use std::ops::Range;

use super::item::{Item, prefetch};
use crate::model::Key;

const MIN_SLOTS: usize = 4;
/// Probes never wrap around, so up to this many slots at the end are nobody's home.
const MAX_OVERFLOW: usize = 48;

/// Where a key is, or where it would go. Valid until the table changes.
#[derive(Clone, Copy, Debug)]
pub enum Position {
    Occupied(usize),
    Vacant(usize),
}

/// Where a table's slots were when it was last looked at, in one word that can be kept outside
/// its lock. A stale hint only wastes a prefetch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SlotHint(pub u64);

const HINT_ALIGN: usize = 32;
const HINT_HOME_BITS: u32 = 21;
const HINT_HOMES: u64 = (1 << HINT_HOME_BITS) - 1;

impl SlotHint {
    #[inline]
    pub fn prefetch_hash(self, hash: u32) {
        let slots = (self.0 >> HINT_HOME_BITS) as usize * HINT_ALIGN;
        let home = slots + footprint(home(hash, self.0 & HINT_HOMES));
        prefetch(home);
        // A probe often runs on into the next cache line.
        prefetch(home + footprint(4));
    }
}

#[derive(Default)]
pub struct Table {
    slots: Box<[Option<Item>]>,
    len: u32,
    homes: u32,
}

impl Table {
    pub fn len(&self) -> usize {
        self.len as usize
    }

    #[inline]
    pub fn find(&self, key: Key) -> Position {
        self.find_by(key.hash(), |item| item.key() == key.bytes())
    }

    #[inline]
    pub fn find_by(&self, hash: u32, is_wanted: impl Fn(&Item) -> bool) -> Position {
        let mut index = self.seek(hash);
        while let Some(Some(item)) = self.slots.get(index)
            && item.hash() == hash
        {
            if is_wanted(item) {
                return Position::Occupied(index);
            }
            index += 1;
        }
        Position::Vacant(index)
    }

    #[inline]
    pub fn get(&self, index: usize) -> &Item {
        self.slots[index].as_ref().expect("an occupied position")
    }

    #[inline]
    pub fn get_mut(&mut self, index: usize) -> &mut Item {
        self.slots[index].as_mut().expect("an occupied position")
    }

    /// Puts `item` at the vacant position `index`, and returns where it ended up.
    #[inline]
    pub fn insert(&mut self, mut index: usize, item: Item) -> usize {
        while self.is_full_at(index) {
            self.resize(next_size(self.slots.len()));
            index = self.seek(item.hash());
        }
        let mut carried = Some(item);
        for slot in &mut self.slots[index..] {
            mem::swap(slot, &mut carried);
            if carried.is_none() {
                break;
            }
        }
        self.len += 1;
        index
    }

    pub fn remove(&mut self, mut index: usize) -> Item {
        let removed = self.slots[index].take().expect("an occupied position");
        while let Some(Some(next)) = self.slots.get(index + 1)
            && self.home(next.hash()) <= index
        {
            self.slots.swap(index, index + 1);
            index += 1;
        }
        self.len -= 1;
        if self.len() < self.slots.len().div_ceil(8) {
            self.shrink_to_fit();
        }
        removed
    }

    pub fn shrink_to_fit(&mut self) {
        let size = size_for(self.len());
        if size < self.slots.len() {
            self.resize(size);
        }
    }

    /// The slots that hold this hash.
    #[inline]
    pub fn run_of(&self, hash: u32) -> Range<usize> {
        let start = self.seek(hash);
        let has_it = |slot: &&Option<Item>| slot.as_ref().is_some_and(|item| item.hash() == hash);
        start
            ..start
                + self.slots[start.min(self.slots.len())..]
                    .iter()
                    .take_while(has_it)
                    .count()
    }

    /// About `count` slots starting at hash `from`, and the hash to go on from, if any.
    pub fn span(&self, from: u32, count: usize) -> (Range<usize>, Option<u32>) {
        let start = self.seek(from);
        let mut end = self.slots.len().min(start + count);
        let hash_at = |index: usize| self.slots.get(index)?.as_ref().map(Item::hash);
        // Equal hashes stay together, as the position between them cannot be named.
        while hash_at(end).is_some() && hash_at(end) == hash_at(end - 1) {
            end += 1;
        }
        let next = self.slots[end..].iter().flatten().next().map(Item::hash);
        (start..end, next)
    }

    pub fn items(&self, span: Range<usize>) -> impl Iterator<Item = &Item> + Clone {
        self.slots[span].iter().flatten()
    }

    pub fn items_mut(&mut self, span: Range<usize>) -> impl Iterator<Item = &mut Item> {
        self.slots[span].iter_mut().flatten()
    }

    #[inline]
    pub fn footprint(&self) -> usize {
        footprint(self.slots.len())
    }

    /// How much an insert at the vacant position `index` adds to the footprint.
    #[inline]
    pub fn growth(&self, index: usize) -> usize {
        if self.is_full_at(index) {
            footprint(next_size(self.slots.len())) - self.footprint()
        } else {
            0
        }
    }

    #[inline]
    pub fn hint(&self) -> SlotHint {
        let address = (self.slots.as_ptr().addr() / HINT_ALIGN) as u64;
        SlotHint(address << HINT_HOME_BITS | u64::from(self.homes) & HINT_HOMES)
    }

    #[inline]
    fn home(&self, hash: u32) -> usize {
        home(hash, self.homes.into())
    }

    /// The first slot from `hash`'s home that does not hold a smaller hash.
    #[inline]
    fn seek(&self, hash: u32) -> usize {
        let mut index = self.home(hash);
        while let Some(Some(item)) = self.slots.get(index)
            && item.hash() < hash
        {
            index += 1;
        }
        index
    }

    /// An insert shifts items towards the end, so it needs a free slot on the way.
    #[inline]
    fn is_full_at(&self, index: usize) -> bool {
        self.len() >= capacity(self.slots.len()) || self.slots[index..].iter().all(Option::is_some)
    }

    #[cold]
    fn resize(&mut self, size: usize) {
        self.homes = homes(size) as u32;
        let mut slots = Vec::new();
        slots.reserve_exact(size);
        slots.resize_with(size, || None);
        let mut next_free = 0;
        for item in mem::take(&mut self.slots).into_iter().flatten() {
            let index = self.home(item.hash()).max(next_free);
            match slots.get_mut(index) {
                Some(slot) => *slot = Some(item),
                None => slots.push(Some(item)),
            }
            next_free = index + 1;
        }
        self.slots = slots.into_boxed_slice();
    }
}

fn size_for(len: usize) -> usize {
    let mut size = 0;
    while capacity(size) < len {
        size = next_size(size);
    }
    size
}

/// Sizes go 4, 6, 8, 12, and from 128 by quarters: 160, 192, 224, 256. Each is one of the
/// allocator's own, and doubling would waste more.
fn next_size(size: usize) -> usize {
    let steps = if size < 128 { 2 } else { 4 };
    let step = (1 << size.max(MIN_SLOTS).ilog2()) / steps;
    (size + 1).next_multiple_of(step).max(MIN_SLOTS)
}

#[inline]
fn home(hash: u32, homes: u64) -> usize {
    ((u64::from(hash) * homes) >> Key::HASH_BITS) as usize
}

#[inline]
fn homes(size: usize) -> usize {
    size - MAX_OVERFLOW.min(size / 2)
}

#[inline]
fn capacity(size: usize) -> usize {
    homes(size) * 13 / 16
}

#[inline]
fn footprint(size: usize) -> usize {
    size * size_of::<Option<Item>>()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::model::ItemView;
    use crate::storage::memory::Heap;

    /// Inserts the key if it is absent and removes it otherwise. Returns whether it was there.
    fn toggle(heap: &std::sync::Arc<Heap>, table: &mut Table, name: &[u8]) -> bool {
        let key = Key::new(name).unwrap();
        match table.find(key) {
            Position::Occupied(index) => {
                assert_eq!(table.remove(index).key(), name);
                true
            }
            Position::Vacant(index) => {
                let content = ItemView {
                    key: name,
                    ..ItemView::default()
                };
                let index = table.insert(index, Item::new(heap, key.hash(), content, 0));
                assert_eq!(table.get(index).key(), name);
                false
            }
        }
    }

    #[test]
    fn agrees_with_a_set_while_growing_and_shrinking() {
        let heap = Heap::new();
        let mut random = fastrand::Rng::with_seed(1);
        for range in [3, 20, 300, 20_000] {
            let (mut table, mut model) = (Table::default(), BTreeSet::new());
            for _ in 0..50_000 {
                let name = random.u32(..range).to_be_bytes();
                let was_there = !model.insert(name) && model.remove(&name);
                assert_eq!(toggle(&heap, &mut table, &name), was_there);
                assert_eq!(table.len(), model.len());
            }
            assert!(model.iter().all(|name| toggle(&heap, &mut table, name)));
            assert_eq!(table.footprint(), 0);
        }
    }

    #[test]
    fn a_scan_sees_each_lasting_item_once_while_the_table_grows() {
        let (heap, mut table) = (Heap::new(), Table::default());
        let lasting: Vec<_> = (0..5000u32).map(|n| n.to_be_bytes().to_vec()).collect();
        assert!(!lasting.iter().any(|name| toggle(&heap, &mut table, name)));
        let (mut seen, mut from, mut added) = (Vec::new(), Some(0), 0u64..);
        while let Some(hash) = from {
            let span;
            (span, from) = table.span(hash, 64);
            seen.extend(table.items(span).map(|item| item.key().to_vec()));
            for n in added.by_ref().take(40) {
                toggle(&heap, &mut table, &n.to_be_bytes());
            }
        }
        seen.retain(|name| name.len() == 4);
        seen.sort();
        assert_eq!(seen, lasting);
    }
}
