//! State that every write changes, kept once for each worker so that they share no cache line.

use std::cell::Cell;

use crossbeam_utils::CachePadded;

/// Further workers double up.
pub const STRIPES: usize = 8;

thread_local! {
    static CURRENT: Cell<usize> = const { Cell::new(0) };
}

/// This thread's stripe. Any is correct: a thread that has not chosen one has the first.
#[inline]
pub fn current() -> usize {
    CURRENT.get() % STRIPES
}

pub fn on_stripe<T>(stripe: usize, work: impl FnOnce() -> T) -> T {
    let before = CURRENT.replace(stripe);
    let outcome = work();
    CURRENT.set(before);
    outcome
}

#[derive(Default)]
pub struct Striped<T>([CachePadded<T>; STRIPES]);

impl<T> Striped<T> {
    pub fn new(mut make: impl FnMut() -> T) -> Striped<T> {
        Striped(std::array::from_fn(|_| make().into()))
    }

    #[inline]
    pub fn mine(&self) -> &T {
        &self.0[current()]
    }

    #[inline]
    pub fn all(&self) -> [&T; STRIPES] {
        self.0.each_ref().map(|stripe| &**stripe)
    }
}

impl<T> std::ops::Index<usize> for Striped<T> {
    type Output = T;

    #[inline]
    fn index(&self, stripe: usize) -> &T {
        &self.0[stripe]
    }
}
