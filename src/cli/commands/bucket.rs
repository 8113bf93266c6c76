//! `tallyd bucket`: lists, creates and drops the buckets of a running server.

use std::io::{self, Write};
use std::process::ExitCode;

use crate::cli::options::bucket_name;
use crate::cli::options::connect::ConnectArgs;
use crate::cli::streams::check_output;
use crate::client::Buckets;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the buckets' names
    List(ConnectArgs),
    /// Create an empty bucket
    Create(Named),
    /// Remove a bucket and all that it holds
    Drop(Named),
}

#[derive(clap::Args)]
pub struct Named {
    /// Up to 100 letters, digits or _ - . %
    #[arg(value_parser = bucket_name)]
    name: String,

    #[command(flatten)]
    connect: ConnectArgs,
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    let buckets = |connect: ConnectArgs| anyhow::Ok(Buckets::connect(&connect.options()?)?);
    match command {
        Command::List(connect) => {
            let names = buckets(connect)?.list()?;
            check_output(writeln!(io::stdout(), "{}", names.join("\n")))?;
        }
        Command::Create(Named { name, connect }) => buckets(connect)?.create(&name)?,
        Command::Drop(Named { name, connect }) => buckets(connect)?.remove(&name)?,
    }
    Ok(ExitCode::SUCCESS)
}
