//! Running the lexer and the grammar over a statement's text.

use winnow::error::ErrMode;

use super::input::{Failure, Input, Parsed, State};
use super::lexer::MAX_STATEMENT_LEN;
use super::prepare::without_prepare;
use super::{ast, lexer, statement};
use crate::query::{Budget, Code, Error, Position, Result};

/// The tree stays charged to `budget`.
pub fn parse(text: &str, budget: &Budget) -> Result<ast::Statement> {
    parse_from(text, 0, budget)
}

/// Skips what lies before `start`, which still counts for the position of an error.
pub fn parse_from(text: &str, start: usize, budget: &Budget) -> Result<ast::Statement> {
    let rest = |input: &mut Input| {
        input.input = &input.input[input.input.partition_point(|token| token.offset < start)..];
        statement::whole(input)
    };
    parse_by(rest, text, budget)
}

pub fn parse_execute(text: &str, budget: &Budget) -> Result<ast::Execute> {
    parse_by(statement::execute, text, budget)
}

pub fn parse_condition(text: &str, budget: &Budget) -> Result<ast::Expr> {
    parse_by(statement::lone_condition, text, budget)
}

/// From a parameter, in which a bucket's name alone needs no backticks.
pub fn parse_keyspace(text: &str, budget: &Budget) -> Result<ast::Keyspace> {
    match parse_by(statement::lone_keyspace, text, budget) {
        Err(error) if error.code == Code::Syntax => Ok(ast::Keyspace {
            namespace: None,
            path: vec![text.into()],
        }),
        parsed => parsed,
    }
}

fn parse_by<T>(
    rule: impl FnOnce(&mut Input) -> Parsed<T>,
    text: &str,
    budget: &Budget,
) -> Result<T> {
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
    rule(&mut input).map_err(|failure| match failure {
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

/// `definition` is the statement that created the view, which is short.
pub fn parse_view(definition: &str) -> Result<ast::CreateView> {
    match parse(definition, &Budget::unlimited())? {
        ast::Statement::CreateView(create) => Ok(*create),
        _ => Err(Error::semantic(
            "a view's definition is not a CREATE MATERIALIZED VIEW",
        )),
    }
}

/// `definition` is the statement that created the index, which is short.
pub fn parse_index(definition: &str) -> Result<ast::CreateIndex> {
    match parse(without_prepare(definition), &Budget::unlimited())? {
        ast::Statement::CreateIndex(create) => Ok(create),
        _ => Err(Error::semantic(
            "an index's definition is not a CREATE INDEX",
        )),
    }
}
