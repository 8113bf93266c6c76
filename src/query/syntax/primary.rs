//! Operands: literals, names, calls, constructors, CASE and the loops over collections.

use winnow::Parser;

use super::ast::{Call, Expr, Kind, LoopKind, Variable};
use super::expression::{apply, expression, sees_subquery};
use super::input::*;
use super::lexer::{Class, unquote};
use super::select::query;
use super::window::over;
use crate::query::Value;
use crate::query::op::Op;

pub fn literal(input: &mut Input, value: Value) -> Parsed<Expr> {
    node(input, Kind::Literal(value), 0)
}

pub fn primary(input: &mut Input) -> Parsed<Expr> {
    let constants = [
        ("missing", Value::Missing),
        ("null", Value::Null),
        ("true", true.into()),
        ("false", false.into()),
    ];
    let loops = [
        ("any and every", LoopKind::AnyAndEvery),
        ("some and every", LoopKind::AnyAndEvery),
        ("any", LoopKind::Any),
        ("some", LoopKind::Any),
        ("every", LoopKind::Every),
        ("array", LoopKind::Array),
        ("first", LoopKind::First),
        ("object", LoopKind::Object),
    ];
    if let Some(value) = choose(input, constants) {
        literal(input, value)
    } else if let Some(kind) = choose(input, loops) {
        collection_loop(input, kind)
    } else if sees_subquery(input) {
        subquery(input)
    } else if accept(input, "(") {
        let inner = expression(input)?;
        expect(input, ")").map(|()| inner)
    } else if accept(input, "[") {
        let items = list_until(input, "]", expression)?;
        apply(input, Op::Array, items)
    } else if accept(input, "{") {
        let members = list_until(input, "}", member)?;
        apply(input, Op::Object, members.into_flattened())
    } else if accept(input, "self") {
        node(input, Kind::Current, 0)
    } else if accept(input, "case") {
        case(input)
    } else if sees_second(input, "(") && (sees_name(input) || sees(input, "element")) {
        function_call(input)
    } else if sees_name_in_any_case(input) {
        let (name, current) = (name(input)?, node(input, Kind::Current, 0)?);
        apply(input, Op::MemberIgnoringCase(name), vec![current])
    } else if sees_name(input) {
        let name = name(input)?;
        node(input, Kind::Name(name), 0)
    } else {
        token_value(input)
    }
}

fn token_value(input: &mut Input) -> Parsed<Expr> {
    let token = peek(input);
    let kind = match (token.class, token.text) {
        (Class::String, text) => unquote(text).map(|text| Kind::Literal(text.into())),
        (Class::Number, digits) => Value::from_digits(digits).map(Kind::Literal),
        (Class::Parameter, "?") => {
            input.state.placeholders += 1;
            Some(Kind::PositionalParameter(input.state.placeholders))
        }
        (Class::Parameter, text) => Some(text[1..].parse().map_or(
            Kind::NamedParameter(text[1..].into()),
            Kind::PositionalParameter,
        )),
        _ => return expected(input, "an expression"),
    };
    let Some(kind) = kind else {
        return fail(input, "the string has a bad \\u escape".to_owned());
    };
    take(input, token.class)?;
    node(input, kind, 0)
}

fn subquery(input: &mut Input) -> Parsed<Expr> {
    expect(input, "(")?;
    let outside = std::mem::take(&mut input.state.tallest);
    let query = nested(input, query)?;
    let inside = input.state.tallest;
    input.state.tallest = outside;
    expect(input, ")")?;
    node(input, Kind::Subquery(Box::new(query)), inside)
}

/// `name: value`, or a path alone, which names itself.
fn member(input: &mut Input) -> Parsed<[Expr; 2]> {
    let first = expression(input)?;
    if let Some(value) = after(input, ":", expression)? {
        return Ok([first, value]);
    }
    match first.implied_name() {
        Some(name) => Ok([literal(input, name.clone().into())?, first]),
        None => expected(input, ":"),
    }
}

fn case(input: &mut Input) -> Parsed<Expr> {
    let subject = if sees(input, "when") {
        None
    } else {
        Some(expression(input)?)
    };
    let mut operands = Vec::new();
    expect(input, "when")?;
    loop {
        let test = expression(input)?;
        expect(input, "then")?;
        operands.extend([test, expression(input)?]);
        if !accept(input, "when") {
            break;
        }
    }
    let otherwise = after(input, "else", expression)?;
    operands.push(otherwise.map_or_else(|| literal(input, Value::Null), Ok)?);
    expect(input, "end")?;
    let op = if subject.is_some() {
        Op::CaseOf
    } else {
        Op::Case
    };
    apply(
        input,
        op,
        subject.into_iter().chain(operands).collect::<Vec<_>>(),
    )
}

fn function_call(input: &mut Input) -> Parsed<Expr> {
    let name = any_name(input)?.to_ascii_lowercase();
    expect(input, "(")?;
    let distinct = choose(input, [("distinct", true), ("all", false)]).unwrap_or(false);
    let arguments = match name == "count" && !distinct && accept(input, "* )") {
        true => vec![literal(input, true.into())?],
        false => list_until(input, ")", expression)?,
    };
    let filter = after(input, "filter ( where", expression)?;
    if filter.is_some() {
        expect(input, ")")?;
    }
    let over = over(input)?;
    let in_window = over.iter().flat_map(|over| over.window.exprs());
    let below = tallest(arguments.iter().chain(&filter).chain(in_window));
    let call = Call {
        name,
        arguments,
        distinct,
        filter,
        over,
    };
    node(input, Kind::Call(Box::new(call)), below)
}

fn collection_loop(input: &mut Input, kind: LoopKind) -> Parsed<Expr> {
    let mut outputs = Vec::new();
    if matches!(kind, LoopKind::Array | LoopKind::First | LoopKind::Object) {
        outputs.push(expression(input)?);
        if kind == LoopKind::Object {
            expect(input, ":")?;
            outputs.push(expression(input)?);
        }
        expect(input, "for")?;
    }
    let (variables, mut parts): (Vec<_>, Vec<_>) =
        list(binding).parse_next(input)?.into_iter().unzip();
    if outputs.is_empty() {
        expect(input, "satisfies")?;
        parts.push(expression(input)?);
    } else {
        let condition = after(input, "when", expression)?;
        parts.push(condition.map_or_else(|| literal(input, true.into()), Ok)?);
    }
    expect(input, "end")?;
    parts.extend(outputs);
    let below = tallest(&parts);
    node(input, Kind::Loop(kind, variables, parts), below)
}

pub fn binding(input: &mut Input) -> Parsed<(Variable, Expr)> {
    let first = name(input)?;
    let (position, name) = match after(input, ":", name)? {
        Some(second) => (Some(first), second),
        None => (None, first),
    };
    let Some(descends) = choose(input, [("in", false), ("within", true)]) else {
        return expected(input, "IN or WITHIN");
    };
    Ok((
        Variable {
            position,
            name,
            descends,
        },
        expression(input)?,
    ))
}
