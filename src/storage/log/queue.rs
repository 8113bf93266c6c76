//! The records waiting to be written, and the space set aside for them.
//!
//! The newest segment is allocated ahead of its records. The far end of that room is kept for
//! compaction, which must copy a segment before it can delete it, and the part before that for
//! deletes. So a full disk can always be emptied.

use std::collections::VecDeque;

use super::record::{Kind, Record};
use super::segment::BATCH_HEADER_LEN;
use super::{Lsn, RECORD_HEADER_LEN};

/// Writers wait while this much is queued, which happens only if the disk cannot keep up.
const MAX_QUEUED: usize = 32 << 20;
/// The log scales its sizes from this unit, or from less on a disk under 512 MiB.
const MAX_UNIT: u64 = 8 << 20;
const MIN_UNIT: u64 = 1 << 10;
/// For the batches with no records, which are written without asking.
const BOOKKEEPING: u64 = 256;
/// The largest record with no value.
const SMALL_RECORD: u64 = (BATCH_HEADER_LEN + RECORD_HEADER_LEN) as u64 + u8::MAX as u64;

/// How deep into the reserves a record may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    Write,
    Delete,
    Compaction,
    /// Never refused. Only for a small record of something that cannot be put off.
    Overdraft,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    /// The background threads have to catch up. Try again shortly.
    Busy,
    DiskFull,
    Failed,
}

#[derive(Clone, Copy, Debug)]
pub struct Appended {
    pub lsn: Lsn,
    /// Flips each time compaction starts again from the oldest segment.
    pub lap: bool,
}

/// How the log stands on the disk, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Space {
    pub unit: u64,
    pub segments: u64,
    closed: u64,
    largest_closed: u64,
    /// At most what the headers would take if compaction copied everything.
    pub copy_overhead: u64,
    /// The newest segment, with what is queued for it.
    pub(super) head: u64,
    /// Allocated, and not yet promised to any record.
    pub room: u64,
    /// The disk has too little for the room that writes need.
    pub is_tight: bool,
}

impl Space {
    pub(super) fn on_disk_of(capacity: u64) -> Space {
        Space {
            unit: (capacity / 64).clamp(MIN_UNIT, MAX_UNIT),
            ..Space::default()
        }
    }

    pub(super) fn set_closed(&mut self, sizes: &VecDeque<u64>) {
        self.segments = sizes.len() as u64 + 1;
        self.closed = sizes.iter().sum();
        self.largest_closed = sizes.iter().copied().max().unwrap_or(0);
        let batches = self.closed / self.chunk();
        self.copy_overhead = batches * BATCH_HEADER_LEN as u64 + self.segments * BOOKKEEPING;
    }

    #[inline]
    pub fn used(&self) -> u64 {
        self.closed + self.head
    }

    /// The size at which a segment is closed.
    #[inline]
    pub fn segment_size(&self) -> u64 {
        (self.used() / 32).clamp(self.unit, 8 * self.unit)
    }

    /// How much compaction copies between two writes.
    #[inline]
    pub fn chunk(&self) -> u64 {
        (self.unit / 32).max(256)
    }

    /// Whether even a small write would be refused.
    pub fn is_full(&self) -> bool {
        self.is_tight && self.room < self.needed_for(SMALL_RECORD, Priority::Write)
    }

    /// The room there must be before `len` bytes are promised.
    #[inline]
    pub(super) fn needed_for(&self, len: u64, priority: Priority) -> u64 {
        // A copy can land in a segment that is nearly full, making it larger than any so far.
        let largest = self.largest_closed.max(self.head + len);
        let for_compaction = largest + self.segment_size() + self.chunk() + self.copy_overhead;
        // Enough that by the time it is used up, compaction has something to gain.
        let for_deletes = self.segment_size() / 2 + self.copy_overhead;
        match priority {
            Priority::Write => len + BOOKKEEPING + for_compaction + for_deletes,
            Priority::Delete => len + BOOKKEEPING + for_compaction,
            Priority::Compaction => len + BOOKKEEPING,
            Priority::Overdraft => 0,
        }
    }
}

#[derive(Default)]
pub struct Queue {
    /// Empty, or a batch: a blank header, then records.
    pub batch: Vec<u8>,
    last_record: usize,
    pub lsn: Lsn,
    pub lap: bool,
    pub space: Space,
    /// The largest record that has found too little room lately.
    pub wanted: u64,
    /// What clients may still append, while compaction is behind.
    ration: Option<i64>,
    compaction_is_stuck: bool,
    is_paused: bool,
}

impl Queue {
    #[inline]
    pub fn push(&mut self, record: &Record, priority: Priority) -> Result<Appended, Shortage> {
        if self.last_is_superseded_by(record) {
            self.batch.truncate(self.last_record);
        } else {
            let header_len = if self.batch.is_empty() {
                BATCH_HEADER_LEN
            } else {
                0
            };
            self.promise((header_len + record.size()) as u64, priority)?;
            self.batch.resize(self.batch.len() + header_len, 0);
            self.last_record = self.batch.len();
        }
        record.encode(&mut self.batch);
        self.lsn += 1;
        let (lsn, lap) = (self.lsn, self.lap);
        Ok(Appended { lsn, lap })
    }

    /// A run of increments to one counter needs only its last record, as a batch is atomic.
    #[inline]
    fn last_is_superseded_by(&self, record: &Record) -> bool {
        record.kind == Kind::Put
            && !self.is_paused
            && self.batch.len() == self.last_record + record.size()
            && Record::decode(&self.batch[self.last_record..]).is_some_and(|last| {
                (last.kind, last.keyspace, last.key) == (Kind::Put, record.keyspace, record.key)
            })
    }

    #[inline]
    fn promise(&mut self, len: u64, priority: Priority) -> Result<(), Shortage> {
        let is_clients = matches!(priority, Priority::Write | Priority::Delete);
        if self.is_paused && priority != Priority::Overdraft {
            return Err(Shortage::Busy);
        }
        if self.space.room < self.space.needed_for(len, priority) {
            self.wanted = self.wanted.max(len);
            let compaction_may_help = priority == Priority::Delete && !self.compaction_is_stuck;
            let is_hopeless = self.space.is_tight && !compaction_may_help;
            return Err(if is_hopeless {
                Shortage::DiskFull
            } else {
                Shortage::Busy
            });
        }
        if is_clients && (self.batch.len() >= MAX_QUEUED || self.ration.is_some_and(|r| r <= 0)) {
            return Err(Shortage::Busy);
        }
        if is_clients && let Some(ration) = &mut self.ration {
            *ration -= len as i64;
        }
        self.space.room = self.space.room.saturating_sub(len);
        self.space.head += len;
        Ok(())
    }

    pub fn pause(&mut self) {
        self.is_paused = true;
    }

    pub fn resume(&mut self, head: u64, room: u64, is_tight: bool) {
        (self.space.head, self.space.room) = (head, room);
        (self.space.is_tight, self.is_paused) = (is_tight, false);
    }

    pub fn ration(&mut self, bytes: Option<u64>) {
        let debt = self.ration.unwrap_or(0).min(0);
        self.ration = bytes.map(|bytes| debt + bytes as i64);
        self.compaction_is_stuck = false;
    }

    pub fn compaction_ended(&mut self) {
        self.ration = None;
        let needed = self.space.needed_for(SMALL_RECORD, Priority::Delete);
        self.compaction_is_stuck = self.space.is_tight && self.space.room < needed;
    }
}
