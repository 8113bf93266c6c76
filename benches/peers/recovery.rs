//! The time from a start after `kill -9` until the server answers, with its events back.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::contenders::{Installed, TALLYD, VALKEY_ALWAYS};
use crate::events::Events;
use crate::options::Options;
use crate::server::{Cores, Server};
use crate::workloads::{INGEST, Session};

pub const RECOVERY: &str = "recovery";

/// The `everysec` modes write the same logs, so they would add nothing.
const RECOVERING: [&str; 2] = [TALLYD, VALKEY_ALWAYS];

pub struct Recovery {
    pub contender: &'static str,
    pub events: usize,
    pub restarts: Vec<Restart>,
}

pub struct Restart {
    pub elapsed: Duration,
    pub server_cpu: Duration,
    pub resident_bytes: u64,
}

pub fn measure(contenders: &[Installed], cores: Cores, options: &Options) -> Result<Vec<Recovery>> {
    let takes_part = |name| options.runs(RECOVERY) && RECOVERING.contains(&name);
    let chosen = contenders.iter().filter(|server| takes_part(server.name()));
    chosen
        .map(|contender| {
            fill_and_restart(contender, cores, options)
                .with_context(|| format!("measuring the recovery of {}", contender.name()))
        })
        .collect()
}

fn fill_and_restart(contender: &Installed, cores: Cores, options: &Options) -> Result<Recovery> {
    eprintln!("{RECOVERY}");
    let (events, dialect) = (Events::new(options.recovery_events), contender.spec.dialect);
    let mut server = Server::start(contender, events.ample_megabytes(), cores)?;
    Session::open(&server, dialect, &events)?.run(&INGEST, options.duration)?;

    let mut restarts = Vec::new();
    for _ in 0..options.rounds.get() {
        server.wait_for_children()?;
        let elapsed = server.kill_and_restart()?;
        eprintln!("    answered after {elapsed:.2?}");
        restarts.push(Restart {
            elapsed,
            server_cpu: server.cpu_time()?,
            resident_bytes: server.resident_bytes()?,
        });
        Session::resume(&server, dialect, &events).check_sample()?;
    }
    Ok(Recovery {
        contender: contender.name(),
        events: events.count(),
        restarts,
    })
}
