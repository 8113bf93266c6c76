//! The memory limit. What is in use always equals the sum of the partitions' footprints, plus
//! the reservations of writes in progress.
//!
//! Each worker draws on a credit of its own. Credits are called in before anything is refused, so
//! only a race can move the limit, and only by one credit.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

use crate::storage::memory::allow_huge_pages;
use crate::storage::stripes::Striped;

/// Huge pages start once this much is in use, if the limit leaves room for their rounding.
const HUGE_PAGES_FROM: usize = 8 << 20;
const HUGE_PAGES_MIN_LIMIT: usize = 256 << 20;
/// How much credit a worker takes at a time.
const CREDIT: usize = 64 << 10;

pub struct Memory {
    /// In use, or held as credit. While it is past the limit, nobody has credit.
    taken: CachePadded<AtomicUsize>,
    credits: Striped<AtomicUsize>,
    limit: usize,
    /// What the last reservation asked for, if it was refused.
    refused: AtomicUsize,
}

impl Memory {
    pub fn new(limit: usize) -> Memory {
        Memory {
            taken: Default::default(),
            credits: Striped::default(),
            limit,
            refused: AtomicUsize::new(0),
        }
    }

    pub fn used(&self) -> usize {
        let credit = self.credits.all().map(|credit| credit.load(Relaxed));
        self.taken.load(Relaxed).saturating_sub(credit.iter().sum())
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    #[inline]
    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.taken.load(Relaxed) + bytes <= self.limit || self.used() + bytes <= self.limit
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
        let fits = self.take(bytes);
        let refused = if fits { 0 } else { bytes };
        if self.refused.load(Relaxed) != refused {
            self.refused.store(refused, Relaxed);
        }
        fits
    }

    /// Records that something which was charged `charged` bytes now takes `actual`.
    #[inline]
    pub fn adjust(&self, charged: usize, actual: usize) {
        if actual < charged {
            self.give_back(charged - actual);
        } else if actual > charged && !self.take(actual - charged) {
            self.taken.fetch_add(actual - charged, Relaxed);
        }
    }

    #[inline]
    fn take(&self, bytes: usize) -> bool {
        let spend = |credit: usize| credit.checked_sub(bytes);
        let spent = self.credits.mine().fetch_update(Relaxed, Relaxed, spend);
        spent.is_ok() || self.take_beyond_credit(bytes)
    }

    #[cold]
    fn take_beyond_credit(&self, bytes: usize) -> bool {
        if self.take_from_total(bytes + CREDIT) {
            self.give_back(CREDIT);
            return true;
        }
        self.take_from_total(bytes) || {
            (self.credits.all().iter()).for_each(|credit| self.call_in(credit));
            self.take_from_total(bytes)
        }
    }

    fn take_from_total(&self, bytes: usize) -> bool {
        let add = |taken| Some(taken + bytes).filter(|&total| total <= self.limit);
        let Ok(before) = self.taken.fetch_update(Relaxed, Relaxed, add) else {
            return false;
        };
        if (before..before + bytes).contains(&HUGE_PAGES_FROM) && self.limit >= HUGE_PAGES_MIN_LIMIT
        {
            allow_huge_pages(true);
        }
        true
    }

    #[inline]
    fn give_back(&self, bytes: usize) {
        let credit = self.credits.mine();
        let held = credit.fetch_add(bytes, Relaxed) + bytes;
        if held > 2 * CREDIT || self.taken.load(Relaxed) > self.limit {
            self.call_in(credit);
        }
    }

    fn call_in(&self, credit: &AtomicUsize) {
        if credit.load(Relaxed) > 0 {
            self.taken.fetch_sub(credit.swap(0, Relaxed), Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::stripes::{STRIPES, on_stripe};

    #[test]
    fn credits_do_not_change_what_fits() {
        const LIMIT: usize = 5 * CREDIT;
        let mut random = fastrand::Rng::with_seed(1);
        let (memory, mut used) = (Memory::new(LIMIT), 0);
        for _ in 0..20_000 {
            let bytes = random.usize(1..CREDIT / 2);
            on_stripe(random.usize(..STRIPES), || match random.u8(..8) {
                0 => {
                    memory.adjust(0, bytes);
                    used += bytes;
                }
                1..4 => {
                    memory.adjust(bytes.min(used), 0);
                    used -= bytes.min(used);
                }
                _ => {
                    let fits = used + bytes <= LIMIT;
                    assert_eq!(memory.has_room_for(bytes), fits);
                    assert_eq!(memory.reserve(bytes), fits);
                    used += if fits { bytes } else { 0 };
                }
            });
            assert_eq!(memory.used(), used);
        }
    }
}
