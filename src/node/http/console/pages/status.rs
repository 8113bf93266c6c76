//! The status page.

use std::time::Duration;

use indicatif::HumanDuration;
use maud::{Markup, html};

use super::layout::Page;
use super::widgets::{counted, live, number, size, tile};
use crate::node::http::console::data::Status;
use crate::node::http::console::visit::Visit;

pub fn status(visit: &Visit, status: &Status) -> Markup {
    let uptime = HumanDuration(Duration::from_secs(status.uptime_seconds.into()));
    let mode = if status.mode == "cache" {
        "Cache"
    } else {
        "Data store"
    };
    let answered = match status.fsync {
        Some("always") => "Answers a write once it is synced to disk.",
        Some(_) => "Syncs to disk every second.",
        None => "Loses everything when it stops.",
    };
    let when_full = if status.evicts {
        "Evicts"
    } else {
        "Refuses writes"
    };
    let content = html! {
        div.heading {
            div {
                h1 { "Status" }
                p.quiet {
                    @if status.refusing.is_none() { strong.good { "Taking writes" } " · " }
                    "tallyd " (status.version) " · up " (uptime)
                }
            }
            div.controls { (live(2, true, "Live")) }
        }
        @if let Some(cause) = &status.refusing { p.notice.alarm role="alert" { "Writes are being refused: " (cause) } }
        dl.tiles #tiles {
            (tile("Mode", mode, html! { (answered) " " (when_full) " when memory is full." }))
            (tile("Memory", &size(status.memory_bytes), html! {
                meter max=(status.memory_limit_bytes) value=(status.memory_bytes) aria-label="Memory in use" {}
                "of " (size(status.memory_limit_bytes))
            }))
            @if let Some(disk) = &status.disk {
                (tile("Disk", &size(disk.used_bytes as usize), html! {
                    "in " (counted(disk.segments, "file")) ", with " (size(disk.reserved_bytes as usize)) " set aside"
                }))
            } @else {
                (tile("Disk", "Not used", html! {}))
            }
            (tile("Items", &number(status.items as u64), html! {
                @if status.buckets.len() > 1 {
                    (number(status.bucket.items as u64)) " in " (status.bucket.name) ", taking " (size(status.bucket.memory_bytes))
                }
            }))
            (tile("Connections", &number(status.connections as u64), html! { "of " (number(status.connection_limit as u64)) }))
        }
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
