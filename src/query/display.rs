//! What the shell and the console share in showing a statement's rows and errors to a person.

use std::collections::BTreeSet;
use std::fmt;

use unicode_width::UnicodeWidthStr;

use crate::query::Value;
use crate::query::value::{Object, Text};

const MAX_COLUMNS: usize = 64;
/// Characters shown on each side of an error's place.
const CONTEXT: usize = 60;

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

    /// Such a column reads best aligned to the right.
    pub fn is_numeric(&self, column: usize) -> bool {
        let mut known =
            (self.rows.iter().map(|row| &row[column])).filter(|cell| !cell.is_unknown());
        known.all(|cell| cell.as_f64().is_some())
    }
}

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

/// A place in a statement, counted from 1.
#[derive(Clone, Copy)]
pub struct Place {
    pub line: usize,
    pub column: usize,
}

impl Place {
    pub fn named_in(message: &str) -> Option<Place> {
        let (line, rest) = message
            .strip_prefix("syntax error at line ")?
            .split_once(", column ")?;
        Some(Place {
            line: line.parse().ok()?,
            column: rest.split(':').next()?.parse().ok()?,
        })
    }

    /// Its line of `text`, and under that a caret.
    pub fn point_into(self, text: &str) -> Option<String> {
        let line = text
            .split('\n')
            .nth(self.line.checked_sub(1)?)?
            .trim_end_matches('\r');
        let at = self.column.checked_sub(1)?;
        let part = |start, len| {
            let part: String = line.chars().skip(start).take(len).collect();
            printable(&part.replace('\t', " "))
        };
        let before = part(at.saturating_sub(CONTEXT), at.min(CONTEXT));
        let (after, indent) = (part(at, CONTEXT), " ".repeat(before.width()));
        Some(format!("{before}{after}\n{indent}^"))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "line {}, column {}", self.line, self.column)
    }
}
