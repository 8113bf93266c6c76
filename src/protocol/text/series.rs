//! `counters` and `types`, which find a bucket's events by their counters and read no other key.

use std::collections::BTreeMap;

use super::reply::{self, Failure};
use super::words::Words;
use crate::cluster::{Handle, Scan};
use crate::engine::{Grant, Scanned};
use crate::model::event_key::{EventType, Hour, split_counter_key};
use crate::model::{Attempt, Hours, Refusal, Selection, TypeSummary, parse_counter};
use crate::protocol::printable::printable;

const BAD_HOUR: &str = "CLIENT_ERROR an hour is written YYYYMMDDHH";
const BAD_TYPE: &str = "CLIENT_ERROR a type is UTF-8, or * for all";
/// What a type takes besides its name: its place in a half-empty node of the tree.
const TYPE_FOOTPRINT: usize = 2 * size_of::<(Box<str>, TypeSummary)>() + 16;
const TYPES_PER_STEP: usize = 256;

/// For `counters [TYPE] [FIRST] [LAST]`.
pub fn counters(event_type: &[u8], hours: Words) -> Result<Scan, Failure> {
    let event_type = match str::from_utf8(event_type).map_err(|_| BAD_TYPE)? {
        "" | "*" => None,
        spelling => Some(EventType::verbatim(spelling)),
    };
    let selection = Selection::counters_in(event_type.as_ref(), parse_hours(hours)?);
    Ok(Scan::items(selection))
}

fn parse_hours<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> Result<Hours, Failure> {
    let mut next_or = |default: Hour| match words.find(|word| !word.is_empty()) {
        Some(word) => String::from_utf8_lossy(word).parse().map_err(|_| BAD_HOUR),
        None => Ok(default),
    };
    Ok(Hours {
        first: next_or(Hours::all().first)?,
        last: next_or(Hours::all().last)?,
    })
}

fn read_counter(found: Scanned<'_>) -> Option<(&str, Hour, u64)> {
    let (spelling, hour) = split_counter_key(found.item.key)?;
    Some((spelling, hour, parse_counter(found.item.value)?))
}

pub fn write_counter(found: Scanned, out: &mut Vec<u8>) {
    if let Some((spelling, hour, counter)) = read_counter(found) {
        write_line("COUNTER", spelling, &format!("{hour} {counter}"), out);
    }
}

fn write_line(word: &str, spelling: &str, figures: &str, out: &mut Vec<u8>) {
    let shown = printable(spelling.as_bytes());
    let note = if shown == spelling { "" } else { " escaped" };
    reply::line(&format!("{word} {shown} {figures}{note}"), out);
}

/// For `types [FIRST] [LAST]`. The counters are added up here, since there may be millions.
pub struct Types {
    scan: Scan,
    summaries: BTreeMap<Box<str>, TypeSummary>,
    memory: Grant,
}

impl Types {
    pub fn new(first: &[u8], rest: Words, handle: &Handle) -> Result<Types, Failure> {
        let hours = parse_hours([first].into_iter().chain(rest))?;
        Ok(Types {
            scan: Scan::items(Selection::counters_in(None, hours)),
            summaries: BTreeMap::new(),
            memory: handle.engine().reserve().empty_grant(),
        })
    }

    /// Returns whether the last type has been written.
    pub fn step(&mut self, handle: &mut Handle, out: &mut Vec<u8>) -> Attempt<bool> {
        if !self.scan.is_done() {
            return self.add_some(handle).map(|()| false);
        }
        let next = std::iter::from_fn(|| self.summaries.pop_first());
        for (spelling, summary) in next.take(TYPES_PER_STEP) {
            let Hours { first, last } = summary.hours;
            let figures = format!("{} {} {first} {last}", summary.count, summary.series);
            write_line("TYPE", &spelling, &figures, out);
        }
        Ok(self.summaries.is_empty())
    }

    fn add_some(&mut self, handle: &mut Handle) -> Attempt<()> {
        let mut has_room = true;
        self.scan.step(handle, |found| {
            let Some((spelling, hour, counter)) = read_counter(found) else {
                return;
            };
            if let Some(summary) = self.summaries.get_mut(spelling) {
                return summary.add(hour, counter);
            }
            let footprint = self.memory.bytes() + TYPE_FOOTPRINT + spelling.len();
            has_room &= self.memory.resize(footprint).is_ok();
            if has_room {
                (self.summaries).insert(spelling.into(), TypeSummary::of(hour, counter));
            }
        })?;
        Ok(has_room.then_some(()).ok_or(Refusal::ReserveExhausted)?)
    }
}
