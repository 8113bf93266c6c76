//! Reads times as logs write them, and refuses those with more than one reading.
//! `ingest` and SQL++'s date functions share it.

mod cursor;
mod format;
mod spelling;
#[cfg(test)]
mod tests;
mod unix;
mod written;

use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;

pub use format::TimeFormat;
pub use written::{Context, Written, Zone};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error(
        "is ambiguous: the order of day, month and year is unknown; give it with --time-format, such as '%d/%m/%Y %H:%M:%S'"
    )]
    FieldOrder,
    #[error(
        "is ambiguous: it could be a Unix time or a date; say which with --time-format, such as '%Y%m%d%H%M%S'"
    )]
    CompactDate,
    #[error("is ambiguous: it happened twice in this time zone; give it an offset")]
    Repeated,
    #[error("never happened in this time zone, whose clocks skipped it")]
    Skipped,
    #[error(
        "has an abbreviation that --timezone does not use at that time; name its zone, such as Europe/Berlin for CEST"
    )]
    Abbreviation,
    #[error("has no time of day; --time-format '%Y-%m-%d' takes it for midnight")]
    DateOnly,
    #[error(
        "looks like a spreadsheet's number for a date; format the column as a date, and save it again"
    )]
    SerialDate,
    #[error("is out of range")]
    OutOfRange,
    #[error("does not match --time-format")]
    Mismatch,
    #[error("is not a valid time in any known form; describe it with --time-format")]
    Unknown,
}

/// Reads a zone's IANA name, an offset such as `+02:00`, or `local`.
pub fn parse_zone(text: &str) -> Result<TimeZone, jiff::Error> {
    match text {
        "local" => TimeZone::try_system(),
        _ => DateTimeParser::new().parse_time_zone(text),
    }
}

/// Reads a text that is one time: by `format`, or else in any known form.
pub fn read<'a>(text: &'a str, format: Option<&TimeFormat>) -> Result<Written<'a>, Problem> {
    let text = text.trim();
    match format {
        Some(format) => format.read(text).ok_or(Problem::Mismatch),
        None => match spelling::read(text) {
            Some(written) => Ok(written),
            None => unix::read(text).unwrap_or_else(|| spelling::read_rare(text)),
        },
    }
}

/// Reads the time that a line starts with, and returns what follows it too.
pub fn read_start<'a>(
    line: &'a str,
    format: Option<&TimeFormat>,
) -> Option<(Written<'a>, &'a str)> {
    match format {
        Some(format) => format.read_start(line),
        None => spelling::read_start(line),
    }
}
