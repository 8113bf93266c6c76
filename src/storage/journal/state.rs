//! The journal as its users see it.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::files::Files;
use super::memory::{Memory, Synced};
use super::record::MAX_PAYLOAD;
use super::recovery::{check, recover};
use super::stream::{Source, Stream, StreamId, StreamState};
use crate::storage::log::Disk;

/// Only `open`, `flush` and `read` touch the disk. Readers see a change at once.
pub struct Journal {
    /// Never held during I/O or a callback.
    pub(super) memory: Mutex<Memory>,
    /// Held for a whole flush, and taken first.
    pub(super) files: Mutex<Files>,
    wake_task: Notify,
}

impl Journal {
    /// Makes no file until the first flush.
    pub fn open(disk: Arc<dyn Disk>) -> io::Result<Journal> {
        let mut memory = Memory::default();
        let files = recover(disk, &mut memory.streams)?;
        memory.show(&files);
        Ok(Journal {
            memory: Mutex::new(memory),
            files: Mutex::new(files),
            wake_task: Notify::new(),
        })
    }

    /// Reads all that [`Journal::open`] would, fails where that would, and changes nothing.
    /// Returns how many entries it holds, or `None` if there is no journal.
    pub fn check(disk: &dyn Disk) -> io::Result<Option<u64>> {
        check(disk)
    }

    pub fn exists(disk: &dyn Disk) -> io::Result<bool> {
        Ok(file_names(disk)?.next().is_some())
    }

    /// Blocks until it has its files.
    pub fn establish(&self) -> io::Result<()> {
        self.queue(|_| ());
        self.flush()
    }

    /// Deletes all its files, intact or not.
    pub fn erase(disk: &dyn Disk) -> io::Result<()> {
        file_names(disk)?.try_for_each(|name| disk.remove(&name))?;
        disk.sync()
    }

    pub fn streams(&self) -> Vec<StreamId> {
        self.memory.lock().streams.keys().copied().collect()
    }

    pub fn state(&self, stream: StreamId) -> StreamState {
        let memory = self.memory.lock();
        (memory.streams.get(&stream)).map_or_else(StreamState::default, Stream::state)
    }

    pub fn vote(&self, stream: StreamId) -> Option<Bytes> {
        self.memory.lock().streams.get(&stream)?.vote.clone()
    }

    fn queue(&self, change: impl FnOnce(&mut Memory)) {
        let mut memory = self.memory.lock();
        change(&mut memory);
        if !std::mem::replace(&mut memory.has_work, true) {
            drop(memory);
            self.wake_task.notify_waiters();
        }
    }

    /// Replaces any entries from `index` on. Panics if it would leave a gap after those held.
    pub fn append(&self, stream: StreamId, index: u64, payload: Bytes) {
        assert!(payload.len() <= MAX_PAYLOAD, "entry {index} is too large");
        self.queue(|memory| {
            let held = memory.streams.entry(stream).or_default();
            if held.drop_from(index) {
                memory.changed.insert(stream);
            }
            held.push(index, payload);
        });
    }

    pub fn truncate_from(&self, stream: StreamId, index: u64) {
        self.queue(|memory| {
            if (memory.streams.get_mut(&stream)).is_some_and(|held| held.drop_from(index)) {
                memory.changed.insert(stream);
            }
        });
    }

    /// `through` may be beyond the last entry.
    pub fn purge(&self, stream: StreamId, through: u64, note: Bytes) {
        self.queue(|memory| {
            let held = memory.change(stream);
            held.drop_before(through.saturating_add(1));
            held.purged = Some(note);
        });
    }

    pub fn set_vote(&self, stream: StreamId, vote: Bytes) {
        self.queue(|memory| memory.change(stream).vote = Some(vote));
    }

    pub fn remove(&self, stream: StreamId) {
        self.queue(|memory| {
            if memory.streams.remove(&stream).is_some() {
                memory.changed.insert(stream);
            }
        });
    }

    /// Callbacks run in order, from `flush`, once all that was queued before them is synced.
    /// They may call anything but `flush`.
    pub fn when_synced(&self, then: Synced) {
        self.queue(|memory| memory.callbacks.push(then));
    }

    /// Resolves when something is queued. Cancel-safe.
    pub async fn has_work(&self) {
        loop {
            let woken = self.wake_task.notified();
            if self.memory.lock().has_work {
                return;
            }
            woken.await;
        }
    }

    /// As [`Journal::read`], but `None` if that needs the disk.
    pub fn cached(
        &self,
        stream: StreamId,
        range: Range<u64>,
        max_bytes: usize,
    ) -> Option<Vec<Bytes>> {
        let memory = self.memory.lock();
        let Some(held) = memory.streams.get(&stream) else {
            return Some(Vec::new());
        };
        let payloads = held.find(range, max_bytes).map(|(_, source)| match source {
            Source::Memory(payload) => Some(payload.clone()),
            Source::Disk(_) => None,
        });
        payloads.collect()
    }

    /// The part of `range` that the stream holds, up to the first entry that reaches `max_bytes`.
    pub fn read(
        &self,
        stream: StreamId,
        range: Range<u64>,
        max_bytes: usize,
    ) -> io::Result<Vec<Bytes>> {
        let (mut on_disk, mut newer) = (Vec::new(), Vec::new());
        let memory = self.memory.lock();
        if let Some(held) = memory.streams.get(&stream) {
            for (index, source) in held.find(range, max_bytes) {
                match source {
                    Source::Memory(payload) => newer.push(payload.clone()),
                    // An open segment stays readable if a flush deletes it meanwhile.
                    Source::Disk(place) => {
                        on_disk.push((memory.segment_at(place.position).clone(), index, place));
                    }
                }
            }
        }
        drop(memory);
        (on_disk.into_iter())
            .map(|(segment, index, place)| segment.read_entry(stream, index, place))
            .chain(newer.into_iter().map(Ok))
            .collect()
    }

    /// The size of the segments, with the space that is allocated ahead.
    pub fn disk_bytes(&self) -> u64 {
        let memory = self.memory.lock();
        (memory.segments.first()).map_or(0, |oldest| memory.allocated_end - oldest.base)
    }

    /// The size of the payloads that are not yet synced.
    pub fn unsynced_bytes(&self) -> usize {
        let memory = self.memory.lock();
        let unsynced = memory.streams.values().flat_map(Stream::unsynced);
        unsynced.map(|(_, payload)| payload.len()).sum()
    }

    /// How many flushes have succeeded.
    pub fn flushes(&self) -> u64 {
        self.memory.lock().flushes
    }

    /// Whether something is queued or being flushed.
    pub fn is_waiting(&self) -> bool {
        let memory = self.memory.lock();
        memory.has_work || memory.is_flushing
    }

    pub fn has_failed(&self) -> bool {
        self.memory.lock().failure.is_some()
    }

    /// Through which index each stream must be purged for the journal to shrink to about `bytes`.
    /// The newest segment always stays.
    pub fn in_the_way_of(&self, bytes: u64) -> Vec<(StreamId, u64)> {
        let memory = self.memory.lock();
        let mut segments = memory.segments.iter();
        let oldest_kept = segments.find(|s| memory.allocated_end - s.base <= bytes);
        let cut = oldest_kept.or(memory.segments.last()).map_or(0, |s| s.base);
        (memory.streams.iter())
            .filter_map(|(&id, stream)| Some((id, stream.last_index_before(cut)?)))
            .collect()
    }
}

fn file_names(disk: &dyn Disk) -> io::Result<impl Iterator<Item = String>> {
    Ok(disk
        .list()?
        .into_iter()
        .filter(|name| name.starts_with("raft-")))
}
