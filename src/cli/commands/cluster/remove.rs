//! `tallyd cluster remove`.

use anyhow::Result;

use super::progress::{Step, describe, follow};
use crate::cli::options::cluster::peer;
use crate::cli::options::connect::ConnectArgs;
use crate::cli::streams::{note, say};
use crate::client::ClusterClient;
use crate::cluster::Status;

#[derive(clap::Args)]
pub struct Args {
    /// The node, with its cluster port, as `tallyd cluster status` gives it
    #[arg(value_name = "HOST:PORT", value_parser = peer)]
    node: String,

    /// Return as soon as the removal has begun
    #[arg(long)]
    no_wait: bool,

    #[command(flatten)]
    connect: ConnectArgs,
}

pub fn run(args: Args) -> Result<()> {
    let (options, node) = (args.connect.options()?, &args.node);
    let mut client = ClusterClient::connect(&options)?;
    client.remove(node)?;
    if args.no_wait {
        return say(format_args!(
            "{node} is leaving; `tallyd cluster wait` returns once it has left"
        ));
    }
    note(format_args!(
        "{node} is leaving, and goes on doing so if this command is interrupted"
    ));
    let mut was_up = true;
    follow(&options, None, |status| {
        let mut nodes = status.nodes.iter();
        let leaving = nodes.find(|it| it.is_leaving && it.address.eq_ignore_ascii_case(node));
        was_up = leaving.map_or(was_up, |it| it.is_up());
        Ok(match leaving.is_none() && is_current(status, node) {
            true => Step::Done,
            false => Step::Waiting(describe(status)),
        })
    })?;
    say(match was_up {
        true => format!("{node} has left the cluster, and can be stopped"),
        false => format!("{node} has left the cluster, and its copies have been rebuilt"),
    })
}

/// A node that is cut off may not have heard of the removal, unless that is what cut it off.
fn is_current(status: &Status, node: &str) -> bool {
    status.problem.is_none() || status.is_removed && status.this_node.eq_ignore_ascii_case(node)
}
