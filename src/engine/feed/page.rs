//! New events, packed once for all who follow them.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::engine::reserve::{Grant, paid_for};
use crate::model::{Attributes, ItemView, Stamp};
use crate::storage::log::Lsn;

const PAGE_BYTES: usize = 64 << 10;
/// A longer value is left out, so that no writer is held up by copying it.
const LONGEST_CARRIED: usize = 32 << 10;
/// More than an event takes besides its key and value.
const EVENT_OVERHEAD: usize = 64;

#[derive(Serialize, Deserialize)]
pub struct Announced<'a> {
    pub stamp: Stamp,
    #[serde(with = "serde_bytes")]
    pub key: &'a [u8],
    /// `None` if it has to be read by its key.
    #[serde(with = "serde_bytes", borrow)]
    pub value: Option<&'a [u8]>,
    pub attributes: Attributes,
}

impl<'a> Announced<'a> {
    pub fn new(item: ItemView<'a>, stamp: Stamp) -> Announced<'a> {
        Announced {
            stamp,
            key: item.key,
            value: Some(item.value).filter(|value| value.len() <= LONGEST_CARRIED),
            attributes: item.attributes,
        }
    }

    pub fn all_in(mut page: &'a [u8]) -> impl Iterator<Item = Announced<'a>> {
        std::iter::from_fn(move || Announced::take(&mut page))
    }

    /// Takes the first event off a page.
    pub fn take(page: &mut &'a [u8]) -> Option<Announced<'a>> {
        let event;
        (event, *page) = postcard::take_from_bytes(page).ok()?;
        Some(event)
    }
}

/// A page that is being filled.
pub struct Draft {
    bytes: Vec<u8>,
    events: u64,
    lsn: Lsn,
    grant: Grant,
}

#[derive(Clone, Default)]
pub struct Page {
    pub bytes: Bytes,
    pub events: u64,
    /// It is not to be shown until the log is safe this far.
    pub lsn: Lsn,
}

impl Draft {
    /// `None` if the reserve has no room to spare.
    pub fn new(mut grant: Grant) -> Option<Draft> {
        grant.grow_for_statement(PAGE_BYTES, 0).ok()?;
        Some(Draft {
            bytes: Vec::with_capacity(PAGE_BYTES),
            events: 0,
            lsn: 0,
            grant,
        })
    }

    pub fn has_room_for(&self, event: &Announced) -> bool {
        let len = event.key.len() + event.value.map_or(0, <[u8]>::len) + EVENT_OVERHEAD;
        self.bytes.len() + len <= PAGE_BYTES
    }

    pub fn push(&mut self, event: &Announced, lsn: Lsn) {
        postcard::to_io(event, &mut self.bytes).expect("a vector takes everything");
        (self.events, self.lsn) = (self.events + 1, self.lsn.max(lsn));
    }

    pub fn seal(mut self) -> Page {
        // Shrinking in place would keep most of the allocation.
        if self.bytes.len() < PAGE_BYTES * 7 / 8 {
            self.bytes = self.bytes.clone();
            drop(self.grant.split_off(PAGE_BYTES - self.bytes.len()));
        }
        Page {
            bytes: paid_for(self.bytes, vec![self.grant]),
            events: self.events,
            lsn: self.lsn,
        }
    }
}
