//! Where each thing lies among a tree's keys. The first byte of a tree key is its section.

use arrayvec::ArrayVec;

use super::tree::KeyRange;
use crate::model::event_key::split_event_key;
use crate::model::{Expiry, MAX_KEY_LEN, is_counter_key};

pub const COUNTERS: u8 = 1;
pub const ITEMS: u8 = 2;
pub const EVENTS: u8 = 3;
pub const EXPIRIES: u8 = 4;
pub const INDEXES: u8 = 5;
/// It is last, so that a checkpoint can describe all that it wrote.
pub const SUMMARY: u8 = 6;

/// How many neighbouring events share a run. Each has a slot in it.
pub const RUN_LEN: u64 = 64;
/// Ends a run's key. An event that is kept apart has its slot there, so it comes before its run
/// and can be written while the run is still being gathered.
const WHOLE_RUN: u8 = 0xff;
/// What follows the series: a NUL, the run's number, and the slot.
const RUN_SUFFIX_LEN: usize = 10;

pub type TreeKey = ArrayVec<u8, { 1 + MAX_KEY_LEN + RUN_SUFFIX_LEN }>;

fn tree_key(section: u8, parts: &[&[u8]]) -> TreeKey {
    let mut key = TreeKey::new();
    key.push(section);
    for part in parts {
        key.try_extend_from_slice(part).expect("keys are bounded");
    }
    key
}

/// The sections from `first` to `last`.
pub fn sections(first: u8, last: u8) -> KeyRange {
    vec![first]..vec![last + 1]
}

/// The tree key of an item that is not an event.
pub fn item_key(key: &[u8]) -> TreeKey {
    tree_key(if is_counter_key(key) { COUNTERS } else { ITEMS }, &[key])
}

/// The series and number of a key that is stored as an event. A NUL ends the series in a tree key,
/// so a key that holds one is stored as any other item.
#[inline]
pub fn event_of(key: &[u8]) -> Option<(&[u8], u64)> {
    split_event_key(key).filter(|(series, _)| memchr::memchr(0, series).is_none())
}

/// The events of one series whose numbers differ only in their slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunId<'a> {
    pub series: &'a [u8],
    pub number: u64,
}

impl<'a> RunId<'a> {
    /// The run of an event, and its slot there.
    pub fn of(series: &'a [u8], event: u64) -> (RunId<'a>, u8) {
        let number = event / RUN_LEN;
        (RunId { series, number }, (event % RUN_LEN) as u8)
    }

    pub fn key(self) -> TreeKey {
        self.apart_key(WHOLE_RUN)
    }

    pub fn apart_key(self, slot: u8) -> TreeKey {
        let number = self.number.to_be_bytes();
        tree_key(EVENTS, &[self.series, &[0], &number, &[slot]])
    }

    pub fn event(self, slot: u8) -> u64 {
        self.number * RUN_LEN + u64::from(slot)
    }

    /// Appends the key by which clients know the event.
    pub fn put_event_key(self, slot: u8, out: &mut Vec<u8>) {
        out.extend_from_slice(self.series);
        out.extend_from_slice(itoa::Buffer::new().format(self.event(slot)).as_bytes());
    }
}

/// Every run of a series.
pub fn series_range(series: &[u8]) -> KeyRange {
    let bound = |end| [&[EVENTS], series, &[end]].concat();
    bound(0)..bound(1)
}

/// What a key in one of the sections of items stands for.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Item(&'a [u8]),
    Apart(RunId<'a>, u8),
    Run(RunId<'a>),
}

impl Place<'_> {
    pub fn of(tree_key: &[u8]) -> Option<Place<'_>> {
        match tree_key.split_first()? {
            (&(COUNTERS | ITEMS), key) => Some(Place::Item(key)),
            (&EVENTS, rest) => {
                let (series, &[_, number @ .., slot]) =
                    rest.split_last_chunk::<RUN_SUFFIX_LEN>()?;
                let number = u64::from_be_bytes(number);
                let run = RunId { series, number };
                Some(match slot {
                    WHOLE_RUN => Place::Run(run),
                    _ => Place::Apart(run, slot),
                })
            }
            _ => None,
        }
    }
}

/// Notes that something under `tree_key` expires at that time, and nothing there sooner.
pub fn expiry_key(expiry: Expiry, tree_key: &[u8]) -> Vec<u8> {
    [&[EXPIRIES], &expiry.0.to_be_bytes()[..], tree_key].concat()
}

pub fn split_expiry_key(key: &[u8]) -> Option<(Expiry, &[u8])> {
    let (&[_, time @ ..], tree_key) = key.split_first_chunk::<5>()?;
    Some((Expiry(u32::from_be_bytes(time)), tree_key))
}

pub const INDEX_PREFIX_LEN: usize = 9;

pub fn index_key(id: u64, entry: &[u8]) -> Vec<u8> {
    [&[INDEXES], &id.to_be_bytes()[..], entry].concat()
}

/// Names a tree key for someone who knows only their own keys.
pub fn describe(tree_key: &[u8]) -> String {
    let event = |run: RunId, slot| format!("{}{}", run.series.escape_ascii(), run.event(slot));
    match (Place::of(tree_key), tree_key.first()) {
        (Some(Place::Item(key)), Some(&COUNTERS)) => format!("counter {}", key.escape_ascii()),
        (Some(Place::Item(key)), _) => format!("item {}", key.escape_ascii()),
        (Some(Place::Apart(run, slot)), _) => format!("event {}", event(run, slot)),
        (Some(Place::Run(run)), _) => {
            format!("events {}-{}", event(run, 0), run.event(RUN_LEN as u8 - 1))
        }
        (None, Some(&EXPIRIES)) => "the expiry times".into(),
        (None, Some(&INDEXES)) => "the index entries".into(),
        (None, Some(0) | None) => "the start".into(),
        (None, Some(_)) => "the end".into(),
    }
}
