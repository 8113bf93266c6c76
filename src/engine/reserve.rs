//! The memory for work in progress, which lies beside the `-m` that bounds what is stored.
//!
//! Connections, requests and queries all draw on it. Each takes a [`Grant`] before it allocates,
//! so an input that would need too much is refused before any of that memory is used. Connections
//! may use all of it. Statements must leave a part, so that no query can stop the data port.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;

/// Enough to scan a bucket and send rows.
const SMALL_STATEMENT: usize = 1 << 20;

#[derive(Debug)]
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
#[derive(Debug)]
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

    #[inline]
    pub fn reserve(&self) -> &Reserve {
        &self.reserve
    }

    /// Shrinking always succeeds. A refusal leaves the grant as it was.
    pub fn resize(&mut self, bytes: usize) -> Result<(), Exhausted> {
        self.resize_leaving(bytes, 0)
    }

    /// Large statements must leave a quarter of the reserve free. Small ones may use half of that
    /// quarter, so that they still run beside large ones. A statement that is nearly alone with a
    /// large document or request, of `largest_input` bytes, may need three copies of it, and has
    /// almost everything.
    pub fn grow_for_statement(
        &mut self,
        bytes: usize,
        largest_input: usize,
    ) -> Result<(), Exhausted> {
        let limit = self.reserve.limit;
        let is_alone = self.reserve.taken() - self.bytes <= limit / 16;
        let left_free = if is_alone && largest_input >= limit / 8 {
            limit / 64
        } else if bytes <= SMALL_STATEMENT {
            limit / 8
        } else {
            limit / 4
        };
        self.resize_leaving(bytes, left_free)
    }

    /// Moves `bytes` of this grant to a new one.
    pub fn split_off(&mut self, bytes: usize) -> Grant {
        self.bytes = self.bytes.checked_sub(bytes).expect("it has that much");
        let reserve = self.reserve.clone();
        Grant { reserve, bytes }
    }

    fn resize_leaving(&mut self, bytes: usize, left_free: usize) -> Result<(), Exhausted> {
        let Reserve { limit, taken } = &*self.reserve;
        let resized = |total: usize| {
            let total = (total - self.bytes).checked_add(bytes)?;
            (bytes <= self.bytes || total <= limit - left_free).then_some(total)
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

/// Bytes to send, whose `grants` go back to the reserve once they have been sent.
pub fn paid_for(text: Vec<u8>, grants: Vec<Grant>) -> Bytes {
    struct Paid {
        text: Vec<u8>,
        _grants: Vec<Grant>,
    }
    impl AsRef<[u8]> for Paid {
        fn as_ref(&self) -> &[u8] {
            &self.text
        }
    }
    Bytes::from_owner(Paid {
        text,
        _grants: grants,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn statements_leave_a_part_to_smaller_ones_and_to_connections() {
        let reserve = Reserve::new(64 * MIB);
        let mut large = reserve.empty_grant();
        assert!(large.grow_for_statement(48 * MIB + 1, 0).is_err());
        large.grow_for_statement(48 * MIB, 0).unwrap();
        let start_small = || {
            let mut grant = reserve.empty_grant();
            grant.grow_for_statement(MIB, 0).ok().map(|()| grant)
        };
        let small = Vec::from_iter(std::iter::from_fn(start_small));
        assert_eq!(small.len(), 8);
        let connection = reserve.take(8 * MIB).unwrap();
        assert!(reserve.take(1).is_err());
        drop((large.split_off(MIB), large, small, connection));
        assert_eq!(reserve.taken(), 0);
    }

    #[test]
    fn a_statement_with_a_large_document_has_more_only_when_alone() {
        let reserve = Reserve::new(64 * MIB);
        let (mut statement, other) = (reserve.empty_grant(), reserve.take(5 * MIB).unwrap());
        assert!(statement.grow_for_statement(50 * MIB, 20 * MIB).is_err());
        drop(other);
        statement.grow_for_statement(62 * MIB, 20 * MIB).unwrap();
    }
}
