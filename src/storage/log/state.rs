//! The log as its clients see it: appending, and asking how far it is safe.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};

use crossbeam_utils::CachePadded;
use parking_lot::{Condvar, Mutex, RwLock, RwLockReadGuard};
use tokio::sync::Notify;

use super::backlog::Burden;
use super::files::Files;
use super::queue::{Lsn, Queue};
use super::record::Encoded;
use super::signal::Signal;
use super::space::{Priority, Space};
use crate::model::histogram::Histogram;
use crate::model::{Attempt, Halt, Refusal, Ticket};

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
    pub(super) queue: CachePadded<Mutex<Queue>>,
    /// Notified at each new round of the queue.
    pub(super) next_round: Condvar,
    /// Taken before `queue` or `syncing`, and never by a network thread.
    pub(super) files: CachePadded<Mutex<Files>>,
    /// The kernel reports a failed sync only once, so a second one beside it could seem to succeed.
    pub(super) syncing: Mutex<()>,
    /// Shared by each open [`Section`]. Ending a batch or a segment takes it alone, after `files`.
    pub(super) sections: RwLock<()>,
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
    pub fn section(&self) -> Section<'_> {
        let _open = self.sections.read();
        Section { log: self, _open }
    }

    /// For those whose outcomes wait for no write, and who so would never ask for one.
    pub fn write_if_much_is_queued(&self) {
        if self.queue.lock().batch.len() >= WORTH_WRITING {
            self.wake_writer.raise();
        }
    }

    /// `None` if that would take waiting.
    pub fn try_section(&self) -> Option<Section<'_>> {
        let _open = self.sections.try_read()?;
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
        self.queue.lock().check(len as u64, Priority::Write)
    }

    pub fn fsync(&self) -> Fsync {
        self.fsync
    }

    /// Queues the records as one atomic change. If this succeeds, the disk already has space set
    /// aside for them.
    #[inline]
    pub fn append(&self, records: &[Encoded], priority: Priority, burden: Burden) -> Attempt<Lsn> {
        if self.has_failed() {
            return Err(Refusal::DiskFailed.into());
        }
        self.queue.lock().push(records, priority, burden)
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
        let mut queue = self.queue.lock();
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
        self.queue.lock().lsn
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
        self.queue.lock().space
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
