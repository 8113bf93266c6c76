//! The memory for work in progress, which lies beside the `-m` that bounds what is stored.
//!
//! Connections, requests and queries all draw on it. Each takes a [`Grant`] before it allocates,
//! so what one input can multiply is refused while it is still only a number.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub struct Reserve {
    limit: usize,
    taken: AtomicUsize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("connections, requests and queries share a memory reserve of {} MiB", limit >> 20)]
pub struct Exhausted {
    limit: usize,
}

/// A part of the reserve, which goes back when this is dropped.
pub struct Grant {
    reserve: Arc<Reserve>,
    bytes: usize,
}

impl Reserve {
    pub fn new(limit: usize) -> Arc<Reserve> {
        let taken = AtomicUsize::new(0);
        Arc::new(Reserve { limit, taken })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    #[inline]
    pub fn taken(&self) -> usize {
        self.taken.load(Relaxed)
    }

    pub fn empty_grant(self: &Arc<Reserve>) -> Grant {
        let reserve = self.clone();
        Grant { reserve, bytes: 0 }
    }

    pub fn take(self: &Arc<Reserve>, bytes: usize) -> Result<Grant, Exhausted> {
        let mut grant = self.empty_grant();
        grant.resize(bytes).map(|()| grant)
    }
}

impl Grant {
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Shrinking always succeeds. A refusal leaves the grant as it was.
    pub fn resize(&mut self, bytes: usize) -> Result<(), Exhausted> {
        let Reserve { limit, taken } = &*self.reserve;
        let resized = |total: usize| {
            let total = (total - self.bytes).checked_add(bytes)?;
            (bytes <= self.bytes || total <= *limit).then_some(total)
        };
        (taken.fetch_update(Relaxed, Relaxed, resized)).map_err(|_| Exhausted { limit: *limit })?;
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.reserve.taken.fetch_sub(self.bytes, Relaxed);
    }
}
