//! Reading a date given without a format, in one pass and with no allocation. Its shape is noted,
//! since functions answer in the shape they were given and a date can serve as an example format.

use jiff::Timestamp;
use jiff::civil::{self, Date};
use jiff::tz::{Offset, TimeZone};

use super::calendar::Part;
use super::layout::{Field, Layout, Piece};
use super::time::Time;
use super::zone::{self, OffsetStyle, take_offset, take_two_digits};
use crate::model::log_time::{self, Context, Written, Zone};

#[derive(Clone, Copy, Default)]
pub struct Shape {
    date_separator: Option<u8>,
    /// Between the date and the time.
    divider: Option<u8>,
    /// Hours, minutes and seconds.
    time_parts: usize,
    fraction_digits: usize,
    has_space_before_offset: bool,
    offset: Option<OffsetStyle>,
}

/// Reads a date that is a value: Couchbase's forms, or else any that `ingest` reads.
pub fn read(text: &str) -> Option<(Time, Shape)> {
    read_example(text)
        .filter(|(_, shape)| matches!(shape.date_separator, None | Some(b'-')))
        .or_else(|| read_as_in_logs(text))
}

/// The shape is ISO 8601's, which sorts. A missing year stays 0, since an index needs a value that
/// does not depend on today's date.
fn read_as_in_logs(text: &str) -> Option<(Time, Shape)> {
    // A short number, such as a year, is no Unix time.
    if text.len() < "1000000000".len() {
        return None;
    }
    let written = log_time::read(text, None).ok()?;
    let shape = Shape {
        divider: Some(match text.as_bytes() {
            [_, _, _, _, b'-', _, _, b'-', _, _, b' ', ..] => b' ',
            _ => b'T',
        }),
        fraction_digits: 9,
        offset: (!matches!(written.zone, Zone::Unstated)).then_some(OffsetStyle::ISO),
        ..Shape::DEFAULT
    };
    let zone = match &written.zone {
        Zone::Unstated => zone::local(),
        Zone::Offset(offset) => TimeZone::fixed(*offset),
        Zone::Named(zone) => zone.clone(),
        Zone::Abbreviated { name, .. } => abbreviated(&written, name)?,
    };
    Some((Time::new(written.civil, zone)?, shape))
}

/// The server's zone stands in for `--timezone`, and then the zone that the name has in SQL++.
fn abbreviated(written: &Written, name: &str) -> Option<TimeZone> {
    let offset_in = |zone: &TimeZone| {
        let context = Context {
            zone,
            now: Timestamp::UNIX_EPOCH,
            previous: None,
        };
        let utc = Offset::UTC.to_datetime(written.instant(&context).ok()?);
        Offset::try_from(written.civil.duration_since(utc)).ok()
    };
    let offset = offset_in(&zone::local()).or_else(|| offset_in(&zone::named(name)?));
    offset.map(TimeZone::fixed)
}

pub fn read_example(text: &str) -> Option<(Time, Shape)> {
    let (rest, mut shape) = (&mut text.as_bytes(), Shape::default());
    let mut date = Date::ZERO;
    if rest.get(2) != Some(&b':') {
        date = take_date(rest, &mut shape)?;
        if rest.is_empty() {
            return Some((Time::new(date.into(), zone::local())?, shape));
        }
        shape.divider = Some(if skip_spaces(rest) {
            b' '
        } else {
            take(rest, b"T")?
        });
    }
    let civil = date.to_datetime(take_time(rest, &mut shape)?);
    if rest.is_empty() {
        return Some((Time::new(civil, zone::local())?, shape));
    }
    shape.has_space_before_offset = skip_spaces(rest);
    let (offset, style) = match take(rest, b"Z") {
        Some(_) => (Offset::UTC, OffsetStyle::ISO),
        None => take_offset(rest)?,
    };
    shape.offset = Some(style);
    rest.is_empty().then(|| {
        (
            Time {
                civil,
                offset,
                zone: TimeZone::fixed(offset),
            },
            shape,
        )
    })
}

fn take(rest: &mut &[u8], any_of: &[u8]) -> Option<u8> {
    rest.first().filter(|first| any_of.contains(first))?;
    rest.split_off_first().copied()
}

pub fn skip_spaces(rest: &mut &[u8]) -> bool {
    std::iter::from_fn(|| take(rest, b" ")).count() > 0
}

fn take_date(rest: &mut &[u8], shape: &mut Shape) -> Option<Date> {
    let sign = if take(rest, b"+-") == Some(b'-') {
        -1
    } else {
        1
    };
    let year = i16::from(take_two_digits(rest)?) * 100 + i16::from(take_two_digits(rest)?);
    let separator = take(rest, b"-/.")?;
    let month = take_two_digits(rest)?;
    shape.date_separator = Some(take(rest, &[separator])?);
    Date::new(sign * year, month, take_two_digits(rest)?).ok()
}

fn take_time(rest: &mut &[u8], shape: &mut Shape) -> Option<civil::Time> {
    let hour = take_two_digits(rest)?;
    take(rest, b":")?;
    let (minute, mut second, mut nanos) = (take_two_digits(rest)?, 0, 0);
    shape.time_parts = 2;
    if take(rest, b":").is_some() {
        (second, shape.time_parts) = (take_two_digits(rest)?, 3);
        if take(rest, b".").is_some() {
            (nanos, shape.fraction_digits) = take_fraction(rest)?;
        }
    }
    civil::Time::new(hour, minute, second, nanos).ok()
}

/// Nanoseconds, and how many digits gave them.
pub fn take_fraction(rest: &mut &[u8]) -> Option<(i32, usize)> {
    let len = rest
        .iter()
        .take(9)
        .take_while(|c| c.is_ascii_digit())
        .count();
    let number = rest
        .split_off(..len)?
        .iter()
        .fold(0, |number, digit| number * 10 + i32::from(digit - b'0'));
    (len > 0).then(|| (number * 10i32.pow(9 - len as u32), len))
}

impl Shape {
    /// `2017-02-02T16:19:45.279-05:00`
    pub const DEFAULT: Shape = Shape {
        date_separator: Some(b'-'),
        divider: Some(b'T'),
        time_parts: 3,
        fraction_digits: 3,
        has_space_before_offset: false,
        offset: Some(OffsetStyle::ISO),
    };

    pub fn layout(self) -> Layout {
        let literal = |byte: u8| {
            if byte == b' ' {
                Piece::Spaces
            } else {
                Piece::Literal(byte.into())
            }
        };
        let number = |part, width| Piece::padded(Field::Part(part), width);
        let mut pieces = Vec::with_capacity(16);
        if let Some(separator) = self.date_separator.map(literal) {
            pieces.extend([
                number(Part::Year, 4),
                separator,
                number(Part::Month, 2),
                separator,
                number(Part::Day, 2),
            ]);
        }
        pieces.extend(self.divider.map(literal));
        for (index, &part) in [Part::Hour, Part::Minute, Part::Second][..self.time_parts]
            .iter()
            .enumerate()
        {
            pieces.extend((index > 0).then_some(Piece::Literal(':')));
            pieces.push(number(part, 2));
        }
        if self.fraction_digits > 0 {
            pieces.push(Piece::TrimmedFraction(
                '.',
                self.fraction_digits.next_multiple_of(3),
            ));
        }
        pieces.extend(self.has_space_before_offset.then_some(Piece::Spaces));
        pieces.extend(self.offset.map(|style| Piece::Offset {
            style,
            zero_is_z: true,
            is_strict: true,
        }));
        Layout(pieces)
    }
}
