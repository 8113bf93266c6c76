//! Running the event workloads on servers that stand side by side.

use anyhow::{Context, Result};

use crate::contenders::Installed;
use crate::events::Events;
use crate::load::Sample;
use crate::options::Options;
use crate::results::{MEMORY, Results};
use crate::server::{Cores, Server};
use crate::workloads::{Session, WORKLOADS, Workload};

/// A shared machine's speed changes from second to second. Short turns let every server meet the
/// same changes.
pub const TURNS: u32 = 5;

pub fn measure(
    contenders: &[Installed],
    cores: Cores,
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    if !WORKLOADS.iter().any(|workload| options.runs(workload.name)) {
        return Ok(());
    }
    let mut order = Vec::from_iter(contenders);
    for round in 1..=options.rounds.get() {
        eprintln!("round {round} of {}", options.rounds);
        run_round(&order, cores, options, results)?;
        // A different contender goes first each round, so that drift favours none.
        order.rotate_left(1);
    }
    Ok(())
}

fn run_round(
    contenders: &[&Installed],
    cores: Cores,
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    let (events, mut entrants) = (Events::new(options.events), Vec::new());
    for contender in contenders {
        entrants.push(Entrant::start(contender, &events, cores)?);
    }
    for workload in WORKLOADS
        .iter()
        .filter(|w| w.fills() || options.runs(w.name))
    {
        if options.pause {
            eprintln!("    press Enter to run {}", workload.name);
            std::io::stdin().read_line(&mut String::new())?;
        }
        for turn in 0..if workload.writes() { 1 } else { TURNS } {
            for entrant in entrants.iter().filter(|entrant| entrant.runs(workload)) {
                let (name, sample) = (
                    entrant.contender.name(),
                    entrant.run(workload, turn, options)?,
                );
                results.add_sample(workload.name, name, sample);
                if workload.fills() {
                    results.add(workload.name, MEMORY, name, entrant.bytes_per_event()?);
                }
            }
        }
    }
    Ok(())
}

/// A fresh server, whose counters are set.
pub struct Entrant<'a> {
    contender: &'a Installed,
    events: &'a Events,
    server: Server,
}

impl<'a> Entrant<'a> {
    pub fn start(contender: &'a Installed, events: &'a Events, cores: Cores) -> Result<Self> {
        let server = Server::start(contender, events.ample_megabytes(), cores)?;
        Session::open(&server, contender.spec.dialect, events)?;
        Ok(Self {
            contender,
            events,
            server,
        })
    }

    /// All of a workload that writes, or one turn of one that reads.
    pub fn run(&self, workload: &Workload, turn: u32, options: &Options) -> Result<Sample> {
        let duration = options.duration / if workload.writes() { 1 } else { TURNS };
        let sample = (self.session().run(workload, turn, duration))
            .with_context(|| format!("running {} on {}", workload.name, self.contender.name()))?;
        self.server.wait_for_children()?;
        Ok(sample)
    }

    pub fn bytes_per_event(&self) -> Result<f64> {
        Ok(self.server.resident_bytes()? as f64 / self.events.count() as f64)
    }

    fn runs(&self, workload: &Workload) -> bool {
        self.session().supports(workload) && (workload.writes() || self.contender.runs_reads())
    }

    fn session(&self) -> Session<'_> {
        Session::resume(&self.server, self.contender.spec.dialect, self.events)
    }
}
