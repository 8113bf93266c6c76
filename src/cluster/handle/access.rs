//! Whom a handle or a database works for, and the checks of that one's rights.

use super::database::Database;
use super::state::Handle;
use crate::engine::{self, Stat};
use crate::model::Refusal;
use crate::model::access::{Actor, Right};

impl Database {
    /// The same data, as far as `actor` may see it. Its handles work for that one too.
    pub fn seen_by(&self, actor: Actor) -> Database {
        let (engine, cluster) = (self.engine.clone(), self.cluster.clone());
        Database {
            engine,
            cluster,
            actor,
        }
    }

    /// With no keyspace, it is enough to have the right somewhere.
    pub fn require(&self, right: Right, keyspace: Option<&str>) -> Result<(), Refusal> {
        if self.actor.rights_in(keyspace).has(right) {
            return Ok(());
        }
        engine::Handle::new(self.engine.clone()).note(Stat::AccessDenied);
        Err(Refusal::Forbidden(right))
    }
}

impl Handle {
    pub fn actor(&self) -> &Actor {
        &self.actor
    }

    pub fn act_for(&mut self, actor: Actor) {
        if let Some(routing) = &mut self.routing {
            routing.users_seen = actor.users_seen;
        }
        self.actor = actor;
        self.review_rights();
    }

    /// Must follow each move to another keyspace.
    pub(super) fn review_rights(&mut self) {
        self.rights = self.actor.rights_in(Some(self.bucket_name()));
        self.rights_are_for = None;
    }

    /// Whether its actor has the right in the keyspace that it is in.
    #[inline(always)]
    pub fn allows(&self, right: Right) -> bool {
        self.rights.has(right)
    }

    /// As [`Handle::allows`], and counts a refusal.
    pub fn require(&self, right: Right) -> Result<(), Refusal> {
        (self.allows(right).then_some(())).ok_or_else(|| self.deny(right))
    }

    #[cold]
    pub fn deny(&self, right: Right) -> Refusal {
        self.note(Stat::AccessDenied);
        Refusal::Forbidden(right)
    }

    /// All the buckets, as far as its actor may see them.
    pub fn database(&self) -> Database {
        Database {
            engine: self.local.shared_engine(),
            cluster: self.member().cloned(),
            actor: self.actor.clone(),
        }
    }
}
