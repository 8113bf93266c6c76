//! Binding an index's definition.

use super::derived::{check_calls, check_maintainable};
use super::{Binder, Expr, Layout, Part, Var};
use crate::query::Source;
use crate::query::{Budget, Error, QueryRequest, Result, syntax};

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
        exprs().try_for_each(|expr| check_maintainable("an index", expr))?;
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

impl Binder<'_> {
    /// Bound to a query's own document, the index's expressions can be compared with the query's.
    pub(super) fn index_shape(&mut self, definition: &str, document: usize) -> Result<IndexShape> {
        let create = syntax::parse_index(definition)?;
        self.in_definition(|binder| {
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
        })
    }
}
