//! Being called as `memcached`: a cache with memcached's defaults, and the rest of its flags.
//!
//! A flag that tunes memcached's internals is accepted and logged. One that would change security
//! or behaviour is honoured or refused, never ignored.

use std::fs;
use std::path::PathBuf;
use std::process::{self, ExitCode};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::Resettable;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command};
use nix::unistd::{Uid, User, setgid, setuid};

use super::serve;
use crate::cli::logging;
use crate::cli::options::{EVERY_ADDRESS, Options, cluster};
use crate::cli::program::MEMCACHED;

/// The letter, the long name, and whether a value follows.
type Flag = (char, &'static str, bool);

const NO_EFFECT: [Flag; 10] = [
    ('b', "listen-backlog", true),
    ('D', "prefix-delimiter", true),
    ('f', "slab-growth-factor", true),
    ('k', "lock-memory", false),
    ('L', "enable-largepages", false),
    ('n', "slab-min-size", true),
    ('N', "napi-ids", true),
    ('r', "enable-coredumps", false),
    ('R', "max-reqs-per-event", true),
    ('W', "disable-watch", false),
];

#[rustfmt::skip]
const REFUSED: [(Flag, &str); 5] = [
    (('A', "enable-shutdown", false), "there is no shutdown command; send SIGTERM"),
    (('C', "disable-cas", false), "every item has a CAS"),
    (('d', "daemon", false), "tallyd stays in the foreground; leave the rest to a service manager"),
    (('e', "memory-file", true), "to keep items through a restart, run tallyd as a data store"),
    (('X', "disable-dumping", false), "any client may list keys; to keep clients out, use -Y FILE"),
];

/// The `-o` options that only tune. Any other is refused, so a future one is never ignored.
const TUNING: &str = "\
    hash_algorithm hashpower hot_lru_pct hot_max_factor inline_ascii_resp lru_crawler \
    lru_crawler_sleep lru_crawler_tocrawl lru_maintainer maxconns_fast modern no_chunked_items \
    no_drop_privileges no_hashexpand no_inline_ascii_resp no_lru_crawler no_lru_maintainer \
    no_maxconns_fast no_modern no_slab_automove no_slab_reassign read_buf_mem_limit \
    resp_obj_mem_limit slab_automove slab_automove_freeratio slab_automove_ratio \
    slab_automove_window slab_chunk_max slab_reassign slab_sizes ssl_ca_cert ssl_kernel_tls \
    ssl_session_cache ssl_wbuf_size tail_repair_time temporary_ttl track_sizes warm_lru_pct \
    warm_max_factor watcher_logbuf_size worker_logbuf_size";

#[derive(Args)]
#[command(next_help_heading = "As memcached")]
struct Flags {
    /// When started as root, become this user
    #[arg(short, long, value_name = "NAME")]
    user: Option<String>,

    /// Write the process id to this file
    #[arg(short = 'P', long, value_name = "FILE")]
    pidfile: Option<PathBuf>,

    /// Only auto is accepted: every port speaks all the protocols
    #[arg(short = 'B', long, value_name = "auto", hide_possible_values = true,
        value_parser = ["auto", "auto-negotiate"])]
    protocol: Option<String>,

    /// Require a login. The users come from -Y or TALLYD_USER, not from a SASL database
    #[arg(short = 'S', long)]
    enable_sasl: bool,

    /// Require TLS, with -o ssl_chain_cert=FILE,ssl_key=FILE
    #[arg(short = 'Z', long)]
    enable_ssl: bool,

    /// Extended options. Those that tune memcached's internals have no effect
    #[arg(short = 'o', long, value_name = "OPTIONS", value_delimiter = ',')]
    extended: Vec<String>,
}

pub fn command() -> Command {
    let hidden = |(short, long, has_value): Flag| {
        let action = if has_value {
            ArgAction::Set
        } else {
            ArgAction::SetTrue
        };
        let arg = Arg::new(long).short(short).long(long);
        arg.action(action).hide(true)
    };
    Flags::augment_args(Options::augment_args(Command::new(MEMCACHED)))
        .about("tallyd as a cache, with memcached's flags and defaults")
        .display_name("tallyd")
        .version(env!("CARGO_PKG_VERSION"))
        .args_override_self(true)
        .args(NO_EFFECT.map(hidden))
        .args(REFUSED.map(|(flag, _)| hidden(flag)))
        .mut_arg("listen", |arg| arg.default_value(EVERY_ADDRESS))
        .mut_arg("threads", |arg| {
            arg.default_value("4").help("Worker threads")
        })
        .mut_arg("cache", |arg| arg.hide(true))
        .mut_arg("data_dir", |arg| arg.hide(true))
        .mut_arg("fsync", |arg| arg.hide(true))
        // A cluster is refused, so nobody should first be asked to complete its options.
        .mut_args(|arg| match arg.get_help_heading() {
            Some(cluster::HEADING) => arg.hide(true).requires(Resettable::Reset),
            _ => arg,
        })
}

pub struct Memcached {
    pub options: Options,
    flags: Flags,
    without_effect: Vec<String>,
}

impl Memcached {
    pub fn new(matches: &ArgMatches) -> Result<Memcached> {
        let is_given = |name| matches.value_source(name) == Some(ValueSource::CommandLine);
        for ((short, long, _), reason) in REFUSED {
            ensure!(!is_given(long), "-{short} is not supported: {reason}");
        }
        let tuning = NO_EFFECT.into_iter().filter(|flag| is_given(flag.1));
        let mut memcached = Memcached {
            options: Options::new(matches)?,
            flags: clap::FromArgMatches::from_arg_matches(matches)?,
            without_effect: tuning.map(|(short, ..)| format!("-{short}")).collect(),
        };
        memcached.apply_extended()?;
        Ok(memcached)
    }

    fn apply_extended(&mut self) -> Result<()> {
        let (mut chain, mut key) = (None, None);
        for option in &self.flags.extended {
            match option.split_once('=').unwrap_or((option, "")) {
                ("ssl_chain_cert", path) => chain = Some(PathBuf::from(path)),
                ("ssl_key", path) => key = Some(PathBuf::from(path)),
                // What tallyd does anyway: PEM, no client certificates, and TLS 1.2 or later.
                ("", "")
                | ("idle_timeout" | "ssl_verify_mode", "0")
                | ("ssl_keyformat", "1")
                | ("ssl_min_version", "0" | "1" | "2") => {}
                (name, _) if TUNING.split(' ').any(|known| known == name) => {
                    self.without_effect.push(format!("-o {name}"));
                }
                _ => bail!("-o {option:?} is not supported"),
            }
        }
        let access = &mut self.options.access;
        if !self.flags.enable_ssl {
            ensure!(
                chain.is_none() && key.is_none(),
                "-o ssl_chain_cert and ssl_key need -Z"
            );
        } else if let Some(chain) = chain {
            // The key may be in the chain's file.
            access.tls_key = Some(key.unwrap_or_else(|| chain.clone()));
            access.tls_cert = Some(chain);
        } else {
            ensure!(access.tls_cert.is_some(), "-Z needs -o ssl_chain_cert=FILE");
        }
        Ok(())
    }

    pub fn run(mut self) -> Result<ExitCode> {
        match &self.flags.user {
            Some(name) if Uid::effective().is_root() => {
                become_user(name).with_context(|| format!("-u: cannot become {name:?}"))?;
            }
            Some(_) => self.without_effect.push("-u".into()),
            None => {}
        }
        ensure!(
            !self.flags.enable_sasl || !self.options.access.users()?.is_empty(),
            "-S needs users, and tallyd reads no SASL database: give -Y FILE with user:password \
             lines, or set TALLYD_USER and TALLYD_PASSWORD"
        );
        logging::start(self.options.verbose, self.options.log_format);
        for flag in &self.without_effect {
            tracing::info!("{flag} has no effect");
        }
        let Some(pidfile) = &self.flags.pidfile else {
            return serve::run(self.options);
        };
        fs::write(pidfile, format!("{}\n", process::id()))
            .with_context(|| format!("-P: cannot write {}", pidfile.display()))?;
        let outcome = serve::run(self.options);
        let _ = fs::remove_file(pidfile);
        outcome
    }
}

fn become_user(name: &str) -> Result<()> {
    let user = User::from_name(name)?.context("there is no such user")?;
    // A user namespace may forbid this, and memcached goes on then too.
    #[cfg(target_os = "linux")]
    match nix::unistd::setgroups(&[]) {
        Ok(()) | Err(nix::Error::EPERM) => {}
        Err(errno) => return Err(errno.into()),
    }
    setgid(user.gid)?;
    Ok(setuid(user.uid)?)
}
