//! The memory limit. What is in use always equals the sum of the partitions' footprints, plus
//! the reservations of writes in progress.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::storage::memory::allow_huge_pages;

/// Huge pages start once this much is in use, if the limit leaves room for their rounding.
const HUGE_PAGES_FROM: usize = 8 << 20;
const HUGE_PAGES_MIN_LIMIT: usize = 256 << 20;

/// Aligned so that its changes do not push read-only neighbours out of other cores' caches.
#[repr(align(64))]
pub struct Memory {
    used: AtomicUsize,
    limit: usize,
    /// What the last reservation asked for, if it was refused.
    refused: AtomicUsize,
}

impl Memory {
    pub fn new(limit: usize) -> Memory {
        Memory {
            used: AtomicUsize::new(0),
            limit,
            refused: AtomicUsize::new(0),
        }
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.used() + bytes <= self.limit
    }

    /// Whether the last write that needed memory was refused, and would be again. With an eighth
    /// of the memory free, the fault lies with that write.
    pub fn is_full(&self) -> bool {
        !self.has_room_for(self.refused.load(Relaxed).min(self.limit / 8))
    }

    /// Takes `bytes` if they fit. Nothing always fits.
    #[inline]
    pub fn reserve(&self, bytes: usize) -> bool {
        if bytes == 0 {
            return true;
        }
        let add = |used| Some(used + bytes).filter(|&total| total <= self.limit);
        let Ok(before) = self.used.fetch_update(Relaxed, Relaxed, add) else {
            self.refused.store(bytes, Relaxed);
            return false;
        };
        self.refused.store(0, Relaxed);
        self.note_change(before, before + bytes);
        true
    }

    /// Records that something which was charged `charged` bytes now takes `actual`.
    #[inline]
    pub fn adjust(&self, charged: usize, actual: usize) {
        if charged != actual {
            let before = self.used.fetch_add(actual.wrapping_sub(charged), Relaxed);
            self.note_change(before, before + actual - charged);
        }
    }

    #[inline]
    fn note_change(&self, before: usize, after: usize) {
        if (before..after).contains(&HUGE_PAGES_FROM) && self.limit >= HUGE_PAGES_MIN_LIMIT {
            allow_huge_pages(true);
        }
    }
}
