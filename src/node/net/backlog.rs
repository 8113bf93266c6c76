//! The memory that connections hold while they wait for their clients.
//!
//! Clients that trickle large values in, or never read them out, could otherwise take any amount.
//! While the total is over the limit, every connection works in small pieces. A large transfer
//! waits for one of a few passes, and one that has stalled is closed to make way.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::engine::Config;

/// A piece that is always allowed, and is not counted.
pub const SMALL: usize = 4096;
const MIN_LIMIT: usize = 8 << 20;
const PASSES: usize = 2;
/// A transfer has stalled if it moves less than this much in this time.
pub const PATIENCE: Duration = Duration::from_secs(1);
const LEAST_PROGRESS: usize = 32 << 10;

pub struct Backlog {
    held: AtomicUsize,
    limit: usize,
    passes: Semaphore,
}

impl Backlog {
    pub fn new(config: &Config) -> Backlog {
        Backlog {
            held: AtomicUsize::new(0),
            limit: MIN_LIMIT
                .max(config.memory_limit / 8)
                .max(config.max_value + MIN_LIMIT / 2),
            passes: Semaphore::new(PASSES),
        }
    }

    #[inline]
    fn is_over(&self) -> bool {
        self.held.load(Relaxed) > self.limit
    }
}

/// One connection's part.
pub struct Share<'a> {
    backlog: &'a Backlog,
    held: usize,
    pass: Option<SemaphorePermit<'a>>,
    /// Bytes sent or received since the last check for a stall.
    moved: usize,
}

impl<'a> Share<'a> {
    pub fn of(backlog: &'a Backlog) -> Share<'a> {
        Share {
            backlog,
            held: 0,
            pass: None,
            moved: 0,
        }
    }

    /// Whether it must keep to small pieces.
    #[inline]
    pub fn is_cramped(&self) -> bool {
        self.backlog.is_over() && self.pass.is_none()
    }

    pub fn holds_any(&self) -> bool {
        self.held > 0
    }

    /// Says how much it holds as it begins to wait.
    #[inline]
    pub fn hold(&mut self, bytes: usize) {
        let bytes = if bytes > SMALL { bytes } else { 0 };
        if bytes != self.held {
            (self.backlog.held).fetch_add(bytes.wrapping_sub(self.held), Relaxed);
            self.held = bytes;
        }
        if self.pass.is_some() && (bytes == 0 || !self.backlog.is_over()) {
            self.pass = None;
        }
    }

    pub async fn wait_for_pass(&mut self) {
        self.pass = self.backlog.passes.acquire().await.ok();
    }

    #[inline]
    pub fn note_moved(&mut self, bytes: usize) {
        self.moved += bytes;
    }

    /// To be called once in each [`PATIENCE`] of waiting.
    pub fn check_progress(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.moved) < LEAST_PROGRESS
            && self.holds_any()
            && self.backlog.is_over()
        {
            tracing::debug!("closing a stalled connection, as others need its memory");
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(())
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.hold(0);
    }
}
