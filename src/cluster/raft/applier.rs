//! A copy's machine, as Raft's state machine.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftSnapshotBuilder, Snapshot, StoredMembership};
use parking_lot::Mutex;

use super::types::{Position, Types, read_position, write_position};
use crate::cluster::catalog::GroupId;
use crate::cluster::command::{Applied, Proposal, SMALL_ENTRY};
use crate::cluster::copy::{Machine, Published, Shelf, Source, Staging, Stop};
use crate::cluster::host::Host;
use crate::model::Refusal;

const REST_WHEN_STUCK: Duration = Duration::from_millis(500);

/// A snapshot costs nothing until it is sent. The store is then read as it is by that time, which
/// can only be further on than Raft asked for.
pub enum Cargo {
    Live(Arc<Mutex<Machine>>),
    Staged(Box<Staging>),
}

#[derive(Clone)]
pub struct Applier {
    group: GroupId,
    machine: Arc<Mutex<Machine>>,
    published: Arc<Published>,
    shelf: Arc<Shelf>,
    host: Arc<dyn Host>,
    position: Position,
    /// The last position that is known to be synced, up to which the log can be cut.
    snapshot: Arc<Mutex<Option<Position>>>,
}

impl Applier {
    pub fn new(
        group: GroupId,
        machine: Arc<Mutex<Machine>>,
        shelf: Arc<Shelf>,
        host: Arc<dyn Host>,
    ) -> Applier {
        let (position, published) = {
            let machine = machine.lock();
            (
                read_position(&machine.progress().position),
                machine.published.clone(),
            )
        };
        let snapshot = Arc::default();
        Applier {
            group,
            machine,
            published,
            shelf,
            host,
            position,
            snapshot,
        }
    }

    /// An entry's events are counted where it `was_proposed`, and so on one node.
    async fn apply_one(
        &mut self,
        proposal: Option<Proposal>,
        was_proposed: bool,
    ) -> io::Result<Applied> {
        let position = write_position(&self.position);
        let is_small = proposal.as_ref().is_none_or(|it| it.size() <= SMALL_ENTRY);
        let apply = move |machine: &mut Machine, may_wait| {
            machine.count_events(was_proposed);
            machine.apply(&position, proposal.as_ref(), may_wait)
        };
        if is_small
            && let Some(mut machine) = self.machine.try_lock()
            && let Ok(outcomes) = apply(&mut machine, false)
        {
            return Ok(outcomes);
        }
        let machine = self.machine.clone();
        self.persevere(move || apply(&mut machine.lock(), true))
            .await
    }

    /// A copy never skips anything. If it cannot go on, it says so and waits until it can.
    async fn persevere<T: Send + 'static>(
        &self,
        mut work: impl FnMut() -> Result<T, Stop> + Send + 'static,
    ) -> io::Result<T> {
        loop {
            let outcome;
            (outcome, work) = self.host.blocking(move || (work(), work)).await;
            let was_stuck = self.published.is_stuck.swap(outcome.is_err(), Relaxed);
            match outcome {
                Ok(outcome) => return Ok(outcome),
                Err(Stop::Retired) => return Err(io::Error::other("the copy has been stopped")),
                Err(Stop::Refused(cause)) if !was_stuck => {
                    tracing::warn!(
                        "the copy of group {} has stopped until it can go on: {cause}",
                        self.group
                    )
                }
                Err(_) => {}
            }
            tokio::time::sleep(REST_WHEN_STUCK).await;
        }
    }

    fn snapshot_at(&self, meta: Position) -> SnapshotOf<Types, Cargo> {
        Snapshot {
            meta,
            snapshot: Cargo::Live(self.machine.clone()),
        }
    }
}

impl RaftSnapshotBuilder<Types> for Applier {
    type SnapshotData = Cargo;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Cargo>> {
        let (shelf, machine) = (self.shelf.clone(), self.machine.clone());
        self.persevere(move || {
            machine.lock().check_in_use()?;
            Ok(shelf.sync()?)
        })
        .await?;
        let mut snapshot = self.snapshot.lock();
        if snapshot
            .as_ref()
            .is_none_or(|it| it.last_log_id < self.position.last_log_id)
        {
            *snapshot = Some(self.position.clone());
        }
        Ok(self.snapshot_at(self.position.clone()))
    }
}

impl RaftStateMachine<Types> for Applier {
    type SnapshotData = Cargo;
    type SnapshotBuilder = Applier;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        Ok((
            self.position.last_log_id,
            self.position.last_membership.clone(),
        ))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.position.last_log_id = Some(entry.log_id);
            let proposal = match entry.payload {
                EntryPayload::Blank => None,
                EntryPayload::Normal(proposal) => Some(proposal),
                EntryPayload::Membership(members) => {
                    self.position.last_membership =
                        StoredMembership::new(Some(entry.log_id), members);
                    None
                }
            };
            let outcomes = self.apply_one(proposal, responder.is_some()).await?;
            if let Some(responder) = responder {
                responder.send(outcomes);
            }
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Applier {
        self.clone()
    }

    async fn install_snapshot(&mut self, position: &Position, cargo: Cargo) -> io::Result<()> {
        let mut staging = match cargo {
            Cargo::Staged(staging) => *staging,
            Cargo::Live(machine) => {
                let mut staging = Staging::new(&self.shelf, self.group);
                let fill = move || -> Result<Staging, Refusal> {
                    let mut source = Source::open(&machine)?;
                    while let Some(piece) = source.next_piece()? {
                        staging.add(&piece)?;
                    }
                    Ok(staging)
                };
                self.host.blocking(fill).await.map_err(io::Error::other)?
            }
        };
        let machine = self.machine.clone();
        self.persevere(move || {
            let machine = &mut machine.lock();
            machine.check_in_use()?;
            Ok(staging.install(machine)?)
        })
        .await?;
        (self.position, *self.snapshot.lock()) = (position.clone(), Some(position.clone()));
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Cargo>>> {
        Ok(self
            .snapshot
            .lock()
            .clone()
            .map(|position| self.snapshot_at(position)))
    }
}
