//! Evaluating expressions.

use foldhash::HashSet;

use super::budget::Account;
use super::{Flow, Machine, Next, each};
use crate::query::op::{Op, children, descendants};
use crate::query::plan::{Binding, Expr, Part, Subquery, Var};
use crate::query::syntax::ast::LoopKind;
use crate::query::value::check_weight;
use crate::query::{Result, Value};

/// Below this, going through an array is as fast as a set.
const SET_FROM: usize = 16;
const SMALL_WEIGHT: usize = 256;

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
            let holds = match self.compare_in_place(condition) {
                Some(holds) => holds,
                None => self.eval(condition)?.is_truthy(),
            };
            if !holds {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The usual filter, between fields and constants, needs no copy of either.
    #[inline]
    fn compare_in_place(&self, condition: &Expr) -> Option<bool> {
        let Expr::Apply(op, operands) = condition else {
            return None;
        };
        let [a, b] = &operands[..] else { return None };
        let (a, b) = (self.in_place(a)?, self.in_place(b)?);
        // A long comparison has to be counted as work.
        if a.weight().min(b.weight()) > SMALL_WEIGHT {
            return None;
        }
        op.compare(a, b).map(|truth| truth.is_truthy())
    }

    #[inline]
    fn in_place<'a>(&'a self, expr: &'a Expr) -> Option<&'a Value> {
        match *expr {
            Expr::Constant(ref value) => Some(value),
            Expr::Var(Var::Of(document, Part::Field(field))) => {
                Some(&self.documents[document].fields[field])
            }
            _ => None,
        }
    }

    pub(super) fn eval_all(&mut self, exprs: &[Expr]) -> Result<Vec<Value>> {
        let mut values = Vec::with_capacity(exprs.len());
        self.eval_into(&mut values, exprs).map(|()| values)
    }

    /// Replaces `values`. Stops early if together they are too large.
    #[inline]
    pub(super) fn eval_into<'e>(
        &mut self,
        values: &mut Vec<Value>,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<()> {
        let (mut weight, mut account) = (0, Account::default());
        values.clear();
        for expr in exprs {
            let value = self.eval_and_hold(expr, &mut account)?;
            weight += value.weight();
            check_weight(weight)?;
            values.push(value);
        }
        account.close(&mut self.budget);
        Ok(())
    }

    /// For a value that is kept while other expressions are evaluated.
    #[inline]
    pub(super) fn eval_and_hold(&mut self, expr: &Expr, account: &mut Account) -> Result<Value> {
        let value = self.eval(expr)?;
        if makes_its_value(expr) {
            account.charge(&mut self.budget, value.weight())?;
        }
        Ok(value)
    }

    #[inline]
    fn eval_pair(&mut self, a: &Expr, b: &Expr) -> Result<[Value; 2]> {
        let mut account = Account::default();
        let pair = [self.eval_and_hold(a, &mut account)?, self.eval(b)?];
        account.close(&mut self.budget);
        Ok(pair)
    }

    fn compute(&mut self, expr: &Expr) -> Result<Value> {
        match expr {
            Expr::Apply(Op::And, operands) => self.connect(operands, false, Ord::min),
            Expr::Apply(Op::Or, operands) => self.connect(operands, true, Ord::max),
            Expr::Apply(Op::Case, operands) => self.case(None, operands),
            Expr::Apply(Op::CaseOf, operands) => {
                let mut account = Account::default();
                let subject = self.eval_and_hold(&operands[0], &mut account)?;
                let result = self.case(Some(subject), &operands[1..]);
                account.close(&mut self.budget);
                result
            }
            Expr::Apply(Op::In, operands) => {
                let sides = self.eval_pair(&operands[0], &operands[1])?;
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
                two = self.eval_pair(a, b)?;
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
        if let Value::Array(items) = &sides[1]
            && is_scalar
            && items.len() >= SET_FROM
        {
            let site = std::ptr::from_ref(site).addr();
            let known = self.sets.entry(site).or_default();
            if known.array.is(items) {
                if known.set.is_empty() {
                    known
                        .account
                        .charge(&mut self.budget, 2 * size_of_val(&items[..]))?;
                    known.set.extend(items.iter().cloned());
                }
                let unknown = [Value::Null, Value::Missing]
                    .into_iter()
                    .find(|unknown| known.set.contains(unknown));
                return Ok(if known.set.contains(&sides[0]) {
                    true.into()
                } else {
                    unknown.unwrap_or(false.into())
                });
            }
            known.account.close(&mut self.budget);
            (known.array, known.set) = (items.identity(), HashSet::default());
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
        exprs: &[Expr],
        next: Next<'_, 'p>,
    ) -> Result<Result<Flow, Value>> {
        let sources = self.eval_all(exprs)?;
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
        let mut account = Account::default();
        let made = exprs
            .iter()
            .zip(&sources)
            .filter(|(expr, _)| makes_its_value(expr));
        let held = columns.iter().map(|column| size_of_val(&column[..]));
        account.charge(
            &mut self.budget,
            held.chain(made.map(|(_, source)| source.weight())).sum(),
        )?;
        let turns = columns.iter().map(Vec::len).min().unwrap_or(0);
        let turn = |turn: usize| {
            for (binding, column) in bindings.iter().zip(&mut columns) {
                (self.locals[binding.level], self.locals[binding.level + 1]) =
                    std::mem::take(&mut column[turn]);
            }
            next(self)
        };
        let flow = each(0..turns, turn)?;
        account.close(&mut self.budget);
        Ok(Ok(flow))
    }
}

/// Otherwise it gives one that is held elsewhere, or a part of that, and takes no more memory.
fn makes_its_value(expr: &Expr) -> bool {
    match expr {
        Expr::Constant(_) | Expr::Var(_) => false,
        Expr::Subquery(subquery) => !subquery.free.is_empty(),
        Expr::Apply(Op::Member(_) | Op::Element, operands) => makes_its_value(&operands[0]),
        _ => true,
    }
}
