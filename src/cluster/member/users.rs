//! The users, as a node of a cluster knows them.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::state::Member;
use crate::model::access::Users;
use crate::model::{Outage, Refusal};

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

    pub fn note_change(&self, had_lease: bool) {
        let change = self.changes.fetch_add(1, Relaxed) + 1;
        if !had_lease {
            self.last_missed.store(change, Relaxed);
        }
    }
}

impl Member {
    /// They are at least as new as an earlier [`Member::user_changes`] says.
    pub fn users(&self) -> Arc<Users> {
        match self.catalog.borrow() {
            catalog if catalog.is_formed() => catalog.users.clone(),
            _ => self.known_users.own.clone(),
        }
    }

    #[inline]
    pub fn user_changes(&self) -> u64 {
        self.known_users.changes.load(Relaxed)
    }

    /// As [`Member::await_lease`], for a request that was admitted after `users_seen` changes.
    ///
    /// A node with no lease admits by users that may be out of date, or by none if it is joining.
    /// Such a request must not go on once the node knows better.
    pub async fn await_lease_for(&self, users_seen: u64) -> Result<(), Refusal> {
        self.await_lease().await?;
        self.check_admission(users_seen)
    }

    /// For a node that has its lease.
    pub fn check_admission(&self, users_seen: u64) -> Result<(), Refusal> {
        match users_seen < self.known_users.last_missed.load(Relaxed) {
            true => Err(Refusal::Unavailable(Outage::Catalog)),
            false => Ok(()),
        }
    }
}
