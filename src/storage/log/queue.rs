//! The records waiting to be written, and the rules for admitting another.

use super::backlog::{Backlog, Burden};
use super::pending::Pending;
use super::record::Encoded;
use super::segment::BATCH_HEADER_LEN;
use super::space::{Priority, SMALL_RECORD, Space};
use crate::model::{Attempt, Halt, Refusal, Ticket};

/// Writers wait while this much is not yet written, which happens only if the disk cannot keep up.
const MAX_UNWRITTEN: usize = 12 << 20;

/// A record's place in the log, counting from 1 at each start. Records of one batch may share it.
pub type Lsn = u64;

/// How much can be queued before a write would have to wait or be refused.
#[derive(Clone, Copy, Default)]
pub struct Allowance {
    pub len: u64,
    /// Of a [`Burden`], with its extra disk.
    bytes: u64,
    nanos: u64,
}

impl Allowance {
    #[inline]
    pub fn less(self, len: u64, burden: Burden) -> Option<Allowance> {
        Some(Allowance {
            len: self.len.checked_sub(len)?,
            bytes: self.bytes.checked_sub(burden.bytes + burden.extra_disk)?,
            nanos: self.nanos.checked_sub(burden.nanos)?,
        })
    }

    pub fn divided_by(self, parts: u64) -> Allowance {
        let [len, bytes, nanos] = [self.len, self.bytes, self.nanos].map(|whole| whole / parts);
        Allowance { len, bytes, nanos }
    }
}

#[derive(Default)]
pub struct Queue {
    /// Empty, or a batch: a blank header, then records.
    pub batch: Pending,
    /// The length of the batch that is being written.
    pub in_flight: usize,
    pub lsn: Lsn,
    pub backlog: Backlog,
    pub space: Space,
    /// The largest record that has found too little room lately.
    pub wanted: u64,
    /// Counts the changes after which a writer that was told to wait should try again.
    pub round: u64,
    pub has_waiters: bool,
    /// A checkpoint has failed to make room for writes, or even for deletes. They are refused
    /// instead of waiting for the next.
    pub refuses_writes: bool,
    refuses_deletes: bool,
    /// The last checkpoint left the disk tight.
    ended_tight: bool,
    pub is_paused: bool,
}

impl Queue {
    pub fn push(&mut self, record: &Encoded, priority: Priority, burden: Burden) -> Attempt<Lsn> {
        if self.is_paused || !self.batch.supersede(record) {
            self.check((self.header_len() + record.size()) as u64, priority)?;
            self.make_room(record.size(), burden);
            self.batch.push(record);
        }
        self.lsn += 1;
        Ok(self.lsn)
    }

    /// For records that were admitted within its [`Allowance`].
    pub fn take_over(&mut self, records: &mut Pending, burden: Burden) {
        self.make_room(records.bytes.len(), burden);
        self.batch.append(records);
    }

    pub fn allowance(&self) -> Allowance {
        let is_held = self.backlog.failure.is_some() || self.backlog.holds_clients_back();
        if self.is_paused || self.space.is_tight || is_held {
            return Allowance::default();
        }
        let kept = (self.space).needed_for(BATCH_HEADER_LEN as u64, Priority::Write);
        let until_crowded = MAX_UNWRITTEN.saturating_sub(self.unwritten()) as u64;
        let Burden { bytes, nanos, .. } = self.backlog.headroom();
        let len = self.space.room.saturating_sub(kept).min(until_crowded);
        Allowance { len, bytes, nanos }
    }

    /// What the next record adds besides itself.
    fn header_len(&self) -> usize {
        usize::from(self.batch.is_empty()) * BATCH_HEADER_LEN
    }

    fn make_room(&mut self, len: usize, burden: Burden) {
        let header_len = self.header_len();
        self.batch.bytes.extend(std::iter::repeat_n(0, header_len));
        self.space.room = self.space.room.saturating_sub((header_len + len) as u64);
        self.space.head += (header_len + len) as u64;
        self.backlog.recent += burden;
    }

    #[inline]
    pub fn check(&mut self, len: u64, priority: Priority) -> Attempt<()> {
        if priority != Priority::Overdraft {
            self.check_running()?;
        }
        let lacks_room = self.space.room < self.space.needed_for(len, priority);
        if lacks_room || self.space.is_tight && priority == Priority::Write {
            return Err(self.without_room(len, priority));
        }
        match priority {
            Priority::Write | Priority::Delete => self.admit(priority),
            Priority::Flush | Priority::Overdraft => Ok(()),
        }
    }

    #[inline]
    pub fn check_running(&mut self) -> Attempt<()> {
        match self.is_paused {
            true => Err(self.wait()),
            false => Ok(()),
        }
    }

    /// Holds a client back while the disk or the checkpoints cannot keep up.
    #[inline]
    pub fn admit(&mut self, priority: Priority) -> Attempt<()> {
        match self.backlog.failure {
            Some(refusal) if priority == Priority::Write => Err(refusal.into()),
            _ if self.backlog.holds_clients_back() => Err(self.wait_for_checkpoint()),
            _ if self.is_crowded() => Err(self.wait()),
            _ => Ok(()),
        }
    }

    #[inline]
    fn is_crowded(&self) -> bool {
        self.unwritten() >= MAX_UNWRITTEN
    }

    fn unwritten(&self) -> usize {
        self.batch.bytes.len() + self.in_flight
    }

    #[cold]
    fn without_room(&mut self, len: u64, priority: Priority) -> Halt {
        self.wanted = self.wanted.max(len);
        let is_hopeless = match priority {
            Priority::Write => self.refuses_writes,
            _ => self.refuses_deletes,
        };
        if is_hopeless {
            return Refusal::DiskFull.into();
        }
        self.backlog.is_requested |= self.space.is_tight;
        self.wait()
    }

    #[cold]
    pub fn wait_for_checkpoint(&mut self) -> Halt {
        self.backlog.waits += 1;
        self.wait()
    }

    #[cold]
    fn wait(&mut self) -> Halt {
        self.has_waiters = true;
        Halt::Waits(Ticket::LogRoom(self.round))
    }

    /// All that decides whether a record has to wait. While it stays the same, so does the answer.
    pub fn conditions(&self) -> impl PartialEq + use<> {
        let refusals = [self.refuses_writes, self.refuses_deletes];
        let holds = [
            self.is_paused,
            self.is_crowded(),
            self.backlog.holds_clients_back(),
        ];
        (
            self.space,
            self.wanted,
            self.backlog.attempts,
            refusals,
            holds,
        )
    }

    /// On a full disk, deletes free nothing until a checkpoint has stored them.
    pub fn wants_checkpoint(&self) -> bool {
        self.backlog.is_due() || self.space.is_tight && self.backlog.recent.nanos > 0
    }

    pub fn resume(&mut self, head: u64, room: u64, is_tight: bool) {
        (self.space.head, self.space.room) = (head, room);
        (self.space.is_tight, self.is_paused) = (is_tight, false);
        self.refuses_writes &= is_tight;
        self.refuses_deletes &= self.lacks_room_to_delete();
    }

    /// The room that this checkpoint makes is judged at its end. A write that came in before then
    /// would call for another, just as others are refused.
    pub fn is_coming_to_rest(&self) -> bool {
        self.ended_tight && self.backlog.is_running
    }

    pub fn end_checkpoint(&mut self, failure: Option<Refusal>) {
        self.backlog.end(failure);
        // Writes that came in meanwhile get one more checkpoint first. So a full disk comes to rest
        // with its space held, which each checkpoint gives up for a while.
        let is_tight = self.space.is_tight;
        let is_again = std::mem::replace(&mut self.ended_tight, is_tight);
        self.refuses_writes =
            is_tight && (is_again || failure.is_some() || self.backlog.recent.nanos == 0);
        // Whoever still needs one asks again.
        self.backlog.is_requested &= !self.refuses_writes;
        self.refuses_deletes = self.lacks_room_to_delete();
    }

    fn lacks_room_to_delete(&self) -> bool {
        self.space.is_tight
            && self.space.room < self.space.needed_for(SMALL_RECORD, Priority::Delete)
    }
}
