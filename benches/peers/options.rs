//! The command line: what follows `cargo bench --`.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use clap::builder::PossibleValuesParser;

use crate::cluster;
use crate::cold::{COLD, COLD_START, LOG_FILES};
use crate::console::CONSOLE;
use crate::contenders::CONTENDERS;
use crate::footprint::{GROWTH, IDLE};
use crate::last_day::LAST_DAY;
use crate::queries::scans::{INGEST_UNDER_SCANS, SCANS};
use crate::queries::{INGEST_INDEXED, QUERIES};
use crate::recovery::RECOVERY;
use crate::tail::{TAIL_GROWTH, TAIL_OVERWRITES};
use crate::views::VIEWS;
use crate::ways::{WAYS_IN, WAYS_OUT};
use crate::workers::WORKERS;
use crate::workloads::WORKLOADS;
use crate::zipf::MIXES;

/// Measures tallyd beside memcached, Valkey or Redis, SQLite and DuckDB.
#[derive(Parser)]
#[command(bin_name = "cargo bench --")]
pub struct Options {
    /// Servers to measure, separated by commas [default: all that are installed]
    #[arg(short, long, value_delimiter = ',', value_parser = contender_names())]
    contenders: Vec<String>,

    /// Workloads to run, separated by commas [default: all]
    #[arg(short, long, value_delimiter = ',', value_parser = workload_names())]
    workloads: Vec<String>,

    /// Turns for each server, each on a fresh process
    #[arg(short, long, default_value = "3")]
    pub rounds: NonZeroUsize,

    /// Events to store, rounded up to a multiple of 16,000
    #[arg(short, long, default_value = "2000000")]
    pub events: NonZeroUsize,

    /// How long each workload after the ingest runs
    #[arg(short = 's', long = "seconds", value_name = "SECONDS")]
    #[arg(default_value = "1", value_parser = parse_seconds)]
    pub duration: Duration,

    /// Events written each second while gets are timed at a fixed rate
    #[arg(long, default_value = "100000")]
    pub write_rate: NonZeroU32,

    /// Events to query and to index, rounded up to a multiple of 16,000
    #[arg(long, default_value = "1000000")]
    pub query_events: NonZeroUsize,

    /// Events to recover, rounded up to a multiple of 16,000
    #[arg(long, default_value = "10000000")]
    pub recovery_events: NonZeroUsize,

    /// Events to store under -m 256, rounded up to a multiple of 16,000
    #[arg(long, default_value = "100000000")]
    pub cold_events: NonZeroUsize,

    /// How long a cluster is kept at full load while its elections are counted
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = parse_seconds)]
    pub soak_seconds: Duration,

    /// JSON Lines files, with `level` and `time` fields, whose size on disk is measured
    #[arg(long, value_delimiter = ',')]
    pub log_files: Vec<PathBuf>,

    /// A JSON Lines file with `node`, `component`, `level` and `message` fields, which scans repeat
    #[arg(long)]
    pub scan_log: Option<PathBuf>,

    /// Events behind the console's pages, rounded up to a multiple of 16,000
    #[arg(long, default_value = "10000000")]
    pub console_events: NonZeroUsize,

    /// Types behind the console's pages, each with a counter for every hour of a day
    #[arg(long, default_value = "5000")]
    pub console_types: NonZeroUsize,

    /// Gets in a Zipf run; the first half warms the cache
    #[arg(long, default_value = "4000000")]
    pub zipf_gets: NonZeroUsize,

    /// memcached's -m in a Zipf run
    #[arg(long, default_value = "64")]
    pub zipf_megabytes: u64,

    /// The tallyd to measure, such as a build with debug symbols [default: this build]
    #[arg(long, default_value = env!("CARGO_BIN_EXE_tallyd"), hide_default_value = true)]
    pub tallyd: PathBuf,

    /// Another tallyd to compare with, such as the last release
    #[arg(long)]
    pub earlier: Option<PathBuf>,

    /// The core for every thread of the server [default: the first allowed]
    #[arg(long)]
    pub server_core: Option<usize>,

    /// The core for the load [default: the last allowed]
    #[arg(long)]
    pub load_core: Option<usize>,

    /// Wait for Enter before each event workload, to attach a profiler
    #[arg(long)]
    pub pause: bool,

    /// Cargo passes this to every benchmark.
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

impl Options {
    pub fn measures(&self, contender: &str) -> bool {
        is_chosen(&self.contenders, contender)
    }

    pub fn runs(&self, workload: &str) -> bool {
        is_chosen(&self.workloads, workload)
    }
}

fn is_chosen(chosen: &[String], name: &str) -> bool {
    chosen.is_empty() || chosen.iter().any(|choice| choice == name)
}

fn contender_names() -> PossibleValuesParser {
    PossibleValuesParser::new(CONTENDERS.iter().map(|contender| contender.name))
}

fn workload_names() -> PossibleValuesParser {
    let events = WORKLOADS.iter().map(|workload| workload.name);
    let mixes = MIXES.iter().map(|mix| mix.name);
    let queries = QUERIES.iter().map(|query| query.name);
    let others = [
        INGEST_INDEXED,
        SCANS,
        INGEST_UNDER_SCANS,
        TAIL_GROWTH,
        TAIL_OVERWRITES,
        LAST_DAY,
        IDLE,
        GROWTH,
        RECOVERY,
        COLD,
        COLD_START,
        LOG_FILES,
        CONSOLE,
        WAYS_OUT,
        VIEWS,
        WORKERS,
    ];
    let others = others
        .into_iter()
        .chain(WAYS_IN.iter().map(|way| way.name))
        .chain(cluster::WORK.map(|(name, _)| name));
    PossibleValuesParser::new(events.chain(queries).chain(others).chain(mixes))
}

fn parse_seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}
