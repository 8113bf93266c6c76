//! `/metrics`, in Prometheus's text format. It only reads what the hot path counts anyway.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, slice};

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, EncodeGaugeValue, MetricEncoder, NoLabelSet, text,
};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::registry::Registry;

use super::query::Statements;
use super::site::Site;
use crate::engine::{Stat, Usage};
use crate::model::histogram::Histogram;
use crate::protocol::Service;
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
    let mut registry = Registry::with_prefix("tallyd");
    registry.register_collector(Box::new(Metrics(site)));
    let mut page = String::new();
    text::encode_registry(&mut page, &registry).expect("a string takes any text");
    (
        [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        page,
    )
}

struct Metrics(Arc<Site>);

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Metrics")
    }
}

impl Collector for Metrics {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut page = Page(encoder);
        page.operations(&self.0.service)?;
        page.statements(&self.0.statements)?;
        page.resources(&self.0.service)?;
        (self.0.service.engine.log()).map_or(Ok(()), |log| page.disk(log))
    }
}

/// A metric's type, name and help text.
type Descriptor<'a> = (MetricType, &'a str, &'a str);

/// Counters are named here with their `_total`, and their samples are encoded as a gauge's are.
/// `encode_counter` would add the suffix to the samples alone, as OpenMetrics has it, and readers
/// of Prometheus's own format would then find them without a type or help.
struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    fn operations(&mut self, service: &Service) -> fmt::Result {
        let totals = service.engine.totals_since_start();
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
        let help = "From starting a statement to handing over its last row.";
        let latency = slice::from_ref(&totals.latency);
        self.histogram("statement_duration_seconds", help, latency)
    }

    fn resources(&mut self, service: &Service) -> fmt::Result {
        let (engine, buckets) = (&service.engine, service.engine.usage_by_bucket());
        let usage: Usage = buckets.iter().map(|(_, usage)| *usage).sum();
        self.labelled(
            (Gauge, "build_info", "The release that is running."),
            "version",
            [(env!("CARGO_PKG_VERSION"), 1)],
        )?;
        #[rustfmt::skip]
        let gauges = [
            ("start_time_seconds", "When it started, as a Unix time.", service.started as usize),
            ("writable", "1 while writes can be stored.", engine.check_writable().is_ok().into()),
            ("connections", "Open connections to the data port.", service.connections()),
            ("connections_limit", "The limit set by -c.", service.settings.max_connections),
            ("items", "Items held.", usage.items),
            ("memory_used_bytes", "Memory that counts towards -m.", usage.memory()),
            ("memory_limit_bytes", "The limit set by -m.", engine.config().memory_limit),
            ("reserve_used_bytes", "Memory held for work in progress.", engine.reserve().taken()),
            ("reserve_limit_bytes", "The size of the memory reserve.", engine.reserve().limit()),
        ];
        for (name, help, value) in gauges {
            self.gauge(name, help, value)?;
        }
        self.labelled(
            (Gauge, "bucket_items", "Items held in each bucket."),
            "bucket",
            buckets.iter().map(|(name, usage)| (&**name, usage.items)),
        )?;
        self.labelled(
            (
                Gauge,
                "bucket_memory_bytes",
                "Each bucket's share of the memory used.",
            ),
            "bucket",
            buckets
                .iter()
                .map(|(name, usage)| (&**name, usage.memory())),
        )
    }

    fn disk(&mut self, log: &Log) -> fmt::Result {
        let space = log.space();
        self.gauge("disk_used_bytes", "The size of the log.", space.used())?;
        let help = "Space set aside for what is to come.";
        self.gauge("disk_reserved_bytes", help, space.room)?;
        self.gauge("disk_segments", "Files in the log.", space.segments)?;
        let syncs = slice::from_ref(&log.sync_latency);
        self.histogram("sync_duration_seconds", "Syncs of the log.", syncs)
    }

    fn describe<'a>(
        &'a mut self,
        (kind, name, help): Descriptor<'a>,
    ) -> Result<MetricEncoder<'a>, fmt::Error> {
        self.0.encode_descriptor(name, help, None, kind)
    }

    fn single(&mut self, metric: Descriptor, value: impl EncodeGaugeValue) -> fmt::Result {
        self.describe(metric)?.encode_gauge(&value)
    }

    fn gauge(&mut self, name: &str, help: &str, value: impl EncodeGaugeValue) -> fmt::Result {
        self.single((Gauge, name, help), value)
    }

    fn labelled<'a>(
        &mut self,
        metric: Descriptor,
        label: &str,
        samples: impl IntoIterator<Item = (&'a str, impl EncodeGaugeValue)>,
    ) -> fmt::Result {
        let mut family = self.describe(metric)?;
        for (name, value) in samples {
            family
                .encode_family(&[(label, name)])?
                .encode_gauge(&value)?;
        }
        Ok(())
    }

    fn histogram(&mut self, name: &str, help: &str, parts: &[Histogram]) -> fmt::Result {
        let (mut buckets, mut count) = (Vec::new(), 0);
        for (bound, within) in Histogram::cumulative(parts) {
            let bound = bound.map_or(f64::INFINITY, |bound| bound.as_secs_f64());
            buckets.push((bound, within - count));
            count = within;
        }
        let sum = parts.iter().map(|part| part.total().as_secs_f64()).sum();
        self.describe((MetricType::Histogram, name, help))?
            .encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
    }
}
