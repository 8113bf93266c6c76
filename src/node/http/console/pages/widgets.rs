//! Small parts that pages share.

use indicatif::{HumanBytes, HumanCount};
use maud::{Markup, html};

use crate::node::http::console::link::Link;

pub fn number(count: u64) -> String {
    HumanCount(count).to_string()
}

pub fn counted(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        number(count),
        if count == 1 { "" } else { "s" }
    )
}

pub fn size(bytes: usize) -> String {
    HumanBytes(bytes as u64).to_string()
}

/// At most five characters, to fit a cell.
pub fn compact(count: u64) -> String {
    shortened(count, 5)
}

/// The same, but four if there are more columns than a day has.
pub fn compact_among(count: u64, columns: usize) -> String {
    shortened(count, if columns > 24 { 4 } else { 5 })
}

fn shortened(count: u64, digits: u32) -> String {
    if count < 10_u64.pow(digits) {
        return count.to_string();
    }
    let thousands = count.ilog10() / 3;
    let unit = ["k", "M", "G", "T", "P", "E"][thousands as usize - 1];
    match count / (1000_u64.pow(thousands) / 10) {
        tenths if tenths < 10_u64.pow(digits - 2) => {
            format!("{}.{}{unit}", tenths / 10, tenths % 10)
        }
        tenths => format!("{}{unit}", tenths / 10),
    }
}

/// A link that looks like a button, or a dead button if there is nowhere to go.
pub fn button(label: &str, rel: Option<&str>, link: Option<Link>) -> Markup {
    html! {
        @if let Some(link) = link {
            a.button href=(link) rel=[rel] { (label) }
        } @else {
            span.button aria-disabled="true" { (label) }
        }
    }
}

/// `link` with the parameters that name a type.
pub fn with_type(link: Link, name: &str, verbatim: bool) -> Link {
    match verbatim {
        true => link.with("type", name).with("verbatim", true),
        false => link.with("type", name),
    }
}

/// A form that goes to `link` with `fields` added.
pub fn form(link: &Link, fields: Markup) -> Markup {
    html! {
        form action=(link.path()) {
            @for (name, value) in link.parameters() {
                input type="hidden" name=(name) value=(String::from_utf8_lossy(value));
            }
            (fields)
        }
    }
}

/// The switch by which the script refreshes the page every so many seconds.
pub fn live(seconds: u32, is_on: bool, label: &str) -> Markup {
    html! {
        button #live type="button" hidden data-seconds=(seconds) aria-pressed=(is_on) { (label) }
    }
}

pub fn tile(label: &str, figure: &str, note: Markup) -> Markup {
    html! { div.card.tile { dt { (label) } dd { strong { (figure) } span.quiet { (note) } } } }
}
