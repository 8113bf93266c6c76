//! The one ordered log that makes writes last. `docs/format.md` describes its files.
//!
//! Network threads only [`Log::append`] to a queue in memory. Other threads move the queue to
//! the disk with [`Log::write`] and [`Log::sync`]. The log starts no thread of its own, so a test
//! can take those steps in any order and crash between them.

mod disk;
mod error;
mod files;
mod folder;
mod manifest;
mod queue;
mod reader;
mod record;
mod recovery;
mod repair;
mod segment;
mod signal;
mod writer;

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::model::histogram::Histogram;
pub use disk::{Disk, File};
pub use error::OpenError;
pub use folder::Folder;
pub use queue::{Appended, Priority, Shortage, Space};
pub use reader::Reader;
pub use record::{Kind, RECORD_HEADER_LEN, Record, Records};
pub use recovery::{Survey, survey};
pub use repair::{Loss, Repair, repair};
pub use signal::Signal;

/// The version of the files that this release writes, and the newest that it reads.
const FORMAT_VERSION: u32 = 1;

/// When a write is safe to answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fsync {
    /// Once it is synced to the disk.
    Always,
    /// Once the operating system has it.
    EverySecond,
}

/// A record's place in the log, counting from 1 at each start.
pub type Lsn = u64;

pub struct Log {
    fsync: Fsync,
    queue: CachePadded<Mutex<queue::Queue>>,
    /// Taken before `queue` or `syncing`, and never by a network thread.
    files: CachePadded<Mutex<files::Files>>,
    /// The kernel reports a failed sync only once, so a second one beside it could seem to succeed.
    syncing: Mutex<()>,
    written: AtomicU64,
    synced: AtomicU64,
    has_failed: AtomicBool,
    /// Notified when more is written or synced, and on failure.
    pub progress: Notify,
    pub sync_latency: Histogram,
    pub wake_writer: Signal,
    pub wake_syncer: Signal,
    pub wake_compactor: Signal,
}

impl Log {
    pub fn fsync(&self) -> Fsync {
        self.fsync
    }

    /// Queues `record`. If this succeeds, the disk already has space set aside for it.
    #[inline]
    pub fn append(&self, record: &Record, priority: Priority) -> Result<Appended, Shortage> {
        if self.has_failed() {
            return Err(Shortage::Failed);
        }
        self.queue.lock().push(record, priority)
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

    /// Lets clients append about `bytes` more before they have to wait, or any amount if `None`.
    pub fn ration(&self, bytes: Option<u64>) {
        self.queue.lock().ration(bytes);
    }

    /// Says that compaction can free nothing more, so that deletes stop waiting for it.
    pub fn compaction_ended(&self) {
        self.queue.lock().compaction_ended();
    }
}
