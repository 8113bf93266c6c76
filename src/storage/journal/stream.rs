//! One group's part of the journal, as it is in memory.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;

/// A group, and which copy of it.
pub type StreamId = (u16, u64);

#[derive(Clone, Default, Debug, PartialEq, Eq)]
pub struct StreamState {
    pub vote: Option<Bytes>,
    /// The note that was given with the last purge.
    pub purged: Option<Bytes>,
    /// The indexes that are held: `0..0` if there are none.
    pub entries: Range<u64>,
}

/// Where an entry's record is.
#[derive(Clone, Copy)]
pub struct Place {
    /// Counts through all segments, as if they were one file.
    pub position: u64,
    pub payload_len: u32,
}

pub enum Source<'a> {
    Memory(&'a Bytes),
    Disk(Place),
}

#[derive(Default)]
pub struct Stream {
    pub vote: Option<Bytes>,
    pub purged: Option<Bytes>,
    entries: Range<u64>,
    /// Of the first entries: those that are synced.
    places: VecDeque<Place>,
    /// Of the last entries: at least all that are not synced.
    payloads: VecDeque<Bytes>,
    /// Entries from here on are not the ones that the flush under way is writing.
    flushing_end: u64,
}

impl Stream {
    pub fn state(&self) -> StreamState {
        self.state_up_to(self.entries.end)
    }

    pub fn state_without_unsynced_entries(&self) -> StreamState {
        self.state_up_to(self.synced_end())
    }

    fn state_up_to(&self, end: u64) -> StreamState {
        let entries = Some(self.entries.start..end).filter(|range| !range.is_empty());
        StreamState {
            vote: self.vote.clone(),
            purged: self.purged.clone(),
            entries: entries.unwrap_or_default(),
        }
    }

    fn synced_end(&self) -> u64 {
        self.entries.start + self.places.len() as u64
    }

    fn cached_start(&self) -> u64 {
        self.entries.end - self.payloads.len() as u64
    }

    /// No range could end after the highest index.
    pub fn can_continue_at(&self, index: u64) -> bool {
        index < u64::MAX && (self.entries.is_empty() || index == self.entries.end)
    }

    fn extend_to(&mut self, index: u64) {
        assert!(self.can_continue_at(index), "a gap before entry {index}");
        if self.entries.is_empty() {
            self.entries.start = index;
        }
        self.entries.end = index + 1;
    }

    pub fn push(&mut self, index: u64, payload: Bytes) {
        self.extend_to(index);
        self.payloads.push_back(payload);
    }

    pub fn push_recovered(&mut self, index: u64, place: Place) {
        self.extend_to(index);
        self.places.push_back(place);
    }

    /// Returns whether any entry went.
    pub fn drop_from(&mut self, index: u64) -> bool {
        self.flushing_end = self.flushing_end.min(index);
        let (old_end, end) = (self.entries.end, index.max(self.entries.start));
        while self.entries.end > end {
            self.payloads.pop_back();
            if self.entries.end <= self.synced_end() {
                self.places.pop_back();
            }
            self.entries.end -= 1;
        }
        self.entries.end < old_end
    }

    pub fn drop_before(&mut self, index: u64) {
        while self.entries.start < index.min(self.entries.end) {
            if self.cached_start() == self.entries.start {
                self.payloads.pop_front();
            }
            self.places.pop_front();
            self.entries.start += 1;
        }
    }

    pub fn begin_flush(&mut self) -> impl Iterator<Item = (u64, &Bytes)> {
        self.flushing_end = self.entries.end;
        self.unsynced()
    }

    /// The entries that are not synced, with their indexes.
    pub fn unsynced(&self) -> impl Iterator<Item = (u64, &Bytes)> {
        let synced = (self.synced_end() - self.cached_start()) as usize;
        (self.synced_end()..).zip(self.payloads.range(synced..))
    }

    /// Does nothing if the entry has been dropped or replaced since the flush began.
    pub fn mark_synced(&mut self, index: u64, place: Place) {
        if index == self.synced_end() && index < self.flushing_end.min(self.entries.end) {
            self.places.push_back(place);
        }
    }

    pub fn uncache_before(&mut self, position: u64) {
        let is_old = |place: &Place| place.position < position;
        while (self.places)
            .get((self.cached_start() - self.entries.start) as usize)
            .is_some_and(is_old)
        {
            self.payloads.pop_front();
        }
    }

    pub fn first_position(&self) -> Option<u64> {
        self.places.front().map(|place| place.position)
    }

    pub fn last_index_before(&self, position: u64) -> Option<u64> {
        let count = self.places.partition_point(|p| p.position < position) as u64;
        Some(self.entries.start + count.checked_sub(1)?)
    }

    /// The entries of `range` that are held, up to the first that reaches `max_bytes`.
    pub fn find(
        &self,
        range: Range<u64>,
        max_bytes: usize,
    ) -> impl Iterator<Item = (u64, Source<'_>)> {
        let held = range.start.max(self.entries.start)..range.end.min(self.entries.end);
        let mut bytes = 0;
        held.map_while(move |index| {
            if bytes >= max_bytes.max(1) {
                return None;
            }
            let source = match index.checked_sub(self.cached_start()) {
                Some(nth) => Source::Memory(&self.payloads[nth as usize]),
                None => Source::Disk(self.places[(index - self.entries.start) as usize]),
            };
            bytes += match source {
                Source::Memory(payload) => payload.len(),
                Source::Disk(place) => place.payload_len as usize,
            };
            Some((index, source))
        })
    }
}
