//! Reads times as logs write them, and refuses those with more than one reading.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::rfc2822;
use jiff::fmt::temporal::{DateTimeParser, Pieces};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

/// Unix times stay below this many seconds (the year 2286), which tells their units apart.
const MAX_UNIX_SECONDS: i128 = 10_000_000_000;
const NAMES_OF_UTC: [&str; 4] = ["UTC", "UT", "GMT", "Z"];
/// The other abbreviations that RFC 2822 defines, with their offsets in hours.
const RFC_2822_ZONES: [(&str, i8); 8] = [
    ("EST", -5),
    ("EDT", -4),
    ("CST", -6),
    ("CDT", -5),
    ("MST", -7),
    ("MDT", -6),
    ("PST", -8),
    ("PDT", -7),
];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("is ambiguous: the order of day, month and year is unknown; write YYYY-MM-DD HH:MM:SS")]
    FieldOrder,
    #[error("is ambiguous: it could be a Unix time or a date; write YYYY-MM-DD HH:MM:SS")]
    CompactDate,
    #[error("is ambiguous: it happened twice in this time zone; give it an offset")]
    Repeated,
    #[error("never happened in this time zone, whose clocks skipped it")]
    Skipped,
    #[error(
        "has an abbreviation that --timezone does not use at that time; name its zone, such as Europe/Berlin for CEST"
    )]
    Abbreviation,
    #[error("has no time of day")]
    DateOnly,
    #[error("is out of range")]
    OutOfRange,
    #[error("is not a valid RFC 3339 time, Unix time or YYYY-MM-DD HH:MM:SS")]
    Unknown,
}

/// Reads a zone's IANA name, an offset such as `+02:00`, or `local`.
pub fn parse_zone(text: &str) -> Result<TimeZone, jiff::Error> {
    match text {
        "local" => TimeZone::try_system(),
        _ => DateTimeParser::new().parse_time_zone(text),
    }
}

/// `zone` applies to a time that has no offset, and gives an abbreviation its meaning.
pub fn parse(text: &str, zone: &TimeZone) -> Result<Timestamp, Problem> {
    let text = text.trim();
    if let Some(whole) = whole_number(text) {
        return unix(whole);
    }
    if let Ok(pieces) = Pieces::parse(text) {
        return from_pieces(&pieces, zone);
    }
    if starts_with_day_or_month(text) {
        return Err(Problem::FieldOrder);
    }
    // jiff would take an abbreviation that it does not know for UTC, so it is never shown one.
    if let Some((rest, abbreviation)) = split_abbreviation(text) {
        return abbreviated(rest, abbreviation, zone);
    }
    if let Ok(pieces) = Pieces::parse(&respell(text)) {
        return from_pieces(&pieces, zone);
    }
    let time = rfc2822::DateTimeParser::new().parse_timestamp(text);
    time.map_err(|_| Problem::Unknown)
}

/// Drops the fraction from the text, since rounding to a float could carry into the next hour.
fn whole_number(text: &str) -> Option<i128> {
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
    let exact = match text.split_once('.') {
        _ if float < 0.0 || text.contains(['e', 'E']) => None,
        Some((whole, _)) => whole.parse().ok(),
        None => text.parse().ok(),
    };
    Some(exact.unwrap_or(float.floor() as i128))
}

fn unix(number: i128) -> Result<Timestamp, Problem> {
    if is_compact_date(number) {
        return Err(Problem::CompactDate);
    }
    [1, 1_000, 1_000_000, 1_000_000_000]
        .into_iter()
        .find(|per_second| number.saturating_abs() < MAX_UNIX_SECONDS * per_second)
        .and_then(|per_second| Timestamp::from_second(number.div_euclid(per_second) as i64).ok())
        .ok_or(Problem::OutOfRange)
}

/// `YYYYMMDD`, alone or with minutes, seconds or milliseconds, in the years 1900 to 2099.
fn is_compact_date(number: i128) -> bool {
    [1, 10_000, 1_000_000, 1_000_000_000]
        .into_iter()
        .filter(|scale| (19_000_101 * scale..21_000_000 * scale).contains(&number))
        .any(|scale| {
            let digits = format!(
                "{:0<14.14}",
                (number / (scale / 1_000_000).max(1)).to_string()
            );
            DateTime::strptime("%Y%m%d%H%M%S", digits).is_ok()
        })
}

fn from_pieces(pieces: &Pieces, default_zone: &TimeZone) -> Result<Timestamp, Problem> {
    let time = date_and_time(pieces)?;
    let offset = match pieces.to_numeric_offset() {
        Some(offset) => offset,
        None => {
            let named = pieces.to_time_zone().map_err(|_| Problem::Unknown)?;
            let zone = named.as_ref().unwrap_or(default_zone);
            match zone.to_ambiguous_timestamp(time).offset() {
                AmbiguousOffset::Unambiguous { offset } => offset,
                AmbiguousOffset::Fold { .. } => return Err(Problem::Repeated),
                AmbiguousOffset::Gap { .. } => return Err(Problem::Skipped),
            }
        }
    };
    offset.to_timestamp(time).map_err(|_| Problem::OutOfRange)
}

fn date_and_time(pieces: &Pieces) -> Result<DateTime, Problem> {
    Ok(pieces
        .date()
        .to_datetime(pieces.time().ok_or(Problem::DateOnly)?))
}

/// Splits off a last word of letters. RFC 2822 allows a comment in brackets after it.
fn split_abbreviation(text: &str) -> Option<(&str, &str)> {
    let uncommented = text.split('(').next()?.trim_end();
    let (rest, word) = uncommented.rsplit_once(char::is_whitespace)?;
    (word.bytes().all(|byte| byte.is_ascii_alphabetic())).then(|| (rest.trim_end(), word))
}

/// Reads a time that was followed by a zone's abbreviation.
fn abbreviated(text: &str, abbreviation: &str, zone: &TimeZone) -> Result<Timestamp, Problem> {
    let is_named = |name: &str| name.eq_ignore_ascii_case(abbreviation);
    let is_utc = NAMES_OF_UTC.into_iter().any(is_named);
    let (time, standard_offset) = match Pieces::parse(&respell(text)) {
        Ok(pieces) => match pieces.to_numeric_offset() {
            Some(offset) if is_utc && offset != Offset::UTC => return Err(Problem::Unknown),
            // Go writes both, as in `+0200 CEST`.
            Some(_) => return from_pieces(&pieces, zone),
            None => (date_and_time(&pieces)?, None),
        },
        Err(_) => {
            let as_utc = rfc2822::parse(&format!("{text} +0000")).map_err(|_| Problem::Unknown)?;
            let defined = RFC_2822_ZONES.into_iter().find(|(name, _)| is_named(name));
            (
                as_utc.datetime(),
                defined.map(|(_, hours)| Offset::constant(hours)),
            )
        }
    };
    // The zone's own meaning goes before RFC 2822's: CST is also China's time.
    let offset = match is_utc {
        true => Some(Offset::UTC),
        false => offset_called(abbreviation, zone, time)?.or(standard_offset),
    };
    let offset = offset.ok_or(Problem::Abbreviation)?;
    offset.to_timestamp(time).map_err(|_| Problem::OutOfRange)
}

/// The offset that `zone` has at this local time, if it then goes by this abbreviation.
fn offset_called(
    abbreviation: &str,
    zone: &TimeZone,
    time: DateTime,
) -> Result<Option<Offset>, Problem> {
    let is_called_so = |offset: &Offset| {
        offset.to_timestamp(time).is_ok_and(|instant| {
            let info = zone.to_offset_info(instant);
            info.abbreviation().eq_ignore_ascii_case(abbreviation)
        })
    };
    match zone.to_ambiguous_timestamp(time).offset() {
        AmbiguousOffset::Unambiguous { offset } => Ok(Some(offset).filter(is_called_so)),
        AmbiguousOffset::Fold { before, after } if [before, after].iter().all(is_called_so) => {
            Err(Problem::Repeated)
        }
        AmbiguousOffset::Fold { before, after } => {
            Ok([before, after].into_iter().find(is_called_so))
        }
        AmbiguousOffset::Gap { .. } => Ok(None),
    }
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

/// Rewrites `2015/06/22 16:00:00 +0200` as RFC 3339.
fn respell(text: &str) -> String {
    let text = text.replacen('/', "-", 2);
    text.replace(" +", "+").replace(" -", "-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_second_agree() {
        for text in [
            "2015-06-22T16:59:59Z",
            "2015-06-22t16:59:59.999999999z",
            "2015-06-23T02:44:59+09:45",
            "2015-06-22 16:59:59,747",
            "2015-06-22 16:59:60",
            "2015-06-22 09:59:59 -0700",
            "2015-06-22 16:59:59 +0000 UTC",
            "2015/06/22 16:59:59",
            "Mon, 22 Jun 2015 16:59:59 GMT",
            "1434992399",
            "1434992399.999999999",
            "1.434992399e9",
            "1434992399999",
            "1434992399999999",
            "1434992399999999999",
        ] {
            let second = parse(text, &TimeZone::UTC).map(|time| time.as_second());
            assert_eq!(second, Ok(1_434_992_399), "{text}");
        }
    }

    #[test]
    fn an_abbreviation_is_read_by_the_zone_or_refused() {
        let refused = || Err(Problem::Abbreviation);
        for (zone, text, expected) in [
            (
                "Europe/Berlin",
                "Mon, 01 Jul 2024 10:04:05 CEST",
                Ok("2024-07-01T08:04:05Z"),
            ),
            (
                "Europe/Berlin",
                "1 Jul 2024 10:04 cest (summer)",
                Ok("2024-07-01T08:04:00Z"),
            ),
            (
                "Europe/Berlin",
                "2024-01-01 10:04:05 CET",
                Ok("2024-01-01T09:04:05Z"),
            ),
            (
                "Europe/Berlin",
                "2024/10/27 02:30:00 CEST",
                Ok("2024-10-27T00:30:00Z"),
            ),
            (
                "Europe/Berlin",
                "2024/10/27 02:30:00 CET",
                Ok("2024-10-27T01:30:00Z"),
            ),
            (
                "Europe/Berlin",
                "Mon, 01 Jul 2024 10:04:05 GMT",
                Ok("2024-07-01T10:04:05Z"),
            ),
            (
                "Asia/Shanghai",
                "Mon, 01 Jul 2024 10:04:05 CST",
                Ok("2024-07-01T02:04:05Z"),
            ),
            (
                "UTC",
                "Mon, 01 Jul 2024 10:04:05 PDT",
                Ok("2024-07-01T17:04:05Z"),
            ),
            (
                "UTC",
                "2024-07-01 10:04:05 +0200 CEST",
                Ok("2024-07-01T08:04:05Z"),
            ),
            (
                "UTC",
                "Mon, 01 Jul 2024 10:04:05 +0200 (CEST)",
                Ok("2024-07-01T08:04:05Z"),
            ),
            ("UTC", "Mon, 01 Jul 2024 10:04:05 CEST", refused()),
            ("UTC", "Mon, 01 Jul 2024 10:04:05\tCEST (summer)", refused()),
            ("UTC", "Mon, 01 Jul 2024 10:04:05 B", refused()),
            ("UTC", "Mon, 01 Jul 2024 10:04:05 PM", refused()),
            ("UTC", "2024-07-01 10:04:05 CST", refused()),
            ("UTC", "2024-07-01 10:04:05 (CEST)", Err(Problem::Unknown)),
            ("UTC", "2024-07-01T10:04:05CEST", Err(Problem::Unknown)),
            ("Europe/Berlin", "Mon, 01 Jul 2024 10:04:05 JST", refused()),
            ("Europe/Berlin", "2024-07-01 10:04:05 CET", refused()),
            (
                "Europe/Moscow",
                "2014-10-26 01:30:00 MSK",
                Err(Problem::Repeated),
            ),
        ] {
            let time = parse(text, &parse_zone(zone).unwrap());
            assert_eq!(
                time,
                expected.map(|time| time.parse().unwrap()),
                "{text} in {zone}"
            );
        }
    }

    #[test]
    fn doubtful_times_are_refused_by_cause() {
        let berlin = parse_zone("Europe/Berlin").unwrap();
        for (text, problem) in [
            ("01/02/2015", Problem::FieldOrder),
            ("1.2.15 16:00", Problem::FieldOrder),
            ("20150622", Problem::CompactDate),
            ("201506221659", Problem::CompactDate),
            ("20150622165959", Problem::CompactDate),
            ("2015-10-25 02:30:00", Problem::Repeated),
            ("2015-03-29 02:30:00", Problem::Skipped),
            ("2015-06-22", Problem::DateOnly),
            ("1e300", Problem::OutOfRange),
            ("2015-02-30 00:00:00", Problem::Unknown),
            ("NaN", Problem::Unknown),
        ] {
            assert_eq!(parse(text, &berlin), Err(problem), "{text}");
        }
    }
}
