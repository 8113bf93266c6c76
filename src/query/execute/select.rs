//! Running a query: from its rows to its results, and set operations.

use foldhash::{HashMap, HashSet};

use super::budget::Account;
use super::join::Run;
use super::read::Progress;
use super::sort::Sorter;
use super::{Flow, Machine, Next, Sink, each};
use crate::query::plan::{Expr, Query, Select};
use crate::query::syntax::ast::SetOp;
use crate::query::{Error, Result, Value};

/// The results that have been seen.
#[derive(Default)]
struct Distinct {
    seen: HashSet<Value>,
    account: Account,
}

impl Distinct {
    fn is_new(&mut self, machine: &mut Machine, row: &Value) -> Result<bool> {
        let is_new = self.seen.insert(row.clone());
        let weight = if is_new {
            size_of_val(row) + row.weight()
        } else {
            0
        };
        self.account
            .charge(&mut machine.budget, weight)
            .map(|()| is_new)
    }
}

impl<'p> Machine<'p> {
    /// Returns `Stop` only if `sink` did.
    pub fn query(&mut self, query: &Query, sink: Sink<'_, 'p>) -> Result<Flow> {
        let (how, all, [left, right]) = match query {
            Query::Select(select) => return self.select(select, sink),
            Query::Combined { how, all, sides } => (*how, *all, &**sides),
        };
        let (mut distinct, mut account) = (Distinct::default(), Account::default());
        let mut on_right = HashMap::<Value, usize>::default();
        if how != SetOp::Union {
            self.query(right, &mut |machine, row| {
                let weight = 2 * size_of_val(&row) + row.weight();
                let count = on_right.entry(row).or_default();
                *count += 1;
                account.charge(&mut machine.budget, if *count == 1 { weight } else { 0 })?;
                Ok(Flow::Go)
            })?;
        }
        let mut offer = |machine: &mut Machine<'p>, row: Value| {
            // With ALL, each row on the right answers for one on the left.
            let count = on_right.get_mut(&row).filter(|count| **count > 0);
            let is_on_right = count.map(|count| *count -= usize::from(all)).is_some();
            let passes = is_on_right == (how == SetOp::Intersect)
                && (all || distinct.is_new(machine, &row)?);
            if passes {
                sink(machine, row)
            } else {
                Ok(Flow::Go)
            }
        };
        let mut flow = self.query(left, &mut offer)?;
        if how == SetOp::Union && flow == Flow::Go {
            flow = self.query(right, &mut offer)?;
        }
        account.close(&mut self.budget);
        distinct.account.close(&mut self.budget);
        Ok(flow)
    }

    fn select(&mut self, select: &Select, sink: Sink<'_, 'p>) -> Result<Flow> {
        let mut distinct = Distinct::default();
        for (slot, value) in &select.with {
            self.slots[*slot] = self.eval(value)?;
            distinct
                .account
                .charge(&mut self.budget, self.slots[*slot].weight())?;
        }
        let offset = self.count(select.offset.as_ref(), "OFFSET")?.unwrap_or(0);
        let end = self
            .count(select.limit.as_ref(), "LIMIT")?
            .map(|limit| offset.saturating_add(limit));
        let (mut position, mut flow) = (0, Flow::Go);
        let mut deliver = |machine: &mut Machine<'p>, row| {
            position += 1;
            if position > offset {
                flow = sink(machine, row)?;
            }
            Ok(if end == Some(position) {
                Flow::Stop
            } else {
                flow
            })
        };
        let mut result = |machine: &mut Machine<'p>| -> Result<Option<Value>> {
            let row = machine.eval(&select.output)?;
            Ok((!select.distinct || distinct.is_new(machine, &row)?).then_some(row))
        };
        let run = Run::new(
            &select.steps,
            Progress {
                enough: end,
                ..Progress::default()
            },
        );
        if end == Some(offset) {
            // No row is wanted.
        } else if select.order.is_empty() {
            self.rows(select, &run, &mut |machine| {
                result(machine)?.map_or(Ok(Flow::Go), |row| deliver(machine, row))
            })?;
        } else {
            let (mut sorter, mut keys) = (
                Sorter::new(&select.order, end.unwrap_or(usize::MAX)),
                Vec::new(),
            );
            self.rows(select, &run, &mut |machine| {
                machine.eval_into(&mut keys, select.order.iter().map(|term| &term.key))?;
                run.progress.sorted.update(|sorted| sorted + 1);
                if sorter.wants(&keys)
                    && let Some(row) = result(machine)?
                {
                    sorter.add(keys.clone(), row, &mut machine.budget)?;
                }
                Ok(Flow::Go)
            })?;
            let (rows, mut account) = sorter.finish();
            each(rows, |row| {
                self.budget.work(1).and_then(|()| deliver(self, row))
            })?;
            account.close(&mut self.budget);
        }
        run.close(self);
        distinct.account.close(&mut self.budget);
        Ok(flow)
    }

    /// Calls `next` for each row or group that gets as far as having a result.
    fn rows(&mut self, select: &Select, run: &Run, next: Next<'_, 'p>) -> Result<Flow> {
        match &select.windowing {
            Some(windowing) => self.windows(
                windowing,
                |machine, next| machine.rows_before_windows(select, run, next),
                next,
            ),
            None => self.rows_before_windows(select, run, next),
        }
    }

    fn rows_before_windows(
        &mut self,
        select: &Select,
        run: &Run,
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
        let last = Run::new(&select.final_steps, Progress::default());
        let mut finish = |machine: &mut Machine<'p>| machine.run_steps(&last, 0, next);
        match &select.grouping {
            Some(grouping) => self.group(run, grouping, &mut finish),
            None => self.run_steps(run, 0, &mut finish),
        }
    }

    /// A LIMIT or OFFSET. A negative one is 0.
    pub(super) fn count(&mut self, expr: Option<&Expr>, clause: &str) -> Result<Option<usize>> {
        let count = |value| match value {
            Value::Int(count) => Ok(count.try_into().unwrap_or(0)),
            other => Err(Error::evaluation(format!(
                "{clause} must be a whole number, not {}",
                other.type_name()
            ))),
        };
        expr.map(|expr| self.eval(expr).and_then(count)).transpose()
    }
}
