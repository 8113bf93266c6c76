//! The search page: its form, a histogram of the matches, and the newest of them.

use axum::http::StatusCode;
use maud::{Markup, html};
use strum::IntoEnumIterator;

use super::chart::{Bar, chart};
use super::events::folded_event;
use super::layout::Page;
use super::search_link::over;
use super::widgets::{button, counted, form, number, with_type};
use crate::events::period::{self, end_of};
use crate::events::step::Step;
use crate::model::Hours;
use crate::model::event_key::Hour;
use crate::node::http::console::data::{MAX_SECONDS, Match, Search, SearchPage, Test, printable};
use crate::node::http::console::link::Link;
use crate::node::http::console::visit::Visit;

const PRESETS: [&str; 4] = ["1h", "24h", "7d", "30d"];
const MAX_LABELS: usize = 12;

pub fn search(visit: &Visit, SearchPage(outcome): &SearchPage) -> (StatusCode, Markup) {
    let content = html! {
        (question(visit, outcome.is_none()))
        @match outcome {
            None => p.card.empty.quiet {
                "Find events by any text in their values, or by one field, such as status at least 500."
            },
            Some(Err(problem)) => p.notice #problem role="alert" { (problem.message) },
            Some(Ok(search)) => {
                (shortfall(visit, search))
                (histogram(visit, search))
                @if search.total > 0 { (matches(visit, search)) }
            },
        }
    };
    let page = Page {
        title: "Search",
        section: "/search",
        json: matches!(outcome, Some(Ok(_))).then(|| visit.same("/api/search")),
        content,
    };
    let problem = outcome.as_ref().and_then(|it| it.as_ref().err());
    (
        problem.map_or(StatusCode::OK, |it| it.status),
        page.draw(visit),
    )
}

/// The same search, from the start.
fn again(visit: &Visit) -> Link {
    visit.same("/search").without("hour").without("seconds")
}

fn question(visit: &Visit, is_blank: bool) -> Markup {
    let given = |name| String::from_utf8_lossy(visit.bytes(name).unwrap_or_default());
    let input = |name, label: &str, placeholder: &str| {
        html! {
            label class=(name) {
                span { (label) }
                input name=(name) value=(given(name)) placeholder=(placeholder) spellcheck="false"
                    autocapitalize="off" autofocus[is_blank && name == "text"];
            }
        }
    };
    let fields = html! {
        @if visit.bytes("verbatim").is_some() { input type="hidden" name="verbatim" value=(given("verbatim")); }
        (input("text", "Text", "In any value, in either case"))
        (input("type", "Type", "All types"))
        (input("since", "Since", "24h, 7d, 2015-06-22"))
        (input("until", "Until", "now"))
        (input("field", "Field", "status, or log.level"))
        select.test name="test" aria-label="Comparison" {
            @for test in Test::iter().map(|it| it.to_string()) {
                option value=(test) selected[given("test") == test] { (test.replace('-', " ")) }
            }
        }
        (input("value", "Value", "Anything"))
        button.primary { "Search" }
    };
    html! {
        div.heading {
            h1 { "Search" }
            div.controls {
                span.quiet { "The last" }
                div.group {
                    @for preset in PRESETS {
                        @let is_current = given("since") == preset && given("until").is_empty();
                        a.button href=(again(visit).with("since", preset).without("until")) aria-current=[is_current.then_some("true")] { (preset) }
                    }
                }
            }
        }
        section.card #question { (form(&visit.link("/search"), fields)) }
    }
}

fn shortfall(visit: &Visit, search: &Search) -> Markup {
    html! {
        @if let Some(hour) = search.stopped_in.map(|it| it.0) {
            // Going on from the same hour would get no further.
            @let last = if search.bars.iter().any(|it| it.hours.last > hour) { Some(hour) } else { hour.plus(-1) };
            @let rest = last.map(|last| Hours { last, ..search.hours }).filter(|it| it.count() > 0);
            p.notice #stopped role="status" {
                "The search stopped early, so matches up to " (end_of(hour)) " may be missing."
                @if search.seconds < MAX_SECONDS {
                    " " a href=(visit.same("/search").with("seconds", MAX_SECONDS)) { "Search for up to " (MAX_SECONDS) " seconds" }
                }
                @if let Some(rest) = rest { " " a href=(over(again(visit), rest)) { "Search the earlier hours" } }
            }
        }
        @if search.too_large > 0 {
            p.notice { "Not searched: " (counted(search.too_large, "event")) " that the server had no memory to read." }
        }
    }
}

fn histogram(visit: &Visit, search: &Search) -> Markup {
    let step = search.step.0;
    let labelled = search.bars.len().div_ceil(MAX_LABELS);
    // Labels then fall on the same hours of each day.
    let labelled = [1, 2, 3, 6, 12, 24]
        .into_iter()
        .find(|&it| it >= labelled)
        .unwrap_or(labelled);
    let offset = if step == Step::Hour {
        search.hours.first.of_day()
    } else {
        0
    };
    let bars = search.bars.iter().zip(offset..).map(|(bar, place)| {
        let hour = bar.hours.first;
        let is_unfinished = search.stopped_in.is_some_and(|it| hour <= it.0);
        let link = match step {
            Step::Hour => over(visit.same("/search"), search.hours).with("hour", hour),
            _ => over(again(visit), bar.hours),
        };
        let at_least = if is_unfinished { "at least " } else { "" };
        Bar {
            value: bar.count as f64,
            link: (bar.count > 0 || is_unfinished).then_some(link),
            title: format!(
                "{}: {at_least}{}",
                step.label(hour),
                counted(bar.count, "event")
            ),
            label: (place % labelled == 0).then(|| axis_label(step, hour)),
            is_minor: place % (2 * labelled) != 0,
            is_chosen: search.chosen == Some(hour),
            is_unfinished,
        }
    });
    let at_least = if search.stopped_in.is_some() {
        "At least "
    } else {
        ""
    };
    html! {
        section.card #chart {
            div.bar {
                h2 { span #total { (at_least) (counted(search.total, "matching event")) } " " span.quiet { (period::describe(search.hours)) } }
                @if let Some(peak) = search.bars.iter().filter(|it| it.count > 0).max_by_key(|it| it.count) {
                    span.quiet { "By the " (step) " · peak " strong { (number(peak.count)) } ", " (step.label(peak.hours.first)) }
                }
            }
            @if search.total == 0 && search.stopped_in.is_none() {
                p.empty { "No event matches. Try a longer period, or fewer conditions." }
            } @else {
                (chart("The matches over time", &Vec::from_iter(bars), false))
            }
            (types(visit, search))
        }
    }
}

fn axis_label(step: Step, hour: Hour) -> String {
    match step {
        Step::Hour if hour.of_day() > 0 => format!("{:02}:00", hour.of_day()),
        Step::Hour | Step::Day => hour.day().date().strftime("%-d %b").to_string(),
        _ => step.label(hour),
    }
}

fn types(visit: &Visit, search: &Search) -> Markup {
    let all = again(visit).without("type").without("verbatim");
    let is_one = visit.bytes("type").is_some();
    html! {
        @if is_one || search.total > 0 {
            div.controls #matched-types {
                @for row in &search.types {
                    a.button href=(with_type(all.clone(), &row.name, row.verbatim)) aria-current=[is_one.then_some("true")] {
                        (printable(row.name.as_bytes())) " " span.quiet { (number(row.total)) }
                    }
                }
                @if search.type_count > search.types.len() {
                    span.quiet { "and " (counted((search.type_count - search.types.len()) as u64, "more type")) }
                }
                @if is_one { a href=(all) { "Search all types" } }
            }
        }
    }
}

fn matches(visit: &Visit, search: &Search) -> Markup {
    let chosen = search.chosen.map(Hours::only);
    let bar = search.bars.iter().find(|bar| Some(bar.hours) == chosen);
    let (shown, total) = (
        search.events.len() as u64,
        bar.map_or(search.total, |it| it.count),
    );
    html! {
        section.card #matches {
            div.bar {
                h2 {
                    @if shown < total { "The newest " (number(shown)) " of " }
                    (counted(total, "event"))
                    @if let Some(hour) = chosen { " " span.quiet { (period::describe(hour)) } }
                }
                @if chosen.is_some() {
                    (button("Show all hours", None, Some(visit.same("/search").without("hour"))))
                } @else if search.bars.len() > 1 {
                    span.quiet { "Click a bar to narrow them" }
                }
            }
            ol #events { @for found in &search.events { (event(visit, found)) } }
        }
    }
}

fn event(visit: &Visit, found: &Match) -> Markup {
    let name = printable(found.name.as_bytes());
    let heading = html! {
        span.when { (found.hour.0.day()) (format!(" {:02}h", found.hour.0.of_day())) }
        span.kind title=(name) { (name) }
    };
    let neighbours = with_type(visit.link("/events"), &found.name, found.verbatim)
        .with("hour", found.hour.0)
        .with("before", found.number.saturating_add(1));
    let more = html! { " · " a href=(neighbours) { "The events before it" } };
    html! {
        li.event data-key=(found.key) { (folded_event(visit, (&found.key, &found.value), [heading, more], false)) }
    }
}
