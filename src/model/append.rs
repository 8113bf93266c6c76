//! Storing events under the next numbers of their series, in one step.

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use super::{Changed, Ttl};

/// Names where events come from, such as one file or one request.
pub type Source = [u8; 16];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Append<'a> {
    #[serde(borrow)]
    pub events: Events<'a>,
    pub flags: u32,
    pub ttl: Ttl,
    pub new_cas: Option<u64>,
    /// With one, an event is passed over unless its position is above the last that this source
    /// has stored in the series. So the command can be sent again.
    pub source: Option<Source>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Appended {
    /// How many of the leading events are now stored, by this command or an earlier one.
    pub count: usize,
    /// For [`Events::One`].
    pub landed: Option<Landed>,
}

/// Where an event came to lie.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Landed {
    pub number: u64,
    pub change: Changed,
}

/// Gives each event's position in its source, and its value.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Events<'a> {
    One(#[serde(with = "serde_bytes")] &'a [u8]),
    /// Each as [`Events::pack`] writes it, which is also their form in the binary protocol.
    Packed(#[serde(with = "serde_bytes")] &'a [u8]),
}

impl<'a> Events<'a> {
    pub const HEADER_LEN: usize = size_of::<u64>() + size_of::<u32>();
    /// One command has no more bytes of them than this, unless it has a single event.
    pub const MAX_BYTES: usize = 256 << 10;

    #[inline]
    pub fn pack(position: u64, value: &[u8], out: &mut Vec<u8>) {
        out.reserve(Events::HEADER_LEN + value.len());
        out.put_u64(position);
        out.put_u32(value.len() as u32);
        out.put_slice(value);
    }

    /// `None` unless the bytes are whole events, with positions that rise from 1 or more.
    pub fn checked(bytes: &'a [u8]) -> Option<Events<'a>> {
        let (mut rest, mut last) = (Events::Packed(bytes), 0);
        let do_rise =
            (rest.by_ref()).all(|(position, _)| std::mem::replace(&mut last, position) < position);
        (do_rise && rest.is_empty() && !bytes.is_empty()).then_some(Events::Packed(bytes))
    }

    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        let (Events::One(bytes) | Events::Packed(bytes)) = self;
        bytes
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        matches!(self, Events::Packed([]))
    }

    /// Takes the leading events off, for as long as `is_taken` says so, and counts them.
    #[inline]
    pub fn split_off(
        &mut self,
        mut is_taken: impl FnMut(u64, &[u8]) -> bool,
    ) -> (Events<'a>, usize) {
        let (all, mut count, mut ahead) = (*self, 0, *self);
        while ahead
            .next()
            .is_some_and(|(position, value)| is_taken(position, value))
        {
            (*self, count) = (ahead, count + 1);
        }
        match self.is_empty() {
            true => (all, count),
            false => (
                Events::Packed(&all.bytes()[..all.bytes().len() - self.bytes().len()]),
                count,
            ),
        }
    }

    /// Takes the first event off, and those after it that fit in `bytes` with it and have no value
    /// above `max_value`.
    #[inline]
    pub fn split_off_some(&mut self, bytes: usize, max_value: usize) -> (Events<'a>, usize) {
        let mut total = 0;
        self.split_off(|_, value| {
            let is_first = total == 0;
            total += Events::HEADER_LEN + value.len();
            value.len() <= max_value && (is_first || total <= bytes)
        })
    }
}

impl<'a> Iterator for Events<'a> {
    type Item = (u64, &'a [u8]);

    #[inline]
    fn next(&mut self) -> Option<(u64, &'a [u8])> {
        let (event, rest) = match *self {
            Events::One(value) => ((1, value), &[][..]),
            Events::Packed(mut bytes) => {
                let (position, len) = (bytes.try_get_u64().ok()?, bytes.try_get_u32().ok()?);
                let (value, rest) = bytes.split_at_checked(len as usize)?;
                ((position, value), rest)
            }
        };
        *self = Events::Packed(rest);
        Some(event)
    }
}
