//! Planning SET and UNSET.

use super::{Assignment, Binder, Expr, Part, PathStep, Update, Var};
use crate::query::op::Op;
use crate::query::syntax::ast;
use crate::query::value::Text;
use crate::query::{Error, Result};

impl Binder<'_> {
    pub(super) fn update(
        &mut self,
        assignments: &[ast::Assignment],
        document: usize,
    ) -> Result<Update> {
        let expiry = Expr::apply(
            Op::Member("expiration".into()),
            [Expr::Var(Var::Of(document, Part::Meta))],
        );
        let mut update = Update {
            assignments: Vec::new(),
            expiration: None,
        };
        for assignment in assignments {
            if assignment.loops.is_empty() && self.assigned(assignment, document)? == expiry {
                update.expiration = Some(self.expr(&assignment.value)?);
            } else {
                (update.assignments).push(self.assignment(assignment, document)?);
            }
        }
        Ok(update)
    }

    /// What is assigned to. Only one document can be, so a bare name is its field even in MERGE.
    fn assigned(&mut self, assignment: &ast::Assignment, document: usize) -> Result<Expr> {
        self.within_term(Var::Of(document, Part::Whole), |binder| {
            binder.expr(&assignment.path)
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
        let target = self.assigned(assignment, document)?;
        bound.path = self.path(&target, &bound, document)?;
        self.charge_nodes(bound.path.len())?;
        self.names.truncate(names);
        self.level = level;
        Ok(bound)
    }

    /// The steps that lead from the top of the document to `target`.
    fn path<'e>(
        &self,
        mut target: &'e Expr,
        assignment: &'e Assignment,
        document: usize,
    ) -> Result<Vec<PathStep>> {
        use PathStep::*;
        let name = |name: &Text| Expr::Constant(name.clone().into());
        let elsewhere = || {
            Error::semantic("SET and UNSET take a path in the document, or in a variable of FOR")
        };
        let mut path = Vec::new();
        loop {
            let (parent, last) = match target {
                Expr::Var(Var::Of(of, Part::Whole)) if *of == document => break,
                Expr::Var(Var::Of(of, Part::Field(field))) if *of == document => {
                    path.push(Exact(name(&self.layout.documents[document][*field])));
                    break;
                }
                Expr::Var(Var::Of(of, _)) if *of == document => {
                    return Err(Error::semantic("of META(), only expiration can be set"));
                }
                Expr::Var(Var::Local(local)) => {
                    let mut bindings = (assignment.loops.iter())
                        .flat_map(|(bindings, sources)| bindings.iter().zip(sources));
                    let found = bindings.find(|(binding, _)| binding.level + 1 == *local);
                    let (binding, source) = found.ok_or_else(elsewhere)?;
                    match binding.descends {
                        true => (source, Descent(binding.level)),
                        false => (source, Exact(Expr::Var(Var::Local(binding.level)))),
                    }
                }
                Expr::Apply(op, operands) => {
                    let last = match op {
                        Op::Member(member) => Exact(name(member)),
                        Op::MemberIgnoringCase(member) => IgnoringCase(name(member)),
                        Op::Element | Op::MemberNamed => Exact(operands[1].clone()),
                        Op::MemberNamedIgnoringCase => IgnoringCase(operands[1].clone()),
                        _ => return Err(elsewhere()),
                    };
                    (&operands[0], last)
                }
                _ => return Err(elsewhere()),
            };
            path.push(last);
            target = parent;
        }
        path.reverse();
        Ok(path)
    }
}
