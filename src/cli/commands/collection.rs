//! `tallyd scope` and `tallyd collection`: list, create, limit and drop them on a running server.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::ensure;
use indicatif::{HumanBytes, HumanCount};

use super::bucket::{Consent, describe_limit, max_ttl_seconds};
use crate::cli::options::connect::ConnectArgs;
use crate::cli::options::{any_path, collection_path, scope_path};
use crate::cli::streams::check_output;
use crate::cli::table::table;
use crate::client::Buckets;
use crate::model::{DEFAULT_NAME, KeyspacePath, MaxTtl};
use crate::protocol::usage::BucketUsage;

#[derive(clap::Subcommand)]
pub enum ScopeCommand {
    /// Print the scopes' paths
    List(Within),
    /// Create a scope with no collections
    Create(NamedScope),
    /// Remove a scope, its collections and all that they hold
    Drop {
        #[command(flatten)]
        consent: Consent,

        #[command(flatten)]
        scope: NamedScope,
    },
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the collections with their sizes and settings; into a pipe, only their paths
    List {
        /// Print the sizes and settings into a pipe too
        #[arg(short, long)]
        long: bool,

        #[command(flatten)]
        within: Within,
    },
    /// Create an empty collection in a scope that exists
    Create {
        #[arg(long, value_name = "DURATION", value_parser = max_ttl, default_value = "bucket", help = MAX_TTL)]
        max_ttl: MaxTtl,

        #[command(flatten)]
        collection: NamedCollection,
    },
    /// Change a collection's settings
    Set {
        #[arg(long, value_name = "DURATION", value_parser = max_ttl, help = MAX_TTL)]
        max_ttl: MaxTtl,

        #[command(flatten)]
        collection: NamedCollection,
    },
    /// Remove a collection and all that it holds
    Drop {
        #[command(flatten)]
        consent: Consent,

        #[command(flatten)]
        collection: NamedCollection,
    },
}

const MAX_TTL: &str = "What is written from now on expires within this: such as 30d, none, or bucket for the bucket's";

#[derive(clap::Args)]
pub struct Within {
    /// Only those of this bucket or scope
    #[arg(value_name = "BUCKET[:SCOPE]", value_parser = any_path, help_heading = None)]
    path: Option<String>,

    #[command(flatten)]
    connect: ConnectArgs,
}

#[derive(clap::Args)]
pub struct NamedScope {
    /// The scope's name has up to 251 letters, digits or _ - %
    #[arg(value_name = "BUCKET:SCOPE", value_parser = scope_path, help_heading = None)]
    path: String,

    #[command(flatten)]
    connect: ConnectArgs,
}

#[derive(clap::Args)]
pub struct NamedCollection {
    /// The collection's name has up to 251 letters, digits or _ - %. Every bucket has the scope _default
    #[arg(value_name = "BUCKET:SCOPE:COLLECTION", value_parser = collection_path, help_heading = None)]
    path: String,

    #[command(flatten)]
    connect: ConnectArgs,
}

fn max_ttl(text: &str) -> Result<MaxTtl, &'static str> {
    match text {
        "bucket" => Ok(MaxTtl::OfBucket),
        _ => Ok((max_ttl_seconds(text)?.0).map_or(MaxTtl::Unlimited, MaxTtl::Seconds)),
    }
}

pub fn run_on_scope(command: ScopeCommand) -> anyhow::Result<ExitCode> {
    match command {
        ScopeCommand::List(within) => {
            let scopes = server(&within.connect)?.scopes()?;
            print(&within.keep(scopes, |it| it)?.join("\n"))?
        }
        ScopeCommand::Create(it) => server(&it.connect)?.create_scope(&it.path)?,
        ScopeCommand::Drop { consent, scope } => {
            if KeyspacePath::split(&scope.path).scope != Some(DEFAULT_NAME) {
                ask_to_drop(&scope.path, &scope.connect, &consent)?;
            }
            server(&scope.connect)?.drop_scope(&scope.path)?
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::List { long, within } if long || io::stdout().is_terminal() => {
            let usage = server(&within.connect)?.usage_by_collection()?;
            print(&describe(&within.keep(usage, |it| &it.name)?))?
        }
        Command::List { within, .. } => {
            let paths = server(&within.connect)?.collections()?;
            print(&within.keep(paths, |it| it)?.join("\n"))?
        }
        Command::Create {
            max_ttl,
            collection: it,
        } => server(&it.connect)?.create_collection(&it.path, max_ttl)?,
        Command::Set {
            max_ttl,
            collection: it,
        } => server(&it.connect)?.set_collection_ttl(&it.path, max_ttl)?,
        Command::Drop {
            consent,
            collection: it,
        } => {
            if !KeyspacePath::split(&it.path).is_default_collection() {
                ask_to_drop(&it.path, &it.connect, &consent)?;
            }
            server(&it.connect)?.drop_collection(&it.path)?
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Within {
    /// Fails if it names what the server does not have.
    fn keep<T>(&self, mut all: Vec<T>, path_of: impl Fn(&T) -> &String) -> anyhow::Result<Vec<T>> {
        let Some(within) = self.path.as_deref().map(KeyspacePath::split) else {
            return Ok(all);
        };
        all.retain(|it| within.contains(KeyspacePath::split(path_of(it))));
        ensure!(
            !all.is_empty()
                || server(&self.connect)?
                    .scopes()?
                    .contains(&within.to_string()),
            "there is no {} {within}",
            within.kind()
        );
        Ok(all)
    }
}

fn server(connect: &ConnectArgs) -> anyhow::Result<Buckets> {
    Ok(Buckets::connect(&connect.options()?)?)
}

fn print(lines: &str) -> anyhow::Result<()> {
    match lines {
        "" => Ok(()),
        _ => check_output(writeln!(io::stdout(), "{lines}")),
    }
}

fn ask_to_drop(path: &str, connect: &ConnectArgs, consent: &Consent) -> anyhow::Result<()> {
    let mut usage = server(connect)?.usage_by_collection()?;
    usage.retain(|it| KeyspacePath::split(path).covers(&it.name));
    consent.ask_to_drop(path, &usage)
}

fn describe(collections: &[BucketUsage]) -> String {
    let size = |bytes| HumanBytes(bytes).to_string();
    let row = |collection: &BucketUsage| {
        [
            collection.name.clone(),
            HumanCount(collection.items).to_string(),
            size(collection.data_bytes),
            size(collection.memory_bytes),
            size(collection.disk_bytes),
            describe_limit(collection.max_ttl_seconds),
        ]
    };
    let heading = ["COLLECTION", "ITEMS", "USED", "MEMORY", "DISK", "MAX-TTL"];
    table(heading, 1..heading.len(), collections.iter().map(row))
}
