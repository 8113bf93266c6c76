//! The servers under test, as data, and which of them are installed.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::dialect::Dialect;
use crate::options::Options;

pub const TALLYD: &str = "tallyd";
pub const TALLYD_EVERYSEC: &str = "tallyd-everysec";
pub const TALLYD_CACHE: &str = "tallyd-cache";
pub const EARLIER: &str = "earlier";
pub const EARLIER_CACHE: &str = "earlier-cache";
pub const MEMCACHED: &str = "memcached";
pub const VALKEY: &str = "valkey";
pub const VALKEY_ALWAYS: &str = "valkey-always";
pub const VALKEY_EVERYSEC: &str = "valkey-everysec";

pub const CONTENDERS: &[Contender] = &[
    Contender {
        name: TALLYD,
        program: Program::Tallyd,
        arguments: AS_A_STORE,
        dialect: Dialect::Binary,
    },
    Contender {
        name: TALLYD_EVERYSEC,
        program: Program::Tallyd,
        arguments: "--data-dir {dir} --fsync everysec -l 127.0.0.1:{port} --http-port {http} \
                    -m {megabytes} -t 1",
        dialect: Dialect::Binary,
    },
    Contender {
        name: TALLYD_CACHE,
        program: Program::Tallyd,
        arguments: AS_A_CACHE,
        dialect: Dialect::Binary,
    },
    Contender {
        name: EARLIER,
        program: Program::EarlierTallyd,
        arguments: AS_A_STORE,
        dialect: Dialect::Binary,
    },
    Contender {
        name: EARLIER_CACHE,
        program: Program::EarlierTallyd,
        arguments: AS_A_CACHE,
        dialect: Dialect::Binary,
    },
    Contender {
        name: MEMCACHED,
        program: Program::OnPath(&["memcached"]),
        // memcached needs `-u` when started by root, and ignores it otherwise.
        arguments: "-l 127.0.0.1:{port} -m {megabytes} -t 1 -U 0 -u nobody",
        dialect: Dialect::Binary,
    },
    Contender {
        name: VALKEY,
        program: VALKEY_OR_REDIS,
        // A bare `--save` turns snapshots off.
        arguments: "--bind 127.0.0.1 --port {port} --dir {dir} --appendonly no --save",
        dialect: Dialect::Resp,
    },
    Contender {
        name: VALKEY_ALWAYS,
        program: VALKEY_OR_REDIS,
        arguments: "--bind 127.0.0.1 --port {port} --dir {dir} --appendonly yes \
                    --appendfsync always --save",
        dialect: Dialect::Resp,
    },
    Contender {
        name: VALKEY_EVERYSEC,
        program: VALKEY_OR_REDIS,
        arguments: "--bind 127.0.0.1 --port {port} --dir {dir} --appendonly yes \
                    --appendfsync everysec --save",
        dialect: Dialect::Resp,
    },
];

const AS_A_STORE: &str =
    "--data-dir {dir} -l 127.0.0.1:{port} --http-port {http} -m {megabytes} -t 1";
const AS_A_CACHE: &str = "--cache -l 127.0.0.1:{port} -m {megabytes} -t 1";
const VALKEY_OR_REDIS: Program = Program::OnPath(&["valkey-server", "redis-server"]);

pub struct Contender {
    pub name: &'static str,
    program: Program,
    /// Split at spaces; then `{port}`, `{http}`, `{megabytes}` and `{dir}` are filled in.
    pub arguments: &'static str,
    pub dialect: Dialect,
}

enum Program {
    Tallyd,
    EarlierTallyd,
    /// The first of these that is installed.
    OnPath(&'static [&'static str]),
}

pub struct Installed {
    pub spec: &'static Contender,
    pub program: PathBuf,
}

impl Installed {
    pub fn name(&self) -> &'static str {
        self.spec.name
    }

    /// Valkey's log plays no part in a read, so its reads are measured once, without it.
    pub fn runs_reads(&self) -> bool {
        ![VALKEY_ALWAYS, VALKEY_EVERYSEC].contains(&self.name())
    }

    /// Whether `-t` gives its number of worker threads.
    pub fn takes_workers(&self) -> bool {
        self.spec.dialect != Dialect::Resp
    }

    pub fn is_tallyd(&self) -> bool {
        matches!(self.spec.program, Program::Tallyd)
    }
}

/// A turn in each round for those of `names` that are installed, a different one going first.
pub fn in_turns<'a>(
    contenders: &'a [Installed],
    names: &[&str],
    rounds: usize,
) -> Vec<&'a Installed> {
    let named = contenders.iter().filter(|c| names.contains(&c.name()));
    let count = named.clone().count();
    let round = |first| named.clone().cycle().skip(first).take(count);
    (0..rounds).flat_map(round).collect()
}

/// Returns the chosen contenders that are installed, and prints each one's version or absence.
pub fn find(options: &Options) -> Result<Vec<Installed>> {
    let mut installed = Vec::new();
    for spec in CONTENDERS.iter().filter(|spec| options.measures(spec.name)) {
        let found = match spec.program {
            Program::EarlierTallyd if options.earlier.is_none() => continue,
            Program::Tallyd | Program::EarlierTallyd => {
                let is_earlier = matches!(spec.program, Program::EarlierTallyd);
                let path =
                    (options.earlier.as_ref().filter(|_| is_earlier)).unwrap_or(&options.tallyd);
                let missing = || format!("there is no tallyd at {}", path.display());
                Ok(first_installed([path.clone()])?.with_context(missing)?)
            }
            Program::OnPath(names) => {
                first_installed(names.iter().map(PathBuf::from))?.ok_or(names)
            }
        };
        match found {
            Ok((program, version)) => {
                println!("- {}: {version}", spec.name);
                installed.push(Installed { spec, program });
            }
            Err(names) => println!("- {}: absent, no {} on PATH", spec.name, names.join(" or ")),
        }
    }
    Ok(installed)
}

/// The first program that exists, with its version.
pub fn first_installed(
    programs: impl IntoIterator<Item = PathBuf>,
) -> Result<Option<(PathBuf, String)>> {
    for program in programs {
        let output = match Command::new(&program).arg("--version").output() {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            result => result.with_context(|| format!("running {}", program.display()))?,
        };
        let version = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        return Ok(Some((program, version)));
    }
    Ok(None)
}

/// For work that has no peer. `None` unless both the work and tallyd are chosen.
pub fn begin_on_tallyd<'a>(
    work: &str,
    contenders: &'a [Installed],
    options: &Options,
) -> Option<&'a Installed> {
    let tallyd = contenders.iter().find(|it| it.name() == TALLYD);
    tallyd
        .filter(|_| options.runs(work))
        .inspect(|_| eprintln!("{work}"))
}
