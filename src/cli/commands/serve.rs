//! Running the server until it is told to stop.

use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use indicatif::HumanBytes;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::cli::options::Options;
use crate::cli::options::access::Access;
use crate::cli::signals::{Order, Signals};
use crate::engine::{Config, Storage, WhenFull};
use crate::node::{Endpoint, Node};
use crate::storage::log::{Folder, Fsync};

pub fn run(options: Options) -> Result<ExitCode> {
    let signals = Signals::catch()?;
    let mut config = options.node_config()?;
    config.cluster = (options.cluster).setup(&config.endpoints, signals.stopper())?;
    config.storage = open_storage(&options, &config.engine)?;
    allow_open_files(Node::open_files(&config.settings));
    let endpoints = config.endpoints.clone();
    let node = Node::start(config)?;

    let mut orders = signals.orders();
    announce(&node, endpoints, options.fsync());
    let fault = orders.find_map(|order| match order {
        Order::Reload => {
            reload(&node, &options.access);
            None
        }
        Order::Stop(fault) => Some(fault),
    });

    // The system takes the memory back far sooner than freeing each item would.
    std::mem::forget(node.service().engine.clone());
    let stopped = node.stop();
    match fault.flatten() {
        Some(fault) => bail!(fault),
        None => stopped.map(|()| ExitCode::SUCCESS),
    }
}

fn open_storage(options: &Options, engine: &Config) -> Result<Option<Storage>> {
    let Some(fsync) = options.fsync() else {
        return Ok(None);
    };
    let folder = Folder::create(&options.data_dir)
        .with_context(|| format!("data folder {}", options.data_dir.display()))?;
    tracing::info!("keeping data in {}", folder.location().display());
    Ok(Some(Storage::in_folder(folder, engine, fsync)?))
}

fn announce(node: &Node, endpoints: Vec<Endpoint>, fsync: Option<Fsync>) {
    let (settings, config) = (&node.service().settings, node.service().engine.config());
    let users = node.service().users.directory();
    if users.stored.have_existed() && !users.is_open && !users.has_admin() {
        tracing::warn!("no admin can log in; to get one, restart with TALLYD_USER or -Y");
    }
    let scheme = if settings.tls { "https" } else { "http" };
    for address in node.http_addresses() {
        tracing::info!("serving HTTP on {address} ({scheme}://{address}/)");
    }
    let role = match fsync {
        _ if node.service().database.cluster.is_some() => "a node of a cluster",
        Some(Fsync::Always) => "a data store with --fsync always",
        Some(Fsync::EverySecond) => "a data store with --fsync everysec",
        None => "a cache",
    };
    let when_full = match config.when_full {
        _ if fsync.is_some() => "reads from disk what does not fit in",
        WhenFull::Evict => "evicts at",
        WhenFull::Refuse => "refuses writes at",
    };
    let limit = HumanBytes(config.memory_limit as u64);
    // The node knows which port it got for port 0.
    let tcp = node.addresses().iter().copied().map(Endpoint::Tcp);
    let unix = endpoints.into_iter().filter(|it| it.address().is_none());
    for endpoint in tcp.chain(unix) {
        tracing::info!("listening on {endpoint} as {role}; {when_full} {limit} of memory");
    }
}

/// A mistake in the users does not hold back a renewed certificate, nor the other way round.
fn reload(node: &Node, access: &Access) {
    let report = |what: &str, outcome: Result<()>| match outcome {
        Ok(()) => tracing::info!("reloaded the {what}"),
        Err(error) => tracing::error!("keeping the old {what}: {error:#}"),
    };
    let users = access.users();
    report("users", users.and_then(|new| node.replace_users(new)));
    if let Some(certificate) = access.certificate().transpose() {
        let outcome = certificate.and_then(|new| node.replace_certificate(new));
        report("certificate", outcome);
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
