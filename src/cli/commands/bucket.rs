//! `tallyd bucket`: lists, creates, limits, flushes and drops the buckets of a running server.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::num::{NonZeroU32, NonZeroU64};
use std::process::ExitCode;

use anyhow::ensure;
use indicatif::{HumanBytes, HumanCount};

use crate::cli::options::connect::ConnectArgs;
use crate::cli::options::{bucket_name, size};
use crate::cli::streams::{answer_to, check_output, note};
use crate::cli::table::table;
use crate::client::{Buckets, Fault};
use crate::events::removal::Removal;
use crate::model::DEFAULT_BUCKET;
use crate::model::duration::{format_duration, parse_duration};
use crate::protocol::usage::BucketUsage;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the buckets with their sizes and settings; into a pipe, only their names
    List {
        /// Print the sizes and settings into a pipe too
        #[arg(short, long)]
        long: bool,

        #[command(flatten)]
        connect: ConnectArgs,
    },
    /// Create an empty bucket
    Create(Named),
    /// Change a bucket's settings
    #[command(group = clap::ArgGroup::new("setting").required(true).multiple(true))]
    Set {
        /// The most that its keys and values may take, uncompressed: bytes, a size such as 10g, or none
        #[arg(long, value_name = "SIZE", value_parser = quota, group = "setting")]
        quota: Option<Limit<NonZeroU64>>,

        /// Remove the events and counters of hours that are older than this: such as 30d, or none
        #[arg(long, value_name = "DURATION", value_parser = retention, group = "setting")]
        retention: Option<Limit<NonZeroU32>>,

        /// What is written from now on expires within this: such as 30d, or none
        #[arg(long, value_name = "DURATION", value_parser = max_ttl_seconds, group = "setting")]
        max_ttl: Option<Limit<NonZeroU32>>,

        /// Whether it can be flushed
        #[arg(long, value_parser = ["on", "off"], group = "setting")]
        flushing: Option<String>,

        #[command(flatten)]
        consent: Consent,

        #[command(flatten)]
        bucket: Named,
    },
    /// Remove the items of all of a bucket's collections
    Flush {
        #[command(flatten)]
        consent: Consent,

        #[command(flatten)]
        bucket: Named,
    },
    /// Remove a bucket and all that it holds
    Drop {
        #[command(flatten)]
        consent: Consent,

        #[command(flatten)]
        bucket: Named,
    },
}

#[derive(clap::Args)]
pub struct Consent {
    /// On a terminal, do not ask before removing data
    #[arg(short, long)]
    yes: bool,
}

impl Consent {
    /// Says what is about to be removed. A script is not asked, so that it does not hang.
    fn ask(&self, warning: impl Display) -> anyhow::Result<()> {
        note(warning);
        if !self.yes && io::stdin().is_terminal() {
            let answer = answer_to("Go on? [y/N]")?.to_lowercase();
            ensure!(answer == "y" || answer == "yes", "nothing was done");
        }
        Ok(())
    }

    /// `parts` are what `name` holds.
    pub fn ask_to_drop(&self, name: &str, parts: &[BucketUsage]) -> anyhow::Result<()> {
        items_in(parts).map_or(Ok(()), |items| {
            self.ask(format_args!(
                "This removes {name} with its {items}, for good."
            ))
        })
    }
}

/// `None` if there are none.
fn items_in(parts: &[BucketUsage]) -> Option<String> {
    let items: u64 = parts.iter().map(|it| it.items).sum();
    let bytes = HumanBytes(parts.iter().map(|it| it.data_bytes).sum());
    let plural = if items == 1 { "" } else { "s" };
    (items > 0).then(|| format!("{} item{plural} ({bytes})", HumanCount(items)))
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
pub struct Limit<T>(pub Option<T>);

fn quota(text: &str) -> Result<Limit<NonZeroU64>, String> {
    if text == "none" {
        return Ok(Limit(None));
    }
    let bytes = size::bytes(text).map_err(|expected| format!("{expected}, or none"))?;
    Ok(Limit(NonZeroU64::new(bytes as u64)))
}

fn retention(text: &str) -> Result<Limit<NonZeroU32>, &'static str> {
    if text == "none" {
        return Ok(Limit(None));
    }
    // A bare 30 or a 6m is far more likely to mean days or months, and would remove nearly all.
    let period = parse_duration(text)
        .ok()
        .filter(|it| it.as_secs() >= 3600 && text.parse::<u64>().is_err());
    let seconds = period.and_then(|period| NonZeroU32::new(period.as_secs().try_into().ok()?));
    let expected =
        "expected from an hour to 136 years, with its unit, such as 12h, 30d or 26w; or none";
    seconds.map(|seconds| Limit(Some(seconds))).ok_or(expected)
}

pub fn max_ttl_seconds(text: &str) -> Result<Limit<NonZeroU32>, &'static str> {
    if text == "none" {
        return Ok(Limit(None));
    }
    // A bare 30 may well mean days.
    let period = (parse_duration(text).ok()).filter(|_| text.parse::<u64>().is_err());
    let seconds = period.and_then(|it| i32::try_from(it.as_secs()).ok());
    let expected = "expected from a second to 68 years, with its unit, such as 90s or 30d; or none";
    let seconds = seconds.and_then(|it| NonZeroU32::new(it as u32));
    seconds.map(|seconds| Limit(Some(seconds))).ok_or(expected)
}

pub fn describe_limit(seconds: Option<NonZeroU32>) -> String {
    seconds.map_or("none".to_owned(), |it| format_duration(it.get()))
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
        Command::Set {
            quota,
            retention,
            max_ttl,
            flushing,
            consent,
            bucket: Named { name, connect },
        } => {
            let options = connect.options()?;
            if let Some(Limit(Some(period))) = retention
                && let Some(removal) = Removal::by(&options.in_bucket(&name), period)?
            {
                consent.ask(format_args!("This removes {removal}, for good."))?;
            }
            let mut buckets = Buckets::connect(&options)?;
            quota.map_or(Ok(()), |Limit(bytes)| buckets.set_quota(&name, bytes))?;
            retention.map_or(Ok(()), |Limit(period)| buckets.set_retention(&name, period))?;
            max_ttl.map_or(Ok(()), |Limit(seconds)| buckets.set_max_ttl(&name, seconds))?;
            flushing.map_or(Ok(()), |word| buckets.allow_flush(&name, word == "on"))?;
        }
        Command::Flush {
            consent,
            bucket: Named { name, connect },
        } => {
            let options = connect.options()?;
            if let Some(items) = items_in(Buckets::connect(&options)?.usage_of(&name)?.as_slice()) {
                consent.ask(format_args!(
                    "This removes the {items} of {name}, for good."
                ))?;
            }
            Buckets::connect(&options)?.flush(&name)?
        }
        Command::Drop {
            consent,
            bucket: Named { name, connect },
        } => {
            let options = connect.options()?;
            let usage = Buckets::connect(&options)?.usage_of(&name)?;
            consent.ask_to_drop(&name, usage.filter(|_| name != DEFAULT_BUCKET).as_slice())?;
            Buckets::connect(&options)?.remove(&name)?
        }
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
            describe_limit(bucket.retention_seconds),
            describe_limit(bucket.max_ttl_seconds),
        ]
    };
    let heading = [
        "BUCKET",
        "ITEMS",
        "USED",
        "QUOTA",
        "MEMORY",
        "DISK",
        "RETENTION",
        "MAX-TTL",
    ];
    table(heading, 1..heading.len(), buckets.iter().map(row))
}
