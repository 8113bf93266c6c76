//! Evaluating expressions.

use super::budget::Account;
use super::{Flow, Machine, Next, each};
use crate::query::op::{Op, children, descendants};
use crate::query::plan::{Binding, Expr, Subquery};
use crate::query::syntax::ast::LoopKind;
use crate::query::value::check_weight;
use crate::query::{Result, Value};

/// Below this, going through an array is as fast as a set.
const SET_FROM: usize = 16;

impl<'p> Machine<'p> {
    #[inline]
    pub fn eval(&mut self, expr: &Expr) -> Result<Value> {
        match expr {
            Expr::Constant(value) => Ok(value.clone()),
            Expr::Var(var) => Ok(self.get(*var)),
            other => self.compute(other),
        }
    }

    #[inline]
    pub(super) fn all_hold(&mut self, conditions: &[Expr]) -> Result<bool> {
        for condition in conditions {
            if !self.eval(condition)?.is_truthy() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Stops early if the values together are too large.
    pub(super) fn eval_all(&mut self, exprs: &[Expr]) -> Result<Vec<Value>> {
        let (mut values, mut weight) = (Vec::with_capacity(exprs.len()), 0);
        for expr in exprs {
            let value = self.eval(expr)?;
            weight += value.weight();
            check_weight(weight)?;
            values.push(value);
        }
        Ok(values)
    }

    fn compute(&mut self, expr: &Expr) -> Result<Value> {
        match expr {
            Expr::Apply(Op::And, operands) => self.connect(operands, false, Ord::min),
            Expr::Apply(Op::Or, operands) => self.connect(operands, true, Ord::max),
            Expr::Apply(Op::Case, operands) => self.case(None, operands),
            Expr::Apply(Op::CaseOf, operands) => {
                let subject = self.eval(&operands[0])?;
                self.case(Some(subject), &operands[1..])
            }
            Expr::Apply(Op::In, operands) => {
                let sides = [self.eval(&operands[0])?, self.eval(&operands[1])?];
                self.is_in(expr, sides)
            }
            // Taking a part costs the same however large the whole is.
            Expr::Apply(op @ (Op::Member(_) | Op::Element), operands) => {
                self.with_values(operands, |_, values| op.apply(values))
            }
            Expr::Apply(op, operands) => self.with_values(operands, |machine, values| {
                machine
                    .budget
                    .work_on(values.iter().map(Value::weight).sum())?;
                op.apply(values)
            }),
            Expr::Call(function, arguments) => self.with_values(arguments, |machine, values| {
                let result = function.call(values, &machine.moment)?;
                machine
                    .budget
                    .work_on(values.iter().chain([&result]).map(Value::weight).sum())?;
                Ok(result)
            }),
            Expr::Loop(kind, bindings, parts) => self.collection_loop(*kind, bindings, parts),
            Expr::Subquery(subquery) => self.subquery(subquery),
            Expr::Constant(_) | Expr::Var(_) => self.eval(expr),
        }
    }

    /// Allocates nothing for the usual one or two.
    #[inline]
    fn with_values(
        &mut self,
        exprs: &[Expr],
        apply: impl FnOnce(&mut Self, &[Value]) -> Result<Value>,
    ) -> Result<Value> {
        let (one, two, many);
        let values: &[Value] = match exprs {
            [a] => {
                one = [self.eval(a)?];
                &one
            }
            [a, b] => {
                two = [self.eval(a)?, self.eval(b)?];
                &two
            }
            _ => {
                many = self.eval_all(exprs)?;
                &many
            }
        };
        apply(self, values)
    }

    /// AND or OR: `decisive` settles it at once, and `prevailing` picks between two unknowns.
    fn connect(
        &mut self,
        operands: &[Expr],
        decisive: bool,
        prevailing: fn(Value, Value) -> Value,
    ) -> Result<Value> {
        let mut unknown = None;
        for operand in operands {
            match self.eval(operand)? {
                value if value.is_unknown() => {
                    unknown = unknown.into_iter().chain([value]).reduce(prevailing)
                }
                value if value.is_truthy() == decisive => return Ok(decisive.into()),
                _ => {}
            }
        }
        Ok(unknown.unwrap_or(Value::Bool(!decisive)))
    }

    fn case(&mut self, subject: Option<Value>, operands: &[Expr]) -> Result<Value> {
        let (branches, otherwise) = operands.as_chunks();
        for [test, result] in branches {
            let test = self.eval(test)?;
            if subject.as_ref().map_or(test.is_truthy(), |subject| {
                subject.equals(&test).is_truthy()
            }) {
                return self.eval(result);
            }
        }
        self.eval(&otherwise[0])
    }

    /// A long array that keeps coming back is made into a set.
    fn is_in(&mut self, site: &Expr, sides: [Value; 2]) -> Result<Value> {
        let is_scalar = !sides[0].is_unknown() && sides[0].depth() == 0;
        if let Some(items) = sides[1]
            .as_array()
            .filter(|items| is_scalar && items.len() >= SET_FROM)
        {
            let (last, set) = self
                .sets
                .entry(std::ptr::from_ref(site).addr())
                .or_default();
            if last
                .as_array()
                .is_some_and(|last| std::ptr::eq(last, items))
            {
                let set = set.get_or_insert_with(|| items.iter().cloned().collect());
                let unknown = [Value::Null, Value::Missing]
                    .into_iter()
                    .find(|unknown| set.contains(unknown));
                return Ok(if set.contains(&sides[0]) {
                    true.into()
                } else {
                    unknown.unwrap_or(false.into())
                });
            }
            (*last, *set) = (sides[1].clone(), None);
        }
        self.budget.work_on(sides[1].weight())?;
        Op::In.apply(&sides)
    }

    fn subquery(&mut self, subquery: &Subquery) -> Result<Value> {
        if let Some(rows) = &self.subqueries[subquery.number] {
            return Ok(rows.clone());
        }
        let (mut rows, mut account) = (Vec::new(), Account::default());
        self.query(&subquery.query, &mut |machine, row| {
            account.charge(&mut machine.budget, row.weight())?;
            rows.push(row);
            Ok(Flow::Go)
        })?;
        account.close(&mut self.budget);
        let rows = Value::from(rows).checked()?;
        if subquery.free.is_empty() {
            self.budget.keep(rows.weight())?;
            self.subqueries[subquery.number] = Some(rows.clone());
        }
        Ok(rows)
    }

    fn collection_loop(
        &mut self,
        kind: LoopKind,
        bindings: &[Binding],
        parts: &[Expr],
    ) -> Result<Value> {
        let (sources, rest) = parts.split_at(bindings.len());
        let (condition, outputs) = rest.split_first().expect("a condition");
        let (mut made, mut account, mut turns) = (Vec::new(), Account::default(), 0);
        let ended = self.for_each_binding(bindings, sources, &mut |machine| {
            turns += 1;
            let holds = machine.eval(condition)?.is_truthy();
            let is_settled = match kind {
                LoopKind::Any => holds,
                LoopKind::Every | LoopKind::AnyAndEvery => !holds,
                _ if !holds => false,
                _ => {
                    let values = machine.eval_all(outputs)?;
                    account.charge(&mut machine.budget, values.iter().map(Value::weight).sum())?;
                    if !values.iter().any(Value::is_missing) {
                        made.extend(values);
                    }
                    kind == LoopKind::First && !made.is_empty()
                }
            };
            Ok(if is_settled { Flow::Stop } else { Flow::Go })
        })?;
        account.close(&mut self.budget);
        match (kind, ended) {
            (_, Err(unknown)) => Ok(unknown),
            (LoopKind::Any, Ok(flow)) => Ok((flow == Flow::Stop).into()),
            (LoopKind::Every, Ok(flow)) => Ok((flow == Flow::Go).into()),
            (LoopKind::AnyAndEvery, Ok(flow)) => Ok((flow == Flow::Go && turns > 0).into()),
            (LoopKind::First, _) => Ok(made.pop().unwrap_or_default()),
            (LoopKind::Array, _) => Value::from(made).checked(),
            (LoopKind::Object, _) => Op::Object.apply(&made),
        }
    }

    /// Steps through the sources side by side, as far as the shortest goes. The inner `Err` is the
    /// MISSING or NULL that results if one of them cannot be stepped through.
    pub(super) fn for_each_binding(
        &mut self,
        bindings: &[Binding],
        sources: &[Expr],
        next: Next<'_, 'p>,
    ) -> Result<Result<Flow, Value>> {
        let sources = self.eval_all(sources)?;
        if sources.iter().any(Value::is_missing) {
            return Ok(Err(Value::Missing));
        }
        let mut columns = Vec::new();
        for (binding, source) in bindings.iter().zip(&sources) {
            columns.push(match source {
                Value::Array(_) | Value::Object(_) if binding.descends => descendants(source),
                Value::Object(_) if binding.has_position => children(source),
                Value::Array(_) => children(source),
                _ => return Ok(Err(Value::Null)),
            });
        }
        self.budget.work(columns.iter().map(Vec::len).sum())?;
        let turns = columns.iter().map(Vec::len).min().unwrap_or(0);
        let turn = |turn: usize| {
            for (binding, column) in bindings.iter().zip(&mut columns) {
                (self.locals[binding.level], self.locals[binding.level + 1]) =
                    std::mem::take(&mut column[turn]);
            }
            next(self)
        };
        each(0..turns, turn).map(Ok)
    }
}
