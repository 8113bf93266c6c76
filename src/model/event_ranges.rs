//! The events of some types in some hours.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Hours;
use super::event_key::{Event, Hour};

/// Names of types, by their bytes.
pub type Names = Range<Vec<u8>>;

/// Each list is in order, and no two of its ranges overlap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventRanges {
    types: Vec<Names>,
    hours: Vec<Hours>,
}

impl EventRanges {
    pub fn new(types: Vec<Names>, hours: Vec<Hours>) -> EventRanges {
        let all = Hours::all();
        let places = |it: Hours| all.place_of(it.first)..all.place_of(it.last) + 1;
        let hours = union(hours.into_iter().map(places).collect()).into_iter();
        EventRanges {
            types: union(types),
            hours: hours.filter_map(|places| all.part(places)).collect(),
        }
    }

    /// No name reaches its end, as that is not UTF-8.
    pub fn all_types() -> Names {
        Vec::new()..vec![u8::MAX]
    }

    /// The name, if the range holds just one.
    pub fn only_name(names: &Names) -> Option<&str> {
        let name = names.end.strip_suffix(&[0]).filter(|it| *it == names.start);
        str::from_utf8(name?).ok()
    }

    pub fn types(&self) -> &[Names] {
        &self.types
    }

    pub fn hours(&self) -> &[Hours] {
        &self.hours
    }

    #[inline]
    pub fn admits(&self, key: &[u8]) -> bool {
        Event::of(key).is_some_and(|event| self.first_hour_from(&event) == Some(event.hour))
    }

    /// The first hour that it has of this event's type, from the event's own on.
    #[inline]
    pub fn first_hour_from(&self, event: &Event) -> Option<Hour> {
        let hours = (self.hours).get(self.hours.partition_point(|it| it.last < event.hour))?;
        let name = event.type_name();
        let name = name.as_bytes();
        let names = (self.types).get(self.types.partition_point(|it| *it.end <= *name))?;
        (*names.start <= *name).then_some(hours.first.max(event.hour))
    }
}

/// The fewest ranges that hold the same, in order.
pub fn union<T: Ord>(mut ranges: Vec<Range<T>>) -> Vec<Range<T>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_unstable_by(|a, b| a.start.cmp(&b.start));
    ranges.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches && later.end > earlier.end {
            std::mem::swap(&mut later.end, &mut earlier.end);
        }
        touches
    });
    ranges
}
