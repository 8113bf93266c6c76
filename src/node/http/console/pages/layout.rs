//! What surrounds every page.

use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use crate::cluster::Database;
use crate::model::access::Right;
use crate::model::is_named_collection;
use crate::node::http::console::link::Link;
use crate::node::http::console::problem::Problem;
use crate::node::http::console::visit::Visit;

/// The navigation, as names and paths, and what each needs.
const SECTIONS: [(&str, &str, Right); 5] = [
    ("Events", "/", Right::Read),
    ("Search", "/search", Right::Read),
    ("Keys", "/keys", Right::Read),
    ("Query", "/query", Right::Enter),
    ("Status", "/status", Right::Monitor),
];

fn sections(database: &Database) -> impl Iterator<Item = (&'static str, &'static str)> {
    let cluster = (database.cluster.as_ref()).map(|_| ("Cluster", "/cluster", Right::Monitor));
    (SECTIONS.into_iter().chain(cluster))
        .filter_map(|(name, path, right)| database.actor.has(right).then_some((name, path)))
}

pub struct Page<'a> {
    pub title: &'a str,
    /// The path of its entry in the navigation.
    pub section: &'static str,
    /// The same data as JSON.
    pub json: Option<Link>,
    pub content: Markup,
}

impl Page<'_> {
    pub fn draw(self, visit: &Visit) -> Markup {
        let buckets = visit.database.keyspace_names();
        let kind = match is_named_collection(&visit.bucket) {
            true => "Collection ",
            false => "Bucket ",
        };
        let navigation = html! {
            a.brand href=(visit.link("/")) { img src="/icon.svg" alt="" width="22" height="22"; "tallyd" }
            nav aria-label="Sections" {
                @for (name, path) in sections(&visit.database) {
                    a href=(visit.link(path)) aria-current=[(path == self.section).then_some("page")] { (name) }
                }
            }
            @if buckets.len() > 1 {
                details.menu.buckets {
                    summary { span.quiet { (kind) } (visit.bucket) }
                    div {
                        @for bucket in &buckets {
                            a href=(visit.link(self.section).with("bucket", bucket))
                                aria-current=[(*bucket == visit.bucket).then_some("true")] { (bucket) }
                        }
                    }
                }
            }
        };
        let footer =
            html! { @if let Some(json) = &self.json { a href=(json) { "This page as JSON" } } };
        frame(
            self.title,
            navigation,
            html! { (self.content) footer { (footer) span { "All times are UTC" } } },
        )
    }
}

pub fn problem(problem: Problem, database: &Database) -> Response {
    let title = problem.status.canonical_reason().unwrap_or_default();
    let navigation = html! {
        a.brand href="/" { img src="/icon.svg" alt="" width="22" height="22"; "tallyd" }
        nav aria-label="Sections" { @for (name, path) in sections(database) { a href=(path) { (name) } } }
    };
    let content = html! { section.card.empty { h1 { (title) } p #problem { (problem.message) } } };
    (problem.status, frame(title, navigation, content)).into_response()
}

fn frame(title: &str, navigation: Markup, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · tallyd" }
                link rel="icon" href="/icon.svg";
                link rel="stylesheet" href="/console.css";
                script type="module" src="/console.js" {}
            }
            body {
                a.skip href="#main" { "Skip to content" }
                header { div { (navigation) } }
                main #main { (content) }
            }
        }
    }
}
