//! `tallyd bucket`: lists, creates, limits and drops the buckets of a running server.

use std::io::{self, IsTerminal, Write};
use std::num::NonZeroU64;
use std::process::ExitCode;

use indicatif::{HumanBytes, HumanCount};

use crate::cli::options::connect::ConnectArgs;
use crate::cli::options::{bucket_name, size};
use crate::cli::streams::check_output;
use crate::cli::table::table;
use crate::client::{Buckets, Fault};
use crate::protocol::usage::BucketUsage;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the buckets with their sizes and quotas; into a pipe, only their names
    List {
        /// Print the sizes and quotas into a pipe too
        #[arg(short, long)]
        long: bool,

        #[command(flatten)]
        connect: ConnectArgs,
    },
    /// Create an empty bucket
    Create(Named),
    /// Change a bucket's settings
    Set {
        /// The most that its keys and values may take, uncompressed: bytes, a size such as 10g, or none
        #[arg(long, value_name = "SIZE", value_parser = quota)]
        quota: Quota,

        #[command(flatten)]
        bucket: Named,
    },
    /// Remove a bucket and all that it holds
    Drop(Named),
}

#[derive(clap::Args)]
pub struct Named {
    /// Up to 100 letters, digits or _ - . %
    #[arg(value_parser = bucket_name, help_heading = None)]
    name: String,

    #[command(flatten)]
    connect: ConnectArgs,
}

#[derive(Clone)]
pub struct Quota(Option<NonZeroU64>);

fn quota(text: &str) -> Result<Quota, String> {
    if text == "none" {
        return Ok(Quota(None));
    }
    let bytes = size::bytes(text).map_err(|expected| format!("{expected}, or none"))?;
    Ok(Quota(NonZeroU64::new(bytes as u64)))
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    let buckets = |connect: ConnectArgs| anyhow::Ok(Buckets::connect(&connect.options()?)?);
    match command {
        Command::List { long, connect } => {
            let mut buckets = buckets(connect)?;
            let text = match (long || io::stdout().is_terminal()).then(|| buckets.usage()) {
                Some(Ok(usage)) => describe(&usage),
                Some(Err(error)) if long || !matches!(error.fault, Fault::Lacks(_)) => {
                    return Err(error.into());
                }
                _ => buckets.list()?.join("\n"),
            };
            check_output(writeln!(io::stdout(), "{text}"))?;
        }
        Command::Create(Named { name, connect }) => buckets(connect)?.create(&name)?,
        Command::Set { quota, bucket } => {
            buckets(bucket.connect)?.set_quota(&bucket.name, quota.0)?
        }
        Command::Drop(Named { name, connect }) => buckets(connect)?.remove(&name)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(buckets: &[BucketUsage]) -> String {
    let size = |bytes| HumanBytes(bytes).to_string();
    let row = |bucket: &BucketUsage| {
        [
            bucket.name.clone(),
            HumanCount(bucket.items).to_string(),
            size(bucket.data_bytes),
            bucket.quota_bytes.map_or("none".to_owned(), size),
            size(bucket.memory_bytes),
            size(bucket.disk_bytes),
        ]
    };
    let heading = ["BUCKET", "ITEMS", "USED", "QUOTA", "MEMORY", "DISK"];
    table(heading, 1..heading.len(), buckets.iter().map(row))
}
