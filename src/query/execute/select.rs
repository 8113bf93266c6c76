//! Running a query: from its rows to its results, and set operations.

use foldhash::HashMap;

use super::distinct::Distinct;
use super::group::Groups;
use super::join::Run;
use super::records::Record;
use super::sort::Sorter;
use super::{Flow, Machine, Next, Sink};
use crate::query::budget::table_entry;
use crate::query::plan::{Expr, Grouping, Query, Select, Sharer, Var};
use crate::query::syntax::ast::SetOp;
use crate::query::value::total_weight;
use crate::query::{Error, Result, Value};

impl<'p> Machine<'p> {
    /// Returns `Stop` only if `sink` did.
    pub fn query(&mut self, query: &Query, sink: Sink<'_, 'p>) -> Result<Flow> {
        let (how, all, [left, right]) = match query {
            Query::Select(select) => return self.select(select, sink),
            Query::Combined { how, all, sides } => (*how, *all, &**sides),
        };
        let (mut distinct, mut memory) = (Distinct::new(self), self.budget.account());
        let mut on_right = HashMap::<Value, usize>::default();
        if how != SetOp::Union {
            self.query(right, &mut |_, row| {
                let weight = table_entry::<(Value, usize)>() + row.weight();
                memory.budget().work_on(weight)?;
                memory.charge(weight)?;
                let count = on_right.entry(row).or_default();
                *count += 1;
                memory.release(if *count == 1 { 0 } else { weight });
                Ok(Flow::Go)
            })?;
        }
        let mut offer = |machine: &mut Machine<'p>, row: Value| {
            machine.budget.work_on(row.weight())?;
            // With ALL, each row on the right matches only one on the left.
            let count = on_right.get_mut(&row).filter(|count| **count > 0);
            let is_on_right = count.map(|count| *count -= usize::from(all)).is_some();
            let passes =
                is_on_right == (how == SetOp::Intersect) && (all || distinct.is_new(&row)?);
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

        Ok(flow)
    }

    fn select(&mut self, select: &Select, sink: Sink<'_, 'p>) -> Result<Flow> {
        let mut for_with = self.budget.account();
        for (slot, value) in &select.with {
            self.slots[*slot] = self.eval_held(value, &mut for_with)?;
        }
        let offset = self.count(select.offset.as_ref(), "OFFSET")?.unwrap_or(0);
        let end = self
            .count(select.limit.as_ref(), "LIMIT")?
            .map(|limit| offset.saturating_add(limit));
        let (mut position, mut flow) = (0, Flow::Go);
        let deliver = |machine: &mut Machine<'p>, _: &[Value], row| {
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
        if end != Some(offset) {
            self.results(select, end, deliver)?;
        }
        self.clear_all(select.with.iter().map(|(slot, _)| Var::Slot(*slot)));
        Ok(flow)
    }

    /// Passes `deliver` each result after its sort keys, in order. It must stop at `end` of them.
    pub(super) fn results(
        &mut self,
        select: &Select,
        end: Option<usize>,
        mut deliver: impl FnMut(&mut Self, &[Value], Value) -> Result<Flow>,
    ) -> Result<()> {
        let (mut distinct, mut run) = (Distinct::new(self), Run::new(&select.steps, end));
        let mut sorter = Sorter::new(&select.order, end.unwrap_or(usize::MAX), self.budget);
        let (mut keys, sorted_outside) = (Vec::new(), self.rows_sorted);
        let may_skip_keys = select.order.iter().all(|term| term.key.cannot_fail());
        loop {
            let choose = |sharer: Sharer| sharer.results(select, end);
            let flow = self.delegate(&mut run, choose, &mut |machine, record| {
                let Record::Result(keys, row) = record else {
                    unreachable!("each kind of work has its own records");
                };
                let mut held = machine.budget.account();
                held.charge(total_weight(&*keys) + row.weight())?;
                if !sorter.wants(&keys) || select.distinct && !distinct.admits(&keys, &row)? {
                    return Ok(Flow::Go);
                }
                if select.order.is_empty() {
                    return deliver(machine, &[], row);
                }
                drop(held);
                sorter.add(&keys, row).map(|()| Flow::Go)
            })?;
            if flow == Flow::Stop {
                return Ok(());
            }
            let flow = self.rows(select, &mut run, &mut |machine| {
                if may_skip_keys && sorter.is_beaten(|key| machine.peek(key)) {
                    machine.rows_sorted += 1;
                    return Ok(Flow::Go);
                }
                let mut held = machine.budget.account();
                if !select.order.is_empty() {
                    let order = select.order.iter().map(|term| &term.key);
                    machine.eval_into(&mut keys, order, &mut held)?;
                    machine.rows_sorted += 1;
                    if !sorter.wants(&keys) {
                        return Ok(Flow::Go);
                    }
                }
                let row = match select.is_outermost && !select.distinct {
                    true => machine.eval_result(&select.output, &mut held)?,
                    false => machine.eval_held(&select.output, &mut held)?,
                };
                if select.distinct && !distinct.admits(&keys, &row)? {
                    return Ok(Flow::Go);
                }
                if select.order.is_empty() {
                    return deliver(machine, &[], row);
                }
                drop(held);
                sorter.add(&keys, row).map(|()| Flow::Go)
            })?;
            if flow == Flow::Stop && select.order.is_empty() {
                return Ok(());
            }
            if !self.has_paused(&run) {
                break;
            }
        }
        if select.order.is_empty() {
            return distinct.finish(|_, row| deliver(self, &[], row));
        }
        distinct.finish(|keys, row| sorter.add(keys, row).map(|()| Flow::Go))?;
        self.rows_sorted = sorted_outside;
        sorter.finish(|(keys, row)| self.budget.work(1).and_then(|()| deliver(self, &keys, row)))
    }

    /// Calls `next` for each row or group that gets as far as having a result.
    pub(super) fn rows(
        &mut self,
        select: &Select,
        run: &mut Run<'_, 'p>,
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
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
        run: &mut Run<'_, 'p>,
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
        let last = Run::new(&select.final_steps, None);
        let mut finish = |machine: &mut Machine<'p>| machine.run_steps(&last, 0, next);
        match &select.grouping {
            Some(grouping) => self.group(run, grouping, &mut finish),
            None => self.run_steps(run, 0, &mut finish),
        }
    }

    /// Calls `next` for each group of the rows that `run` makes.
    fn group(
        &mut self,
        run: &mut Run<'_, 'p>,
        grouping: &Grouping,
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
        let mut groups = Groups::new(run.steps, grouping, self.budget);
        let steps = run.steps;
        loop {
            let choose = |sharer: Sharer| sharer.groups(steps, grouping);
            self.delegate(run, choose, &mut |_, record| {
                let Record::Group(partial) = record else {
                    unreachable!("each kind of work has its own records");
                };
                groups.merge(partial)?;
                groups.spill_if_full().map(|()| Flow::Go)
            })?;
            self.run_steps(run, 0, &mut |machine| {
                groups.add_row(machine)?;
                groups.spill_if_full().map(|()| Flow::Go)
            })?;
            if !self.has_paused(run) {
                return groups.finish(self, next);
            }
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
