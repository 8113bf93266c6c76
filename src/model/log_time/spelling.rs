//! The forms in which programs write a date and a time, read in one pass with no allocation.
//!
//! A date starts with its year, or names its month. Then come the clock and the zone, and the year
//! if it is still due, as in `ctime`.

use jiff::civil::{Date, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};

use super::cursor::Cursor;
use super::unix::billionths;
use super::{Problem, Written, Zone};

const MONTHS: &str =
    "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";
const NAMES_OF_UTC: [&str; 4] = ["UTC", "UT", "GMT", "Z"];
/// After a time in a line, any other word is taken for the start of the message.
const COMMON_ABBREVIATIONS: &str = "UTC GMT Z WET WEST BST IST CET CEST EET EEST MSK SAST WAT CAT \
    EAT IDT PKT WIB HKT JST KST AWST ACST ACDT AEST AEDT NZST NZDT HST AKST AKDT PST PDT MST MDT CST \
    CDT EST EDT AST ADT NST NDT";

pub fn read(text: &str) -> Option<Written<'_>> {
    let mut cursor = Cursor::new(text, false);
    let written = cursor.time_in_brackets()?;
    // JavaScript and RFC 2822 add a comment, and Go its monotonic clock.
    let rest = cursor.rest.trim_start();
    let is_remark = || rest.starts_with('(') && rest.ends_with(')') || rest.starts_with("m=");
    (rest.is_empty() || !matches!(written.zone, Zone::Unstated) && is_remark()).then_some(written)
}

pub fn read_start(line: &str) -> Option<(Written<'_>, &str)> {
    let mut cursor = Cursor::new(line, true);
    Some((cursor.time_in_brackets()?, cursor.rest))
}

/// Reads ISO 8601's other forms, such as `20150622T164144Z`, or says what is wrong.
pub fn read_rare(text: &str) -> Result<Written<'_>, Problem> {
    let Ok(pieces) = Pieces::parse(text) else {
        return Err(match starts_with_day_or_month(text) {
            true => Problem::FieldOrder,
            false => Problem::Unknown,
        });
    };
    let zone = match (pieces.to_numeric_offset(), pieces.to_time_zone()) {
        (Some(offset), _) => Zone::Offset(offset),
        (None, Ok(zone)) => zone.map_or(Zone::Unstated, Zone::Named),
        (None, Err(_)) => return Err(Problem::Unknown),
    };
    Ok(Written {
        civil: (pieces.date()).to_datetime(pieces.time().ok_or(Problem::DateOnly)?),
        has_year: true,
        zone,
    })
}

/// Takes the zone that `text` starts with.
pub fn take_zone(text: &str) -> Option<(Zone<'_>, &str)> {
    let mut cursor = Cursor::new(text, false);
    Some((cursor.zone(false)?, cursor.rest))
}

/// As in `01/02/2015`, `1.2.15` and `01-02-2015`.
fn starts_with_day_or_month(text: &str) -> bool {
    let mut fields = text.split(['/', '.', '-']);
    (0..2).all(|_| {
        fields
            .next()
            .is_some_and(|field| field.len() <= 2 && field.parse::<u8>().is_ok())
    })
}

/// A year if there is one, a month and a day.
type DateParts = (Option<i16>, i8, i8);

impl<'a> Cursor<'a> {
    fn time_in_brackets(&mut self) -> Option<Written<'a>> {
        let is_bracketed = self.one_of(b"[").is_some();
        let written = self.time()?;
        if is_bracketed {
            self.one_of(b"]")?;
        }
        Some(written)
    }

    fn time(&mut self) -> Option<Written<'a>> {
        let has_weekday = self.name_among(WEEKDAYS).is_some();
        self.gap();
        let (mut year, month, day) = (self.attempt(Self::year_first))
            .or_else(|| self.attempt(Self::day_first))
            .or_else(|| self.attempt(Self::month_first))
            .or_else(|| self.attempt(Self::klog_date))?;
        if self.one_of(b"Tt_:-").is_none() {
            self.gap().then_some(())?;
            let rest = self.rest;
            self.rest = (rest.strip_prefix("at ").or(rest.strip_prefix("@ "))).unwrap_or(rest);
        }
        let clock = self.clock()?;
        let mut zone = self.attempt(|it| it.zone(it.has_month_name));
        if year.is_none() && (has_weekday || !self.is_in_line) {
            year = self.attempt(|it| it.gap().then(|| it.number(4..=4))?);
            zone = zone.or_else(|| self.attempt(|it| it.zone(true)));
        }
        Some(Written {
            civil: (Date::new(year.unwrap_or(0), month, day).ok()?).to_datetime(clock),
            has_year: year.is_some(),
            zone: zone.unwrap_or(Zone::Unstated),
        })
    }

    /// `2015-06-22`, `2015/6/22` or `2015-Jun-22`.
    fn year_first(&mut self) -> Option<DateParts> {
        let year = self.number(4..=4)?;
        let separator = self.one_of(b"-/. ")?;
        let month = self.small_number(1..=2).or_else(|| self.month())?;
        self.one_of(&[separator])?;
        Some((Some(year), month, self.small_number(1..=2)?))
    }

    /// `22 Jun 2015`, `22/Jun/2015`, `22-Jun-15` or `22 Jun`.
    fn day_first(&mut self) -> Option<DateParts> {
        let day = self.small_number(1..=2)?;
        let separator = self.one_of(b"-/ ")?;
        let month = self.month()?;
        let year = self.attempt(|it| {
            it.one_of(&[separator])?;
            it.number(4..=4).or_else(|| {
                // RFC 2822's reading of two digits, unless they are the hour.
                let year = it.number(2..=2).filter(|_| it.rest.starts_with(' '))?;
                Some(year + if year < 50 { 2000 } else { 1900 })
            })
        });
        Some((year, month, day))
    }

    /// `Jun 22, 2015` or `Jun  2`.
    fn month_first(&mut self) -> Option<DateParts> {
        let month = self.month()?;
        self.one_of(b".");
        self.gap();
        let day = self.small_number(1..=2)?;
        let year = self.attempt(|it| it.gap().then(|| it.number(4..=4))?);
        Some((year, month, day))
    }

    /// `I0622`, from Kubernetes and glog. The letter is the level.
    fn klog_date(&mut self) -> Option<DateParts> {
        self.one_of(b"IWEF")?;
        let digits = self.number(4..=4)?;
        Some((None, (digits / 100) as i8, (digits % 100) as i8))
    }

    fn month(&mut self) -> Option<i8> {
        let index = self.name_among(MONTHS)?;
        self.has_month_name = true;
        Some(index as i8 + 1)
    }

    fn clock(&mut self) -> Option<Time> {
        let mut hour = self.small_number(1..=2)?;
        let separator = self.one_of(b":.")?;
        let minute = self.small_number(2..=2)?;
        let second = self.attempt(|it| it.one_of(&[separator]).and(it.small_number(2..=2)));
        // With a point and no seconds, it could be a fraction of an hour.
        if second.is_none() && separator == b'.' {
            return None;
        }
        let nanos = self.attempt(|it| {
            second.and(it.one_of(b".,:"))?;
            let (nanos, len) = billionths(it.rest.as_bytes());
            it.rest = &it.rest[len..];
            (len > 0).then_some(nanos as i32)
        });
        if let Some(is_afternoon) = self.attempt(Self::meridiem) {
            hour = (hour <= 12).then_some(hour % 12 + 12 * i8::from(is_afternoon))?;
        }
        let second = match second.unwrap_or(0) {
            60 => 59,
            second => second,
        };
        Time::new(hour, minute, second, nanos.unwrap_or(0)).ok()
    }

    fn meridiem(&mut self) -> Option<bool> {
        // Java and JavaScript put a narrow space before it.
        self.rest = self.rest.trim_start_matches([' ', '\u{202f}']);
        match self.word() {
            word @ ("AM" | "PM") => Some(word == "PM"),
            word @ ("am" | "pm") if !self.is_in_line => Some(word == "pm"),
            _ => None,
        }
    }

    fn zone(&mut self, has_month_name: bool) -> Option<Zone<'a>> {
        let is_apart = self.spaces();
        let zone = match self.attempt(Self::offset) {
            Some(offset) => {
                // Go writes an abbreviation too, as in `+0200 CEST`.
                let name = self.attempt(|it| it.spaces().then(|| it.abbreviation())?);
                if name.is_some_and(is_utc) && offset != Offset::UTC {
                    return None;
                }
                Zone::Offset(offset)
            }
            None => match self.attempt(Self::abbreviation) {
                Some(name) if is_utc(name) => {
                    let offset = self.attempt(Self::offset);
                    Zone::Offset(offset.unwrap_or(Offset::UTC))
                }
                Some(name) if is_apart => Zone::Abbreviated {
                    name,
                    has_month_name,
                },
                Some(_) => return None,
                None if self.rest.starts_with(|c: char| c.is_ascii_uppercase()) => {
                    let is_in_name =
                        |byte: u8| byte.is_ascii_alphanumeric() || b"/_-".contains(&byte);
                    let name = Some(self.take_while(is_in_name)).filter(|name| name.contains('/'));
                    Zone::Named(TimeZone::get(name?).ok()?)
                }
                None => return None,
            },
        };
        Some(zone)
    }

    fn abbreviation(&mut self) -> Option<&'a str> {
        let name = self.word();
        let is_likely = match self.is_in_line {
            true => COMMON_ABBREVIATIONS.split(' ').any(|common| common == name),
            false => !name.is_empty(),
        };
        (is_likely && !self.rest.starts_with('/')).then_some(name)
    }

    /// `+02`, `+0200` or `+02:00`.
    fn offset(&mut self) -> Option<Offset> {
        let sign = if self.one_of(b"+-")? == b'-' { -1 } else { 1 };
        let (hours, minutes) = match self.number(4..=4) {
            Some(digits) => (digits / 100, digits % 100),
            None => {
                let hours = self.number(if self.is_in_line { 2 } else { 1 }..=2)?;
                let minutes = self.attempt(|it| it.one_of(b":").and(it.number(2..=2)));
                (hours, minutes.unwrap_or(0))
            }
        };
        let seconds = sign * (i32::from(hours) * 60 + i32::from(minutes)) * 60;
        Offset::from_seconds(seconds).ok().filter(|_| minutes < 60)
    }
}

fn is_utc(name: &str) -> bool {
    (NAMES_OF_UTC.iter()).any(|utc| utc.eq_ignore_ascii_case(name))
}
