//! The key scheme: `TYPE::YYYYMMDDHH::counter` and `TYPE::YYYYMMDDHH::NUMBER`. No I/O.
//!
//! Keys are read from the right, so a type may itself hold `::`.

mod calendar;

use std::borrow::Cow;
use std::str::FromStr;

use percent_encoding::{percent_decode_str, percent_encode_byte};
use smol_str::{SmolStr, SmolStrBuilder};

use crate::model::{COUNTER_SUFFIX, Key, MAX_KEY_LEN, Refusal};
pub use calendar::{Day, Hour};

/// What a key leaves for the escaped type beside the hour and the largest number.
pub const MAX_TYPE_LEN: usize = MAX_KEY_LEN - "::YYYYMMDDHH::18446744073709551615".len();
pub const HOUR_DIGITS: usize = "YYYYMMDDHH".len();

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
pub struct EventType(SmolStr);

impl EventType {
    /// The name with the escape undone.
    pub fn name(&self) -> String {
        percent_decode_str(&self.0).decode_utf8_lossy().into()
    }

    /// A type just as some writer spelled it in keys, whether or not it used the escape.
    pub fn verbatim(spelling: &str) -> EventType {
        EventType(spelling.into())
    }

    /// As it stands in keys.
    pub fn spelling(&self) -> &str {
        &self.0
    }

    /// What a list of types calls it: its name, or its spelling if that did not use the escape.
    pub fn label(&self) -> String {
        match self.follows_escape() {
            true => self.name(),
            false => self.0.to_string(),
        }
    }

    /// Whether its name leads back to this spelling.
    pub fn follows_escape(&self) -> bool {
        self.name().parse().as_ref() == Ok(self)
    }
}

impl FromStr for EventType {
    type Err = KeyError;

    fn from_str(name: &str) -> Result<EventType, KeyError> {
        let is_escaped = |c: char| c == '%' || c.is_whitespace() || c.is_control();
        let escaped = if name.contains(is_escaped) {
            let mut escaped = SmolStrBuilder::new();
            for c in name.chars() {
                match is_escaped(c) {
                    true => (c.encode_utf8(&mut [0; 4]).bytes())
                        .for_each(|byte| escaped.push_str(percent_encode_byte(byte))),
                    false => escaped.push(c),
                }
            }
            escaped.finish()
        } else {
            SmolStr::new(name)
        };
        match escaped.len() {
            0 => Err(KeyError::EmptyType),
            1..=MAX_TYPE_LEN => Ok(EventType(escaped)),
            len => Err(KeyError::LongType(len)),
        }
    }
}

/// The events of one type in one hour, which share a counter.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Series {
    pub event_type: EventType,
    pub hour: Hour,
}

impl Series {
    pub fn keys(&self) -> Keys {
        Keys(format!(
            "{}::{}{COUNTER_SUFFIX}",
            self.event_type.0, self.hour
        ))
    }
}

/// What an event's key says.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    /// Its type, as it is spelled in the key.
    pub spelling: &'a str,
    pub hour: Hour,
    pub number: u64,
}

impl<'a> Event<'a> {
    #[inline]
    pub fn of(key: &'a [u8]) -> Option<Event<'a>> {
        let (series, number) = split_number(key)?;
        Event::in_series(series, number)
    }

    /// A type is text, and not empty. It has no NUL, as the cold files keep such keys with other items.
    #[inline]
    pub fn in_series(series: &'a [u8], number: u64) -> Option<Event<'a>> {
        let hour = hour_of_series(series)?;
        let spelling = str::from_utf8(&series[..series.len() - "::YYYYMMDDHH::".len()]).ok()?;
        (!spelling.is_empty() && !spelling.contains('\0')).then_some(Event {
            spelling,
            hour,
            number,
        })
    }

    /// As [`EventType::label`].
    #[inline]
    pub fn type_name(&self) -> Cow<'a, str> {
        match self.spelling.contains('%') {
            true => EventType::verbatim(self.spelling).label().into(),
            false => self.spelling.into(),
        }
    }
}

/// The most digits that follow a `::` within the type of `TYPE::YYYYMMDDHH::`.
pub fn digits_after_colons(series: &[u8]) -> usize {
    let spelling = &series[..series.len().saturating_sub("::YYYYMMDDHH::".len())];
    let after_colons = (0..spelling.len()).filter_map(|at| spelling[at..].strip_prefix(b"::"));
    let digits = after_colons.map(|rest| rest.iter().take_while(|it| it.is_ascii_digit()).count());
    digits.max().unwrap_or(0)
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
    split_number(key).filter(|(series, _)| hour_of_series(series).is_some())
}

#[inline]
fn split_number(key: &[u8]) -> Option<(&[u8], u64)> {
    let (series, digits) = key.split_at(key.iter().rposition(|byte| !byte.is_ascii_digit())? + 1);
    if matches!(digits, [] | [b'0', _, ..]) {
        return None;
    }
    Some((series, decimal(digits)?))
}

/// An event key's type, as it is spelled there.
#[inline]
pub fn type_of_event(key: &[u8]) -> Option<&[u8]> {
    let (series, _) = split_event_key(key)?;
    Some(&series[..series.len() - "::YYYYMMDDHH::".len()]).filter(|spelling| !spelling.is_empty())
}

/// The `TYPE::YYYYMMDDHH::` of a key that ends in `next`.
#[inline]
pub fn split_next_key(key: &[u8]) -> Option<&[u8]> {
    let series = key.strip_suffix(b"next")?;
    hour_of_series(series).map(|_| series)
}

/// A counter's key without its last word.
#[inline]
pub fn series_of_counter(key: &[u8]) -> Option<&[u8]> {
    key.strip_suffix(b"counter")
}

/// The hour of an event's key or of its counter's.
#[inline]
pub fn hour_of(key: &[u8]) -> Option<Hour> {
    hour_of_series(series_of_counter(key).or_else(|| Some(split_event_key(key)?.0))?)
}

/// The hour at the end of `TYPE::YYYYMMDDHH::`.
#[inline]
pub fn hour_of_series(series: &[u8]) -> Option<Hour> {
    match series.last_chunk::<14>()? {
        [b':', b':', hour @ .., b':', b':'] => Hour::from_digits(hour),
        _ => None,
    }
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

    /// `TYPE::YYYYMMDDHH::`
    pub fn series(&self) -> &str {
        &self.0[..self.0.len() - "counter".len()]
    }

    /// An add to it stores an event under the next number.
    pub fn next(&self) -> String {
        [self.series(), "next"].concat()
    }

    pub fn event(&self, number: u64) -> String {
        [self.series(), itoa::Buffer::new().format(number)].concat()
    }
}

/// Makes the keys of one series without allocating.
#[derive(Clone)]
pub struct KeyMaker {
    bytes: [u8; MAX_KEY_LEN],
    series_len: usize,
}

impl KeyMaker {
    /// Refuses a series that leaves no room for the largest number.
    #[inline]
    pub fn new(series: &[u8]) -> Result<KeyMaker, Refusal> {
        if series.len() > MAX_TYPE_LEN + "::YYYYMMDDHH::".len() {
            return Err(Refusal::LongType);
        }
        let (mut bytes, series_len) = ([0; MAX_KEY_LEN], series.len());
        bytes[..series_len].copy_from_slice(series);
        Ok(KeyMaker { bytes, series_len })
    }

    #[inline]
    pub fn series(&self) -> &[u8] {
        &self.bytes[..self.series_len]
    }

    #[inline]
    pub fn counter(&mut self) -> Key<'_> {
        Key::new(self.ending_in(b"counter")).expect("it fits")
    }

    #[inline]
    pub fn event(&mut self, number: u64) -> Key<'_> {
        Key::new(self.event_bytes(number)).expect("it fits")
    }

    #[inline]
    pub fn event_bytes(&mut self, number: u64) -> &[u8] {
        self.ending_in(itoa::Buffer::new().format(number).as_bytes())
    }

    #[inline]
    fn ending_in(&mut self, end: &[u8]) -> &[u8] {
        let key = &mut self.bytes[..self.series_len + end.len()];
        key[self.series_len..].copy_from_slice(end);
        key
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
