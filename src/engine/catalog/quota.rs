//! A limit on the bytes of a bucket's keys and values. Each of its collections has the same limit,
//! and they share one count.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use crossbeam_utils::CachePadded;

const NONE: u64 = u64::MAX;

pub struct Quota {
    limit: AtomicU64,
    /// A keyspace counts in it only while it has a limit, since every writer shares it.
    used: OnceLock<Arc<CachePadded<AtomicU64>>>,
    /// How many writes it has refused since the start.
    pub refusals: CachePadded<AtomicU64>,
}

impl Default for Quota {
    fn default() -> Quota {
        Quota {
            limit: NONE.into(),
            used: Default::default(),
            refusals: Default::default(),
        }
    }
}

impl Quota {
    #[inline]
    pub fn limit(&self) -> Option<u64> {
        Some(self.limit.load(Relaxed)).filter(|&limit| limit != NONE)
    }

    fn used(&self) -> &Arc<CachePadded<AtomicU64>> {
        self.used.get_or_init(Arc::default)
    }

    /// Must come before it has a limit.
    pub fn share_with(&self, other: &Quota) {
        self.used.get_or_init(|| other.used().clone());
    }

    /// `held` is what this keyspace holds. Every partition must be locked.
    pub fn set(&self, limit: Option<u64>, held: usize) {
        self.note(held, 0);
        self.limit.store(limit.unwrap_or(NONE), Relaxed);
        self.note(0, held);
    }

    /// Whether an item may go from `old` bytes to `new`. It may always shrink. A refusal is counted.
    #[inline]
    pub fn admits(&self, old: usize, new: usize) -> bool {
        let fits = |limit| self.used().load(Relaxed) + (new - old) as u64 <= limit;
        let is_admitted = new <= old || self.limit().is_none_or(fits);
        if !is_admitted {
            self.refusals.fetch_add(1, Relaxed);
        }
        is_admitted
    }

    #[inline]
    pub fn note(&self, old: usize, new: usize) {
        if old != new && self.limit().is_some() {
            (self.used()).fetch_add((new as u64).wrapping_sub(old as u64), Relaxed);
        }
    }
}
