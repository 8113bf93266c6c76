//! The command line: the server's flags and the subcommands.

mod access;
mod check;
mod connect;
mod counts;
mod dump;
mod ingest;
mod last;
mod logging;
mod options;
mod restore;
mod serve;
mod size;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A key/value server for counters and events that speaks memcached's protocols.
#[derive(Parser)]
#[command(
    name = "tallyd",
    version,
    args_conflicts_with_subcommands = true,
    args_override_self = true
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    options: options::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Store JSON records from files or a pipe as events
    Ingest(ingest::Args),
    /// Print a day's event counts by the hour
    Counts(counts::Args),
    /// Print the newest events of an hour or a day
    Last(last::Args),
    /// Write the items of a running tallyd or memcached as JSON Lines
    Dump(dump::Args),
    /// Load a dump into a running server
    Restore(restore::Args),
    /// Verify a data folder, or repair it
    Check(check::Args),
}

pub fn main() -> ExitCode {
    // Before much is allocated. The engine turns them on when its data has grown.
    crate::store::heap::allow_huge_pages(false);
    let cli = Cli::parse();
    let outcome: anyhow::Result<ExitCode> = match cli.command {
        Some(Command::Ingest(args)) => ingest::run(args),
        Some(Command::Counts(args)) => counts::run(args),
        Some(Command::Last(args)) => last::run(args),
        Some(Command::Dump(args)) => dump::run(args),
        Some(Command::Restore(args)) => restore::run(args),
        Some(Command::Check(args)) => check::run(args),
        None => serve::run(cli.options),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("tallyd: {error:#}");
        ExitCode::FAILURE
    })
}
