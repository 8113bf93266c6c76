//! A cluster under load while a node fails or joins. The load checks every reply, so an error, a
//! lost increment or one counted twice ends the run.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use tallyd::cluster::Status;

use super::Bench;
use super::fleet::{Fleet, Founding, status, wait_until};
use crate::dialect::Dialect;
use crate::events::Events;
use crate::load::{Load, Operation, Sample};
use crate::results::Limit;
use crate::server::Server;
use crate::workloads::{INGEST, Session, in_order};

/// No cluster on one core takes more.
const MOST_EVENTS_A_SECOND: usize = 150_000;

/// Ingests from `start` on for as long as `meanwhile` runs.
fn ingest_during<T: Send>(
    fleet: &Fleet,
    events: &Events,
    start: usize,
    meanwhile: impl FnOnce() -> Result<T> + Send,
) -> Result<(Sample, T)> {
    let load = Load {
        dialect: Dialect::Binary,
        connections: crate::events::WRITERS,
        operation: Operation::Ingest,
        time_limit: None,
    };
    let is_over = AtomicBool::new(false);
    let mut next = in_order(events, start..events.spare().end, INGEST.width);
    thread::scope(|scope| {
        let other = scope.spawn(|| {
            let outcome = meanwhile();
            is_over.store(true, Relaxed);
            outcome
        });
        let sample = load.run(fleet, |writer, chosen| {
            if !is_over.load(Relaxed) {
                next(writer, chosen);
            }
        })?;
        anyhow::ensure!(is_over.load(Relaxed), "the events ran out first");
        Ok((sample, other.join().expect("it does not panic")?))
    })
}

fn enough_for(duration: Duration) -> Result<Events> {
    let count = MOST_EVENTS_A_SECOND * duration.as_secs() as usize / 2;
    Ok(Events::new(NonZeroUsize::try_from(count)?))
}

/// The clients are on two nodes, and the third fails.
pub fn failover(bench: &mut Bench) -> Result<()> {
    let events = enough_for(Duration::from_secs(10))?;
    for (fault, signal) in [("kill -9", Signal::SIGKILL), ("SIGSTOP", Signal::SIGSTOP)] {
        let mut longest = 0.0_f64;
        for round in 0..bench.options.rounds.get() {
            let mut fleet = bench.founding(3, &events)?.found()?;
            // In turn, so that it is the catalog's leader in some.
            fleet.servers.swap(round % 3, 2);
            fleet.entrances = 2;
            Session::open(&fleet, Dialect::Binary, &events)?;
            let (sample, ()) = ingest_during(&fleet, &events, 0, || {
                thread::sleep(Duration::from_secs(2));
                fleet.servers[2].signal(signal)?;
                thread::sleep(Duration::from_secs(4));
                Ok(())
            })?;
            let pause = sample.latency_micros(1.0) / 1e6;
            eprintln!("    {fault}: {pause:.2} s");
            longest = longest.max(pause);
        }
        bench.record(
            format!("longest pause after {fault}, seconds"),
            longest,
            Limit::AtMost(2.0),
        );
    }
    Ok(())
}

pub fn growth(bench: &mut Bench) -> Result<()> {
    let events = Events::new(
        bench
            .options
            .events
            .saturating_mul(NonZeroUsize::try_from(5)?),
    );
    let founding = bench.founding(3, &events)?;
    let fleet = founding.found()?;
    let filled = Events::new(bench.options.events).filled();
    let session = Session::open(&fleet, Dialect::Binary, &events)?;
    let before = session.ingest(filled.clone())?;

    let placed = copies(&status(&fleet.servers[0])?);
    let (mut seen, started) = (placed.clone(), Instant::now());
    let (during, _fourth) = ingest_during(&fleet, &events, filled.end, || {
        let fourth = founding.join()?;
        wait_until(|| {
            let status = status(&fleet.servers[0])?;
            seen.extend(copies(&status));
            Ok(status.nodes.len() == 4 && status.is_settled)
        })?;
        Ok(fourth)
    })?;

    bench.record(
        "seconds until a fourth node has its share",
        started.elapsed().as_secs_f64(),
        Limit::None,
    );
    let moved = (seen.len() - placed.len()) as f64 / (placed.len() / 4) as f64;
    bench.record(
        "copies moved, over the least possible",
        moved,
        Limit::AtMost(1.1),
    );
    let kept = during.throughput() / before.throughput();
    bench.record("share of the throughput kept", kept, Limit::AtLeast(0.5));
    bench.record(
        "longest pause, seconds",
        during.latency_micros(1.0) / 1e6,
        Limit::AtMost(2.0),
    );
    Ok(())
}

/// Of the groups that hold data.
fn copies(status: &Status) -> BTreeSet<(u16, String)> {
    let groups = status.groups.iter().skip(1);
    (groups.flat_map(|it| {
        it.copies
            .iter()
            .map(|copy| (it.group, copy.node_id.clone()))
    }))
    .collect()
}

/// The data outgrows the memory, so checkpoints and merges compete with the heartbeats.
pub fn soak(bench: &mut Bench) -> Result<()> {
    let duration = bench.options.soak_seconds;
    let events = enough_for(duration)?;
    let fleet = Founding::new(bench.tallyd, 3, 256, bench.cores)?.found()?;
    Session::open(&fleet, Dialect::Binary, &events)?;
    let changes = || {
        fleet
            .servers
            .iter()
            .map(leader_changes)
            .sum::<Result<f64>>()
    };
    let before = changes()?;
    let (sample, ()) = ingest_during(&fleet, &events, 0, || {
        thread::sleep(duration);
        Ok(())
    })?;
    bench.record(
        format!("changes of leader in {duration:?}"),
        changes()? - before,
        Limit::AtMost(0.0),
    );
    bench.record(
        "events a second, under -m 256",
        sample.throughput(),
        Limit::None,
    );
    bench.record(
        "longest pause, seconds",
        sample.latency_micros(1.0) / 1e6,
        Limit::None,
    );
    let sizes: Result<Vec<_>> = fleet
        .servers
        .iter()
        .map(Server::peak_resident_bytes)
        .collect();
    let mebibytes = sizes?.into_iter().max().unwrap_or_default() >> 20;
    bench.record("peak MiB, the largest node", mebibytes as f64, Limit::None);
    Ok(())
}

fn leader_changes(node: &Server) -> Result<f64> {
    let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
    let mut response = agent
        .get(format!("http://{}/metrics", node.http_address))
        .call()?;
    let metrics = response.body_mut().read_to_string()?;
    let mut lines = metrics.lines();
    let count = lines.find_map(|line| line.strip_prefix("tallyd_cluster_leader_changes_total "));
    Ok(count
        .context("it does not count its changes of leader")?
        .parse()?)
}
