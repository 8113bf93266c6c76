//! Applying a change to an item. Commands, recovery, expiry and eviction all come through
//! [`LockedShard::apply`], so it alone keeps the totals and the derived data true.

use std::borrow::Cow;
use std::ops::{Deref, DerefMut};

use parking_lot::MutexGuard;

use crate::engine::catalog::{Bucket, Shard};
use crate::engine::derived::{CounterList, IndexChanges};
use crate::engine::state::Engine;
use crate::engine::stats::{Recorder, Stat};
use crate::model::{Addition, Attributes, Cause, ItemChange, ItemView};
use crate::storage::memory::{Item, Position};

pub struct LockedShard<'a> {
    pub engine: &'a Engine,
    pub bucket: &'a Bucket,
    shard: MutexGuard<'a, Shard>,
}

/// A change that has been worked out against the stored item, and cannot fail.
pub struct Prepared<'a, 'c> {
    new: NewItem<'c>,
    index_changes: Option<IndexChanges<'a>>,
    /// The memory that must be charged before it is applied.
    pub growth: usize,
}

enum NewItem<'c> {
    Absent,
    SameValue(Attributes),
    Whole {
        key: &'c [u8],
        value: Cow<'c, [u8]>,
        xattrs: Cow<'c, [u8]>,
        attributes: Attributes,
    },
}

impl NewItem<'_> {
    #[inline(always)]
    fn content(&self) -> Option<ItemView<'_>> {
        match self {
            NewItem::Absent | NewItem::SameValue(_) => None,
            NewItem::Whole {
                key,
                value,
                xattrs,
                attributes,
            } => Some(ItemView {
                key,
                value,
                xattrs,
                attributes: *attributes,
            }),
        }
    }
}

impl<'a> LockedShard<'a> {
    #[inline(always)]
    pub fn new(engine: &'a Engine, bucket: &'a Bucket, partition: usize) -> LockedShard<'a> {
        LockedShard {
            engine,
            bucket,
            shard: bucket.lock(partition),
        }
    }

    #[inline(always)]
    pub fn at(&self, position: Position) -> Option<&Item> {
        match position {
            Position::Occupied(index) => Some(self.items.get(index)),
            Position::Vacant(_) => None,
        }
    }

    /// `None` if it amends another item than the one at `position`, as it can in a log that has
    /// been compacted or repaired.
    #[inline(always)]
    pub fn prepare<'c>(
        &self,
        position: Position,
        change: ItemChange<'c>,
    ) -> Option<Prepared<'a, 'c>> {
        let old = self.at(position);
        let new = match change {
            ItemChange::Put(content) => NewItem::Whole {
                key: content.key,
                value: content.value.into(),
                xattrs: content.xattrs.into(),
                attributes: content.attributes,
            },
            ItemChange::Amend {
                key,
                base,
                attributes,
                addition,
            } => amended(
                key,
                old.filter(|old| old.cas() == base)?,
                attributes,
                addition,
            ),
            ItemChange::Delete { .. } => NewItem::Absent,
        };
        Some(self.prepare_for(position, new))
    }

    #[inline(always)]
    fn prepare_for<'c>(&self, position: Position, new: NewItem<'c>) -> Prepared<'a, 'c> {
        let (old, content) = (self.at(position), new.content());
        let key = content.map(|content| content.key).or(old.map(Item::key));
        let index_changes = key
            .filter(|_| !matches!(new, NewItem::SameValue(_)))
            .and_then(|key| {
                let old = old.filter(|old| !old.is_tombstone()).map(Item::value);
                let new = content.filter(|new| !new.attributes.deleted);
                self.bucket.indexes.plan(key, old, new.map(|new| new.value))
            });
        let item_growth = content.map_or(0, |content| {
            let listing = old.map_or_else(|| CounterList::growth(content.key), |_| 0);
            self.items.growth(position, content) + listing
        });
        Prepared {
            growth: item_growth + index_changes.as_ref().map_or(0, IndexChanges::growth),
            index_changes,
            new,
        }
    }

    /// Returns the item's index, if it is still there. `hash` is that of its key.
    #[inline(always)]
    pub fn apply(
        &mut self,
        (position, hash): (Position, u32),
        prepared: Prepared,
        now: u32,
    ) -> Option<usize> {
        let index_growth = prepared
            .index_changes
            .as_ref()
            .map_or(0, IndexChanges::growth);
        let charged = self.footprint() + prepared.growth - index_growth;
        let (engine, shard) = (self.engine, &mut *self.shard);
        if let Position::Occupied(index) = position {
            let (items, bytes) = weight(shard.items.get(index));
            (shard.item_count, shard.data_bytes) =
                (shard.item_count - items, shard.data_bytes - bytes);
        }
        let index = match (&prepared.new, prepared.new.content(), position) {
            (_, Some(content), _) => {
                if let Position::Vacant(_) = position {
                    shard.counters.add(content.key, hash);
                }
                Some(
                    shard
                        .items
                        .put(&engine.heap, (position, hash), content, now),
                )
            }
            (_, None, Position::Vacant(_)) => None,
            (&NewItem::SameValue(attributes), None, Position::Occupied(index)) => {
                shard.items.amend(index, attributes);
                Some(index)
            }
            (_, None, Position::Occupied(index)) => {
                shard.counters.remove(shard.items.remove(index).key(), hash);
                None
            }
        };
        if let Some(index) = index {
            let (items, bytes) = weight(shard.items.get(index));
            (shard.item_count, shard.data_bytes) =
                (shard.item_count + items, shard.data_bytes + bytes);
        }
        engine.memory.adjust(charged, shard.footprint());
        if let Some(changes) = prepared.index_changes {
            changes.apply(&engine.memory);
        }
        index
    }

    /// Removes an item that no command asked to remove, which leaves no record in the log.
    pub fn discard(&mut self, index: usize, cause: Cause, now: u32, stats: &Recorder) {
        let (item, position) = (self.items.get(index), Position::Occupied(index));
        let (all, unfetched) = match cause {
            Cause::Expiry => (Stat::Reclaimed, Stat::ExpiredUnfetched),
            Cause::Eviction => (Stat::Evictions, Stat::EvictedUnfetched),
        };
        stats.note(all);
        stats.add(unfetched, (!item.was_fetched()).into());
        let (hash, prepared) = (item.hash(), self.prepare_for(position, NewItem::Absent));
        self.apply((position, hash), prepared, now);
    }
}

fn amended<'c>(
    key: &'c [u8],
    old: &Item,
    attributes: Attributes,
    addition: Addition,
) -> NewItem<'c> {
    let value = match addition {
        Addition::Nothing => return NewItem::SameValue(attributes),
        Addition::Before(bytes) => [bytes, old.value()].concat(),
        Addition::After(bytes) => [old.value(), bytes].concat(),
    };
    NewItem::Whole {
        key,
        value: value.into(),
        xattrs: old.xattrs().to_vec().into(),
        attributes,
    }
}

/// What an item adds to its partition's count of items and of bytes.
#[inline(always)]
fn weight(item: &Item) -> (usize, usize) {
    match item.is_tombstone() {
        true => (0, 0),
        false => (1, item.key().len() + item.value().len()),
    }
}

impl Deref for LockedShard<'_> {
    type Target = Shard;

    #[inline(always)]
    fn deref(&self) -> &Shard {
        &self.shard
    }
}

impl DerefMut for LockedShard<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Shard {
        &mut self.shard
    }
}
