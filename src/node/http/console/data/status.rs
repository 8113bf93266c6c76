//! The server's mode, rates, memory and disk.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::reading::Reading;
use crate::engine::{Engine, Mode, Stat, WhenFull};
use crate::node::http::console::problem::Problem;
use crate::node::http::console::visit::Visit;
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
    pub memory_bytes: usize,
    pub memory_limit_bytes: usize,
    pub disk: Option<Disk>,
    pub bucket: Bucket,
    pub buckets: Vec<String>,
    pub activity: Vec<Activity>,
}

#[derive(Serialize)]
pub struct Disk {
    pub used_bytes: u64,
    pub reserved_bytes: u64,
    pub segments: u64,
}

#[derive(Serialize)]
pub struct Bucket {
    pub name: String,
    pub items: usize,
    pub memory_bytes: usize,
}

#[derive(Serialize)]
pub struct Activity {
    pub name: &'static str,
    pub per_second: u64,
    pub total: u64,
}

const ACTIVITIES: [(&str, &[Stat]); 10] = [
    ("stores", &[Stat::CmdSet]),
    (
        "increments",
        &[Stat::IncrHits, Stat::IncrMisses, Stat::IncrCreates],
    ),
    ("gets", &[Stat::GetHits, Stat::GetMisses]),
    ("get_misses", &[Stat::GetMisses]),
    ("deletes", &[Stat::DeleteHits, Stat::DeleteMisses]),
    ("expirations", &[Stat::Reclaimed]),
    ("evictions", &[Stat::Evictions]),
    (
        "refused_writes",
        &[Stat::StoreNoMemory, Stat::StoreNoDisk, Stat::StoreTooLarge],
    ),
    ("bytes_received", &[Stat::BytesRead]),
    ("bytes_sent", &[Stat::BytesWritten]),
];

impl Reading for Status {
    const PARAMETERS: &[&str] = &[];

    fn read(visit: &Visit) -> Result<Status, Problem> {
        let (service, engine) = (&visit.service, &visit.service.engine);
        let activity = measure(engine);
        let (config, all, own) = (engine.config(), engine.usage(), visit.handle().usage());
        Ok(Status {
            version: env!("CARGO_PKG_VERSION"),
            mode: match config.mode {
                Mode::Store => "store",
                Mode::Cache => "cache",
            },
            fsync: engine.log().map(|log| match log.fsync() {
                Fsync::Always => "always",
                Fsync::EverySecond => "everysec",
            }),
            evicts: config.when_full == WhenFull::Evict,
            refusing: engine.check_writable().err().map(|cause| cause.to_string()),
            uptime_seconds: engine.now().saturating_sub(service.started),
            connections: service.connections(),
            connection_limit: service.settings.max_connections,
            items: all.items,
            memory_bytes: all.memory(),
            memory_limit_bytes: config.memory_limit,
            disk: engine.log().map(|log| log.space()).map(|space| Disk {
                used_bytes: space.used(),
                reserved_bytes: space.room,
                segments: space.segments,
            }),
            bucket: Bucket {
                name: visit.bucket.clone(),
                items: own.items,
                memory_bytes: own.memory(),
            },
            buckets: engine.bucket_names(),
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
