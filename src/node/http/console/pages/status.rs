//! The status page.

use std::num::NonZeroU32;

use std::time::Duration;

use indicatif::HumanDuration;
use maud::{Markup, html};

use super::layout::Page;
use super::widgets::{counted, live, number, size, tile};
use crate::model::duration::format_duration;
use crate::node::http::console::data::Status;
use crate::node::http::console::visit::Visit;
use crate::protocol::usage::{BucketUsage, DiskUsage};

pub fn status(visit: &Visit, status: &Status) -> Markup {
    let uptime = HumanDuration(Duration::from_secs(status.uptime_seconds.into()));
    let mode = match status.mode {
        "cache" => "Cache",
        "cluster" => "Cluster node",
        _ => "Data store",
    };
    let is_cluster = status.mode == "cluster";
    let answered = match status.fsync {
        _ if is_cluster => "Answers a write once most of its copies have synced it.",
        Some("always") => "Answers a write once it is synced to disk.",
        Some(_) => "Syncs to disk every second.",
        None => "Loses everything when it stops.",
    };
    let when_full = match (&status.disk, status.evicts) {
        (Some(_), _) => "Reads from disk what memory does not hold.",
        (None, true) => "Evicts when memory is full.",
        (None, false) => "Refuses writes when memory is full.",
    };
    let content = html! {
        div.heading {
            div {
                h1 { "Status" }
                p.quiet {
                    @if status.refusing.is_none() { strong.good { "Taking writes" } " · " }
                    "tallyd " (status.version) " · up " (uptime)
                    @if is_cluster { " · figures are of this node and the copies that it holds" }
                }
            }
            div.controls { (live(2, true, "Live")) }
        }
        @if let Some(cause) = &status.refusing { p.notice.alarm role="alert" { "Writes are being refused: " (cause) } }
        dl.tiles #tiles {
            (tile("Mode", mode, html! { (answered) " " (when_full) }))
            (tile("Memory", &size(status.memory_bytes), html! {
                meter max=(status.memory_limit_bytes) value=(status.memory_bytes) aria-label="Memory in use" {}
                "of " (size(status.memory_limit_bytes))
            }))
            (tile("Items", &number(status.items as u64), html! {
                @if status.disk.is_some() { (number(status.items_in_memory as u64)) " in memory" }
            }))
            (tile("Connections", &number(status.connections as u64), html! { "of " (number(status.connection_limit as u64)) }))
        }
        @if let Some(disk) = &status.disk { (disk_tiles(disk)) }
        (buckets(&status.bucket_usage))
        @if !status.collection_usage.is_empty() { (collections(&status.collection_usage)) }
        section.card #activity {
            table.list.activity {
                thead { tr { th { "Activity" } th.figure { "A second, now" } th.figure { "Since the start" } } }
                tbody {
                    @for activity in &status.activity {
                        tr {
                            th scope="row" { (activity.name.replace('_', " ")) }
                            td.figure { (number(activity.per_second)) }
                            td.figure.quiet { (number(activity.total)) }
                        }
                    }
                }
            }
        }
    };
    let json = Some(visit.same("/api/status"));
    Page {
        title: "Status",
        section: "/status",
        json,
        content,
    }
    .draw(visit)
}

fn bytes(count: u64) -> String {
    size(count as usize)
}

fn disk_tiles(disk: &DiskUsage) -> Markup {
    let ratio = match disk.cold_data_bytes {
        0 => "None yet".to_owned(),
        _ => format!("{:.1}×", disk.compression_ratio),
    };
    html! {
        dl.tiles #disk {
            (tile("Disk", &bytes(disk.used_bytes), html! {
                @if let Some(journal) = disk.journal_bytes { (bytes(journal)) " is journal and " }
                (bytes(disk.log_bytes)) " is log, with " (bytes(disk.reserved_bytes)) " more set aside"
            }))
            (tile("Compression", &ratio, html! {
                (bytes(disk.cold_data_bytes)) " of keys and values in " (bytes(disk.cold_bytes)) " of cold files"
            }))
            (tile("Checkpoint lag", &format!("{} s", disk.checkpoint_lag_seconds), html! {
                (bytes(disk.checkpoint_lag_bytes)) " to store; writes have waited " (counted(disk.write_waits, "time"))
            }))
            (tile("Written to cold files", &bytes(disk.cold_written_bytes), html! {
                "by " (counted(disk.checkpoints, "checkpoint")) " and merges since the start"
            }))
        }
    }
}

fn buckets(buckets: &[BucketUsage]) -> Markup {
    html! {
        section.card #buckets {
            table.list.buckets {
                thead { tr {
                    th { "Bucket" } th.figure.roomy { "Items" } th.figure { "Keys and values" }
                    th.figure.roomy { "Quota" } th.figure { "Memory" } th.figure { "Disk" }
                    th.figure.roomy { "Retention" } th.figure.roomy { "Max TTL" }
                } }
                tbody {
                    @for bucket in buckets {
                        tr {
                            th scope="row" { (bucket.name) }
                            td.figure.roomy { (number(bucket.items)) }
                            td.figure { (bytes(bucket.data_bytes)) }
                            td.figure.roomy { (bucket.quota_bytes.map_or("None".to_owned(), bytes)) }
                            td.figure { (bytes(bucket.memory_bytes)) }
                            td.figure { (bytes(bucket.disk_bytes)) }
                            td.figure.roomy { (period(bucket.retention_seconds)) }
                            td.figure.roomy { (period(bucket.max_ttl_seconds)) }
                        }
                    }
                }
            }
        }
    }
}

fn collections(collections: &[BucketUsage]) -> Markup {
    html! {
        section.card #collections {
            table.list.buckets {
                thead { tr {
                    th { "Collection" } th.figure.roomy { "Items" } th.figure { "Keys and values" }
                    th.figure { "Memory" } th.figure { "Disk" } th.figure.roomy { "Max TTL" }
                } }
                tbody {
                    @for it in collections {
                        tr {
                            th scope="row" { (it.name) }
                            td.figure.roomy { (number(it.items)) }
                            td.figure { (bytes(it.data_bytes)) }
                            td.figure { (bytes(it.memory_bytes)) }
                            td.figure { (bytes(it.disk_bytes)) }
                            td.figure.roomy { (period(it.max_ttl_seconds)) }
                        }
                    }
                }
            }
        }
    }
}

fn period(seconds: Option<NonZeroU32>) -> String {
    seconds.map_or("None".to_owned(), |it| format_duration(it.get()))
}
