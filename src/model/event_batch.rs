//! Events of many series, and the rounds in which they are stored.

use foldhash::HashMap;

use super::append::{Events, Source};
use super::event_key::{Keys, Series};

pub struct EventBatch {
    pub source: Option<Source>,
    series: HashMap<Series, Vec<u8>>,
    bytes: usize,
}

/// What became of the events that one command was given.
pub enum Progress<R> {
    /// This many of the first are stored, and the rest are to be sent again.
    Stored(usize),
    FirstRefused(R),
    /// With all that follow them in their series.
    AllRefused(R),
}

impl EventBatch {
    pub fn new(source: Option<Source>) -> EventBatch {
        EventBatch {
            source,
            series: HashMap::default(),
            bytes: 0,
        }
    }

    /// Positions start above 0, and rise from one event to the next.
    #[inline]
    pub fn push(&mut self, series: &Series, json: &[u8], position: u64) {
        let packed = match self.series.get_mut(series) {
            Some(packed) => packed,
            None => self.series.entry(series.clone()).or_default(),
        };
        Events::pack(position, json, packed);
        self.bytes += json.len();
    }

    /// The length of its events.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn series(&self) -> impl Iterator<Item = (Keys, Events<'_>)> {
        (self.series.iter()).map(|(series, packed)| (series.keys(), Events::Packed(packed)))
    }

    /// Gives `round` the next command's worth of each series until none is left, and tells `ended`
    /// of the events that are stored or refused. A series never has two commands on their way, as
    /// the second could pass the position of an event that the first had not stored.
    pub fn store<R, E>(
        &self,
        mut round: impl FnMut(&[(&Keys, Events)]) -> Result<Vec<Progress<R>>, E>,
        mut ended: impl FnMut(&Keys, Events, Option<R>),
    ) -> Result<(), E> {
        let mut pending = Vec::from_iter(self.series());
        while !pending.is_empty() {
            let commands = pending.iter().map(|(keys, rest)| {
                (
                    keys,
                    { *rest }.split_off_some(Events::MAX_BYTES, usize::MAX).0,
                )
            });
            let outcomes = round(&Vec::from_iter(commands))?;
            for ((keys, rest), progress) in pending.iter_mut().zip(outcomes) {
                let (count, refusal) = match progress {
                    Progress::Stored(count) => (count, None),
                    Progress::FirstRefused(cause) => (1, Some(cause)),
                    Progress::AllRefused(cause) => (usize::MAX, Some(cause)),
                };
                let mut left = 0..count;
                ended(
                    keys,
                    rest.split_off(|_, _| left.next().is_some()).0,
                    refusal,
                );
            }
            pending.retain(|(_, rest)| !rest.is_empty());
        }
        Ok(())
    }
}
