//! Values as foldable JSON, text or hex. Every JSON token is shown as it was stored.

use std::fmt::{self, Write};

use maud::{Markup, html};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::widgets::size;
use crate::node::http::console::data::{Content, Value, View, printable};

/// Deeper JSON is shown as stored. Each level reads its text again, so this bounds the time too.
const MAX_DEPTH: usize = 16;
/// A longer array or object is shown as stored too, since it would swamp the page.
const MAX_MEMBERS: usize = 1000;
const LINE_CHARS: usize = 400;
const LINE_MEMBERS: usize = 24;
const HEX_ROW: usize = 16;

pub fn natural_view(value: &Value) -> View {
    match value.content {
        Content::Json(_) => View::Json,
        Content::Text(_) => View::Text,
        Content::Binary(_) => View::Hex,
    }
}

pub fn block(value: &Value, view: View) -> Markup {
    html! {
        @match (view, &value.content) {
            (View::Hex, _) => pre.hex tabindex="0" { (hex(&value.bytes)) },
            (View::Json, Content::Json(json)) => div.json { (tree(html! {}, json, "", 0)) },
            // Browsers drop the first line break in a `pre`, so an extra one protects the value's.
            (_, Content::Text(text)) => pre { "\n" (text) },
            _ => pre { "\n" (String::from_utf8_lossy(&value.bytes)) },
        }
        @if value.truncated {
            p.notice { "This is the first " (size(value.bytes.len())) " of " (size(value.size)) "." }
        }
    }
}

/// The start of a value, to tell it from its neighbours.
pub fn one_line(value: &Value) -> Markup {
    let members = match &value.content {
        Content::Json(json) if json.get().starts_with('{') => members(json),
        _ => None,
    };
    html! {
        @if let Some(members) = members {
            @for (name, member) in members.iter().take(LINE_MEMBERS) {
                @let name = name.map_or("", RawValue::get);
                span.name { (start(&name[1..name.len() - 1])) } " "
                span class=(class(member)) { (start(member.get())) } "  "
            }
        } @else {
            @match &value.content {
                Content::Json(json) => (start(json.get())),
                Content::Text(text) => (start(text)),
                Content::Binary(_) => span.quiet { "binary, " (size(value.size)) },
            }
        }
    }
}

fn start(text: &str) -> String {
    let shown: String = text.chars().take(LINE_CHARS).collect();
    let words: Vec<&str> = shown.split_ascii_whitespace().collect();
    printable(words.join(" ").as_bytes()) + if shown.len() < text.len() { "…" } else { "" }
}

fn tree(label: Markup, json: &RawValue, comma: &str, depth: usize) -> Markup {
    let text = json.get();
    let Some(members) = (depth < MAX_DEPTH).then(|| members(json)).flatten() else {
        return html! { div { (label) span class=(class(json)) { (text) } (comma) } };
    };
    let (opening, closing) = (&text[..1], &text[text.len() - 1..]);
    html! {
        details open {
            summary data-rest={ " … " (closing) (comma) } { (label) (opening) }
            div.members {
                @for (index, (name, member)) in members.iter().enumerate() {
                    @let label = html! { @if let Some(name) = name { span.name { (name.get()) } ": " } };
                    (tree(label, member, if index + 1 < members.len() { "," } else { "" }, depth + 1))
                }
            }
            div { (closing) (comma) }
        }
    }
}

fn class(json: &RawValue) -> &'static str {
    match json.get().as_bytes()[0] {
        b'"' => "string",
        b'{' | b'[' => "nested",
        _ => "literal",
    }
}

/// An array's elements, or an object's with their names, repeated ones included.
type Members<'a> = Vec<(Option<&'a RawValue>, &'a RawValue)>;

/// `None` for what is not unfolded.
fn members(json: &RawValue) -> Option<Members<'_>> {
    let members = if json.get().starts_with('[') {
        let elements: Vec<&RawValue> = serde_json::from_str(json.get()).ok()?;
        elements
            .into_iter()
            .map(|element| (None, element))
            .collect()
    } else if json.get().starts_with('{') {
        serde_json::Deserializer::from_str(json.get())
            .deserialize_map(InOrder)
            .ok()?
    } else {
        return None;
    };
    (1..=MAX_MEMBERS)
        .contains(&members.len())
        .then_some(members)
}

struct InOrder;

impl<'a> Visitor<'a> for InOrder {
    type Value = Members<'a>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Members<'a>, A::Error> {
        let mut members = Vec::new();
        while let Some((name, member)) = map.next_entry()? {
            members.push((Some(name), member));
        }
        Ok(members)
    }
}

fn hex(bytes: &[u8]) -> String {
    let mut dump = String::new();
    for (index, row) in bytes.chunks(HEX_ROW).enumerate() {
        let digits: Vec<String> = row.iter().map(|byte| format!("{byte:02x}")).collect();
        let letter = |&byte: &u8| {
            if matches!(byte, b' '..=b'~') {
                byte.into()
            } else {
                '.'
            }
        };
        let (digits, letters): (_, String) = (digits.join(" "), row.iter().map(letter).collect());
        let _ = writeln!(dump, "{:08x}  {digits:<48} {letters}", index * HEX_ROW);
    }
    dump
}
