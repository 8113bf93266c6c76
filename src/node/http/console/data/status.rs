//! The server's mode, rates, memory and disk.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::reading::Reading;
use crate::engine::{Engine, Mode, Stat, WhenFull};
use crate::model::bucket_of;
use crate::node::http::console::problem::Problem;
use crate::node::http::console::visit::Visit;
use crate::protocol::usage::{BucketUsage, DiskUsage, UsageHere};
use crate::storage::log::Fsync;

/// Rates are measured while the request waits, so an unwatched server samples nothing.
const RATE_WINDOW: Duration = Duration::from_millis(500);

#[derive(Serialize)]
pub struct Status {
    pub version: &'static str,
    pub mode: &'static str,
    /// `None` if nothing is kept on disk.
    pub fsync: Option<&'static str>,
    pub evicts: bool,
    /// Why writes are being refused.
    pub refusing: Option<String>,
    pub uptime_seconds: u32,
    pub connections: usize,
    pub connection_limit: usize,
    pub items: usize,
    pub items_in_memory: usize,
    pub memory_bytes: usize,
    pub memory_limit_bytes: usize,
    pub disk: Option<DiskUsage>,
    pub bucket: BucketUsage,
    pub buckets: Vec<String>,
    pub bucket_usage: Vec<BucketUsage>,
    /// Of the buckets that have more than their default collection.
    pub collection_usage: Vec<BucketUsage>,
    pub activity: Vec<Activity>,
}

#[derive(Serialize)]
pub struct Activity {
    pub name: &'static str,
    pub per_second: u64,
    pub total: u64,
}

const ACTIVITIES: [(&str, &[Stat]); 12] = [
    ("stores", &[Stat::CmdSet]),
    (
        "increments",
        &[Stat::IncrHits, Stat::IncrMisses, Stat::IncrCreates],
    ),
    ("gets", &[Stat::GetHits, Stat::GetMisses]),
    ("get_misses", &[Stat::GetMisses]),
    ("cold_reads", &[Stat::ColdReads]),
    ("deletes", &[Stat::DeleteHits, Stat::DeleteMisses]),
    ("expirations", &[Stat::Reclaimed]),
    ("items_paged_out", &[Stat::PagedOut]),
    ("evictions", &[Stat::Evictions]),
    (
        "refused_writes",
        &[
            Stat::StoreNoMemory,
            Stat::StoreNoDisk,
            Stat::StoreOverQuota,
            Stat::StoreTooLarge,
        ],
    ),
    ("bytes_received", &[Stat::BytesRead]),
    ("bytes_sent", &[Stat::BytesWritten]),
];

impl Reading for Status {
    const PARAMETERS: &[&str] = &[];

    fn read(visit: &Visit) -> Result<Status, Problem> {
        let (service, engine) = (&visit.service, &visit.service.engine);
        let (activity, is_cluster) = (measure(engine), service.database.cluster.is_some());
        let (config, here) = (engine.config(), UsageHere::new(&service.database));
        let (bucket_usage, all) = (here.buckets, here.total);
        Ok(Status {
            version: env!("CARGO_PKG_VERSION"),
            mode: match config.mode {
                _ if is_cluster => "cluster",
                Mode::Store => "store",
                Mode::Cache => "cache",
            },
            fsync: engine.log().map(|log| match log.fsync() {
                // A cluster syncs each write in its journals, however this log is synced.
                _ if is_cluster => "always",
                Fsync::Always => "always",
                Fsync::EverySecond => "everysec",
            }),
            evicts: config.when_full == WhenFull::Evict,
            refusing: service.database.check_writable().err(),
            uptime_seconds: engine.now().saturating_sub(service.started),
            connections: service.connections(),
            connection_limit: service.settings.max_connections,
            items: all.items,
            items_in_memory: all.items_in_memory,
            memory_bytes: all.memory(),
            memory_limit_bytes: config.memory_limit,
            disk: DiskUsage::new(&service.database, &all),
            bucket: (bucket_usage
                .iter()
                .find(|it| it.name == bucket_of(&visit.bucket))
                .cloned())
            .unwrap_or_else(|| BucketUsage::new(visit.bucket.clone(), Default::default())),
            buckets: bucket_usage.iter().map(|it| it.name.clone()).collect(),
            bucket_usage,
            collection_usage: here.collections,
            activity,
        })
    }
}

fn measure(engine: &Engine) -> Vec<Activity> {
    let (started, before) = (Instant::now(), engine.totals_since_start());
    sleep(RATE_WINDOW);
    let (after, elapsed) = (engine.totals_since_start(), started.elapsed());
    let activity = |(name, stats): (&'static str, &[Stat])| {
        let [before, total] =
            [before, after].map(|totals| stats.iter().map(|&stat| totals[stat]).sum::<u64>());
        let per_second =
            (total.saturating_sub(before) as f64 / elapsed.as_secs_f64()).round() as u64;
        Activity {
            name,
            per_second,
            total,
        }
    };
    ACTIVITIES.map(activity).into()
}
