//! GROUP BY and aggregates. Rows can be grouped in parts, whose groups are then merged. That is how
//! other threads and nodes help, and how groups that pass their memory come back from the disk.

use std::mem;

use serde::{Deserialize, Serialize};

use super::key_table::{KeyHash, KeyTable};
use super::merge_runs::MergedRuns;
use super::peek::Peek;
use super::spill::{SpillFile, SpilledRun};
use super::{Flow, Machine, Next, Saved, each};
use crate::query::aggregate::Accumulator;
use crate::query::plan::{Expr, Grouping, Part, Step, Var};
use crate::query::value::total_weight;
use crate::query::{Account, Budget, Result, Value};

/// Groups that come back from the disk are passed on whenever they take this much.
const HELD_WHILE_MERGING: usize = 64 << 10;
/// Groups that take more than this no longer fit a core's cache. Rows are then added a batch at a
/// time, so that their misses overlap.
const BATCHED_FROM: usize = 512 << 10;
const BATCH_WEIGHT: usize = 8 << 10;

/// One group of some of the rows.
#[derive(Default, Serialize, Deserialize)]
pub struct Partial {
    key: Vec<Value>,
    first_row: Vec<Saved>,
    accumulators: Vec<Accumulator>,
}

/// What is kept of a group's first row, from which its results read its keys.
#[derive(Clone, Copy, PartialEq)]
enum Kept {
    /// Each key is a variable, which can be set from it.
    Nothing,
    Fields,
    Text,
}

pub(super) struct Groups<'g, 'p> {
    grouping: &'g Grouping,
    kept: Kept,
    keys: KeyTable,
    /// These two have the same number of items for each group, in the order of the keys.
    first_rows: Vec<Saved>,
    accumulators: Vec<Accumulator>,
    /// The last that was worked out.
    key: Vec<Value>,
    /// Rows still to be added, each as its key and then an argument for each aggregate.
    batch: Vec<Value>,
    batch_weight: usize,
    memory: Account<'p>,

    file: Option<SpillFile<'p>>,
    runs: Vec<SpilledRun>,
    for_runs: Account<'p>,
}

impl Kept {
    fn of(steps: &[Step], grouping: &Grouping) -> Kept {
        let mut lets = steps.iter().filter_map(|step| match step {
            Step::Let(_, value) => Some(value),
            _ => None,
        });
        let is_variable =
            |key: &Expr| matches!(key, Expr::Var(Var::Slot(_) | Var::Of(_, Part::Field(_))));
        let uses_text =
            |expr: &Expr| expr.uses(&|var| matches!(var, Var::Of(_, Part::Whole | Part::Meta)));
        if grouping.keys.iter().chain(lets.clone()).any(uses_text) {
            Kept::Text
        } else if lets.next().is_none() && grouping.keys.iter().all(is_variable) {
            Kept::Nothing
        } else {
            Kept::Fields
        }
    }
}

impl<'g, 'p> Groups<'g, 'p> {
    /// Of the rows that `steps` make.
    pub fn new(steps: &[Step], grouping: &'g Grouping, budget: &'p Budget) -> Groups<'g, 'p> {
        Groups {
            grouping,
            kept: Kept::of(steps, grouping),
            keys: KeyTable::default(),
            first_rows: Vec::new(),
            accumulators: Vec::new(),
            key: Vec::new(),
            batch: Vec::new(),
            batch_weight: 0,
            memory: budget.account(),
            file: None,
            runs: Vec::new(),
            for_runs: budget.account(),
        }
    }

    #[inline]
    pub fn footprint(&self) -> usize {
        self.memory.bytes()
    }

    /// Adds the row that the variables hold.
    #[inline]
    pub fn add_row(&mut self, machine: &mut Machine<'p>) -> Result<()> {
        let Grouping {
            keys, aggregates, ..
        } = self.grouping;
        if self.footprint() > BATCHED_FROM && self.kept == Kept::Nothing {
            return self.add_to_batch(machine);
        }
        let number = match keys.is_empty() && self.keys.len() > 0 {
            true => 0,
            false => match machine.find_in_place(keys, &self.keys)? {
                Some(Ok(number)) => number,
                _ => self.find_or_begin(machine)?,
            },
        };
        machine.budget.work(aggregates.len())?;
        let (memory, accumulators) = (
            &mut self.memory,
            &mut self.accumulators[number * aggregates.len()..],
        );
        for (place, call) in aggregates.iter().enumerate() {
            if call.filter.is_some() && !machine.all_hold(call.filter.as_slice())? {
                continue;
            }
            let accumulator = &mut accumulators[place];
            let mut add =
                |value: &Value| accumulator.add(call.aggregate, call.distinct, value, memory);
            match machine.peek(&call.argument) {
                Some(Peek::Int(number)) => add(&Value::Int(number))?,
                Some(Peek::Other(value)) => add(value)?,
                _ => add(&machine.eval(&call.argument)?)?,
            }
        }
        Ok(())
    }

    fn add_to_batch(&mut self, machine: &mut Machine<'p>) -> Result<()> {
        let mut memory = machine.budget.account();
        machine.eval_into(&mut self.key, &self.grouping.keys, &mut memory)?;
        for call in &self.grouping.aggregates {
            // No aggregate takes MISSING.
            self.key
                .push(match machine.all_hold(call.filter.as_slice())? {
                    true => machine.eval_held(&call.argument, &mut memory)?,
                    false => Value::Missing,
                });
        }
        self.batch_weight += total_weight(&self.key);
        self.batch.append(&mut self.key);
        match self.batch_weight >= BATCH_WEIGHT {
            true => self.add_batch(),
            false => Ok(()),
        }
    }

    fn add_batch(&mut self) -> Result<()> {
        if self.batch.is_empty() {
            return Ok(());
        }
        let (width, calls) = (self.grouping.keys.len(), &self.grouping.aggregates);
        let mut batch = mem::take(&mut self.batch);
        let budget = self.memory.budget();
        budget.work(batch.len())?;
        budget.work_on(mem::take(&mut self.batch_weight))?;
        let rows = batch.chunks(width + calls.len());
        self.keys.warm(rows.clone().map(|row| &row[..width]));
        let mut numbers = Vec::with_capacity(rows.len());
        for row in rows.clone() {
            numbers.push(self.keys.find(&row[..width]).or_else(|hash| {
                row[..width].clone_into(&mut self.key);
                self.begin(hash, Vec::new())
            })?);
        }
        for (place, call) in calls.iter().enumerate() {
            for (row, number) in rows.clone().zip(&numbers) {
                let (value, memory) = (&row[width + place], &mut self.memory);
                let accumulator = &mut self.accumulators[number * calls.len() + place];
                accumulator.add(call.aggregate, call.distinct, value, memory)?;
            }
        }
        batch.clear();
        self.batch = batch;
        Ok(())
    }

    fn find_or_begin(&mut self, machine: &mut Machine<'p>) -> Result<usize> {
        let Grouping { keys, row, .. } = self.grouping;
        machine.eval_into(&mut self.key, keys, &mut machine.budget.account())?;
        let hash = match self.keys.find(&self.key) {
            Ok(number) => return Ok(number),
            Err(hash) => hash,
        };
        let row = if self.kept == Kept::Nothing {
            &[][..]
        } else {
            row
        };
        let first_row = machine.save_row(row, &mut machine.budget.account())?;
        self.begin(hash, first_row)
    }

    /// Begins the group of the key that was worked out last, and returns its number.
    fn begin(&mut self, hash: KeyHash, first_row: Vec<Saved>) -> Result<usize> {
        for mut saved in first_row {
            if let (Kept::Fields, Saved::Document(document)) = (self.kept, &mut saved) {
                document.forget_text();
            }
            self.memory.charge(saved.weight() - size_of::<Saved>())?;
            self.memory.push(&mut self.first_rows, saved)?;
        }
        for _ in &self.grouping.aggregates {
            self.memory
                .push(&mut self.accumulators, Accumulator::default())?;
        }
        self.keys.add(hash, &mut self.key, &mut self.memory)
    }

    /// As if the rows of `partial` had been added here.
    pub fn merge(&mut self, partial: Partial) -> Result<()> {
        let calls = &self.grouping.aggregates;
        self.memory.budget().work(1 + calls.len())?;
        self.key = partial.key;
        let number = match self.keys.find(&self.key) {
            Ok(number) => number,
            Err(hash) => self.begin(hash, partial.first_row)?,
        };
        let pairs =
            (self.accumulators[number * calls.len()..].iter_mut()).zip(partial.accumulators);
        for (call, (ours, theirs)) in calls.iter().zip(pairs) {
            ours.merge(call.aggregate, theirs, &mut self.memory)?;
        }
        Ok(())
    }

    /// Passes on the groups until `take` says to stop, and starts again with none.
    pub fn drain(&mut self, mut take: impl FnMut(&mut Partial) -> Result<Flow>) -> Result<Flow> {
        self.add_batch()?;
        let (count, row_len) = (self.keys.len(), self.row_len());
        let mut keys = self.keys.take_all().into_iter();
        let mut first_rows = mem::take(&mut self.first_rows).into_iter();
        let mut accumulators = mem::take(&mut self.accumulators).into_iter();
        let mut partial = Partial::default();
        let flow = each(0..count, |_| {
            refill(&mut partial.key, &mut keys, self.grouping.keys.len());
            refill(&mut partial.first_row, &mut first_rows, row_len);
            refill(
                &mut partial.accumulators,
                &mut accumulators,
                self.grouping.aggregates.len(),
            );
            take(&mut partial)
        });
        self.memory.shrink_to(0);
        flow
    }

    fn row_len(&self) -> usize {
        self.first_rows.len() / self.keys.len().max(1)
    }

    /// A single group would only have to come back whole.
    #[inline]
    pub fn spill_if_full(&mut self) -> Result<()> {
        match self.keys.len() > 1 && self.memory.budget().should_spill(self.footprint()) {
            true => self.spill(),
            false => Ok(()),
        }
    }

    /// Moves the groups to a run of their own. Any order would do that all runs share.
    #[cold]
    fn spill(&mut self) -> Result<()> {
        self.add_batch()?;
        let (budget, row_len, calls) = (
            self.memory.budget(),
            self.row_len(),
            self.grouping.aggregates.len(),
        );
        let (keys, mut order) = (&self.keys, Vec::new());
        self.memory.reserve(&mut order, keys.len())?;
        order.extend(keys.hashes());
        budget.sort(&mut order, |a, b| {
            a.0.cmp(&b.0).then_with(|| keys.key(a.1).cmp(keys.key(b.1)))
        })?;
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(SpillFile::new(budget)?),
        };
        for (hash, number) in order {
            let key = keys.key(number);
            let first_row = &self.first_rows[number * row_len..][..row_len];
            let accumulators = &self.accumulators[number * calls..][..calls];
            let weights = (first_row.iter().map(Saved::weight))
                .chain(accumulators.iter().map(Accumulator::weight));
            // It is read back as a hash and a `Partial`.
            file.write(
                &(hash, key, first_row, accumulators),
                total_weight(key) + weights.sum::<usize>(),
            )?;
        }
        self.for_runs.push(&mut self.runs, file.end_run()?)?;
        self.drain(|_| Ok(Flow::Stop))?;
        budget.return_surplus();
        Ok(())
    }

    /// Calls `next` for each group, with the variables set to its first row and its aggregates.
    pub fn finish(mut self, machine: &mut Machine<'p>, next: Next<'_, 'p>) -> Result<Flow> {
        if self.keys.len() == 0 && self.grouping.keys.is_empty() {
            self.begin(KeyHash::default(), Vec::new())?;
        }
        if !self.runs.is_empty() {
            self.spill()?;
            self.file = None;
            let compare = |a: &(KeyHash, Partial), b: &(KeyHash, Partial)| {
                (a.0, &a.1.key).cmp(&(b.0, &b.1.key))
            };
            let mut spilled = MergedRuns::new(mem::take(&mut self.runs), compare, machine.budget)?;
            while let Some((_, partial)) = spilled.next()? {
                // A group's parts come together, so a new key means that all before it are whole.
                if self.footprint() >= HELD_WHILE_MERGING
                    && self.keys.find(&partial.key).is_err()
                    && self.pass_on(machine, next)? == Flow::Stop
                {
                    return Ok(Flow::Stop);
                }
                self.merge(partial)?;
            }
        }
        self.pass_on(machine, next)
    }

    fn pass_on(&mut self, machine: &mut Machine<'p>, next: Next<'_, 'p>) -> Result<Flow> {
        let (
            Grouping {
                keys,
                aggregates,
                row,
            },
            kept,
        ) = (self.grouping, self.kept);
        let flow = self.drain(|group| {
            machine.restore_row(row, &group.first_row)?;
            for (key, value) in keys.iter().zip(group.key.drain(..)) {
                match *key {
                    Expr::Var(var) if kept == Kept::Nothing && row.contains(&var.whole()) => {
                        machine.set(var, value)
                    }
                    _ => {}
                }
            }
            let mut for_results = machine.budget.account();
            for (call, accumulator) in aggregates.iter().zip(&mut group.accumulators) {
                machine.slots[call.slot] = accumulator.result(call.aggregate, &mut for_results)?;
            }
            next(machine)
        })?;
        machine.clear_all(row.iter().copied());
        machine.clear_all(aggregates.iter().map(|call| Var::Slot(call.slot)));
        Ok(flow)
    }
}

fn refill<T>(list: &mut Vec<T>, items: &mut impl Iterator<Item = T>, count: usize) {
    list.clear();
    list.extend(items.take(count));
}
