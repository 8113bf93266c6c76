//! The time from a start after `kill -9` until the server answers, with its events back.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::contenders::{Installed, TALLYD, VALKEY_ALWAYS, in_turns};
use crate::events::Events;
use crate::options::Options;
use crate::results::{RESTART_TIME, Results};
use crate::server::{Cores, Server};
use crate::workloads::Session;

pub const RECOVERY: &str = "recovery";

/// The `everysec` modes write the same logs, so they would add nothing.
const RECOVERING: [&str; 2] = [TALLYD, VALKEY_ALWAYS];

pub fn measure(
    contenders: &[Installed],
    cores: Cores,
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    if !options.runs(RECOVERY) {
        return Ok(());
    }
    eprintln!("{RECOVERY}");
    let events = Events::new(options.recovery_events);
    for contender in in_turns(contenders, &RECOVERING, 1) {
        let name = contender.name();
        let elapsed = fill_and_restart(contender, &events, cores)
            .with_context(|| format!("measuring the recovery of {name}"))?;
        results.add(RECOVERY, RESTART_TIME, name, elapsed.as_secs_f64());
    }
    Ok(())
}

fn fill_and_restart(contender: &Installed, events: &Events, cores: Cores) -> Result<Duration> {
    let dialect = contender.spec.dialect;
    let mut server = Server::start(contender, events.ample_megabytes(), cores)?;
    Session::open(&server, dialect, events)?.ingest(events.filled())?;
    server.wait_for_children()?;
    let elapsed = server.kill_and_restart()?;
    eprintln!("    answered after {elapsed:.2?}");
    Session::resume(&server, dialect, events).check_sample()?;
    Ok(elapsed)
}
