//! The slowest gets while the table grows or stored events are overwritten, under one fixed load.

use std::iter;
use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;

use crate::contenders::{Installed, MEMCACHED, TALLYD, in_turns};
use crate::dialect::Verb;
use crate::events::{Event, Events};
use crate::load::Operation;
use crate::options::Options;
use crate::paced::{Paced, Timetable};
use crate::results::{GET_TAIL, Results};
use crate::server::{Cores, Server};
use crate::workloads::{INGEST, Session, in_order};

pub const TAIL_GROWTH: &str = "tail-growth";
pub const TAIL_OVERWRITES: &str = "tail-overwrites";

const GETS_A_SECOND: u32 = 10_000;
/// A server that writes less than this share of the rate did not bear the same load.
const RATE_HELD: f64 = 0.95;
const SEED: u64 = 999;

pub fn measure(
    contenders: &[Installed],
    cores: Cores,
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    let half = options.events.get().div_ceil(2);
    let events = Events::new(NonZeroUsize::try_from(half)?);
    for work in [TAIL_GROWTH, TAIL_OVERWRITES] {
        if !options.runs(work) {
            continue;
        }
        eprintln!("{work}");
        for contender in in_turns(contenders, &[TALLYD, MEMCACHED], options.rounds.get()) {
            take_turn(work, contender, &events, cores, options, results)
                .with_context(|| format!("running {work} on {}", contender.name()))?;
        }
    }
    Ok(())
}

fn take_turn(
    work: &'static str,
    contender: &Installed,
    events: &Events,
    cores: Cores,
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    let (name, dialect) = (contender.name(), contender.spec.dialect);
    let server = Server::start(contender, events.ample_megabytes(), cores)?;
    Session::open(&server, dialect, events)?.ingest(events.filled())?;

    let second = Duration::from_secs(1);
    let timetable = |write| Timetable {
        dialect,
        write,
        between_writes: second * INGEST.width as u32 / options.write_rate.get(),
        between_gets: second / GETS_A_SECOND,
    };
    let mut rng = Rng::with_seed(SEED);
    let get = || events.nth(rng.usize(..events.count()));

    let paced = if work == TAIL_GROWTH {
        let further = in_order(events, events.spare(), INGEST.width);
        timetable(Operation::Ingest).run(&server, further, get)?
    } else {
        timetable(Operation::Only(Verb::Set)).run(&server, overwrites(events, SEED + 1), get)?
    };
    record(work, name, &paced, options, results);
    Ok(())
}

/// As many random overwrites as there are events.
fn overwrites(events: &Events, seed: u64) -> impl FnMut(usize, &mut Vec<Event>) {
    let mut rng = Rng::with_seed(seed);
    let indexes = iter::repeat_with(move || rng.usize(..events.count()));
    let mut remaining = indexes.take(events.count()).map(|index| events.nth(index));
    move |_, chosen| chosen.extend(remaining.by_ref().take(INGEST.width))
}

fn record(
    work: &'static str,
    name: &'static str,
    paced: &Paced,
    options: &Options,
    results: &mut Results,
) {
    let micros = |quantile| paced.get_nanos.value_at_quantile(quantile) as f64 / 1000.0;
    let rate = paced.events_written as f64 / paced.elapsed.as_secs_f64();
    eprintln!(
        "    {rate:.0} writes a second; gets p50 {:.0}, p99 {:.0}, p99.9 {:.0}, max {:.0} µs; frozen {:.1?}",
        micros(0.5),
        micros(0.99),
        micros(0.999),
        micros(1.0),
        paced.frozen
    );
    if rate < RATE_HELD * f64::from(options.write_rate.get()) {
        results.disqualify(work, name, "it fell behind the writes");
    }
    results.add(work, GET_TAIL, name, micros(0.999));
}
