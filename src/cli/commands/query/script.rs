//! Cutting a script into statements, at each `;` that is outside quotes and comments.

use std::sync::LazyLock;

use regex::Regex;

use crate::query::display::Place;

/// A comment, a quotation or a character. What is never closed runs to the end.
static PIECE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?sx) --[^\n]* | /\*.*?(?:\*/|\z) | `[^`]*`?
        | "(?:[^"\\]|\\.)*"? | '(?:[^'\\]|\\.)*'? | \w+ | \S"#;
    Regex::new(pattern).expect("the pattern is valid")
});

pub struct Script<'a> {
    pub statements: Vec<Statement<'a>>,
    /// The last statement has no `;` yet.
    pub is_open: bool,
}

pub struct Statement<'a> {
    pub text: &'a str,
    pub start: Place,
}

pub fn split(text: &str) -> Script<'_> {
    let (mut spans, mut open) = (Vec::new(), None);
    for piece in PIECE.find_iter(text) {
        let is_closed_comment = |piece: &str| {
            piece
                .strip_prefix("/*")
                .is_some_and(|rest| rest.ends_with("*/"))
        };
        match piece.as_str() {
            ";" => spans.extend(open.take().map(|start| start..piece.start())),
            comment if comment.starts_with("--") || is_closed_comment(comment) => {}
            _ => open = open.or(Some(piece.start())),
        }
    }
    spans.extend(open.map(|start| start..text.len()));
    let (mut place, mut counted) = (Place { line: 1, column: 1 }, 0);
    let statements = spans.into_iter().map(|span| {
        for c in text[counted..span.start].chars() {
            (place.line, place.column) = match c {
                '\n' => (place.line + 1, 1),
                _ => (place.line, place.column + 1),
            };
        }
        counted = span.start;
        Statement {
            text: text[span].trim_end(),
            start: place,
        }
    });
    Script {
        statements: statements.collect(),
        is_open: open.is_some(),
    }
}

impl Statement<'_> {
    /// The message with its place counted in the whole script, and lines that show that place.
    pub fn locate(&self, message: &str, script: &str) -> (String, String) {
        let Some(inner) = Place::named_in(message) else {
            return (message.to_owned(), String::new());
        };
        let indent = if inner.line == 1 {
            self.start.column - 1
        } else {
            0
        };
        let outer = Place {
            line: self.start.line - 1 + inner.line,
            column: indent + inner.column,
        };
        let excerpt = outer.point_into(script).unwrap_or_default();
        (
            message.replacen(&inner.to_string(), &outer.to_string(), 1),
            excerpt.lines().map(|line| format!("\n  {line}")).collect(),
        )
    }
}
