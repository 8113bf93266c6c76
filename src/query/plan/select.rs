//! Planning a query: its results, groups and set operations.

use std::collections::HashSet;

use super::{
    AggregateCall, Binder, EventPart, Expr, Grouping, Part, Query, Select, Step, Var, WindowCall,
    Windowing,
};
use crate::query::aggregate::Aggregate;
use crate::query::op::Op;
use crate::query::syntax::ast::{self, Body, Projection, Term};
use crate::query::value::Text;
use crate::query::{Budget, Code, Error, Result};

/// A projection's term, bound.
pub(super) enum Output {
    Raw(Expr, Option<Text>),
    Named {
        name: Text,
        value: Expr,
        is_explicit: bool,
    },
    Members(Expr),
}

impl Binder<'_> {
    pub fn query(&mut self, query: &ast::Query) -> Result<Query> {
        self.in_block(|binder| {
            let with = query
                .with
                .iter()
                .map(|named| binder.common_table(named))
                .collect::<Result<Vec<_>>>()?;
            let limit = binder.optional(query.limit.as_ref())?;
            let offset = binder.optional(query.offset.as_ref())?;
            let select = match &query.body {
                Body::Select(select) => binder.select(select, &query.order, limit.is_some())?,
                body => binder.over_rows(body, &query.order)?,
            };
            Ok(Query::Select(Box::new(Select {
                with,
                limit,
                offset,
                ..select
            })))
        })
    }

    fn common_table(&mut self, named: &(Text, ast::Expr)) -> Result<(usize, Expr)> {
        let (slot, value) = self.define(named)?;
        if !value.is_volatile() && !value.uses(&|var| !self.is_fixed(var)) {
            self.fixed.insert(slot);
        }
        Ok((slot, value))
    }

    pub(super) fn body(&mut self, body: &Body) -> Result<Query> {
        Ok(match body {
            Body::Select(select) => Query::Select(Box::new(
                self.in_block(|binder| binder.select(select, &[], false))?,
            )),
            Body::Nested(query) => self.query(query)?,
            Body::Combined { how, all, sides } => Query::Combined {
                how: *how,
                all: *all,
                sides: Box::new([self.body(&sides[0])?, self.body(&sides[1])?]),
            },
        })
    }

    pub(super) fn select(
        &mut self,
        select: &ast::Select,
        order: &[ast::SortTerm],
        is_limited: bool,
    ) -> Result<Select> {
        let (first_name, mut steps) = (self.names.len(), Vec::new());
        for (number, term) in select.from.iter().enumerate() {
            steps.push(Step::Join(Box::new(self.join(term, number == 0)?)));
        }
        steps.extend(self.lets(&select.lets)?);
        let variables = self.names[first_name..].to_vec();
        self.filter(&mut steps, select.filter.as_ref())?;
        let keys = select
            .group
            .iter()
            .map(|(key, _)| self.expr(key))
            .collect::<Result<Vec<_>>>()?;

        let members = (select.group_as.as_ref())
            .map(|name| self.group_as(name, &variables[..select.from.len()]))
            .transpose()?;
        let members_slot = members.as_ref().map(|call| Var::Slot(call.slot));
        self.block.aggregates = Some(Vec::from_iter(members));
        let mut final_steps = Vec::new();
        for (key, (_, alias)) in keys.iter().zip(&select.group) {
            final_steps.extend(
                alias
                    .as_ref()
                    .map(|alias| Step::Let(self.name_a_slot(alias), key.clone())),
            );
        }
        final_steps.extend(self.lets(&select.letting)?);
        let having = self.optional(select.having.as_ref().map(|having| &having.expr))?;
        final_steps.extend(having.map(|having| Step::Filter(vec![having])));
        for (name, window) in &select.windows {
            self.charge_nodes(1)?;
            let window = self.window(window)?;
            self.block.windows.push((name.clone(), window));
        }
        self.block.window_calls = Some(Vec::new());
        let (mut outputs, mut for_order) =
            (self.outputs(&select.projection, &variables)?, Vec::new());
        let order = self.order(order, &mut outputs, &mut for_order)?;
        let output = output(outputs);
        let aggregates = self.block.aggregates.take().unwrap_or_default();
        let uses_members = |part: &Expr| part.uses(&|var| Some(var) == members_slot);
        if (aggregates.iter()).any(|it| it.filter.iter().chain([&it.argument]).any(uses_members)) {
            return Err(Error::semantic(
                "an aggregate cannot take the array of GROUP AS; use a subquery over it",
            ));
        }

        let calls = self.block.window_calls.take().unwrap_or_default();
        let windowing = if calls.is_empty() {
            final_steps.extend(for_order);
            None
        } else {
            let defined = steps.iter().chain(&final_steps).flat_map(Step::defines);
            let row = defined
                .chain(aggregates.iter().map(|call| Var::Slot(call.slot)))
                .collect();
            Some(Windowing {
                row,
                calls,
                steps: for_order,
            })
        };

        let is_grouped = !keys.is_empty() || !aggregates.is_empty() || select.having.is_some();
        let can_stop_early = is_limited && !is_grouped && !select.distinct && windowing.is_none();
        self.choose_ways(&mut steps, if can_stop_early { &order } else { &[] })?;
        let row = steps.iter().flat_map(Step::defines).collect();
        let select = Select {
            grouping: is_grouped.then_some(Grouping {
                keys,
                aggregates,
                row,
            }),
            distinct: select.distinct,
            final_steps,
            windowing,
            order,
            ..Select::of(steps, output)
        };
        select.check_grouped(self.budget).map(|()| select)
    }

    /// GROUP AS is ARRAY_AGG of an object that holds each FROM term under its alias.
    fn group_as(&mut self, name: &Text, terms: &[(Text, Var)]) -> Result<AggregateCall> {
        self.check_unused(name)?;
        Ok(AggregateCall {
            argument: self.object_of(terms)?,
            slot: self.name_a_slot(name),
            aggregate: Aggregate::Array,
            distinct: false,
            filter: None,
        })
    }

    fn object_of(&mut self, variables: &[(Text, Var)]) -> Result<Expr> {
        self.charge_nodes(2 * variables.len())?;
        let pair =
            |(name, var): &(Text, Var)| [Expr::Constant(name.clone().into()), self.read(*var)];
        Ok(Expr::Apply(
            Op::Object,
            variables.iter().flat_map(pair).collect(),
        ))
    }

    pub(super) fn lets(&mut self, definitions: &[(Text, ast::Expr)]) -> Result<Vec<Step>> {
        let define = |named| {
            self.define(named)
                .map(|(slot, value)| Step::Let(slot, value))
        };
        definitions.iter().map(define).collect()
    }

    /// `variables` are what `*` stands for.
    pub(super) fn outputs(
        &mut self,
        projection: &Projection,
        variables: &[(Text, Var)],
    ) -> Result<Vec<Output>> {
        let terms = match projection {
            Projection::Raw(value, alias) => {
                return Ok(vec![Output::Raw(self.expr(value)?, alias.clone())]);
            }
            Projection::Terms(terms) => terms,
        };
        let (mut outputs, mut taken) = (Vec::new(), HashSet::new());
        for (term, name) in terms.iter().zip(ast::result_names(terms)) {
            outputs.push(match term {
                Term::Star => Output::Members(self.object_of(variables)?),
                Term::MembersOf(object) => Output::Members(self.expr(object)?),
                Term::Value(value, alias) => {
                    let name = name.expect("a value has one");
                    if !taken.insert(name.clone()) {
                        return Err(Error::new(
                            Code::Syntax,
                            format!("Duplicate result alias {name}"),
                        ));
                    }
                    Output::Named {
                        name,
                        value: self.expr(value)?,
                        is_explicit: alias.is_some(),
                    }
                }
            });
        }
        Ok(outputs)
    }
}

pub(super) fn output(outputs: Vec<Output>) -> Expr {
    let (mut parts, mut pairs) = (Vec::new(), Vec::new());
    for output in outputs {
        match output {
            Output::Raw(value, _) => return value,
            Output::Named { name, value, .. } => pairs.extend([Expr::Constant(name.into()), value]),
            Output::Members(object) => parts.push(object),
        }
    }
    let named = Expr::apply(Op::Object, pairs);
    if parts.is_empty() {
        return named;
    }
    parts.push(named);
    Expr::apply(Op::Merge, parts)
}

impl Select {
    pub(super) fn of(steps: Vec<Step>, output: Expr) -> Select {
        Select {
            with: Vec::new(),
            steps,
            grouping: None,
            final_steps: Vec::new(),
            windowing: None,
            output,
            distinct: false,
            is_outermost: false,
            order: Vec::new(),
            offset: None,
            limit: None,
        }
    }

    /// What is computed for a group must be the same for all of its rows.
    fn check_grouped(&self, budget: &Budget) -> Result<()> {
        let Some(grouping) = &self.grouping else {
            return Ok(());
        };
        let mut steady = grouping.keys.clone();
        for step in &self.steps {
            if let Step::Let(slot, value) = step {
                let var = Expr::Var(Var::Slot(*slot));
                if steady.contains(&var) {
                    steady.push(value.clone());
                } else if !value.is_volatile() && is_steady(value, &steady, &grouping.row, budget)?
                {
                    steady.push(var);
                }
            }
        }
        let after_windows = self.windowing.iter().flat_map(|windowing| &windowing.steps);
        let calls = self.windowing.iter().flat_map(|windowing| &windowing.calls);
        let in_steps = self
            .final_steps
            .iter()
            .chain(after_windows)
            .flat_map(|step| match step {
                Step::Let(_, value) => std::slice::from_ref(value),
                Step::Filter(conditions) => conditions,
                Step::Join(_) => &[],
            });
        let all = in_steps
            .chain(calls.flat_map(WindowCall::exprs))
            .chain([&self.output])
            .chain(self.order.iter().map(|key| &key.key));
        if are_steady(all, &steady, &grouping.row, budget)? {
            return Ok(());
        }
        Err(not_grouped())
    }
}

pub(super) fn not_grouped() -> Error {
    let message =
        "with GROUP BY or an aggregate, each result must depend only on group keys or aggregates";
    Error::new(Code::NotGrouped, message)
}

/// Whether `expr` has one value in a group, given that each of `steady` has.
fn is_steady(expr: &Expr, steady: &[Expr], row: &[Var], budget: &Budget) -> Result<bool> {
    budget.work(steady.len() + row.len())?;
    let is_steady_var = |var: Var| {
        let is_listed = |var| steady.contains(&Expr::Var(var));
        !row.contains(&var.whole())
            || is_listed(var)
            || matches!(var, Var::Of(_, Part::Field(_))) && is_listed(var.whole())
            || matches!(var, Var::Of(document, Part::Event(_))
                if [Part::Event(EventPart::Whole), Part::Meta].iter().any(|&it| is_listed(Var::Of(document, it))))
    };
    match expr {
        _ if steady.contains(expr) => Ok(true),
        Expr::Var(_) | Expr::Subquery(_) => Ok(!expr.uses(&|var| !is_steady_var(var))),
        other => are_steady(other.operands(), steady, row, budget),
    }
}

fn are_steady<'e>(
    exprs: impl IntoIterator<Item = &'e Expr>,
    steady: &[Expr],
    row: &[Var],
    budget: &Budget,
) -> Result<bool> {
    for expr in exprs {
        if !is_steady(expr, steady, row, budget)? {
            return Ok(false);
        }
    }
    Ok(true)
}
