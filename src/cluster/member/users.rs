//! The users, as a node of a cluster knows them.

use std::sync::Arc;

use super::state::Member;
use crate::model::access::Users;
use crate::model::{Outage, Refusal};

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
        self.known_users.changes()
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
        match self.known_users.has_missed_since(users_seen) {
            true => Err(Refusal::Unavailable(Outage::Catalog)),
            false => Ok(()),
        }
    }
}
