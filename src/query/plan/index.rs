//! Binding an index's definition.

use super::call::check_constants;
use super::{Binder, Expr, Layout, Part, Var};
use crate::query::Source;
use crate::query::{Budget, Error, QueryRequest, Result, syntax};

/// Index keys are worked out on the network threads, whose stacks are small.
const MAX_DEPTH: usize = 32;
const MAX_KEYS: usize = 32;

pub struct IndexShape {
    pub keys: Vec<IndexKey>,
    pub condition: Option<Expr>,
}

pub struct IndexKey {
    pub expr: Expr,
    pub is_array: bool,
    pub descending: bool,
}

/// An index's expressions on their own, reading document 0.
pub struct IndexPlan {
    pub shape: IndexShape,
    pub layout: Layout,
    /// Whether any of them needs more of the document than its key and some fields.
    pub reads_whole: bool,
}

impl IndexPlan {
    pub fn new(source: &Source, definition: &str) -> Result<IndexPlan> {
        let (no_parameters, budget) = (QueryRequest::new(""), Budget::unlimited());
        let mut binder = Binder::new(source, &no_parameters, &budget);
        let document = binder.new_document();
        let shape = binder.index_shape(definition, document)?;
        if shape.keys.len() > MAX_KEYS || shape.keys.iter().filter(|key| key.is_array).count() > 1 {
            return Err(Error::semantic(format!(
                "an index has at most {MAX_KEYS} keys, and one array key"
            )));
        }
        let exprs = || {
            shape
                .keys
                .iter()
                .map(|key| &key.expr)
                .chain(&shape.condition)
        };
        let is_meta = |var| var == Var::Of(document, Part::Meta);
        if binder.layout.subqueries > 0
            || exprs().any(|expr| expr.is_volatile() || reads_moment(expr) || expr.uses(&is_meta))
        {
            return Err(Error::semantic(
                "an index cannot use a subquery, the clock, random values or any of META() but its id",
            ));
        }
        if exprs().any(|expr| depth(expr) > MAX_DEPTH) {
            return Err(Error::semantic(format!(
                "an index's expressions can nest {MAX_DEPTH} deep"
            )));
        }
        let is_whole = |var| var == Var::Of(document, Part::Whole);
        let reads_whole = exprs().any(|expr| expr.uses(&is_whole));
        Ok(IndexPlan {
            shape,
            reads_whole,
            layout: binder.layout,
        })
    }

    /// What only a new index is held to.
    pub fn check_constants(&self) -> Result<()> {
        let keys = self.shape.keys.iter().map(|key| &key.expr);
        keys.chain(&self.shape.condition).try_for_each(check_calls)
    }
}

fn check_calls(expr: &Expr) -> Result<()> {
    if let Expr::Call(function, arguments) = expr {
        check_constants(function, arguments)?;
    }
    expr.operands().iter().try_for_each(check_calls)
}

fn reads_moment(expr: &Expr) -> bool {
    matches!(expr, Expr::Call(function, _) if function.reads_moment)
        || expr.operands().iter().any(reads_moment)
}

fn depth(expr: &Expr) -> usize {
    1 + expr.operands().iter().map(depth).max().unwrap_or(0)
}

impl Binder<'_> {
    /// Bound to a query's own document, the index's expressions can be compared with the query's.
    pub(super) fn index_shape(&mut self, definition: &str, document: usize) -> Result<IndexShape> {
        let create = syntax::parse_index(definition)?;
        let outer_names = std::mem::take(&mut self.names);
        self.is_in_index_definition = true;
        let shape = self.in_block(|binder| {
            let alias = create.on.path.last().expect("at least one part");
            binder.add_term(alias, Var::Of(document, Part::Whole));
            let mut keys = Vec::new();
            for key in &create.keys {
                let expr = binder.expr(&key.expr)?;
                keys.push(IndexKey {
                    expr,
                    is_array: key.is_array,
                    descending: key.descending,
                });
            }
            let condition =
                binder.optional(create.condition.as_ref().map(|condition| &condition.expr))?;
            Ok(IndexShape { keys, condition })
        });
        self.is_in_index_definition = false;
        self.names = outer_names;
        shape
    }
}
