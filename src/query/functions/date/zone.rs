//! Time zones, by name or by offset.

use std::sync::LazyLock;

use jiff::tz::{Offset, TimeZone};

/// Abbreviations that Couchbase takes for a whole zone, summer time included.
const ABBREVIATIONS: &[(&[&str], &str)] = &[
    (&["ACST"], "Australia/Darwin"),
    (&["AEDT", "AEST", "AET"], "Australia/Sydney"),
    (&["AWDT", "AWST"], "Australia/Perth"),
    (&["BST"], "Europe/London"),
    (&["CAT"], "Africa/Windhoek"),
    (&["CDT", "CST"], "CST6CDT"),
    (&["CEDT", "CEST", "MEDT", "MEST"], "Europe/Paris"),
    (&["EDT", "EST"], "EST5EDT"),
    (&["EEST"], "Europe/Kiev"),
    (&["HMT"], "Europe/Helsinki"),
    (&["JST"], "Asia/Tokyo"),
    (&["KST"], "Asia/Seoul"),
    (&["MDT", "MST"], "MST7MDT"),
    (&["MMT"], "Indian/Maldives"),
    (&["PDT", "PST"], "PST8PDT"),
    (&["SAST"], "Africa/Johannesburg"),
    (&["SGT", "SMT"], "Asia/Singapore"),
    (&["WAT"], "Africa/Lagos"),
    (&["WEST"], "Europe/Lisbon"),
];

#[derive(Clone, Copy, PartialEq)]
pub struct OffsetStyle {
    /// Hours, then minutes, then seconds.
    pub parts: usize,
    pub has_colons: bool,
}

impl OffsetStyle {
    pub const ISO: OffsetStyle = OffsetStyle {
        parts: 2,
        has_colons: true,
    };
}

/// Read once, so that an index on a date stays true to its expression.
pub fn local() -> TimeZone {
    static LOCAL: LazyLock<TimeZone> =
        LazyLock::new(|| TimeZone::try_system().unwrap_or(TimeZone::UTC));
    LOCAL.clone()
}

/// A zone that is written as its offset. jiff would call an offset of zero `UTC`.
pub fn unnamed(offset: Offset) -> TimeZone {
    static ZERO: LazyLock<TimeZone> =
        LazyLock::new(|| TimeZone::posix("<+0000>0").unwrap_or(TimeZone::UTC));
    if offset == Offset::UTC {
        ZERO.clone()
    } else {
        TimeZone::fixed(offset)
    }
}

pub fn named(name: &str) -> Option<TimeZone> {
    if name.is_empty() {
        return Some(TimeZone::UTC);
    }
    let mut rest = name.as_bytes();
    take(&mut rest).filter(|_| rest.is_empty())
}

/// Takes an offset or a name from the front of `rest`.
pub fn take(rest: &mut &[u8]) -> Option<TimeZone> {
    if matches!(rest, [b'+' | b'-', ..]) {
        return Some(unnamed(take_offset(rest)?.0));
    }
    let len = rest
        .iter()
        .take_while(|&c| c.is_ascii_alphanumeric() || b"/_+-".contains(c))
        .count();
    let name = str::from_utf8(&rest[..len])
        .ok()?
        .trim_end_matches(['/', '_', '+', '-']);
    if name.starts_with('Z') && name != "Zulu" {
        *rest = &rest[1..];
        return Some(TimeZone::UTC);
    }
    *rest = &rest[name.len()..];
    if let Some(Ok(hours @ -23..=23)) = name.strip_prefix("GMT").map(str::parse) {
        return Some(TimeZone::fixed(Offset::from_hours(hours).ok()?));
    }
    match ABBREVIATIONS
        .iter()
        .find(|(short, _)| short.contains(&name))
    {
        Some((_, long)) => TimeZone::get(long).ok(),
        None if name == "Local" => Some(local()),
        None => TimeZone::get(name).ok(),
    }
}

/// Takes `+05`, `+0530` or `+05:30`. Seconds may follow, and are ignored.
#[inline]
pub fn take_offset(rest: &mut &[u8]) -> Option<(Offset, OffsetStyle)> {
    let (sign, most) = match rest.split_off_first()? {
        b'+' => (1, 14),
        b'-' => (-1, 12),
        _ => return None,
    };
    let hours = take_two_digits(rest).filter(|&hours| hours <= most)?;
    let (has_colons, mut parts, mut minutes) = (rest.starts_with(b":"), 1, 0);
    while parts < 3 {
        let Some(mut after) = rest.strip_prefix(if has_colons { &b":"[..] } else { b"" }) else {
            break;
        };
        let Some(number @ ..60) = take_two_digits(&mut after) else {
            break;
        };
        minutes = if parts == 1 { number } else { minutes };
        (*rest, parts) = (after, parts + 1);
    }
    let offset =
        Offset::from_seconds(sign * (i32::from(hours) * 60 + i32::from(minutes)) * 60).ok()?;
    Some((offset, OffsetStyle { parts, has_colons }))
}

#[inline]
pub fn take_two_digits(rest: &mut &[u8]) -> Option<i8> {
    let &[tens @ b'0'..=b'9', ones @ b'0'..=b'9', ref after @ ..] = *rest else {
        return None;
    };
    *rest = after;
    Some(((tens - b'0') * 10 + (ones - b'0')) as i8)
}
