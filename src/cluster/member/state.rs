//! What a node's duties in a cluster share.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tokio::runtime;
use tokio::sync::{Notify, Semaphore, mpsc, watch};
use tokio::time::Instant;

use super::arrivals::Arrivals;
use super::cursors::Cursors;
use super::identity::Identity;
use super::job::StartJob;
use super::known_users::KnownUsers;
use super::queued::{Departure, Queued, Submission};
use super::taps::Taps;
use super::waves::Waves;
use crate::cluster::catalog::{BucketId, CATALOG_GROUP, Catalog, GroupId, Level, NodeId, NodeInfo};
use crate::cluster::host::Host;
use crate::cluster::net::{LEVELS, Peers, Unfit};
use crate::cluster::raft::{Group, Surroundings};
use crate::engine::{Engine, Handle};
use crate::model::access::Users;
use crate::model::{Outage, Refusal};
use crate::storage::journal::Journal;
use crate::storage::log::Disk;

/// The bytes of commands that a node has on their way at once. A larger command goes alone.
pub const MAX_IN_FLIGHT: usize = 16 << 20;

#[derive(Clone)]
pub struct ClusterConfig {
    /// Each `HOST:PORT`.
    pub peers: Vec<String>,
    pub port: u16,
    pub advertised_host: Option<String>,
    /// The address that the cluster port listens on, if that is a single one.
    pub listening: Option<IpAddr>,
    /// It counts only when the cluster is founded.
    pub groups: u16,
    pub replace_after: Duration,
    pub levels: RangeInclusive<Level>,
    /// Why the node must stop if the cluster has never had a user.
    pub needs_users: Option<String>,
}

impl ClusterConfig {
    pub const DEFAULT_GROUPS: u16 = 12;

    pub fn new(peers: Vec<String>, port: u16) -> ClusterConfig {
        ClusterConfig {
            peers,
            port,
            advertised_host: None,
            listening: None,
            groups: ClusterConfig::DEFAULT_GROUPS,
            replace_after: Duration::from_secs(600),
            levels: LEVELS,
            needs_users: None,
        }
    }
}

/// What a member runs on. Whoever makes it also flushes the journal and runs the engine's upkeep.
pub struct Machinery {
    pub engine: Arc<Engine>,
    pub disk: Arc<dyn Disk>,
    pub journal: Arc<Journal>,
    pub host: Arc<dyn Host>,
    pub runtime: runtime::Handle,
    pub start_job: StartJob,
}

/// Since the start.
#[derive(Default)]
pub struct Counters {
    /// Commands that went to a leader on this node, and to one on another.
    pub commands_here: AtomicU64,
    pub commands_forwarded: AtomicU64,
    pub batches: AtomicU64,
    /// Questions that were sent again, as the first try may or may not have arrived.
    pub resent: AtomicU64,
    pub unavailable: AtomicU64,
    pub unknown_outcomes: AtomicU64,
    /// How often a group has been seen to get another leader.
    pub leader_changes: AtomicU64,
    /// What the groups have sent back for this node's statements.
    pub gathered_bytes: AtomicU64,
}

/// A group's leader, as far as this node knows.
#[derive(Clone, Copy, Default)]
pub struct Lead {
    pub node: Option<NodeId>,
    /// When it was last known to have a majority.
    pub served: Option<Instant>,
}

pub fn no_majority(group: GroupId) -> Refusal {
    Refusal::Unavailable(match group {
        CATALOG_GROUP => Outage::Catalog,
        _ => Outage::Group(group),
    })
}

pub struct Member {
    pub id: NodeId,
    pub counters: Counters,
    pub(super) config: ClusterConfig,
    pub(super) on: Machinery,
    pub(super) incarnation: u64,
    /// As it is stored. It is locked while it is written.
    pub(super) identity: Mutex<Identity>,
    pub(super) was_admitted: AtomicBool,
    /// It has buckets, items or users from a time as a single node.
    pub(super) has_data: bool,
    pub(super) known_users: KnownUsers,
    pub(super) info: Mutex<NodeInfo>,
    /// What it waits for, until it is a member.
    pub(super) waits_for: Mutex<String>,
    /// About its peers. Each is logged once.
    pub(super) complaints: Mutex<BTreeSet<String>>,
    /// Why it has to stop.
    pub(super) fault: watch::Sender<Option<String>>,

    pub(super) catalog: watch::Sender<Arc<Catalog>>,
    /// Until then, no change to the catalog that it lacks can have been answered.
    pub(super) lease: watch::Sender<Option<Instant>>,
    /// The latest version of the schema that any outcome has come from.
    pub(super) schema_seen: AtomicU64,

    pub(super) peers: Arc<Peers>,
    /// By [`GroupId`]. Its receivers are told when a group gets another leader.
    pub(super) leads: watch::Sender<Vec<Lead>>,
    /// What most clocks showed at that moment, in Unix nanoseconds.
    pub(super) agreed_time: Mutex<Option<(Instant, u64)>>,
    pub(super) quota_use: Mutex<BTreeMap<(BucketId, GroupId), i64>>,
    /// Those in which most voters are short of disk space.
    pub(super) full_groups: RwLock<Vec<GroupId>>,
    pub(super) report_wanted: Notify,
    /// Notified after each report of its own.
    pub(super) pulse: Notify,
    /// Notified after each report of any node.
    pub(super) news: Notify,
    pub(super) unfit: Mutex<Option<Unfit>>,
    pub(super) has_room: AtomicBool,
    pub(super) indexed: AtomicU64,
    pub(super) is_stopping: AtomicBool,

    /// Set once it has a cluster.
    pub(super) around: OnceLock<Surroundings>,
    pub(super) groups: RwLock<BTreeMap<GroupId, Arc<Group>>>,
    pub(super) queues: Mutex<BTreeMap<GroupId, mpsc::UnboundedSender<Queued>>>,
    pub(super) in_flight: Semaphore,
    pub(super) departures: Waves<Departure>,
    pub(super) submissions: Waves<Submission>,
    pub(super) arrivals: Arrivals,
    pub(super) cursors: Cursors,
    pub(super) taps: Taps,
    pub(super) spare_handles: Mutex<Vec<Handle>>,
}

impl Member {
    pub(super) fn new(
        config: ClusterConfig,
        identity: Identity,
        (has_data, own_users): (bool, Users),
        on: Machinery,
    ) -> Member {
        let id = identity.node;
        Member {
            id,
            counters: Counters::default(),
            incarnation: identity.incarnation,
            was_admitted: identity.was_admitted.into(),
            has_data,
            known_users: KnownUsers::new(own_users),
            info: Mutex::new(NodeInfo {
                id,
                level: *config.levels.end(),
                ..NodeInfo::default()
            }),
            waits_for: Mutex::new("its peers have not answered yet".into()),
            complaints: Mutex::default(),
            fault: watch::Sender::default(),
            catalog: watch::Sender::new(identity.catalog.clone().into()),
            lease: watch::Sender::default(),
            schema_seen: 0.into(),
            peers: Peers::new(id).into(),
            leads: watch::Sender::default(),
            agreed_time: Mutex::default(),
            quota_use: Mutex::default(),
            full_groups: RwLock::default(),
            report_wanted: Notify::new(),
            pulse: Notify::new(),
            news: Notify::new(),
            unfit: Mutex::default(),
            has_room: true.into(),
            indexed: 0.into(),
            is_stopping: false.into(),
            around: OnceLock::new(),
            groups: RwLock::default(),
            queues: Mutex::default(),
            in_flight: Semaphore::new(MAX_IN_FLIGHT),
            departures: Waves::default(),
            submissions: Waves::default(),
            arrivals: Arrivals::default(),
            cursors: Cursors::default(),
            taps: Taps::default(),
            spare_handles: Mutex::default(),
            identity: identity.into(),
            config,
            on,
        }
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.borrow().clone()
    }

    /// Ready once the node has a later catalog than it has now.
    pub fn next_catalog(&self) -> impl Future<Output = ()> + use<> {
        let mut catalogs = self.catalog.subscribe();
        async move { drop(catalogs.changed().await) }
    }

    pub fn cluster_id(&self) -> u64 {
        self.catalog.borrow().cluster
    }

    /// This node's copy, if it has one.
    pub fn group(&self, number: GroupId) -> Option<Arc<Group>> {
        self.groups.read().get(&number).cloned()
    }

    pub fn groups(&self) -> Vec<Arc<Group>> {
        self.groups.read().values().cloned().collect()
    }

    pub fn journal(&self) -> &Journal {
        &self.on.journal
    }

    /// For a thread that may block, and is not the cluster's own.
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.on.runtime.block_on(work)
    }

    pub(super) fn lead(&self, group: GroupId) -> Lead {
        self.leads
            .borrow()
            .get(usize::from(group))
            .copied()
            .unwrap_or_default()
    }

    /// In Unix nanoseconds.
    pub(super) fn clock(&self) -> u64 {
        self.on.engine.since_epoch().as_nanos() as u64
    }

    pub(super) fn is_removed(&self) -> bool {
        self.was_admitted.load(Relaxed) && !self.catalog.borrow().nodes.contains_key(&self.id)
    }

    /// Takes a catalog of its cluster if it is later than the one that it has.
    pub(super) fn adopt(&self, new: &Catalog) {
        let (mut replaced, has_lease) = (None, self.check_lease().is_ok());
        self.catalog.send_if_modified(|old| {
            let is_later =
                old.version < new.version && (old.cluster == new.cluster || !old.is_formed());
            if is_later && old.users != new.users {
                self.known_users.note_change(has_lease);
            }
            replaced = is_later.then(|| std::mem::replace(old, Arc::new(new.clone())));
            is_later
        });
        if let Some(old) = replaced {
            // To a node that joins, no bucket is news.
            if old.is_formed() {
                new.schema.announce_changes(&old.schema);
                for (_, seat) in new.nodes.iter().filter(|it| !old.nodes.contains_key(it.0)) {
                    let address = &seat.info.address;
                    tracing::info!(target: "tallyd::audit", "the node {address} has joined, by the cluster's secret");
                }
            }
            self.was_admitted
                .fetch_or(new.nodes.contains_key(&self.id), Relaxed);
            self.report_wanted.notify_one();
        }
    }

    /// Stores a catalog, which must come before anything is done that a restart would not redo.
    pub(super) async fn store(self: &Arc<Member>, catalog: Arc<Catalog>) -> std::io::Result<()> {
        let member = self.clone();
        let store = move || {
            let mut stored = member.identity.lock();
            if stored.catalog.version < catalog.version {
                let identity = Identity {
                    was_admitted: stored.was_admitted || catalog.nodes.contains_key(&member.id),
                    catalog: Catalog::clone(&catalog),
                    ..stored.clone()
                };
                if identity.was_admitted && !stored.was_admitted {
                    // From here on, a start that finds no journal knows it to be lost.
                    member.on.journal.establish()?;
                }
                identity.write(&*member.on.disk)?;
                *stored = identity;
            }
            Ok(())
        };
        self.on.host.blocking(store).await
    }

    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.on.runtime.spawn(task);
    }
}
