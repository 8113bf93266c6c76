//! A view's rows in the cold files: adding memory's layers to them, to be read or to be stored.
//!
//! Each group has one entry with its [`Totals`]. Live rows also have an entry for each ranked value,
//! with how many rows have it. Those are read only when a group's least has been removed.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::de::DeserializeOwned;
use smallvec::SmallVec;

use super::delta::{Delta, GroupDelta};
use crate::model::totals::{GroupKey, Groups, Ranked, Totals};
use crate::storage::cold::{Bytes, ColdError, Derived, DerivedChange, InFile, Walk};

const TOTALS: u8 = 0;
const RANKED: u8 = 1;
/// A read takes about this much from each layer at a time.
const PIECE_BYTES: usize = 1 << 20;
/// Looking an entry up costs about as much as stepping over this many.
const STEPS_PER_LOOKUP: usize = 8;

type Result<T> = std::result::Result<T, ColdError>;
type Entry = (Box<[u8]>, Bytes);
/// The first groups of one layer, and whether it has more.
pub type Piece<T> = (Vec<(GroupKey, T)>, bool);

/// The live rows of one view, or its kept ones.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub cold: Option<&'a Derived>,
    pub id: u64,
    pub has_ranked: bool,
    /// A build counts an item after the writes that followed it, so until it has been stored, a
    /// layer can have removed what none has added.
    pub is_settled: bool,
}

/// What a checkpoint writes for it.
pub struct Writes {
    pub id: u64,
    entries: Vec<Write>,
}

struct Write {
    key: Vec<u8>,
    value: Option<Vec<u8>>,
    old_len: Option<usize>,
}

pub fn piece_of<T>(
    groups: impl Iterator<Item = (GroupKey, T)>,
    footprint: impl Fn(&T) -> usize,
) -> Piece<T> {
    let (mut piece, mut bytes) = (Vec::new(), 0);
    for (key, group) in groups {
        if bytes >= PIECE_BYTES {
            return (piece, true);
        }
        bytes += key.len() + footprint(&group);
        piece.push((key, group));
    }
    (piece, false)
}

impl Stored<'_> {
    /// `recent` has been copied from `span` of the newest layer.
    pub fn read(
        self,
        span: &Range<Vec<u8>>,
        recent: &Piece<GroupDelta>,
        frozen: Option<&Delta>,
    ) -> Result<Groups> {
        let mut failure = Ok(());
        let entries = self.range(&(totals_key(&span.start)..totals_key(&span.end)));
        let stored = entries.map(|entry| {
            let (key, value) = entry?;
            Ok((key[1..].into(), self.decode(&value)?))
        });
        let stored = piece_of(
            stored.map_while(|it| it.map_err(|error| failure = Err(error)).ok()),
            Totals::footprint,
        );
        failure?;
        let frozen = frozen.into_iter().flat_map(|frozen| frozen.range(span));
        let frozen = piece_of(frozen.map(|(key, group)| (key.clone(), group)), |it| {
            it.sums.footprint() + size_of::<Totals>()
        });

        let ends = [end_of(&stored), end_of(&frozen), end_of(recent)];
        let through = ends.into_iter().flatten().min().cloned();
        let is_read = |key: &GroupKey| through.as_ref().is_none_or(|through| key <= through);
        let mut groups = BTreeMap::from_iter(stored.0.into_iter().filter(|(key, _)| is_read(key)));
        let mut changed = BTreeMap::<_, SmallVec<[_; 2]>>::new();
        let layers = (frozen.0.iter().map(|(key, group)| (key, *group)))
            .chain(recent.0.iter().map(|(key, group)| (key, group)));
        for (key, group) in layers.filter(|(key, _)| is_read(key)) {
            changed.entry(key).or_default().push(group);
        }
        for (key, layers) in changed {
            self.add(groups.entry(key.clone()).or_default(), key, &layers)?;
        }
        let totals = groups
            .into_iter()
            .filter(|(_, totals)| !totals.sums.is_empty())
            .collect();
        Ok(Groups { totals, through })
    }

    pub fn totals(self, group: &[u8]) -> Result<Totals> {
        let found = self
            .cold
            .map(|cold| cold.get(self.id, &totals_key(group)))
            .transpose()?;
        found
            .flatten()
            .map_or_else(|| Ok(Totals::default()), |value| self.decode(&value))
    }

    pub fn writes(self, delta: &Delta) -> Result<Writes> {
        let mut entries = Vec::new();
        let mut lookup = Lookup::new(self, TOTALS, delta.iter().count());
        for (key, group) in delta.iter() {
            entries
                .push(lookup.rewrite(totals_key(key), |totals| self.add(totals, key, &[group]))?);
        }
        let ranked = delta.iter().filter(|_| self.has_ranked);
        let mut lookup = Lookup::new(
            self,
            RANKED,
            delta.iter().map(|(_, it)| it.ranked.len()).sum(),
        );
        for (key, group) in ranked {
            for (ranked, change) in group.ranked.all().iter() {
                entries.push(lookup.rewrite(ranked_key(key, ranked), |count: &mut i64| {
                    *count += change;
                    Ok(())
                })?);
            }
        }
        Ok(Writes {
            id: self.id,
            entries,
        })
    }

    /// Brings a group's stored totals up to date.
    fn add(self, totals: &mut Totals, key: &[u8], layers: &[&GroupDelta]) -> Result<()> {
        layers
            .iter()
            .for_each(|layer| totals.sums.absorb(&layer.sums));
        let mut firsts =
            SmallVec::<[_; 4]>::from_iter(layers.iter().flat_map(|layer| layer.ranked.firsts()));
        firsts.sort_unstable_by_key(|first| first.0[0]);
        for firsts in firsts.chunk_by(|a, b| a.0[0] == b.0[0]) {
            let lane = firsts[0].0[0];
            let old = totals.least_in(lane);
            let lowest = firsts.iter().map(|first| first.0).chain(old).min();
            let stays = |&(first, count): &(&Ranked, i64)| count > 0 || Some(first) > lowest;
            let least = match self.is_settled && firsts.iter().all(stays) || !self.has_ranked {
                true => lowest.cloned(),
                false => self.search(key, lane, old.filter(|_| self.is_settled), layers)?,
            };
            totals.set_least(lane, least);
        }
        Ok(())
    }

    /// The least value in the lane that some row still has. The files have none below `floor`.
    fn search(
        self,
        key: &[u8],
        lane: u8,
        floor: Option<&Ranked>,
        layers: &[&GroupDelta],
    ) -> Result<Option<Ranked>> {
        let mut changes = BTreeMap::<&[u8], i64>::new();
        for (ranked, count) in layers.iter().flat_map(|layer| layer.ranked.lane(lane)) {
            *changes.entry(ranked).or_default() += count;
        }
        let start = ranked_key(key, floor.map_or(&[lane], |floor| &floor[..]));
        let mut stored = None;
        for entry in self.range(&(start..ranked_key(key, &[lane + 1]))) {
            let (entry_key, count) = entry?;
            let ranked = &entry_key[1 + key.len()..];
            if self.decode::<i64>(&count)? + changes.remove(ranked).unwrap_or(0) > 0 {
                stored = Some(Ranked::from_slice(ranked));
                break;
            }
        }
        let added = changes.into_iter().find(|&(_, count)| count > 0);
        Ok(added
            .map(|(ranked, _)| Ranked::from_slice(ranked))
            .into_iter()
            .chain(stored)
            .min())
    }

    fn range(self, keys: &Range<Vec<u8>>) -> impl Iterator<Item = Result<Entry>> + use<> {
        (self
            .cold
            .map(|cold| cold.range(self.id, keys, Walk::Forwards)))
        .into_iter()
        .flatten()
    }

    fn decode<T: DeserializeOwned>(self, value: &[u8]) -> Result<T> {
        (postcard::from_bytes(value).ok()).in_file(self.cold.expect("it was read there").path())
    }
}

/// Finds the entries of rising keys: by stepping while they are close together, and then one by one.
struct Lookup<'a> {
    stored: Stored<'a>,
    section: u8,
    steps_left: usize,
    entries: Option<Box<dyn Iterator<Item = Result<Entry>>>>,
    /// The first entry that has not been passed.
    ahead: Option<Entry>,
}

impl<'a> Lookup<'a> {
    fn new(stored: Stored<'a>, section: u8, keys: usize) -> Lookup<'a> {
        Lookup {
            stored,
            section,
            steps_left: keys * STEPS_PER_LOOKUP,
            entries: None,
            ahead: None,
        }
    }

    /// An entry that `change` leaves empty is deleted.
    fn rewrite<T>(
        &mut self,
        key: Vec<u8>,
        change: impl FnOnce(&mut T) -> Result<()>,
    ) -> Result<Write>
    where
        T: Default + PartialEq + DeserializeOwned + serde::Serialize,
    {
        let old = self.find(&key)?;
        let mut new =
            (old.as_ref()).map_or_else(|| Ok(T::default()), |old| self.stored.decode(old))?;
        change(&mut new)?;
        Ok(Write {
            key,
            value: (new != T::default())
                .then(|| postcard::to_stdvec(&new).expect("a vector takes it")),
            old_len: old.map(|old| old.len()),
        })
    }

    fn find(&mut self, key: &[u8]) -> Result<Option<Bytes>> {
        let Some(cold) = self.stored.cold else {
            return Ok(None);
        };
        if self.entries.is_none() {
            let mut entries = Box::new(self.stored.range(&(key.to_vec()..vec![self.section + 1])));
            self.ahead = entries.next().transpose()?;
            self.entries = Some(entries);
        }
        while self.ahead.as_ref().is_some_and(|ahead| *ahead.0 < *key) {
            let Some(left) = self.steps_left.checked_sub(1) else {
                return cold.get(self.stored.id, key);
            };
            self.steps_left = left;
            self.ahead = self.entries.as_mut().and_then(Iterator::next).transpose()?;
        }
        Ok((self.ahead.as_ref())
            .filter(|ahead| *ahead.0 == *key)
            .map(|ahead| ahead.1.clone()))
    }
}

impl Writes {
    pub fn iter(&self) -> impl Iterator<Item = DerivedChange<'_>> {
        self.entries.iter().map(|write| DerivedChange {
            id: self.id,
            key: &write.key,
            value: write.value.as_deref(),
            old_len: write.old_len,
        })
    }
}

fn end_of<T>((groups, has_more): &Piece<T>) -> Option<&GroupKey> {
    groups.last().filter(|_| *has_more).map(|last| &last.0)
}

fn totals_key(group: &[u8]) -> Vec<u8> {
    [&[TOTALS], group].concat()
}

fn ranked_key(group: &[u8], ranked: &[u8]) -> Vec<u8> {
    [&[RANKED], group, ranked].concat()
}
