//! What the shell and the console share in showing a statement's rows and errors to a person.

use unicode_width::UnicodeWidthStr;

use crate::query::{Position, Value};

/// How many characters an excerpt shows on each side of the error.
const EXCERPT_REACH: usize = 60;

/// A value as a table shows it: text without its quotes, and MISSING as nothing.
pub fn cell(value: &Value) -> String {
    match value {
        Value::Missing => String::new(),
        Value::Text(text) => printable(text),
        _ => printable(&value.to_string()),
    }
}

/// Gives JSON's escapes to the characters that would steer a terminal or reorder a line.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' => shown += "\\n",
            '\t' => shown += "\\t",
            '\0'..' ' | '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                shown += &format!("\\u{:04x}", u32::from(c));
            }
            _ => shown.push(c),
        }
    }
    shown
}

/// The line of `text` that `position` is on, and under it a caret at that position.
pub fn excerpt(text: &str, position: Position) -> Option<String> {
    let line = text.split('\n').nth(position.line.checked_sub(1)?)?;
    let line = line.trim_end_matches('\r');
    let at = position.column.checked_sub(1)?;
    let part = |start, len| {
        let part: String = line.chars().skip(start).take(len).collect();
        printable(&part.replace('\t', " "))
    };
    let before = part(at.saturating_sub(EXCERPT_REACH), at.min(EXCERPT_REACH));
    let (after, indent) = (part(at, EXCERPT_REACH), " ".repeat(before.width()));
    Some(format!("{before}{after}\n{indent}^"))
}
