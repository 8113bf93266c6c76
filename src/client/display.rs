//! What the shell and the console share in showing a statement's rows and errors to a person.

use std::collections::BTreeSet;

use unicode_width::UnicodeWidthStr;

use crate::query::value::{Object, Text};
use crate::query::{Position, Value};

/// Rows with more member names than this between them are not shown as a table.
const MAX_COLUMNS: usize = 64;
/// How many characters an excerpt shows on each side of the error.
const EXCERPT_REACH: usize = 60;

/// Rows laid out under the names of their members.
pub struct Table {
    pub columns: Vec<Text>,
    /// MISSING where a row lacks the column.
    pub rows: Vec<Vec<Value>>,
}

impl Table {
    /// `None` if the rows have too little in common.
    pub fn of(rows: &[Value]) -> Option<Table> {
        let objects: Option<Vec<&Object>> = rows.iter().map(Value::as_object).collect();
        let Some(objects) = objects else {
            let rows = rows.iter().map(|row| vec![row.clone()]).collect();
            let columns = vec!["value".into()];
            return Some(Table { columns, rows });
        };
        let table = Table::of_objects(&objects)?;
        let [alias] = &table.columns[..] else {
            return Some(table);
        };
        // `SELECT *` wraps each document in its alias.
        let documents: Option<Vec<_>> = table.rows.iter().map(|row| row[0].as_object()).collect();
        let Some(documents) = documents else {
            return Some(table);
        };
        let Table { columns, rows } = Table::of_objects(&documents)?;
        let columns = columns
            .iter()
            .map(|name| format!("{alias}.{name}").into())
            .collect();
        Some(Table { columns, rows })
    }

    fn of_objects(objects: &[&Object]) -> Option<Table> {
        let members = objects.iter().flat_map(|object| object.iter());
        let columns: BTreeSet<&Text> = members.map(|(name, _)| name).collect();
        (1..=MAX_COLUMNS).contains(&columns.len()).then(|| {
            let cells = |object: &&Object| {
                let cell = |name: &&Text| object.get(name).cloned().unwrap_or_default();
                columns.iter().map(cell).collect()
            };
            Table {
                rows: objects.iter().map(cells).collect(),
                columns: columns.into_iter().cloned().collect(),
            }
        })
    }

    /// Whether every known value in the column is a number, so that it is aligned to the right.
    pub fn is_numeric(&self, column: usize) -> bool {
        let mut known =
            (self.rows.iter().map(|row| &row[column])).filter(|cell| !cell.is_unknown());
        known.all(|cell| cell.as_f64().is_some())
    }
}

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
