//! The route, and the metrics that every server has.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, slice};

use axum::Extension;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType::{Counter, Gauge};
use prometheus_client::registry::Registry;

use super::page::Page;
use crate::engine::{Scratch, SpareCores, Stat, Totals, Usage};
use crate::node::http::events::{Followers, Intake};
use crate::node::http::query::Statements;
use crate::node::http::site::Site;
use crate::protocol::Service;
use crate::protocol::usage::{BucketUsage, DiskUsage, UsageHere};
use crate::storage::log::Log;

/// Each operation, the statistic of its hits, and those of the ways in which it can miss.
const LOOKUPS: [(&str, Stat, &[Stat]); 5] = [
    ("get", Stat::GetHits, &[Stat::GetMisses]),
    ("touch", Stat::TouchHits, &[Stat::TouchMisses]),
    (
        "incr",
        Stat::IncrHits,
        &[Stat::IncrMisses, Stat::IncrCreates],
    ),
    (
        "decr",
        Stat::DecrHits,
        &[Stat::DecrMisses, Stat::DecrCreates],
    ),
    ("delete", Stat::DeleteHits, &[Stat::DeleteMisses]),
];

const ERRORS: [(&str, Stat); 9] = [
    ("out_of_memory", Stat::StoreNoMemory),
    ("disk", Stat::StoreNoDisk),
    ("quota", Stat::StoreOverQuota),
    ("too_large", Stat::StoreTooLarge),
    ("cas_mismatch", Stat::CasBadval),
    ("bad_request", Stat::BadRequests),
    ("login", Stat::AuthErrors),
    ("access_denied", Stat::AccessDenied),
    ("too_many_connections", Stat::RejectedConnections),
];

const COUNTERS: [(&str, Stat, &str); 7] = [
    (
        "connections_accepted",
        Stat::TotalConnections,
        "Connections accepted on the data port.",
    ),
    ("received_bytes", Stat::BytesRead, "Bytes of requests."),
    ("sent_bytes", Stat::BytesWritten, "Bytes of replies."),
    ("evictions", Stat::Evictions, "Items dropped to make room."),
    ("expirations", Stat::Reclaimed, "Expired items removed."),
    (
        "tombstones_purged",
        Stat::TombstonesPurged,
        "Tombstones removed with their extended attributes.",
    ),
    (
        "silent_failures",
        Stat::NoreplyErrors,
        "Writes sent with noreply that failed.",
    ),
];

pub async fn serve(
    State(site): State<Arc<Site>>,
    Extension(statements): Extension<Arc<Statements>>,
    Extension(intake): Extension<Arc<Intake>>,
    Extension(followers): Extension<Arc<Followers>>,
) -> impl IntoResponse {
    let mut registry = Registry::with_prefix("tallyd");
    registry.register_collector(Box::new(Metrics {
        site,
        statements,
        intake,
        followers,
    }));
    let mut page = String::new();
    text::encode_registry(&mut page, &registry).expect("a string takes any text");
    (
        [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        page,
    )
}

struct Metrics {
    site: Arc<Site>,
    statements: Arc<Statements>,
    intake: Arc<Intake>,
    followers: Arc<Followers>,
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Metrics")
    }
}

impl Collector for Metrics {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut page = Page(encoder);
        let (service, engine) = (&self.site.service, &self.site.service.engine);
        let (totals, here) = (
            engine.totals_since_start(),
            UsageHere::new(&service.database),
        );
        let usage = here.total;
        page.operations(service, &totals)?;
        page.statements(&self.statements)?;
        page.scans(engine.spare_cores())?;
        if let Some(scratch) = engine.scratch() {
            page.spilling(scratch)?;
        }
        page.resources(service, &usage)?;
        page.buckets(&here.buckets)?;
        page.collections(&here.collections)?;
        page.views(&service.database, &totals)?;
        page.events(&service.database, &self.intake, &self.followers)?;
        if let Some(member) = &service.database.cluster {
            page.cluster(member)?;
        }
        match engine.log().zip(DiskUsage::new(&service.database, &usage)) {
            Some((log, disk)) => page.disk(log, &disk, &totals),
            None => Ok(()),
        }
    }
}

impl Page<'_> {
    fn operations(&mut self, service: &Service, totals: &Totals) -> fmt::Result {
        let sum = |stats: &[Stat]| stats.iter().map(|&stat| totals[stat]).sum::<u64>();
        let lookups = LOOKUPS.map(|(name, hits, misses)| (name, totals[hits] + sum(misses)));
        let others = [
            ("store", totals[Stat::CmdSet]),
            ("flush", totals[Stat::CmdFlush]),
        ];
        self.labelled(
            (
                Counter,
                "operations_total",
                "Commands run; each key of a multiget is one.",
            ),
            "operation",
            lookups.into_iter().chain(others),
        )?;
        self.labelled(
            (Counter, "hits_total", "Commands that found their item."),
            "operation",
            LOOKUPS.map(|(name, hits, _)| (name, totals[hits])),
        )?;
        self.labelled(
            (
                Counter,
                "misses_total",
                "Commands that did not find their item.",
            ),
            "operation",
            LOOKUPS.map(|(name, _, misses)| (name, sum(misses))),
        )?;
        self.labelled(
            (
                Counter,
                "errors_total",
                "Requests and connections that were refused.",
            ),
            "cause",
            ERRORS.map(|(cause, stat)| (cause, totals[stat])),
        )?;
        for (name, stat, help) in COUNTERS {
            self.single((Counter, &format!("{name}_total"), help), totals[stat])?;
        }
        let help = "From reading a batch of requests to sending its replies, disk included.";
        self.histogram("request_duration_seconds", help, &service.latency)
    }

    fn statements(&mut self, statements: &Statements) -> fmt::Result {
        let totals = &statements.totals;
        let outcomes = [
            ("success", &totals.succeeded),
            ("error", &totals.failed),
            ("busy", &totals.refused),
        ];
        self.labelled(
            (
                Counter,
                "statements_total",
                "SQL++ statements, by how they ended.",
            ),
            "outcome",
            outcomes.map(|(outcome, count)| (outcome, count.load(Relaxed))),
        )?;
        let (running, waiting) = (statements.running(), statements.waiting());
        self.gauge("statements_running", "Statements being run.", running)?;
        self.gauge(
            "statements_waiting",
            "Statements waiting for a turn.",
            waiting,
        )?;
        let help = "Statements that PREPARE has named.";
        self.gauge("statements_named", help, statements.names.count())?;
        let help = "From starting a statement to handing over its last row.";
        let latency = slice::from_ref(&totals.latency);
        self.histogram("statement_duration_seconds", help, latency)
    }

    fn scans(&mut self, cores: &SpareCores) -> fmt::Result {
        let help = "Threads that are helping with long scans.";
        self.single(
            (Gauge, "scan_threads", help),
            cores.threads_running() as u64,
        )?;
        let help = "Threads that have been started for long scans.";
        self.single(
            (Counter, "scan_threads_started_total", help),
            cores.threads_started(),
        )
    }

    fn spilling(&mut self, scratch: &Scratch) -> fmt::Result {
        let limit = scratch.limit().unwrap_or(0);
        #[rustfmt::skip]
        let figures = [
            (Gauge, "spill_used_bytes", "What running statements keep on disk.", scratch.used()),
            (Gauge, "spill_limit_bytes", "The most that they may, as the disk stands.", limit),
            (Counter, "spill_written_bytes_total", "Written by statements that spilled.", scratch.written()),
        ];
        (figures.into_iter())
            .try_for_each(|(kind, name, help, value)| self.single((kind, name, help), value))
    }

    fn resources(&mut self, service: &Service, usage: &Usage) -> fmt::Result {
        let engine = &service.engine;
        self.labelled(
            (Gauge, "build_info", "The release that is running."),
            "version",
            [(env!("CARGO_PKG_VERSION"), 1)],
        )?;
        #[rustfmt::skip]
        let gauges = [
            ("start_time_seconds", "When it started, as a Unix time.", service.started as usize),
            ("writable", "1 while writes can be stored.", service.database.check_writable().is_ok().into()),
            ("connections", "Open connections to the data port.", service.connections()),
            ("connections_limit", "The limit set by -c.", service.settings.max_connections),
            ("items", "Items held, in memory or on disk.", usage.items),
            ("items_in_memory", "Items that are read without the disk.", usage.items_in_memory),
            ("memory_used_bytes", "Memory that counts towards -m.", usage.memory()),
            ("memory_limit_bytes", "The limit set by -m.", engine.config().memory_limit),
            ("reserve_used_bytes", "Memory held for work in progress.", engine.reserve().taken()),
            ("reserve_limit_bytes", "The size of the memory reserve.", engine.reserve().limit()),
        ];
        for (name, help, value) in gauges {
            self.gauge(name, help, value)?;
        }
        Ok(())
    }

    fn buckets(&mut self, buckets: &[BucketUsage]) -> fmt::Result {
        type Figure = fn(&BucketUsage) -> Option<u64>;
        #[rustfmt::skip]
        let gauges: [(&str, &str, Figure); 7] = [
            ("bucket_items", "Items held in each bucket.", |it| Some(it.items)),
            ("bucket_items_in_memory", "Those of them in memory.", |it| Some(it.items_in_memory)),
            ("bucket_data_bytes", "The length of its keys and values.", |it| Some(it.data_bytes)),
            ("bucket_quota_bytes", "The limit on that, if it has one.", |it| it.quota_bytes),
            ("bucket_retention_seconds", "How long it keeps events, if that is set.", |it| Some(it.retention_seconds?.get().into())),
            ("bucket_memory_bytes", "Its share of the memory used.", |it| Some(it.memory_bytes)),
            ("bucket_disk_bytes", "The size of its cold files.", |it| Some(it.disk_bytes)),
        ];
        for (name, help, figure) in gauges {
            let samples = buckets
                .iter()
                .filter_map(|it| Some((&*it.name, figure(it)?)));
            self.labelled((Gauge, name, help), "bucket", samples)?;
        }
        Ok(())
    }

    fn disk(&mut self, log: &Log, disk: &DiskUsage, totals: &Totals) -> fmt::Result {
        let lag_seconds = disk.checkpoint_lag_seconds.into();
        #[rustfmt::skip]
        let figures = [
            (Gauge, "disk_used_bytes", "The size of the log, the cold files and any journal.", disk.used_bytes),
            (Gauge, "disk_reserved_bytes", "Space set aside for what is to come.", disk.reserved_bytes),
            (Gauge, "disk_segments", "Files in the log.", disk.segments),
            (Gauge, "log_bytes", "The size of the log.", disk.log_bytes),
            (Gauge, "cold_bytes", "The size of the cold files.", disk.cold_bytes),
            (Gauge, "cold_data_bytes", "The length of their keys and values.", disk.cold_data_bytes),
            (Gauge, "cold_cache_bytes", "The part of -m that caches them.", disk.cold_cache_bytes),
            (Gauge, "checkpoint_lag_seconds", "The age of the oldest change that they lack.", lag_seconds),
            (Gauge, "checkpoint_lag_bytes", "What checkpoints have yet to store.", disk.checkpoint_lag_bytes),
            (Counter, "checkpoints_total", "Checkpoints completed.", disk.checkpoints),
            (Counter, "write_waits_total", "Times that a write waited for a checkpoint.", disk.write_waits),
            (Counter, "cold_written_bytes_total", "Written by checkpoints and merges.", disk.cold_written_bytes),
            (Counter, "cold_reads_total", "Keys looked up in the cold files.", totals[Stat::ColdReads]),
            (Counter, "paged_out_total", "Items that left memory and stayed on disk.", totals[Stat::PagedOut]),
        ];
        for (kind, name, help, value) in figures {
            self.single((kind, name, help), value)?;
        }
        let help = "The length of the cold files' keys and values, over the files' size.";
        self.gauge("compression_ratio", help, disk.compression_ratio)?;
        let syncs = slice::from_ref(&log.sync_latency);
        self.histogram("sync_duration_seconds", "Syncs of the log.", syncs)
    }
}
