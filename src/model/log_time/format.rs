//! Times in a form that the user describes, in `strftime`'s notation.

use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::TimeZone;

use super::spelling::take_zone;
use super::{Written, Zone};

#[derive(Clone, Debug)]
pub struct TimeFormat {
    pattern: String,
    /// jiff does not read `%Z`, so a last one is left to our own reader of zones.
    ends_with_zone: bool,
}

impl FromStr for TimeFormat {
    type Err = String;

    fn from_str(text: &str) -> Result<TimeFormat, String> {
        let before_zone = text.trim().strip_suffix("%Z");
        let format = TimeFormat {
            pattern: before_zone.unwrap_or(text).trim().to_owned(),
            ends_with_zone: before_zone.is_some(),
        };
        let sample =
            Timestamp::constant(1_434_991_304, 747_000_000).to_zoned_datetime(TimeZone::UTC);
        let sample =
            strtime::format(&format.pattern, &sample).map_err(|error| error.to_string())?;
        strtime::parse(&format.pattern, &sample).map_err(|error| error.to_string())?;
        match format.read_pattern(&sample) {
            Some(_) => Ok(format),
            None => Err(
                "expected a month and a day in strftime's notation, such as '%d/%m/%Y %H:%M:%S'"
                    .into(),
            ),
        }
    }
}

impl TimeFormat {
    pub(super) fn read<'a>(&self, text: &'a str) -> Option<Written<'a>> {
        let (written, rest) = self.read_start(text)?;
        rest.is_empty().then_some(written)
    }

    pub(super) fn read_start<'a>(&self, text: &'a str) -> Option<(Written<'a>, &'a str)> {
        let (mut written, mut rest) = self.read_pattern(text)?;
        if self.ends_with_zone {
            (written.zone, rest) = take_zone(rest)?;
        }
        Some((written, rest))
    }

    fn read_pattern<'a>(&self, text: &'a str) -> Option<(Written<'a>, &'a str)> {
        let (mut parts, len) = BrokenDownTime::parse_prefix(&self.pattern, text).ok()?;
        let rest = text.get(len..)?;
        if let Some(instant) = parts.timestamp() {
            return Some((instant.into(), rest));
        }
        let has_year = parts.year().or(parts.iso_week_year()).is_some();
        let date = match has_year {
            true => parts.to_date().ok()?,
            false => Date::new(0, parts.month()?, parts.day()?).ok()?,
        };
        if parts.hour().is_none() {
            parts.set_hour(Some(0)).ok()?;
        }
        let zone = match (parts.offset(), parts.iana_time_zone()) {
            (Some(offset), _) => Zone::Offset(offset),
            (None, Some(name)) => Zone::Named(TimeZone::get(name).ok()?),
            (None, None) => Zone::Unstated,
        };
        let written = Written {
            civil: date.to_datetime(parts.to_time().ok()?),
            has_year,
            zone,
        };
        Some((written, rest))
    }
}
