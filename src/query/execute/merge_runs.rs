//! The second half of an external sort: reading sorted runs as one.

use std::cmp::Ordering;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::spill::{RunReader, SpillFile, SpilledRun};
use crate::query::{Budget, Result};

/// More runs than this are first merged into fewer.
const MOST_AT_ONCE: usize = 128;

/// Yields records in order. Of those that tie, an earlier run's come first. Each stays charged until
/// the next is asked for.
pub struct MergedRuns<'b, T, F> {
    readers: Vec<RunReader<'b>>,
    /// The next record of each reader that has one, with that reader's place. The least is last.
    heads: Vec<(T, usize)>,
    /// The reader of the record that was yielded last.
    taken_from: Option<usize>,
    compare: F,
}

impl<'b, T, F> MergedRuns<'b, T, F>
where
    T: Serialize + DeserializeOwned,
    F: Fn(&T, &T) -> Ordering + Copy,
{
    /// Each run must be in the order of `compare`.
    pub fn new(mut runs: Vec<SpilledRun>, compare: F, budget: &'b Budget) -> Result<Self> {
        loop {
            let cost = runs.iter().map(SpilledRun::reading_cost).max();
            let width = (budget.working_memory() / cost.unwrap_or(1)).clamp(2, MOST_AT_ONCE);
            if runs.len() <= width {
                return Self::of(runs, compare, budget);
            }
            let (mut file, mut shorter) = (SpillFile::new(budget)?, runs.into_iter());
            runs = Vec::new();
            while shorter.len() > 0 {
                let mut merged = Self::of(shorter.by_ref().take(width), compare, budget)?;
                while let Some((record, weight)) = merged.next_with_weight()? {
                    file.write(&record, weight)?;
                }
                runs.push(file.end_run()?);
            }
        }
    }

    fn of(
        runs: impl IntoIterator<Item = SpilledRun>,
        compare: F,
        budget: &'b Budget,
    ) -> Result<Self> {
        let mut merged = MergedRuns {
            readers: runs.into_iter().map(|run| run.read(budget)).collect(),
            heads: Vec::new(),
            taken_from: None,
            compare,
        };
        (0..merged.readers.len()).try_for_each(|place| merged.advance(place))?;
        Ok(merged)
    }

    pub fn next(&mut self) -> Result<Option<T>> {
        Ok(self.next_with_weight()?.map(|(record, _)| record))
    }

    fn next_with_weight(&mut self) -> Result<Option<(T, usize)>> {
        if let Some(place) = self.taken_from.take() {
            self.advance(place)?;
        }
        Ok(self.heads.pop().map(|(record, place)| {
            self.taken_from = Some(place);
            (record, self.readers[place].weight())
        }))
    }

    fn advance(&mut self, place: usize) -> Result<()> {
        if let Some(record) = self.readers[place].next()? {
            let comes_later = |(other, other_place): &(T, usize)| {
                let order = (self.compare)(other, &record);
                order.then(other_place.cmp(&place)).is_gt()
            };
            let at = self.heads.partition_point(comes_later);
            self.heads.insert(at, (record, place));
        }
        Ok(())
    }
}
