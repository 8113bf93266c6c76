//! Reading the events of some types and hours, and leaping over the rest.
//!
//! A type's series lie together in the order of their hours, so two leaps pass all that is not
//! wanted of it. But the type `a::2025` lies among the series of `a`, and must not be leapt over.
//! So a leap stays within hours that begin with more digits than follow `::` in any stored type.

use std::sync::Arc;

use super::error::Result;
use super::layout::{self, EVENTS, Place};
use super::summary::{self, TellingDigits};
use super::tree::{Bytes, Entries, KeyRange, Snapshot, Walk};
use crate::model::event_key::{Event, EventType, HOUR_DIGITS, digits_after_colons};
use crate::model::{EventRanges, Names, union};

/// A leap searches every layer of files, so a few entries are stepped over first.
const STEPS_BEFORE_LEAP: usize = 4;

impl TellingDigits {
    /// Once these series have been added to those of `before`.
    pub fn with<'a>(before: &dyn Snapshot, series: impl Iterator<Item = &'a [u8]>) -> Result<Self> {
        let mut digits = summary::telling_digits(before)?.0;
        let events = layout::sections(EVENTS, EVENTS);
        if digits.is_none() && (before.range(events, Walk::Forwards).next().transpose()?).is_none()
        {
            digits = Some(1);
        }
        let needed = series.map(|it| digits_after_colons(it) + 1);
        let digits = digits.map(|digits| needed.fold(digits, usize::max));
        Ok(TellingDigits(digits.filter(|&it| it <= HOUR_DIGITS)))
    }
}

/// The parts of the tree that can hold such events. No two overlap.
pub fn tree_ranges(wanted: &EventRanges) -> Vec<KeyRange> {
    let (Some(first), Some(last)) = (wanted.hours().first(), wanted.hours().last()) else {
        return Vec::new();
    };
    let ranges = wanted.types().iter().flat_map(|names| {
        let Some(name) = EventRanges::only_name(names) else {
            let prefix = unescaped_prefix(names);
            return vec![starting_with(prefix)..past(prefix)];
        };
        // Some writers do not use the escape.
        let spellings = name.parse().into_iter().chain([EventType::verbatim(name)]);
        let in_hours = spellings.map(|spelled: EventType| {
            let series = |hour| format!("{}::{hour}", spelled.spelling());
            starting_with(series(first.first).as_bytes())..past(series(last.last).as_bytes())
        });
        in_hours.collect()
    });
    union(ranges.collect())
}

/// What all these names begin with, as far as keys are sure to spell it the same.
fn unescaped_prefix(names: &Names) -> &[u8] {
    let pairs = names.start.iter().zip(&names.end);
    let same = pairs.take_while(|&(a, b)| a == b && a.is_ascii_graphic() && *a != b'%');
    &names.start[..same.count()]
}

fn starting_with(prefix: &[u8]) -> Vec<u8> {
    [&[EVENTS], prefix].concat()
}

/// Only a type that is not UTF-8 lies beyond it and has the prefix.
fn past(prefix: &[u8]) -> Vec<u8> {
    [&[EVENTS], prefix, &[u8::MAX]].concat()
}

/// The entries in one range of the tree that belong to wanted series.
pub struct EventWalk {
    snapshot: Arc<dyn Snapshot>,
    wanted: Arc<EventRanges>,
    entries: Entries,
    end: Vec<u8>,
    /// Read at the first leap.
    digits: Option<TellingDigits>,
}

impl EventWalk {
    pub fn new(snapshot: &Arc<dyn Snapshot>, wanted: &Arc<EventRanges>, range: KeyRange) -> Self {
        EventWalk {
            end: range.end.clone(),
            entries: snapshot.range(range, Walk::Forwards),
            snapshot: snapshot.clone(),
            wanted: wanted.clone(),
            digits: None,
        }
    }

    fn next_wanted(&mut self) -> Result<Option<(Bytes, Bytes)>> {
        let mut steps = 0;
        while let Some((tree_key, stored)) = self.entries.next().transpose()? {
            let series = match Place::of(&tree_key) {
                Some(Place::Run(run) | Place::Apart(run, _)) => run.series,
                // The scan reports it as damage.
                _ => return Ok(Some((tree_key, stored))),
            };
            let event = Event::in_series(series, 0);
            if event.is_some_and(|it| self.wanted.first_hour_from(&it) == Some(it.hour)) {
                return Ok(Some((tree_key, stored)));
            }
            steps += 1;
            if steps % STEPS_BEFORE_LEAP == 0 {
                let start = self.next_place(series, event)?;
                if start >= self.end {
                    break;
                }
                self.entries = (self.snapshot).range(start..self.end.clone(), Walk::Forwards);
            }
        }
        Ok(None)
    }

    /// Where to go on from a series that is not wanted.
    fn next_place(&mut self, series: &[u8], event: Option<Event>) -> Result<Vec<u8>> {
        if self.digits.is_none() {
            self.digits = Some(summary::telling_digits(&*self.snapshot)?);
        }
        let (Some(event), Some(TellingDigits(Some(digits)))) = (event, self.digits) else {
            return Ok(layout::series_range(series).end);
        };
        let before_hour = &series[..event.spelling.len() + "::".len()];
        let farthest = past(&series[..before_hour.len() + digits]);
        Ok(match self.wanted.first_hour_from(&event) {
            Some(hour) => {
                let next = [before_hour, hour.to_string().as_bytes()].concat();
                farthest.min(starting_with(&next))
            }
            None => farthest,
        })
    }
}

impl Iterator for EventWalk {
    type Item = Result<(Bytes, Bytes)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_wanted().transpose()
    }
}
