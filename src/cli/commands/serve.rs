//! Running the server until it is told to stop.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use indicatif::{HumanBytes, HumanCount};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio_rustls::TlsAcceptor;

use crate::cli::options::Options;
use crate::cli::signals::Signals;
use crate::engine::{Config, Engine, Handle, SystemClock, WhenFull};
use crate::model::Refusal;
use crate::node::http::{HttpServer, Site};
use crate::node::net::{Endpoint, Server};
use crate::protocol::{Service, Settings};
use crate::query;
use crate::storage::log::{Folder, Fsync, Log};

/// File descriptors needed besides one for each connection.
const SPARE_FILES: usize = 64;

pub fn run(options: Options) -> Result<ExitCode> {
    let signals = Signals::catch()?;
    let (config, endpoints) = (options.engine_config()?, options.endpoints()?);
    let access = &options.access;
    let (users, tls, allowed_hosts) = (access.users()?, access.tls()?, access.allowed_hosts()?);
    let http_addresses = access.http_addresses(&endpoints, options.cache);
    if users.is_empty() && !options.cache {
        let data_addresses = endpoints.iter().filter_map(Endpoint::address);
        access.check_exposure(data_addresses.chain(http_addresses.clone()))?;
    }
    let settings = Settings {
        users: Arc::new(users),
        tls: tls.is_some(),
        ..options.settings()
    };
    let connections = settings.max_connections + HttpServer::MAX_CONNECTIONS;
    allow_open_files(connections + 4 * settings.threads + SPARE_FILES);

    let description = format!(
        "as {}; {} at {} of memory",
        match options.fsync() {
            Some(Fsync::Always) => "a data store with --fsync always",
            Some(Fsync::EverySecond) => "a data store with --fsync everysec",
            None => "a cache",
        },
        match config.when_full {
            WhenFull::Evict => "evicts",
            WhenFull::Refuse => "refuses writes",
        },
        HumanBytes(config.memory_limit as u64),
    );
    let engine = match options.fsync() {
        Some(fsync) => recover(config, &options.data_dir, fsync)
            .with_context(|| format!("data folder {}", options.data_dir.display()))?,
        None => Engine::new(config, Arc::new(SystemClock)),
    };
    create_buckets(&engine, &options.buckets)?;
    let wait_for_stop = signals.defer();
    let service = Service::new(engine.clone(), settings);
    let site = Site::new(service.clone(), allowed_hosts)?;
    let http = start_http(site, &http_addresses, tls.clone(), access.asks_for_http())?;
    let server = Server::start(service, &endpoints, tls)?;
    let tcp = server.addresses().iter().copied().map(Endpoint::Tcp);
    let unix = endpoints
        .into_iter()
        .filter(|e| matches!(e, Endpoint::Unix { .. }));
    for endpoint in tcp.chain(unix) {
        tracing::info!("listening on {endpoint} {description}");
    }

    wait_for_stop();
    // Statements need the log, which stops with the server.
    drop((http, server));
    let sealed = engine.log().map_or(Ok(()), Log::seal);
    // The system takes the memory back far sooner than freeing each item would.
    std::mem::forget(engine);
    sealed.context("the log could not be sealed")?;
    Ok(ExitCode::SUCCESS)
}

fn create_buckets(engine: &Arc<Engine>, names: &[String]) -> Result<()> {
    let handle = Handle::new(engine.clone());
    for name in names {
        match handle.create_bucket(name) {
            Ok(()) | Err(Refusal::BucketExists) => handle.settle(),
            Err(refusal) => Err(refusal),
        }
        .with_context(|| format!("cannot create the bucket {name}"))?;
    }
    Ok(())
}

fn recover(config: Config, path: &Path, fsync: Fsync) -> Result<Arc<Engine>> {
    let (folder, start) = (Folder::create(path)?, Instant::now());
    tracing::info!("keeping data in {}", folder.location().display());
    let engine = Engine::recover(config, Arc::new(SystemClock), Arc::new(folder), fsync)?;
    query::rebuild_indexes(&engine)?;
    engine.check_fits()?;
    let items = HumanCount(engine.usage().items as u64);
    tracing::info!("recovered {items} items in {:.1?}", start.elapsed());
    Ok(engine)
}

fn start_http(
    site: Site,
    addresses: &[SocketAddr],
    tls: Option<TlsAcceptor>,
    was_asked_for: bool,
) -> io::Result<Option<HttpServer>> {
    if addresses.is_empty() {
        return Ok(None);
    }
    let scheme = if tls.is_some() { "https" } else { "http" };
    match HttpServer::start(site, addresses, tls) {
        Ok(http) => {
            for address in http.addresses() {
                tracing::info!("serving HTTP on {address} ({scheme}://{address}/)");
            }
            Ok(Some(http))
        }
        // A second server on a machine should need only its own -p and --data-dir.
        Err(error) if error.kind() == io::ErrorKind::AddrInUse && !was_asked_for => {
            tracing::warn!("{error}. Going on without HTTP; choose a port with --http-port");
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

fn allow_open_files(needed: usize) {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else {
        return;
    };
    let wanted = hard.min(needed as u64).max(soft);
    if setrlimit(Resource::RLIMIT_NOFILE, wanted, hard).is_err() || wanted < needed as u64 {
        tracing::warn!("-c needs {needed} open files, which is more than `ulimit -n` allows");
    }
}
