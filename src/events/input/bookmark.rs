//! All that a decoder needs to go on from the middle of a stream, with the same results.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::buffer::Position;
use super::csv::Header;
use super::split::Layout;
use crate::model::event_key::Hour;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bookmark {
    pub position: Position,
    pub(super) layout: Layout,
    pub(super) header: Option<Header>,
    /// The time of the last record that had one of its own.
    pub(super) previous: Option<Timestamp>,
    pub(super) arrivals: Arrivals,
}

/// When each stretch of the stream was first read, by the offset of its end. A record with no time
/// of its own then falls in the same hour when it is read again.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Arrivals(Vec<(u64, Timestamp)>);

impl Arrivals {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Notes that the stream up to `end` has been read, and forgets that up to `done`.
    pub fn note(&mut self, done: u64, end: u64, now: Timestamp) {
        self.0.retain(|&(stretch_end, _)| stretch_end > done);
        match self.0.last_mut() {
            Some((known_end, _)) if *known_end >= end => {}
            Some(last) if Hour::containing(last.1) == Hour::containing(now) => *last = (end, now),
            _ => self.0.push((end, now)),
        }
    }

    /// When the text that ends at this offset arrived.
    pub fn of(&self, end: u64) -> Timestamp {
        let stretch = self.0.iter().find(|&&(stretch_end, _)| stretch_end >= end);
        stretch.expect("what is decoded has been read").1
    }
}
