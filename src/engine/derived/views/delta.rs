//! The changes to a view that the cold files do not hold yet. With no disk, that is all of it.

use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Bound, Range};

use foldhash::HashMap;

use crate::model::totals::{GroupKey, Ranked, Share, Sums, Totals};

/// Shares of the table and of the trees' nodes, which are about half full, and the smallest node.
const GROUP_BYTES: usize = 2 * size_of::<(GroupKey, GroupKey, GroupDelta)>() + 32;
const RANKED_BYTES: usize = 56;
const FIRST_NODE_BYTES: usize = 320;

#[derive(Clone, Default)]
pub struct Delta {
    groups: HashMap<GroupKey, GroupDelta>,
    /// Apart, as a search of it costs a write several cache misses.
    order: BTreeSet<GroupKey>,
    bytes: usize,
}

#[derive(Clone, Default)]
pub struct GroupDelta {
    pub sums: Sums,
    /// How many more rows have each value, or how many fewer. A lane's least can be removed, so all
    /// of its values are needed.
    pub ranked: BTreeMap<Ranked, i64>,
    /// The length of those that are too long to be held inline.
    spilled: usize,
    /// No value is in a later one.
    last_lane: u8,
}

impl GroupDelta {
    /// The first value of each lane.
    pub fn firsts(&self) -> impl Iterator<Item = (&Ranked, &i64)> {
        std::iter::successors(self.ranked.first_key_value(), |(last, _)| {
            let next_lane = [(last[0] < self.last_lane).then(|| last[0] + 1)?];
            self.ranked
                .range::<[u8], _>((Bound::Included(&next_lane[..]), Bound::Unbounded))
                .next()
        })
    }

    pub fn lane(&self, lane: u8) -> impl Iterator<Item = (&Ranked, &i64)> {
        let rest = self
            .ranked
            .range::<[u8], _>((Bound::Included(&[lane][..]), Bound::Unbounded));
        rest.take_while(move |(ranked, _)| ranked[0] == lane)
    }

    /// All that a read needs of the newest layer: a value that it has added is there, so no later
    /// one can be the least.
    pub fn excerpt(&self) -> GroupDelta {
        let mut excerpt = GroupDelta {
            sums: self.sums.clone(),
            ..GroupDelta::default()
        };
        for (first, &count) in self.firsts() {
            if count > 0 {
                excerpt.count(first, count);
                continue;
            }
            for (ranked, &count) in self.lane(first[0]) {
                excerpt.count(ranked, count);
                if count > 0 {
                    break;
                }
            }
        }
        excerpt
    }

    #[inline]
    fn count(&mut self, ranked: &Ranked, change: i64) {
        let spilled = if ranked.spilled() { ranked.len() } else { 0 };
        match self.ranked.entry(Ranked::from_slice(ranked)) {
            Vacant(place) => {
                place.insert(change);
                self.spilled += spilled;
                self.last_lane = self.last_lane.max(ranked[0]);
            }
            Occupied(old) if *old.get() + change == 0 => {
                old.remove();
                self.spilled -= spilled;
            }
            Occupied(mut old) => *old.get_mut() += change,
        }
    }

    /// For kept rows, which are never removed, so that only each lane's least matters.
    fn offer(&mut self, ranked: &Ranked) {
        let least = self.lane(ranked[0]).next().map(|(least, _)| least.clone());
        if least.as_ref().is_none_or(|least| ranked < least) {
            least.inspect(|least| self.count(least, -1));
            self.count(ranked, 1);
        }
    }

    #[inline]
    pub fn footprint(&self) -> usize {
        let ranked = match self.ranked.len() {
            0 => 0,
            count => FIRST_NODE_BYTES + count * RANKED_BYTES + self.spilled,
        };
        GROUP_BYTES + self.sums.footprint() + ranked
    }

    /// With its key, which a checkpoint repeats before each ranked value.
    #[inline]
    fn cost(&self, key: &[u8]) -> usize {
        self.footprint() + key.len() * (2 + self.ranked.len())
    }
}

impl Delta {
    #[inline]
    pub fn footprint(&self) -> usize {
        self.bytes
    }

    pub fn get(&self, group: &[u8]) -> Option<&GroupDelta> {
        self.groups.get(group)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&GroupKey, &GroupDelta)> {
        self.order.iter().map(|key| (key, &self.groups[key]))
    }

    pub fn range(&self, span: &Range<Vec<u8>>) -> impl Iterator<Item = (&GroupKey, &GroupDelta)> {
        let bounds = (
            Bound::Included(&span.start[..]),
            Bound::Excluded(&span.end[..]),
        );
        (self.order.range::<[u8], _>(bounds)).map(|key| (key, &self.groups[key]))
    }

    /// `sign` is 1 or -1.
    #[inline]
    pub fn add(&mut self, share: &Share, sign: i64) {
        self.change(&share.group, |group| {
            (share.sums.iter())
                .for_each(|&(cell, amount)| group.sums.add(cell, amount * i128::from(sign)));
            share
                .ranked
                .iter()
                .for_each(|ranked| group.count(ranked, sign));
        });
    }

    pub fn keep(&mut self, key: &[u8], totals: &Totals) {
        self.change(key, |group| {
            group.sums.absorb(&totals.sums);
            totals.least.iter().for_each(|least| group.offer(least));
        });
    }

    pub fn absorb(&mut self, newer: &Delta) {
        for (key, newer) in &newer.groups {
            self.change(key, |group| {
                group.sums.absorb(&newer.sums);
                (newer.ranked.iter()).for_each(|(ranked, &count)| group.count(ranked, count));
            });
        }
    }

    #[inline]
    fn change(&mut self, key: &[u8], change: impl FnOnce(&mut GroupDelta)) {
        let group = match self.groups.get_mut(key) {
            Some(group) => {
                self.bytes -= group.cost(key);
                group
            }
            None => {
                self.order.insert(key.into());
                self.groups.entry(key.into()).or_default()
            }
        };
        change(group);
        match group.sums.is_empty() && group.ranked.is_empty() {
            true => drop((self.order.remove(key), self.groups.remove(key))),
            false => self.bytes += group.cost(key),
        }
    }
}
