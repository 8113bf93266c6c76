//! Running the server until it is told to stop.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use indicatif::HumanBytes;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::runtime;
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use super::options::Options;
use crate::engine::{Engine, SystemClock, WhenFull};
use crate::protocol::Service;
use crate::server::{Endpoint, Server};

/// File descriptors needed besides one for each connection.
const SPARE_FILES: usize = 64;

pub fn run(options: Options) -> Result<ExitCode> {
    start_logging(options.verbose);
    let (config, endpoints) = (options.engine_config()?, options.endpoints()?);
    let settings = options.settings(&endpoints);
    allow_open_files(settings.max_connections + 4 * settings.threads + SPARE_FILES);
    let wait_for_stop = catch_stop_signals()?;

    let description = format!(
        "as {}; {} at {} of memory",
        if options.cache {
            "a cache"
        } else {
            "a memory-only store"
        },
        match config.when_full {
            WhenFull::Evict => "evicts",
            WhenFull::Refuse => "refuses writes",
        },
        HumanBytes(config.memory_limit as u64),
    );
    let engine = Engine::new(config, Arc::new(SystemClock));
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
    // The system takes the memory back far sooner than freeing each item would.
    std::mem::forget(engine);
    Ok(ExitCode::SUCCESS)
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
