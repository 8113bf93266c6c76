//! The command line: the server's flags and the subcommands.

mod commands;
mod logging;
mod one_type;
mod options;
mod program;
mod signals;
mod streams;
mod table;

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;

use commands::memcached::{self, Memcached};
use commands::{
    bucket, check, cluster, collection, compact, counts, demo, dump, health, ingest, last, query,
    restore, serve, tail, types, user,
};
use options::connect::ConnectArgs;
use options::{Options, environment};
use program::{MEMCACHED, TALLYD, is_own_name};

const EXAMPLES: &str = "\
Examples:
  Serve 127.0.0.1:11211, with the data in ./tallyd-data:
    tallyd
  Serve the network, with a login:
    tallyd -l 0.0.0.0 -Y users.txt --data-dir /var/lib/tallyd -m 8g
  Found a cluster, with the same TALLYD_CLUSTER_SECRET on a, b and c:
    tallyd -l 0.0.0.0 -Y users.txt --cluster-port 7000 --peers a:7000,b:7000,c:7000
  Stand in for memcached:
    tallyd memcached -m 512 -c 4096 -I 5m
  Store events and count them:
    tallyd ingest --time-field time events.jsonl
    tallyd types
    tallyd counts RouterError --since 7d

A flag beats its variable. A switch's variable takes 1, true, yes, 0, false or no.";

/// A key/value server for counters and events that speaks memcached's protocols.
#[derive(Parser)]
#[command(
    name = TALLYD,
    after_help = EXAMPLES,
    version,
    args_conflicts_with_subcommands = true,
    args_override_self = true
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    /// Store logs and other records from files or a pipe as events
    Ingest(ingest::Args),
    /// List the types of events, with their counts
    Types(types::Args),
    /// Print a type's counts by the hour, day or month
    Counts(counts::Args),
    /// Print a type's newest events
    Last(last::Args),
    /// Print events as they are stored
    Tail(tail::Args),
    /// Run SQL++ statements, or open a shell for them
    Query(query::Args),
    /// Write the items of a running tallyd or memcached as JSON Lines
    Dump(dump::Args),
    /// Load a dump into a running server
    Restore(restore::Args),
    /// List, create, limit, flush or drop buckets
    #[command(subcommand)]
    Bucket(bucket::Command),
    /// List, create or drop a bucket's scopes
    #[command(subcommand)]
    Scope(collection::ScopeCommand),
    /// List, create, limit or drop collections
    #[command(subcommand)]
    Collection(collection::Command),
    /// List, add, change, drop or back up users
    #[command(subcommand)]
    User(user::Command),
    /// Show a cluster, wait for it, remove a node, or recover from a lost majority
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Shrink a running server's data to its smallest form on disk; in a cluster, one node's
    Compact(ConnectArgs),
    /// Show the console on a throwaway server with made-up events
    Demo(demo::Args),
    /// Verify a data folder, or repair it
    Check(check::Args),
    /// Exit with 0 if a server answers on its data port
    ///
    /// Without --server, it asks the server that this container runs or that the TALLYD_*
    /// variables describe. With several servers, one answer is enough.
    Health(health::Args),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(tallyd completions bash)")]
    Completions { shell: Shell },
}

/// What a command line asks for.
enum Invocation {
    Server(Options),
    Memcached(Memcached),
    Subcommand(Command, ArgMatches),
}

impl Invocation {
    fn parse(mut words: Vec<OsString>) -> Result<Invocation> {
        // The image's entry point is `tallyd`, and its command may name a program again.
        if words.get(1).is_some_and(|word| is_own_name(word)) {
            words.remove(0);
        }
        let matches = |command, words| {
            let matches = environment::apply(command).try_get_matches_from(words);
            matches.map_err(environment::name_the_variable)
        };
        if (words.first()).is_some_and(|word| Path::new(word).ends_with(MEMCACHED)) {
            words.insert(1, "--cache".into());
            let matches = matches(memcached::command(), words)?;
            return Memcached::new(&matches).map(Invocation::Memcached);
        }
        let mut cli = Cli::command();
        if (words.get(1)).is_none_or(|word| cli.find_subcommand(word).is_none()) {
            return Options::new(&matches(cli, words)?).map(Invocation::Server);
        }
        // A mistake in the server's variables is no concern of a subcommand.
        cli = cli.mut_args(environment::without_variable);
        let matches = matches(cli, words)?;
        let (_, own) = matches.subcommand().expect("the first word names one");
        Ok(Invocation::Subcommand(
            Command::from_arg_matches(&matches)?,
            own.clone(),
        ))
    }

    fn run(self) -> Result<ExitCode> {
        signals::survive_file_size_limit()?;
        match self {
            Invocation::Server(options) => {
                logging::start(options.verbose, options.log_format);
                serve::run(options)
            }
            Invocation::Memcached(memcached) => memcached.run(),
            Invocation::Subcommand(command, matches) => match command {
                Command::Ingest(args) => ingest::run(args),
                Command::Types(args) => types::run(args),
                Command::Counts(args) => counts::run(args),
                Command::Last(args) => last::run(args),
                Command::Tail(args) => tail::run(args),
                Command::Query(args) => query::run(args),
                Command::Dump(args) => dump::run(args),
                Command::Restore(args) => restore::run(args),
                Command::Bucket(command) => bucket::run(command),
                Command::Scope(command) => collection::run_on_scope(command),
                Command::Collection(command) => collection::run(command),
                Command::User(command) => user::run(command),
                Command::Cluster(command) => cluster::run(command),
                Command::Compact(connect) => compact::run(connect),
                Command::Demo(args) => demo::run(args),
                Command::Check(args) => check::run(args),
                Command::Health(args) => health::run(args, &matches, server_options),
                Command::Completions { shell } => print_completions(shell),
            },
        }
    }
}

/// The options of the server that a command line starts, if it starts one.
fn server_options(words: Vec<OsString>) -> Result<Option<Options>> {
    Ok(match Invocation::parse(words)? {
        Invocation::Server(options) => Some(options),
        Invocation::Memcached(memcached) => Some(memcached.options),
        Invocation::Subcommand(..) => None,
    })
}

fn print_completions(shell: Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), TALLYD, &mut script);
    streams::check_output(io::stdout().write_all(&script))?;
    Ok(ExitCode::SUCCESS)
}

pub fn main() -> ExitCode {
    // Huge pages would waste memory in a small server. The engine turns them on as its data grows.
    crate::storage::memory::allow_huge_pages(false);
    let outcome = Invocation::parse(env::args_os().collect()).and_then(Invocation::run);
    outcome.unwrap_or_else(|error| match error.downcast::<clap::Error>() {
        Ok(usage) => usage.exit(),
        Err(error) => {
            eprintln!("tallyd: {error:#}");
            ExitCode::FAILURE
        }
    })
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;

    use super::*;

    #[test]
    fn every_option_of_the_server_and_check_has_its_variable() {
        let cli = Cli::command();
        let check = cli.find_subcommand("check").unwrap();
        for arg in cli.get_arguments().chain(check.get_arguments()) {
            let variable = |long: &str| format!("TALLYD_{}", long.to_uppercase().replace('-', "_"));
            let expected = arg.get_long().map(variable);
            assert_eq!(arg.get_env(), expected.as_deref().map(OsStr::new));
        }
    }
}
