//! What each command means, whichever dialect it came in.
//!
//! A client works through a [`Handle`]. Its commands open an entry, which holds one partition's
//! lock, and change items only through that entry's commit path.

mod bucket;
mod catalog;
mod clock;
mod compaction;
mod config;
mod counters;
mod defragment;
mod edit;
mod entry;
mod eviction;
mod handle;
mod index;
mod indexing;
mod lock;
mod memory;
mod read;
mod recovery;
mod replay;
mod reserve;
pub mod subdoc;
mod sweep;
mod write;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crossbeam_utils::CachePadded;

pub use bucket::{MAX_PREFETCH, Usage};
pub use clock::{Clock, ManualClock, SystemClock};
pub use compaction::Compactor;
pub use config::{Config, Mode, WhenFull};
pub use counters::{Stat, Totals};
pub use edit::Edited;
pub use handle::{Handle, RETRY_PAUSE};
pub use index::{Extractor, Index};
pub use read::Cursor;
pub use reserve::{Exhausted, Grant, Reserve};
pub use write::parse_counter;

use crate::model::{DEFAULT_BUCKET, Refusal};
use crate::storage::log::{Log, Lsn, Priority, Record, Shortage};
use crate::storage::memory::Partition;
use bucket::Bucket;
use catalog::Catalog;
use counters::Registry;
use memory::Memory;

pub struct Engine {
    config: Config,
    clock: Arc<dyn Clock>,
    catalog: Catalog,
    memory: Memory,
    reserve: Arc<Reserve>,
    log: Option<Log>,
    /// The clock at the start in nanoseconds, or more if the log says that has been used. CAS
    /// values and each partition's sequence numbers count up from it.
    first_cas: u64,
    last_cas: CachePadded<AtomicU64>,
    counters: Registry,
    sweeper: sweep::Sweeper,
    evictor: CachePadded<eviction::Evictor>,
}

impl Engine {
    /// An engine that keeps its items in memory alone.
    pub fn new(config: Config, clock: Arc<dyn Clock>) -> Arc<Engine> {
        Arc::new(Engine::empty(config, clock))
    }

    fn empty(config: Config, clock: Arc<dyn Clock>) -> Engine {
        let first_cas = clock.since_epoch().as_nanos() as u64;
        Engine {
            catalog: Catalog::new([Bucket::new(0, DEFAULT_BUCKET)], 1),
            memory: Memory::new(config.memory_limit),
            reserve: Reserve::new(config.reserve()),
            log: None,
            first_cas,
            last_cas: CachePadded::new(first_cas.into()),
            counters: Registry::default(),
            sweeper: Default::default(),
            evictor: Default::default(),
            config,
            clock,
        }
    }

    #[inline]
    pub fn log(&self) -> Option<&Log> {
        self.log.as_ref()
    }

    pub fn reserve(&self) -> &Arc<Reserve> {
        &self.reserve
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The Unix time in seconds.
    pub fn now(&self) -> u32 {
        self.since_epoch().as_secs() as u32
    }

    pub fn since_epoch(&self) -> Duration {
        self.clock.since_epoch()
    }

    /// Of all buckets.
    pub fn usage(&self) -> Usage {
        self.catalog.all().iter().map(|bucket| bucket.usage()).sum()
    }

    pub fn totals(&self) -> Totals {
        self.counters.totals()
    }

    /// Not affected by [`Engine::reset_totals`].
    pub fn totals_since_start(&self) -> Totals {
        self.counters.totals_since_start()
    }

    /// Why writes are being refused, if they are.
    pub fn check_writable(&self) -> Result<(), Refusal> {
        match self.log() {
            Some(log) if log.has_failed() => Err(Refusal::DiskFailed),
            Some(log) if log.space().is_tight => Err(Refusal::DiskFull),
            _ if self.config.when_full == WhenFull::Refuse && self.memory.is_full() => {
                Err(Refusal::OutOfMemory)
            }
            _ => Ok(()),
        }
    }

    pub fn reset_totals(&self) {
        self.counters.reset();
    }

    /// Differs after each restart, when sequence numbers skip ahead.
    pub fn run_id(&self) -> u64 {
        self.first_cas
    }

    /// Logs a record that is not about one item, and returns its position if there is a log.
    fn append(&self, record: &Record, priority: Priority) -> Result<Lsn, Refusal> {
        self.log()
            .map_or(Ok(0), |log| Ok(log.append(record, priority)?.lsn))
    }

    /// Makes a change that needs no reservation, and accounts for its memory.
    #[inline]
    fn change<T>(&self, partition: &mut Partition, change: impl FnOnce(&mut Partition) -> T) -> T {
        let before = partition.footprint();
        let outcome = change(partition);
        self.memory.settle(before, partition.footprint());
        outcome
    }

    #[inline]
    fn next_cas(&self) -> u64 {
        self.last_cas.fetch_add(1, Relaxed) + 1
    }
}

impl From<Shortage> for Refusal {
    fn from(shortage: Shortage) -> Refusal {
        match shortage {
            Shortage::Busy => Refusal::Busy,
            Shortage::DiskFull => Refusal::DiskFull,
            Shortage::Failed => Refusal::DiskFailed,
        }
    }
}
