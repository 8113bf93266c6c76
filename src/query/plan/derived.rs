//! What is asked of the expressions of an index or a view, which are worked out inside each write.

use super::call::check_constants;
use super::{Expr, Part, Var};
use crate::query::{Error, Result};

/// They are worked out on the network threads, whose stacks are small.
const MAX_DEPTH: usize = 32;

/// `subject` is "an index" or "a view".
pub fn check_maintainable(subject: &str, expr: &Expr) -> Result<()> {
    let refused = match (unsteady_part(expr), depth(expr) > MAX_DEPTH) {
        (Some(part), _) => {
            format!("{subject} cannot use {part}, which can change while a document does not")
        }
        (None, true) => format!("{subject}'s expressions can nest {MAX_DEPTH} deep"),
        (None, false) => return Ok(()),
    };
    Err(Error::semantic(refused))
}

fn unsteady_part(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Subquery(_) => Some("a subquery".into()),
        Expr::Var(Var::Of(_, Part::Meta)) => Some("any of META() but its id and event".into()),
        Expr::Call(function, _) if function.is_volatile || function.reads_moment => {
            Some(format!("{}()", function.names[0].to_uppercase()))
        }
        other => other.operands().iter().find_map(unsteady_part),
    }
}

/// What only a new definition is held to.
pub fn check_calls(expr: &Expr) -> Result<()> {
    if let Expr::Call(function, arguments) = expr {
        check_constants(function, arguments)?;
    }
    expr.operands().iter().try_for_each(check_calls)
}

fn depth(expr: &Expr) -> usize {
    1 + expr.operands().iter().map(depth).max().unwrap_or(0)
}
