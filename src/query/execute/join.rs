//! Running the steps that make rows: FROM terms, LET and conditions.

use std::cell::{OnceCell, RefCell};

use foldhash::HashMap;

use super::budget::Account;
use super::read::{Progress, Reading};
use super::{Flow, Machine, Next, Saved, each};
use crate::query::plan::{Access, Hash, Join, RowSource, Step, Var};
use crate::query::{Result, Value};

type Table = HashMap<Vec<Value>, Vec<Saved>>;

/// One run of a list of steps.
pub struct Run<'a> {
    steps: &'a [Step],
    pub progress: Progress,
    /// For each step that is a hash join, once a row has reached it.
    tables: Vec<OnceCell<Table>>,
    account: RefCell<Account>,
}

impl<'a> Run<'a> {
    pub fn new(steps: &'a [Step], progress: Progress) -> Run<'a> {
        let tables = steps.iter().map(|_| OnceCell::new()).collect();
        Run {
            steps,
            progress,
            tables,
            account: RefCell::default(),
        }
    }

    pub fn close(self, machine: &mut Machine) {
        self.account.into_inner().close(&mut machine.budget);
    }
}

impl<'p> Machine<'p> {
    /// Runs the steps from `first` on, calling `next` for each row that comes out.
    #[inline]
    pub(super) fn run_steps(
        &mut self,
        run: &Run,
        first: usize,
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
        match run.steps.get(first) {
            None => next(self),
            Some(step) => self.run_step(run, step, first, next),
        }
    }

    fn run_step(
        &mut self,
        run: &Run,
        step: &Step,
        number: usize,
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
        match step {
            Step::Let(slot, value) => {
                self.slots[*slot] = self.eval(value)?;
                let mut account = Account::default();
                account.charge(&mut self.budget, self.slots[*slot].weight())?;
                let flow = self.run_steps(run, number + 1, next)?;
                account.close(&mut self.budget);
                Ok(flow)
            }
            Step::Filter(conditions) if self.all_hold(conditions)? => {
                self.run_steps(run, number + 1, next)
            }
            Step::Filter(_) => Ok(Flow::Go),
            Step::Join(join) => self.join(run, number, join, &mut |machine| {
                machine.run_steps(run, number + 1, next)
            }),
        }
    }

    fn join(&mut self, run: &Run, number: usize, join: &Join, next: Next<'_, 'p>) -> Result<Flow> {
        let (mut has_matched, mut nested, mut account) = (false, Vec::new(), Account::default());
        let mut on_row = |machine: &mut Machine<'p>| {
            if !machine.all_hold(&join.conditions)? {
                return Ok(Flow::Go);
            }
            has_matched = true;
            if join.nest.is_none() {
                return next(machine);
            }
            nested.push(machine.get(join.target));
            account.charge(&mut machine.budget, nested[nested.len() - 1].weight())?;
            Ok(Flow::Go)
        };
        let flow = match &join.hash {
            None => self.source(join, &run.progress, &mut on_row)?,
            Some(hash) => {
                let table = match run.tables[number].get() {
                    Some(table) => table,
                    None => {
                        let table = self.build(join, hash, &mut run.account.borrow_mut())?;
                        run.tables[number].get_or_init(|| table)
                    }
                };
                each(
                    table
                        .get(&self.eval_all(&hash.probe)?)
                        .into_iter()
                        .flatten(),
                    |row| {
                        self.budget.work(1)?;
                        self.restore(join.target, row);
                        on_row(self)
                    },
                )?
            }
        };
        let flow = match join.nest {
            Some(slot) if has_matched || join.is_outer => {
                let has_no_keys = match &join.source {
                    RowSource::Bucket(_, Access::Keys(keys)) => self.eval(keys)?.is_missing(),
                    _ => false,
                };
                self.slots[slot] = if has_no_keys {
                    Value::Missing
                } else {
                    Value::from(nested).checked()?
                };
                next(self)?
            }
            None if !has_matched && join.is_outer => {
                self.clear(join.target);
                next(self)?
            }
            _ => flow,
        };
        account.close(&mut self.budget);
        Ok(flow)
    }

    fn build(&mut self, join: &Join, hash: &Hash, account: &mut Account) -> Result<Table> {
        let mut table = Table::default();
        self.source(join, &Progress::default(), &mut |machine| {
            if machine.all_hold(&hash.conditions)? {
                let key = machine.eval_all(&hash.build)?;
                if !key.iter().any(Value::is_unknown) {
                    account.charge(
                        &mut machine.budget,
                        64 + key.iter().map(Value::weight).sum::<usize>(),
                    )?;
                    table
                        .entry(key)
                        .or_default()
                        .push(machine.save(join.target, account)?);
                }
            }
            Ok(Flow::Go)
        })?;
        Ok(table)
    }

    /// Puts each of the source's rows in the join's target, whatever its conditions.
    pub(super) fn source(
        &mut self,
        join: &Join,
        progress: &Progress,
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
        let (Var::Slot(target) | Var::Local(target) | Var::Of(target, _)) = join.target;
        let mut on_value = |machine: &mut Machine<'p>, value| {
            machine.budget.work(1)?;
            machine.slots[target] = value;
            next(machine)
        };
        match &join.source {
            RowSource::Rows(query) => self.query(query, &mut on_value),
            RowSource::Elements { of, wraps } => {
                let mut account = Account::default();
                let flow = match self.eval_and_hold(of, &mut account)? {
                    Value::Array(items) => each(items.iter(), |item| on_value(self, item.clone())),
                    value if *wraps && !value.is_missing() => on_value(self, value),
                    _ => Ok(Flow::Go),
                };
                account.close(&mut self.budget);
                flow
            }
            RowSource::Bucket(bucket, access) => self.read(
                Reading {
                    bucket: *bucket,
                    document: target,
                },
                access,
                progress,
                next,
            ),
        }
    }
}
