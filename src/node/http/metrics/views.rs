//! The state of each materialized view, and how views are read.

use std::fmt;

use prometheus_client::metrics::MetricType::{Counter, Gauge};

use super::page::Page;
use crate::cluster::Database;
use crate::engine::{Stat, Totals};

impl Page<'_> {
    pub fn views(&mut self, database: &Database, totals: &Totals) -> fmt::Result {
        let (views, memory) = (database.views(), database.view_memory_here());
        self.labelled(
            (Gauge, "view_ready", "1 once each view is built."),
            "view",
            views.iter().map(|it| (&*it.name, u64::from(it.is_ready))),
        )?;
        let bytes = |name: &str| memory.get(name).copied().unwrap_or(0);
        self.labelled(
            (Gauge, "view_memory_bytes", "Its share of the memory used."),
            "view",
            views.iter().map(|it| (&*it.name, bytes(&it.name))),
        )?;
        let help = "Pieces of views that were read from their totals.";
        self.single((Counter, "view_reads_total", help), totals[Stat::ViewReads])?;
        let help = "Reads of views that had to run the view's query instead.";
        self.single((Counter, "view_scans_total", help), totals[Stat::ViewScans])
    }
}
