//! The locks that clients hold on a partition's items.
//!
//! Locking gives an item a fresh CAS, and the lock is kept under that CAS. So a write, which
//! changes the CAS, ends the lock without knowing of it.

use std::collections::HashMap;

#[derive(Default)]
pub struct Locks {
    /// No lock lasts beyond this Unix time, which spares most reads the search.
    last_end: u32,
    /// The Unix time at which each ends.
    #[allow(clippy::box_collection, reason = "most partitions never have one")]
    ends: Option<Box<HashMap<u64, u32>>>,
}

impl Locks {
    #[inline]
    pub fn holds(&self, cas: u64, now: u32) -> bool {
        self.last_end > now && self.end_of(cas).is_some_and(|end| end > now)
    }

    #[cold]
    fn end_of(&self, cas: u64) -> Option<u32> {
        self.ends.as_ref()?.get(&cas).copied()
    }

    pub fn add(&mut self, cas: u64, end: u32, now: u32) {
        self.last_end = self.last_end.max(end);
        let ends = self.ends.get_or_insert_default();
        if ends.len() == ends.capacity() {
            ends.retain(|_, end| *end > now);
            ends.shrink_to(2 * ends.len());
        }
        ends.insert(cas, end);
    }

    pub fn remove(&mut self, cas: u64) {
        if let Some(ends) = &mut self.ends {
            ends.remove(&cas);
        }
    }
}
