//! Which parts of the tree can hold the items that a scan is for.
//!
//! Clients order keys by their bytes, and the tree orders a series' events by number. The two agree
//! about a whole series, so only a series that a bound falls inside needs care.

use std::ops::Range;

use super::event_walk;
use super::layout::{self, COUNTERS, EVENTS, ITEMS, RUN_LEN, RunId};
use super::tree::KeyRange;
use crate::model::{MAX_KEY_LEN, Selection};

/// Of `u64::MAX`.
const MAX_DIGITS: u32 = 20;

/// No two of them overlap.
pub fn tree_ranges(selection: &Selection) -> Vec<KeyRange> {
    let (start, end) = match selection {
        Selection::All => return vec![layout::sections(COUNTERS, EVENTS)],
        Selection::Counters | Selection::CountersIn(..) => return counter_ranges(selection),
        Selection::Events(wanted) => return event_walk::tree_ranges(wanted),
        Selection::Range(start, end) => (&start[..], end.as_deref()),
    };
    let within = |section: u8| {
        let bound = |key: &[u8]| [&[section], key].concat();
        bound(start)..end.map_or(vec![section + 1], bound)
    };
    let mut ranges = vec![within(COUNTERS), within(ITEMS)];

    let mut cut: Vec<_> = series_around(start)
        .chain(series_around(end.unwrap_or_default()))
        .collect();
    cut.sort_unstable();
    cut.dedup();
    let mut rest = within(EVENTS);
    for series in cut {
        let whole = layout::series_range(series);
        ranges.push(rest.start.clone()..whole.start.min(rest.end.clone()));
        rest.start = rest.start.max(whole.end);
        let first_key = |number| RunId { series, number }.apart_key(0).to_vec();
        let runs = runs_between(series, start, end).into_iter();
        ranges.extend(runs.map(|runs| first_key(runs.start)..first_key(runs.end)));
    }
    ranges.push(rest);
    ranges.retain(|range| !range.is_empty());
    ranges
}

fn counter_ranges(selection: &Selection) -> Vec<KeyRange> {
    let range = match selection.counter_bounds() {
        None => layout::sections(COUNTERS, COUNTERS),
        Some([lowest, highest]) => {
            [&[COUNTERS], lowest.as_bytes()].concat()
                ..[&[COUNTERS], highest.as_bytes(), &[0]].concat()
        }
    };
    Vec::from_iter(Some(range).filter(|range| !range.is_empty()))
}

/// The series that `bound` starts with and goes on after.
fn series_around(bound: &[u8]) -> impl Iterator<Item = &[u8]> {
    let prefixes = (0..bound.len().min(MAX_KEY_LEN)).map(|len| &bound[..len]);
    prefixes.filter(|prefix| {
        prefix.ends_with(b"::") && layout::event_of(&[prefix, &b"0"[..]].concat()).is_some()
    })
}

/// The runs that can hold keys in the range. Numbers of one length sort as their digits do, so each
/// length adds one stretch of runs.
fn runs_between(series: &[u8], start: &[u8], end: Option<&[u8]>) -> Vec<Range<u64>> {
    let mut stretches: Vec<Range<u64>> = Vec::new();
    for digits in 1..=MAX_DIGITS {
        let lowest = if digits == 1 {
            0
        } else {
            10u128.pow(digits - 1)
        };
        let limit = 10u128.pow(digits).min(1 << u64::BITS);
        let first_from = |bound| first_number_from(series, bound, digits).clamp(lowest, limit);
        let numbers = first_from(start)..end.map_or(limit, first_from);
        if numbers.is_empty() {
            continue;
        }
        let run_len = u128::from(RUN_LEN);
        let runs = (numbers.start / run_len) as u64..numbers.end.div_ceil(run_len) as u64;
        match stretches.last_mut() {
            Some(last) if runs.start <= last.end => last.end = runs.end,
            _ => stretches.push(runs),
        }
    }
    stretches
}

/// The first number which, padded to that many digits, makes a key that is not below `bound`.
fn first_number_from(series: &[u8], bound: &[u8], digits: u32) -> u128 {
    let Some(rest) = bound.strip_prefix(series) else {
        return if bound < series { 0 } else { u128::MAX };
    };
    let given = rest
        .iter()
        .take(digits as usize)
        .take_while(|byte| byte.is_ascii_digit());
    let (count, number) = given.fold((0, 0), |(count, number), byte| {
        (count + 1, number * 10 + u128::from(byte - b'0'))
    });
    let is_past = rest
        .get(count as usize)
        .is_some_and(|&next| count == digits || next > b'9');
    (number + u128::from(is_past)) * 10u128.pow(digits - count)
}
