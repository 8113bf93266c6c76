//! The part of a handle that only a cluster has: it turns each command into a trip to a leader.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use bytes::Bytes;

use super::database::Database;
use super::window::{Chosen, Window};
use crate::cluster::catalog::BucketId;
use crate::cluster::command::{Command, Effect};
use crate::cluster::member::Member;
use crate::model::{Attempt, CollectionId, DEFAULT_BUCKET, Halt, Key, Refusal, Ticket};

pub(super) struct Routing {
    pub member: Arc<Member>,
    pub chosen: Chosen,
    /// The id by which that was chosen, if it was since the last tick.
    pub collection: Option<CollectionId>,
    /// As in [`crate::model::access::Actor::users_seen`].
    pub users_seen: u64,
    max_value: usize,
    window: Window,
    pub mode: Mode,
    /// The request that is running.
    request: u64,
    /// The outcomes of inspecting the keys that are expected next.
    prefetched: VecDeque<(Box<[u8]>, Bytes)>,
    /// The cluster has failed the request that is running.
    pub setback: Option<Refusal>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// A request finds its outcome in the window, or leaves its command there and waits.
    Answering,
    /// A request behind the one that waits leaves its command too, and its reply is thrown away.
    LookingAhead,
    /// Each command waits for its outcome.
    Blocking,
}

impl Routing {
    pub fn new(member: &Arc<Member>, database: &Database) -> Routing {
        Routing {
            member: member.clone(),
            chosen: Chosen {
                name: DEFAULT_BUCKET.into(),
                id: None,
            },
            collection: None,
            users_seen: database.actor.users_seen,
            max_value: database.engine.config().max_value,
            window: Window::default(),
            mode: Mode::Answering,
            request: 0,
            prefetched: VecDeque::new(),
            setback: None,
        }
    }

    #[inline]
    pub fn begin_request(&mut self, request: u64) {
        (self.request, self.setback) = (request, None);
        if self.mode == Mode::Answering {
            self.window.advance_to(request);
            self.prefetched.clear();
        }
    }

    pub fn takes_more(&self) -> bool {
        self.window.takes_more()
    }

    /// Sends the connection's window, and waits for the outcomes.
    pub async fn exchange(&mut self, largest: usize) {
        let asker = (&self.member, self.users_seen);
        (self
            .window
            .exchange(asker, &self.chosen, self.max_value, largest))
        .await;
    }

    /// As [`Routing::exchange`], for a window of the caller's own and a thread that may block.
    fn block_on(&self, window: &mut Window) {
        let asker = (&self.member, self.users_seen);
        (self.member).block_on(window.exchange(asker, &self.chosen, self.max_value, usize::MAX));
    }

    pub fn bucket_id(&self) -> Result<BucketId, Refusal> {
        Ok(self.chosen.find(&self.member.catalog())?.id)
    }

    /// Returns the encoded outcome.
    #[inline]
    pub fn ask(&mut self, key: Key, command: Command, largest: usize) -> Attempt<Bytes> {
        match (self.mode, self.window.first()) {
            (Mode::Blocking, _) => return Ok(self.ask_and_wait(key, command)),
            (Mode::Answering, Some((request, outcome))) => {
                debug_assert_eq!(
                    request, self.request,
                    "a request has the same command each time"
                );
                return outcome
                    .cloned()
                    .ok_or_else(|| Halt::Waits(self.window.ticket(largest)));
            }
            // It ends the look ahead.
            _ if !self.window.can_take(key, &command) => return Err(Halt::Waits(Ticket::Disk)),
            _ => {
                let keyspace = self.collection.and(self.chosen.id);
                self.window.push_in(keyspace, self.request, key, command)
            }
        }
        Err(Halt::Waits(Ticket::Cluster))
    }

    fn ask_and_wait(&mut self, key: Key, command: Command) -> Bytes {
        let place = self
            .prefetched
            .iter()
            .position(|(other, _)| **other == *key.bytes());
        match (&command, place) {
            (Command::Inspect, Some(place)) => {
                return self.prefetched.remove(place).expect("just found").1;
            }
            (_, Some(_)) if command.effect() != Effect::Reads => {
                self.prefetched.retain(|it| *it.0 != *key.bytes())
            }
            _ => {}
        }
        let mut window = Window::default();
        window.push(0, key, command);
        self.await_first(&mut window)
    }

    /// Blocks until the window's first command has its outcome.
    pub fn await_first(&self, window: &mut Window) -> Bytes {
        let outcome = |window: &Window| window.first().and_then(|(_, outcome)| outcome.cloned());
        outcome(window).unwrap_or_else(|| {
            self.block_on(window);
            outcome(window).expect("it has been answered")
        })
    }

    /// For keys that are about to be written.
    pub fn forget_prefetched<'a>(&mut self, keys: impl Iterator<Item = Key<'a>>) {
        if !self.prefetched.is_empty() {
            let keys = BTreeSet::from_iter(keys.map(|key| key.bytes()));
            self.prefetched.retain(|(key, _)| !keys.contains(&key[..]));
        }
    }

    pub fn prefetch<'a>(&mut self, keys: impl Iterator<Item = Key<'a>> + Clone) {
        let mut window = Window::default();
        (0..)
            .zip(keys.clone())
            .for_each(|(number, key)| window.push(number, key, Command::Inspect));
        self.block_on(&mut window);
        self.prefetched.clear();
        for (number, key) in (0..).zip(keys) {
            window.advance_to(number);
            let outcome = window.first().and_then(|(_, outcome)| outcome.cloned());
            self.prefetched
                .extend(outcome.map(|outcome| (key.bytes().into(), outcome)));
        }
    }
}
