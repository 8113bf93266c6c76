//! `tallyd cluster wait`.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::progress::{Step, describe, follow};
use crate::cli::options::connect::ConnectArgs;
use crate::cli::options::duration::parse_duration;
use crate::cli::streams::say;
use crate::cluster::Status;

/// All must stay settled this long, as a node that has just started or died takes a moment to show.
const CALM: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// Also wait until this many nodes are up, as for one that has yet to start
    #[arg(long, value_name = "COUNT")]
    nodes: Option<usize>,

    /// Exit with 1 if it takes longer [default: no limit]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    within: Option<Duration>,

    #[command(flatten)]
    connect: ConnectArgs,
}

/// When the cluster was first seen settled, and how far each group was then.
struct Mark {
    at: Instant,
    applied: Vec<u64>,
}

pub fn run(args: Args) -> Result<()> {
    let (options, wanted, mut mark) = (args.connect.options()?, args.nodes.unwrap_or(0), None);
    let status = follow(&options, args.within, |status| {
        ensure!(
            !status.is_removed || options.servers.are_several(),
            "that node has been removed from its cluster; give another to --server"
        );
        Ok(judge(status, wanted, &mut mark))
    })?;
    say(format_args!(
        "{} nodes are up: {}",
        status.nodes_up(),
        status.summary()
    ))
}

fn judge(status: &Status, wanted: usize, mark: &mut Option<Mark>) -> Step {
    let up = status.nodes_up();
    if !status.is_settled || up < wanted {
        *mark = None;
        return Step::Waiting(match status.is_settled {
            true => format!("{up} of {wanted} nodes are up"),
            false => describe(status),
        });
    }
    let mark = mark.get_or_insert_with(|| Mark {
        at: Instant::now(),
        applied: status.groups.iter().map(|group| group.applied).collect(),
    });
    // Under load no copy's lag stays at 0, so each has to pass a fixed point instead.
    let behind = (status.groups.iter().zip(&mark.applied)).flat_map(|(group, &marked)| {
        let lags = group.copies.iter().filter_map(|copy| copy.lag);
        lags.map(move |lag| marked.saturating_sub(group.applied.saturating_sub(lag)))
    });
    match behind.sum::<u64>() {
        _ if mark.at.elapsed() < CALM => Step::Waiting("making sure that all stays settled".into()),
        0 => Step::Done,
        entries => Step::Waiting(format!("copies are catching up; entries to go: {entries}")),
    }
}
