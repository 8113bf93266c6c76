//! What a view holds for one group, in a form that can be added to and taken from.
//!
//! It has no trace of SQL++: the layer above decides what its cells and lanes stand for.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Expiry, Retention};

/// A group's key. Groups are read in the order of these bytes, and the first is never 255.
pub type GroupKey = Box<[u8]>;
/// A lane's number, and then bytes of which the group's least is wanted.
pub type Ranked = SmallVec<[u8; 16]>;

/// Whole numbers by cell. Those that are not there are 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sums(Vec<(u32, i128)>);

/// What one row adds to its group.
#[derive(Default)]
pub struct Share {
    pub group: SmallVec<[u8; 64]>,
    pub sums: SmallVec<[(u32, i128); 6]>,
    pub ranked: SmallVec<[Ranked; 2]>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub sums: Sums,
    /// Of each lane that has any, in order.
    pub least: Vec<Ranked>,
}

/// The first groups of a range of them.
#[derive(Default, Serialize, Deserialize)]
pub struct Groups {
    pub totals: Vec<(GroupKey, Totals)>,
    /// The last key that has been looked at, unless that is the whole range.
    pub through: Option<GroupKey>,
}

/// Which of a view's rows are read.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rows {
    All,
    /// Those whose items have lapsed.
    Kept,
}

/// When a view was defined. What had lapsed by then is not kept, though it may be removed later.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Since {
    pub time: u32,
    pub horizon: u32,
}

impl Since {
    pub fn had_lapsed(self, key: &[u8], expiry: Expiry) -> bool {
        let (period, horizon) = (None, self.horizon);
        expiry.has_passed(self.time) || Retention { period, horizon }.has_removed(key)
    }
}

impl Sums {
    #[inline]
    pub fn add(&mut self, cell: u32, amount: i128) {
        match self.0.binary_search_by_key(&cell, |sum| sum.0) {
            Ok(place) => {
                self.0[place].1 = self.0[place].1.wrapping_add(amount);
                if self.0[place].1 == 0 {
                    self.0.remove(place);
                }
            }
            Err(place) if amount != 0 => self.0.insert(place, (cell, amount)),
            Err(_) => {}
        }
    }

    pub fn absorb(&mut self, other: &Sums) {
        (other.0.iter()).for_each(|&(cell, amount)| self.add(cell, amount));
    }

    /// In order.
    pub fn all(&self) -> &[(u32, i128)] {
        &self.0
    }

    pub fn within(&self, cells: Range<u32>) -> &[(u32, i128)] {
        let place_of = |cell| self.0.partition_point(|sum| sum.0 < cell);
        &self.0[place_of(cells.start)..place_of(cells.end).max(place_of(cells.start))]
    }

    pub fn get(&self, cell: u32) -> i128 {
        self.within(cell..cell + 1).first().map_or(0, |sum| sum.1)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn footprint(&self) -> usize {
        self.0.capacity() * size_of::<(u32, i128)>()
    }
}

impl Share {
    pub fn footprint(&self) -> usize {
        let ranked = self.ranked.iter().map(|ranked| ranked.len());
        size_of::<Share>() + self.group.len() + size_of_val(&self.sums[..]) + ranked.sum::<usize>()
    }
}

impl Totals {
    pub fn of(share: &Share) -> Totals {
        let mut totals = Totals::default();
        totals.add(share);
        totals
    }

    pub fn add(&mut self, share: &Share) {
        (share.sums.iter()).for_each(|&(cell, amount)| self.sums.add(cell, amount));
        share.ranked.iter().for_each(|ranked| self.offer(ranked));
    }

    pub fn absorb(&mut self, other: &Totals) {
        self.sums.absorb(&other.sums);
        other.least.iter().for_each(|ranked| self.offer(ranked));
    }

    fn offer(&mut self, ranked: &Ranked) {
        if let Some(&lane) = ranked.first()
            && self.least_in(lane).is_none_or(|least| ranked < least)
        {
            self.set_least(lane, Some(ranked.clone()));
        }
    }

    pub fn least_in(&self, lane: u8) -> Option<&Ranked> {
        self.least.iter().find(|least| least.first() == Some(&lane))
    }

    pub fn set_least(&mut self, lane: u8, least: Option<Ranked>) {
        self.least.retain(|other| other.first() != Some(&lane));
        self.least.extend(least);
        self.least.sort_unstable();
    }

    pub fn footprint(&self) -> usize {
        let least = self
            .least
            .iter()
            .map(|least| size_of::<Ranked>() + least.len());
        size_of::<(GroupKey, Totals)>() + self.sums.footprint() + least.sum::<usize>()
    }
}

impl Groups {
    pub fn all() -> Range<Vec<u8>> {
        Vec::new()..vec![u8::MAX]
    }

    /// Of several parts that were read from the same start. It goes only as far as all of them do.
    pub fn merged(mut parts: Vec<Groups>) -> Groups {
        parts.retain(|part| !part.totals.is_empty() || part.through.is_some());
        if parts.len() <= 1 {
            return parts.pop().unwrap_or_default();
        }
        let through = parts.iter().filter_map(|part| part.through.clone()).min();
        let mut merged = BTreeMap::<GroupKey, Totals>::new();
        for (key, totals) in parts.into_iter().flat_map(|part| part.totals) {
            if through.as_ref().is_none_or(|through| key <= *through) {
                (merged.entry(key).and_modify(|sum| sum.absorb(&totals))).or_insert(totals);
            }
        }
        let totals = merged.into_iter().collect();
        Groups { totals, through }
    }

    pub fn footprint(&self) -> usize {
        self.totals
            .iter()
            .map(|(key, totals)| key.len() + totals.footprint())
            .sum()
    }

    /// Takes what it covers off the range that it was read from.
    pub fn take_off(&self, span: &mut Range<Vec<u8>>) {
        span.start = match &self.through {
            Some(through) => [&through[..], &[0]].concat(),
            None => span.end.clone(),
        };
    }

    /// They must come in the order of their keys.
    pub fn of(totals: impl IntoIterator<Item = (GroupKey, Totals)>) -> Groups {
        let (totals, through) = (totals.into_iter().collect(), None);
        Groups { totals, through }
    }

    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(&self.totals).expect("a vector takes everything")
    }

    /// For bytes that may have been edited.
    pub fn decode(bytes: &[u8]) -> Option<Groups> {
        let (totals, []): (Vec<(GroupKey, Totals)>, &[u8]) =
            postcard::take_from_bytes(bytes).ok()?
        else {
            return None;
        };
        let is_sound = |(key, totals): &(GroupKey, Totals)| {
            key.len() <= MAX_GROUP_KEY
                && key.first() != Some(&u8::MAX)
                && totals.sums.0.is_sorted_by(|a, b| a.0 < b.0)
                && totals
                    .least
                    .iter()
                    .all(|least| (1..=MAX_GROUP_KEY).contains(&least.len()))
        };
        let through = None;
        totals
            .iter()
            .all(is_sound)
            .then_some(Groups { totals, through })
    }
}

/// Also of what is ranked. Both together must fit a key of the cold files.
pub const MAX_GROUP_KEY: usize = 8 << 10;
