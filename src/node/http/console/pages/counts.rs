//! The front page: the chart and heat map of a day, week or month.

use std::sync::atomic::Ordering::Relaxed;

use maud::{Markup, html};

use super::chart::{Bar, chart};
use super::heat_map::{column_label, column_time, heat_map, this_view};
use super::layout::Page;
use super::search_link::over;
use super::widgets::{button, counted, form, live, number};
use crate::events::step::Step;
use crate::model::DEFAULT_BUCKET;
use crate::model::event_key::Day;
use crate::node::http::console::data::{Counts, Order};
use crate::node::http::console::visit::Visit;

/// How many days on each side of the one shown the menu offers.
const MENU_REACH: usize = 200;
const SPANS: [(Step, &str); 3] = [
    (Step::Day, "Day"),
    (Step::Week, "Week"),
    (Step::Month, "Month"),
];

pub fn counts(visit: &Visit, counts: &Counts) -> Markup {
    let content = if counts.days.is_empty() && visit.bytes("day").is_none() {
        welcome(visit)
    } else {
        html! {
            (heading(visit, counts))
            @if counts.unreadable_counters > 0 {
                p.notice { "Left out: " (counted(counts.unreadable_counters as u64, "counter")) " whose value is not a number." }
            }
            @if counts.total > 0 { (totals(visit, counts)) }
            (heat_map(visit, counts))
        }
    };
    let json = Some(visit.same("/api/counts"));
    Page {
        title: &match counts.span.0 {
            Step::Day => counts.day.0.to_string(),
            _ => title(counts),
        },
        section: "/",
        json,
        content,
    }
    .draw(visit)
}

fn title(counts: &Counts) -> String {
    let [first, last] = [counts.hours.first, counts.hours.last].map(|hour| hour.day().date());
    match counts.span.0 {
        Step::Week => format!(
            "{} to {}",
            first.strftime("%-d %B"),
            last.strftime("%-d %B %Y")
        ),
        Step::Month => first.strftime("%B %Y").to_string(),
        _ => first.strftime("%A, %-d %B %Y").to_string(),
    }
}

fn heading(visit: &Visit, counts: &Counts) -> Markup {
    let (day, span, now) = (counts.day.0, counts.span.0, visit.this_hour());
    let is_present = counts.hours.contains(now);
    let view = this_view(visit, counts);
    // Another month or span may not have the column.
    let unsorted = match counts.order {
        Order::Column(_) => view.clone().without("sort"),
        _ => view.clone(),
    };
    let to = |day: Day| {
        (if span == Step::Month {
            &unsorted
        } else {
            &view
        })
        .clone()
        .with("day", day)
    };
    let place = counts.days.partition_point(|other| other.0 < day);
    let nearby =
        &counts.days[place.saturating_sub(MENU_REACH)..counts.days.len().min(place + MENU_REACH)];
    html! {
        div.heading {
            div {
                h1 { (title(counts)) }
                p.quiet {
                    strong #total { (counted(counts.total, "event")) }
                    " of " (counted(counts.type_count as u64, "type"))
                    @if span == Step::Day { " · hours are UTC · " } @else { " · days are UTC · " }
                    a href=(over(visit.link("/search"), counts.hours)) { "Search this " (span) }
                }
            }
            div.controls {
                @if is_present || visit.bytes("day").is_none() { (live(5, true, "Live")) }
                div.group #spans {
                    @for (other, name) in SPANS {
                        a.button href=(unsorted.clone().with("span", other)) aria-current=[(other == span).then_some("true")] { (name) }
                    }
                }
                div.group {
                    (button("‹ Previous", Some("prev"), counts.hours.first.day().plus(-1).map(to)))
                    (button("Today", None, (!is_present).then(|| to(now.day()))))
                    (button("Next ›", Some("next"), counts.hours.last.day().plus(1).map(to)))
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

fn totals(visit: &Visit, counts: &Counts) -> Markup {
    let is_day = counts.span.0 == Step::Day;
    let view = this_view(visit, counts);
    let columns = || counts.columns.iter().zip(counts.cells.iter().copied());
    let bars = columns().enumerate().map(|(index, (&column, count))| Bar {
        value: count as f64,
        link: Some(match is_day {
            true => view.clone().with("sort", index),
            false => (view.clone().without("span").without("sort")).with("day", column.first.day()),
        }),
        title: format!("{} {}", counted(count, "event"), column_time(column)),
        label: Some(column_label(counts, column)),
        is_minor: counts.span.0 != Step::Week && index % 3 != 0,
        is_chosen: counts.order == Order::Column(index),
        is_unfinished: false,
    });
    html! {
        section.card #chart {
            div.bar {
                h2 { "Events by the " @if is_day { "hour" } @else { "day" } }
                @if let Some((&column, peak)) = columns().rev().max_by_key(|&(_, count)| count) {
                    span.quiet { "Peak " strong { (number(peak)) } " " (column_time(column)) }
                }
            }
            (chart("The totals of the table below, as bars", &Vec::from_iter(bars), true))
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
            @if visit.database.actor.user().is_some() || settings.tls {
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
