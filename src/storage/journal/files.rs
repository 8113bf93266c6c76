//! The journal's open files: writing to the newest, starting the next and deleting the oldest.

use std::io;
use std::sync::Arc;

use super::record::{Kind, Record};
use super::segment::{self, HEADER_LEN, MANIFEST, Segment};
use crate::storage::log::files::{SMALL_BATCH, zero_ahead};
use crate::storage::log::manifest::Manifest;
use crate::storage::log::segment::{BATCH_HEADER_LEN, BatchHeader, FORMAT_VERSION};
use crate::storage::log::{Disk, is_out_of_space};

const MAX_SEGMENT: u64 = 16 << 20;
const MIN_SEGMENT: u64 = 4 << 10;
const SEGMENTS_PER_SMALL_DISK: u64 = 32;
/// Entries are purged a segment at a time, and each costs memory until then.
const MAX_SEGMENT_ENTRIES: usize = 100_000;
/// A flush of more than this makes several writes, which bounds the buffer.
const MAX_BATCH: usize = 4 << 20;

/// How far the newest segment has got, as offsets in it.
#[derive(Default)]
pub struct Head {
    pub synced: u64,
    written: u64,
    zeroed: u64,
    allocated: u64,
    entries: usize,
    /// Whether it holds the state of every stream. Until then, older segments are needed.
    pub is_restated: bool,
    /// A write that failed may have left bytes after `written`.
    has_debris: bool,
}

impl Head {
    pub fn synced_to(len: u64, entries: usize) -> Head {
        Head {
            synced: len,
            written: len,
            allocated: len,
            entries,
            ..Head::default()
        }
    }
}

pub struct Files {
    disk: Arc<dyn Disk>,
    manifest: Manifest,
    is_manifest_stored: bool,
    /// Oldest first. There is none before the first flush.
    pub segments: Vec<Arc<Segment>>,
    pub head: Head,
    segment_size: u64,
    batch: Vec<u8>,
}

impl Files {
    pub fn new(
        disk: Arc<dyn Disk>,
        manifest: Manifest,
        segments: Vec<Arc<Segment>>,
        head: Head,
    ) -> io::Result<Files> {
        let share = disk.capacity()? / SEGMENTS_PER_SMALL_DISK;
        Ok(Files {
            disk,
            manifest,
            is_manifest_stored: false,
            segments,
            head,
            segment_size: share.clamp(MIN_SEGMENT, MAX_SEGMENT),
            batch: Vec::new(),
        })
    }

    /// Space kept allocated in the head, in which a full disk can still record purges.
    pub fn reserve(&self) -> u64 {
        self.segment_size / 8
    }

    fn newest(&self) -> &Arc<Segment> {
        self.segments.last().expect("a flush starts with a roll")
    }

    pub fn allocated_end(&self) -> u64 {
        (self.segments.last()).map_or(0, |newest| newest.base + self.head.allocated)
    }

    /// Payloads before this position need not stay in memory.
    pub fn cache_start(&self) -> u64 {
        (self.newest().base + self.head.written).saturating_sub(self.segment_size / 2)
    }

    pub fn store_manifest(&mut self) -> io::Result<()> {
        if !self.is_manifest_stored {
            self.manifest.write(&*self.disk.open(MANIFEST)?)?;
            self.is_manifest_stored = true;
        }
        Ok(())
    }

    pub fn roll_if_due(&mut self) -> io::Result<()> {
        if self.segments.is_empty() {
            self.manifest.write(&*self.disk.create(MANIFEST)?)?;
            self.disk.sync().map_err(failed_sync)?;
            self.roll(self.reserve())
        } else if self.head.written >= self.segment_size || self.head.entries >= MAX_SEGMENT_ENTRIES
        {
            // The old head may still have room.
            unless_full(self.roll(self.reserve()))
        } else {
            Ok(())
        }
    }

    /// Whether deleting the head would free more than its successor takes.
    pub fn is_head_worth_deleting(&self) -> bool {
        self.head.entries > 0 && self.head.written > self.reserve()
    }

    /// Pays for the next segment out of the reserve. Some is kept, in case another writer is
    /// quicker to take what is freed.
    pub fn roll_on_full_disk(&mut self) -> io::Result<()> {
        let spare = self.head.allocated - self.head.written;
        self.truncate(self.head.written + spare / 4)?;
        let rolled = self.roll(spare / 2);
        if rolled.is_err() {
            self.refill_reserve()?;
        }
        rolled
    }

    /// Starts the next segment, with `room` allocated.
    fn roll(&mut self, room: u64) -> io::Result<()> {
        let id = self.manifest.segment(self.manifest.last + 1);
        let (name, previous_len) = (segment::name(id.number), self.head.synced);
        let file = self.disk.create(&name)?;
        file.write(0, &segment::header(id, previous_len))
            .and_then(|()| file.allocate(HEADER_LEN..HEADER_LEN + room.max(1)))
            .and_then(|()| file.sync())
            .inspect_err(|_| drop(self.disk.remove(&name)))?;
        self.disk.sync().map_err(failed_sync)?;

        let previous = self.segments.last().cloned();
        self.segments.push(Arc::new(Segment {
            id,
            base: previous.as_ref().map_or(0, |p| p.base + previous_len),
            file,
            path: self.disk.path(&name),
        }));
        self.head = Head::synced_to(HEADER_LEN, 0);
        self.head.allocated += room.max(1);
        (self.manifest.last, self.manifest.synced) = (id.number, HEADER_LEN);
        self.is_manifest_stored = false;
        previous.map_or(Ok(()), |previous| previous.file.truncate(previous_len))
    }

    fn truncate(&mut self, size: u64) -> io::Result<()> {
        self.newest().file.truncate(size)?;
        (self.head.allocated, self.head.zeroed) = (size, self.head.zeroed.min(size));
        Ok(())
    }

    fn allocate(&mut self, size: u64) -> io::Result<()> {
        match self.newest().file.allocate(self.head.allocated..size) {
            Ok(()) => self.head.allocated = size,
            Err(error) => return self.truncate(self.head.allocated).and(Err(error)),
        }
        Ok(())
    }

    /// Allocates more than `len` if it can, since a sync that changes a file's size is slower.
    fn make_room(&mut self, len: u64) -> io::Result<()> {
        let needed = self.head.written + len;
        if self.head.allocated < needed {
            unless_full(self.allocate(needed + self.reserve()))?;
        }
        if self.head.allocated < needed {
            self.allocate(needed)?;
        }
        Ok(())
    }

    pub fn refill_reserve(&mut self) -> io::Result<()> {
        unless_full(self.make_room(self.reserve()))
    }

    /// Writes and syncs `records` if that leaves `spare` bytes allocated. Returns their positions.
    pub fn append(&mut self, records: &[Record], spare: u64) -> io::Result<Vec<u64>> {
        if records.is_empty() {
            return Ok(Vec::new());
        }
        self.store_manifest()?;
        if self.head.has_debris {
            self.truncate(self.head.written)?;
            self.newest().file.sync().map_err(failed_sync)?;
            self.head.has_debris = false;
        }
        let len: usize = records.iter().map(Record::size).sum();
        let headers = (len / MAX_BATCH + 1) * BATCH_HEADER_LEN;
        self.make_room((len + headers) as u64 + spare)?;
        let positions = self.write(records)?;
        let (newest, head) = (self.newest().clone(), &mut self.head);
        if len < SMALL_BATCH {
            let spare = head.written..head.allocated;
            unless_full(zero_ahead(&*newest.file, spare, &mut head.zeroed))?;
        }
        newest.file.sync().map_err(failed_sync)?;
        head.synced = head.written;
        head.entries += records.iter().filter(|r| r.kind == Kind::Entry).count();
        Ok(positions)
    }

    /// Writes an empty batch, by which recovery can tell damage to the last one from a torn tail.
    pub fn record_sync(&mut self) -> io::Result<()> {
        let head = &self.head;
        let has_room = head.written + BATCH_HEADER_LEN as u64 <= head.allocated;
        if head.written == head.synced && has_room && !head.has_debris && self.is_manifest_stored {
            unless_full(self.write(&[]).map(drop))?;
        }
        Ok(())
    }

    fn write(&mut self, records: &[Record]) -> io::Result<Vec<u64>> {
        let newest = self.newest().clone();
        let (mut offset, batch) = (self.head.written, &mut self.batch);
        let mut positions = Vec::with_capacity(records.len());
        self.head.has_debris = true;
        loop {
            batch.clear();
            batch.resize(BATCH_HEADER_LEN, 0);
            while batch.len() < BATCH_HEADER_LEN + MAX_BATCH
                && let Some(record) = records.get(positions.len())
            {
                positions.push(newest.base + offset + batch.len() as u64);
                record.write(newest.id.marker, batch);
            }
            let header = BatchHeader {
                synced: self.head.synced,
                records_len: (batch.len() - BATCH_HEADER_LEN) as u32,
                closes: false,
                format: FORMAT_VERSION,
            };
            batch[..BATCH_HEADER_LEN].copy_from_slice(&header.encode(newest.id, offset));
            newest.file.write(offset, batch)?;
            offset += batch.len() as u64;
            if positions.len() == records.len() {
                break;
            }
        }
        if batch.capacity() > 2 * MAX_BATCH {
            *batch = Vec::new();
        }
        (self.head.written, self.head.has_debris) = (offset, false);
        Ok(positions)
    }

    /// How many segments end at or before `position`. The head is never among them.
    pub fn count_before(&self, position: u64) -> usize {
        let started = self.segments.partition_point(|s| s.base <= position);
        started.saturating_sub(1)
    }

    pub fn delete_before(&mut self, position: u64) -> io::Result<()> {
        let count = self.count_before(position);
        if count == 0 {
            return Ok(());
        }
        self.manifest.first = self.segments[count].id.number;
        self.is_manifest_stored = false;
        self.store_manifest()?;
        let mut dead = self.segments.drain(..count);
        dead.try_for_each(|dead| self.disk.remove(&segment::name(dead.id.number)))
    }
}

/// A sync that failed cannot be tried again, even if it failed for want of space: the system may
/// have dropped the pages.
fn failed_sync(error: io::Error) -> io::Error {
    io::Error::other(error)
}

fn unless_full(outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(error) if is_out_of_space(&error) => Ok(()),
        outcome => outcome,
    }
}
