//! Working a change out against the stored item: what it leaves, and what that costs.

use std::borrow::Cow;

use super::shard::{LockedShard, Place};
use crate::engine::derived::{CounterList, IndexChanges};
use crate::model::event_key::split_event_key;
use crate::model::{Addition, Attributes, ItemChange, ItemView, Weight};
use crate::storage::log::Burden;
use crate::storage::memory::{Item, Position, Unstored};

// What a start takes to replay a record, in nanoseconds.
const RECORD_COST: u64 = 700;
const INDEX_COST: u64 = 2500;
const VIEW_COST: u64 = 700;
/// What a write is taken to add to a view. Most add less, and the memory limit covers the others.
const VIEW_BYTES: u64 = 32;
/// To find that the cold files lack a key that is not an event's, and to read an item from them.
const ABSENCE_COST: u64 = 2500;
const COLD_READ_COST: u64 = 8000;
/// A checkpoint that changes a stored event writes its whole run again, and it may not compress.
const EVENTS_PER_RUN: usize = 64;
const LARGEST_RUN: usize = 256 << 10;

/// A change that cannot fail.
pub struct Prepared<'a, 'c> {
    pub(super) new: NewItem<'c>,
    pub(super) index_changes: Option<IndexChanges<'a>>,
    pub(super) index_growth: usize,
    /// It removes an item that has expired, or is past the retention.
    pub(super) is_lapse: bool,
    /// The memory that must be charged before it is applied, the indexes' included.
    pub growth: usize,
}

pub(super) enum NewItem<'c> {
    Absent,
    SameValue(Attributes),
    Whole {
        key: Cow<'c, [u8]>,
        value: Cow<'c, [u8]>,
        xattrs: Cow<'c, [u8]>,
        attributes: Attributes,
    },
}

impl NewItem<'_> {
    #[inline(always)]
    pub(super) fn content(&self) -> Option<ItemView<'_>> {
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

impl Prepared<'_, '_> {
    /// What the key weighs once it is applied, given what it did before.
    #[inline(always)]
    pub fn weight(&self, old: Weight) -> Weight {
        match self.new.content() {
            Some(content) => content.weight(),
            None if matches!(self.new, NewItem::SameValue(_)) => old,
            None => Weight::default(),
        }
    }
}

#[inline(always)]
pub fn weight(item: Option<&Item>) -> Weight {
    item.map_or_else(Weight::default, Item::weight)
}

impl<'a> LockedShard<'a> {
    /// `None` if it amends another item than the one that is there, as it can in a repaired log.
    #[inline(always)]
    pub fn prepare<'c>(&self, place: &Place, change: ItemChange<'c>) -> Option<Prepared<'a, 'c>> {
        let new = match change {
            ItemChange::Put(content) | ItemChange::Create(content) => NewItem::Whole {
                key: content.key.into(),
                value: content.value.into(),
                xattrs: content.xattrs.into(),
                attributes: content.attributes,
            },
            ItemChange::Amend {
                key,
                base,
                attributes,
                addition,
            } => {
                let old = self
                    .at(place)
                    .filter(|old| old.cas() == base && !old.is_tombstone());
                amended(key, old?, attributes, addition)
            }
            ItemChange::Delete { .. } => return Some(self.prepare_removal(place)),
        };
        Some(self.prepare_new(place, new))
    }

    /// A tombstone has to hide any version that the cold files hold, or are about to.
    pub fn prepare_removal(&self, place: &Place) -> Prepared<'a, 'static> {
        let is_only_here = |old: &&Item| self.unstored.is_recent(old) && old.is_only_here();
        let stored = self
            .at(place)
            .filter(|old| self.engine.cold.is_some() && !is_only_here(old));
        let tombstone = |old: &Item| NewItem::Whole {
            key: old.key().to_vec().into(),
            value: Cow::default(),
            xattrs: Cow::default(),
            attributes: Attributes {
                deleted: true,
                ..Attributes::default()
            },
        };
        self.prepare_new(place, stored.map_or(NewItem::Absent, tombstone))
    }

    #[inline(always)]
    fn prepare_new<'c>(&self, place: &Place, new: NewItem<'c>) -> Prepared<'a, 'c> {
        let (old, content) = (self.at(place), new.content());
        let key = content.map(|content| content.key).or(old.map(Item::key));
        let index_changes = key
            .filter(|_| !matches!(new, NewItem::SameValue(_)))
            .and_then(|key| {
                let old = old.filter(|old| !old.is_tombstone()).map(Item::value);
                let new = content.filter(|new| !new.attributes.deleted);
                self.bucket.indexes.plan(key, old, new.map(|new| new.value))
            });
        let result = match new {
            NewItem::SameValue(_) => old.map(Item::view),
            _ => content,
        };
        let index_growth = index_changes.as_ref().map_or(0, IndexChanges::growth);
        Prepared {
            growth: result.map_or(0, |result| self.growth(place, result)) + index_growth,
            index_changes,
            index_growth,
            is_lapse: false,
            new,
        }
    }

    #[inline(always)]
    fn growth(&self, place: &Place, result: ItemView) -> usize {
        let growth = || self.items.growth(place.position, result);
        let listing = usize::from(self.engine.cold.is_some()) * Unstored::GROWTH;
        match (place.position, self.at(place)) {
            (Position::Vacant(_), _) => growth() + CounterList::growth(result.key) + listing,
            (_, Some(old)) if self.unstored.is_recent(old) => growth(),
            (_, Some(old)) if self.unstored.is_frozen(old) => Item::footprint_of(result) + listing,
            _ => growth() + listing,
        }
    }

    /// What it adds to the next checkpoint, and to a start before that. `logged` is the length of
    /// its record.
    #[inline(always)]
    pub fn burden(&self, place: &Place, prepared: &Prepared, logged: usize) -> Burden {
        let indexes = prepared
            .index_changes
            .as_ref()
            .map_or(0, IndexChanges::index_count);
        let is_event = |key| split_event_key(key).is_some();
        let old = self.at(place);
        let stored = old.filter(|old| !self.unstored.is_recent(old));
        let first_change = match (old, prepared.new.content()) {
            _ if stored.is_some() => COLD_READ_COST,
            (None, Some(new)) if !is_event(new.key) => ABSENCE_COST,
            _ => 0,
        };
        let rewritten = stored.map_or(0, |old| match prepared.new {
            NewItem::SameValue(_) => old.footprint(),
            _ => prepared.weight(Weight::default()).bytes,
        });
        let run = (stored.filter(|old| is_event(old.key())))
            .map_or(0, |old| (old.footprint() * EVENTS_PER_RUN).min(LARGEST_RUN));
        let views = self.bucket.views.count() as u64;
        Burden {
            bytes: prepared.growth.max(logged).max(rewritten) as u64 + views * VIEW_BYTES,
            extra_disk: run as u64,
            nanos: RECORD_COST + first_change + indexes as u64 * INDEX_COST + views * VIEW_COST,
        }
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
        key: key.into(),
        value: value.into(),
        xattrs: old.xattrs().to_vec().into(),
        attributes,
    }
}
