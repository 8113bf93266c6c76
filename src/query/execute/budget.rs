//! A statement's limits on time and memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::query::{Code, Error, Result};

/// How much work is done between two looks at the clock. A row or a loop's turn is one unit.
const WORK_PER_CHECK: usize = 1024;
const BYTES_PER_UNIT: usize = 64;
const RESERVATION_STEP: usize = 256 << 10;

/// What all running statements have reserved.
static RESERVED: AtomicUsize = AtomicUsize::new(0);

pub struct Budget {
    work_left: usize,
    /// `None` if no more work is allowed than it started with.
    watch: Option<Watch>,
    /// What it holds until the operator that took it is done, and what it holds to the end.
    held: usize,
    kept: usize,
    reserved: usize,
    /// For all statements together.
    memory_limit: usize,
}

struct Watch {
    start: Instant,
    timeout: Duration,
    cancelled: Arc<AtomicBool>,
}

impl Budget {
    pub fn new(timeout: Duration, cancelled: Arc<AtomicBool>, memory_limit: usize) -> Budget {
        let mut budget = Budget::fixed(0, memory_limit);
        (budget.watch, budget.reserved) = (
            Some(Watch {
                start: Instant::now(),
                timeout,
                cancelled,
            }),
            0,
        );
        budget
    }

    /// One that depends on nothing outside, so the same work always fits or always fails.
    pub fn fixed(work: usize, memory: usize) -> Budget {
        Budget {
            work_left: work,
            watch: None,
            held: 0,
            kept: 0,
            reserved: memory,
            memory_limit: memory,
        }
    }

    #[inline]
    pub fn work(&mut self, units: usize) -> Result<()> {
        match self.work_left.checked_sub(units) {
            Some(left) => self.work_left = left,
            None => self.check()?,
        }
        Ok(())
    }

    /// Counts the work of going through something of this weight.
    #[inline]
    pub fn work_on(&mut self, weight: usize) -> Result<()> {
        self.work(weight / BYTES_PER_UNIT)
    }

    #[cold]
    pub fn check(&mut self) -> Result<()> {
        let Some(Watch {
            start,
            timeout,
            cancelled,
        }) = &self.watch
        else {
            return Err(Error::evaluation("too much work"));
        };
        if cancelled.load(Relaxed) {
            return Err(Error::new(Code::Internal, "the statement was cancelled"));
        }
        if start.elapsed() > *timeout {
            return Err(Error::new(
                Code::Timeout,
                format!("Timeout {timeout:?} exceeded"),
            ));
        }
        self.work_left = WORK_PER_CHECK;
        Ok(())
    }

    #[inline]
    pub fn charge(&mut self, bytes: usize) -> Result<()> {
        self.held += bytes;
        if self.held + self.kept > self.reserved {
            self.reserve()
        } else {
            Ok(())
        }
    }

    /// Like [`Budget::charge`], but never released.
    pub fn keep(&mut self, bytes: usize) -> Result<()> {
        self.kept += bytes;
        self.charge(0)
    }

    pub fn release(&mut self, bytes: usize) {
        self.held = self.held.saturating_sub(bytes);
    }

    #[cold]
    fn reserve(&mut self) -> Result<()> {
        let more = (self.held + self.kept - self.reserved).next_multiple_of(RESERVATION_STEP);
        let add = |total| Some(total + more).filter(|&total| total <= self.memory_limit);
        if self.watch.is_none() || RESERVED.fetch_update(Relaxed, Relaxed, add).is_err() {
            let limit = self.memory_limit >> 20;
            let message =
                format!("Request has exceeded memory quota: running statements share {limit} MiB");
            return Err(Error::new(Code::MemoryLimit, message));
        }
        self.reserved += more;
        Ok(())
    }
}

impl Drop for Budget {
    fn drop(&mut self) {
        if self.watch.is_some() {
            RESERVED.fetch_sub(self.reserved, Relaxed);
        }
    }
}

/// What one operator has charged, so that it can release just that when it is done.
#[derive(Default)]
pub struct Account(usize);

impl Account {
    #[inline]
    pub fn charge(&mut self, budget: &mut Budget, bytes: usize) -> Result<()> {
        self.0 += bytes;
        budget.charge(bytes)
    }

    pub fn close(&mut self, budget: &mut Budget) {
        budget.release(std::mem::take(&mut self.0));
    }
}
