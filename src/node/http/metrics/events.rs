//! The metrics of events.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use prometheus_client::metrics::MetricType::Counter;

use super::page::Page;
use crate::cluster::Database;
use crate::engine::MAX_COUNTED_TYPES;
use crate::model::event_key::EventType;
use crate::node::http::events::{Followers, Intake};

const OTHER_TYPES: &str = "__other__";

impl Page<'_> {
    pub(super) fn events(
        &mut self,
        database: &Database,
        intake: &Intake,
        followers: &Followers,
    ) -> fmt::Result {
        // Two spellings can have one name, and a series must not be given twice.
        let mut counts = BTreeMap::<_, u64>::new();
        for it in database.events_counted_here() {
            let name = (it.event_type).map(|spelling| EventType::verbatim(&spelling).name());
            let labels = (it.bucket, name.unwrap_or(OTHER_TYPES.into()));
            *counts.entry(labels).or_default() += it.count;
        }
        let help = format!("Events stored. Types after the first {MAX_COUNTED_TYPES} are merged.");
        let mut family = self.describe((Counter, "events_total", &help))?;
        for ((bucket, name), count) in &counts {
            let labels = [("bucket", bucket.as_str()), ("type", name)];
            family.encode_family(&labels)?.encode_gauge(count)?;
        }
        let outcomes = [
            ("success", &intake.succeeded),
            ("error", &intake.failed),
            ("retry", &intake.put_off),
        ];
        self.labelled(
            (
                Counter,
                "intake_requests_total",
                "Posts to /api/events and /v1/logs.",
            ),
            "outcome",
            outcomes.map(|(outcome, count)| (outcome, count.load(Relaxed))),
        )?;
        self.single(
            (
                Counter,
                "intake_rejected_records_total",
                "Bad records in those.",
            ),
            intake.rejected_records.load(Relaxed),
        )?;
        self.gauge(
            "tail_followers",
            "Clients that follow events live.",
            followers.count(),
        )?;
        let help = "Events that such a client was told it had missed.";
        self.single(
            (Counter, "tail_missed_events_total", help),
            followers.missed.load(Relaxed),
        )
    }
}
