//! The log as its clients see it: appending, and asking how far it is safe.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};

use crossbeam_utils::CachePadded;
use parking_lot::{Condvar, Mutex, RwLock, RwLockReadGuard};
use tokio::sync::Notify;

use super::backlog::Burden;
use super::files::Files;
use super::lanes::{Gathered, Lane};
use super::queue::{Lsn, Queue};
use super::record::Encoded;
use super::signal::Signal;
use super::space::{Priority, Space};
use crate::model::histogram::Histogram;
use crate::model::{Attempt, Halt, Refusal, Ticket};
use crate::storage::stripes::Striped;

const WORTH_WRITING: usize = 512 << 10;
const TRIES_FOR_SECTION: usize = 100;

/// When a write is safe to answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fsync {
    /// Once it is synced to the disk.
    Always,
    /// Once the operating system has it.
    EverySecond,
}

pub struct Log {
    pub(super) fsync: Fsync,
    /// Only [`Log::queue`] shows all its records, and may change what it admits.
    pub(super) queue: CachePadded<Mutex<Queue>>,
    pub(super) lanes: Striped<Mutex<Lane>>,
    /// Notified at each new round of the queue.
    pub(super) next_round: Condvar,
    /// Taken before `queue` or `syncing`, and never by a network thread.
    pub(super) files: CachePadded<Mutex<Files>>,
    /// The kernel reports a failed sync only once, so a second one beside it could seem to succeed.
    pub(super) syncing: Mutex<()>,
    /// Shared by each open [`Section`]. Ending a batch or a segment takes them all, after `files`.
    pub(super) sections: Striped<RwLock<()>>,
    pub(super) written: AtomicU64,
    pub(super) synced: AtomicU64,
    pub(super) has_failed: AtomicBool,
    /// Notified when more is written or synced, at each new round of the queue, and on failure.
    pub progress: Notify,
    pub sync_latency: Histogram,
    pub wake_writer: Signal,
    pub wake_syncer: Signal,
    pub wake_checkpointer: Signal,
}

/// While it is open, no batch ends and no checkpoint begins. So a crash keeps all the records that
/// were appended meanwhile, or none. Its holder must not wait for the log.
pub struct Section<'a> {
    log: &'a Log,
    _open: RwLockReadGuard<'a, ()>,
}

impl Section<'_> {
    pub fn abandon(self, cause: Refusal) {
        self.log.abandon_section(cause);
    }
}

impl Log {
    pub(super) fn queue(&self) -> Gathered<'_> {
        Gathered::new(&self.queue, &self.lanes)
    }

    pub fn section(&self) -> Section<'_> {
        let _open = self.sections.mine().read();
        Section { log: self, _open }
    }

    /// For those whose outcomes wait for no write, and who so would never ask for one.
    pub fn write_if_much_is_queued(&self) {
        if self.queue().batch.bytes.len() >= WORTH_WRITING {
            self.wake_writer.raise();
        }
    }

    /// `None` if that would take waiting.
    pub fn try_section(&self) -> Option<Section<'_>> {
        let _open = self.sections.mine().try_read()?;
        Some(Section { log: self, _open })
    }

    /// A thread that may not wait does so for the swap of a batch, but for nothing longer.
    #[inline]
    pub fn section_for(&self, may_wait: bool) -> Attempt<Section<'_>> {
        if may_wait {
            return Ok(self.section());
        }
        for _ in 0..TRIES_FOR_SECTION {
            if let Some(section) = self.try_section() {
                return Ok(section);
            }
            self.queue.lock().check_running()?;
            std::thread::yield_now();
        }
        Err(Halt::Waits(Ticket::Disk))
    }

    /// For a section that cannot be completed. Nothing more is ever written.
    pub fn abandon_section(&self, cause: Refusal) {
        self.fail(&std::io::Error::other(cause));
    }

    /// Fails unless records of this length would be taken now. It sets nothing aside.
    #[inline]
    pub fn check_room(&self, len: usize) -> Attempt<()> {
        if self.lanes.mine().lock().has_room_for(len as u64) {
            return Ok(());
        }
        self.queue().check(len as u64, Priority::Write)
    }

    pub fn fsync(&self) -> Fsync {
        self.fsync
    }

    /// Queues a record after all others. If this succeeds, the disk already has space set aside for it.
    pub fn append(&self, record: &Encoded, priority: Priority, burden: Burden) -> Attempt<Lsn> {
        if self.has_failed() {
            return Err(Refusal::DiskFailed.into());
        }
        self.queue().push(record, priority, burden)
    }

    /// The same for a change to one item, whose last change is at `after` or is already safe.
    #[inline]
    pub fn append_after(
        &self,
        after: Lsn,
        record: &Encoded,
        priority: Priority,
        burden: Burden,
    ) -> Attempt<Lsn> {
        let in_lane = || self.lanes.mine().lock().push(record, after, burden);
        match (!self.has_failed()).then(in_lane).flatten() {
            Some(lsn) => Ok(lsn),
            None => self.append(record, priority, burden),
        }
    }

    /// Whether a command that was given [`Ticket::LogRoom`](crate::model::Ticket) in this round
    /// should run again.
    pub fn is_past(&self, round: u64) -> bool {
        self.queue.lock().round != round || self.has_failed()
    }

    /// Blocks until [`Log::is_past`].
    pub fn wait_until_past(&self, round: u64) {
        let is_current = |queue: &mut Queue| queue.round == round && !self.has_failed();
        (self.next_round).wait_while(&mut self.queue.lock(), is_current);
    }

    /// Changes the queue, and wakes the writers that the change may let in.
    pub(super) fn adjust_queue<T>(&self, adjust: impl FnOnce(&mut Queue) -> T) -> T {
        let mut queue = self.queue();
        let before = queue.conditions();
        let outcome = adjust(&mut queue);
        if queue.has_waiters && (queue.conditions() != before || self.has_failed()) {
            (queue.round, queue.has_waiters) = (queue.round + 1, false);
            drop(queue);
            self.next_round.notify_all();
            self.progress.notify_waiters();
        }
        outcome
    }

    /// The last record so far.
    pub fn appended(&self) -> Lsn {
        self.queue().lsn
    }

    /// Every record up to this one may be answered or revealed.
    #[inline]
    pub fn safe(&self) -> Lsn {
        match self.fsync {
            Fsync::Always => self.synced(),
            Fsync::EverySecond => self.written.load(Acquire),
        }
    }

    #[inline]
    pub fn synced(&self) -> Lsn {
        self.synced.load(Acquire)
    }

    /// After a failure nobody knows what the disk holds, so nothing more becomes safe.
    #[inline]
    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    pub fn space(&self) -> Space {
        self.queue().space
    }

    /// Why writes are being refused, if they are.
    pub fn check_writable(&self) -> Result<(), Refusal> {
        let queue = self.queue.lock();
        match queue.backlog.failure {
            _ if self.has_failed() => Err(Refusal::DiskFailed),
            _ if queue.refuses_writes => Err(Refusal::DiskFull),
            failure => failure.map_or(Ok(()), Err),
        }
    }
}
