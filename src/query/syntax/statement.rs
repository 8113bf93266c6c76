//! Whole statements: which one it is, indexes and EXPLAIN.

use winnow::Parser;

use super::ast::*;
use super::collections::change_manifest;
use super::expression::{expression, written};
use super::input::*;
use super::lexer::{Class, unquote};
use super::select::{keyspace, meta_id, query};
use super::view::{create_view, drop_view};
use super::write::{change, insert, merge};
use crate::query::Value;
use crate::query::op::Op;
use crate::query::value::Text;

const PRIMARY_INDEX: &str = "#primary";
const OTHER_STATEMENTS: &[&str] = &[
    "infer",
    "advise",
    "analyze",
    "alter",
    "grant",
    "revoke",
    "save",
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

pub fn lone_condition(input: &mut Input) -> Parsed<Expr> {
    let condition = expression(input)?;
    match peek(input).class {
        Class::End => Ok(condition),
        _ => expected(input, "the end of the condition"),
    }
}

pub fn lone_keyspace(input: &mut Input) -> Parsed<Keyspace> {
    let keyspace = keyspace(input)?;
    match peek(input).class {
        Class::End => Ok(keyspace),
        _ => expected(input, "the end of the keyspace"),
    }
}

pub fn whole(input: &mut Input) -> Parsed<Statement> {
    let explains = accept(input, "explain");
    let statement = statement(input)?;
    end(input)?;
    Ok(if explains {
        Statement::Explain(Box::new(statement))
    } else {
        statement
    })
}

pub fn execute(input: &mut Input) -> Parsed<Execute> {
    expect(input, "execute")?;
    let name = name_or_string(input)?;
    let using = after(input, "using", expression)?;
    end(input).map(|()| Execute { name, using })
}

fn end(input: &mut Input) -> Parsed<()> {
    while accept(input, ";") {}
    match peek(input).class {
        Class::End => Ok(()),
        _ => expected(input, "the end of the statement"),
    }
}

fn statement(input: &mut Input) -> Parsed<Statement> {
    refuse(input, OTHER_STATEMENTS)?;
    if let Some(statement) = change_manifest(input)? {
        Ok(statement)
    } else if let Some(overwrites) = choose(input, [("insert", false), ("upsert", true)]) {
        insert(input, overwrites).map(|insert| Statement::Insert(insert.into()))
    } else if let Some(deletes) = choose(input, [("update", false), ("delete from", true)]) {
        change(input, deletes).map(|change| Statement::Change(change.into()))
    } else if accept(input, "merge") {
        merge(input).map(|merge| Statement::Merge(merge.into()))
    } else if let Some(is_primary) = choose(
        input,
        [("create index", false), ("create primary index", true)],
    ) {
        create_index(input, is_primary).map(Statement::CreateIndex)
    } else if let Some(is_primary) =
        choose(input, [("drop index", false), ("drop primary index", true)])
    {
        drop_index(input, is_primary)
    } else if accept(input, "create materialized view") {
        create_view(input)
    } else if accept(input, "drop materialized view") || accept(input, "drop view") {
        drop_view(input)
    } else if accept(input, "build index on") {
        let on = keyspace(input)?;
        expect(input, "(")?;
        let names = list_until(input, ")", name_or_string)?;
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

fn name_or_string(input: &mut Input) -> Parsed<Text> {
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
        name_or_string(input)?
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
    let options = after(input, "with", expression)?;
    Ok(CreateIndex {
        name,
        on,
        if_not_exists,
        is_primary,
        keys,
        condition,
        is_deferred: options.is_some_and(|it| defers_build(&it)),
    })
}

/// Every other option is about where an index is kept.
fn defers_build(options: &Expr) -> bool {
    let Kind::Apply(Op::Object, members) = &options.kind else {
        return false;
    };
    members.as_chunks().0.iter().any(|[name, value]| {
        matches!(&name.kind, Kind::Literal(Value::Text(name)) if name == "defer_build")
            && matches!(value.kind, Kind::Literal(Value::Bool(true)))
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
