//! `tallyd cluster status`.

use std::process::ExitCode;

use anyhow::Result;
use indicatif::{HumanBytes, HumanCount};

use crate::cli::options::connect::ConnectArgs;
use crate::cli::streams::say;
use crate::cli::table::table;
use crate::client::ClusterClient;
use crate::client::display::printable;
use crate::cluster::{CopyStatus, GroupStatus, NodeStatus, Role, Status};

#[derive(clap::Args)]
pub struct Args {
    /// Print it as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    connect: ConnectArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let status = ClusterClient::connect(&args.connect.options()?)?.status()?;
    say(match args.json {
        true => serde_json::to_string_pretty(&status)?,
        false => describe(&status),
    })?;
    Ok(match status.problem {
        None => ExitCode::SUCCESS,
        Some(_) => ExitCode::FAILURE,
    })
}

fn describe(status: &Status) -> String {
    let summary = printable(&status.summary());
    // What a node knows of a cluster that it is not in is out of date.
    let (Some(cluster), Some(own)) = (&status.cluster, status.own_node()) else {
        return format!("Not serving: {summary}");
    };
    let verdict = match status.problem {
        Some(_) => "Not serving",
        None => "Serving",
    };
    let (cluster, own) = (printable(cluster), printable(&own.address));
    let nodes = table(
        ["NODE", "STATE", "COPIES", "LEADS", "LAG", ""],
        2..5,
        status.nodes.iter().map(node_row),
    );
    let moves = if status.groups_moving() > 0 {
        "MOVING"
    } else {
        ""
    };
    let groups = table(
        ["GROUP", "LEADER", "OTHER COPIES", moves],
        0..0,
        status.groups.iter().map(group_row),
    );
    format!("{verdict}: {summary}\nCluster {cluster}, as {own} sees it\n\n{nodes}\n\n{groups}")
}

fn node_row(node: &NodeStatus) -> [String; 6] {
    [
        node.address.clone(),
        node.condition().into(),
        node.copies.to_string(),
        node.leads.to_string(),
        node.lag
            .map_or("-".into(), |lag| HumanCount(lag).to_string()),
        node.trouble.clone().unwrap_or_default(),
    ]
}

fn group_row(group: &GroupStatus) -> [String; 4] {
    let is_other = |copy: &&CopyStatus| matches!(copy.role, Role::Follower | Role::Departing);
    let mut others = Vec::from_iter(group.copies.iter().filter(is_other).map(describe_copy));
    others.sort();
    [
        group.name(),
        group.leader.clone().unwrap_or("none".into()),
        others.join(", "),
        group.describe_move().unwrap_or_default(),
    ]
}

fn describe_copy(copy: &CopyStatus) -> String {
    let node = &copy.node;
    match (copy.received_bytes, copy.lag) {
        (Some(bytes), _) => format!("{node} (refilling, {})", HumanBytes(bytes)),
        (None, None) => format!("{node} (missing)"),
        (None, Some(0)) => node.clone(),
        (None, Some(lag)) => format!("{node} ({} behind)", HumanCount(lag)),
    }
}
