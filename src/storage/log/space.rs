//! The disk space that the log takes and sets aside.
//!
//! The newest segment is allocated ahead of its records. The far end of that room is kept for
//! compaction, which must copy a segment before it can delete it, and the part before that for
//! deletes. So a full disk can always be emptied.

use std::collections::VecDeque;

use super::record::RECORD_HEADER_LEN;
use super::segment::BATCH_HEADER_LEN;

/// The log scales its sizes from this unit, or from less on a disk under 512 MiB.
const MAX_UNIT: u64 = 8 << 20;
const MIN_UNIT: u64 = 1 << 10;
/// For the batches with no records, which are written without asking.
const BOOKKEEPING: u64 = 256;
/// The largest record with no value.
pub(super) const SMALL_RECORD: u64 = (BATCH_HEADER_LEN + RECORD_HEADER_LEN) as u64 + u8::MAX as u64;

/// How deep into the reserves a record may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    Write,
    Delete,
    Compaction,
    /// Never refused. Only for a small record of something that cannot be put off.
    Overdraft,
}

/// How the log stands on the disk, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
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
