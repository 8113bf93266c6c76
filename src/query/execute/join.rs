//! Running the steps that make rows: FROM terms, LET and conditions.

use std::cell::OnceCell;

use super::document::Place;
use super::hash_join::Table;
use super::join_table::Rows;
use super::peek::value_of;
use super::read::Reading;
use super::records::Record;
use super::{Flow, Machine, Next, SetAside, each};
use crate::query::plan::{Access, Expr, Join, RowSource, Share, Step, Var};
use crate::query::{Result, Value};

/// One run of a list of steps.
pub struct Run<'a, 'p> {
    pub steps: &'a [Step],
    /// How many rows are enough, if they come in the query's order.
    rows_wanted: Option<usize>,
    /// For each step that is a hash join, once a row has reached it. It ends with the last of those.
    tables: Vec<OnceCell<Table<'p>>>,
    /// Once a share has run these steps, all that is left to read of their one bucket.
    pub set_aside: Option<SetAside<'p>>,
}

impl<'a> Run<'a, '_> {
    pub fn new(steps: &'a [Step], rows_wanted: Option<usize>) -> Self {
        let is_hashed = |step: &Step| matches!(step, Step::Join(join) if join.hash.is_some());
        let count = steps.iter().rposition(is_hashed).map_or(0, |last| last + 1);
        let tables = (0..count).map(|_| OnceCell::new()).collect();
        Run {
            steps,
            rows_wanted,
            tables,
            set_aside: None,
        }
    }

    /// The table of each hash join, by its target. `None` until a row has reached them all.
    pub fn tables(&self) -> Option<Vec<(Var, &Rows)>> {
        let hashed = self
            .steps
            .iter()
            .zip(&self.tables)
            .filter_map(|pair| match pair {
                (Step::Join(join), table) if join.hash.is_some() => Some((join.target, table)),
                _ => None,
            });
        hashed
            .map(|(target, table)| Some((target, &table.get()?.rows)))
            .collect()
    }

    /// The first term, if that goes through a bucket or a range of its keys.
    pub fn scanned(&self) -> Option<Reading> {
        let is_filter = |step: &&Step| matches!(step, Step::Filter(_));
        match self.steps.iter().find(|step| !is_filter(step))? {
            Step::Join(join) => match join.source {
                RowSource::Bucket(_, Access::Keys(_) | Access::Ids(_) | Access::Index(_)) => None,
                _ => reading(join),
            },
            _ => None,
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
                let lent = self.lent_tables.iter().find(|it| it.0 == join.target);
                let rows = match (lent, run.tables[number].get()) {
                    (Some((_, rows)), _) => *rows,
                    (None, Some(table)) => &table.rows,
                    (None, None) => {
                        let table = self.build(join, hash)?;
                        &run.tables[number].get_or_init(|| table).rows
                    }
                };
                let flow = each(rows.matching(&hash.probe, self)?, |row| {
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
            RowSource::View(scan) => self.read_view(scan, &mut on_value),
            RowSource::Elements { of, wraps } => self.each_element(of, *wraps, on_value),
            &RowSource::Bucket(bucket, ref access) => {
                let reading = Reading {
                    bucket,
                    document: target,
                };
                match self.share(|sharer| sharer.documents(join, conditions))? {
                    Some(share) => self.gather_documents(reading, share, next),
                    None => self.read(reading, (access, conditions), rows_wanted, next),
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
        if let Some(Place::InText(document, span)) = self.place_of(of)
            && let Some(mut elements) = span.elements()
        {
            let number = self
                .documents
                .iter()
                .position(|it| std::ptr::eq(it, document));
            let (number, mut memory) = (number.expect("it is among them"), self.budget.account());
            while let Some(element) = self.documents[number].outline().next_element(&mut elements) {
                memory.shrink_to(0);
                let element = value_of(
                    self.documents[number].text_of(element),
                    element.form,
                    &mut memory,
                )?;
                if visit(self, element)? == Flow::Stop {
                    return Ok(Flow::Stop);
                }
            }
            return Ok(Flow::Go);
        }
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
