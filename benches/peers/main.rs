//! Measures tallyd beside the peers that are installed. `docs/benchmark.md` gives the method.
//!
//! Tables go to stdout as Markdown, and progress to stderr.

mod batch;
mod console;
mod contenders;
mod dialect;
mod events;
mod footprint;
mod load;
mod options;
mod paced;
mod queries;
mod recovery;
mod report;
mod results;
mod server;
mod tail;
mod targets;
mod workloads;
mod zipf;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::contenders::Installed;
use crate::events::Events;
use crate::options::Options;
use crate::results::{MEMORY, Results};
use crate::server::{Cores, Server};
use crate::workloads::{Session, WORKLOADS};

fn main() -> Result<()> {
    let options = Options::parse();
    let cores = Cores::choose(options.server_core, options.load_core)?;

    println!("### Contenders\n");
    let contenders = contenders::find(&options)?;
    ensure!(!contenders.is_empty(), "no chosen contender is installed");

    let mut results = Results::default();
    if WORKLOADS.iter().any(|workload| options.runs(workload.name)) {
        let events = Events::new(options.events);
        for round in 0..options.rounds.get() {
            eprintln!("round {} of {}", round + 1, options.rounds);
            // A different contender goes first each round, so that drift favours none.
            for turn in 0..contenders.len() {
                let contender = &contenders[(round + turn) % contenders.len()];
                take_turn(contender, &events, cores, &options, &mut results)
                    .with_context(|| format!("measuring {}", contender.name()))?;
            }
        }
    }
    let mut outcome = Ok(());
    for measure in [
        tail::measure,
        queries::compare,
        queries::measure_indexed_ingest,
        footprint::measure_idle,
        footprint::measure_growth,
        recovery::measure,
    ] {
        outcome = outcome.and_then(|()| measure(&contenders, cores, &options, &mut results));
    }

    println!(
        "\nServer on core {}, load on core {}. Events: {}. Rounds: {}.",
        cores.server, cores.load, options.events, options.rounds
    );
    report::print_details(&results, &contenders);
    report::print_ratios(&results);
    report::print_footprints(&results, &contenders);
    report::print_growths(&results);
    // A failure is reported after the tables, so that it does not cost the minutes before it.
    outcome?;

    report::print_console(&console::measure(&contenders, cores, &options)?);
    report::print_hit_ratios(&zipf::compare(&contenders, cores, &options)?);
    Ok(())
}

/// Starts a fresh server, fills it, and runs the chosen workloads on it.
fn take_turn(
    contender: &Installed,
    events: &Events,
    cores: Cores,
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    let name = contender.name();
    let server = Server::start(contender, events.ample_megabytes(), cores)?;
    let session = Session::open(&server, contender.spec.dialect, events)?;

    for workload in WORKLOADS {
        let wanted = workload.fills() || options.runs(workload.name);
        let applies = session.supports(workload) && (workload.writes() || contender.runs_reads());
        if !wanted || !applies {
            continue;
        }
        server.wait_for_children()?;
        if options.pause {
            eprintln!("    press Enter to run {}", workload.name);
            std::io::stdin().read_line(&mut String::new())?;
        }
        let sample = session
            .run(workload, options.duration)
            .with_context(|| format!("running {}", workload.name))?;
        eprintln!(
            "    {:<20}{:>11.0} a second{:>8.0} ns of server CPU",
            workload.name,
            sample.throughput(),
            sample.server_nanos()
        );
        results.add_sample(workload.name, name, sample);
        if workload.fills() {
            let bytes = server.resident_bytes()? as f64 / events.count() as f64;
            results.add(workload.name, MEMORY, name, bytes);
        }
    }
    Ok(())
}
