//! The key scheme: `TYPE::YYYYMMDDHH::counter` and `TYPE::YYYYMMDDHH::NUMBER`. No I/O.
//!
//! Keys are read from the right, so a type may itself hold `::`.

use std::fmt;
use std::str::FromStr;

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};
use percent_encoding::{percent_decode_str, percent_encode_byte};

use crate::model::{COUNTER_SUFFIX, MAX_KEY_LEN};

/// What a key leaves for the escaped type beside the hour and the largest number.
pub const MAX_TYPE_LEN: usize = MAX_KEY_LEN - "::YYYYMMDDHH::18446744073709551615".len();

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    #[error("the type is empty")]
    EmptyType,
    #[error("the type takes {0} bytes in a key, and the limit is {MAX_TYPE_LEN}")]
    LongType(usize),
    #[error("expected a UTC hour as YYYYMMDDHH, such as 2015062216")]
    Hour,
    #[error("expected a UTC day as YYYY-MM-DD, such as 2015-06-22")]
    Day,
}

/// A type's name as it stands in keys: `%`, white space and control characters are
/// percent-encoded, so the key can be typed into the text protocol.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct EventType(String);

impl EventType {
    /// The name with the escape undone.
    pub fn name(&self) -> String {
        percent_decode_str(&self.0).decode_utf8_lossy().into()
    }

    /// A type just as some writer spelled it in keys, whether or not it used the escape.
    pub fn verbatim(spelling: &str) -> EventType {
        EventType(spelling.to_owned())
    }

    /// Whether its name leads back to this spelling.
    pub fn follows_escape(&self) -> bool {
        self.name().parse().as_ref() == Ok(self)
    }
}

impl FromStr for EventType {
    type Err = KeyError;

    fn from_str(name: &str) -> Result<EventType, KeyError> {
        let mut escaped = String::with_capacity(name.len());
        for c in name.chars() {
            if c == '%' || c.is_whitespace() || c.is_control() {
                escaped.extend(c.encode_utf8(&mut [0; 4]).bytes().map(percent_encode_byte));
            } else {
                escaped.push(c);
            }
        }
        match escaped.len() {
            0 => Err(KeyError::EmptyType),
            1..=MAX_TYPE_LEN => Ok(EventType(escaped)),
            len => Err(KeyError::LongType(len)),
        }
    }
}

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
    fn from_digits(digits: &[u8; 10]) -> Option<Hour> {
        let year = decimal(&digits[..4])? as i16;
        let (month, day) = (decimal(&digits[4..6])? as i8, decimal(&digits[6..8])? as i8);
        let day = Day(Date::new(year, month, day).ok()?);
        let of_day = decimal(&digits[8..])? as u8;
        (of_day < 24).then_some(Hour { day, of_day })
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

/// The events of one type in one hour, which share a counter.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Series {
    pub event_type: EventType,
    pub hour: Hour,
}

impl Series {
    /// The type's 24 series on that day, earliest first.
    pub fn of_day(event_type: &EventType, day: Day) -> Vec<Series> {
        let series = |hour| Series {
            event_type: event_type.clone(),
            hour,
        };
        day.hours().map(series).collect()
    }

    pub fn keys(&self) -> Keys {
        Keys(format!(
            "{}::{}{COUNTER_SUFFIX}",
            self.event_type.0, self.hour
        ))
    }
}

/// A counter key's type, as it is spelled there, and its hour.
pub fn split_counter_key(key: &[u8]) -> Option<(&str, Hour)> {
    let series = str::from_utf8(key).ok()?.strip_suffix(COUNTER_SUFFIX)?;
    let (start, hour) = series.split_at_checked(series.len().checked_sub("YYYYMMDDHH".len())?)?;
    let spelling = start.strip_suffix("::").filter(|text| !text.is_empty())?;
    Some((spelling, hour.parse().ok()?))
}

/// An event key's `TYPE::YYYYMMDDHH::`, and its number, which has no sign or leading zero.
///
/// This decides where an item lies in the cold files, so it is part of the data format.
#[inline]
pub fn split_event_key(key: &[u8]) -> Option<(&[u8], u64)> {
    let (series, digits) = key.split_at(key.iter().rposition(|byte| !byte.is_ascii_digit())? + 1);
    let [b':', b':', hour @ .., b':', b':'] = series.last_chunk::<14>()? else {
        return None;
    };
    if matches!(digits, [] | [b'0', _, ..]) {
        return None;
    }
    Hour::from_digits(hour)?;
    Some((series, decimal(digits)?))
}

#[inline]
fn decimal(digits: &[u8]) -> Option<u64> {
    digits.iter().try_fold(0u64, |number, &byte| {
        let digit = char::from(byte).to_digit(10)?;
        number.checked_mul(10)?.checked_add(digit.into())
    })
}

/// An event key's counter key, and its number.
pub fn counter_of(key: &[u8]) -> Option<(Vec<u8>, u64)> {
    let (series, number) = split_event_key(key)?;
    let counter = [str::from_utf8(series).ok()?, "counter"].concat();
    (counter.len() <= MAX_KEY_LEN).then(|| (counter.into(), number))
}

/// The keys of one series.
#[derive(Clone, Debug)]
pub struct Keys(String);

impl Keys {
    pub fn counter(&self) -> &str {
        &self.0
    }

    pub fn event(&self, number: u64) -> String {
        let prefix = &self.0[..self.0.len() - "counter".len()];
        [prefix, itoa::Buffer::new().format(number)].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(name: &str) -> Series {
        Series {
            event_type: name.parse().unwrap(),
            hour: "2015062216".parse().unwrap(),
        }
    }

    #[test]
    fn types_are_escaped_reversibly() {
        for (name, escaped) in [
            ("RouterError", "RouterError"),
            ("Link Down", "Link%20Down"),
            ("Link%20Down", "Link%2520Down"),
            ("a\r\n\u{9b}", "a%0D%0A%C2%9B"),
            ("Café::2015062216:", "Café::2015062216:"),
        ] {
            let keys = series(name).keys();
            assert_eq!(keys.counter(), format!("{escaped}::2015062216::counter"));
            assert_eq!(keys.event(293), format!("{escaped}::2015062216::293"));
            let (spelling, hour) = split_counter_key(keys.counter().as_bytes()).unwrap();
            assert_eq!(EventType::verbatim(spelling).name(), name);
            assert_eq!(hour, series(name).hour);
        }
    }

    #[test]
    fn other_keys_are_not_counters() {
        for key in [
            "a::2015062216::1",
            "a::2015062224::counter",
            "a::2015023016::counter",
            "::2015062216::counter",
        ] {
            assert_eq!(split_counter_key(key.as_bytes()), None, "{key}");
        }
    }

    #[test]
    fn events_have_a_real_hour_and_a_canonical_number() {
        for (key, number) in [
            ("a::2015062216::0", Some(0)),
            ("a::b::2016022923::293", Some(293)),
            ("a::2015062216::18446744073709551615", Some(u64::MAX)),
            ("a::2015062216::18446744073709551616", None),
            ("a::2015062216::01", None),
            ("a::2015062216::+1", None),
            ("a::2015062216::", None),
            ("a::2015062224::1", None),
            ("a::2015022916::1", None),
            ("a:2015062216::1", None),
            ("293", None),
        ] {
            let series = key.trim_end_matches(char::is_numeric).as_bytes();
            let expected = number.map(|number| (series, number));
            assert_eq!(split_event_key(key.as_bytes()), expected, "{key}");
        }
    }

    #[test]
    fn other_spellings_do_not_follow_the_escape() {
        assert!(!EventType::verbatim("a b").follows_escape());
        assert!(!EventType::verbatim("%41").follows_escape());
    }

    #[test]
    fn the_longest_type_fills_a_key() {
        assert_eq!(series(&"x".repeat(216)).keys().event(u64::MAX).len(), 250);
        let longer = "x".repeat(217).parse::<EventType>();
        assert_eq!(longer, Err(KeyError::LongType(217)));
    }
}
