//! The key browser.

use maud::{Markup, html};

use super::layout::Page;
use super::value;
use super::widgets::{button, counted, form, number, size, tile};
use crate::node::http::console::data::{Document, Listing, View};
use crate::node::http::console::visit::{Visit, timestamp};

pub fn listing(visit: &Visit, listing: &Listing) -> Markup {
    let prefix = String::from_utf8_lossy(visit.bytes("prefix").unwrap_or_default());
    let here = visit.same("/keys");
    let first = visit.bytes("after").map(|_| here.clone().without("after"));
    let next = (listing.next_after.as_ref())
        .map(|key| here.clone().without("thorough").with_bytes("after", key));
    let content = html! {
        div.heading { div {
            h1 { "Keys" }
            p.quiet {
                @if !listing.complete { "At least " }
                strong #total { (counted(listing.matches as u64, "key")) }
                @if !prefix.is_empty() { " starting with " code { (prefix) } }
                @if first.is_some() { ", from this page on" }
                @if !listing.complete { " · " a href=(here.clone().with("thorough", true)) { "Count them all" } }
            }
        } }
        section.card {
            div.bar.wide {
                (form(&visit.link("/keys"), html! {
                    input type="search" name="prefix" value=(prefix) placeholder="A key, or how it starts" aria-label="Key prefix"
                        autocapitalize="off" spellcheck="false";
                    button { "Search" }
                }))
            }
            @if listing.items.is_empty() { p.empty { "No keys found. Upper and lower case differ." } } @else {
                table.list.keys {
                    thead { tr { th { "Key" } th.roomy { "Value" } th.figure { "Size" } th.roomy.expiry { "Expires" } } }
                    tbody {
                        @for Document { facts, value, .. } in &listing.items {
                            tr {
                                td { a href=(visit.link("/key").with_bytes("key", &facts.key_bytes)) { code { (facts.key) } } }
                                td.roomy { code.line { (value::one_line(value)) } }
                                td.figure { (size(value.size)) }
                                td.roomy.quiet { (expiry(facts.expiry)) }
                            }
                        }
                    }
                }
            }
            @if first.is_some() || next.is_some() {
                div.bar.pager {
                    span.quiet { "In byte order" }
                    div.group { (button("First", None, first)) (button("More keys ›", None, next)) }
                }
            }
        }
    };
    let json = Some(visit.same("/api/keys"));
    Page {
        title: "Keys",
        section: "/keys",
        json,
        content,
    }
    .draw(visit)
}

pub fn document(visit: &Visit, Document { facts, value, view }: &Document) -> Markup {
    let natural = value::natural_view(value);
    let is_possible = |view: &View| *view != View::Json || natural == View::Json;
    let shown = view.filter(is_possible).unwrap_or(natural);
    let views = [
        (View::Json, "JSON"),
        (View::Text, "Text"),
        (View::Hex, "Hex"),
    ];
    let seconds_left = facts
        .expiry
        .map(|time| time.saturating_sub(visit.handle().now()));
    let content = html! {
        div.heading { h1 { code { (facts.key) } } }
        dl.tiles.facts {
            (tile("Size", &size(value.size), html! { (counted(value.size as u64, "byte")) }))
            (tile("Flags", &facts.flags.to_string(), html! { (format!("{:#010x}", facts.flags)) }))
            (tile("Expires", &expiry(facts.expiry), html! { @if let Some(left) = seconds_left { "UTC, in " (number(left.into())) " s" } }))
            (tile("CAS", &facts.cas.0.to_string(), html! {}))
        }
        section.card {
            div.bar {
                div.group {
                    @for (view, label) in views.into_iter().filter(|(view, _)| is_possible(view)) {
                        a.button href=(visit.same("/key").with("view", view)) aria-current=[(view == shown).then_some("true")] { (label) }
                    }
                }
                (button("Download", None, Some(visit.same("/api/value").without("view"))))
            }
            div.body #value { @if value.size == 0 { p.quiet { "The value is empty." } } @else { (value::block(value, shown)) } }
        }
    };
    let json = Some(visit.same("/api/key").without("view"));
    Page {
        title: &facts.key,
        section: "/keys",
        json,
        content,
    }
    .draw(visit)
}

fn expiry(time: Option<u32>) -> String {
    time.map_or("Never".to_owned(), |time| {
        timestamp(time).strftime("%F %T").to_string()
    })
}
