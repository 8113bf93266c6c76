//! What readers see, and how it differs from the disk.
//!
//! There is no queue of changes. A flush writes the present state of each stream that changed,
//! and then the entries that the disk lacks. So a purge need not wait behind entries for which
//! the disk has no room.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use super::files::Files;
use super::record::{Kind, Record};
use super::segment::Segment;
use super::stream::{Place, Stream, StreamId};

pub type Synced = Box<dyn FnOnce(io::Result<()>) + Send>;

#[derive(Default)]
pub struct Memory {
    pub streams: BTreeMap<StreamId, Stream>,
    /// The streams that have had more done to them than appends.
    pub changed: BTreeSet<StreamId>,
    pub callbacks: Vec<Synced>,
    /// Those whose changes are synced.
    pub ready: Vec<Synced>,
    pub has_work: bool,
    pub is_flushing: bool,
    pub flushes: u64,
    pub failure: Option<String>,
    /// Oldest first.
    pub segments: Vec<Arc<Segment>>,
    /// The position at which the newest segment's file ends.
    pub allocated_end: u64,
}

impl Memory {
    pub fn change(&mut self, id: StreamId) -> &mut Stream {
        self.changed.insert(id);
        self.streams.entry(id).or_default()
    }

    /// The states of the streams that changed, or of all.
    pub fn take_states(&mut self, of_all: bool) -> Vec<Record> {
        if of_all {
            self.changed.extend(self.streams.keys());
        }
        let state = |id| (self.streams.get(&id)).map(Stream::state_without_unsynced_entries);
        let changed = std::mem::take(&mut self.changed).into_iter();
        changed.map(|id| Record::of_state(id, state(id))).collect()
    }

    pub fn add_unsynced_entries(&mut self, records: &mut Vec<Record>) {
        for (&id, stream) in &mut self.streams {
            records.extend(stream.begin_flush().map(|(index, payload)| Record {
                kind: Kind::Entry,
                stream: id,
                index,
                body: payload.clone(),
            }));
        }
    }

    /// Leaves `records`, which were not written, to the next flush.
    pub fn put_back(&mut self, records: &[Record]) {
        let states = records.iter().filter(|record| record.kind != Kind::Entry);
        self.changed.extend(states.map(|record| record.stream));
    }

    pub fn mark_synced(&mut self, records: &[Record], positions: &[u64]) {
        for (record, &position) in records.iter().zip(positions) {
            if record.kind == Kind::Entry
                && let Some(stream) = self.streams.get_mut(&record.stream)
            {
                let place = Place {
                    position,
                    payload_len: record.body.len() as u32,
                };
                stream.mark_synced(record.index, place);
            }
        }
    }

    /// Lets readers see the files as they now are. Drop the result after the lock, since closing a
    /// deleted file can wait for the disk.
    pub fn show(&mut self, files: &Files) -> Vec<Arc<Segment>> {
        self.allocated_end = files.allocated_end();
        std::mem::replace(&mut self.segments, files.segments.clone())
    }

    /// No stream holds an entry before this position.
    pub fn first_needed(&self) -> u64 {
        let firsts = self.streams.values().filter_map(Stream::first_position);
        firsts.min().unwrap_or(u64::MAX)
    }

    pub fn segment_at(&self, position: u64) -> &Arc<Segment> {
        &self.segments[self.segments.partition_point(|s| s.base <= position) - 1]
    }
}
