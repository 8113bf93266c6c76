//! Cutting a script into statements, at each `;` that is outside quotes and comments.

use std::sync::LazyLock;

use regex::Regex;

use crate::client::StatementError;
use crate::client::display::{excerpt, printable};
use crate::query::Position;

/// Matches a comment, a quotation, a word or a symbol. One that is never closed runs to the end.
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
    /// Where it starts in the script.
    pub start: Position,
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
    let (mut start, mut start_offset) = (Position::START, 0);
    let statements = spans.into_iter().map(|span| {
        start = start.after(&text[start_offset..span.start]);
        start_offset = span.start;
        let text = text[span].trim_end();
        Statement { text, start }
    });
    Script {
        statements: statements.collect(),
        is_open: open.is_some(),
    }
}

impl Statement<'_> {
    /// Describes an error in this statement, and points at its place in the whole `script`.
    pub fn describe(&self, error: &StatementError, script: &str) -> String {
        let message = format!("{} (error {})", printable(&error.message), error.code);
        let Some(in_statement) = error.position else {
            return message;
        };
        let in_script = self.position_in_script(in_statement);
        // The server saw only this statement, so its message counts from there.
        let message = message.replacen(&in_statement.to_string(), &in_script.to_string(), 1);
        let excerpt = excerpt(script, in_script).unwrap_or_default();
        excerpt
            .lines()
            .fold(message, |text, line| text + "\n  " + line)
    }

    fn position_in_script(&self, Position { line, column }: Position) -> Position {
        let indent = if line == 1 { self.start.column - 1 } else { 0 };
        Position {
            line: line.saturating_add(self.start.line - 1),
            column: column.saturating_add(indent),
        }
    }
}
