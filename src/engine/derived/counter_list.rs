//! Which of a partition's keys end in `::counter`, so that the console finds the types of events
//! without reading every key.

use crate::model::is_counter_key;
use crate::storage::memory::{Item, Partition};

/// The keys' hashes, in order.
#[derive(Default)]
pub struct CounterList(Vec<u32>);

impl CounterList {
    /// A hash in a list that may have twice the room it needs.
    const ENTRY_FOOTPRINT: usize = 2 * size_of::<u32>();

    #[inline]
    pub fn footprint(&self) -> usize {
        self.0.len() * CounterList::ENTRY_FOOTPRINT
    }

    #[inline]
    pub fn growth(key: &[u8]) -> usize {
        usize::from(is_counter_key(key)) * CounterList::ENTRY_FOOTPRINT
    }

    /// For a key that has entered the table.
    #[inline]
    pub fn add(&mut self, key: &[u8], hash: u32) {
        if is_counter_key(key) {
            self.0.insert(self.place_of(hash), hash);
        }
    }

    /// For a key that has left the table.
    #[inline]
    pub fn remove(&mut self, key: &[u8], hash: u32) {
        if is_counter_key(key) {
            self.0.remove(self.place_of(hash));
            if self.0.len() < self.0.capacity() / 4 {
                self.0.shrink_to_fit();
            }
        }
    }

    /// Like [`Partition::scan`], but only over the counters' keys.
    pub fn scan<'a>(
        &self,
        partition: &'a Partition,
        from: u32,
        count: usize,
    ) -> (Vec<&'a Item>, Option<u32>) {
        let rest = &self.0[self.place_of(from)..];
        let mut hashes = rest.chunk_by(u32::eq).map(|run| run[0]);
        let chosen = hashes.by_ref().take(count);
        let mut items: Vec<_> = chosen.flat_map(|hash| partition.with_hash(hash)).collect();
        items.iter().for_each(|item| item.hint().prefetch());
        items.retain(|item| is_counter_key(item.key()));
        (items, hashes.next())
    }

    fn place_of(&self, hash: u32) -> usize {
        self.0.partition_point(|&listed| listed < hash)
    }
}
