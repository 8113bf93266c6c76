//! What the counters of one type of event add up to.

use super::Hours;
use super::event_key::Hour;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TypeSummary {
    /// It stops at the largest number that a counter holds.
    pub count: u64,
    /// How many hours have a counter.
    pub series: u64,
    /// From the first of those to the last.
    pub hours: Hours,
}

impl TypeSummary {
    pub fn of(hour: Hour, count: u64) -> TypeSummary {
        TypeSummary {
            count,
            series: 1,
            hours: Hours::only(hour),
        }
    }

    pub fn add(&mut self, hour: Hour, count: u64) {
        self.count = self.count.saturating_add(count);
        self.series += 1;
        self.hours = self.hours.joined(Hours::only(hour));
    }
}
