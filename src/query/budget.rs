//! One statement's limits on time, memory and disk.
//!
//! Whatever a statement can make large is charged here before it is allocated: its request, its
//! tree and plan, the documents that it parses, the values that it builds and keeps, and its reply.
//! A charge is an addition on the statement's own thread. The node's [`Reserve`] is only asked when
//! the total passes what has been granted so far.

use std::cell::{Cell, RefCell};
use std::cmp::Ordering;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::error::{Code, Error, Result};
use crate::engine::{Exhausted, Grant, Reserve, Scratch, ScratchError, ScratchFile};

/// A thread that runs statements needs this much stack for the deepest that is allowed.
pub const STACK_SIZE: usize = 64 << 20;
/// How much work is done between two looks at the clock. A row or an operator is one unit.
const WORK_PER_CHECK: usize = 1024;
const BYTES_PER_UNIT: usize = 64;
/// A grant is rounded up to a multiple of this.
const GRANT_STEP: usize = 32 << 10;
/// The allocator keeps freed memory for a while. It is told to return it each time a statement has
/// taken or given back this much, or the process would hold far more than has been granted.
const COLLECTED_EVERY: usize = 2 << 20;
/// An unused part of a grant is kept for this long, as the next row may well need it.
const SURPLUS_KEPT_FOR: Duration = Duration::from_millis(100);
/// Sorting this many items takes a few milliseconds.
const SORTED_AT_ONCE: usize = 1 << 14;
/// What a sort or a grouping may hold however full the reserve is. The statement is then still a
/// small one, which has a part of the reserve kept for it.
const LEAST_WORKING_MEMORY: usize = 256 << 10;

#[derive(Debug)]
pub struct Budget {
    work_left: Cell<usize>,
    charged: Cell<usize>,
    /// How far `charged` can rise without asking the reserve.
    granted: Cell<usize>,
    large_input: usize,
    /// `None` if it can have no more work or memory than it started with.
    supply: Option<RefCell<Supply>>,
}

#[derive(Debug)]
struct Supply {
    grant: Grant,
    /// `None` if there is no disk to spill to.
    scratch: Option<Arc<Scratch>>,
    last_growth: Instant,
    granted_when_collected: usize,
    /// The longest document or request body that the statement has met.
    largest_input: usize,
    started: Instant,
    timeout: Duration,
    cancelled: Arc<AtomicBool>,
}

impl Supply {
    fn collect_freed_memory(&mut self, granted: usize) {
        mimalloc::collect(true);
        self.granted_when_collected = granted;
    }
}

impl Budget {
    /// It has no time limit until [`Budget::start_clock`].
    pub fn new(reserve: &Arc<Reserve>) -> Budget {
        let mut budget = Budget::fixed(0, 0);
        budget.large_input = reserve.limit() / 16;
        budget.supply = Some(RefCell::new(Supply {
            grant: reserve.empty_grant(),
            scratch: None,
            last_growth: Instant::now(),
            granted_when_collected: 0,
            largest_input: 0,
            started: Instant::now(),
            timeout: Duration::MAX,
            cancelled: Arc::default(),
        }));
        budget
    }

    /// One that depends on nothing outside, so the same work always fits or always fails.
    pub fn fixed(work: usize, memory: usize) -> Budget {
        Budget {
            work_left: work.into(),
            charged: 0.into(),
            granted: memory.into(),
            large_input: usize::MAX,
            supply: None,
        }
    }

    /// For input that is known to be short, or that is not read by a server.
    pub fn unlimited() -> Budget {
        Budget::fixed(usize::MAX, usize::MAX)
    }

    pub fn start_clock(&self, timeout: Duration, cancelled: Arc<AtomicBool>) {
        if let Some(supply) = &self.supply {
            let supply = &mut *supply.borrow_mut();
            (supply.started, supply.timeout) = (Instant::now(), timeout);
            supply.cancelled = cancelled;
            self.work_left.set(0);
        }
    }

    pub fn spill_to(&self, scratch: Option<&Arc<Scratch>>) {
        if let Some(supply) = &self.supply {
            supply.borrow_mut().scratch = scratch.cloned();
        }
    }

    pub fn can_spill(&self) -> bool {
        (self.supply.as_ref()).is_some_and(|supply| supply.borrow().scratch.is_some())
    }

    /// Whether a sort or a grouping that holds this many bytes should now move them to the disk.
    #[inline]
    pub fn should_spill(&self, held: usize) -> bool {
        held > LEAST_WORKING_MEMORY && self.can_spill() && held > self.working_memory()
    }

    /// What one sort or grouping may hold: a quarter of the reserve, and less as others fill it, so
    /// that together they stop at five eighths and leave room for what cannot spill.
    pub fn working_memory(&self) -> usize {
        self.supply.as_ref().map_or(usize::MAX, |supply| {
            let supply = supply.borrow();
            let reserve = supply.grant.reserve();
            let unused = self.granted.get() - self.charged.get();
            let in_use = reserve.taken().saturating_sub(unused);
            let free = (reserve.limit() / 8 * 5).saturating_sub(in_use);
            free.min(reserve.limit() / 4).max(LEAST_WORKING_MEMORY)
        })
    }

    /// Only if it [can spill](Budget::can_spill).
    pub fn scratch_file(&self) -> Result<ScratchFile> {
        let scratch = (self.supply.as_ref()).and_then(|supply| supply.borrow().scratch.clone());
        Ok(scratch.expect("it can spill").create()?)
    }

    /// Until the time limit.
    pub fn time_left(&self) -> Duration {
        self.supply.as_ref().map_or(Duration::MAX, |supply| {
            let supply = supply.borrow();
            supply.timeout.saturating_sub(supply.started.elapsed())
        })
    }

    #[inline]
    pub fn work(&self, units: usize) -> Result<()> {
        match self.work_left.get().checked_sub(units) {
            Some(left) => self.work_left.set(left),
            None => self.renew_work()?,
        }
        Ok(())
    }

    /// Counts the work of going through this many bytes.
    #[inline]
    pub fn work_on(&self, bytes: usize) -> Result<()> {
        self.work(bytes / BYTES_PER_UNIT)
    }

    /// Looks at the clock now, for a step whose cost is hard to tell.
    pub fn check_clock(&self) -> Result<()> {
        self.work(WORK_PER_CHECK + 1)
    }

    #[cold]
    fn renew_work(&self) -> Result<()> {
        let Some(supply) = &self.supply else {
            return Err(Error::evaluation("too much work"));
        };
        let (supply, now) = (&mut *supply.borrow_mut(), Instant::now());
        if supply.cancelled.load(Relaxed) {
            return Err(Error::cancelled());
        }
        if now - supply.started > supply.timeout {
            let message = format!("Timeout {:?} exceeded", supply.timeout);
            return Err(Error::new(Code::Timeout, message));
        }
        if now - supply.last_growth > SURPLUS_KEPT_FOR {
            self.shrink(supply);
        }
        self.work_left.set(WORK_PER_CHECK);
        Ok(())
    }

    /// Gives back what has been granted and is not in use, if that is much.
    pub fn return_surplus(&self) {
        if let Some(supply) = &self.supply {
            self.shrink(&mut supply.borrow_mut());
        }
    }

    fn shrink(&self, supply: &mut Supply) {
        let needed = self.charged.get().next_multiple_of(GRANT_STEP);
        if self.granted.get() > needed + COLLECTED_EVERY {
            supply.collect_freed_memory(needed);
            drop(
                supply
                    .grant
                    .split_off(self.granted.replace(needed) - needed),
            );
        }
    }

    /// A stable sort that can be interrupted. It sorts short runs and then merges pairs of them,
    /// which the standard sort does in linear time.
    pub fn sort<T>(&self, items: &mut [T], compare: impl Fn(&T, &T) -> Ordering) -> Result<()> {
        self.make_room(size_of_val(items))?;
        let mut run_len = SORTED_AT_ONCE;
        loop {
            for run in items.chunks_mut(run_len) {
                self.work(run.len())?;
                run.sort_by(&compare);
            }
            if run_len >= items.len() {
                return Ok(());
            }
            run_len *= 2;
        }
    }

    /// Makes sure of `bytes` beyond what is charged, for something that will itself be charged or
    /// dropped before anything else is.
    #[inline]
    pub fn make_room(&self, bytes: usize) -> Result<()> {
        match self.charged.get().saturating_add(bytes) {
            needed if needed > self.granted.get() => self.grow(needed),
            _ => Ok(()),
        }
    }

    /// Lasts until [`Budget::release`] or the end of the statement. An [`Account`] releases itself.
    #[inline]
    pub fn charge(&self, bytes: usize) -> Result<()> {
        self.make_room(bytes)?;
        self.charged.set(self.charged.get() + bytes);
        Ok(())
    }

    #[inline]
    pub fn release(&self, bytes: usize) {
        self.charged.set(self.charged.get() - bytes);
    }

    #[inline]
    pub fn account(&self) -> Account<'_> {
        let budget = self;
        Account { budget, bytes: 0 }
    }

    /// Runs `make`, and gathers what it leaves charged into an account.
    pub fn charged_during<T>(&self, make: impl FnOnce() -> Result<T>) -> Result<(T, Account<'_>)> {
        let before = self.charged.get();
        let made = make()?;
        let (budget, bytes) = (self, self.charged.get() - before);
        Ok((made, Account { budget, bytes }))
    }

    /// Whether a document of this length might not fit once it is parsed.
    #[inline]
    pub fn is_large_input(&self, len: usize) -> bool {
        len > self.large_input
    }

    /// To be called before charging for a document or a request's body of this length.
    pub fn note_input(&self, len: usize) {
        if let Some(supply) = &self.supply {
            let supply = &mut *supply.borrow_mut();
            supply.largest_input = supply.largest_input.max(len);
        }
    }

    /// Pays for a piece of the reply, which may outlive the statement.
    pub fn hand_over(&self, bytes: usize) -> Result<Grant> {
        self.make_room(bytes)?;
        let supply = self.supply.as_ref().expect("only a request has a reply");
        self.granted.set(self.granted.get() - bytes);
        Ok(supply.borrow_mut().grant.split_off(bytes))
    }

    #[cold]
    fn grow(&self, needed: usize) -> Result<()> {
        let Some(supply) = &self.supply else {
            return Err(Error::evaluation("too much memory"));
        };
        let supply = &mut *supply.borrow_mut();
        let granted = needed
            .checked_next_multiple_of(GRANT_STEP)
            .unwrap_or(needed);
        (supply.grant).grow_for_statement(granted, supply.largest_input)?;
        self.granted.set(granted);
        if granted >= supply.granted_when_collected + COLLECTED_EVERY {
            supply.collect_freed_memory(granted);
        }
        supply.last_growth = Instant::now();
        Ok(())
    }
}

impl Drop for Budget {
    fn drop(&mut self) {
        if self.supply.is_some() && self.granted.get() >= COLLECTED_EVERY {
            mimalloc::collect(true);
        }
    }
}

impl From<Exhausted> for Error {
    fn from(exhausted: Exhausted) -> Error {
        let message = format!("Request has exceeded memory quota: {exhausted}");
        Error::new(Code::MemoryLimit, message)
    }
}

impl From<ScratchError> for Error {
    fn from(error: ScratchError) -> Error {
        match error {
            ScratchError::Full(_) => {
                let message = format!("Request has exceeded memory and disk quota: {error}");
                Error::new(Code::MemoryLimit, message)
            }
            ScratchError::Failed(_) => Error::new(Code::Internal, error.to_string()),
        }
    }
}

/// What one owner has charged. It is released when this is dropped.
pub struct Account<'b> {
    budget: &'b Budget,
    bytes: usize,
}

impl<'b> Account<'b> {
    #[inline]
    pub fn budget(&self) -> &'b Budget {
        self.budget
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn charge(&mut self, bytes: usize) -> Result<()> {
        self.budget.charge(bytes).map(|()| self.bytes += bytes)
    }

    #[inline]
    pub fn release(&mut self, bytes: usize) {
        self.bytes -= bytes;
        self.budget.release(bytes);
    }

    /// Releases all but `bytes`.
    #[inline]
    pub fn shrink_to(&mut self, bytes: usize) {
        self.release(self.bytes.saturating_sub(bytes));
    }

    #[inline]
    pub fn absorb(&mut self, other: Account<'b>) {
        self.bytes += other.bytes;
        other.keep();
    }

    /// Leaves it charged until the statement ends.
    #[inline]
    pub fn keep(self) {
        std::mem::forget(self);
    }

    /// Adds to a list whose capacity this account pays for.
    #[inline]
    pub fn push<T>(&mut self, list: &mut Vec<T>, item: T) -> Result<()> {
        self.reserve(list, 1).map(|()| list.push(item))
    }

    /// Makes room for `more` items in a list whose capacity this account pays for.
    #[inline]
    pub fn reserve<T>(&mut self, list: &mut Vec<T>, more: usize) -> Result<()> {
        let (needed, old) = (list.len() + more, list.capacity());
        if needed > old {
            let capacity = needed.max(old + old / 2 + 1);
            // The old block and the new exist together while the items move.
            self.charge(capacity * size_of::<T>())?;
            list.reserve_exact(capacity - list.len());
            self.release(old * size_of::<T>());
        }
        Ok(())
    }
}

impl Drop for Account<'_> {
    #[inline]
    fn drop(&mut self) {
        self.budget.release(self.bytes);
    }
}

/// What an entry of a hash table costs at the worst moment, when the table has just doubled and
/// the old one is not yet freed.
pub const fn table_entry<T>() -> usize {
    (size_of::<T>() + 1) * 7 / 2
}
