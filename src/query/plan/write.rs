//! Planning INSERT, UPSERT, UPDATE and DELETE.

use super::select::output;
use super::{
    Assignment, Binder, Change, Expr, Insert, Join, Part, Query, RowSource, Select, Step, Var,
};
use crate::query::op::Op;
use crate::query::syntax::ast::{self, Projection};
use crate::query::value::Text;
use crate::query::{Error, Result};

impl Binder<'_> {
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
        let alias = insert
            .alias
            .as_ref()
            .or(insert.into.path.last())
            .expect("a name");
        let document = self.new_document();
        self.add_term(alias, Var::Of(document, Part::Whole));
        let bucket = self.bucket(&insert.into)?;
        Ok(Insert {
            bucket,
            reads_own_bucket: self.named_again.contains(&bucket),
            overwrites: insert.overwrites,
            preserves_expiry: insert.overwrites && self.request.preserves_expiry,
            rows,
            document,
            returning: self.returning(insert.returning.as_ref())?,
        })
    }

    /// `parts` make a key, and perhaps a value and options, from the fields of each result.
    fn rows_to_insert(&mut self, query: &ast::Query, parts: &[ast::Expr]) -> Result<Query> {
        self.in_block(|binder| {
            let (source, row) = (
                RowSource::Rows(binder.query(query)?),
                Var::Slot(binder.new_slot()),
            );
            binder.block.terms.push(row);
            let mut parts = binder.exprs(parts)?;
            parts.extend((parts.len() == 1).then_some(Expr::Var(row)));
            let join = Step::Join(Box::new(Join::over(source, row)));
            Ok(Query::Select(Box::new(Select::of(
                vec![join],
                Expr::apply(Op::Array, parts),
            ))))
        })
    }

    pub fn change(&mut self, change: &ast::Change) -> Result<Change> {
        let limit = self.optional(change.limit.as_ref())?;
        let mut join = self.join(&change.target, true)?;
        let (RowSource::Bucket(bucket, _), Var::Of(document, _)) = (&join.source, join.target)
        else {
            return Err(Error::semantic("only a bucket can be changed"));
        };
        let bucket = *bucket;
        let filter = self.optional(change.filter.as_ref().map(|filter| &filter.expr))?;
        join.conditions = filter.iter().flat_map(Expr::conjuncts).cloned().collect();
        self.choose_access(&mut join, &[])?;

        let expiry = Expr::apply(
            Op::Member("expiration".into()),
            [Expr::Var(Var::Of(document, Part::Meta))],
        );
        let (mut assignments, mut expiration) = (Vec::new(), None);
        for assignment in change.assignments.iter().flatten() {
            if assignment.loops.is_empty() && self.expr(&assignment.path)? == expiry {
                expiration = Some(self.expr(&assignment.value)?);
            } else {
                assignments.push(self.assignment(assignment, document)?);
            }
        }
        Ok(Change {
            bucket,
            document,
            join,
            assignments: change.assignments.is_some().then_some(assignments),
            expiration,
            limit,
            reads_own_bucket: self.named_again.contains(&bucket),
            returning: self.returning(change.returning.as_ref())?,
        })
    }

    fn assignment(&mut self, assignment: &ast::Assignment, document: usize) -> Result<Assignment> {
        let (names, level, mut loops) = (self.names.len(), self.level, Vec::new());
        for bindings in &assignment.loops {
            let sources = bindings
                .iter()
                .map(|(_, source)| self.expr(source))
                .collect::<Result<Vec<_>>>()?;
            loops.push((
                bindings
                    .iter()
                    .map(|(variable, _)| self.enter_loop(variable))
                    .collect(),
                sources,
            ));
        }
        let mut bound = Assignment {
            loops,
            condition: self.optional(assignment.condition.as_ref())?,
            path: Vec::new(),
            value: self.expr(&assignment.value)?,
        };
        let target = self.expr(&assignment.path)?;
        bound.path = self
            .path(&target, &bound, document)
            .filter(|path| !path.is_empty())
            .ok_or_else(|| {
                Error::semantic(
                    "SET and UNSET take a path in the document, or in a variable of FOR ... IN",
                )
            })?;
        self.charge_nodes(bound.path.len())?;
        self.names.truncate(names);
        self.level = level;
        Ok(bound)
    }

    /// The names and positions that lead from the top of the document to `target`.
    fn path<'e>(
        &self,
        mut target: &'e Expr,
        assignment: &'e Assignment,
        document: usize,
    ) -> Option<Vec<Expr>> {
        let name = |name: &Text| Expr::Constant(name.clone().into());
        let mut path = Vec::new();
        loop {
            let (parent, last) = match target {
                Expr::Var(Var::Of(of, Part::Whole)) if *of == document => break,
                Expr::Var(Var::Of(of, Part::Field(field))) if *of == document => {
                    path.push(name(&self.layout.documents[document][*field]));
                    break;
                }
                Expr::Var(Var::Local(local)) => {
                    let mut bindings = (assignment.loops.iter())
                        .flat_map(|(bindings, sources)| bindings.iter().zip(sources));
                    let (binding, source) =
                        bindings.find(|(b, _)| b.level + 1 == *local && !b.descends)?;
                    (source, Expr::Var(Var::Local(binding.level)))
                }
                Expr::Apply(Op::Member(member), operands) => (&operands[0], name(member)),
                Expr::Apply(Op::Element | Op::MemberNamed, operands) => {
                    (&operands[0], operands[1].clone())
                }
                _ => return None,
            };
            path.push(last);
            target = parent;
        }
        path.reverse();
        Some(path)
    }

    fn returning(&mut self, projection: Option<&Projection>) -> Result<Option<Expr>> {
        let variables = self.names.clone();
        projection
            .map(|projection| self.outputs(projection, &variables).map(output))
            .transpose()
    }
}
