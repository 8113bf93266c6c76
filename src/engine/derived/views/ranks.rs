//! How the values that one group ranks have changed. A lane's least can be removed, so all are needed.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::ops::Bound;
use std::{iter, mem};

use smallvec::SmallVec;

use crate::model::totals::Ranked;

/// A share of the tree's nodes, which are about half full, and the smallest node.
const COUNTED_BYTES: usize = 56;
const FIRST_NODE_BYTES: usize = 320;
/// A removal has to count all that waits, under the view's lock.
const MOST_WAITING_BYTES: usize = 4000;

#[derive(Clone, Default)]
pub struct Ranks {
    /// How many more rows have each value, or how many fewer.
    counted: BTreeMap<Ranked, i64>,
    /// The length of those that are too long to be held inline.
    spilled: usize,
    /// No counted value is in a later one.
    last_lane: u8,
    /// What has been added since, each after its length. A search of the tree costs several cache
    /// misses, which a burst of them shares.
    waiting: Vec<u8>,
    waiting_count: usize,
    /// Of each lane.
    least_waiting: SmallVec<[Ranked; 1]>,
}

impl Ranks {
    /// One or two values of each lane, with their changes. None of the lane's is below them.
    pub fn firsts(&self) -> impl Iterator<Item = (&Ranked, i64)> {
        (self.first_counted().map(|(first, &count)| (first, count)))
            .chain(self.least_waiting.iter().map(|least| (least, 1)))
    }

    /// In no order, and perhaps with a value several times.
    pub fn lane(&self, lane: u8) -> impl Iterator<Item = (&[u8], i64)> {
        let waiting = each_in(&self.waiting).filter(move |ranked| ranked[0] == lane);
        (self.counted_in(lane).map(|(it, &count)| (&it[..], count)))
            .chain(waiting.map(|ranked| (ranked, 1)))
    }

    /// Each value once, in order.
    pub fn all(&self) -> Cow<'_, BTreeMap<Ranked, i64>> {
        if self.waiting.is_empty() {
            return Cow::Borrowed(&self.counted);
        }
        let mut copy = self.clone();
        copy.count_waiting();
        Cow::Owned(copy.counted)
    }

    /// All that a read needs of the newest layer: a value that it has added is there, so no later
    /// one can be the least.
    pub fn excerpt(&self) -> Ranks {
        let mut excerpt = Ranks::default();
        for (first, &count) in self.first_counted() {
            if count > 0 {
                excerpt.add(first);
                continue;
            }
            for (ranked, &count) in self.counted_in(first[0]) {
                excerpt.count(ranked, count);
                if count > 0 {
                    break;
                }
            }
        }
        (self.least_waiting.iter()).for_each(|least| excerpt.add(least));
        excerpt
    }

    #[inline]
    pub fn add(&mut self, ranked: &[u8]) {
        if self.waiting.len() + ranked.len() > MOST_WAITING_BYTES {
            self.count_waiting();
        }
        self.waiting.extend((ranked.len() as u16).to_le_bytes());
        self.waiting.extend_from_slice(ranked);
        self.waiting_count += 1;
        match self.least_waiting.iter_mut().find(|it| it[0] == ranked[0]) {
            None => self.least_waiting.push(Ranked::from_slice(ranked)),
            Some(least) if *ranked < **least => {
                least.clear();
                least.extend_from_slice(ranked);
            }
            Some(_) => {}
        }
    }

    /// `change` is how many more rows have the value.
    pub fn change(&mut self, ranked: &[u8], change: i64) {
        self.count_waiting();
        self.count(ranked, change);
    }

    /// For kept rows, which are never removed, so that only each lane's least matters.
    pub fn offer(&mut self, ranked: &Ranked) {
        let least = self.counted_in(ranked[0]).next().map(|it| it.0.clone());
        if least.as_ref().is_none_or(|least| ranked < least) {
            least.inspect(|least| self.count(least, -1));
            self.count(ranked, 1);
        }
    }

    /// At least as many as [`Ranks::all`] has.
    #[inline]
    pub fn len(&self) -> usize {
        self.counted.len() + self.waiting_count
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn footprint(&self) -> usize {
        let counted = match self.counted.len() {
            0 => 0,
            count => FIRST_NODE_BYTES + count * COUNTED_BYTES + self.spilled,
        };
        counted + self.waiting.capacity()
    }

    fn count_waiting(&mut self) {
        each_in(&mem::take(&mut self.waiting)).for_each(|ranked| self.count(ranked, 1));
        (self.waiting_count, self.least_waiting) = (0, SmallVec::new());
    }

    fn count(&mut self, ranked: &[u8], change: i64) {
        let key = Ranked::from_slice(ranked);
        let spilled = if key.spilled() { key.len() } else { 0 };
        match self.counted.entry(key) {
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

    fn first_counted(&self) -> impl Iterator<Item = (&Ranked, &i64)> {
        iter::successors(self.counted.first_key_value(), |(last, _)| {
            let next_lane = (last[0] < self.last_lane).then(|| last[0] + 1)?;
            self.counted_from(next_lane).next()
        })
    }

    fn counted_from(&self, lane: u8) -> impl Iterator<Item = (&Ranked, &i64)> {
        (self.counted).range::<[u8], _>((Bound::Included(&[lane][..]), Bound::Unbounded))
    }

    fn counted_in(&self, lane: u8) -> impl Iterator<Item = (&Ranked, &i64)> {
        (self.counted_from(lane)).take_while(move |(ranked, _)| ranked[0] == lane)
    }
}

fn each_in(mut waiting: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let (len, rest) = waiting.split_first_chunk()?;
        let ranked;
        (ranked, waiting) = rest.split_at(u16::from_le_bytes(*len).into());
        Some(ranked)
    })
}
