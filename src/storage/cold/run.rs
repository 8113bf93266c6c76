//! A run: up to 64 neighbouring events in one tree entry.
//!
//! Neighbours are alike, so their attributes are stored as columns of differences and their values
//! are compressed together.

use std::cell::RefCell;

use bytes::{Buf, BufMut};
use zstd::bulk::Compressor;
use zstd::zstd_safe::{self, DCtx};

use super::{item, varint};
use crate::model::{Attributes, Expiry, ItemView};

/// A larger event is kept apart, so that reading or changing its neighbours stays cheap.
pub const MAX_EVENT_LEN: usize = 4096;
/// Fewer bytes are left to the tree, which compresses them along with the runs beside them.
const MIN_COMPRESSED_LEN: usize = 1024;
const ZSTD_LEVEL: i32 = 1;

// The first byte. Its other bits are kept for later formats.
const HAS_APART: u8 = 1;
const COMPRESSED: u8 = 2;

thread_local! {
    /// Scratch memory: it is too large for each client to have one, and too slow to make each time.
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// Whether a read needs values and extended attributes, which must be decompressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Values {
    Wanted,
    NotWanted,
}

/// The slots whose bits are set, lowest first.
pub fn slots(mut bitmap: u64) -> impl Iterator<Item = u8> {
    std::iter::from_fn(move || {
        let slot = (bitmap != 0).then(|| bitmap.trailing_zeros() as u8)?;
        bitmap &= bitmap - 1;
        Some(slot)
    })
}

/// The bits of the slots below this one.
pub fn below(slot: u8) -> u64 {
    (1 << slot) - 1
}

pub fn compressor() -> Compressor<'static> {
    Compressor::new(ZSTD_LEVEL).expect("the level is valid")
}

#[derive(Clone, Copy, Default)]
struct Event {
    attributes: Attributes,
    /// Where its extended attributes, and then its value, are in the run's bytes.
    start: usize,
    xattrs_len: u16,
    value_len: u16,
}

#[derive(Default)]
pub struct Run {
    /// A bit for each slot whose event is in the run.
    pub present: u64,
    /// A bit for each slot whose event has an entry of its own.
    pub apart: u64,
    events: Vec<Event>,
    bytes: Vec<u8>,
}

impl Run {
    pub fn clear(&mut self) {
        (self.present, self.apart) = (0, 0);
        self.events.clear();
        self.bytes.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.present | self.apart == 0
    }

    /// Adds an event of at most [`MAX_EVENT_LEN`] bytes, above all the others.
    pub fn push(&mut self, slot: u8, item: ItemView) {
        debug_assert_eq!(self.present >> slot, 0);
        self.present |= 1 << slot;
        self.events.push(Event {
            attributes: item.attributes,
            start: self.bytes.len(),
            xattrs_len: item.xattrs.len() as u16,
            value_len: item.value.len() as u16,
        });
        self.bytes.extend_from_slice(item.xattrs);
        self.bytes.extend_from_slice(item.value);
    }

    /// Adds the events that `other` has in these slots.
    pub fn push_from(&mut self, other: &Run, bitmap: u64) {
        for slot in slots(bitmap & other.present) {
            self.push(slot, other.item(slot, &[]));
        }
    }

    /// The event in a slot that is present, of a run that has its values.
    #[inline]
    pub fn item<'a>(&'a self, slot: u8, key: &'a [u8]) -> ItemView<'a> {
        let event = self.event(slot);
        let (xattrs, rest) = self.bytes[event.start..].split_at(event.xattrs_len.into());
        ItemView {
            key,
            value: &rest[..event.value_len.into()],
            xattrs,
            attributes: event.attributes,
        }
    }

    pub fn attributes(&self, slot: u8) -> Attributes {
        self.event(slot).attributes
    }

    pub fn value_len(&self, slot: u8) -> usize {
        self.event(slot).value_len.into()
    }

    #[inline]
    fn event(&self, slot: u8) -> &Event {
        &self.events[(self.present & below(slot)).count_ones() as usize]
    }

    pub fn first_expiry(&self) -> Expiry {
        let expiries = self.events.iter().map(|event| event.attributes.expiry);
        expiries.min().unwrap_or(Expiry::NEVER)
    }

    /// Replaces what `out` holds.
    pub fn encode(&self, compressor: &mut Compressor, out: &mut Vec<u8>) {
        out.clear();
        out.put_u8(0);
        out.put_u64_le(self.present);
        if self.apart != 0 {
            out[0] |= HAS_APART;
            out.put_u64_le(self.apart);
        }
        let events = &self.events;
        put_column(out, events, |e| e.attributes.cas);
        put_column(out, events, |e| e.attributes.flags.into());
        // This makes zero of "never".
        put_column(out, events, |e| {
            e.attributes.expiry.0.wrapping_add(1).into()
        });
        put_column(out, events, |e| item::marks(e.attributes).into());
        put_column(out, events, |e| e.xattrs_len.into());
        put_column(out, events, |e| e.value_len.into());
        if self.bytes.len() < MIN_COMPRESSED_LEN {
            return out.extend_from_slice(&self.bytes);
        }
        out[0] |= COMPRESSED;
        let start = out.len();
        out.resize(start + zstd_safe::compress_bound(self.bytes.len()), 0);
        let len = compressor.compress_to_buffer(&self.bytes, &mut out[start..]);
        out.truncate(start + len.expect("there is room for the worst case"));
    }

    /// Becomes the stored run, and reuses its own memory for that.
    pub fn decode(&mut self, mut stored: &[u8], values: Values) -> Option<()> {
        self.clear();
        let input = &mut stored;
        let format = input.try_get_u8().ok()?;
        if format & !(HAS_APART | COMPRESSED) != 0 {
            return None;
        }
        self.present = input.try_get_u64_le().ok()?;
        if format & HAS_APART != 0 {
            self.apart = input.try_get_u64_le().ok()?;
        }
        let events = &mut self.events;
        events.resize(self.present.count_ones() as usize, Event::default());
        take_column(input, events, |e, n| e.attributes.cas = n)?;
        take_column(input, events, |e, n| e.attributes.flags = n as u32)?;
        take_column(input, events, |e, n| {
            e.attributes.expiry = Expiry((n as u32).wrapping_sub(1));
        })?;
        take_column(input, events, |e, n| {
            item::set_marks(&mut e.attributes, n as u8)
        })?;
        take_column(input, events, |e, n| e.xattrs_len = n as u16)?;
        take_column(input, events, |e, n| e.value_len = n as u16)?;
        if values == Values::NotWanted {
            return Some(());
        }
        let mut len = 0;
        for event in events {
            event.start = len;
            len += usize::from(event.xattrs_len) + usize::from(event.value_len);
        }
        if format & COMPRESSED == 0 {
            self.bytes.extend_from_slice(stored);
        } else {
            self.bytes.reserve(len);
            DECOMPRESSOR
                .with_borrow_mut(|context| context.decompress(&mut self.bytes, stored))
                .ok()?;
        }
        (self.bytes.len() == len).then_some(())
    }
}

/// Writes each number's difference from the one before, in zigzag form. A zero is followed by how
/// many more zeros there are.
fn put_column(out: &mut Vec<u8>, events: &[Event], field: impl Fn(&Event) -> u64) {
    let mut numbers = events.iter().map(field).peekable();
    let mut previous = 0;
    while let Some(number) = numbers.next() {
        let difference = number.wrapping_sub(previous) as i64;
        varint::put(out, ((difference << 1) ^ (difference >> 63)) as u64);
        if difference == 0 {
            out.push(std::iter::from_fn(|| numbers.next_if_eq(&number)).count() as u8);
        }
        previous = number;
    }
}

fn take_column(
    input: &mut &[u8],
    mut events: &mut [Event],
    set: impl Fn(&mut Event, u64),
) -> Option<()> {
    let mut number = 0u64;
    while !events.is_empty() {
        let zigzag = varint::take(input)?;
        number = number.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg());
        let repeats = if zigzag == 0 {
            input.try_get_u8().ok()?
        } else {
            0
        };
        for event in events.split_off_mut(..usize::from(repeats) + 1)? {
            set(event, number);
        }
    }
    Some(())
}
