//! Writing a date by a layout.

use std::fmt::{self, Write};

use super::calendar::Part;
use super::layout::{Field, Layout, Pad, Piece, Word};
use super::time::Time;
use super::zone::OffsetStyle;

impl Layout {
    pub fn write(&self, time: &Time) -> String {
        let mut text = String::with_capacity(32);
        for &piece in &self.0 {
            write_piece(&mut text, piece, time).expect("a string takes any text");
        }
        text
    }
}

fn write_piece(out: &mut String, piece: Piece, time: &Time) -> fmt::Result {
    let offset = time.offset.seconds();
    let fraction = |digits: usize| {
        let digits = digits.min(9);
        format!(
            "{:0digits$}",
            time.civil.subsec_nanosecond() / 10i32.pow(9 - digits as u32)
        )
    };
    match piece {
        Piece::Literal(c) | Piece::Any(c) => out.write_char(c),
        Piece::Spaces => out.write_char(' '),
        Piece::Number { field, width, pad } => {
            let number = value_of(field, time);
            let width = width + usize::from(number < 0);
            match pad {
                Pad::Zeros | Pad::OptionalZeros => write!(out, "{number:0width$}"),
                Pad::Spaces => write!(out, "{number:width$}"),
                Pad::None => write!(out, "{number}"),
            }
        }
        Piece::Word { word, case, .. } => {
            out.write_str(&word.spell(choice_of(word, time) as usize, case))
        }
        Piece::Fraction { digits, .. } => out.write_str(&fraction(digits)),
        Piece::TrimmedFraction(point, digits) => match fraction(digits).trim_end_matches('0') {
            "" => Ok(()),
            digits => write!(out, "{point}{digits}"),
        },
        Piece::Offset {
            zero_is_z: true, ..
        }
        | Piece::ZoneAbbreviation { zero_is_z: true }
            if offset == 0 =>
        {
            out.write_char('Z')
        }
        Piece::Offset { mut style, .. } => {
            // Leaving the minutes out would name another instant.
            style.parts = style.parts.max(1 + usize::from(offset % 3600 != 0));
            write_offset(out, offset, style)
        }
        Piece::ShortestOffset => {
            let parts = 1 + usize::from(offset % 3600 != 0) + usize::from(offset % 60 != 0);
            write_offset(
                out,
                offset,
                OffsetStyle {
                    parts,
                    has_colons: true,
                },
            )
        }
        Piece::ZoneAbbreviation { .. } | Piece::ZoneName => match time.zone.iana_name() {
            Some(name) if matches!(piece, Piece::ZoneName) => out.write_str(name),
            None if time.zone.to_fixed_offset().is_ok() => write_offset(
                out,
                offset,
                OffsetStyle {
                    parts: 2,
                    has_colons: false,
                },
            ),
            _ => out.write_str(&time.zone_abbreviation()),
        },
        Piece::Elapsed { has_millis } => {
            let millis = time.since_epoch().as_millis().max(0);
            write!(
                out,
                "{}:{:02}:{:02}",
                millis / 3_600_000,
                millis / 60_000 % 60,
                millis / 1000 % 60
            )?;
            if has_millis {
                write!(out, ".{:03}", millis % 1000)
            } else {
                Ok(())
            }
        }
    }
}

fn write_offset(out: &mut String, offset: i32, style: OffsetStyle) -> fmt::Result {
    let (sign, seconds) = (if offset < 0 { '-' } else { '+' }, offset.abs());
    let separator = if style.has_colons { ":" } else { "" };
    write!(out, "{sign}{:02}", seconds / 3600)?;
    [seconds / 60 % 60, seconds % 60][..style.parts - 1]
        .iter()
        .try_for_each(|part| write!(out, "{separator}{part:02}"))
}

fn value_of(field: Field, time: &Time) -> i128 {
    i128::from(match field {
        Field::Part(part) => time.part(part),
        Field::Hundreds => time.part(Part::Year) / 100,
        Field::YearOfCentury => time.part(Part::Year).abs() % 100,
        Field::Hour12 => (time.part(Part::Hour) + 11) % 12 + 1,
        Field::WeekFrom(first_day) => {
            let days = time.part(Part::DayOfYear) - 1;
            (days + (time.part(Part::DayOfWeek) - days - first_day).rem_euclid(7)) / 7
        }
        Field::EpochSeconds => return time.since_epoch().as_nanos().div_euclid(1_000_000_000),
        Field::EpochNanos => return time.since_epoch().as_nanos(),
    })
}

fn choice_of(word: Word, time: &Time) -> i64 {
    match word {
        Word::Month | Word::ShortMonth => time.part(Part::Month) - 1,
        Word::Weekday | Word::ShortWeekday => time.part(Part::DayOfWeek),
        Word::Meridiem => time.part(Part::Hour) / 12,
        Word::Ordinal => match time.part(Part::Day) {
            day @ (1..=3 | 21..=23 | 31) => day % 10,
            _ => 0,
        },
    }
}
