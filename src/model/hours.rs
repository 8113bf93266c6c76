//! A stretch of whole UTC hours.

use std::iter::successors;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::event_key::{Day, Hour, KeyError};

/// Both ends are included. It is empty if the last comes before the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "[String; 2]", try_from = "[String; 2]")]
pub struct Hours {
    pub first: Hour,
    pub last: Hour,
}

impl Hours {
    /// Every hour that a key can hold.
    pub fn all() -> Hours {
        let ends = ["0000010100", "9999123123"].map(String::from);
        ends.try_into().expect("both are hours")
    }

    pub fn only(hour: Hour) -> Hours {
        Hours {
            first: hour,
            last: hour,
        }
    }

    pub fn of_days(first: Day, last: Day) -> Hours {
        Hours {
            first: first.hours().next().expect("a day has hours"),
            last: last.hours().last().expect("a day has hours"),
        }
    }

    /// `count` hours, or as many as there are up to `last`.
    pub fn ending_with(last: Hour, count: i32) -> Hours {
        let first = last.plus(1 - count).unwrap_or(Hours::all().first);
        Hours { first, last }
    }

    #[inline]
    pub fn contains(self, hour: Hour) -> bool {
        (self.first..=self.last).contains(&hour)
    }

    pub fn count(self) -> usize {
        let days = (self.last.day().date()).duration_since(self.first.day().date());
        let hours = days.as_hours() + self.last.of_day() as i64 - self.first.of_day() as i64;
        usize::try_from(hours + 1).unwrap_or(0)
    }

    /// How many hours after the first it comes.
    pub fn place_of(self, hour: Hour) -> usize {
        Hours { last: hour, ..self }.count().saturating_sub(1)
    }

    /// The hours at these places, if there are any.
    pub fn part(self, places: Range<usize>) -> Option<Hours> {
        let at = |place: usize| self.first.plus(place.try_into().ok()?);
        let (first, last) = (at(places.clone().next()?)?, at(places.end - 1)?);
        Some(Hours { first, last })
    }

    /// How many hours there are before the first that is not `is_early`.
    pub fn partition_point(self, is_early: impl Fn(Hour) -> bool) -> usize {
        let (mut low, mut high) = (0, self.count());
        while low < high {
            let middle = low.midpoint(high);
            match self.first.plus(middle as i32).is_some_and(&is_early) {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        low
    }

    pub fn iter(self) -> impl Iterator<Item = Hour> {
        successors(Some(self.first), |hour| hour.plus(1)).take(self.count())
    }

    /// The shortest stretch that holds both.
    pub fn joined(self, other: Hours) -> Hours {
        Hours {
            first: self.first.min(other.first),
            last: self.last.max(other.last),
        }
    }

    pub fn within(self, other: Hours) -> Hours {
        Hours {
            first: self.first.max(other.first),
            last: self.last.min(other.last),
        }
    }
}

impl From<Hours> for [String; 2] {
    fn from(hours: Hours) -> [String; 2] {
        [hours.first, hours.last].map(|hour| hour.to_string())
    }
}

impl TryFrom<[String; 2]> for Hours {
    type Error = KeyError;

    fn try_from([first, last]: [String; 2]) -> Result<Hours, KeyError> {
        Ok(Hours {
            first: first.parse()?,
            last: last.parse()?,
        })
    }
}
