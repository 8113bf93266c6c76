//! Applying a change to an item. Commands, recovery, expiry and eviction all come through
//! [`LockedShard::apply`], so it alone keeps the totals, the quota, the indexes and the views true.

use super::prepare::{NewItem, Prepared, weight};
use super::shard::{LockedShard, Place};
use crate::engine::catalog::{Residence, Shard};
use crate::engine::derived::{CounterList, ItemShift};
use crate::engine::memory::Memory;
use crate::engine::stats::{Recorder, Stat};
use crate::model::Cause;
use crate::storage::log::Burden;
use crate::storage::memory::{Heap, Item, Position};

impl LockedShard<'_> {
    /// `place` follows the item.
    #[inline(always)]
    pub fn apply(&mut self, place: &mut Place, prepared: Prepared, now: u32) {
        let (engine, bucket) = (self.engine, self.bucket);
        let charged = self.footprint() + prepared.growth - prepared.index_growth;
        let old = self.at(place);
        let (before, was_recent) = (
            weight(old),
            old.is_some_and(|old| self.unstored.is_recent(old)),
        );
        let is_only_here = old.is_none_or(|old| was_recent && old.is_only_here());
        let after = prepared.weight(before);
        if bucket.views.count() > 0 {
            self.tell_views(old, &prepared);
        }

        self.replace(place, &prepared.new, now);
        let shard: &mut Shard = self;
        if let (Position::Occupied(index), Some(_)) = (place.position, &engine.cold) {
            (shard.unstored).note(shard.items.get_mut(index), was_recent, is_only_here);
        }
        shard.item_gain += isize::from(after.is_item) - isize::from(before.is_item);
        shard.data_gain += after.bytes as isize - before.bytes as isize;
        bucket.quota.note(before.bytes, after.bytes);
        engine.memory.adjust(charged, shard.footprint());
        if let Some(changes) = prepared.index_changes {
            changes.apply(&engine.memory);
        }
    }

    #[inline(always)]
    fn tell_views(&self, old: Option<&Item>, prepared: &Prepared) {
        let old = old.filter(|old| !old.is_tombstone());
        let new = (prepared.new.content()).filter(|new| !new.attributes.deleted);
        let key = new.map(|new| new.key).or(old.map(Item::key));
        if let Some(key) = key.filter(|_| !matches!(prepared.new, NewItem::SameValue(_))) {
            let shift = ItemShift {
                partition: self.partition,
                key,
                old: old.map(Item::value),
                new: new.map(|new| new.value),
                lapse: old.filter(|_| prepared.is_lapse).map(Item::expiry),
            };
            self.bucket.views.follow(&shift, &self.engine.memory);
        }
    }

    #[inline(always)]
    fn replace(&mut self, place: &mut Place, new: &NewItem, now: u32) {
        let (heap, hash) = (&self.engine.heap, place.hash);
        let shard: &mut Shard = self;
        let cold = place.cold.take();
        if let Position::Occupied(index) = place.position
            && shard.unstored.is_frozen(shard.items.get(index))
        {
            let successor = match new.content() {
                Some(content) => Item::new(heap, hash, content, now),
                None => shard.items.get(index).duplicate(heap),
            };
            (shard.unstored).set_aside(heap, shard.items.swap(index, successor));
        } else if let Some(content) = new.content() {
            if let Position::Vacant(_) = place.position {
                shard.counters.add(content.key, hash);
            }
            place.position =
                Position::Occupied(shard.items.put(heap, (place.position, hash), content, now));
        } else if let Some(item) = cold {
            insert(shard, heap, place, item);
        }
        match (new, place.position) {
            (&NewItem::SameValue(attributes), Position::Occupied(index)) => {
                shard.items.amend(index, attributes)
            }
            (NewItem::Absent, Position::Occupied(index)) => {
                shard.counters.remove(shard.items.remove(index).key(), hash);
                place.position = shard.items.find_by(hash, |_| false);
            }
            _ => {}
        }
    }

    /// Removes an item that no command asked to remove, which leaves no record in the log. Returns
    /// what that adds to the next checkpoint.
    pub fn discard(
        &mut self,
        place: &mut Place,
        cause: Cause,
        now: u32,
        stats: &Recorder,
    ) -> Burden {
        let (all, unfetched) = match cause {
            Cause::Expiry => (Stat::Reclaimed, Stat::ExpiredUnfetched),
            Cause::Eviction => (Stat::Evictions, Stat::EvictedUnfetched),
        };
        match self.at(place) {
            Some(item) if item.is_tombstone() => stats.note(Stat::TombstonesPurged),
            item => {
                stats.note(all);
                stats.add(unfetched, item.is_some_and(|it| !it.was_fetched()).into());
            }
        }
        let mut prepared = self.prepare_removal(place);
        prepared.is_lapse = cause == Cause::Expiry;
        // A start replays nothing for it, and its neighbours in a run expire at about the same time.
        let burden = Burden {
            bytes: weight(self.at(place)).bytes as u64,
            nanos: 1,
            ..Burden::default()
        };
        self.engine.memory.adjust(0, prepared.growth);
        self.apply(place, prepared, now);
        burden
    }

    /// Keeps an item that was read from the cold files in memory, if there is room. That changes
    /// nothing that a client can see. Returns the memory that is lacking.
    pub fn page_in(&mut self, place: &mut Place, may_pass_limit: bool) -> usize {
        let (engine, before) = (self.engine, self.footprint());
        let Some(item) = &place.cold else { return 0 };
        let growth =
            self.items.growth(place.position, item.view()) + CounterList::growth(item.key());
        if may_pass_limit {
            engine.memory.adjust(0, growth);
        } else if !engine.memory.reserve(growth) {
            return growth;
        }
        let item = place.cold.take().expect("just seen");
        insert(self, &engine.heap, place, item);
        engine.memory.adjust(before + growth, self.footprint());
        0
    }

    /// Drops from memory an item that the cold files hold as it is.
    pub fn page_out(&mut self, index: usize) {
        self.bucket.cold.set_residence(Residence::Part);
        let (engine, before) = (self.engine, self.footprint());
        let item = self.items.remove(index);
        self.counters.remove(item.key(), item.hash());
        engine.memory.adjust(before, self.footprint());
    }

    /// Begins a checkpoint.
    pub fn freeze(shard: &mut Shard, memory: &Memory) {
        let before = shard.footprint();
        shard.unstored.freeze(&mut shard.items);
        memory.adjust(before, shard.footprint());
    }

    /// Ends a checkpoint that has stored the frozen items.
    pub fn thaw(&mut self) {
        let (engine, before) = (self.engine, self.footprint());
        let Shard {
            items,
            unstored,
            counters,
            ..
        } = &mut **self;
        unstored.thaw(items, |tombstone| {
            counters.remove(tombstone.key(), tombstone.hash())
        });
        engine.memory.adjust(before, self.footprint());
    }
}

fn insert(shard: &mut Shard, heap: &Heap, place: &mut Place, item: Item) {
    if let Position::Vacant(index) = place.position {
        shard.counters.add(item.key(), place.hash);
        place.position = Position::Occupied(shard.items.insert(heap, index, item));
    }
}
