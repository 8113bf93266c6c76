//! The memory that connections hold for requests and replies, which they draw from the reserve.
//!
//! Together they take at most half of it, so that clients which trickle large values in, or never
//! read them out, leave room for statements. Past that, or when the reserve is used up, memory is
//! short: requests and replies go in small pieces, and a connection that has stalled is closed.
//!
//! A large transfer then queues for the overdraft, which lets one connection at a time go past the
//! limit. Waiting for memory instead would deadlock half-received requests that hold all of it, and
//! would let one long statement hold up every large value.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::buffers;
use crate::engine::{Grant, Reserve};

/// A connection may always hold this much, and is not charged for it.
pub const UNCHARGED: usize = 4096;
/// The most that a connection can be left with after one turn with its worker's buffers.
const ONE_TURN: usize = 2 * buffers::LARGEST_SHARED;
/// A transfer has stalled if it moves less than [`LEAST_PROGRESS`] in this time.
pub const STALL_PERIOD: Duration = Duration::from_secs(1);
const LEAST_PROGRESS: usize = 32 << 10;
/// The allocator keeps freed memory for a second, in which large transfers could take as much
/// again. So it is told to give that back whenever one grows or shrinks by a step of this size.
const COLLECT_STEP: usize = 4 << 20;

/// What all of a node's connections hold.
pub struct BufferBudget {
    reserve: Arc<Reserve>,
    held: AtomicUsize,
    overdraft: Semaphore,
}

impl BufferBudget {
    pub fn new(reserve: Arc<Reserve>) -> BufferBudget {
        BufferBudget {
            reserve,
            held: AtomicUsize::new(0),
            overdraft: Semaphore::new(1),
        }
    }

    #[inline]
    fn can_add(&self, bytes: usize) -> bool {
        self.held.load(Relaxed) + bytes <= self.reserve.limit() / 2
    }

    #[inline]
    fn is_short(&self) -> bool {
        !self.can_add(0) || self.reserve.taken() + ONE_TURN > self.reserve.limit()
    }
}

/// What one connection holds.
pub struct Allowance<'a> {
    budget: &'a BufferBudget,
    held: usize,
    /// It is less than `held` while the reserve cannot pay.
    grant: Grant,
    overdraft: Option<SemaphorePermit<'a>>,
    /// Bytes sent or received since the last check for a stall.
    moved: usize,
}

impl<'a> Allowance<'a> {
    pub fn new(budget: &'a BufferBudget) -> Allowance<'a> {
        Allowance {
            budget,
            held: 0,
            grant: budget.reserve.empty_grant(),
            overdraft: None,
            moved: 0,
        }
    }

    /// How much of `wanted` the connection may put in one of its worker's buffers. That is charged
    /// only if it has to wait with it, so a request that is served at once writes nothing shared.
    #[inline]
    pub fn piece(&self, wanted: usize) -> usize {
        match self.budget.is_short() {
            true => UNCHARGED,
            false => wanted,
        }
    }

    #[inline]
    pub fn holds_any(&self) -> bool {
        self.held > 0
    }

    /// Charges for `bytes` in all before they are allocated, unless that would mean waiting.
    pub fn try_raise_to(&mut self, bytes: usize) -> bool {
        let is_allowed = bytes <= self.held
            || self.overdraft.is_some()
            || self.budget.can_add(bytes - self.held) && self.grant.resize(bytes).is_ok();
        if is_allowed {
            self.set(bytes.max(self.held));
        }
        is_allowed
    }

    /// The same, but it waits its turn for the overdraft if it must.
    pub async fn raise_to(&mut self, bytes: usize) {
        if !self.try_raise_to(bytes) {
            self.overdraft = self.budget.overdraft.acquire().await.ok();
            self.set(bytes);
        }
    }

    /// Records what the connection holds now, and passes the overdraft on if it can do without.
    #[inline]
    pub fn set(&mut self, bytes: usize) {
        let bytes = if bytes > UNCHARGED { bytes } else { 0 };
        if bytes == 0 && self.held == 0 {
            return;
        }
        (self.budget.held).fetch_add(bytes.wrapping_sub(self.held), Relaxed);
        if self.held / COLLECT_STEP != bytes / COLLECT_STEP {
            mimalloc::collect(true);
        }
        self.held = bytes;
        if self.grant.resize(bytes).is_ok() && (bytes == 0 || self.budget.can_add(0)) {
            self.overdraft = None;
        }
    }

    #[inline]
    pub fn note_moved(&mut self, bytes: usize) {
        self.moved += bytes;
    }

    /// To be called after each [`STALL_PERIOD`] of waiting for the client while holding memory.
    pub fn check_progress(&mut self) -> io::Result<()> {
        let is_in_the_way = self.overdraft.is_some() || self.budget.is_short();
        if std::mem::take(&mut self.moved) < LEAST_PROGRESS && is_in_the_way {
            tracing::debug!("closing a stalled connection, as others need its memory");
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(())
    }
}

impl Drop for Allowance<'_> {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn past_half_of_the_reserve_one_connection_goes_on_at_a_time() {
        let reserve = Reserve::new(64 * MIB);
        let budget = BufferBudget::new(reserve.clone());
        let [mut first, mut second, mut third] = [&budget; 3].map(Allowance::new);
        assert!(first.try_raise_to(20 * MIB));
        assert_eq!(reserve.taken(), 20 * MIB);
        assert!(!second.try_raise_to(20 * MIB));
        assert!(second.raise_to(20 * MIB).now_or_never().is_some());
        assert_eq!(third.piece(MIB), UNCHARGED);

        let mut waiting = pin!(third.raise_to(20 * MIB));
        assert!(waiting.as_mut().now_or_never().is_none());
        second.set(0);
        assert!(waiting.now_or_never().is_some());
        assert_eq!(reserve.taken(), 40 * MIB);
    }

    #[test]
    fn a_stalled_connection_is_closed_only_while_memory_is_short() {
        let reserve = Reserve::new(64 * MIB);
        let budget = BufferBudget::new(reserve.clone());
        let mut allowance = Allowance::new(&budget);
        allowance.set(20 * MIB);
        assert!(allowance.check_progress().is_ok());
        let _rest = reserve.take(44 * MIB).unwrap();
        allowance.note_moved(LEAST_PROGRESS);
        assert!(allowance.check_progress().is_ok());
        assert!(allowance.check_progress().is_err());
    }
}
