//! Planning MERGE, as a join of its source to its target.

use super::{Access, Action, Binder, Effect, Expr, Merge, RowSource, Step, Var};
use crate::query::Result;
use crate::query::op::Op;
use crate::query::syntax::ast;

impl Binder<'_> {
    pub fn merge(&mut self, merge: &ast::Merge) -> Result<Merge> {
        let limit = self.optional(merge.limit.as_ref())?;
        let source = self.join(&merge.source, true)?;
        let key = match merge.is_lookup {
            true => Some((self.new_slot(), self.expr(&merge.on)?)),
            false => None,
        };
        let key_slot = key.as_ref().map(|(slot, _)| Var::Slot(*slot));
        let (mut target, mut join) = self.target(&merge.target)?;
        let (source_row, document) = (source.target, join.target);
        match key_slot.map(Expr::Var) {
            Some(key) => join.source = RowSource::Bucket(target.bucket, Access::Keys(key)),
            None => {
                join.conditions = (self.expr(&merge.on)?.conjuncts().into_iter().cloned()).collect()
            }
        }
        let on = join.conditions.clone();
        self.choose_way(
            &mut join,
            &[],
            &key_slot.into_iter().chain([source_row]).collect(),
        )?;

        let (lets, mut actions) = (self.lets(&merge.lets)?, Vec::new());
        for (action, condition) in &merge.actions {
            let bind_condition = |binder: &mut Self| binder.optional(condition.as_ref());
            let (effect, condition) = match action {
                ast::Action::Update(assignments) => {
                    let update = self.update(assignments, target.document)?;
                    (Effect::Update(update), bind_condition(self)?)
                }
                ast::Action::Delete => (Effect::Delete, bind_condition(self)?),
                ast::Action::Insert(parts) => {
                    let parts = self.within_term(source_row, |binder| binder.exprs(parts))?;
                    let row = key_slot.map(Expr::Var).into_iter().chain(parts).collect();
                    let condition = self.within_term(source_row, bind_condition)?;
                    (Effect::Insert(Expr::Apply(Op::Array, row)), condition)
                }
            };
            actions.push(Action { condition, effect });
        }
        target.returning = self.within_term(document, |binder| {
            binder.returning(merge.returning.as_ref())
        })?;
        target.row = key_slot.into_iter().chain([source_row]).collect();
        if target.returning.is_some() {
            target.row.extend(lets.iter().flat_map(Step::defines));
        }
        Ok(Merge {
            target,
            source,
            key,
            matching: Step::Join(join.into()),
            on,
            lets,
            actions,
            limit,
        })
    }
}
