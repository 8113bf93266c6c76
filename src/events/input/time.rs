//! Reads times as logs write them, and refuses those with more than one reading.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::rfc2822;
use jiff::fmt::temporal::{DateTimeParser, Pieces};
use jiff::tz::{AmbiguousOffset, TimeZone};

/// Unix times stay below this many seconds (the year 2286), which tells their units apart.
const MAX_UNIX_SECONDS: i128 = 10_000_000_000;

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

pub fn parse(text: &str, zone: &TimeZone) -> Result<Timestamp, Problem> {
    let text = text.trim();
    if let Some(whole) = whole_number(text) {
        return unix(whole);
    }
    if let Ok(pieces) = Pieces::parse(text) {
        return civil(&pieces, zone);
    }
    if starts_with_day_or_month(text) {
        return Err(Problem::FieldOrder);
    }
    if let Ok(pieces) = Pieces::parse(&respell(text)) {
        return civil(&pieces, zone);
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

fn civil(pieces: &Pieces, default_zone: &TimeZone) -> Result<Timestamp, Problem> {
    let time = pieces
        .date()
        .to_datetime(pieces.time().ok_or(Problem::DateOnly)?);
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

/// As in `01/02/2015`, `1.2.15` and `01-02-2015`.
fn starts_with_day_or_month(text: &str) -> bool {
    let mut fields = text.split(['/', '.', '-']);
    (0..2).all(|_| {
        fields
            .next()
            .is_some_and(|field| field.len() <= 2 && field.parse::<u8>().is_ok())
    })
}

/// Rewrites `2015/06/22 16:00:00 +0200` and `2015-06-22 16:00:00 UTC` as RFC 3339.
fn respell(text: &str) -> String {
    let text = text
        .replacen('/', "-", 2)
        .replace(" +", "+")
        .replace(" -", "-");
    match text.strip_suffix(" UTC").or(text.strip_suffix(" GMT")) {
        Some(time) => format!("{}Z", time.trim_end_matches("+0000")),
        None => text,
    }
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
