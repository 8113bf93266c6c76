//! The days and hours that a key can name.

use std::fmt;
use std::str::FromStr;

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};
use smol_str::SmolStr;

use super::{KeyError, decimal};

/// A UTC day in the years 0 to 9999.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Day(Date);

impl Day {
    pub fn date(self) -> Date {
        self.0
    }

    /// The day that many days later, if a key can hold it.
    pub fn plus(self, days: i32) -> Option<Day> {
        let date = self.0.checked_add(days.days()).ok()?;
        (date.year() >= 0).then_some(Day(date))
    }

    pub fn hours(self) -> impl Iterator<Item = Hour> {
        (0..24).map(move |of_day| Hour { day: self, of_day })
    }
}

impl FromStr for Day {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Day, KeyError> {
        // A date with a time and an offset parses too, but may be another day in UTC.
        let date = text
            .parse()
            .ok()
            .filter(|_| text.len() <= "YYYY-MM-DD".len());
        date.map(Day).ok_or(KeyError::Day)
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A UTC hour, written `YYYYMMDDHH`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Hour {
    day: Day,
    of_day: u8,
}

impl Hour {
    /// `None` before the year 0, which a key cannot hold.
    pub fn containing(time: Timestamp) -> Option<Hour> {
        let utc = Offset::UTC.to_datetime(time);
        (utc.year() >= 0).then(|| Hour {
            day: Day(utc.date()),
            of_day: utc.hour() as u8,
        })
    }

    #[inline]
    pub(super) fn from_digits(digits: &[u8; 10]) -> Option<Hour> {
        let year = decimal(&digits[..4])? as i16;
        let (month, day) = (decimal(&digits[4..6])? as i8, decimal(&digits[6..8])? as i8);
        let day = Day(Date::new(year, month, day).ok()?);
        let of_day = decimal(&digits[8..])? as u8;
        (of_day < 24).then_some(Hour { day, of_day })
    }

    /// When it begins, as a Unix time.
    #[inline]
    pub fn unix_time(self) -> i64 {
        let midnight = self.day.0.duration_since(Date::constant(1970, 1, 1));
        midnight.as_secs() + i64::from(self.of_day) * 3600
    }

    /// When it begins, such as `2015-06-22T16:00:00Z`. Queries ask for it of every row.
    #[inline]
    pub fn rfc_3339(self) -> SmolStr {
        let (date, mut text) = (self.day.0, *b"0000-00-00T00:00:00Z");
        let (century, year) = ((date.year() / 100) as u8, (date.year() % 100) as u8);
        let (month, day) = (date.month() as u8, date.day() as u8);
        for (at, number) in [
            (0, century),
            (2, year),
            (5, month),
            (8, day),
            (11, self.of_day),
        ] {
            text[at] += number / 10;
            text[at + 1] += number % 10;
        }
        SmolStr::new_inline(str::from_utf8(&text).expect("it is ASCII"))
    }

    pub fn day(self) -> Day {
        self.day
    }

    pub fn of_day(self) -> usize {
        self.of_day.into()
    }

    /// The hour that many hours later, if a key can hold it.
    pub fn plus(self, hours: i32) -> Option<Hour> {
        let hours = i32::from(self.of_day) + hours;
        Some(Hour {
            day: self.day.plus(hours.div_euclid(24))?,
            of_day: hours.rem_euclid(24) as u8,
        })
    }
}

impl FromStr for Hour {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Hour, KeyError> {
        let digits = text.as_bytes().try_into().ok();
        digits.and_then(Hour::from_digits).ok_or(KeyError::Hour)
    }
}

impl fmt::Display for Hour {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{:02}", self.day.0.strftime("%Y%m%d"), self.of_day)
    }
}
