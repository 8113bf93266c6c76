//! Reading a date by a layout. What the layout leaves out is taken from 0000-01-01T00:00:00.

use std::ops::RangeInclusive;

use jiff::SignedDuration;
use jiff::civil::{self, Date};
use jiff::tz::{Offset, TimeZone};

use super::calendar::Part;
use super::layout::{Field, Layout, Pad, Piece, Word};
use super::shape::{skip_spaces, take_fraction};
use super::time::Time;
use super::zone::{self, take_offset, take_two_digits};

#[derive(Default)]
struct Fields {
    hundreds: Option<i64>,
    year_of_century: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    hour: i64,
    has_12_hours: bool,
    is_afternoon: bool,
    minute: i64,
    second: i64,
    nanos: i32,
    zone: Option<TimeZone>,
    /// Overrides the date and time.
    since_epoch: Option<SignedDuration>,
}

impl Layout {
    pub fn read(&self, text: &str) -> Option<Time> {
        let (mut rest, mut fields) = (text.as_bytes(), Fields::default());
        let mut pieces = self.0.iter().peekable();
        while let Some(&piece) = pieces.next() {
            // The first of a run takes every space.
            while matches!(piece, Piece::Spaces)
                && pieces
                    .next_if(|next| matches!(next, Piece::Spaces))
                    .is_some()
            {}
            fields.take(piece, &mut rest)?;
        }
        fields.finish().filter(|_| rest.is_empty())
    }
}

fn take_literal(rest: &mut &[u8], c: char) -> Option<()> {
    *rest = rest.strip_prefix(c.encode_utf8(&mut [0; 4]).as_bytes())?;
    Some(())
}

/// How many digits a field can have, and its range.
fn limits(field: Field) -> (usize, RangeInclusive<i64>) {
    match field {
        Field::Part(Part::Year | Part::IsoYear) => (4, -9999..=9999),
        Field::Part(Part::Month) | Field::Hour12 => (2, 1..=12),
        Field::Part(Part::Day) => (2, 1..=31),
        Field::Part(Part::DayOfYear) => (3, 1..=366),
        Field::Part(Part::Hour) => (2, 0..=23),
        Field::Part(Part::Quarter) => (2, 1..=4),
        Field::Part(Part::IsoDow) => (2, 1..=7),
        Field::Part(Part::DayOfWeek) => (2, 0..=6),
        Field::Part(Part::IsoWeek) => (2, 1..=53),
        Field::WeekFrom(_) => (2, 0..=53),
        Field::Part(_) => (2, 0..=59),
        Field::Hundreds => (2, -99..=99),
        Field::YearOfCentury => (2, 0..=99),
        Field::EpochSeconds => (10, 0..=i64::MAX),
        Field::EpochNanos => (19, 0..=i64::MAX),
    }
}

fn take_number(rest: &mut &[u8], field: Field, least_digits: usize) -> Option<i64> {
    let (most_digits, range) = limits(field);
    let sign = usize::from(*range.start() < 0 && matches!(rest, [b'+' | b'-', ..]));
    let digits = rest[sign..]
        .iter()
        .take(most_digits)
        .take_while(|c| c.is_ascii_digit())
        .count();
    let number = str::from_utf8(rest.split_off(..sign + digits)?)
        .ok()?
        .parse()
        .ok()?;
    (digits >= least_digits.min(most_digits) && range.contains(&number)).then_some(number)
}

fn take_elapsed(rest: &mut &[u8], has_millis: bool) -> Option<SignedDuration> {
    let mut seconds = take_number(rest, Field::EpochSeconds, 1)?;
    for _ in 0..2 {
        take_literal(rest, ':')?;
        seconds = seconds * 60 + i64::from(take_two_digits(rest).filter(|&number| number < 60)?);
    }
    let nanos = if has_millis {
        take_literal(rest, '.')
            .and_then(|()| take_fraction(rest))?
            .0
    } else {
        0
    };
    Some(SignedDuration::new(seconds, nanos))
}

impl Fields {
    fn take(&mut self, piece: Piece, rest: &mut &[u8]) -> Option<()> {
        match piece {
            Piece::Literal(c) => take_literal(rest, c)?,
            Piece::Any(_) => *rest = rest.get(1..)?,
            Piece::Spaces => skip_spaces(rest).then_some(())?,
            Piece::Number { field, width, pad } => {
                if pad == Pad::Spaces {
                    skip_spaces(rest);
                }
                self.set(
                    field,
                    take_number(rest, field, if pad == Pad::Zeros { width } else { 1 })?,
                );
            }
            Piece::Word {
                word,
                case,
                reads_any_case,
            } => {
                let (choice, len) = (0..word.choices().len()).find_map(|choice| {
                    let spelled = word.spell(choice, case).into_bytes();
                    let given = rest.get(..spelled.len())?;
                    (given == spelled || reads_any_case && given.eq_ignore_ascii_case(&spelled))
                        .then_some((choice, given.len()))
                })?;
                *rest = &rest[len..];
                match word {
                    Word::Month | Word::ShortMonth => self.month = Some(choice as i64 + 1),
                    Word::Meridiem => self.is_afternoon = choice == 1,
                    _ => {}
                }
            }
            Piece::Fraction { digits, is_strict } => {
                let len = rest.iter().take_while(|c| c.is_ascii_digit()).count();
                let len = if is_strict {
                    (len >= digits).then_some(digits)?
                } else {
                    len.min(9)
                };
                self.nanos = take_fraction(&mut rest.split_off(..len)?)?.0;
            }
            Piece::TrimmedFraction(point, _) => {
                if take_literal(rest, point).is_some() {
                    self.nanos = take_fraction(rest)?.0;
                }
            }
            Piece::Offset {
                style,
                zero_is_z,
                is_strict: true,
            } => {
                self.zone = Some(match zero_is_z && take_literal(rest, 'Z').is_some() {
                    true => zone::unnamed(Offset::UTC),
                    false => {
                        zone::unnamed(take_offset(rest).filter(|(_, given)| *given == style)?.0)
                    }
                });
            }
            Piece::Offset { .. }
            | Piece::ShortestOffset
            | Piece::ZoneAbbreviation { .. }
            | Piece::ZoneName => self.zone = Some(zone::take(rest)?),
            Piece::Elapsed { has_millis } => {
                self.since_epoch = Some(take_elapsed(rest, has_millis)?)
            }
        }
        Some(())
    }

    fn set(&mut self, field: Field, number: i64) {
        match field {
            Field::Part(Part::Year) => {
                (self.hundreds, self.year_of_century) = (Some(number / 100), Some(number % 100))
            }
            Field::Hundreds => self.hundreds = Some(number),
            Field::YearOfCentury => self.year_of_century = Some(number),
            Field::Part(Part::Month) => self.month = Some(number),
            Field::Part(Part::Day) => self.day = Some(number),
            Field::Part(Part::DayOfYear) => self.day_of_year = Some(number),
            Field::Part(Part::Hour) | Field::Hour12 => {
                (self.hour, self.has_12_hours) = (number, field == Field::Hour12)
            }
            Field::Part(Part::Minute) => self.minute = number,
            Field::Part(Part::Second) => self.second = number,
            Field::EpochSeconds => self.since_epoch = Some(SignedDuration::from_secs(number)),
            Field::EpochNanos => self.since_epoch = Some(SignedDuration::from_nanos(number)),
            // Weeks, weekdays and quarters are checked, but do not fix the date.
            Field::Part(_) | Field::WeekFrom(_) => {}
        }
    }

    fn date(&self) -> Option<Date> {
        let year = match (self.hundreds, self.year_of_century) {
            (Some(hundreds @ ..0), Some(year)) => hundreds * 100 - year.abs(),
            (Some(hundreds), year) => hundreds * 100 + year.unwrap_or(0),
            (None, Some(year)) => year + if year >= 69 { 1900 } else { 2000 },
            (None, None) => 0,
        };
        let date = Date::new(
            year as i16,
            self.month.unwrap_or(1) as i8,
            self.day.unwrap_or(1) as i8,
        )
        .ok()?;
        let Some(day_of_year) = self.day_of_year else {
            return Some(date);
        };
        let date = date.with().day_of_year(day_of_year as i16).build().ok()?;
        let agrees =
            |given: Option<i64>, actual: i8| given.is_none_or(|given| given == i64::from(actual));
        (agrees(self.month, date.month()) && agrees(self.day, date.day())).then_some(date)
    }

    fn finish(&self) -> Option<Time> {
        let zone = self.zone.clone().unwrap_or_else(zone::local);
        if let Some(elapsed) = self.since_epoch {
            return Time::at(
                elapsed + SignedDuration::from_nanos(self.nanos.into()),
                zone,
            );
        }
        let hour = if self.has_12_hours {
            self.hour % 12 + 12 * i64::from(self.is_afternoon)
        } else {
            self.hour
        };
        let time =
            civil::Time::new(hour as i8, self.minute as i8, self.second as i8, self.nanos).ok()?;
        Time::new(self.date()?.to_datetime(time), zone)
    }
}
