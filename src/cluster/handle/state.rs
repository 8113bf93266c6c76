//! One client's way into one bucket, and how it waits.

use std::sync::Arc;

use super::database::Database;
use super::routing::{Mode, Routing};
use super::window::Chosen;
use crate::cluster::catalog::BucketId;
use crate::cluster::member::Member;
use crate::engine::{self, Barrier, Engine, Stat};
use crate::model::access::{Actor, Right, Rights};
use crate::model::{
    Attempt, CollectionId, DEFAULT_BUCKET, Halt, Key, Refusal, Ticket, keyspace_name,
};

/// What the dialects and queries call. [`engine::Handle`] is the one that reaches the items.
pub struct Handle {
    /// On a cluster it holds no items, and only keeps the client's time, limits and statistics.
    pub(super) local: engine::Handle,
    pub(super) routing: Option<Box<Routing>>,
    pub(super) actor: Actor,
    /// The actor's, in the keyspace that it is in.
    pub(super) rights: Rights,
    /// The id of that keyspace, if it was entered by one.
    pub(super) rights_are_for: Option<CollectionId>,
}

/// For a [`Job`](crate::cluster::Job), which reads one copy as a single node reads a bucket.
impl From<engine::Handle> for Handle {
    fn from(local: engine::Handle) -> Handle {
        Handle {
            local,
            routing: None,
            actor: Actor::SERVER,
            rights: Rights::ALL,
            rights_are_for: None,
        }
    }
}

impl Handle {
    /// In the default bucket.
    pub fn new(database: &Database) -> Handle {
        let routing = |member| Routing::new(member, database);
        Handle {
            local: engine::Handle::new(database.engine.clone()),
            routing: database.cluster.as_ref().map(routing).map(Box::new),
            rights: database.actor.rights_in(Some(DEFAULT_BUCKET)),
            rights_are_for: None,
            actor: database.actor.clone(),
        }
    }

    /// Reads the clock. A client stays with its bucket's name, in case that is made again.
    #[inline]
    pub fn tick(&mut self) {
        self.local.tick();
        if let Some(routing) = &mut self.routing {
            (routing.chosen.id, routing.collection) = (None, None);
        }
    }

    /// As [`Handle::tick`], but stays in a bucket that has been dropped.
    pub fn read_clock(&mut self) {
        self.local.read_clock();
    }

    /// Moves to another bucket or collection. It stays if there is none of that name, or if its actor
    /// has no role there.
    pub fn select(&mut self, name: &[u8]) -> Attempt<()> {
        if !(self.actor).has_in(Right::Enter, &String::from_utf8_lossy(name)) {
            return Err(self.deny(Right::Enter).into());
        }
        self.move_to(name).map(|()| self.review_rights())
    }

    fn move_to(&mut self, name: &[u8]) -> Attempt<()> {
        self.await_catalog()?;
        let Some(routing) = &mut self.routing else {
            return Ok(self.local.select(name)?);
        };
        let catalog = routing.member.catalog();
        let name = keyspace_name(name);
        let bucket = (catalog.schema.named(name)).ok_or_else(|| Refusal::absent(name))?;
        routing.collection = None;
        routing.chosen = Chosen {
            name: bucket.name.as_str().into(),
            id: Some(bucket.id),
        };
        Ok(())
    }

    /// Must come before anything is told of the buckets or their indexes.
    pub fn await_catalog(&self) -> Attempt<()> {
        match self.member() {
            Some(member) if member.check_lease().is_err() => self.wait_for(async { Ok(()) }),
            Some(member) => Ok(member.check_admission(self.actor.users_seen)?),
            None => Ok(()),
        }
    }

    /// For what is rare or slow: it asks for a thread that may block, and blocks there.
    pub fn wait_for<T>(&self, work: impl Future<Output = Result<T, Refusal>>) -> Attempt<T> {
        let member = self.member().expect("only a cluster is waited for");
        self.wait_even_unleased(async {
            member.await_lease_for(self.actor.users_seen).await?;
            work.await
        })
    }

    /// As [`Handle::wait_for`], for work that a node with no lease on the catalog can do.
    pub fn wait_even_unleased<T>(
        &self,
        work: impl Future<Output = Result<T, Refusal>>,
    ) -> Attempt<T> {
        self.check_may_block()?;
        let member = self.member().expect("only a cluster is waited for");
        Ok(member.block_on(work)?)
    }

    /// Whether it is on a thread that may block.
    pub fn may_wait(&self) -> bool {
        self.local.may_wait()
    }

    /// Whether it is on a network thread, and there are others for what takes long.
    pub fn must_not_wait(&self) -> bool {
        self.local.must_not_wait()
    }

    /// On a cluster, asks for a thread that may block.
    pub fn check_may_block(&self) -> Attempt<()> {
        match self.routing.is_none() || self.local.may_wait() {
            true => Ok(()),
            false => Err(Halt::Waits(Ticket::Disk)),
        }
    }

    /// Runs `command`, and again after each wait. Not for a network thread.
    pub fn blocking<T>(
        &mut self,
        mut command: impl FnMut(&mut Handle) -> Attempt<T>,
    ) -> Result<T, Refusal> {
        loop {
            match self.directly(&mut command) {
                Ok(outcome) => return Ok(outcome),
                Err(Halt::Refused(refusal)) => return Err(refusal),
                Err(Halt::Waits(ticket)) => self.wait_on(ticket),
            }
        }
    }

    /// For work that is more than one command. On a cluster, each waits for its outcome.
    #[inline]
    pub fn directly<T>(&mut self, work: impl FnOnce(&mut Handle) -> Attempt<T>) -> Attempt<T> {
        self.check_may_block()?;
        let before = self.set_mode(Mode::Blocking);
        let outcome = work(self);
        self.set_mode(before);
        outcome
    }

    /// Blocks until the command that was given `ticket` should run again.
    pub fn wait_on(&mut self, ticket: Ticket) {
        match (ticket, self.member().cloned()) {
            (Ticket::Cluster, Some(member)) => member.block_on(self.exchange()),
            _ => self.local.wait_on(ticket),
        }
    }

    /// Waits out [`Ticket::Cluster`].
    pub async fn exchange(&mut self) {
        let largest = self.largest_reply();
        if let Some(routing) = &mut self.routing {
            routing.exchange(largest).await;
        }
    }

    /// Says which request is about to run on a cluster. It has the same number each time it runs,
    /// and a later one has a higher.
    #[inline]
    pub fn begin_request(&mut self, request: u64) {
        if let Some(routing) = &mut self.routing {
            routing.begin_request(request);
        }
    }

    /// While it looks ahead, requests only leave their commands to be sent with the one that waits.
    pub fn look_ahead(&mut self, is_on: bool) {
        self.set_mode(if is_on {
            Mode::LookingAhead
        } else {
            Mode::Answering
        });
    }

    pub fn has_room_ahead(&self) -> bool {
        self.routing
            .as_ref()
            .is_some_and(|routing| routing.takes_more())
    }

    /// Why the cluster failed the request that has just run, if it did.
    pub fn setback(&self) -> Option<Refusal> {
        self.routing.as_ref()?.setback
    }

    #[inline]
    fn set_mode(&mut self, mode: Mode) -> Mode {
        (self.routing.as_mut()).map_or(mode, |routing| std::mem::replace(&mut routing.mode, mode))
    }

    /// Starts loading what commands on `keys` will need. On a cluster that takes a thread that may
    /// block, and fetches them for [`Handle::inspect`] in one trip.
    #[inline]
    pub fn prefetch<'a>(&mut self, keys: impl Iterator<Item = Key<'a>> + Clone) {
        match &mut self.routing {
            None => self.local.prefetch(keys),
            Some(routing) => routing.prefetch(keys),
        }
    }

    #[inline]
    pub fn member(&self) -> Option<&Arc<Member>> {
        self.routing.as_ref().map(|routing| &routing.member)
    }

    /// `None` on a single node.
    pub(super) fn bucket_in_cluster(&self) -> Result<Option<BucketId>, Refusal> {
        self.routing.as_deref().map(Routing::bucket_id).transpose()
    }

    /// Fails if the bucket has been dropped.
    pub fn check_bucket(&self) -> Result<(), Refusal> {
        match &self.routing {
            None => self.local.check_bucket(),
            Some(routing) => routing.bucket_id().map(drop),
        }
    }

    /// The name of its keyspace, which in a named collection is a path.
    pub fn bucket_name(&self) -> &str {
        self.routing
            .as_ref()
            .map_or(self.local.bucket_name(), |routing| &routing.chosen.name)
    }

    #[inline]
    pub fn stop_waiting_for_disk(&mut self) {
        self.local.stop_waiting_for_disk();
    }

    /// What must be safe in the log before the outcomes so far are passed on. A cluster's outcomes
    /// are safe when they come.
    #[inline]
    pub fn barrier(&mut self) -> &mut Barrier {
        self.local.barrier()
    }

    /// A read of a larger value waits on [`Ticket::ReplyRoom`].
    #[inline]
    pub fn largest_reply(&self) -> usize {
        self.local.largest_reply
    }

    pub fn limit_replies(&mut self, largest: usize) {
        self.local.largest_reply = largest;
    }

    #[inline]
    pub fn now(&self) -> u32 {
        self.local.now()
    }

    #[inline]
    pub fn engine(&self) -> &Engine {
        self.local.engine()
    }

    /// The first half of a mutation token. A cluster's stamps never skip, so it has one for good.
    #[inline]
    pub fn run_id(&self) -> u64 {
        self.member()
            .map_or(self.engine().run_id(), |member| member.cluster_id())
    }

    #[inline]
    pub fn note(&self, stat: Stat) {
        self.note_amount(stat, 1);
    }

    #[inline]
    pub fn note_amount(&self, stat: Stat, amount: usize) {
        if !self.is_looking_ahead() {
            self.local.note_amount(stat, amount);
        }
    }

    #[inline]
    pub(super) fn is_looking_ahead(&self) -> bool {
        self.routing
            .as_ref()
            .is_some_and(|routing| routing.mode == Mode::LookingAhead)
    }
}
