//! The keys that a checkpoint is to write.

use foldhash::HashMap;

use super::layout::{self, RunId};

/// A set of keys, each of 1 to [`MAX_KEY_LEN`](crate::model::MAX_KEY_LEN) bytes.
#[derive(Default)]
pub struct Changes {
    series_ids: HashMap<Box<[u8]>, u32>,
    /// A bit for each changed slot, by series id and run number.
    runs: HashMap<(u32, u64), u64>,
    items: Keys,
}

impl Changes {
    pub fn add(&mut self, key: &[u8]) {
        let Some((series, number)) = layout::event_of(key) else {
            self.items.push(&layout::item_key(key));
            return;
        };
        let id = self.series_ids.get(series).copied().unwrap_or_else(|| {
            let id = self.series_ids.len() as u32;
            self.series_ids.insert(series.into(), id);
            id
        });
        let (run, slot) = RunId::of(series, number);
        *self.runs.entry((id, run.number)).or_default() |= 1 << slot;
    }

    /// The tree keys of the items that are not events, in order.
    pub(super) fn items(&self) -> Vec<&[u8]> {
        let mut keys: Vec<_> = self.items.iter().collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    /// The runs with their changed slots, in order.
    pub(super) fn runs(&self) -> Vec<(RunId<'_>, u64)> {
        let mut series: Vec<_> = self.series_ids.iter().collect();
        series.sort_unstable();
        let mut ranks = vec![0; series.len()];
        for (rank, &(_, &id)) in series.iter().enumerate() {
            ranks[id as usize] = rank;
        }
        let ranked =
            |(&(id, number), &slots): (&(u32, u64), _)| (ranks[id as usize], number, slots);
        let mut runs: Vec<(usize, u64, u64)> = self.runs.iter().map(ranked).collect();
        runs.sort_unstable();
        let named = |(rank, number, slots): (usize, _, _)| {
            let series = series[rank].0;
            (RunId { series, number }, slots)
        };
        runs.into_iter().map(named).collect()
    }
}

/// A list of keys in one allocation.
#[derive(Default)]
pub struct Keys {
    bytes: Vec<u8>,
    ends: Vec<u32>,
}

impl Keys {
    /// Returns the key's index.
    pub fn push(&mut self, key: &[u8]) -> u32 {
        self.push_with(|bytes| bytes.extend_from_slice(key))
    }

    pub fn push_with(&mut self, append: impl FnOnce(&mut Vec<u8>)) -> u32 {
        append(&mut self.bytes);
        let end = self.bytes.len().try_into();
        self.ends
            .push(end.expect("a checkpoint has under 4 GiB of keys"));
        self.ends.len() as u32 - 1
    }

    pub fn get(&self, index: u32) -> &[u8] {
        let start = index
            .checked_sub(1)
            .map_or(0, |before| self.ends[before as usize]);
        &self.bytes[start as usize..self.ends[index as usize] as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.ends.len() as u32).map(|index| self.get(index))
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }
}
