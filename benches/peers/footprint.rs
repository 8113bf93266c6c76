//! What a server costs at the two ends: empty and idle, and with ten times the events.

use std::num::NonZeroUsize;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::contenders::{Installed, TALLYD};
use crate::events::Events;
use crate::options::Options;
use crate::results::{CPU, Growth, IDLE_CPU, IDLE_MEMORY, MEMORY, Measure, Results};
use crate::server::{Cores, Server};
use crate::workloads::{INGEST, Session, WORKLOADS};

pub const IDLE: &str = "idle";
pub const GROWTH: &str = "growth";

const SETTLING: Duration = Duration::from_secs(1);
const IDLING: Duration = Duration::from_secs(5);
const IDLE_MEGABYTES: u64 = 1024;
const GROWING: [&str; 4] = [INGEST.name, "last-ten", "neighbours", "get"];

/// The servers idle side by side, since each has a CPU clock of its own.
pub fn measure_idle(
    contenders: &[Installed],
    cores: Cores,
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    if !options.runs(IDLE) {
        return Ok(());
    }
    eprintln!("{IDLE}");
    let servers = contenders
        .iter()
        .map(|contender| Server::start(contender, IDLE_MEGABYTES, cores))
        .collect::<Result<Vec<_>>>()?;
    thread::sleep(SETTLING);
    let before = servers
        .iter()
        .map(|server| Ok((server.cpu_time()?, Instant::now())))
        .collect::<Result<Vec<_>>>()?;
    thread::sleep(IDLING);
    for ((contender, server), (cpu, since)) in contenders.iter().zip(&servers).zip(before) {
        let share = (server.cpu_time()? - cpu).div_duration_f64(since.elapsed());
        let megabytes = server.resident_bytes()? as f64 / 1e6;
        results.add(IDLE, IDLE_CPU, contender.name(), share * 100.0);
        results.add(IDLE, IDLE_MEMORY, contender.name(), megabytes);
    }
    Ok(())
}

pub fn measure_growth(
    contenders: &[Installed],
    cores: Cores,
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    let tallyd = contenders.iter().find(|server| server.name() == TALLYD);
    let Some(tallyd) = tallyd.filter(|_| options.runs(GROWTH)) else {
        return Ok(());
    };
    eprintln!("{GROWTH}");
    let few = Events::new(options.events);
    let many = Events::new(NonZeroUsize::try_from(10 * few.count())?);
    let costs_of = |events| costs(tallyd, events, cores, options).context("measuring growth");
    let (small, large) = (costs_of(&few)?, costs_of(&many)?);
    for ((work, measure, before), (_, _, after)) in small.into_iter().zip(large) {
        results.growths.push(Growth {
            work,
            measure,
            events: few.count(),
            before,
            after,
        });
    }
    Ok(())
}

fn costs(
    contender: &Installed,
    events: &Events,
    cores: Cores,
    options: &Options,
) -> Result<Vec<(&'static str, Measure, f64)>> {
    let server = Server::start(contender, events.ample_megabytes(), cores)?;
    let session = Session::open(&server, contender.spec.dialect, events)?;
    let mut costs = Vec::new();
    for workload in WORKLOADS.iter().filter(|w| GROWING.contains(&w.name)) {
        let sample = session.run(workload, options.duration)?;
        costs.push((workload.name, CPU, sample.server_nanos()));
        if workload.fills() {
            let bytes = server.resident_bytes()? as f64 / events.count() as f64;
            costs.push((workload.name, MEMORY, bytes));
        }
    }
    Ok(costs)
}
