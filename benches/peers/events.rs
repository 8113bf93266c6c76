//! The data. Keys and values are copied together from parts formatted once, and a value holds
//! its own key, so a reply can be checked without remembering what was stored.

use std::num::{NonZeroU64, NonZeroUsize};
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

/// 2015-06-22T16:00Z, the first hour, in milliseconds.
pub const FIRST_TIME: u64 = 1_434_988_800_000;
pub const MILLIS_BETWEEN_EVENTS: u64 = 3_600_000 / (WRITERS * EVENTS_PER_HOUR) as u64;

pub type Key = [u8; KEY_LEN];

#[derive(Clone, Copy)]
pub struct Event {
    pub key: Key,
    pub value_len: usize,
    /// With a time, the value has fields for queries in place of some of its text.
    pub time: Option<NonZeroU64>,
}

impl Event {
    pub fn counter_key(&self) -> Key {
        let mut key = self.key;
        key[NUMBER_FIELD].copy_from_slice(&KEY_TEMPLATE[NUMBER_FIELD]);
        key
    }

    pub fn next_key(&self) -> [u8; NUMBER_FIELD.start + 4] {
        let mut key = *self.key.first_chunk().expect("it is shorter");
        key[NUMBER_FIELD.start..].copy_from_slice(b"next");
        key
    }

    /// The digits that the counter must hand out for this event.
    pub fn number(&self) -> &[u8] {
        &self.key[NUMBER_FIELD]
    }

    pub fn write_value(&self, out: &mut Vec<u8>) {
        let end = out.len() + self.value_len;
        out.extend_from_slice(BEFORE_KEY);
        out.extend_from_slice(&self.key);
        match self.time {
            Some(time) => write_fields(time.get(), out),
            None => out.extend_from_slice(BEFORE_TEXT),
        }
        out.extend_from_slice(&TEXT[..end - out.len() - AFTER_TEXT.len()]);
        out.extend_from_slice(AFTER_TEXT);
    }

    /// For events without fields; the others are checked through queries.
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

/// From the end of the key to the start of the text. `host` and `ms` are random.
fn write_fields(time: u64, out: &mut Vec<u8>) {
    let mut rng = fastrand::Rng::with_seed(time);
    for (before, number) in [
        (r#"","time":"#, time),
        (r#","host":"#, rng.u64(100..200)),
        (r#","ms":"#, rng.u64(100..1000)),
    ] {
        out.extend_from_slice(before.as_bytes());
        out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    }
    out.extend_from_slice(br#","text":""#);
}

/// Every event of a run, addressed by its writer and its position in that writer's sequence.
pub struct Events {
    filled_hours: usize,
    has_fields: bool,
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
            has_fields: false,
            writers: (0..WRITERS).map(|n| field(format!("{n:02}"))).collect(),
            hours: hours
                .take(2 * filled_hours)
                .map(|hour| field(hour.strftime("%Y%m%d%H")))
                .collect(),
            numbers: (1..=EVENTS_PER_HOUR).map(|n| field(start + n)).collect(),
        }
    }

    /// Gives the values a `time`, which rises from each event to the next, a `host` and an `ms`.
    pub fn with_fields(self) -> Self {
        Self {
            has_fields: true,
            ..self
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

    /// One of `parts` of those. It has whole hours, so that each writer stays with its counters.
    pub fn part(&self, number: usize, parts: usize) -> Range<usize> {
        let hours = self.filled().end / EVENTS_PER_HOUR;
        let edge = |number: usize| hours * number / parts * EVENTS_PER_HOUR;
        edge(number)..edge(number + 1)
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
        let time = FIRST_TIME + (position * WRITERS + writer) as u64 * MILLIS_BETWEEN_EVENTS;
        Event {
            key,
            value_len: EVENT_LEN,
            time: NonZeroU64::new(time).filter(|_| self.has_fields),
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
