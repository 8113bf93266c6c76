//! The table of counts by type and hour, or by type and day.

use maud::{Markup, html};

use super::search_link::over;
use super::widgets::{button, compact_among, counted, form, number, with_type};
use crate::events::period::whole_day;
use crate::events::step::Step;
use crate::model::Hours;
use crate::node::http::console::data::{Counts, Order, Row, printable};
use crate::node::http::console::link::Link;
use crate::node::http::console::visit::Visit;

const SHADES: u8 = 6;

/// A link to the first page of this view, with the day fixed.
pub fn this_view(visit: &Visit, counts: &Counts) -> Link {
    visit.same("/").without("offset").with("day", counts.day.0)
}

pub fn column_label(counts: &Counts, column: Hours) -> String {
    let date = column.first.day().date();
    match counts.span.0 {
        Step::Week => date.strftime("%a %-d").to_string(),
        Step::Month => date.day().to_string(),
        _ => format!("{:02}", column.first.of_day()),
    }
}

/// To follow a count.
pub fn column_time(column: Hours) -> String {
    match whole_day(column) {
        Some(day) => day.date().strftime("on %A, %-d %B").to_string(),
        None => format!("at {:02}:00 UTC", column.first.of_day()),
    }
}

pub fn heat_map(visit: &Visit, counts: &Counts) -> Markup {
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
                    table class={ "heat " (counts.span.0) } aria-label="Events by type and time" {
                        thead { tr {
                            (column(Order::Name, "name", "Type", false))
                            (column(Order::Total, "total", "Total", false))
                            @for (index, &hours) in counts.columns.iter().enumerate() {
                                (column(Order::Column(index), &index.to_string(), &column_label(counts, hours), hours.contains(visit.this_hour())))
                            }
                        } }
                        tbody { @for row in &counts.types { (heat_row(visit, counts, row)) } }
                        tfoot { tr {
                            th scope="row" { @if counts.filter.is_empty() { "All types" } @else { "All matching" } }
                            td.total { (number(counts.total)) }
                            @for &count in &*counts.cells { td title=(number(count)) { @if count > 0 { (compact_among(count, counts.columns.len())) } } }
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
    let of_type = |path| with_type(visit.link(path), &row.name, row.verbatim);
    let events = |hours: Hours| match counts.span.0 {
        Step::Day => of_type("/events").with("hour", hours.first),
        _ => over(of_type("/search"), hours),
    };
    let cells = || {
        counts
            .columns
            .iter()
            .copied()
            .zip(row.cells.iter().copied())
    };
    let whole = match counts.span.0 {
        Step::Day => cells().rfind(|&(_, count)| count > 0).map(|(hour, _)| hour),
        _ => Some(counts.hours),
    };
    // A root scale keeps small counts visible, and large ones still differ from each other.
    let shade = |count: u64| {
        ((count as f64 / counts.largest_cell as f64).sqrt() * f64::from(SHADES)).ceil()
    };
    html! {
        tr id={ "type:" (of_type("/events")) } {
            th scope="row" { a href=[whole.map(events)] title=(name) { (name) } }
            td.total { (number(row.total)) }
            @for (hours, count) in cells() {
                @if count == 0 { td.none {} } @else {
                    td class={ "heat" (shade(count)) } {
                        a href=(events(hours)) title={ (counted(count, "event")) " " (column_time(hours)) } { (compact_among(count, counts.columns.len())) }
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
    let (view, span) = (this_view(visit, counts).without("sort"), counts.span.0);
    let days = || counts.days.iter().map(|other| other.0);
    let neighbours = [
        days().rfind(|&other| other < counts.hours.first.day()),
        days().find(|&other| other > counts.hours.last.day()),
    ];
    let when = if span == Step::Day { "on" } else { "in" };
    html! {
        div.empty {
            @if counts.type_count > 0 {
                p { "There are no more types. " a href=(view) { "Back to the first" } }
            } @else if !counts.filter.is_empty() {
                p { "No type " (when) " this " (span) " contains “" (counts.filter) "”. " a href=(view.without("filter")) { "Show all types" } }
            } @else {
                p { "No events " (when) " this " (span) "." }
                p.controls {
                    @for other in neighbours.into_iter().flatten() {
                        (button(&format!("Go to {other}"), None, Some(view.clone().with("day", other))))
                    }
                }
            }
        }
    }
}
