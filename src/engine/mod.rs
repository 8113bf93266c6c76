//! What each command means, whichever dialect it came in.
//!
//! A client works through a [`Handle`]. Its commands open an entry, which holds one partition's
//! lock, and change items only through that entry's commit path.

mod bucket;
mod clock;
mod command;
mod config;
mod counters;
mod defragment;
mod entry;
mod eviction;
mod handle;
mod memory;
mod read;
mod sweep;
mod write;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use bucket::{MAX_PREFETCH, Usage};
pub use clock::{Clock, ManualClock, SystemClock};
pub use command::*;
pub use config::{Config, Mode, WhenFull};
pub use counters::{Stat, Totals};
pub use handle::Handle;
pub use read::Cursor;

use bucket::Bucket;
use counters::Registry;
use memory::Memory;

pub struct Engine {
    config: Config,
    clock: Arc<dyn Clock>,
    bucket: Arc<Bucket>,
    memory: Memory,
    /// Starts from the clock in nanoseconds and counts writes, which come far more slowly. So
    /// it stays ahead of the values given out before a restart.
    last_cas: AtomicU64,
    counters: Registry,
    sweeper: sweep::Sweeper,
    evictor: eviction::Evictor,
}

impl Engine {
    pub fn new(config: Config, clock: Arc<dyn Clock>) -> Arc<Engine> {
        Arc::new(Engine {
            bucket: Arc::new(Bucket::new()),
            memory: Memory::new(config.memory_limit),
            last_cas: AtomicU64::new(clock.since_epoch().as_nanos() as u64),
            counters: Registry::default(),
            sweeper: Default::default(),
            evictor: Default::default(),
            config,
            clock,
        })
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The Unix time in seconds.
    pub fn now(&self) -> u32 {
        self.clock.since_epoch().as_secs() as u32
    }

    pub fn usage(&self) -> Usage {
        self.bucket.usage()
    }

    pub fn totals(&self) -> Totals {
        self.counters.totals()
    }

    pub fn reset_totals(&self) {
        self.counters.reset();
    }

    #[inline]
    fn next_cas(&self) -> u64 {
        self.last_cas.fetch_add(1, Relaxed) + 1
    }
}
