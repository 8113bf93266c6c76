//! The front page: a day's chart and heat map.

use std::sync::atomic::Ordering::Relaxed;

use maud::{Markup, html};

use super::layout::Page;
use super::widgets::{button, compact, counted, form, live, number};
use crate::model::DEFAULT_BUCKET;
use crate::model::event_key::Day;
use crate::node::http::console::data::{Counts, Order, Row, printable};
use crate::node::http::console::link::Link;
use crate::node::http::console::visit::Visit;

const SHADES: u8 = 6;
/// How many days on each side of the one shown the menu offers.
const MENU_REACH: usize = 200;

pub fn counts(visit: &Visit, counts: &Counts) -> Markup {
    let day = counts.day.0;
    let content = if counts.days.is_empty() && visit.bytes("day").is_none() {
        welcome(visit)
    } else {
        html! {
            (heading(visit, counts))
            @if counts.unreadable_counters > 0 {
                p.notice { "Left out: " (counted(counts.unreadable_counters as u64, "counter")) " whose value is not a number." }
            }
            @if counts.total > 0 { (chart(visit, counts)) }
            (heat_map(visit, counts))
        }
    };
    let json = Some(visit.same("/api/counts"));
    Page {
        title: &day.to_string(),
        section: "/",
        json,
        content,
    }
    .draw(visit)
}

/// A link to the first page of this view, with the day fixed.
fn this_view(visit: &Visit, counts: &Counts) -> Link {
    visit.same("/").without("offset").with("day", counts.day.0)
}

fn heading(visit: &Visit, counts: &Counts) -> Markup {
    let (day, today) = (counts.day.0, visit.this_hour().day());
    let to = |day: Day| this_view(visit, counts).with("day", day);
    let place = counts.days.partition_point(|other| other.0 < day);
    let nearby =
        &counts.days[place.saturating_sub(MENU_REACH)..counts.days.len().min(place + MENU_REACH)];
    html! {
        div.heading {
            div {
                h1 { (day.date().strftime("%A, %-d %B %Y").to_string()) }
                p.quiet {
                    strong #total { (counted(counts.total, "event")) }
                    " of " (counted(counts.type_count as u64, "type")) " · hours are UTC"
                }
            }
            div.controls {
                @if day == today || visit.bytes("day").is_none() { (live(5, true, "Live")) }
                div.group {
                    (button("‹ Previous", Some("prev"), day.plus(-1).map(to)))
                    (button("Today", None, (day != today).then(|| to(today))))
                    (button("Next ›", Some("next"), day.plus(1).map(to)))
                }
                details.menu #days {
                    summary { "Days with data" }
                    div {
                        (form(&to(day).without("day"), html! {
                            input type="date" name="day" value=(day) aria-label="Day" required;
                            button { "Go" }
                        }))
                        @for other in nearby.iter().rev().map(|other| other.0) {
                            a href=(to(other)) aria-current=[(other == day).then_some("date")] {
                                (other) span.quiet { (other.date().strftime(" %a").to_string()) }
                            }
                        }
                    }
                }
            }
        }
    }
}

/// Its lengths are percentages, so it fills any width without stretching its text.
fn chart(visit: &Visit, counts: &Counts) -> Markup {
    let peak = counts.hours.into_iter().max().unwrap_or(0);
    let busiest = counts
        .hours
        .iter()
        .position(|&count| count == peak)
        .unwrap_or(0);
    let percent = |share: f64| format!("{:.2}%", share * 100.0);
    html! {
        section.card #chart {
            div.bar { h2 { "Events by the hour" } span.quiet { "Peak " strong { (number(peak)) } (format!(" at {busiest:02}:00")) } }
            svg.chart role="img" aria-label="The totals of the table below, as bars" {
                @for (hour, &count) in counts.hours.iter().enumerate() {
                    @let height = if count == 0 { 0.0 } else { (0.72 * count as f64 / peak as f64).max(0.01) };
                    @let across = |offset: f64| percent((hour as f64 + offset) / 24.0);
                    a.chosen[counts.order == Order::Hour(hour)] tabindex="-1" href=(this_view(visit, counts).with("sort", hour)) {
                        title { (format!("{hour:02}:00 UTC: {}", counted(count, "event"))) }
                        rect x=(across(0.1)) y=(percent(0.85 - height)) width=(percent(0.8 / 24.0)) height=(percent(height)) rx="3" {}
                        @if count > 0 { text.figure x=(across(0.5)) y=(percent(0.81 - height)) { (compact(count)) } }
                        text.minor[hour % 3 != 0] x=(across(0.5)) y="98%" { (format!("{hour:02}")) }
                    }
                }
                line x1="0" x2="100%" y1="85%" y2="85%" {}
            }
        }
    }
}

fn heat_map(visit: &Visit, counts: &Counts) -> Markup {
    let view = this_view(visit, counts);
    let column = |order: Order, sort: &str, label: &str, is_now: bool| {
        let direction = if order == Order::Name {
            "ascending"
        } else {
            "descending"
        };
        html! {
            th.now[is_now] scope="col" aria-sort=[(counts.order == order).then_some(direction)] {
                a href=(view.clone().with("sort", sort)) title="Sort by this column" { (label) }
            }
        }
    };
    html! {
        section.card #types {
            div.bar {
                (form(&view.clone().without("filter"), html! {
                    input type="search" name="filter" value=(counts.filter) placeholder="Filter types" aria-label="Filter types";
                    button { "Filter" }
                }))
                @if counts.total > 0 {
                    span.legend.quiet aria-hidden="true" { "1" @for shade in 1..=SHADES { i class={ "heat" (shade) } {} } (number(counts.largest_cell)) }
                }
            }
            @if counts.types.is_empty() {
                (nothing_found(visit, counts))
            } @else {
                div.scroll {
                    table.heat aria-label="Events by type and UTC hour" {
                        thead { tr {
                            (column(Order::Name, "name", "Type", false))
                            (column(Order::Total, "total", "Total", false))
                            @for hour in counts.day.0.hours() {
                                @let label = format!("{:02}", hour.of_day());
                                (column(Order::Hour(hour.of_day()), &label, &label, hour == visit.this_hour()))
                            }
                        } }
                        tbody { @for row in &counts.types { (heat_row(visit, counts, row)) } }
                        tfoot { tr {
                            th scope="row" { @if counts.filter.is_empty() { "All types" } @else { "All matching" } }
                            td.total { (number(counts.total)) }
                            @for count in counts.hours { td title=(number(count)) { @if count > 0 { (compact(count)) } } }
                        } }
                    }
                }
                @if counts.type_count > counts.types.len() { (pager(&view, counts)) }
            }
        }
    }
}

fn heat_row(visit: &Visit, counts: &Counts, row: &Row) -> Markup {
    let name = printable(row.name.as_bytes());
    let mut events = visit.link("/events").with("type", &row.name);
    if row.verbatim {
        events = events.with("verbatim", true);
    }
    let cells = || counts.day.0.hours().zip(row.hours);
    let latest = cells().filter(|&(_, count)| count > 0).last();
    // A root scale keeps small counts visible, and large ones still differ from each other.
    let shade = |count: u64| {
        ((count as f64 / counts.largest_cell as f64).sqrt() * f64::from(SHADES)).ceil()
    };
    html! {
        tr id={ "type:" (events) } {
            th scope="row" { a href=[latest.map(|(hour, _)| events.clone().with("hour", hour))] title=(name) { (name) } }
            td.total { (number(row.total)) }
            @for (hour, count) in cells() {
                @if count == 0 { td.none {} } @else {
                    td class={ "heat" (shade(count)) } {
                        a href=(events.clone().with("hour", hour)) title=(format!("{} at {:02}:00 UTC", counted(count, "event"), hour.of_day())) { (compact(count)) }
                    }
                }
            }
        }
    }
}

fn pager(view: &Link, counts: &Counts) -> Markup {
    let (start, end) = (counts.offset, counts.offset + counts.types.len());
    let from = |offset: usize| view.clone().with("offset", offset);
    html! {
        div.bar.pager {
            span.quiet { "Types " (number(start as u64 + 1)) " to " (number(end as u64)) " of " (number(counts.type_count as u64)) }
            div.group {
                (button("‹ Previous types", None, (start > 0).then(|| from(start.saturating_sub(counts.limit)))))
                (button("More types ›", None, (end < counts.type_count).then(|| from(end))))
            }
        }
    }
}

fn nothing_found(visit: &Visit, counts: &Counts) -> Markup {
    let (view, day) = (this_view(visit, counts), counts.day.0);
    let days = || counts.days.iter().map(|other| other.0);
    let neighbours = [
        days().rfind(|&other| other < day),
        days().find(|&other| other > day),
    ];
    html! {
        div.empty {
            @if counts.type_count > 0 {
                p { "There are no more types. " a href=(view) { "Back to the first" } }
            } @else if !counts.filter.is_empty() {
                p { "No type on this day contains “" (counts.filter) "”. " a href=(view.without("filter")) { "Show all types" } }
            } @else {
                p { "No events on this day." }
                p.controls {
                    @for other in neighbours.into_iter().flatten() {
                        (button(&format!("Go to {other}"), None, Some(view.clone().with("day", other))))
                    }
                }
            }
        }
    }
}

fn welcome(visit: &Visit) -> Markup {
    let (settings, hour) = (&visit.service.settings, visit.this_hour());
    let mut ingest = "tallyd ingest".to_owned();
    let port = visit.service.port.load(Relaxed);
    if ![0, 11211].contains(&port) {
        ingest += &format!(" --server 127.0.0.1:{port}");
    }
    if visit.bucket != DEFAULT_BUCKET {
        ingest += &format!(" --bucket {}", visit.bucket);
    }
    html! {
        section.card.welcome {
            div.heading { h1 { "No events yet" } (live(2, true, "Watching")) }
            p { "Send the first from a shell on the server, and it will appear here:" }
            pre { r#"echo '{"type": "RouterError", "router": "edge-1"}' | "# (ingest) }
            @if !visit.service.users().is_empty() || settings.tls {
                p.quiet { "This server needs a login or TLS: see " code { "tallyd ingest --help" } "." }
            }
            p { "Or use any memcached client. Increment the hour’s counter, then store the event under the number that you get back:" }
            pre {
                "add RouterError::" (hour) "::counter 0 0 1\n0\n"
                "incr RouterError::" (hour) "::counter 1\n"
                "add RouterError::" (hour) "::1 0 0 19\n" r#"{"router":"edge-1"}"#
            }
            p.quiet { "There is nothing to register. To look around with made-up events, run " code { "tallyd demo" } "." }
        }
    }
}
