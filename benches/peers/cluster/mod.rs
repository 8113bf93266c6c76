//! What a cluster costs, and how it behaves when a node fails or joins.

mod changes;
mod costs;
mod fleet;

use anyhow::{Context, Result};

use crate::contenders::{Installed, TALLYD, VALKEY_ALWAYS};
use crate::events::Events;
use crate::options::Options;
use crate::results::{Limit, Results, Single};
use crate::server::Cores;
use fleet::Founding;

pub const TALLYD_CLUSTER: &str = "tallyd-cluster";
pub const CLUSTER_ONE_STEP: &str = "tallyd-cluster, one step";
pub const VALKEY_REPLICATED: &str = "valkey-replicated";

type Work = fn(&mut Bench) -> Result<()>;

pub const WORK: [(&str, Work); 7] = [
    ("cluster-ingest", costs::ingest),
    ("cluster-sizes", costs::sizes),
    ("cluster-idle", costs::idle),
    ("cluster-planner", costs::planner),
    ("cluster-failover", changes::failover),
    ("cluster-growth", changes::growth),
    ("cluster-soak", changes::soak),
];

pub struct Bench<'a> {
    work: &'static str,
    tallyd: &'a Installed,
    valkey: Option<&'a Installed>,
    cores: Cores,
    options: &'a Options,
    results: &'a mut Results,
}

impl<'a> Bench<'a> {
    fn founding(&self, nodes: usize, events: &Events) -> Result<Founding<'a>> {
        Founding::new(self.tallyd, nodes, events.ample_megabytes(), self.cores)
    }

    fn record(&mut self, what: impl Into<String>, figure: f64, limit: Limit) {
        (self.results.singles).push(Single::new(self.work, what, figure, limit));
    }
}

pub fn measure(
    contenders: &[Installed],
    cores: Cores,
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    let named = |name| contenders.iter().find(|it| it.name() == name);
    let (Some(tallyd), valkey) = (named(TALLYD), named(VALKEY_ALWAYS)) else {
        return Ok(());
    };
    for (work, run) in WORK.into_iter().filter(|(work, _)| options.runs(work)) {
        eprintln!("{work}");
        let mut bench = Bench {
            work,
            tallyd,
            valkey,
            cores,
            options,
            results,
        };
        run(&mut bench).with_context(|| format!("measuring {work}"))?;
    }
    Ok(())
}
