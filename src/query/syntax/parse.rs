//! Running the lexer and the grammar over a statement's text.

use winnow::error::ErrMode;

use super::input::{Failure, Input, State};
use super::{ast, lexer, statement};
use crate::query::{Budget, Code, Error, Position, Result};

const MAX_STATEMENT_LEN: usize = 1 << 20;

/// The tree stays charged to `budget`.
pub fn parse(text: &str, budget: &Budget) -> Result<ast::Statement> {
    if text.len() > MAX_STATEMENT_LEN {
        let message = "a statement can be at most 1 MiB long; pass large values as parameters";
        return Err(Error::new(Code::BadRequest, message));
    }
    // The strings and names that are copied out of the text, and one more copy while unquoting.
    budget.charge(2 * text.len())?;
    let mut for_tokens = budget.account();
    let tokens = lexer::tokens(text, &mut for_tokens)?;

    let mut input = Input {
        input: &tokens,
        state: State::new(text, budget),
    };
    statement::whole(&mut input).map_err(|failure| match failure {
        ErrMode::Backtrack(failure) | ErrMode::Cut(failure) => describe(failure, text),
        ErrMode::Incomplete(_) => unreachable!("the input is whole"),
    })
}

fn describe(failure: Failure, text: &str) -> Error {
    let (before, message) = match failure {
        Failure::Syntax { offset, message } => (&text[..offset], message),
        Failure::OverBudget(error) => return error,
    };
    let position = Position::START.after(before);
    Error {
        position: Some(position),
        ..Error::new(
            Code::Syntax,
            format!("syntax error at {position}: {message}"),
        )
    }
}

/// Whether the statement starts with PREPARE, of which its tree keeps no trace.
pub fn is_prepare(text: &str) -> bool {
    lexer::first_token(text).eq_ignore_ascii_case("prepare")
}

/// `definition` is the statement that created the index, which is short.
pub fn parse_index(definition: &str) -> Result<ast::CreateIndex> {
    match parse(definition, &Budget::unlimited())? {
        ast::Statement::CreateIndex(create) => Ok(create),
        _ => Err(Error::semantic(
            "an index's definition is not a CREATE INDEX",
        )),
    }
}
