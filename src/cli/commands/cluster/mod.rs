//! `tallyd cluster`: looking at a cluster, and changing which nodes it has.

mod progress;
mod recover;
mod remove;
mod secret;
mod status;
mod wait;

use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the nodes, copies, leaders, lag and moves, as one node sees them
    ///
    /// It needs no majority. It exits with 1 if that node cannot serve every key.
    Status(status::Args),
    /// Wait until all is balanced and has its copies
    Wait(wait::Args),
    /// Move a live node's copies away, or rebuild those of a dead one, and then forget the node
    Remove(remove::Args),
    /// Go on without a majority that is lost for good. This can lose answered writes
    Recover(recover::Args),
    /// Write a random secret for TALLYD_CLUSTER_SECRET_FILE, unless the file exists
    Secret { file: PathBuf },
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Status(args) => return status::run(args),
        Command::Wait(args) => wait::run(args)?,
        Command::Remove(args) => remove::run(args)?,
        Command::Recover(args) => recover::run(args)?,
        Command::Secret { file } => secret::run(&file)?,
    }
    Ok(ExitCode::SUCCESS)
}
