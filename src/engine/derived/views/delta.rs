//! The changes to a view that the cold files do not hold yet. With no disk, that is all of it.

use std::collections::BTreeSet;
use std::ops::{Bound, Range};

use foldhash::HashMap;
use smallvec::SmallVec;

use super::ranks::Ranks;
use crate::model::totals::{GroupKey, Share, Sums, Totals};

/// Shares of the table and of the tree's nodes, which are about half full.
const GROUP_BYTES: usize = 2 * size_of::<(GroupKey, InlineKey, GroupDelta)>() + 32;

/// Most are compared without a further cache miss.
type InlineKey = SmallVec<[u8; 40]>;

#[derive(Clone, Default)]
pub struct Delta {
    groups: HashMap<InlineKey, GroupDelta>,
    /// Apart, as a search of it costs a write several cache misses.
    order: BTreeSet<GroupKey>,
    bytes: usize,
}

#[derive(Clone, Default)]
pub struct GroupDelta {
    pub sums: Sums,
    pub ranked: Ranks,
}

impl GroupDelta {
    /// All that a read needs of the newest layer.
    pub fn excerpt(&self) -> GroupDelta {
        GroupDelta {
            sums: self.sums.clone(),
            ranked: self.ranked.excerpt(),
        }
    }

    #[inline]
    pub fn footprint(&self) -> usize {
        GROUP_BYTES + self.sums.footprint() + self.ranked.footprint()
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
        self.order.iter().map(|key| (key, &self.groups[&key[..]]))
    }

    pub fn range(&self, span: &Range<Vec<u8>>) -> impl Iterator<Item = (&GroupKey, &GroupDelta)> {
        let bounds = (
            Bound::Included(&span.start[..]),
            Bound::Excluded(&span.end[..]),
        );
        (self.order.range::<[u8], _>(bounds)).map(|key| (key, &self.groups[&key[..]]))
    }

    /// `sign` is 1 or -1.
    #[inline]
    pub fn add(&mut self, share: &Share, sign: i64) {
        self.change(&share.group, |group| {
            (share.sums.iter())
                .for_each(|&(cell, amount)| group.sums.add(cell, amount * i128::from(sign)));
            share.ranked.iter().for_each(|ranked| match sign {
                1 => group.ranked.add(ranked),
                _ => group.ranked.change(ranked, sign),
            });
        });
    }

    pub fn keep(&mut self, key: &[u8], totals: &Totals) {
        self.change(key, |group| {
            group.sums.absorb(&totals.sums);
            totals
                .least
                .iter()
                .for_each(|least| group.ranked.offer(least));
        });
    }

    pub fn absorb(&mut self, newer: &Delta) {
        for (key, newer) in &newer.groups {
            self.change(key, |group| {
                group.sums.absorb(&newer.sums);
                (newer.ranked.all().iter())
                    .for_each(|(ranked, &count)| group.ranked.change(ranked, count));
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
