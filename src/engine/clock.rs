//! Time is passed in, so that tests can move it by hand.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

pub trait Clock: Send + Sync {
    fn since_epoch(&self) -> Duration;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn since_epoch(&self) -> Duration {
        UNIX_EPOCH.elapsed().unwrap_or_default()
    }
}

pub struct ManualClock(AtomicU32);

impl ManualClock {
    pub fn new(unix_time: u32) -> ManualClock {
        ManualClock(AtomicU32::new(unix_time))
    }

    pub fn advance(&self, seconds: u32) {
        self.0.fetch_add(seconds, Relaxed);
    }
}

impl Clock for ManualClock {
    fn since_epoch(&self) -> Duration {
        Duration::from_secs(self.0.load(Relaxed).into())
    }
}
