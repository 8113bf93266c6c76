//! The query page: a statement, its rows or its error, and examples.

use std::time::Duration;

use maud::{Markup, html};

use super::layout::Page;
use super::result_chart::result_chart;
use super::widgets::counted;
use crate::client::display::{cell, excerpt, printable};
use crate::client::table::Table;
use crate::node::http::console::link::Link;
use crate::node::http::console::visit::Visit;
use crate::node::http::query::{Failure, PATH};
use crate::query::{Code, Columns, Value};

const EXAMPLES: [(&str, &str); 6] = [
    (
        "Totals by type",
        "SELECT META(e).event.type, COUNT(*) AS events\n\
         FROM `{bucket}` e\n\
         WHERE META(e).event IS VALUED\n\
         GROUP BY META(e).event.type\n\
         ORDER BY events DESC",
    ),
    (
        "The last day",
        "-- A condition on the hour or the type reads only those events.\n\
         SELECT META(e).event.hour, COUNT(*) AS events\n\
         FROM `{bucket}` e\n\
         WHERE META(e).event.hour >= DATE_ADD_STR(NOW_UTC(), -1, 'day')\n\
         GROUP BY META(e).event.hour\n\
         ORDER BY hour",
    ),
    (
        "Busiest hours",
        "SELECT META(e).event.type, META(e).event.hour, COUNT(*) AS events\n\
         FROM `{bucket}` e\n\
         WHERE META(e).event IS VALUED\n\
         GROUP BY META(e).event.type, META(e).event.hour\n\
         ORDER BY events DESC\n\
         LIMIT 10",
    ),
    (
        "Newest events",
        "SELECT META(e).id, e.*\n\
         FROM `{bucket}` e\n\
         WHERE META(e).event.hour <= NOW_UTC()\n\
         ORDER BY META(e).event.hour DESC, STR_TO_MILLIS(e.time) DESC, META(e).event.number DESC\n\
         LIMIT 20",
    ),
    (
        "Fields in use",
        "SELECT name, COUNT(*) AS documents\n\
         FROM `{bucket}` e UNNEST OBJECT_NAMES(e) AS name\n\
         GROUP BY name\n\
         ORDER BY documents DESC",
    ),
    (
        "Indexes",
        "SELECT keyspace_id, name, index_key\nFROM system:indexes",
    ),
];

pub struct Asked {
    pub statement: String,
    pub as_json: bool,
    pub may_write: bool,
}

#[derive(Default)]
pub struct Answer {
    pub columns: Columns,
    pub rows: Vec<Value>,
    pub has_more: bool,
    pub mutations: u64,
    pub duration: Duration,
    pub failure: Option<Failure>,
}

pub fn query(visit: &Visit, asked: &Asked, answer: Option<&Answer>) -> Markup {
    let here = visit.link("/query");
    let example = |text: &str| text.replace("{bucket}", &visit.bucket);
    let lines = asked.statement.lines().count().clamp(5, 24) + 1;
    let content = html! {
        div.heading {
            h1 { "Query" }
            div.controls #examples {
                span.quiet { "Examples" }
                @for (name, text) in EXAMPLES {
                    a.button href=(here.clone().with("statement", example(text))) { (name) }
                }
            }
        }
        form.card #query action=(here.path()) {
            (hidden_fields(&here))
            // Browsers drop a text area's first line break, so an extra one protects the statement's.
            textarea name="statement" aria-label="Statement" rows=(lines) required spellcheck="false"
                autocapitalize="off" placeholder=(example("SELECT META(d).id, d FROM `{bucket}` d LIMIT 10")) {
                "\n" (asked.statement)
            }
            div.bar {
                div.controls {
                    button.primary { "Run" }
                    label { input type="radio" name="view" value="table" checked[!asked.as_json]; " Table" }
                    label { input type="radio" name="view" value="json" checked[asked.as_json]; " JSON" }
                }
                button formmethod="post" { "Run and allow changes" }
            }
        }
        @if let Some(answer) = answer {
            @if let Some(failure) = &answer.failure { (error(failure, &asked.statement)) }
            @if answer.failure.is_none() || answer.mutations > 0 || !answer.rows.is_empty() {
                (result(asked, answer))
            }
        }
    };
    let is_read = !asked.may_write && answer.is_some_and(|answer| answer.failure.is_none());
    let json = is_read.then(|| {
        (visit.link(PATH).without("bucket"))
            .with("statement", &asked.statement)
            .with("query_context", format!("`{}`", visit.bucket))
    });
    Page {
        title: "Query",
        section: "/query",
        json,
        content,
    }
    .draw(visit)
}

fn hidden_fields(link: &Link) -> Markup {
    html! {
        @for (name, value) in link.parameters() {
            input type="hidden" name=(name) value=(String::from_utf8_lossy(value));
        }
    }
}

fn error(failure: &Failure, statement: &str) -> Markup {
    let excerpt = failure.position.and_then(|at| excerpt(statement, at));
    html! {
        @if failure.code == Code::ReadOnly as u16 {
            p.notice #error role="alert" {
                "This statement would make changes, so it was not run. To run it, choose “Run and allow changes”."
            }
        } @else {
            section.card #error role="alert" {
                div.bar { p.alarm { (printable(&failure.message)) } span.quiet { "Error " (failure.code) } }
                @if let Some(excerpt) = excerpt { div.body { pre.hex tabindex="0" { (excerpt) } } }
            }
        }
    }
}

fn result(asked: &Asked, answer: &Answer) -> Markup {
    let table = (!asked.as_json)
        .then(|| Table::of(&answer.rows, &answer.columns))
        .flatten();
    // A part of the rows would pass for the whole.
    let is_whole = answer.failure.is_none() && !answer.has_more;
    html! {
        @if let Some(chart) = table.as_ref().filter(|_| is_whole).and_then(result_chart) { (chart) }
        section.card #result {
            div.bar {
                h2 {
                    @if answer.mutations > 0 {
                        (counted(answer.mutations, "document")) " changed"
                    } @else {
                        (counted(answer.rows.len() as u64, "row"))
                    }
                }
                span.quiet { (format!("{:.1?}", answer.duration)) }
            }
            @if let Some(table) = &table {
                (grid(table))
            } @else if !answer.rows.is_empty() {
                div.body { pre { (serde_json::to_string_pretty(&answer.rows).unwrap_or_default()) } }
            }
        }
        @if answer.has_more {
            p.notice { "There is more than this page can show. " code { "tallyd query" } " prints every row." }
        }
    }
}

fn grid(table: &Table) -> Markup {
    let figures: Vec<bool> = (0..table.columns.len())
        .map(|column| table.is_numeric(column))
        .collect();
    let is_literal = |value: &Value| matches!(value, Value::Null | Value::Bool(_));
    html! {
        div.rows tabindex="0" role="region" aria-label="Rows" {
            table.list {
                thead { tr {
                    @for (name, is_figure) in table.columns.iter().zip(&figures) {
                        th.figure[*is_figure] scope="col" { (printable(name)) }
                    }
                } }
                tbody {
                    @for row in &table.rows {
                        tr {
                            @for (value, is_figure) in row.iter().zip(&figures) {
                                td.figure[*is_figure].literal[is_literal(value)] { (cell(value)) }
                            }
                        }
                    }
                }
            }
        }
    }
}
