//! From a statement's text to its tree.

pub mod ast;
mod expression;
mod index_definition;
mod input;
mod lexer;
mod primary;
mod select;
mod statement;
mod window;

use winnow::error::ErrMode;

use super::{Code, Error, Position, Result};
pub use index_definition::IndexDefinition;
use input::{Input, State};

pub const MAX_STATEMENT_LEN: usize = 1 << 20;

pub fn parse(text: &str) -> Result<ast::Statement> {
    if text.len() > MAX_STATEMENT_LEN {
        let message = "a statement can be at most 1 MiB long; pass large values as parameters";
        return Err(Error::new(Code::BadRequest, message));
    }
    let tokens = lexer::tokens(text);
    let mut input = Input {
        input: &tokens,
        state: State::new(text),
    };
    statement::whole(&mut input).map_err(|failure| {
        let failure = match failure {
            ErrMode::Backtrack(failure) | ErrMode::Cut(failure) => failure,
            ErrMode::Incomplete(_) => unreachable!("the input is whole"),
        };
        let position = Position::START.after(&text[..failure.offset]);
        let message = format!("syntax error at {position}: {}", failure.message);
        Error {
            position: Some(position),
            ..Error::new(Code::Syntax, message)
        }
    })
}

/// Whether the statement starts with PREPARE, of which its tree keeps no trace.
pub fn is_prepare(text: &str) -> bool {
    lexer::first_token(text).eq_ignore_ascii_case("prepare")
}

/// `definition` is the statement that created the index.
pub fn parse_index(definition: &str) -> Result<ast::CreateIndex> {
    match parse(definition)? {
        ast::Statement::CreateIndex(create) => Ok(create),
        _ => Err(Error::semantic(
            "an index's definition is not a CREATE INDEX",
        )),
    }
}
