//! Planning ORDER BY: what its names and positions stand for.

use super::select::Output;
use super::{Binder, Expr, Join, Part, RowSource, Select, SortKey, Step, Var};
use crate::query::op::Op;
use crate::query::syntax::ast::{self, Body, Kind, Projection, SetOp, Term};
use crate::query::value::Text;
use crate::query::{Error, Result, Value};

impl Binder<'_> {
    /// Orders the rows of another query, by their fields.
    pub(super) fn over_rows(&mut self, body: &Body, order: &[ast::SortTerm]) -> Result<Select> {
        let (source, row) = (
            RowSource::Rows(self.body(body)?),
            Var::Slot(self.new_slot()),
        );
        self.block.terms.push(row);
        self.names
            .extend(raw_name(body).map(|name| (name.clone(), row)));
        if order
            .iter()
            .any(|term| matches!(term.key.expr.kind, Kind::Literal(Value::Int(_))))
        {
            return Err(Error::semantic(
                "ORDER BY a position is not supported after a set operation",
            ));
        }
        let order = self.sort_keys(order, &[])?;
        for term in &order {
            self.check_are_results(&term.key, false, row, body)?;
        }
        let join = Join::over(source, row);
        Ok(Select {
            order,
            ..Select::of(vec![Step::Join(Box::new(join))], Expr::Var(row))
        })
    }

    /// ORDER BY sees the results' aliases. A result that it uses is computed in `final_steps`,
    /// and the others only for rows that are kept.
    pub(super) fn order(
        &mut self,
        terms: &[ast::SortTerm],
        outputs: &mut [Output],
        final_steps: &mut Vec<Step>,
    ) -> Result<Vec<SortKey>> {
        let first_alias = self.names.len();
        let mut slots = Vec::new();
        for output in outputs.iter() {
            let slot = self.new_slot();
            let alias = match output {
                Output::Raw(_, alias) => alias.clone(),
                // An implied name counts only where it would otherwise be ambiguous, or is of
                // `META().event`, whose hour is not to be taken for a field that no document has.
                Output::Named {
                    name,
                    value,
                    is_explicit,
                } if *is_explicit
                    || matches!(value, Expr::Var(Var::Of(_, Part::Event(_))))
                    || self.block.terms.len() != 1 && self.variable(name).is_none() =>
                {
                    Some(name.clone())
                }
                _ => None,
            };
            self.names
                .extend(alias.map(|alias| (alias, Var::Slot(slot))));
            slots.push(slot);
        }
        self.block.aliases = first_alias..self.names.len();
        for term in terms {
            if let Kind::Literal(Value::Int(position)) = term.key.expr.kind
                && result_at(&slots, position).is_none()
            {
                let message = format!("ORDER BY {position}: no result has that position");
                return Err(Error::semantic(message));
            }
        }
        let mut keys = self.sort_keys(terms, &slots)?;
        for (output, slot) in outputs.iter_mut().zip(slots) {
            self.budget.check_clock()?;
            let (Output::Named { value, .. } | Output::Raw(value, _) | Output::Members(value)) =
                output;
            let var = Var::Slot(slot);
            // An alias is replaced by its expression, so that the key can be matched with an index.
            if let Some(key) = keys.iter_mut().find(|key| key.key == Expr::Var(var))
                && !value.is_volatile()
            {
                key.key = value.clone();
            }
            if keys.iter().any(|key| key.key.uses(&|used| used == var)) {
                final_steps.push(Step::Let(slot, std::mem::replace(value, Expr::Var(var))));
            }
        }
        Ok(keys)
    }

    /// A number is the position of a result, if `slots` has one there.
    pub(super) fn sort_keys(
        &mut self,
        terms: &[ast::SortTerm],
        slots: &[usize],
    ) -> Result<Vec<SortKey>> {
        self.layout.sort_keys += terms.len();
        let bind = |term: &ast::SortTerm| {
            self.charge_nodes(1)?;
            let result = match term.key.expr.kind {
                Kind::Literal(Value::Int(position)) => result_at(slots, position),
                _ => None,
            };
            let key = result.map_or_else(
                || self.expr(&term.key.expr),
                |slot| Ok(Expr::Var(Var::Slot(slot))),
            )?;
            Ok(SortKey {
                key,
                direction: term.direction,
                text: term.key.text.clone(),
            })
        };
        terms.iter().map(bind).collect()
    }

    /// A sort key over a field that no `row` of `body` can have would leave the rows unsorted.
    fn check_are_results(
        &self,
        key: &Expr,
        is_qualifier: bool,
        row: Var,
        body: &Body,
    ) -> Result<()> {
        self.budget.check_clock()?;
        match key {
            Expr::Apply(Op::Member(name), of)
                if of[0] == Expr::Var(row) && !may_have(body, name, is_qualifier) =>
            {
                Err(Error::semantic(format!(
                    "here ORDER BY sees only the names of the results, and {name} is not one"
                )))
            }
            _ => {
                let takes_member = matches!(key, Expr::Apply(Op::Member(_), _));
                (key.operands().iter())
                    .try_for_each(|part| self.check_are_results(part, takes_member, row, body))
            }
        }
    }
}

fn result_at(slots: &[usize], position: i64) -> Option<usize> {
    slots
        .get(usize::try_from(position).ok()?.checked_sub(1)?)
        .copied()
}

/// Before a dot, the name of a FROM term is taken to mean that term rather than a field.
fn may_have(body: &Body, name: &Text, is_qualifier: bool) -> bool {
    let select = match body {
        Body::Combined { how, sides, .. } => {
            let giving_rows = if *how == SetOp::Union {
                &sides[..]
            } else {
                &sides[..1]
            };
            return giving_rows
                .iter()
                .any(|side| may_have(side, name, is_qualifier));
        }
        Body::Nested(query) => return may_have(&query.body, name, is_qualifier),
        Body::Select(select) => select,
    };
    let is_called = |value: &ast::Expr, alias: &Option<Text>| {
        (alias.as_ref().or(value.implied_name())).map_or(name.starts_with('$'), |own| own == name)
    };
    let is_source = (select.from.iter()).any(|term| is_called(&term.source.expr, &term.alias));
    match &select.projection {
        Projection::Raw(..) => !(is_source && is_qualifier),
        Projection::Terms(terms) => terms.iter().any(|term| match term {
            Term::Star => is_source || select.lets.iter().any(|(own, _)| own == name),
            Term::MembersOf(_) => !(is_source && is_qualifier),
            Term::Value(value, alias) => is_called(value, alias),
        }),
    }
}

/// What the first SELECT calls its result, if that is RAW.
fn raw_name(body: &Body) -> Option<&Text> {
    match body {
        Body::Combined { sides, .. } => raw_name(&sides[0]),
        Body::Nested(query) => raw_name(&query.body),
        Body::Select(select) => match &select.projection {
            Projection::Raw(value, alias) => alias.as_ref().or(value.implied_name()),
            Projection::Terms(_) => None,
        },
    }
}
