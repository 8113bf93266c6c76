//! Running the steps that make rows: FROM terms, LET and conditions.

use std::cell::OnceCell;

use foldhash::HashMap;

use super::gather::Record;
use super::read::Reading;
use super::{Flow, Machine, Next, Saved, SetAside, each};
use crate::query::budget::table_entry;
use crate::query::plan::{Access, Expr, Hash, Join, RowSource, Share, Step, Var};
use crate::query::value::total_weight;
use crate::query::{Account, Result, Value};

/// The rows of a hash join's source, by their side of its equalities.
struct Table<'p> {
    rows: HashMap<Vec<Value>, Vec<Saved>>,
    memory: Account<'p>,
}

/// One run of a list of steps.
pub struct Run<'a, 'p> {
    pub steps: &'a [Step],
    /// How many rows are enough, if they come in the query's order.
    rows_wanted: Option<usize>,
    /// For each step that is a hash join, once a row has reached it.
    tables: Vec<OnceCell<Table<'p>>>,
    /// Once a share has run these steps, all that is left to read of their one bucket.
    pub set_aside: Option<SetAside<'p>>,
}

impl<'a> Run<'a, '_> {
    pub fn new(steps: &'a [Step], rows_wanted: Option<usize>) -> Self {
        let tables = steps.iter().map(|_| OnceCell::new()).collect();
        Run {
            steps,
            rows_wanted,
            tables,
            set_aside: None,
        }
    }
}

impl<'p> Machine<'p> {
    /// Runs the steps from `first` on, calling `next` for each row that comes out.
    #[inline]
    pub(super) fn run_steps(
        &mut self,
        run: &Run<'_, 'p>,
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
        run: &Run<'_, 'p>,
        step: &Step,
        number: usize,
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
        match step {
            Step::Let(slot, value) => {
                let mut held = self.budget.account();
                self.slots[*slot] = self.eval_held(value, &mut held)?;
                let flow = self.run_steps(run, number + 1, next);
                self.clear(Var::Slot(*slot));
                flow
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

    fn join(
        &mut self,
        run: &Run<'_, 'p>,
        number: usize,
        join: &Join,
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
        let (mut has_matched, mut nested, mut memory) = (false, Vec::new(), self.budget.account());
        let mut on_row = |machine: &mut Machine<'p>| {
            if !machine.all_hold(&join.conditions)? {
                return Ok(Flow::Go);
            }
            has_matched = true;
            if join.nest.is_none() {
                return next(machine);
            }
            machine
                .get(join.target)?
                .push_onto(&mut nested, &mut memory)?;
            Ok(Flow::Go)
        };
        let flow = match &join.hash {
            None => match (&run.set_aside, reading(join)) {
                (Some(set_aside), Some(reading)) => {
                    let flow = self.visit_each(reading, &set_aside.keys, &mut on_row)?;
                    self.clear(join.target);
                    flow
                }
                _ => self.source(join, &join.conditions, run.rows_wanted, &mut on_row)?,
            },
            Some(hash) => {
                let table = match run.tables[number].get() {
                    Some(table) => table,
                    None => {
                        let table = self.build(join, hash)?;
                        run.tables[number].get_or_init(|| table)
                    }
                };
                let mut held = self.budget.account();
                let key = self.eval_all(&hash.probe, &mut held)?;
                let flow = each(table.rows.get(&key).into_iter().flatten(), |row| {
                    self.budget.work(1)?;
                    self.restore(join.target, row)?;
                    on_row(self)
                })?;
                self.clear(join.target);
                flow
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
            None if !has_matched && join.is_outer => next(self)?,
            _ => flow,
        };
        self.clear_all(join.nest.map(Var::Slot));
        Ok(flow)
    }

    fn build(&mut self, join: &Join, hash: &Hash) -> Result<Table<'p>> {
        let (rows, memory) = (HashMap::default(), self.budget.account());
        let mut table = Table { rows, memory };
        self.source(join, &hash.conditions, None, &mut |machine| {
            if !machine.all_hold(&hash.conditions)? {
                return Ok(Flow::Go);
            }
            let key = machine.eval_all(&hash.build, &mut machine.budget.account())?;
            if !key.iter().any(Value::is_unknown) {
                if !table.rows.contains_key(&key) {
                    (table.memory)
                        .charge(table_entry::<(Vec<Value>, Vec<Saved>)>() + total_weight(&key))?;
                }
                let row = machine.save(join.target, &mut table.memory)?;
                table.memory.push(table.rows.entry(key).or_default(), row)?;
            }
            Ok(Flow::Go)
        })?;
        Ok(table)
    }

    /// Puts each of the source's rows in the join's target. It may leave out those that fail
    /// `conditions`, but `next` must still check them.
    pub(super) fn source(
        &mut self,
        join: &Join,
        conditions: &[Expr],
        rows_wanted: Option<usize>,
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
        let (Var::Slot(target) | Var::Local(target) | Var::Of(target, _)) = join.target;
        let mut on_value = |machine: &mut Machine<'p>, value| {
            machine.budget.work(1)?;
            machine.slots[target] = value;
            next(machine)
        };
        let flow = match &join.source {
            RowSource::Rows(query) => self.query(query, &mut on_value),
            RowSource::Elements { of, wraps } => self.each_element(of, *wraps, on_value),
            &RowSource::Bucket(bucket, ref access) => {
                let reading = Reading {
                    bucket,
                    document: target,
                };
                match self.share(|sharer| sharer.documents(join, conditions))? {
                    Some(share) => self.gather_documents(reading, share, next),
                    None => self.read(reading, access, rows_wanted, next),
                }
            }
        };
        self.clear(join.target);
        flow
    }

    fn gather_documents(
        &mut self,
        reading: Reading,
        share: Share,
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
        let set_aside = self.gather(share, &mut |machine, record| {
            let Record::Document {
                key,
                value,
                attributes,
            } = record
            else {
                unreachable!("each kind of work has its own records");
            };
            machine.budget.work(1)?;
            machine.documents[reading.document].load(key, value, attributes)?;
            next(machine)
        })?;
        set_aside.map_or(Ok(Flow::Stop), |it| {
            self.visit_each(reading, &it.keys, next)
        })
    }

    fn each_element(
        &mut self,
        of: &Expr,
        wraps: bool,
        mut visit: impl FnMut(&mut Self, Value) -> Result<Flow>,
    ) -> Result<Flow> {
        if let Some(mut elements) = self.elements_in_text(of)? {
            while let Some(element) = elements.next(&self.documents)? {
                if visit(self, element)? == Flow::Stop {
                    return Ok(Flow::Stop);
                }
            }
            return Ok(Flow::Go);
        }
        let mut held = self.budget.account();
        match self.eval_held(of, &mut held)? {
            Value::Array(items) => each(items.iter(), |item| visit(self, item.clone())),
            value if wraps && !value.is_missing() => visit(self, value),
            _ => Ok(Flow::Go),
        }
    }
}

fn reading(join: &Join) -> Option<Reading> {
    match (&join.source, join.target) {
        (&RowSource::Bucket(bucket, _), Var::Of(document, _)) => Some(Reading { bucket, document }),
        _ => None,
    }
}
