//! One type's events in one hour.

use maud::{Markup, html};

use super::layout::Page;
use super::search_link::over;
use super::value;
use super::widgets::{button, counted, form, live, number, size, with_type};
use crate::model::Hours;
use crate::node::http::console::data::{Entry, Events, Value, printable};
use crate::node::http::console::link::Link;
use crate::node::http::console::visit::Visit;

pub fn events(visit: &Visit, events: &Events) -> Markup {
    let (name, hour) = (printable(events.name.as_bytes()), events.hour.0);
    let newest = visit.same("/events").without("before").with("hour", hour);
    let to_hour = |step| {
        hour.plus(step)
            .map(|hour| newest.clone().with("hour", hour))
    };
    let time = format!("{0:02}:00–{0:02}:59 UTC", hour.of_day());
    let is_now = hour == visit.this_hour();
    let search = with_type(
        visit.link("/search"),
        &events.name,
        visit.bytes("verbatim").is_some(),
    );
    let search = over(search, Hours::of_days(hour.day(), hour.day()));
    let content = html! {
        div.heading {
            div {
                h1 { (name) }
                p.quiet {
                    strong #total { (counted(events.count, "event")) } " on "
                    a href=(visit.link("/").with("day", hour.day())) { (hour.day().date().strftime("%-d %B %Y").to_string()) }
                    ", " (time)
                }
            }
            div.controls {
                @if events.before.is_none() { (live(1, is_now, "Live tail")) }
                (button("Search", None, Some(search)))
                div.group {
                    (button("‹ Earlier", Some("prev"), to_hour(-1)))
                    // With no hour in its address, the tail moves on with the clock.
                    (button("Follow now", None, visit.bytes("hour").map(|_| newest.clone().without("hour"))))
                    (button("Later ›", Some("next"), to_hour(1)))
                }
            }
        }
        section.card {
            div.bar {
                (keys_used(visit, events))
                @if events.expand {
                    (button("Fold all", None, Some(visit.same("/events").without("expand"))))
                } @else if !events.entries.is_empty() {
                    (button("Unfold all", None, Some(visit.same("/events").with("expand", true))))
                }
            }
            @if events.entries.is_empty() {
                p.empty { @if events.count == 0 { "No events in this hour." } @else { "No events below that number." } }
            }
            ol #events {
                @for (index, found) in events.entries.iter().enumerate() {
                    (entry(visit, found, events.expand || (index == 0 && !is_now)))
                }
            }
            @if events.next.is_some() || events.before.is_some() { (pager(&newest, events)) }
        }
    };
    let (title, json) = (
        format!("{name}, {} {time}", hour.day()),
        visit.same("/api/events"),
    );
    Page {
        title: &title,
        section: "/",
        json: Some(json),
        content,
    }
    .draw(visit)
}

fn keys_used(visit: &Visit, events: &Events) -> Markup {
    let key = |key: &str| printable(key.as_bytes());
    html! {
        dl #keys-used {
            dt { "Counter" }
            dd {
                @if let Some(counter) = events.counter {
                    a href=(visit.link("/key").with("key", &events.counter_key)) { code { (key(&events.counter_key)) } }
                    " = " code { (counter) }
                } @else {
                    code { (key(&events.counter_key)) } " is absent"
                }
            }
            @if let Some((top, bottom)) = events.entries.first().zip(events.entries.last()) {
                dt { "Keys read" }
                dd {
                    code { (key(&events.keys.event(top.span().1))) }
                    @if bottom.span().0 < top.span().1 { " down to " code { "::" (bottom.span().0) } }
                }
            }
        }
    }
}

fn entry(visit: &Visit, entry: &Entry, is_open: bool) -> Markup {
    match entry {
        Entry::Event { number, key, value } => html! {
            li.event id={ "event-" (number) } data-key=(key) {
                (folded_event(visit, (key, value), [html! { span.number { (number) } }, html! {}], is_open))
            }
        },
        Entry::Gap { first, last } => html! {
            li.gap id={ "gap-" (first) } {
                @if first == last { "Gap: no event " (first) } @else {
                    "Gap: no events " (first) " to " (last) " (" (number(last - first + 1)) ")"
                }
                span.quiet { " · never stored, expired or deleted" }
            }
        },
    }
}

/// `heading` goes before its one line, and `more` after the key and size that it unfolds with.
pub fn folded_event(
    visit: &Visit,
    (key, value): (&str, &Value),
    [heading, more]: [Markup; 2],
    is_open: bool,
) -> Markup {
    html! {
        details open[is_open] {
            summary { (heading) code.line { (value::one_line(value)) } }
            div.body {
                (value::block(value, value::natural_view(value)))
                p.quiet {
                    a href=(visit.link("/key").with("key", key)) { code { (printable(key.as_bytes())) } }
                    " · " (size(value.size)) (more)
                }
            }
        }
    }
}

fn pager(newest: &Link, events: &Events) -> Markup {
    let below = |number: u64| newest.clone().with("before", number);
    let newer = events
        .before
        .map(|before| match before.saturating_add(events.limit) {
            before if before > events.counter.unwrap_or(0) => newest.clone(),
            before => below(before),
        });
    html! {
        div.bar.pager #pager {
            (form(newest, html! {
                input type="number" name="before" min="0" placeholder="Below number" aria-label="Show events below this number" required;
                button { "Go" }
            }))
            div.group {
                (button("Newest", None, events.before.map(|_| newest.clone())))
                (button("‹ Newer", None, newer))
                (button("Older ›", None, events.next.map(below)))
                (button("Oldest", None, events.next.map(|_| below(events.limit + 1))))
            }
        }
    }
}
