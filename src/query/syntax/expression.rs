//! Operators, from the loosest to the tightest.

use super::ast::{Call, Expr, Kind, Written};
use super::input::*;
use super::lexer::Class;
use super::primary::{literal, primary};
use crate::query::Value;
use crate::query::op::Op;

type Level = fn(&mut Input) -> Parsed<Expr>;

pub fn expression(input: &mut Input) -> Parsed<Expr> {
    nested(input, |input| flat(input, "or", Op::Or, conjunction))
}

pub fn written(input: &mut Input) -> Parsed<Written> {
    with_text(input, expression).map(|(expr, text)| Written { expr, text })
}

pub fn apply(input: &mut Input, op: Op, operands: impl Into<Vec<Expr>>) -> Parsed<Expr> {
    let operands = operands.into();
    let below = tallest(&operands);
    node(input, Kind::Apply(op, operands), below)
}

pub fn call(input: &mut Input, name: &str, arguments: Vec<Expr>) -> Parsed<Expr> {
    let below = tallest(&arguments);
    let call = Call {
        name: name.to_owned(),
        arguments,
        distinct: false,
        filter: None,
        over: None,
    };
    node(input, Kind::Call(Box::new(call)), below)
}

fn conjunction(input: &mut Input) -> Parsed<Expr> {
    flat(input, "and", Op::And, negation)
}

/// Any number of operands under one node, so that a long list of conditions is not deep.
fn flat(input: &mut Input, word: &str, op: Op, operand: Level) -> Parsed<Expr> {
    let mut operands = vec![operand(input)?];
    while accept(input, word) {
        operands.push(operand(input)?);
    }
    if operands.len() == 1 {
        Ok(operands.remove(0))
    } else {
        apply(input, op, operands)
    }
}

fn negation(input: &mut Input) -> Parsed<Expr> {
    if !accept(input, "not") {
        return equality(input);
    }
    let operand = nested(input, negation)?;
    apply(input, Op::Not, [operand])
}

fn negated_if(input: &mut Input, is_negated: bool, op: Op, operands: Vec<Expr>) -> Parsed<Expr> {
    let applied = apply(input, op, operands)?;
    if is_negated {
        apply(input, Op::Not, [applied])
    } else {
        Ok(applied)
    }
}

fn equality(input: &mut Input) -> Parsed<Expr> {
    let left = ordering(input)?;
    let Some(differs) = choose(
        input,
        [("=", false), ("==", false), ("!=", true), ("<>", true)],
    ) else {
        return Ok(left);
    };
    let right = ordering(input)?;
    negated_if(input, differs, Op::Equal, vec![left, right])
}

fn ordering(input: &mut Input) -> Parsed<Expr> {
    let left = membership(input)?;
    let operators = [
        ("<", (Op::Less, false)),
        ("<=", (Op::LessOrEqual, false)),
        (">", (Op::Less, true)),
        (">=", (Op::LessOrEqual, true)),
    ];
    let Some((op, is_swapped)) = choose(input, operators) else {
        return Ok(left);
    };
    let right = membership(input)?;
    apply(
        input,
        op,
        if is_swapped {
            [right, left]
        } else {
            [left, right]
        },
    )
}

fn membership(input: &mut Input) -> Parsed<Expr> {
    let left = test(input)?;
    let is_negated = accept(input, "not");
    let operators = [
        ("like", Op::Like),
        ("between", Op::Between),
        ("in", Op::In),
        ("within", Op::Within),
    ];
    let op = match choose(input, operators) {
        Some(op) => op,
        None if is_negated => return expected(input, "LIKE, BETWEEN, IN or WITHIN"),
        None => return Ok(left),
    };
    let is_list = op == Op::In && sees(input, "(") && !sees_subquery(input);
    let mut operands = vec![
        left,
        if is_list {
            bracketed_list(input)?
        } else {
            test(input)?
        },
    ];
    match op {
        Op::Like => operands.extend(after(input, "escape", test)?),
        Op::Between => operands.push(expect(input, "and").and_then(|()| test(input))?),
        _ => {}
    }
    negated_if(input, is_negated, op, operands)
}

/// SQL's `IN (1, 2)`. A single literal is a list too, but any other expression is itself.
fn bracketed_list(input: &mut Input) -> Parsed<Expr> {
    expect(input, "(")?;
    let mut items = list_until(input, ")", expression)?;
    match &items[..] {
        [only] if !matches!(only.kind, Kind::Literal(_)) => suffixes(input, items.remove(0)),
        _ => apply(input, Op::Array, items),
    }
}

pub fn sees_subquery(input: &Input) -> bool {
    sees(input, "( select") || sees(input, "( with") || sees(input, "( from")
}

fn test(input: &mut Input) -> Parsed<Expr> {
    if accept(input, "exists") {
        let operand = nested(input, test)?;
        return apply(input, Op::Exists, [operand]);
    }
    let mut operands = vec![concatenation(input)?];
    if !accept(input, "is") {
        return Ok(operands.remove(0));
    }
    let mut is_negated = accept(input, "not");
    is_negated ^= sees(input, "unknown");
    let tests = [
        ("null", Op::IsNull),
        ("missing", Op::IsMissing),
        ("valued", Op::IsValued),
        ("known", Op::IsValued),
        ("unknown", Op::IsValued),
        ("distinct from", Op::IsDistinct),
    ];
    let Some(op) = choose(input, tests) else {
        return expected(input, "NULL, MISSING, VALUED, KNOWN or DISTINCT FROM");
    };
    if op == Op::IsDistinct {
        operands.push(concatenation(input)?);
    }
    negated_if(input, is_negated, op, operands)
}

fn concatenation(input: &mut Input) -> Parsed<Expr> {
    chain(input, [("||", Op::Concat)], sum)
}

fn sum(input: &mut Input) -> Parsed<Expr> {
    chain(input, [("+", Op::Add), ("-", Op::Subtract)], product)
}

fn product(input: &mut Input) -> Parsed<Expr> {
    let mut left = signed(input)?;
    let operators = [
        ("*", Some(Op::Multiply)),
        ("/", Some(Op::Divide)),
        ("%", Some(Op::Remainder)),
        ("^", None),
    ];
    while let Some(op) = choose(input, operators.clone()) {
        let operands = vec![left, signed(input)?];
        left = match op {
            Some(op) => apply(input, op, operands)?,
            None => call(input, "power", operands)?,
        };
    }
    Ok(left)
}

fn chain<const N: usize>(
    input: &mut Input,
    operators: [(&str, Op); N],
    operand: Level,
) -> Parsed<Expr> {
    let mut left = operand(input)?;
    while let Some(op) = choose(input, operators.clone()) {
        let right = operand(input)?;
        left = apply(input, op, [left, right])?;
    }
    Ok(left)
}

fn signed(input: &mut Input) -> Parsed<Expr> {
    if !accept(input, "-") {
        return path(input);
    }
    // Negating would round a long number, and the least integer has no positive twin.
    if let Some(digits) = take(input, Class::Number)? {
        return literal(
            input,
            Value::from_digits(&format!("-{}", digits.text)).into(),
        );
    }
    let operand = nested(input, signed)?;
    apply(input, Op::Negate, [operand])
}

/// An operand with its members, elements and slices.
pub fn path(input: &mut Input) -> Parsed<Expr> {
    let start = primary(input)?;
    suffixes(input, start)
}

fn suffixes(input: &mut Input, mut left: Expr) -> Parsed<Expr> {
    loop {
        let (op, mut operands) = if sees(input, ". *") {
            return Ok(left);
        } else if let Some(close) = choose(input, [(". [", "]"), (". (", ")")]) {
            let name = expression(input)?;
            let end = peek(input).offset + close.len();
            expect(input, close)?;
            match close == "]" && peek(input).offset == end && accept(input, "i") {
                true => (Op::MemberNamedIgnoringCase, vec![name]),
                false => (Op::MemberNamed, vec![name]),
            }
        } else if accept(input, ".") {
            let member = if sees_name_in_any_case(input) {
                Op::MemberIgnoringCase
            } else {
                Op::Member
            };
            (member(any_name(input)?), Vec::new())
        } else if accept(input, "[ * ]") {
            (Op::Transpose, Vec::new())
        } else if accept(input, "[") {
            subscript(input)?
        } else {
            return Ok(left);
        };
        operands.insert(0, left);
        left = apply(input, op, operands)?;
    }
}

fn subscript(input: &mut Input) -> Parsed<(Op, Vec<Expr>)> {
    let mut bounds = vec![if sees(input, ":") {
        literal(input, Value::Int(0))?
    } else {
        expression(input)?
    }];
    let op = if accept(input, ":") {
        Op::Slice
    } else {
        Op::Element
    };
    if op == Op::Slice && !sees(input, "]") {
        bounds.push(expression(input)?);
    }
    expect(input, "]").map(|()| (op, bounds))
}
