//! The statements about materialized views.

use super::ast::{CreateView, Statement};
use super::expression::expression;
use super::input::*;
use super::select::query;

/// After `CREATE MATERIALIZED VIEW`.
pub fn create_view(input: &mut Input) -> Parsed<Statement> {
    let mut if_not_exists = accept(input, "if not exists");
    let name = name(input)?;
    if_not_exists |= accept(input, "if not exists");
    let mut options = after(input, "with", expression)?;
    expect(input, "as")?;
    let query = query(input)?;
    if options.is_none() {
        options = after(input, "with", expression)?;
    }
    Ok(Statement::CreateView(Box::new(CreateView {
        name,
        if_not_exists,
        options,
        query,
    })))
}

/// After `DROP MATERIALIZED VIEW`.
pub fn drop_view(input: &mut Input) -> Parsed<Statement> {
    let (before, name) = (accept(input, "if exists"), name(input)?);
    let if_exists = before | accept(input, "if exists");
    Ok(Statement::DropView { name, if_exists })
}
