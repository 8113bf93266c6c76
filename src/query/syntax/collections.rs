//! The statements about scopes and collections.

use super::ast::{ChangeManifest, Statement};
use super::expression::expression;
use super::input::*;
use super::select::keyspace;

/// `None` if the statement is another.
pub fn change_manifest(input: &mut Input) -> Parsed<Option<Statement>> {
    let starts = [
        ("create scope", (true, true)),
        ("drop scope", (false, true)),
        ("create collection", (true, false)),
        ("drop collection", (false, false)),
    ];
    let Some((creates, is_scope)) = choose(input, starts) else {
        return Ok(None);
    };
    let condition = if creates {
        "if not exists"
    } else {
        "if exists"
    };
    let (before, name) = (accept(input, condition), keyspace(input)?);
    let mut may_be_so = before | accept(input, condition);
    let options = match creates && !is_scope {
        true => after(input, "with", expression)?,
        false => None,
    };
    may_be_so |= accept(input, condition);
    Ok(Some(Statement::ChangeManifest(Box::new(ChangeManifest {
        creates,
        is_scope,
        name,
        may_be_so,
        options,
    }))))
}
