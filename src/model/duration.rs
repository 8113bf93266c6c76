//! Durations as people type them.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

/// Reads a number of seconds, or any duration that jiff reads.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let with_units = || {
        let span: Span = text.parse().ok()?;
        let duration = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        duration.try_into().ok()
    };
    let duration = text
        .parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(with_units);
    duration
        .filter(|duration| duration.as_secs() > 0)
        .ok_or("expected a second or more, such as 90, 45s, 10m, 12h, 30d or 2w")
}

/// In the largest unit that gives a whole number, as [`parse_duration`] reads it.
pub fn format_duration(seconds: u32) -> String {
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let unit = units
        .into_iter()
        .find(|(len, _)| seconds.is_multiple_of(*len));
    let (len, letter) = unit.unwrap_or((1, 's'));
    format!("{}{letter}", seconds / len)
}
