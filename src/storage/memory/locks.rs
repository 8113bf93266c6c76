//! The locks that clients hold on a partition's items.
//!
//! Locking gives an item a fresh CAS, and the lock is kept under that CAS. So a write, which
//! changes the CAS, ends the lock without knowing of it.

use std::collections::HashMap;

#[derive(Default)]
pub struct Locks {
    /// The Unix time at which each ends.
    until: HashMap<u64, u32>,
}

impl Locks {
    pub fn holds(&self, cas: u64, now: u32) -> bool {
        self.until.get(&cas).is_some_and(|&until| until > now)
    }

    pub fn add(&mut self, cas: u64, until: u32, now: u32) {
        if self.until.len() == self.until.capacity() {
            self.until.retain(|_, until| *until > now);
            self.until.shrink_to(2 * self.until.len());
        }
        self.until.insert(cas, until);
    }

    pub fn remove(&mut self, cas: u64) {
        self.until.remove(&cas);
    }
}
