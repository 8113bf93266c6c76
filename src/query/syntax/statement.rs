//! Whole statements: writes, indexes and EXPLAIN.

use winnow::Parser;

use super::ast::*;
use super::expression::{expression, path, written};
use super::input::*;
use super::lexer::{Class, unquote};
use super::primary::{binding, literal};
use super::select::{from_term, meta_id, namespace, projection, query};
use crate::query::Value;
use crate::query::value::Text;

const PRIMARY_INDEX: &str = "#primary";
const OTHER_STATEMENTS: &[&str] = &[
    "merge",
    "infer",
    "advise",
    "analyze",
    "alter",
    "grant",
    "revoke",
    "execute",
    "begin",
    "start",
    "commit",
    "rollback",
    "savepoint",
    "set",
    "truncate",
    "flush",
    "update statistics",
];

pub fn whole(input: &mut Input) -> Parsed<Statement> {
    // Nothing is gained by preparing, so the statement is simply run.
    if accept(input, "prepare")
        && !sees(input, "delete")
        && (sees_second(input, "as") || sees_second(input, "from"))
    {
        return unsupported(input, "a named prepared statement");
    }
    let explains = accept(input, "explain");
    let statement = statement(input)?;
    while accept(input, ";") {}
    if peek(input).class != Class::End {
        return expected(input, "the end of the statement");
    }
    Ok(if explains {
        Statement::Explain(Box::new(statement))
    } else {
        statement
    })
}

fn statement(input: &mut Input) -> Parsed<Statement> {
    refuse(input, OTHER_STATEMENTS)?;
    if let Some(overwrites) = choose(input, [("insert", false), ("upsert", true)]) {
        insert(input, overwrites).map(|insert| Statement::Insert(insert.into()))
    } else if let Some(deletes) = choose(input, [("update", false), ("delete from", true)]) {
        change(input, deletes).map(|change| Statement::Change(change.into()))
    } else if let Some(is_primary) = choose(
        input,
        [("create index", false), ("create primary index", true)],
    ) {
        create_index(input, is_primary).map(Statement::CreateIndex)
    } else if let Some(is_primary) =
        choose(input, [("drop index", false), ("drop primary index", true)])
    {
        drop_index(input, is_primary)
    } else if accept(input, "build index on") {
        let on = keyspace(input)?;
        expect(input, "(")?;
        let names = list_until(input, ")", index_name)?;
        using(input).map(|()| Statement::BuildIndexes { on, names })
    } else if let Some(verb) = choose(input, [("create", "CREATE"), ("drop", "DROP")]) {
        unsupported(
            input,
            &format!("{verb} {}", peek(input).text.to_uppercase()),
        )
    } else if ["select", "with", "from", "("]
        .iter()
        .any(|start| sees(input, start))
    {
        query(input).map(Statement::Select)
    } else {
        expected(input, "a statement such as SELECT")
    }
}

fn keyspace(input: &mut Input) -> Parsed<Keyspace> {
    let (namespace, mut path) = (namespace(input)?, vec![name(input)?]);
    while let Some(part) = after(input, ".", any_name)? {
        path.push(part);
    }
    Ok(Keyspace { namespace, path })
}

fn insert(input: &mut Input, overwrites: bool) -> Parsed<Insert> {
    expect(input, "into")?;
    let (into, alias) = (keyspace, alias).parse_next(input)?;
    let mut insert = Insert {
        overwrites,
        into,
        alias,
        rows: Vec::new(),
        select: None,
        returning: None,
    };
    let has_columns = accept(input, "( key") || accept(input, "( primary key");
    if has_columns && !sees(input, ",") {
        let mut row = vec![expression(input)?];
        row.extend(after(input, ", value", expression)?);
        if row.len() == 2 {
            row.extend(after(input, ", options", expression)?);
        }
        expect(input, ")")?;
        (insert.rows, insert.select) = (vec![row], Some(query(input)?));
    } else {
        if has_columns {
            expect(input, ", value")?;
            accept(input, ", options");
            expect(input, ")")?;
        }
        expect(input, "values")?;
        insert.rows = list(values).parse_next(input)?;
    }
    insert.returning = after(input, "returning", projection)?;
    Ok(insert)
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

fn change(input: &mut Input, deletes: bool) -> Parsed<Change> {
    let target = from_term(input)?;
    let mut assignments = Vec::new();
    for (word, sets) in [("set", true), ("unset", false)] {
        if !deletes && accept(input, word) {
            assignments
                .extend(list(|input: &mut Input| assignment(input, sets)).parse_next(input)?);
        }
    }
    if !deletes && assignments.is_empty() {
        return expected(input, "SET or UNSET");
    }
    Ok(Change {
        target,
        assignments: (!deletes).then_some(assignments),
        filter: after(input, "where", written)?,
        limit: after(input, "limit", expression)?,
        returning: after(input, "returning", projection)?,
    })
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

/// A name, or a string as BUILD INDEX may have it.
fn index_name(input: &mut Input) -> Parsed<Text> {
    match take(input, Class::String)?.and_then(|token| unquote(token.text)) {
        Some(name) => Ok(name.into()),
        None => name(input),
    }
}

fn create_index(input: &mut Input, is_primary: bool) -> Parsed<CreateIndex> {
    let mut if_not_exists = accept(input, "if not exists");
    let is_unnamed = is_primary && (sees(input, "on") || sees(input, "if not"));
    let name = if is_unnamed {
        PRIMARY_INDEX.into()
    } else {
        index_name(input)?
    };
    if_not_exists |= accept(input, "if not exists");
    expect(input, "on")?;
    let on = keyspace(input)?;
    let keys = if is_primary {
        let (expr, text) = (meta_id(input, Vec::new())?, "META().id".into());
        vec![IndexKey {
            expr,
            text,
            is_array: false,
            descending: false,
        }]
    } else {
        expect(input, "(")?;
        let keys = list(index_key).parse_next(input)?;
        expect(input, ")").map(|()| keys)?
    };
    // Where an index's parts and copies live means nothing on one node.
    if accept(input, "partition by hash (") {
        list_until(input, ")", expression)?;
    }
    let condition = after(input, "where", written)?;
    using(input)?;
    after(input, "with", expression)?;
    Ok(CreateIndex {
        name,
        on,
        if_not_exists,
        is_primary,
        keys,
        condition,
    })
}

fn index_key(input: &mut Input) -> Parsed<IndexKey> {
    let ((expr, is_array, descending), text) = with_text(input, |input| {
        let is_array = accept(input, "all") | accept(input, "distinct");
        let expr = expression(input)?;
        // Documents that lack the key are always included.
        accept(input, "include missing");
        let descending = choose(input, [("desc", true), ("asc", false)]).unwrap_or(false);
        accept(input, "include missing");
        Ok((expr, is_array, descending))
    })?;
    Ok(IndexKey {
        expr,
        text,
        is_array,
        descending,
    })
}

fn drop_index(input: &mut Input, is_primary: bool) -> Parsed<Statement> {
    let mut if_exists = accept(input, "if exists");
    let mut first = match is_primary && (sees(input, "on") || sees(input, "if exists")) {
        true => Keyspace {
            namespace: None,
            path: vec![PRIMARY_INDEX.into()],
        },
        false => keyspace(input)?,
    };
    if_exists |= accept(input, "if exists");
    let name = first.path.pop().expect("at least one part");
    // Either `DROP INDEX name ON bucket` or `DROP INDEX bucket.name`.
    let on = if first.path.is_empty() {
        expect(input, "on").and_then(|()| keyspace(input))?
    } else {
        first
    };
    using(input).map(|()| Statement::DropIndex {
        name,
        on,
        if_exists,
    })
}

fn using(input: &mut Input) -> Parsed<()> {
    refuse(input, &["using fts", "using view"])?;
    accept(input, "using gsi");
    Ok(())
}
