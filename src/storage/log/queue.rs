//! The records waiting to be written, and the rules for admitting another.

use super::record::Encoded;
use super::segment::BATCH_HEADER_LEN;
use super::space::{Priority, SMALL_RECORD, Space};
use crate::model::{Attempt, Halt, Refusal, Stamp, Ticket};

/// Writers wait while this much is not yet written, which happens only if the disk cannot keep up.
const MAX_UNWRITTEN: usize = 12 << 20;

/// A record's place in the log, counting from 1 at each start.
pub type Lsn = u64;

#[derive(Clone, Copy, Debug)]
pub struct Appended {
    pub lsn: Lsn,
    /// Flips each time compaction starts a new pass from the oldest segment.
    pub pass: bool,
}

#[derive(Default)]
pub struct Queue {
    /// Empty, or a batch: a blank header, then records.
    pub batch: Vec<u8>,
    /// The length of the batch that is being written.
    pub in_flight: usize,
    last_record: usize,
    pub lsn: Lsn,
    pub last_stamp: Stamp,
    pub pass: bool,
    pub space: Space,
    /// The largest record that has found too little room lately.
    pub wanted: u64,
    /// Counts the changes after which a writer that was told to wait should try again.
    pub round: u64,
    pub has_waiters: bool,
    /// What clients may still append, while compaction is behind.
    allowance: Option<i64>,
    compaction_is_stuck: bool,
    is_paused: bool,
}

impl Queue {
    /// The records go into one batch, so a crash keeps all of them or none.
    #[inline]
    pub fn push(&mut self, records: &[Encoded], priority: Priority) -> Attempt<Appended> {
        let last = self.batch.get(self.last_record..).unwrap_or_default();
        // A run of increments to one counter needs only its last record, as a batch is atomic.
        if !self.is_paused && matches!(records, [only] if only.supersedes(last)) {
            self.batch.truncate(self.last_record);
        } else {
            let header_len = usize::from(self.batch.is_empty()) * BATCH_HEADER_LEN;
            let len = header_len + records.iter().map(Encoded::size).sum::<usize>();
            self.promise(len as u64, priority)?;
            self.batch.resize(self.batch.len() + header_len, 0);
        }
        for record in records {
            self.last_record = self.batch.len();
            self.last_stamp = self.last_stamp.max(record.stamp);
            record.write(&mut self.batch);
        }
        self.lsn += 1;
        let (lsn, pass) = (self.lsn, self.pass);
        Ok(Appended { lsn, pass })
    }

    #[inline]
    fn promise(&mut self, len: u64, priority: Priority) -> Attempt<()> {
        let is_clients = matches!(priority, Priority::Write | Priority::Delete);
        if self.is_paused && priority != Priority::Overdraft {
            return Err(self.wait());
        }
        if self.space.room < self.space.needed_for(len, priority) {
            self.wanted = self.wanted.max(len);
            let compaction_may_help = priority == Priority::Delete && !self.compaction_is_stuck;
            return Err(match self.space.is_tight && !compaction_may_help {
                true => Refusal::DiskFull.into(),
                false => self.wait(),
            });
        }
        if is_clients && self.holds_clients_back() {
            return Err(self.wait());
        }
        if is_clients && let Some(allowance) = &mut self.allowance {
            *allowance -= len as i64;
        }
        self.space.room = self.space.room.saturating_sub(len);
        self.space.head += len;
        Ok(())
    }

    #[inline]
    fn holds_clients_back(&self) -> bool {
        self.batch.len() + self.in_flight >= MAX_UNWRITTEN
            || self.allowance.is_some_and(|left| left <= 0)
    }

    #[cold]
    fn wait(&mut self) -> Halt {
        self.has_waiters = true;
        Halt::Waits(Ticket::LogRoom(self.round))
    }

    /// All that decides whether a record has to wait. While it stays the same, so does the answer.
    pub fn conditions(&self) -> impl PartialEq + use<> {
        let flags = [
            self.is_paused,
            self.compaction_is_stuck,
            self.holds_clients_back(),
        ];
        (self.space, self.wanted, flags)
    }

    pub fn pause(&mut self) {
        self.is_paused = true;
    }

    pub fn resume(&mut self, head: u64, room: u64, is_tight: bool) {
        (self.space.head, self.space.room) = (head, room);
        (self.space.is_tight, self.is_paused) = (is_tight, false);
    }

    pub fn allow(&mut self, bytes: Option<u64>) {
        let debt = self.allowance.unwrap_or(0).min(0);
        self.allowance = bytes.map(|bytes| debt + bytes as i64);
        self.compaction_is_stuck = false;
    }

    pub fn compaction_ended(&mut self) {
        self.allowance = None;
        let needed = self.space.needed_for(SMALL_RECORD, Priority::Delete);
        self.compaction_is_stuck = self.space.is_tight && self.space.room < needed;
    }
}
