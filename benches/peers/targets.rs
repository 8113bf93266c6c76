//! The ratios that the report prints, and what each should reach.

use crate::cluster::{CLUSTER_ONE_STEP, TALLYD_CLUSTER, VALKEY_REPLICATED};
use crate::contenders::{
    EARLIER, EARLIER_CACHE, MEMCACHED, TALLYD, TALLYD_CACHE, TALLYD_EVERYSEC, VALKEY_ALWAYS,
    VALKEY_EVERYSEC,
};
use crate::queries::scans::TALLYD_COLD;
use crate::queries::{EVERYSEC_UNINDEXED, QUERIES, SQLITE, TALLYD_UNINDEXED};
use crate::results::{
    CPU, GET_TAIL, MEMORY, Measure, QUERY_TIME, RESTART_TIME, Results, THROUGHPUT,
};
use crate::ways::WAYS_IN;
use crate::workloads::WORKLOADS;

pub const MAX_IDLE_MEGABYTES: f64 = 15.0;
/// How many times a cost may grow with ten times the events.
pub const MAX_GROWTH: f64 = 1.25;
/// How many times as fast a scan should be as DuckDB's of the same JSON.
pub const SCANS_AGAINST_DUCKDB: [(&str, f64); 2] = [(TALLYD, 2.0), (TALLYD_COLD, 1.5)];

#[rustfmt::skip]
pub const RATIOS: &[Ratio] = &[
    Ratio::new("ingest",             CPU,          TALLYD_CACHE,    MEMCACHED,          Some(3.0)),
    Ratio::new("ingest",             THROUGHPUT,   TALLYD_EVERYSEC, MEMCACHED,          Some(2.3)),
    Ratio::new("ingest",             THROUGHPUT,   TALLYD_EVERYSEC, VALKEY_EVERYSEC,    Some(2.0)),
    Ratio::new("ingest",             THROUGHPUT,   TALLYD,          MEMCACHED,          Some(1.5)),
    Ratio::new("ingest",             THROUGHPUT,   TALLYD,          VALKEY_ALWAYS,      Some(2.5)),
    Ratio::new("ingest",             MEMORY,       TALLYD,          MEMCACHED,          Some(1.4)),
    Ratio::new("ingest-unpipelined", THROUGHPUT,   TALLYD,          VALKEY_ALWAYS,      Some(2.0)),
    Ratio::new("last-ten",           CPU,          TALLYD,          MEMCACHED,          Some(2.5)),
    Ratio::new("last-ten",           CPU,          TALLYD_EVERYSEC, MEMCACHED,          Some(2.5)),
    Ratio::new("last-ten",           CPU,          TALLYD_CACHE,    MEMCACHED,          Some(2.5)),
    Ratio::new("last-ten-text",      CPU,          TALLYD,          MEMCACHED,          Some(2.5)),
    Ratio::new("last-ten-text",      CPU,          TALLYD_EVERYSEC, MEMCACHED,          Some(2.5)),
    Ratio::new("last-ten-text",      CPU,          TALLYD_CACHE,    MEMCACHED,          Some(2.5)),
    Ratio::new("neighbours",         CPU,          TALLYD,          MEMCACHED,          Some(10.0)),
    Ratio::new("neighbours",         CPU,          TALLYD_EVERYSEC, MEMCACHED,          Some(10.0)),
    Ratio::new("neighbours",         CPU,          TALLYD_CACHE,    MEMCACHED,          Some(10.0)),
    Ratio::new("neighbours-text",    CPU,          TALLYD,          MEMCACHED,          Some(6.0)),
    Ratio::new("neighbours-text",    CPU,          TALLYD_EVERYSEC, MEMCACHED,          Some(6.0)),
    Ratio::new("neighbours-text",    CPU,          TALLYD_CACHE,    MEMCACHED,          Some(6.0)),
    Ratio::new("random",             CPU,          TALLYD,          MEMCACHED,          Some(4.0)),
    Ratio::new("random",             CPU,          TALLYD_EVERYSEC, MEMCACHED,          Some(4.0)),
    Ratio::new("random",             CPU,          TALLYD_CACHE,    MEMCACHED,          Some(4.0)),
    Ratio::new("get",                CPU,          TALLYD,          MEMCACHED,          Some(1.0)),
    Ratio::new("get",                CPU,          TALLYD_EVERYSEC, MEMCACHED,          Some(1.0)),
    Ratio::new("get",                CPU,          TALLYD_CACHE,    MEMCACHED,          Some(1.0)),
    Ratio::new("tail-growth",        GET_TAIL,     TALLYD,          MEMCACHED,          Some(1.0)),
    Ratio::new("tail-overwrites",    GET_TAIL,     TALLYD,          MEMCACHED,          Some(1.0)),
    Ratio::new("recovery",           RESTART_TIME, TALLYD,          VALKEY_ALWAYS,      Some(1.0)),
    Ratio::new("cold-ingest",        THROUGHPUT,   TALLYD,          VALKEY_ALWAYS,      Some(1.5)),
    Ratio::new("cold-neighbours",    CPU,          TALLYD,          MEMCACHED,          Some(1.0)),
    Ratio::new("cold-last-ten",      CPU,          TALLYD,          MEMCACHED,          Some(0.5)),
    Ratio::new("cold-random",        CPU,          TALLYD,          MEMCACHED,          None),
    Ratio::new("cluster-ingest",     THROUGHPUT,   TALLYD_CLUSTER,  VALKEY_REPLICATED,  Some(2.0)),
    Ratio::new("cluster-ingest",     THROUGHPUT,   TALLYD_CLUSTER,  VALKEY_ALWAYS,      Some(0.7)),
    Ratio::new("cluster-ingest",     THROUGHPUT,   CLUSTER_ONE_STEP, VALKEY_REPLICATED, None),
    Ratio::new("scan",               QUERY_TIME,   TALLYD,          SQLITE,             Some(2.0)),
    Ratio::new("group-by",           QUERY_TIME,   TALLYD,          SQLITE,             Some(2.0)),
    Ratio::new("top-ten",            QUERY_TIME,   TALLYD,          SQLITE,             None),
    Ratio::new("ingest-indexed",     THROUGHPUT,   TALLYD,          TALLYD_UNINDEXED,   Some(0.8)),
    Ratio::new("ingest-indexed",     THROUGHPUT,   TALLYD_EVERYSEC, EVERYSEC_UNINDEXED, Some(0.8)),
];

pub fn of_ways_in() -> impl Iterator<Item = Ratio> {
    (WAYS_IN.iter()).map(|way| Ratio::new(way.name, THROUGHPUT, TALLYD, way.peer(), way.target))
}

/// The rows that `--earlier` adds, for what it ran. Nothing should cost a twentieth more.
pub fn against_earlier(results: &Results) -> impl Iterator<Item = Ratio> {
    let pairs = [(TALLYD, EARLIER), (TALLYD_CACHE, EARLIER_CACHE)];
    let events = (WORKLOADS.iter()).flat_map(move |w| pairs.map(|pair| (w.name, CPU, pair)));
    let queries = QUERIES
        .iter()
        .map(move |query| (query.name, QUERY_TIME, pairs[0]));
    (events.chain(queries))
        .filter(|&(work, measure, (_, earlier))| results.figure(work, measure, earlier).is_some())
        .map(|(work, measure, (ours, earlier))| {
            Ratio::new(work, measure, ours, earlier, Some(0.95))
        })
}

/// How many times better `contender` is than `peer`.
pub struct Ratio {
    pub workload: &'static str,
    pub measure: Measure,
    pub contender: &'static str,
    pub peer: &'static str,
    pub target: Option<f64>,
}

impl Ratio {
    const fn new(
        workload: &'static str,
        measure: Measure,
        contender: &'static str,
        peer: &'static str,
        target: Option<f64>,
    ) -> Self {
        Self {
            workload,
            measure,
            contender,
            peer,
            target,
        }
    }
}
