//! The data. Keys and values are copied together from parts formatted once, and a value holds
//! its own key, so a reply can be checked without remembering what was stored.

use std::num::NonZeroUsize;
use std::ops::Range;

use jiff::ToSpan;
use jiff::civil::date;

/// Each writer has a connection and an event type of its own, so it knows every number it is due.
pub const WRITERS: usize = 16;
pub const EVENTS_PER_HOUR: usize = 1000;
pub const KEY_LEN: usize = 32;
pub const EVENT_LEN: usize = 105;
pub const MAX_VALUE_LEN: usize = 4096;

/// Numbers then have seven digits, as `counter` has seven letters, so all keys have one length.
pub const COUNTER_START: &str = "1000000";

const KEY_TEMPLATE: &Key = b"RouterErr00::YYYYMMDDHH::counter";
const WRITER_FIELD: Range<usize> = 9..11;
const HOUR_FIELD: Range<usize> = 13..23;
const NUMBER_FIELD: Range<usize> = 25..KEY_LEN;

const BEFORE_KEY: &[u8; 7] = br#"{"id":""#;
const BEFORE_TEXT: &[u8; 10] = br#"","text":""#;
const AFTER_TEXT: &[u8; 2] = br#""}"#;
const TEXT: &[u8] = &[b'x'; MAX_VALUE_LEN];
const LEN_WITHOUT_TEXT: usize = BEFORE_KEY.len() + KEY_LEN + BEFORE_TEXT.len() + AFTER_TEXT.len();

pub type Key = [u8; KEY_LEN];

#[derive(Clone, Copy)]
pub struct Event {
    pub key: Key,
    pub value_len: usize,
}

impl Event {
    pub fn counter_key(&self) -> Key {
        let mut key = self.key;
        key[NUMBER_FIELD].copy_from_slice(&KEY_TEMPLATE[NUMBER_FIELD]);
        key
    }

    /// The digits that the counter must hand out for this event.
    pub fn number(&self) -> &[u8] {
        &self.key[NUMBER_FIELD]
    }

    pub fn write_value(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(BEFORE_KEY);
        out.extend_from_slice(&self.key);
        out.extend_from_slice(BEFORE_TEXT);
        out.extend_from_slice(self.text());
        out.extend_from_slice(AFTER_TEXT);
    }

    #[inline(always)]
    pub fn has_value(&self, value: &[u8]) -> bool {
        let text = || {
            value
                .strip_prefix(BEFORE_KEY)?
                .strip_prefix(&self.key)?
                .strip_prefix(BEFORE_TEXT)?
                .strip_suffix(AFTER_TEXT)
        };
        text() == Some(self.text())
    }

    fn text(&self) -> &'static [u8] {
        &TEXT[..self.value_len - LEN_WITHOUT_TEXT]
    }
}

/// Every event of a run, addressed by its writer and its position in that writer's sequence.
pub struct Events {
    filled_hours: usize,
    writers: Vec<[u8; 2]>,
    hours: Vec<[u8; 10]>,
    numbers: Vec<[u8; 7]>,
}

impl Events {
    /// Whole hours for at least `count` events, and as many again for writes after the fill.
    pub fn new(count: NonZeroUsize) -> Self {
        let filled_hours = count.get().div_ceil(WRITERS * EVENTS_PER_HOUR);
        let hours = date(2015, 6, 22).at(16, 0, 0, 0).series(1.hour());
        let start: usize = COUNTER_START.parse().expect("it is a number");
        Self {
            filled_hours,
            writers: (0..WRITERS).map(|n| field(format!("{n:02}"))).collect(),
            hours: hours
                .take(2 * filled_hours)
                .map(|hour| field(hour.strftime("%Y%m%d%H")))
                .collect(),
            numbers: (1..=EVENTS_PER_HOUR).map(|n| field(start + n)).collect(),
        }
    }

    /// How many events the fill stores.
    pub fn count(&self) -> usize {
        WRITERS * self.filled().len()
    }

    /// The positions that the fill stores.
    pub fn filled(&self) -> Range<usize> {
        0..self.filled_hours * EVENTS_PER_HOUR
    }

    /// The positions left for later writes.
    pub fn spare(&self) -> Range<usize> {
        self.filled().end..self.hours.len() * EVENTS_PER_HOUR
    }

    /// A memory limit under which no contender evicts.
    pub fn ample_megabytes(&self) -> u64 {
        const AMPLE_BYTES_PER_EVENT: usize = 400;
        64 + ((WRITERS * self.spare().end * AMPLE_BYTES_PER_EVENT) >> 20) as u64
    }

    #[inline(always)]
    pub fn at(&self, writer: usize, position: usize) -> Event {
        let mut key = *KEY_TEMPLATE;
        key[WRITER_FIELD].copy_from_slice(&self.writers[writer]);
        key[HOUR_FIELD].copy_from_slice(&self.hours[position / EVENTS_PER_HOUR]);
        key[NUMBER_FIELD].copy_from_slice(&self.numbers[position % EVENTS_PER_HOUR]);
        Event {
            key,
            value_len: EVENT_LEN,
        }
    }

    /// One of the [`count`](Self::count) events of the fill.
    #[inline(always)]
    pub fn nth(&self, index: usize) -> Event {
        self.at(index % WRITERS, index / WRITERS)
    }
}

fn field<const WIDTH: usize>(value: impl ToString) -> [u8; WIDTH] {
    let bytes = value.to_string().into_bytes();
    bytes.try_into().expect("the value fills its field")
}
