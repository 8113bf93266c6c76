//! Counting a search's matches, which come in no order, and keeping the newest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::engine::{Grant, Reserve};
use crate::model::event_key::{Event, EventType, Hour};
use crate::query::{self, Value};

/// An entry in a map of counts, or of numbers.
const ENTRY_FOOTPRINT: usize = 48;
/// An entry for a type, with the longest name and a map of its own.
const TYPE_FOOTPRINT: usize = 600;

/// A later one compares greater.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Place<'a> {
    pub hour: Hour,
    /// When it was stored, but never after a higher number of its series was.
    stamp: u64,
    pub number: u64,
    pub event_type: &'a EventType,
}

/// The matches of one hour that may be among the newest.
#[derive(Clone, Default)]
struct Candidates {
    /// The CAS of each type's highest numbers.
    series: BTreeMap<EventType, BTreeMap<u64, u64>>,
    count: usize,
}

pub struct Findings {
    pub by_hour: BTreeMap<Hour, u64>,
    pub by_type: BTreeMap<EventType, u64>,
    /// Events that there was no memory to read.
    pub too_large: u64,
    candidates: BTreeMap<Hour, Candidates>,
    /// How many of the newest matches are listed, and of which hour if not of all.
    listed: (usize, Option<Hour>),
    reserve: Arc<Reserve>,
    memory: Grant,
}

impl Findings {
    pub fn new(listed: (usize, Option<Hour>), reserve: &Arc<Reserve>) -> Findings {
        Findings {
            by_hour: BTreeMap::new(),
            by_type: BTreeMap::new(),
            too_large: 0,
            candidates: BTreeMap::new(),
            listed,
            reserve: reserve.clone(),
            memory: reserve.empty_grant(),
        }
    }

    pub fn copy(&self) -> query::Result<Findings> {
        Ok(Findings {
            memory: self.reserve.take(self.memory.bytes())?,
            by_hour: self.by_hour.clone(),
            by_type: self.by_type.clone(),
            candidates: self.candidates.clone(),
            reserve: self.reserve.clone(),
            ..*self
        })
    }

    pub fn listed_hour(&self) -> Option<Hour> {
        self.listed.1
    }

    /// Each row has an event's id and its CAS.
    pub fn add(&mut self, rows: &[Value]) -> query::Result<()> {
        let most_growth = rows.len() * 2 * (ENTRY_FOOTPRINT + TYPE_FOOTPRINT);
        self.memory.resize(self.footprint() + most_growth)?;
        for row in rows {
            if let Some([Value::Text(id), cas]) = row.as_array()
                && let Some(event) = Event::of(id.as_bytes())
            {
                self.add_event(event, cas.as_integer().unwrap_or(0) as u64);
            }
        }
        // An hour's are not needed once later hours have enough.
        let mut later = 0;
        let last_needed = self.candidates.iter().rev().find(|(_, candidates)| {
            later += candidates.count;
            later >= self.listed.0
        });
        if let Some((&hour, _)) = last_needed {
            self.candidates = self.candidates.split_off(&hour);
        }
        Ok(self.memory.resize(self.footprint())?)
    }

    fn add_event(&mut self, event: Event, cas: u64) {
        let (event_type, (most, only)) = (EventType::verbatim(event.spelling), self.listed);
        *self.by_hour.entry(event.hour).or_default() += 1;
        *self.by_type.entry(event_type.clone()).or_default() += 1;
        if only.is_none_or(|only| only == event.hour) {
            let candidates = self.candidates.entry(event.hour).or_default();
            let numbers = candidates.series.entry(event_type).or_default();
            numbers.insert(event.number, cas);
            match numbers.len() > most {
                true => drop(numbers.pop_first()),
                false => candidates.count += 1,
            }
        }
    }

    fn footprint(&self) -> usize {
        let of_hour =
            |it: &Candidates| it.series.len() * TYPE_FOOTPRINT + it.count * ENTRY_FOOTPRINT;
        self.by_hour.len() * ENTRY_FOOTPRINT
            + self.by_type.len() * TYPE_FOOTPRINT
            + self.candidates.values().map(of_hour).sum::<usize>()
    }

    /// Newest first.
    pub fn newest(&self) -> impl Iterator<Item = Place<'_>> {
        let mut newest = BTreeSet::new();
        for (&hour, candidates) in &self.candidates {
            for (event_type, numbers) in &candidates.series {
                let mut stamp = u64::MAX;
                for (&number, &cas) in numbers.iter().rev() {
                    stamp = stamp.min(cas);
                    newest.insert(Place {
                        hour,
                        stamp,
                        number,
                        event_type,
                    });
                    if newest.len() > self.listed.0 {
                        newest.pop_first();
                    }
                }
            }
        }
        newest.into_iter().rev()
    }
}
