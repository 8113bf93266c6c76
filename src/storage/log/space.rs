//! The disk space that the log takes and sets aside.
//!
//! The newest segment is allocated ahead of its records, and the far end of that room is kept for
//! deletes and flushes. Writes also stop while there is still space for a checkpoint and a merge. On a
//! disk that is nearly full the segment holds that space too, so that no other program takes it, and
//! gives it up as a checkpoint begins. So a full disk can be emptied.

use std::collections::VecDeque;

use super::record::LONGEST_HEADER;
use super::segment::BATCH_HEADER_LEN;

/// The log scales its sizes from this unit, or from less on a disk under 512 MiB.
const MAX_UNIT: u64 = 8 << 20;
const MIN_UNIT: u64 = 1 << 10;
/// For the batches with no records, which are written without asking.
const BOOKKEEPING: u64 = 256;
/// The largest record with no value.
pub(super) const SMALL_RECORD: u64 = (BATCH_HEADER_LEN + LONGEST_HEADER) as u64 + u8::MAX as u64;

/// How deep into the room a record may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    Write,
    Delete,
    /// For what frees a whole keyspace.
    Flush,
    /// Never refused. Only for something that cannot be put off, and is small or has found room just before.
    Overdraft,
}

/// How the log stands on the disk, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Space {
    pub unit: u64,
    pub segments: u64,
    closed: u64,
    /// The newest segment, with what is queued for it.
    pub(super) head: u64,
    /// Allocated, and not yet promised to any record.
    pub room: u64,
    /// The part of the room that is held for the next checkpoint.
    pub(super) held: u64,
    /// With less than this free, the disk counts as nearly full.
    pub wanted_free: u64,
    /// The disk has too little for writes to go on.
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
    }

    #[inline]
    pub fn used(&self) -> u64 {
        self.closed + self.head
    }

    /// How much more than is needed to allocate at a time. A quiet log takes little.
    pub(super) fn step(&self) -> u64 {
        self.head.clamp(self.unit / 32, self.unit / 2)
    }

    /// The room there must be before `len` bytes are promised.
    #[inline]
    pub(super) fn needed_for(&self, len: u64, priority: Priority) -> u64 {
        match priority {
            Priority::Write => len + BOOKKEEPING + SMALL_RECORD + self.unit / 8 + self.held,
            Priority::Delete => len + BOOKKEEPING + SMALL_RECORD,
            Priority::Flush => len + BOOKKEEPING,
            Priority::Overdraft => 0,
        }
    }
}
