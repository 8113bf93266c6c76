//! Measures tallyd beside the peers that are installed. `docs/benchmark-method.md` gives the method.
//!
//! Tables go to stdout as Markdown, and progress to stderr.

mod batch;
mod cluster;
mod cold;
mod console;
mod contenders;
mod dialect;
mod events;
mod footprint;
mod last_day;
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
mod turns;
mod views;
mod ways;
mod workers;
mod workloads;
mod zipf;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::options::Options;
use crate::results::Results;
use crate::server::Cores;

fn main() -> Result<()> {
    let options = Options::parse();
    let cores = Cores::choose(options.server_core, options.load_core)?;

    println!("### Contenders\n");
    let contenders = contenders::find(&options)?;
    ensure!(!contenders.is_empty(), "no chosen contender is installed");

    let mut results = Results::default();
    let mut outcome = Ok(());
    for measure in [
        turns::measure,
        ways::measure_in,
        ways::measure_out,
        tail::measure,
        queries::compare,
        queries::measure_indexed_ingest,
        last_day::measure,
        queries::scans::measure_scans,
        views::measure,
        workers::measure,
        footprint::measure_idle,
        footprint::measure_growth,
        recovery::measure,
        cold::measure,
        cluster::measure,
    ] {
        outcome = outcome.and_then(|()| measure(&contenders, cores, &options, &mut results));
    }

    println!(
        "\nServer on core {}, load on core {}. Events: {}. Rounds: {}.",
        cores.server, cores.load, options.events, options.rounds
    );
    report::print_details(&results, &contenders);
    report::print_ratios(&results);
    report::print_scans(&results);
    report::print_footprints(&results, &contenders);
    report::print_growths(&results);
    report::print_singles(&results);
    // A failure is reported after the tables, so that it does not cost the minutes before it.
    outcome?;

    report::print_console(&console::measure(&contenders, cores, &options)?);
    report::print_hit_ratios(&zipf::compare(&contenders, cores, &options)?);
    Ok(())
}
