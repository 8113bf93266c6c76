//! The steps of starting a node.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::HumanCount;
use tokio_rustls::TlsAcceptor;

use super::config::{ClusterSetup, HttpConfig, WhenPortTaken};
use super::http::HttpPort;
use super::net::{ClusterPort, ClusterRuntime};
use crate::cluster::copy::Shelf;
use crate::cluster::{Database, Identity, Machinery, Member};
use crate::engine::{Admin, Clock, Config, Engine, Handle, Storage};
use crate::model::Refusal;
use crate::protocol::Service;
use crate::query;
use crate::storage::journal::Journal;
use crate::storage::log::Fsync;

/// Recovers the folder, as a single node's or as a member's. A member has yet to be started.
pub fn open_folder(
    config: Config,
    clock: Arc<dyn Clock>,
    mut storage: Storage,
    cluster: Option<ClusterSetup>,
) -> Result<(Database, Option<ClusterPort>)> {
    const IN_CLUSTER: &str =
        "it belongs to a cluster, so it cannot start alone: give --cluster-port and --peers";
    let disk = storage.disk.clone();
    let Some(setup) = cluster else {
        ensure!(!Identity::is_in_cluster(&*disk)?, IN_CLUSTER);
        let engine = recover(config, clock, storage)?;
        ensure!(!Shelf::exists_in(&engine), IN_CLUSTER);
        return Ok((engine.into(), None));
    };
    let runtime = ClusterRuntime::bind(&setup.addresses, setup.tls)?;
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
        compile: query::compile_index,
    };
    let member = Member::open(setup.config, identity, machinery)?;
    let port = runtime.run(member.clone(), setup.on_fault)?;
    Ok((
        Database {
            engine,
            cluster: Some(member),
        },
        Some(port),
    ))
}

fn recover(config: Config, clock: Arc<dyn Clock>, storage: Storage) -> Result<Arc<Engine>> {
    let start = Instant::now();
    let engine = Engine::recover(config, clock, storage, query::compile_index)?;
    let items = HumanCount(engine.usage().items as u64);
    tracing::info!("recovered {items} items in {:.1?}", start.elapsed());
    Ok(engine)
}

pub fn create_buckets(engine: &Arc<Engine>, names: &[String]) -> Result<()> {
    let mut handle = Handle::new(engine.clone());
    for name in names {
        match handle.blocking(|handle| Admin(handle).create_bucket(name)) {
            Ok(()) | Err(Refusal::BucketExists) => handle.barrier().wait(),
            Err(refusal) => Err(refusal),
        }
        .with_context(|| format!("cannot create the bucket {name}"))?;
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
