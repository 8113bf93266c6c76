//! One running copy of a group.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::impls::EmptyNode;
use openraft::{
    ChangeMembers, Config, EntryPayload, Instant as _, LinearizerOption, LogIdOptionExt, Raft,
    RaftLogReader, Snapshot, SnapshotPolicy,
};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::applier::{Applier, Cargo};
use super::intake::Intake;
use super::letters::{Courier, Letter, Receipt, SnapshotStep};
use super::log::GroupLog;
use super::network::Network;
use super::types::{Runtime, Types, first_position, read_position, write_position};
use crate::cluster::catalog::{Catalog, CopyId, GroupId};
use crate::cluster::command::{Applied, Proposal};
use crate::cluster::copy::{Machine, Published, Shelf, Staging};
use crate::cluster::host::Host;
use crate::storage::journal::Journal;

const HEARTBEAT_MILLIS: u64 = 100;
/// A follower waits out the longer of these, and then a time between them, before it stands.
const ELECTION_MILLIS: [u64; 2] = [400, 550];
/// A leader reads on its own for this long after a majority last heard from it. No follower votes
/// for another so soon, even with a clock that runs half as fast again.
const READ_LEASE: Duration = Duration::from_millis(350);
/// A follower takes no more entries while it has this many to apply, as Raft reads those at once.
const MAX_UNAPPLIED: u64 = 32;
/// For a step that needs a majority, after which it is looked at afresh.
const LONGEST_STEP: Duration = Duration::from_secs(2);

/// What all the copies on a node share.
#[derive(Clone)]
pub struct Surroundings {
    pub shelf: Arc<Shelf>,
    pub journal: Arc<Journal>,
    pub courier: Arc<dyn Courier>,
    pub host: Arc<dyn Host>,
}

impl Surroundings {
    fn log_of(&self, group: GroupId, copy: CopyId) -> GroupLog {
        let (journal, host) = (self.journal.clone(), self.host.clone());
        GroupLog {
            journal,
            stream: (group, copy.born),
            host,
        }
    }
}

pub struct Group {
    pub number: GroupId,
    pub id: CopyId,
    pub published: Arc<Published>,
    pub machine: Arc<Mutex<Machine>>,
    raft: Raft<Types, Applier>,
    around: Surroundings,
    intake: Intake,
    started: Instant,
}

/// How a copy stands with Raft.
#[derive(Clone, Debug, Default)]
pub struct Standing {
    /// The last leader that it knows of, after its term. A later one compares greater.
    pub leader: Option<(u64, CopyId)>,
    /// It leads, and a majority has heard from it lately.
    pub is_serving: bool,
    /// How many entries it has applied, and how many there are.
    pub applied: u64,
    pub appended: u64,
    /// With its term, for telling which of two copies has more of what may have been committed.
    pub last_entry: (u64, u64),
    /// The bytes so far of a snapshot that it is receiving.
    pub received: Option<u64>,
    /// While voters change, both the old and the new.
    pub voters: BTreeSet<CopyId>,
    pub members_are_settled: bool,
    /// Only a leader knows how many entries each member has. One that awaits a snapshot has 0.
    pub members: BTreeMap<CopyId, u64>,
}

impl Group {
    pub async fn start(
        number: GroupId,
        machine: Arc<Mutex<Machine>>,
        around: &Surroundings,
    ) -> io::Result<Group> {
        let (id, published) = {
            let machine = machine.lock();
            (machine.progress().owner, machine.published.clone())
        };
        let config = Config {
            heartbeat_interval: HEARTBEAT_MILLIS,
            heartbeat_min_interval: Some(HEARTBEAT_MILLIS / 2),
            election_timeout_min: ELECTION_MILLIS[0],
            election_timeout_max: ELECTION_MILLIS[1],
            enable_pre_vote: Some(true),
            enable_leader_restore: Some(false),
            enable_local_lease_read: Some(true),
            // A copy that waits must not keep Raft from answering its peers.
            enable_unbounded_state_machine_buffer: Some(true),
            broadcast_submitted_on_append: Some(true),
            snapshot_policy: SnapshotPolicy::Never,
            max_in_snapshot_log_to_keep: u64::MAX / 2,
            install_snapshot_timeout: u32::MAX.into(),
            backoff: Some("20ms 40ms ...100ms".into()),
            ..Config::default()
        };
        let (courier, host) = (around.courier.clone(), around.host.clone());
        let applier = Applier::new(number, machine.clone(), around.shelf.clone(), host.clone());
        let network = Network {
            group: number,
            to: id,
            courier,
            host,
        };
        let config = Arc::new(config.validate().map_err(io::Error::other)?);
        let raft = Raft::new(id, config, network, around.log_of(number, id), applier);
        Ok(Group {
            raft: Runtime::scope(fastrand::u64(..), raft)
                .await
                .map_err(io::Error::other)?,
            around: around.clone(),
            intake: Intake::default(),
            started: Instant::now(),
            number,
            id,
            published,
            machine,
        })
    }

    /// Nothing is applied once this returns.
    pub async fn stop(&self) {
        let machine = self.machine.clone();
        self.around
            .host
            .blocking(move || machine.lock().retire())
            .await;
        let _ = self.raft.shutdown().await;
    }

    /// Why Raft has given up, if it has.
    pub fn failure(&self) -> Option<String> {
        let metrics = self.raft.metrics();
        metrics
            .borrow_watched()
            .running_state
            .as_ref()
            .err()
            .map(ToString::to_string)
    }

    pub fn standing(&self) -> Standing {
        let last_log = self.raft.data_metrics().borrow_watched().last_log;
        let metrics = self.raft.metrics();
        let metrics = metrics.borrow_watched();
        let (vote, members) = (metrics.vote, &metrics.membership_config);
        let matched = |copy: &CopyId| metrics.replication.as_ref()?.get(copy).copied()?;
        Standing {
            leader: (vote.committed).then_some((vote.leader_id.term, vote.leader_id.node_id)),
            is_serving: self.is_serving_by(&metrics),
            applied: metrics.last_applied.next_index(),
            appended: last_log.next_index(),
            last_entry: last_log.map_or((0, 0), |last| (last.leader_id.term, last.index + 1)),
            received: self.intake.progress(),
            voters: members.voter_ids().collect(),
            members_are_settled: members.get_joint_config().len() == 1
                && *members == metrics.committed_membership_config,
            members: members
                .nodes()
                .map(|(copy, _)| (*copy, matched(copy).next_index()))
                .collect(),
        }
    }

    pub fn is_serving(&self) -> bool {
        self.is_serving_by(&self.raft.metrics().borrow_watched())
    }

    fn is_serving_by(&self, metrics: &openraft::RaftMetrics<Types>) -> bool {
        let lease = Duration::from_millis(ELECTION_MILLIS[1]);
        let is_alone = || metrics.membership_config.voter_ids().eq([self.id]);
        metrics.state.is_leader()
            && metrics.running_state.is_ok()
            && (metrics
                .last_quorum_acked
                .is_some_and(|heard| heard.elapsed() < lease)
                || is_alone())
    }

    /// Calls `notice` whenever the copy learns of another leader, until it stops.
    pub fn watch_leader<F: Fn()>(&self, notice: F) -> impl Future<Output = ()> + use<F> {
        let (mut metrics, mut last) = (self.raft.server_metrics(), None);
        async move {
            while metrics.changed().await.is_ok() {
                let vote = Some(metrics.borrow_watched().vote);
                if std::mem::replace(&mut last, vote) != vote {
                    notice();
                }
            }
        }
    }

    /// Returns once it is applied here. `None` if that cannot be told.
    pub async fn propose(&self, proposal: Proposal) -> Option<Applied> {
        Some(self.raft.client_write(proposal).await.ok()?.data)
    }

    /// If so, the copy has applied every write that was answered before this was called.
    pub async fn may_read(&self) -> bool {
        let lease = LinearizerOption::new(Some(READ_LEASE), true);
        match self.raft.get_local_read_linearizer(lease).await {
            Ok(linearizer) => linearizer.await_ready(&self.raft).await.is_ok(),
            Err(_) => false,
        }
    }

    pub fn allow_standing(&self, is_allowed: bool) {
        if self.raft.runtime_config().is_elect_enabled() != is_allowed {
            self.raft.runtime_config().elect(is_allowed);
        }
    }

    pub async fn hand_over(&self, to: CopyId) {
        let _ = self.raft.trigger().transfer_leader(to).await;
    }

    pub async fn add_learner(&self, copy: CopyId) {
        let _ = timeout(
            LONGEST_STEP,
            self.raft.add_learner(copy, EmptyNode {}, false),
        )
        .await;
    }

    /// The voters that are left out cease to be members.
    pub async fn set_voters(&self, voters: BTreeSet<CopyId>) {
        self.change_members(ChangeMembers::ReplaceAllVoters(voters))
            .await
    }

    pub async fn remove_learners(&self, learners: BTreeSet<CopyId>) {
        self.change_members(ChangeMembers::RemoveNodes(learners))
            .await
    }

    async fn change_members(&self, change: ChangeMembers<CopyId, EmptyNode>) {
        let _ = timeout(LONGEST_STEP, self.raft.change_membership(change, false)).await;
    }

    /// Takes a step towards dropping the entries up to `last`. The store is synced first.
    pub async fn cut_log(&self, last: u64) {
        let synced = self.raft.metrics().borrow_watched().snapshot.next_index();
        if synced <= last {
            let _ = self.raft.trigger().snapshot().await;
        }
        let _ = self.raft.trigger().purge_log(last).await;
    }

    pub async fn receive(&self, letter: Letter) -> Option<Receipt> {
        // Before a restart it may have promised a leader the lease, and has forgotten.
        let may_vote = || (self.started.elapsed() > READ_LEASE + READ_LEASE / 8).then_some(());
        Some(match letter {
            Letter::Append(request) => {
                if !request.entries.is_empty() {
                    self.catch_up().await?;
                }
                let outcome = self.raft.append_entries(request).await.ok()?;
                Receipt::Appended(outcome.map_err(Into::into))
            }
            Letter::Vote(request) => {
                may_vote()?;
                Receipt::Voted(self.raft.vote(request).await.ok()?)
            }
            Letter::PreVote(request) => {
                may_vote()?;
                Receipt::Voted(self.raft.pre_vote(request).await.ok()?)
            }
            Letter::TakeOver(request) => {
                let taking =
                    Runtime::scope(fastrand::u64(..), self.raft.handle_transfer_leader(request));
                Receipt::TookOver(taking.await.ok()?)
            }
            Letter::Snapshot(number, step) => self.receive_snapshot(number, step).await?,
        })
    }

    async fn catch_up(&self) -> Option<()> {
        let is_near = |metrics: &openraft::RaftMetrics<Types>| {
            metrics.local_committed.next_index()
                <= metrics.last_applied.next_index() + MAX_UNAPPLIED
        };
        if !is_near(&self.raft.metrics().borrow_watched()) {
            self.raft
                .wait(Some(LONGEST_STEP))
                .metrics(is_near, "applying")
                .await
                .ok()?;
        }
        Some(())
    }

    async fn receive_snapshot(&self, number: u64, step: SnapshotStep) -> Option<Receipt> {
        match step {
            SnapshotStep::Begin => self
                .intake
                .begin(number, Staging::new(&self.around.shelf, self.number)),
            SnapshotStep::Add(piece) => self.intake.add(number, piece, &self.around.host).await?,
            SnapshotStep::Install(vote) => {
                let staging = self.intake.finish(number)?;
                let meta = read_position(&staging.progress()?.position);
                // Its sender may have applied a later leader's entries while it was read.
                (meta.last_log_id?.leader_id <= vote.leader_id).then_some(())?;
                let snapshot = Snapshot {
                    meta,
                    snapshot: Cargo::Staged(staging.into()),
                };
                return Some(Receipt::Installed(
                    self.raft.install_full_snapshot(vote, snapshot).await.ok()?,
                ));
            }
        }
        Some(Receipt::Staged)
    }
}

/// Makes a stopped or new machine the seed of a group with these voters. What its old log holds is
/// applied first, committed or not, as any of it may have been answered.
pub async fn refound(
    group: GroupId,
    machine: &Arc<Mutex<Machine>>,
    (seed, voters): (CopyId, &[CopyId]),
    catalog: Option<Catalog>,
    around: &Surroundings,
) -> io::Result<()> {
    let (mut log, mut position) = {
        let mut machine = machine.lock();
        machine.resume();
        (
            around.log_of(group, machine.progress().owner),
            read_position(&machine.progress().position),
        )
    };
    loop {
        let entries = log
            .limited_get_log_entries(position.last_log_id.next_index(), u64::MAX)
            .await?;
        if entries.is_empty() {
            break;
        }
        for entry in entries {
            position.last_log_id = Some(entry.log_id);
            if let EntryPayload::Normal(proposal) = entry.payload {
                let (machine, position) = (machine.clone(), write_position(&position));
                let apply = move || machine.lock().apply(&position, Some(&proposal), true);
                (around.host.blocking(apply).await)
                    .map_err(|stop| io::Error::other(format!("{stop:?}")))?;
            }
        }
    }
    let (machine, position) = (machine.clone(), first_position(voters));
    let refound = move || machine.lock().refound(seed, position, catalog);
    around
        .host
        .blocking(refound)
        .await
        .map_err(io::Error::other)
}
