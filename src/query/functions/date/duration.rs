//! Durations in nanoseconds, as text.

use crate::query::Value;

const SECOND: u64 = 1_000_000_000;
const MINUTE: u64 = 60 * SECOND;
const HOUR: u64 = 60 * MINUTE;

#[derive(Clone, Copy, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Style {
    /// Written as `Legacy`, and read in any style.
    #[strum(serialize = "default", serialize = "")]
    Default,
    /// `1h2m3.5s`
    Legacy,
    /// `1:02:03.500`
    Interval,
    /// `3723.500s`
    Compatible,
    /// `3723.500`
    Seconds,
}

pub fn style(name: &Value) -> Option<Style> {
    name.as_str()?.parse().ok()
}

pub fn write(nanos: i64, style: Style) -> String {
    let (sign, nanos) = (if nanos < 0 { "-" } else { "" }, nanos.unsigned_abs());
    let (hours, minutes, seconds) = (nanos / HOUR, nanos / MINUTE % 60, nanos / SECOND);
    let digits = format!("{:09}", nanos % SECOND);
    let fraction = &digits[..digits
        .trim_end_matches('0')
        .len()
        .max(1)
        .next_multiple_of(3)];
    let last_seconds = (nanos % MINUTE) as f64 / 1e9;
    match style {
        Style::Interval => format!("{sign}{hours}:{minutes:02}:{:02}.{fraction}", seconds % 60),
        Style::Compatible => format!("{sign}{seconds}.{fraction}s"),
        Style::Seconds => format!("{sign}{seconds}.{fraction}"),
        Style::Default | Style::Legacy => match nanos {
            1..1000 => format!("{sign}{nanos}ns"),
            1000..1_000_000 => format!("{sign}{}µs", nanos as f64 / 1e3),
            1_000_000..SECOND => format!("{sign}{}ms", nanos as f64 / 1e6),
            0 | SECOND..MINUTE => format!("{sign}{last_seconds}s"),
            MINUTE..HOUR => format!("{sign}{minutes}m{last_seconds}s"),
            HOUR.. => format!("{sign}{hours}h{minutes}m{last_seconds}s"),
        },
    }
}

pub fn read(text: &str, style: Style) -> Option<i64> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let nanos = match style {
        Style::Default => read_interval(unsigned).or_else(|| read_units(unsigned)),
        Style::Legacy | Style::Compatible => read_units(unsigned),
        Style::Interval => read_interval(unsigned),
        Style::Seconds => scale(unsigned, SECOND),
    };
    let nanos = i64::try_from(nanos?).ok()?;
    Some(if text.starts_with('-') { -nanos } else { nanos })
}

/// A decimal number of `unit`s, exactly.
fn scale(number: &str, unit: u64) -> Option<u64> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.len() + fraction.len() == 0
        || !whole
            .bytes()
            .chain(fraction.bytes())
            .all(|c| c.is_ascii_digit())
    {
        return None;
    }
    let part = fraction.bytes().rfold(0, |part, digit| {
        (part + u64::from(digit - b'0') * unit) / 10
    });
    let whole: u64 = if whole.is_empty() {
        0
    } else {
        whole.parse().ok()?
    };
    whole.checked_mul(unit)?.checked_add(part)
}

fn read_interval(text: &str) -> Option<u64> {
    let mut units = [SECOND, MINUTE, HOUR].into_iter();
    text.rsplit(':').try_fold(0u64, |total, number| {
        total.checked_add(scale(number, units.next()?)?)
    })
}

fn read_units(mut rest: &str) -> Option<u64> {
    if rest == "0" {
        return Some(0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0u64;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let unit = match unit {
            "ns" => 1,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1000,
            "ms" => 1_000_000,
            "s" => SECOND,
            "m" => MINUTE,
            "h" => HOUR,
            _ => return None,
        };
        total = total.checked_add(scale(number, unit)?)?;
        if after.is_empty() {
            return Some(total);
        }
        rest = after;
    }
}
