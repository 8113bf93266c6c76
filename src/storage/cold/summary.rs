//! What a checkpoint says about the store as a whole.

use bytes::Buf;

use super::error::{InFile, Result};
use super::layout::SUMMARY;
use super::tree::{Ingestion, Snapshot};
use super::varint;
use crate::model::Expiry;
use crate::model::event_key::HOUR_DIGITS;

// The first byte. Its other bits are kept for later formats.
const NEEDS_RECOUNT: u8 = 1;
/// A number, which is 0 if there is none.
const TELLING_DIGITS: u8 = 0xf0;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// The first log segment that the store does not cover.
    pub segment: u64,
    pub items: u64,
    pub data_bytes: u64,
    /// The ids of the indexes that have entries for every stored item, and how many entries. Likewise
    /// those of the views, each with the id under which its live rows are.
    pub complete_indexes: Vec<(u64, u64)>,
    /// A repair lost something. The counts and index entries must be rebuilt, and `segment` may be
    /// that of an earlier checkpoint, or zero.
    pub needs_recount: bool,
}

/// How many of an hour's digits it takes for `TYPE::DIGITS` to begin no series of another type.
/// With none known, a leap passes just one series.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TellingDigits(pub Option<usize>);

/// The summary, and the first expiry in the store.
pub fn read(snapshot: &dyn Snapshot) -> Result<(Summary, Expiry)> {
    match snapshot.get(&[SUMMARY])? {
        Some(stored) => decode(&stored).in_file(snapshot.path()),
        None => Ok((Summary::default(), Expiry::NEVER)),
    }
}

pub fn telling_digits(snapshot: &dyn Snapshot) -> Result<TellingDigits> {
    let flags = snapshot.get(&[SUMMARY])?.and_then(|it| it.first().copied());
    let digits = flags.map(|flags| usize::from(flags >> TELLING_DIGITS.trailing_zeros()));
    Ok(TellingDigits(
        digits.filter(|it| (1..=HOUR_DIGITS).contains(it)),
    ))
}

fn decode(mut stored: &[u8]) -> Option<(Summary, Expiry)> {
    let input = &mut stored;
    let format = input.try_get_u8().ok().map(|bits| bits & !TELLING_DIGITS);
    let mut summary = Summary {
        needs_recount: format.filter(|bits| bits & !NEEDS_RECOUNT == 0)? != 0,
        segment: varint::take(input)?,
        items: varint::take(input)?,
        data_bytes: varint::take(input)?,
        complete_indexes: Vec::new(),
    };
    let next_expiry = Expiry(varint::take(input)?.try_into().ok()?);
    while !input.is_empty() {
        (summary.complete_indexes).push((varint::take(input)?, varint::take(input)?));
    }
    Some((summary, next_expiry))
}

pub fn write(
    ingestion: &mut dyn Ingestion,
    summary: &Summary,
    next_expiry: Expiry,
    digits: TellingDigits,
) -> Result<()> {
    let digits = (digits.0.unwrap_or(0) as u8) << TELLING_DIGITS.trailing_zeros();
    let mut stored = vec![digits | (u8::from(summary.needs_recount) * NEEDS_RECOUNT)];
    let fixed = [
        summary.segment,
        summary.items,
        summary.data_bytes,
        next_expiry.0.into(),
    ];
    let indexes = summary.complete_indexes.iter();
    for number in fixed
        .into_iter()
        .chain(indexes.flat_map(|&(id, entries)| [id, entries]))
    {
        varint::put(&mut stored, number);
    }
    ingestion.write(&[SUMMARY], Some(&stored), Some(stored.len()))
}
