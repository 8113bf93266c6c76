//! `/metrics`, in Prometheus's text format. It only reads what the hot path counts anyway.

use std::fmt::{Display, Write};
use std::slice;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::Site;
use super::query::Statements;
use crate::engine::{Stat, Usage};
use crate::model::histogram::Histogram;
use crate::protocol::Service;

/// Each with its hits, and the ways in which it can miss.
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

const ERRORS: [(&str, Stat); 7] = [
    ("out_of_memory", Stat::StoreNoMemory),
    ("disk", Stat::StoreNoDisk),
    ("too_large", Stat::StoreTooLarge),
    ("cas_mismatch", Stat::CasBadval),
    ("bad_request", Stat::BadRequests),
    ("login", Stat::AuthErrors),
    ("too_many_connections", Stat::RejectedConnections),
];

const COUNTERS: [(&str, Stat, &str); 6] = [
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
        "silent_failures",
        Stat::NoreplyErrors,
        "Writes sent with noreply that failed.",
    ),
];

pub async fn serve(State(site): State<Arc<Site>>) -> impl IntoResponse {
    let mut page = Page::default();
    page.operations(&site.service);
    page.statements(&site.statements);
    page.resources(&site.service);
    (
        [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        page.text,
    )
}

#[derive(Default)]
struct Page {
    text: String,
    family: String,
}

impl Page {
    fn operations(&mut self, service: &Service) {
        let totals = service.engine.totals_since_start();
        let sum = |stats: &[Stat]| stats.iter().map(|&stat| totals[stat]).sum::<u64>();
        self.family(
            "operations_total",
            "counter",
            "Commands run; each key of a multiget is one.",
        );
        for (name, hits, misses) in LOOKUPS {
            self.labelled("operation", name, totals[hits] + sum(misses));
        }
        self.labelled("operation", "store", totals[Stat::CmdSet]);
        self.labelled("operation", "flush", totals[Stat::CmdFlush]);
        self.family("hits_total", "counter", "Commands that found their item.");
        for (name, hits, _) in LOOKUPS {
            self.labelled("operation", name, totals[hits]);
        }
        self.family(
            "misses_total",
            "counter",
            "Commands that did not find their item.",
        );
        for (name, _, misses) in LOOKUPS {
            self.labelled("operation", name, sum(misses));
        }
        self.family(
            "errors_total",
            "counter",
            "Requests and connections that were refused.",
        );
        for (cause, stat) in ERRORS {
            self.labelled("cause", cause, totals[stat]);
        }
        for (name, stat, help) in COUNTERS {
            self.family(&format!("{name}_total"), "counter", help);
            self.sample("", totals[stat]);
        }
        let help = "From reading a batch of requests to sending its replies, disk included.";
        self.histogram("request_duration_seconds", help, &service.latency);
    }

    fn statements(&mut self, statements: &Statements) {
        let totals = &statements.totals;
        self.family(
            "statements_total",
            "counter",
            "SQL++ statements, by how they ended.",
        );
        self.labelled("outcome", "success", totals.succeeded.load(Relaxed));
        self.labelled("outcome", "error", totals.failed.load(Relaxed));
        self.labelled("outcome", "busy", totals.refused.load(Relaxed));
        self.gauge(
            "statements_running",
            "Statements being run.",
            statements.running(),
        );
        self.gauge(
            "statements_waiting",
            "Statements waiting for a turn.",
            statements.waiting(),
        );
        let help = "From starting a statement to handing over its last row.";
        self.histogram(
            "statement_duration_seconds",
            help,
            slice::from_ref(&totals.latency),
        );
    }

    fn resources(&mut self, service: &Service) {
        let (engine, buckets) = (&service.engine, service.engine.usage_by_bucket());
        let usage: Usage = buckets.iter().map(|(_, usage)| *usage).sum();
        self.family("build_info", "gauge", "The release that is running.");
        self.labelled("version", env!("CARGO_PKG_VERSION"), 1);
        self.gauge(
            "start_time_seconds",
            "When it started, as a Unix time.",
            service.started,
        );
        let is_writable = u8::from(engine.check_writable().is_ok());
        self.gauge("writable", "1 while writes can be stored.", is_writable);
        self.gauge(
            "connections",
            "Open connections to the data port.",
            service.connections(),
        );
        self.gauge(
            "connections_limit",
            "The limit set by -c.",
            service.settings.max_connections,
        );
        self.gauge("items", "Items held.", usage.items);
        self.gauge(
            "memory_used_bytes",
            "Memory that counts towards -m.",
            usage.memory(),
        );
        self.gauge(
            "memory_limit_bytes",
            "The limit set by -m.",
            engine.config().memory_limit,
        );
        self.family("bucket_items", "gauge", "Items held in each bucket.");
        buckets
            .iter()
            .for_each(|(name, usage)| self.labelled("bucket", name, usage.items));
        self.family(
            "bucket_memory_bytes",
            "gauge",
            "Each bucket's share of the memory used.",
        );
        buckets
            .iter()
            .for_each(|(name, usage)| self.labelled("bucket", name, usage.memory()));
        if let Some(log) = engine.log() {
            let space = log.space();
            self.gauge("disk_used_bytes", "The size of the log.", space.used());
            self.gauge(
                "disk_reserved_bytes",
                "Space set aside for what is to come.",
                space.room,
            );
            self.gauge("disk_segments", "Files in the log.", space.segments);
            let syncs = slice::from_ref(&log.sync_latency);
            self.histogram("sync_duration_seconds", "Syncs of the log.", syncs);
        }
    }

    fn family(&mut self, name: &str, kind: &str, help: &str) {
        self.family = format!("tallyd_{name}");
        let _ = writeln!(
            self.text,
            "# HELP {0} {help}\n# TYPE {0} {kind}",
            self.family
        );
    }

    fn sample(&mut self, suffix: impl Display, value: impl Display) {
        let _ = writeln!(self.text, "{}{suffix} {value}", self.family);
    }

    /// No label has a character that would need escaping.
    fn labelled(&mut self, label: &str, name: &str, value: impl Display) {
        self.sample(format_args!("{{{label}=\"{name}\"}}"), value);
    }

    fn gauge(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, "gauge", help);
        self.sample("", value);
    }

    fn histogram(&mut self, name: &str, help: &str, parts: &[Histogram]) {
        self.family(name, "histogram", help);
        let mut all = 0;
        for (bound, count) in Histogram::cumulative(parts) {
            let bound = bound.map_or("+Inf".to_owned(), |bound| bound.as_secs_f64().to_string());
            self.sample(format_args!("_bucket{{le=\"{bound}\"}}"), count);
            all = count;
        }
        let total: f64 = parts.iter().map(|part| part.total().as_secs_f64()).sum();
        self.sample("_sum", total);
        self.sample("_count", all);
    }
}
