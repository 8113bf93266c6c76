//! A date format, as the pieces that are read and written.

use super::calendar::Part;
use super::zone::OffsetStyle;

pub const MONTHS: &[&str] = &[
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: &[&str] = &[
    "Sunday",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
];

pub struct Layout(pub Vec<Piece>);

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Part(Part),
    /// The year's first two digits.
    Hundreds,
    YearOfCentury,
    Hour12,
    /// Counted from the week of 1 January, with weeks starting on this day after Sunday.
    WeekFrom(i64),
    EpochSeconds,
    EpochNanos,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pad {
    Zeros,
    /// Written with zeros, but read without them too.
    OptionalZeros,
    Spaces,
    None,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Word {
    Month,
    ShortMonth,
    Weekday,
    ShortWeekday,
    Meridiem,
    /// The `nd` of `2nd`.
    Ordinal,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Case {
    Title,
    Lower,
    Upper,
}

#[derive(Clone, Copy)]
pub enum Piece {
    Literal(char),
    /// Written as this character, and read as any.
    Any(char),
    /// Written as one, and read as one or more.
    Spaces,
    Number {
        field: Field,
        width: usize,
        pad: Pad,
    },
    Word {
        word: Word,
        case: Case,
        reads_any_case: bool,
    },
    /// Of a second, in so many digits.
    Fraction {
        digits: usize,
        is_strict: bool,
    },
    /// A point and at most so many digits, or nothing for a whole second.
    TrimmedFraction(char, usize),
    /// Unless it is strict, it reads a zone in any form.
    Offset {
        style: OffsetStyle,
        zero_is_z: bool,
        is_strict: bool,
    },
    /// Only as many parts as are needed.
    ShortestOffset,
    ZoneAbbreviation {
        zero_is_z: bool,
    },
    ZoneName,
    /// Hours since 1970, minutes and seconds.
    Elapsed {
        has_millis: bool,
    },
}

impl Piece {
    pub const fn padded(field: Field, width: usize) -> Piece {
        Piece::Number {
            field,
            width,
            pad: Pad::Zeros,
        }
    }
}

impl Word {
    pub fn choices(self) -> &'static [&'static str] {
        match self {
            Word::Month | Word::ShortMonth => MONTHS,
            Word::Weekday | Word::ShortWeekday => WEEKDAYS,
            Word::Meridiem => &["am", "pm"],
            Word::Ordinal => &["th", "st", "nd", "rd"],
        }
    }

    pub fn spell(self, choice: usize, case: Case) -> String {
        let full = self.choices()[choice];
        let text = if matches!(self, Word::ShortMonth | Word::ShortWeekday) {
            &full[..3]
        } else {
            full
        };
        match case {
            Case::Title => text.to_owned(),
            Case::Lower => text.to_lowercase(),
            Case::Upper => text.to_uppercase(),
        }
    }
}
