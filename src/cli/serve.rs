//! Running the server until it is told to stop.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use indicatif::{HumanBytes, HumanCount};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::runtime;
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use super::options::Options;
use crate::engine::{Config, Engine, SystemClock, WhenFull};
use crate::log::{Folder, Fsync, Log};
use crate::protocol::Service;
use crate::server::{Endpoint, Server};

/// File descriptors needed besides one for each connection.
const SPARE_FILES: usize = 64;

pub fn run(options: Options) -> Result<ExitCode> {
    start_logging(options.verbose);
    let (config, endpoints) = (options.engine_config()?, options.endpoints()?);
    let settings = options.settings(&endpoints);
    allow_open_files(settings.max_connections + 4 * settings.threads + SPARE_FILES);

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
    // Recovery can be interrupted anywhere, so until now a signal may simply end the process.
    let wait_for_stop = catch_stop_signals()?;
    let server = Server::start(Service::new(engine.clone(), settings), &endpoints)?;
    let tcp = server.addresses().iter().copied().map(Endpoint::Tcp);
    let unix = endpoints
        .into_iter()
        .filter(|e| matches!(e, Endpoint::Unix { .. }));
    for endpoint in tcp.chain(unix) {
        tracing::info!("listening on {endpoint} {description}");
    }

    wait_for_stop();
    tracing::info!("stopping");
    drop(server);
    let sealed = engine.log().map_or(Ok(()), Log::seal);
    // The system takes the memory back far sooner than freeing each item would.
    std::mem::forget(engine);
    sealed.context("the log could not be sealed")?;
    Ok(ExitCode::SUCCESS)
}

fn recover(config: Config, path: &Path, fsync: Fsync) -> Result<Arc<Engine>> {
    let (folder, start) = (Folder::create(path)?, Instant::now());
    tracing::info!("keeping data in {}", folder.location().display());
    let engine = Engine::recover(config, Arc::new(SystemClock), Arc::new(folder), fsync)?;
    let items = HumanCount(engine.usage().items as u64);
    tracing::info!("recovered {items} items in {:.1?}", start.elapsed());
    Ok(engine)
}

/// Catches SIGTERM and SIGINT from now on. The function returned waits for either.
fn catch_stop_signals() -> io::Result<impl FnOnce()> {
    let runtime = runtime::Builder::new_current_thread().enable_io().build()?;
    let _context = runtime.enter();
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(move || {
        runtime.block_on(async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        })
    })
}

fn start_logging(verbosity: u8) {
    let level = match verbosity {
        0 => LevelFilter::INFO,
        1 => LevelFilter::DEBUG,
        _ => LevelFilter::TRACE,
    };
    let filter = EnvFilter::builder().with_default_directive(level.into());
    tracing_subscriber::fmt()
        .with_env_filter(filter.from_env_lossy())
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false)
        .init();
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
