//! INSERT, UPSERT, UPDATE, DELETE and MERGE.

use std::mem::discriminant;

use winnow::Parser;

use super::ast::*;
use super::expression::{expression, path, written};
use super::input::*;
use super::lexer::Class;
use super::primary::{binding, literal, primary};
use super::select::{
    accept_key, definition, from_term, keyspace, limit_and_offset, projection, query, use_clause,
};
use crate::query::Value;
use crate::query::value::Text;

fn target(input: &mut Input) -> Parsed<Target> {
    count_steps(input, 1)?;
    let name = match peek(input).class {
        Class::Parameter => TargetName::Parameter(primary(input)?),
        _ => TargetName::Keyspace(keyspace(input)?),
    };
    Ok(Target {
        name,
        alias: alias(input)?,
        keys: None,
    })
}

fn lets(input: &mut Input) -> Parsed<Vec<(Text, Expr)>> {
    let lets = after(input, "let", list(definition))?.unwrap_or_default();
    count_steps(input, lets.len()).map(|()| lets)
}

pub fn insert(input: &mut Input, overwrites: bool) -> Parsed<Insert> {
    expect(input, "into")?;
    let into = target(input)?;
    let has_columns = accept(input, "( key") || accept(input, "( primary key");
    let (rows, select) = if has_columns && !sees(input, ",") {
        (vec![labelled_row(input)?], Some(query(input)?))
    } else {
        if has_columns {
            expect(input, ", value")?;
            accept(input, ", options");
            expect(input, ")")?;
        }
        expect(input, "values")?;
        (list(values).parse_next(input)?, None)
    };
    Ok(Insert {
        overwrites,
        into,
        rows,
        select,
        returning: after(input, "returning", projection)?,
    })
}

/// What follows `(KEY`. With no VALUE, the value is the row that it is made from.
fn labelled_row(input: &mut Input) -> Parsed<Vec<Expr>> {
    let key = expression(input)?;
    let value = after(input, ", value", expression)?;
    let mut row = vec![
        key,
        value.map_or_else(|| node(input, Kind::Current, 0), Ok)?,
    ];
    row.extend(after(input, ", options", expression)?);
    expect(input, ")").map(|()| row)
}

fn values(input: &mut Input) -> Parsed<Vec<Expr>> {
    accept(input, "values");
    expect(input, "(")?;
    let mut row = vec![expression(input)?];
    expect(input, ",")?;
    row.push(expression(input)?);
    row.extend(after(input, ",", expression)?);
    expect(input, ")").map(|()| row)
}

pub fn change(input: &mut Input, deletes: bool) -> Parsed<Change> {
    let target = target(input)?;
    let keys = use_clause(input)?;
    let lets = lets(input)?;
    let assignments = (!deletes).then(|| assignments(input)).transpose()?;
    let filter = after(input, "where", written)?;
    let (limit, offset) = match deletes {
        true => limit_and_offset(input)?,
        false => (after(input, "limit", expression)?, None),
    };
    Ok(Change {
        target: Target { keys, ..target },
        lets,
        assignments,
        filter,
        limit,
        offset,
        returning: after(input, "returning", projection)?,
    })
}

fn assignments(input: &mut Input) -> Parsed<Vec<Assignment>> {
    let mut assignments = Vec::new();
    for (word, sets) in [("set", true), ("unset", false)] {
        let clause = list(|input: &mut Input| assignment(input, sets));
        assignments.extend(after(input, word, clause)?.unwrap_or_default());
    }
    match assignments.is_empty() {
        true => expected(input, "SET or UNSET"),
        false => Ok(assignments),
    }
}

fn assignment(input: &mut Input, sets: bool) -> Parsed<Assignment> {
    let path = path(input)?;
    let value = match sets {
        true => expect(input, "=").and_then(|()| expression(input))?,
        false => literal(input, Value::Missing)?,
    };
    let (mut loops, mut condition) = (Vec::new(), None);
    while let Some(bindings) = after(input, "for", list(binding))? {
        loops.push(bindings);
        count_steps(input, 1)?;
    }
    if !loops.is_empty() {
        condition = after(input, "when", expression)?;
        expect(input, "end")?;
    }
    Ok(Assignment {
        path,
        value,
        loops,
        condition,
    })
}

pub fn merge(input: &mut Input) -> Parsed<Merge> {
    expect(input, "into")?;
    let target = target(input)?;
    if use_clause(input)?.is_some() {
        return unsupported(input, "USE KEYS on the target of MERGE");
    }
    expect(input, "using")?;
    let source = from_term(input)?;
    expect(input, "on")?;
    let is_lookup = accept_key(input, &["key", "primary key"]);
    let (on, lets) = (expression, lets).parse_next(input)?;
    let mut actions = Vec::new();
    while accept(input, "when") {
        let action = action(input, is_lookup)?;
        if (actions.iter()).any(|(earlier, _)| discriminant(earlier) == discriminant(&action)) {
            return fail(input, "MERGE takes one action of each kind".to_owned());
        }
        actions.push((action, after(input, "where", expression)?));
    }
    Ok(Merge {
        target,
        source,
        is_lookup,
        on,
        lets,
        actions,
        limit: after(input, "limit", expression)?,
        returning: after(input, "returning", projection)?,
    })
}

fn action(input: &mut Input, is_lookup: bool) -> Parsed<Action> {
    if accept(input, "not") {
        expect(input, "matched then insert")?;
        return row_to_merge(input, is_lookup).map(Action::Insert);
    }
    expect(input, "matched then")?;
    match choose(input, [("update", true), ("delete", false)]) {
        Some(true) => assignments(input).map(Action::Update),
        Some(false) => Ok(Action::Delete),
        None => expected(input, "UPDATE or DELETE"),
    }
}

fn row_to_merge(input: &mut Input, is_lookup: bool) -> Parsed<Vec<Expr>> {
    // KEY is also a common name for a field.
    let is_field = ["( key ,", "( key .", "( key )"]
        .iter()
        .any(|words| sees(input, words));
    let is_labelled = !is_field && (accept(input, "( key") || accept(input, "( primary key"));
    match (is_lookup, is_labelled) {
        (true, true) => fail(input, "after ON KEY, INSERT takes only a value".to_owned()),
        (true, false) => Ok(vec![expression(input)?]),
        (false, true) => labelled_row(input),
        (false, false) if sees(input, "(") => values(input),
        (false, false) => expected(input, "(KEY key, VALUE value)"),
    }
}
