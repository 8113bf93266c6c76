//! The ratios that the report prints, and what each should reach.

use crate::contenders::{
    MEMCACHED, TALLYD, TALLYD_CACHE, TALLYD_EVERYSEC, VALKEY_ALWAYS, VALKEY_EVERYSEC,
};
use crate::load::Sample;

pub const MAX_BYTES_PER_EVENT: f64 = 185.0;

#[rustfmt::skip]
pub const RATIOS: &[Ratio] = &[
    Ratio::new("ingest",             THROUGHPUT, TALLYD,          VALKEY_ALWAYS,   Some(1.4)),
    Ratio::new("ingest-unpipelined", THROUGHPUT, TALLYD,          VALKEY_ALWAYS,   Some(1.4)),
    Ratio::new("ingest",             THROUGHPUT, TALLYD,          MEMCACHED,       Some(1.0)),
    Ratio::new("ingest",             THROUGHPUT, TALLYD_EVERYSEC, MEMCACHED,       Some(2.0)),
    Ratio::new("ingest",             THROUGHPUT, TALLYD_EVERYSEC, VALKEY_EVERYSEC, None),
    Ratio::new("ingest-unpipelined", THROUGHPUT, TALLYD_EVERYSEC, VALKEY_EVERYSEC, None),
    Ratio::new("last-ten",           CPU,        TALLYD,          MEMCACHED,       Some(2.2)),
    Ratio::new("neighbours",         CPU,        TALLYD,          MEMCACHED,       Some(5.0)),
    Ratio::new("random",             CPU,        TALLYD,          MEMCACHED,       Some(4.0)),
    Ratio::new("get",                CPU,        TALLYD,          MEMCACHED,       Some(1.0)),
    Ratio::new("last-ten",           CPU,        TALLYD_EVERYSEC, MEMCACHED,       Some(2.2)),
    Ratio::new("neighbours",         CPU,        TALLYD_EVERYSEC, MEMCACHED,       Some(5.0)),
    Ratio::new("random",             CPU,        TALLYD_EVERYSEC, MEMCACHED,       Some(4.0)),
    Ratio::new("get",                CPU,        TALLYD_EVERYSEC, MEMCACHED,       Some(1.0)),
    Ratio::new("ingest",             CPU,        TALLYD_CACHE,    MEMCACHED,       Some(2.0)),
    Ratio::new("last-ten",           CPU,        TALLYD_CACHE,    MEMCACHED,       Some(2.2)),
    Ratio::new("neighbours",         CPU,        TALLYD_CACHE,    MEMCACHED,       Some(5.0)),
    Ratio::new("random",             CPU,        TALLYD_CACHE,    MEMCACHED,       Some(4.0)),
    Ratio::new("get",                CPU,        TALLYD_CACHE,    MEMCACHED,       Some(1.0)),
    Ratio::new("last-ten-text",      CPU,        TALLYD_CACHE,    MEMCACHED,       None),
    Ratio::new("neighbours-text",    CPU,        TALLYD_CACHE,    MEMCACHED,       None),
    Ratio::new("ingest-unpipelined", CPU,        TALLYD_CACHE,    MEMCACHED,       None),
    Ratio::new("ingest",             THROUGHPUT, TALLYD_CACHE,    MEMCACHED,       None),
];

const CPU: Measure = Measure {
    name: "server CPU",
    read: Sample::server_nanos,
    higher_is_better: false,
};

const THROUGHPUT: Measure = Measure {
    name: "throughput",
    read: Sample::throughput,
    higher_is_better: true,
};

pub struct Measure {
    pub name: &'static str,
    pub read: fn(&Sample) -> f64,
    pub higher_is_better: bool,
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
