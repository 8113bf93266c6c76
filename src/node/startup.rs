//! The steps of starting a node.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail, ensure};
use indicatif::HumanCount;
use tokio_rustls::TlsAcceptor;

use super::config::{ClusterSetup, HttpConfig, NodeConfig, WhenPortTaken};
use super::http::HttpPort;
use super::net::{ClusterPort, ClusterRuntime};
use super::threads::QueryThreads;
use crate::cluster::copy::Shelf;
use crate::cluster::{ClusterConfig, Database, Handle, Identity, Machinery, Member};
use crate::engine::{Clock, Config, Engine, Storage};
use crate::model::{KeyspacePath, ManifestChange, Refusal};
use crate::protocol::Service;
use crate::protocol::users::{Roster, WithoutUsers};
use crate::query;
use crate::storage::journal::Journal;
use crate::storage::log::Fsync;

/// The users in a single node's folder. It fails if the node needs some, and has none. A cluster's
/// node is told to fail likewise, once it knows.
pub fn open_users(config: &mut NodeConfig) -> Result<Option<Roster>> {
    let refusal = match &config.without_users {
        WithoutUsers::Refuse(refusal) if config.users.is_empty() => Some(refusal.clone()),
        _ => None,
    };
    match (&config.storage, &mut config.cluster) {
        (None, _) => {}
        (Some(_), Some(cluster)) => cluster.config.needs_users = refusal,
        (Some(storage), None) => {
            let users = Roster::in_folder(storage.disk.clone(), config.without_users.clone())?;
            match refusal.filter(|_| users.directory().stored.is_empty()) {
                Some(refusal) => bail!(refusal),
                None => return Ok(Some(users)),
            }
        }
    }
    Ok(None)
}

/// Recovers the folder, as a single node's or as a member's. A member has yet to be started.
pub fn open_folder(
    config: Config,
    clock: Arc<dyn Clock>,
    storage: Storage,
    cluster: Option<ClusterSetup>,
) -> Result<(Database, Option<ClusterPort>)> {
    let folder = storage.disk.path("");
    let in_folder = || format!("data folder {}", folder.components().as_path().display());
    let Some(setup) = cluster else {
        let engine = open_alone(config, clock, storage).with_context(in_folder)?;
        return Ok((engine.into(), None));
    };
    let runtime = ClusterRuntime::bind(&setup.addresses, setup.tls)?;
    let database =
        open_as_member(config, clock, storage, setup.config, &runtime).with_context(in_folder)?;
    let member = database.cluster.clone().expect("it was opened as one");
    Ok((database, Some(runtime.run(member, setup.on_fault)?)))
}

fn open_alone(config: Config, clock: Arc<dyn Clock>, storage: Storage) -> Result<Arc<Engine>> {
    const IN_CLUSTER: &str =
        "it belongs to a cluster, so it cannot start alone: give --cluster-port and --peers";
    ensure!(!Identity::is_in_cluster(&*storage.disk)?, IN_CLUSTER);
    let engine = recover(config, clock, storage)?;
    ensure!(!Shelf::exists_in(&engine), IN_CLUSTER);
    Ok(engine)
}

fn open_as_member(
    config: Config,
    clock: Arc<dyn Clock>,
    mut storage: Storage,
    cluster: ClusterConfig,
    runtime: &ClusterRuntime,
) -> Result<Database> {
    let disk = storage.disk.clone();
    let identity = Identity::begin(&*disk)?;
    let journal = Journal::open(disk.clone()).map_err(|error| {
        anyhow!("{error}. If the other nodes are up, empty this folder, and it is refilled")
    })?;
    // The journal makes writes last, and the engine's own log is synced before that is cut.
    storage.fsync = Fsync::EverySecond;
    let engine = recover(config, clock, storage)?;
    let machinery = Machinery {
        engine: engine.clone(),
        disk,
        journal: journal.into(),
        host: runtime.host.clone(),
        runtime: runtime.host.runtime.clone(),
        start_job: QueryThreads::for_jobs()?,
    };
    let cluster = Some(Member::open(cluster, identity, machinery)?);
    Ok(Database::new(engine, cluster))
}

fn recover(config: Config, clock: Arc<dyn Clock>, storage: Storage) -> Result<Arc<Engine>> {
    let start = Instant::now();
    let engine = Engine::recover(config, clock, storage, query::compile_definition)?;
    let items = HumanCount(engine.usage().items as u64);
    tracing::info!("recovered {items} items in {:.1?}", start.elapsed());
    Ok(engine)
}

/// Each path's bucket, scope and collection, unless they exist.
pub fn create_buckets(engine: &Arc<Engine>, paths: &[String]) -> Result<()> {
    let mut handle = Handle::new(&engine.clone().into());
    let unless_there = |created: Result<(), Refusal>| match created {
        Err(refusal) if refusal.is_there_already() => Ok(()),
        created => created,
    };
    for path in paths.iter().map(|path| KeyspacePath::split(path)) {
        let mut create = || {
            unless_there(handle.blocking(|handle| handle.create_bucket(path.bucket)))?;
            for change in ManifestChange::leading_to(path) {
                unless_there(handle.blocking(|handle| handle.change_manifest(&change)))?;
            }
            handle.barrier().wait()
        };
        create().with_context(|| format!("cannot create the {} {path}", path.kind()))?;
    }
    Ok(())
}

pub fn open_http_port(
    service: &Arc<Service>,
    config: HttpConfig,
    tls: Option<TlsAcceptor>,
) -> io::Result<Option<HttpPort>> {
    if config.addresses.is_empty() {
        return Ok(None);
    }
    let open = |addresses: &[SocketAddr]| {
        let allowed_hosts = config.allowed_hosts.clone();
        HttpPort::open(service.clone(), addresses, allowed_hosts, tls.clone()).map(Some)
    };
    match open(&config.addresses) {
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => match config.when_port_taken {
            WhenPortTaken::Fail => Err(error),
            WhenPortTaken::GoWithoutHttp => {
                tracing::warn!("{error}. Going on without HTTP; choose a port with --http-port");
                Ok(None)
            }
            WhenPortTaken::UseAnyPort => {
                let any_port = |address: &SocketAddr| SocketAddr::new(address.ip(), 0);
                open(&Vec::from_iter(config.addresses.iter().map(any_port)))
            }
        },
        outcome => outcome,
    }
}
