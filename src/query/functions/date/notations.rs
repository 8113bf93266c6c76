//! Date formats. Couchbase has four notations, and all become one list of pieces:
//! `%Y-%m-%d`, `YYYY-MM-DD`, an example such as `1111-11-11`, and Go's `2006-01-02`.

use super::calendar::Part;
use super::layout::{Case, Field, Layout, Pad, Piece, Word};
use super::shape::{self, Shape};
use super::zone::OffsetStyle;

const MAX_WIDTH: usize = 64;

const fn number(field: Field, width: usize, pad: Pad) -> Piece {
    Piece::Number { field, width, pad }
}

const fn part(part: Part, width: usize, pad: Pad) -> Piece {
    number(Field::Part(part), width, pad)
}

const fn word(word: Word, case: Case) -> Piece {
    Piece::Word {
        word,
        case,
        reads_any_case: false,
    }
}

const fn fraction(digits: usize) -> Piece {
    Piece::Fraction {
        digits,
        is_strict: false,
    }
}

/// Where one token starts another, the longer comes first.
const PICTURE_TOKENS: &[(&[&str], Piece)] = &[
    (&["YYYY"], part(Part::Year, 4, Pad::Zeros)),
    (&["YY"], Piece::padded(Field::YearOfCentury, 2)),
    (&["CC"], Piece::padded(Field::Hundreds, 2)),
    (&["MONTH"], word(Word::Month, Case::Upper)),
    (&["Month"], word(Word::Month, Case::Title)),
    (&["month"], word(Word::Month, Case::Lower)),
    (&["MON"], word(Word::ShortMonth, Case::Upper)),
    (&["Mon"], word(Word::ShortMonth, Case::Title)),
    (&["mon"], word(Word::ShortMonth, Case::Lower)),
    (&["MM"], part(Part::Month, 2, Pad::OptionalZeros)),
    (&["DAY"], word(Word::Weekday, Case::Upper)),
    (&["Day"], word(Word::Weekday, Case::Title)),
    (&["day"], word(Word::Weekday, Case::Lower)),
    (&["DY"], word(Word::ShortWeekday, Case::Upper)),
    (&["Dy"], word(Word::ShortWeekday, Case::Title)),
    (&["dy"], word(Word::ShortWeekday, Case::Lower)),
    (&["DD"], part(Part::Day, 2, Pad::OptionalZeros)),
    (&["HH24", "hh"], part(Part::Hour, 2, Pad::OptionalZeros)),
    (
        &["HH12", "HH"],
        number(Field::Hour12, 2, Pad::OptionalZeros),
    ),
    (&["MI", "mm"], part(Part::Minute, 2, Pad::OptionalZeros)),
    (&["sss"], fraction(9)),
    (&["SS", "ss"], part(Part::Second, 2, Pad::OptionalZeros)),
    (&["s"], fraction(3)),
    (&["AM", "PM", "PP"], word(Word::Meridiem, Case::Upper)),
    (&["am", "pm"], word(Word::Meridiem, Case::Lower)),
    (
        &["pp"],
        Piece::Word {
            word: Word::Meridiem,
            case: Case::Lower,
            reads_any_case: true,
        },
    ),
    (
        &["TZD"],
        Piece::Offset {
            style: OffsetStyle::ISO,
            zero_is_z: true,
            is_strict: false,
        },
    ),
    (&["TZN"], Piece::ZoneAbbreviation { zero_is_z: false }),
    (&["TZF"], Piece::ZoneName),
    (&["T"], Piece::Any('T')),
    (&[" "], Piece::Any(' ')),
];

const GO_TOKENS: &[(&[&str], Piece)] = &[
    (&["January"], word(Word::Month, Case::Title)),
    (&["Jan"], word(Word::ShortMonth, Case::Title)),
    (&["Monday"], word(Word::Weekday, Case::Title)),
    (&["Mon"], word(Word::ShortWeekday, Case::Title)),
    (&["MST"], Piece::ZoneAbbreviation { zero_is_z: false }),
    (&["2006"], part(Part::Year, 4, Pad::Zeros)),
    (&["002"], part(Part::DayOfYear, 3, Pad::Zeros)),
    (&["__2"], part(Part::DayOfYear, 3, Pad::Spaces)),
    (&["01"], part(Part::Month, 2, Pad::Zeros)),
    (&["02"], part(Part::Day, 2, Pad::Zeros)),
    (&["_2"], part(Part::Day, 2, Pad::Spaces)),
    (&["03"], Piece::padded(Field::Hour12, 2)),
    (&["04"], part(Part::Minute, 2, Pad::Zeros)),
    (&["05"], part(Part::Second, 2, Pad::Zeros)),
    (&["06"], Piece::padded(Field::YearOfCentury, 2)),
    (&["15"], part(Part::Hour, 2, Pad::OptionalZeros)),
    (&["1"], part(Part::Month, 2, Pad::None)),
    (&["2"], part(Part::Day, 2, Pad::None)),
    (&["3"], number(Field::Hour12, 2, Pad::None)),
    (&["4"], part(Part::Minute, 2, Pad::None)),
    (&["5"], part(Part::Second, 2, Pad::None)),
    (&["PM"], word(Word::Meridiem, Case::Upper)),
    (&["pm"], word(Word::Meridiem, Case::Lower)),
    (&["T"], Piece::Literal('T')),
    (&[" "], Piece::Spaces),
];

impl Layout {
    pub fn for_reading(format: &str) -> Option<Layout> {
        if format.contains('%') {
            return percent(&format.replace("%F", "%Y-%m-%dT%T.%N%z"));
        }
        without_percent(format)
    }

    /// As in Couchbase, a format in none of the notations means the default.
    pub fn for_writing(format: &str) -> Option<Layout> {
        if format.contains('%') {
            return percent(format);
        }
        Some(
            without_percent(format)
                .filter(|_| !format.is_empty())
                .unwrap_or_else(|| Shape::DEFAULT.layout()),
        )
    }
}

fn without_percent(format: &str) -> Option<Layout> {
    let example = || {
        shape::read_example(format)
            .filter(|_| !format.contains("2006"))
            .map(|(_, shape)| shape.layout())
    };
    picture(format).or_else(example).or_else(|| go(format))
}

fn take_token(rest: &mut &str, tokens: &[(&[&str], Piece)]) -> Option<Piece> {
    let found = |(spellings, piece): &(&[&str], Piece)| {
        Some((
            spellings
                .iter()
                .find_map(|token| rest.strip_prefix(token))?,
            *piece,
        ))
    };
    let (after, piece) = tokens.iter().find_map(found)?;
    *rest = after;
    Some(piece)
}

fn take_char(rest: &mut &str) -> Option<char> {
    let c = rest.chars().next()?;
    *rest = &rest[c.len_utf8()..];
    Some(c)
}

fn take_punctuation(rest: &mut &str) -> Option<Piece> {
    take_char(rest)
        .filter(|c| !c.is_alphanumeric())
        .map(Piece::Literal)
}

fn picture(mut rest: &str) -> Option<Layout> {
    let mut pieces = Vec::new();
    while !rest.is_empty() {
        pieces.push(take_token(&mut rest, PICTURE_TOKENS).or_else(|| take_punctuation(&mut rest))?);
    }
    Some(Layout(pieces))
}

fn go(mut rest: &str) -> Option<Layout> {
    let mut pieces = Vec::new();
    while !rest.is_empty() {
        if let Some((point, digit, digits)) = go_fraction(rest) {
            rest = &rest[1 + digits..];
            match digit {
                b'9' => pieces.push(Piece::TrimmedFraction(point, digits)),
                _ => pieces.extend([
                    Piece::Literal(point),
                    Piece::Fraction {
                        digits,
                        is_strict: true,
                    },
                ]),
            }
            continue;
        }
        let piece = take_go_offset(&mut rest).or_else(|| take_token(&mut rest, GO_TOKENS));
        pieces.push(piece.or_else(|| take_punctuation(&mut rest))?);
    }
    Some(Layout(pieces))
}

/// `.000` or `.999`: its point, its digit, and how many there are.
fn go_fraction(rest: &str) -> Option<(char, u8, usize)> {
    let &[point @ (b'.' | b','), digit @ (b'0' | b'9'), ..] = rest.as_bytes() else {
        return None;
    };
    let digits = rest.bytes().skip(1).take_while(|&c| c == digit).count();
    (!rest[1 + digits..].starts_with(|c: char| c.is_ascii_digit())).then_some((
        point.into(),
        digit,
        digits,
    ))
}

fn take_go_offset(rest: &mut &str) -> Option<Piece> {
    let (zero_is_z, after) = (rest.starts_with('Z'), rest.strip_prefix(['Z', '-'])?);
    let styles = [
        ("07:00:00", 3),
        ("070000", 3),
        ("07:00", 2),
        ("0700", 2),
        ("07", 1),
    ];
    let Some((token, parts)) = styles
        .into_iter()
        .find(|(token, _)| after.starts_with(token))
    else {
        return zero_is_z.then(|| {
            *rest = after;
            Piece::Literal('Z')
        });
    };
    *rest = &after[token.len()..];
    Some(Piece::Offset {
        style: OffsetStyle {
            parts,
            has_colons: token.contains(':'),
        },
        zero_is_z,
        is_strict: true,
    })
}

fn percent(mut rest: &str) -> Option<Layout> {
    let mut pieces = Vec::new();
    while let Some(c) = take_char(&mut rest) {
        match c {
            '%' if !rest.is_empty() => add_directive(&mut rest, &mut pieces)?,
            ' ' => pieces.push(Piece::Any(' ')),
            c => pieces.push(Piece::Literal(c)),
        }
    }
    Some(Layout(pieces))
}

/// What follows a `%`: a flag, a width, a modifier, colons and a letter.
fn add_directive(rest: &mut &str, pieces: &mut Vec<Piece>) -> Option<()> {
    let mut take_while = |most: usize, set: &[u8]| {
        let (taken, after) = rest.split_at(
            rest.bytes()
                .take(most)
                .take_while(|c| set.contains(c))
                .count(),
        );
        *rest = after;
        taken
    };
    let flag = take_while(1, b"_-0^");
    let width = take_while(2, b"0123456789")
        .parse()
        .ok()
        .filter(|width| (1..=MAX_WIDTH).contains(width));
    take_while(1, b"EO");
    let colons = take_while(3, b":").len();
    let pad = match flag {
        "_" => Pad::Spaces,
        "-" => Pad::None,
        _ => Pad::Zeros,
    };
    let is_upper = flag == "^";
    let field = |field, usual| number(field, width.unwrap_or(usual), pad);
    let part = |part, usual| field(Field::Part(part), usual);
    let word = |word, case| Piece::Word {
        word,
        case: if is_upper { Case::Upper } else { case },
        reads_any_case: is_upper,
    };
    let offset = |parts, has_colons| Piece::Offset {
        style: OffsetStyle { parts, has_colons },
        zero_is_z: false,
        is_strict: false,
    };
    let mut expand = |format| percent(format).map(|layout| pieces.extend(layout.0));
    let piece = match take_char(rest)? {
        'z' if colons == 3 => Piece::ShortestOffset,
        'z' => offset(2.max(colons + 1), colons > 0),
        _ if colons > 0 => return None,
        'D' | 'x' => return expand("%Y-%m-%d"),
        'T' | 'X' => return expand("%H:%M:%S"),
        'R' => return expand("%H:%M"),
        'r' => return expand("%I:%M:%S %^p"),
        'F' => {
            pieces.extend(Shape::DEFAULT.layout().0);
            return Some(());
        }
        '%' => Piece::Literal('%'),
        'Y' => part(Part::Year, 4),
        'C' => field(Field::Hundreds, 2),
        'y' => field(Field::YearOfCentury, 2),
        'm' => part(Part::Month, 2),
        'd' => part(Part::Day, 2),
        'e' => number(Field::Part(Part::Day), 2, Pad::Spaces),
        'H' => part(Part::Hour, 2),
        'k' => number(Field::Part(Part::Hour), 2, Pad::Spaces),
        'I' => field(Field::Hour12, 2),
        'l' => number(Field::Hour12, 2, Pad::Spaces),
        'M' => part(Part::Minute, 2),
        'S' => part(Part::Second, 2),
        'V' => part(Part::IsoWeek, 1),
        'G' => part(Part::IsoYear, 1),
        'j' => part(Part::DayOfYear, 1),
        'q' => part(Part::Quarter, 1),
        'u' => part(Part::IsoDow, 1),
        'w' => part(Part::DayOfWeek, 1),
        'U' => field(Field::WeekFrom(0), 1),
        'W' => field(Field::WeekFrom(1), 1),
        's' if is_upper => field(Field::EpochNanos, 1),
        's' => field(Field::EpochSeconds, 1),
        'N' => fraction(width.unwrap_or(9).min(9)),
        'n' => fraction(3),
        'B' => word(Word::Month, Case::Title),
        'b' => word(Word::ShortMonth, Case::Title),
        'A' => word(Word::Weekday, Case::Title),
        'a' => word(Word::ShortWeekday, Case::Title),
        'p' => word(Word::Meridiem, Case::Upper),
        'P' => word(Word::Meridiem, Case::Lower),
        'f' => word(Word::Ordinal, Case::Lower),
        'Z' if is_upper => Piece::ZoneName,
        'Z' => Piece::ZoneAbbreviation {
            zero_is_z: pad == Pad::None,
        },
        '#' => Piece::Elapsed { has_millis: false },
        '@' => Piece::Elapsed { has_millis: true },
        _ => return None,
    };
    pieces.push(piece);
    Some(())
}
