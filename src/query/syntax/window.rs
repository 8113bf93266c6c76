//! OVER and the WINDOW clause.

use super::ast::{Edge, Exclusion, Expr, Frame, Over, Unit, Window};
use super::expression::expression;
use super::input::*;
use super::select::sort_term;
use crate::query::value::Text;

/// What follows the arguments of a window function, if this is one.
pub fn over(input: &mut Input) -> Parsed<Option<Over>> {
    // Only what comes after tells these from a FROM clause.
    let has_end = ["first", "last"].iter().any(|end| {
        let sees_before = |next| sees(input, &format!("from {end} {next}"));
        sees(input, "from")
            && ["over", "respect nulls", "ignore nulls"]
                .into_iter()
                .any(sees_before)
    });
    let is_from_last =
        has_end && choose(input, [("from first", false), ("from last", true)]) == Some(true);
    let nulls = choose(input, [("ignore nulls", true), ("respect nulls", false)]);
    if nulls.is_none() && !sees(input, "over") {
        return Ok(None);
    }
    expect(input, "over")?;
    let window = match sees(input, "(") {
        true => window(input)?,
        false => Window {
            base: Some(name(input)?),
            ..Window::default()
        },
    };
    Ok(Some(Over {
        window,
        is_from_last,
        ignores_nulls: nulls.unwrap_or(false),
    }))
}

pub fn named_window(input: &mut Input) -> Parsed<(Text, Window)> {
    let name = name(input)?;
    expect(input, "as")?;
    Ok((name, window(input)?))
}

fn window(input: &mut Input) -> Parsed<Window> {
    count_steps(input, 1)?;
    expect(input, "(")?;
    let is_clause = ["partition by", "rows", "range", "groups"]
        .iter()
        .any(|words| sees(input, words));
    let base = (sees_name(input) && !is_clause)
        .then(|| name(input))
        .transpose()?;
    let partition = after(input, "partition by", terms(expression))?.unwrap_or_default();
    let order = after(input, "order by", terms(sort_term))?.unwrap_or_default();
    let units = [
        ("rows", Unit::Rows),
        ("range", Unit::Range),
        ("groups", Unit::Groups),
    ];
    let frame = choose(input, units)
        .map(|unit| frame(input, unit))
        .transpose()?;
    expect(input, ")").map(|()| Window {
        base,
        partition,
        order,
        frame,
    })
}

fn frame(input: &mut Input, unit: Unit) -> Parsed<Frame<Expr>> {
    let has_end = accept(input, "between");
    let start = edge(input, "unbounded preceding")?;
    let end = match has_end {
        true => expect(input, "and").and_then(|()| edge(input, "unbounded following"))?,
        false => Edge::Current,
    };
    let exclusions = [
        ("exclude no others", Exclusion::Nothing),
        ("exclude current row", Exclusion::Current),
        ("exclude group", Exclusion::Group),
        ("exclude ties", Exclusion::Ties),
    ];
    let exclusion = choose(input, exclusions).unwrap_or(Exclusion::Nothing);
    Ok(Frame {
        unit,
        edges: [start, end],
        exclusion,
    })
}

fn edge(input: &mut Input, unbounded: &str) -> Parsed<Edge<Expr>> {
    if sees(input, "unbounded") {
        return expect(input, unbounded).map(|()| Edge::Unbounded);
    }
    if accept(input, "current row") {
        return Ok(Edge::Current);
    }
    let distance = expression(input)?;
    match choose(input, [("preceding", false), ("following", true)]) {
        Some(is_ahead) => Ok(Edge::Away { distance, is_ahead }),
        None => expected(input, "PRECEDING or FOLLOWING"),
    }
}
