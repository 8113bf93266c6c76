//! Binding a condition that stands alone.

use super::{Binder, Expr, Layout, Part, Var};
use crate::query::{Budget, Error, QueryRequest, Result, Source, syntax};

/// A WHERE clause with no statement around it. A name is a field of document 0, and SELF is all of it.
pub struct Condition {
    pub(in crate::query) expr: Expr,
    pub(in crate::query) layout: Layout,
}

impl Condition {
    /// It needs the stack that a statement does, and stays charged to `budget`.
    pub fn new(source: &Source, text: &str, budget: &Budget) -> Result<Condition> {
        let (parsed, no_parameters) = (
            syntax::parse_condition(text, budget)?,
            QueryRequest::new(""),
        );
        let mut binder = Binder::new(source, &no_parameters, budget);
        let document = binder.new_document();
        binder.block.terms.push(Var::Of(document, Part::Whole));
        let (expr, layout) = (binder.expr(&parsed)?, binder.layout);
        match layout.subqueries {
            0 => Ok(Condition { expr, layout }),
            _ => Err(Error::semantic("this condition cannot have a subquery")),
        }
    }
}
