//! What a node has heard of changes to the users, and whether it heard in time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::model::access::Users;

pub(super) struct KnownUsers {
    /// From its time as a single node. They stand until it has a catalog.
    pub own: Arc<Users>,
    /// How often the catalog's users have changed since the start.
    changes: AtomicU64,
    /// The last of those changes that it heard of only after its lease had ended.
    last_missed: AtomicU64,
}

impl KnownUsers {
    pub fn new(own: Users) -> KnownUsers {
        KnownUsers {
            own: own.into(),
            changes: 0.into(),
            last_missed: 0.into(),
        }
    }

    #[inline]
    pub fn changes(&self) -> u64 {
        self.changes.load(Relaxed)
    }

    /// Whether it has missed a change later than the first `seen`.
    pub fn has_missed_since(&self, seen: u64) -> bool {
        seen < self.last_missed.load(Relaxed)
    }

    pub fn note_change(&self, had_lease: bool) {
        let change = self.changes.fetch_add(1, Relaxed) + 1;
        if !had_lease {
            self.last_missed.store(change, Relaxed);
        }
    }
}
