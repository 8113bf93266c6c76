//! SELECT and its clauses.

use winnow::Parser;

use super::ast::*;
use super::expression::{apply, call, expression, path, written};
use super::input::*;
use super::window::named_window;
use crate::query::op::Op;
use crate::query::value::Text;

const ON_KEYS: &[&str] = &["keys", "key", "primary keys", "primary key"];

pub fn query(input: &mut Input) -> Parsed<Query> {
    refuse(input, &["with recursive"])?;
    let with = after(input, "with", list(common_table))?.unwrap_or_default();
    let mut body = operand(input)?;
    let operators = [
        ("union", SetOp::Union),
        ("intersect", SetOp::Intersect),
        ("except", SetOp::Except),
    ];
    while let Some(how) = choose(input, operators) {
        let all = choose(input, [("all", true), ("distinct", false)]).unwrap_or(false);
        let sides = Box::new([body, operand(input)?]);

        body = Body::Combined { how, all, sides };
    }
    let order = after(input, "order by", terms(sort_term))?.unwrap_or_default();
    let (limit, offset) = limit_and_offset(input)?;
    Ok(Query {
        with,
        body,
        order,
        limit,
        offset,
    })
}

/// In either order.
pub fn limit_and_offset(input: &mut Input) -> Parsed<(Option<Expr>, Option<Expr>)> {
    let limit = after(input, "limit", expression)?;
    let offset = after(input, "offset", expression)?;
    match limit {
        None => Ok((after(input, "limit", expression)?, offset)),
        given => Ok((given, offset)),
    }
}

fn common_table(input: &mut Input) -> Parsed<(Text, Expr)> {
    let name = name(input)?;
    expect(input, "as")?;
    Ok((name, path(input)?))
}

fn operand(input: &mut Input) -> Parsed<Body> {
    if !accept(input, "(") {
        return Ok(Body::Select(Box::new(select(input)?)));
    }
    let inner = nested(input, query)?;
    expect(input, ")").map(|()| Body::Nested(Box::new(inner)))
}

pub fn sort_term(input: &mut Input) -> Parsed<SortTerm> {
    let key = written(input)?;
    let descending = choose(input, [("desc", true), ("asc", false)]).unwrap_or(false);
    let unknowns_last =
        choose(input, [("nulls last", true), ("nulls first", false)]).unwrap_or(descending);
    Ok(SortTerm {
        key,
        direction: Direction {
            descending,
            unknowns_last,
        },
    })
}

/// The SELECT clause may come first or last.
fn select(input: &mut Input) -> Parsed<Select> {
    let mut select = Select::default();
    let comes_last = sees(input, "from");
    if !comes_last {
        select_clause(input, &mut select)?;
    }
    select.from = after(input, "from", from)?.unwrap_or_default();
    select.lets = after(input, "let", list(definition))?.unwrap_or_default();
    select.filter = after(input, "where", written)?;
    select.group = after(input, "group by", terms((expression, alias)))?.unwrap_or_default();
    if select.group.is_empty() && sees(input, "group as") {
        return fail(input, "GROUP AS needs GROUP BY".to_owned());
    }
    select.group_as = after(input, "group as", name)?;
    select.letting = after(input, "letting", list(definition))?.unwrap_or_default();
    select.having = after(input, "having", written)?;
    select.windows = after(input, "window", list(named_window))?.unwrap_or_default();
    if comes_last {
        select_clause(input, &mut select)?;
    }
    let aliases = select.group.iter().filter(|(_, alias)| alias.is_some());
    let steps = select.lets.len() + select.letting.len();
    count_steps(input, 1 + steps + aliases.count())?;
    Ok(select)
}

fn select_clause(input: &mut Input, select: &mut Select) -> Parsed<()> {
    expect(input, "select")?;
    select.distinct = choose(input, [("distinct", true), ("all", false)]).unwrap_or(false);
    select.projection = projection(input)?;
    refuse(input, &["exclude"])
}

pub fn projection(input: &mut Input) -> Parsed<Projection> {
    // VALUE is also a common name for a field.
    let is_field = [",", ".", "from", "as"]
        .iter()
        .any(|next| sees_second(input, next));
    if accept(input, "raw") || accept(input, "element") || !is_field && accept(input, "value") {
        let (value, alias) = (expression, alias).parse_next(input)?;
        return Ok(Projection::Raw(value, alias));
    }
    terms(term).map(Projection::Terms).parse_next(input)
}

fn term(input: &mut Input) -> Parsed<Term> {
    if accept(input, "*") {
        return Ok(Term::Star);
    }
    let value = expression(input)?;
    if accept(input, ". *") {
        return Ok(Term::MembersOf(value));
    }
    Ok(Term::Value(value, alias(input)?))
}

pub fn definition(input: &mut Input) -> Parsed<(Text, Expr)> {
    let name = name(input)?;
    expect(input, "=")?;
    Ok((name, expression(input)?))
}

fn from(input: &mut Input) -> Parsed<Vec<FromTerm>> {
    let mut terms = vec![from_term(input)?];
    loop {
        if sees(input, "full") {
            return unsupported(input, "a FULL join");
        }
        if sees(input, "right") {
            right_join(input, &mut terms)?;
            continue;
        }
        if accept(input, ",") || accept(input, "cross join") {
            terms.push(from_term(input)?);
            continue;
        }
        let side = choose(
            input,
            [("left outer", true), ("left", true), ("inner", false)],
        );
        let ways = [
            ("join", Joining::Join),
            ("nest", Joining::Nest),
            ("unnest", Joining::Unnest),
            ("flatten", Joining::Unnest),
        ];
        let joining = match choose(input, ways) {
            Some(joining) => joining,
            None if side.is_some() => return expected(input, "JOIN, NEST or UNNEST"),
            None => return Ok(terms),
        };
        let mut term = FromTerm {
            joining,
            is_outer: side.unwrap_or(false),
            ..from_term(input)?
        };
        if joining != Joining::Unnest {
            join_condition(input, &mut term)?;
        }
        terms.push(term);
    }
}

/// `a RIGHT JOIN b` is `b LEFT JOIN a`. As in Couchbase, its left side is a single term.
fn right_join(input: &mut Input, terms: &mut Vec<FromTerm>) -> Parsed<()> {
    let [left] = &mut terms[..] else {
        return unsupported(input, "a RIGHT join after another join");
    };
    expect(input, "right")?;
    accept(input, "outer");
    expect(input, "join")?;
    refuse(input, &["lateral"])?;
    let right = from_term(input)?;
    expect(input, "on")?;
    if accept_key(input, ON_KEYS) {
        return unsupported(input, "ON KEYS in a RIGHT join");
    }
    (left.on, left.is_outer) = (Some(written(input)?), true);
    terms.insert(0, right);
    Ok(())
}

pub fn from_term(input: &mut Input) -> Parsed<FromTerm> {
    if sees(input, "lateral") && !sees_second(input, "as") {
        expect(input, "lateral")?;
    }
    count_steps(input, 1)?;
    let namespace = namespace(input)?;
    let (expr, text) = with_text(input, expression)?;
    Ok(FromTerm {
        joining: Joining::Join,
        is_outer: false,
        namespace,
        source: Written { expr, text },
        alias: alias(input)?,
        keys: use_clause(input)?,
        on: None,
    })
}

/// Returns its keys. Hints about how to run a statement cannot change the rows, so they are read
/// and dropped. So is VALIDATE, which only asks for a warning.
pub fn use_clause(input: &mut Input) -> Parsed<Option<Written>> {
    let mut keys = None;
    if accept(input, "use") {
        while sees_use_option(input) {
            if accept(input, "keys") || accept(input, "primary keys") {
                accept(input, "validate");
                keys = Some(written(input)?);
            } else if accept(input, "index (") || accept(input, "hash (") {
                list_until(input, ")", index_hint)?;
            } else {
                expect(input, "nl")?;
            }
        }
    }
    Ok(keys)
}

fn sees_use_option(input: &Input) -> bool {
    ["keys", "primary keys", "index (", "hash (", "nl"]
        .iter()
        .any(|words| sees(input, words))
}

fn index_hint(input: &mut Input) -> Parsed<()> {
    if sees_name(input) {
        name(input)?;
    }
    after(input, "using", any_name).map(drop)
}

pub fn keyspace(input: &mut Input) -> Parsed<Keyspace> {
    let (namespace, mut path) = (namespace(input)?, vec![name(input)?]);
    while let Some(part) = after(input, ".", any_name)? {
        path.push(part);
    }
    Ok(Keyspace { namespace, path })
}

pub fn namespace(input: &mut Input) -> Parsed<Option<Text>> {
    if !(sees_name(input) && sees_second(input, ":")) {
        return Ok(None);
    }
    let namespace = name(input)?;
    expect(input, ":").map(|()| Some(namespace))
}

/// Takes one of these spellings after ON, unless it is a field that starts a condition.
pub fn accept_key(input: &mut Input, spellings: &[&str]) -> bool {
    let is_field = sees_second(input, "=") || sees_second(input, ".");
    !is_field && spellings.iter().any(|words| accept(input, words))
}

fn join_condition(input: &mut Input, term: &mut FromTerm) -> Parsed<()> {
    expect(input, "on")?;
    if !accept_key(input, ON_KEYS) {
        term.on = Some(written(input)?);
        return Ok(());
    }
    if term.keys.is_some() {
        return unsupported(input, "USE KEYS together with ON KEYS");
    }
    let keys = written(input)?;
    let Some(left) = after(input, "for", name)? else {
        term.keys = Some(keys);
        return Ok(());
    };
    // `ON KEY k FOR a` joins the documents whose `k` names the document `a`.
    let text = format!("{} = META({left}).id", keys.text).into();
    let left = node(input, Kind::Name(left), 0)?;
    let id = meta_id(input, vec![left])?;
    term.on = Some(Written {
        expr: apply(input, Op::Equal, [keys.expr, id])?,
        text,
    });
    Ok(())
}

pub fn meta_id(input: &mut Input, of: Vec<Expr>) -> Parsed<Expr> {
    let meta = call(input, "meta", of)?;
    apply(input, Op::Member("id".into()), [meta])
}
