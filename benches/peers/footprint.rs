//! What a server costs at the two ends: empty and idle, and with ten times the events.

use std::num::NonZeroUsize;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::contenders::{Installed, begin_on_tallyd};
use crate::events::Events;
use crate::options::Options;
use crate::results::{CPU, Growth, IDLE_CPU, IDLE_MEMORY, MEMORY, Results, median};
use crate::server::{Cores, Server};
use crate::turns::{Entrant, TURNS};
use crate::workloads::{INGEST, WORKLOADS};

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
    let Some(tallyd) = begin_on_tallyd(GROWTH, contenders, options) else {
        return Ok(());
    };
    let few = Events::new(options.events);
    let many = Events::new(NonZeroUsize::try_from(10 * few.count())?);
    let (small, large) = (
        Entrant::start(tallyd, &few, cores)?,
        Entrant::start(tallyd, &many, cores)?,
    );
    let mut record = |work, measure, [before, after]: [f64; 2]| {
        results.growths.push(Growth {
            work,
            measure,
            events: few.count(),
            before,
            after,
        })
    };
    for workload in WORKLOADS.iter().filter(|w| GROWING.contains(&w.name)) {
        let turns = if workload.fills() {
            1
        } else {
            TURNS * options.rounds.get() as u32
        };
        let mut costs = [Vec::new(), Vec::new()];
        for turn in 0..turns {
            for (entrant, costs) in [&small, &large].into_iter().zip(&mut costs) {
                costs.push(entrant.run(workload, turn, options)?.server_nanos());
            }
        }
        record(
            workload.name,
            CPU,
            costs.map(|costs| median(costs.into_iter())),
        );
        if workload.fills() {
            record(
                workload.name,
                MEMORY,
                [small.bytes_per_event()?, large.bytes_per_event()?],
            );
        }
    }
    Ok(())
}
