//! Planning INSERT, UPSERT, UPDATE and DELETE.

use super::select::output;
use super::{
    Access, Binder, Change, Expr, Insert, Join, Part, Query, RowSource, Select, Step, Target, Var,
};
use crate::query::op::Op;
use crate::query::syntax::ast::{self, Projection, TargetName};
use crate::query::{Error, Result, Value, syntax};

impl Binder<'_> {
    /// Brings the bucket that is written into scope, and gives the way to read it.
    pub(super) fn target(&mut self, target: &ast::Target) -> Result<(Target, Join)> {
        let keyspace = match &target.name {
            TargetName::Keyspace(keyspace) => keyspace.clone(),
            TargetName::Parameter(parameter) => match self.expr(parameter)? {
                Expr::Constant(Value::Text(text)) => syntax::parse_keyspace(&text, self.budget)?,
                _ => return Err(Error::semantic("a keyspace's parameter must be a string")),
            },
        };
        let alias = target.alias.as_ref().or(keyspace.path.last());
        let alias = alias.expect("a path has a name").clone();
        self.check_unused(&alias)?;
        let keys = self.optional(target.keys.as_ref().map(|keys| &keys.expr))?;
        let bucket = self
            .bucket(&keyspace)
            .map_err(|absent| match self.view_named(&keyspace) {
                Some(_) => Error::semantic("a view cannot be written to; it follows its bucket"),
                None => absent,
            })?;
        let document = self.new_document();
        let source = RowSource::Bucket(bucket, keys.map_or(Access::Scan, Access::Keys));
        let whole = Var::Of(document, Part::Whole);
        self.add_term(&alias, whole);
        let target = Target {
            bucket,
            document,
            row: Vec::new(),
            returning: None,
        };
        let join = Join::over(source, whole);
        Ok((target, Join { alias, ..join }))
    }

    pub fn insert(&mut self, insert: &ast::Insert) -> Result<Insert> {
        let rows = match &insert.select {
            Some(query) => self.subquery(|binder| binder.rows_to_insert(query, &insert.rows[0]))?,
            None => {
                let row = |row: &Vec<ast::Expr>| Ok(Expr::apply(Op::Array, self.exprs(row)?));
                Expr::Apply(
                    Op::Array,
                    insert.rows.iter().map(row).collect::<Result<_>>()?,
                )
            }
        };
        let (mut target, _) = self.target(&insert.into)?;
        let reads_own_bucket = self.named_again.contains(&target.bucket);
        target.returning = self.returning(insert.returning.as_ref())?;
        Ok(Insert {
            target,
            overwrites: insert.overwrites,
            preserves_expiry: insert.overwrites && self.request.preserves_expiry,
            rows,
            reads_own_bucket,
        })
    }

    /// `parts` make a key, a value and perhaps options from the fields of each result.
    fn rows_to_insert(&mut self, query: &ast::Query, parts: &[ast::Expr]) -> Result<Query> {
        self.in_block(|binder| {
            let (source, row) = (
                RowSource::Rows(binder.query(query)?),
                Var::Slot(binder.new_slot()),
            );
            binder.block.terms.push(row);
            let join = Step::Join(Box::new(Join::over(source, row)));
            Ok(Query::Select(Box::new(Select::of(
                vec![join],
                Expr::apply(Op::Array, binder.exprs(parts)?),
            ))))
        })
    }

    pub fn change(&mut self, change: &ast::Change) -> Result<Change> {
        let limit = self.optional(change.limit.as_ref())?;
        let offset = self.optional(change.offset.as_ref())?;
        let (mut target, mut join) = self.target(&change.target)?;
        let mut steps = self.lets(&change.lets)?;
        let filter = self.optional(change.filter.as_ref().map(|filter| &filter.expr))?;
        let after_lets: Vec<_>;
        (after_lets, join.conditions) = (filter.iter().flat_map(Expr::conjuncts).cloned())
            .partition(|condition| condition.uses(&|var| matches!(var, Var::Slot(_))));
        steps.extend((!after_lets.is_empty()).then_some(Step::Filter(after_lets)));
        self.choose_access(&mut join, &[])?;
        let update = (change.assignments.as_ref())
            .map(|assignments| self.update(assignments, target.document))
            .transpose()?;
        let reads_own_bucket = self.named_again.contains(&target.bucket);
        target.returning = self.returning(change.returning.as_ref())?;
        if target.returning.is_some() {
            target.row = steps.iter().flat_map(Step::defines).collect();
        }
        Ok(Change {
            target,
            join,
            steps,
            update,
            limit,
            offset,
            reads_own_bucket,
        })
    }

    pub(super) fn returning(&mut self, projection: Option<&Projection>) -> Result<Option<Expr>> {
        let variables = self.names.clone();
        projection
            .map(|projection| self.outputs(projection, &variables).map(output))
            .transpose()
    }

    /// Runs `bind` with bare names as fields of `term`.
    pub(super) fn within_term<T>(&mut self, term: Var, bind: impl FnOnce(&mut Self) -> T) -> T {
        let terms = std::mem::replace(&mut self.block.terms, vec![term]);
        let bound = bind(self);
        self.block.terms = terms;
        bound
    }
}
