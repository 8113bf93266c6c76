//! The command line: the server's flags and the subcommands.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A key/value server for counters and events that speaks memcached's protocols.
#[derive(Parser)]
#[command(name = "tallyd", version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome: anyhow::Result<ExitCode> = match cli.command {
        None => Ok(ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("tallyd: {error:#}");
        ExitCode::FAILURE
    })
}
