//! What a cluster costs while nothing happens to it.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use tallyd::cluster::planner::{Group, Node, Presence, deal, plan};

use super::fleet::Fleet;
use super::{Bench, CLUSTER_ONE_STEP, TALLYD_CLUSTER, VALKEY_REPLICATED};
use crate::contenders::VALKEY_ALWAYS;
use crate::dialect::Dialect;
use crate::events::Events;
use crate::load::Sample;
use crate::results::{Limit, median};
use crate::server::{Server, Target};
use crate::workloads::{INGEST, Session, WORKLOADS};

const IDLING: Duration = Duration::from_secs(10);

fn fill(target: &dyn Target, dialect: Dialect, events: &Events) -> Result<Sample> {
    let sample = Session::open(target, dialect, events)?.ingest(events.filled())?;
    let (rate, cost) = (sample.throughput(), sample.server_nanos());
    eprintln!("    {rate:.0} events a second, {cost:.0} ns each");
    Ok(sample)
}

pub fn ingest(bench: &mut Bench) -> Result<()> {
    let (events, cores, work) = (Events::new(bench.options.events), bench.cores, bench.work);
    for _ in 0..bench.options.rounds.get() {
        let ours = fill(
            &bench.founding(3, &events)?.found()?,
            Dialect::Binary,
            &events,
        )?;
        bench.results.add_sample(work, TALLYD_CLUSTER, ours);
        let fleet = bench.founding(3, &events)?.found()?;
        let session = Session::open(&fleet, Dialect::Binary, &events)?;
        let one_step = session.ingest_in_one_step(&INGEST, bench.options.duration)?;
        bench.results.add_sample(work, CLUSTER_ONE_STEP, one_step);
        drop(fleet);
        if let Some(valkey) = bench.valkey {
            let three = fill(
                &Fleet::of_valkey(valkey, cores)?,
                Dialect::RespWithMajority,
                &events,
            )?;
            bench.results.add_sample(work, VALKEY_REPLICATED, three);
            let one = fill(&Server::start(valkey, 0, cores)?, Dialect::Resp, &events)?;
            bench.results.add_sample(work, VALKEY_ALWAYS, one);
        }
    }
    Ok(())
}

/// One core cannot show more nodes doing more. It can show whether each event costs more.
pub fn sizes(bench: &mut Bench) -> Result<()> {
    let events = Events::new(bench.options.events);
    for nodes in [3, 5, 8] {
        let fleet = bench.founding(nodes, &events)?.found()?;
        let cost = fill(&fleet, Dialect::Binary, &events)?.server_nanos();
        bench.record(
            format!("CPU ns an event, {nodes} nodes together"),
            cost,
            Limit::None,
        );
        let session = Session::resume(&fleet, Dialect::Binary, &events);
        for reads in WORKLOADS
            .iter()
            .filter(|it| ["last-ten", "neighbours"].contains(&it.name))
        {
            let cost = session
                .run(reads, 0, bench.options.duration)?
                .server_nanos();
            let what = format!("CPU ns a key of {}, {nodes} nodes together", reads.name);
            bench.record(what, cost, Limit::None);
        }
    }
    Ok(())
}

pub fn idle(bench: &mut Bench) -> Result<()> {
    let fleet = bench
        .founding(3, &Events::new(bench.options.events))?
        .found()?;
    let times = || {
        fleet
            .servers
            .iter()
            .map(Server::cpu_time)
            .collect::<Result<Vec<_>>>()
    };
    let before = times()?;
    thread::sleep(IDLING);
    let spent = times()?
        .into_iter()
        .zip(before)
        .map(|(now, before)| now - before);
    let share = spent.max().unwrap_or_default().div_duration_f64(IDLING);
    bench.record(
        "% of a core, the busiest node",
        share * 100.0,
        Limit::AtMost(2.0),
    );
    let sizes: Result<Vec<_>> = fleet.servers.iter().map(Server::resident_bytes).collect();
    let megabytes = sizes?.into_iter().max().unwrap_or_default() as f64 / 1e6;
    bench.record("MB, the largest node", megabytes, Limit::AtMost(40.0));
    Ok(())
}

pub fn planner(bench: &mut Bench) -> Result<()> {
    let ids = Vec::from_iter(0..100);
    let node = |&id| Node {
        id,
        presence: Presence::Up,
        can_lead: true,
        has_room: true,
    };
    let nodes = Vec::from_iter(ids.iter().map(node));
    for (state, holders) in [("settled", 100), ("50 of them new", 50)] {
        let group = |voters: Vec<u64>| Group {
            leader: Some(voters[0]),
            voters,
            moving_to: None,
            preferred: None,
            holds_data: true,
        };
        let groups = Vec::from_iter(deal(&ids[..holders], 256).into_iter().map(group));
        let micros = median((0..101).map(|_| {
            let started = Instant::now();
            black_box(plan(black_box(&nodes), &groups));
            started.elapsed().as_secs_f64() * 1e6
        }));
        bench.record(
            format!("µs a plan for 100 nodes and 256 groups, {state}"),
            micros,
            Limit::None,
        );
    }
    Ok(())
}
