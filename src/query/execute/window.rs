//! Running window functions.

use std::ops::Range;

use super::frame::{Input, Partition};
use super::join::Run;

use super::sort::compare;
use super::{Flow, Machine, Next, each};
use crate::query::aggregate::{Accumulator, Aggregate};
use crate::query::op::Op;
use crate::query::plan::{Var, WindowCall, WindowFunction, Windowing};
use crate::query::syntax::ast::{Edge, Unit};
use crate::query::value::total_weight;
use crate::query::{Account, Budget, Error, Result, Value};

impl<'p> Machine<'p> {
    /// Calls `next` for each row that `source` makes, with the calls' results in their slots.
    pub(super) fn windows(
        &mut self,
        windowing: &Windowing,
        source: impl FnOnce(&mut Self, Next<'_, 'p>) -> Result<Flow>,
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
        let (mut rows, mut memory) = (Vec::new(), self.budget.account());
        let mut inputs: Vec<Vec<Input>> = windowing.calls.iter().map(|_| Vec::new()).collect();
        source(self, &mut |machine| {
            for (call, inputs) in windowing.calls.iter().zip(&mut inputs) {
                let input = machine.input(call, rows.len(), &mut memory)?;
                memory.push(inputs, input)?;
            }
            let row = machine.save_row(&windowing.row, &mut memory)?;
            memory.push(&mut rows, row)?;
            Ok(Flow::Go)
        })?;
        let mut columns = Vec::new();
        for (call, inputs) in windowing.calls.iter().zip(inputs) {
            columns.push(results(call, inputs, &mut memory)?);
        }
        let last = Run::new(&windowing.steps, None);
        let flow = each(rows.iter().enumerate(), |(number, row)| {
            self.restore_row(&windowing.row, row)?;
            for (call, column) in windowing.calls.iter().zip(&mut columns) {
                self.slots[call.slot] = std::mem::take(&mut column[number]);
            }
            self.run_steps(&last, 0, next)
        })?;
        self.clear_all(windowing.row.iter().copied());
        self.clear_all(windowing.calls.iter().map(|call| Var::Slot(call.slot)));
        Ok(flow)
    }

    fn input(&mut self, call: &WindowCall, row: usize, memory: &mut Account<'p>) -> Result<Input> {
        let (mut order, mut held) = (
            Vec::with_capacity(call.window.order.len()),
            self.budget.account(),
        );
        self.eval_into(
            &mut order,
            call.window.order.iter().map(|key| &key.key),
            &mut held,
        )?;
        let mut input = Input {
            row,
            order,
            partition: self.eval_all(&call.window.partition, &mut held)?,
            arguments: match self.all_hold(call.filter.as_slice())? {
                true => self.eval_all(&call.arguments, &mut held)?,
                false => vec![Value::Missing; call.arguments.len()],
            },
            distances: Default::default(),
        };
        for (edge, value) in call.window.frame().edges.iter().zip(&mut input.distances) {
            if let Edge::Away { distance, .. } = edge {
                *value = self.eval_held(distance, &mut held)?;
            }
        }
        let values = [
            &input.order[..],
            &input.partition,
            &input.arguments,
            &input.distances,
        ];
        drop(held);
        memory.charge(total_weight(values.into_iter().flatten()))?;
        Ok(input)
    }
}

/// The call's result for each row, in the order that they were gathered.
fn results(call: &WindowCall, mut inputs: Vec<Input>, memory: &mut Account) -> Result<Vec<Value>> {
    let budget = memory.budget();
    // Unless the frame counts rows, it holds all rows that tie or none. Sorting them by value makes
    // the first and last of them definite.
    let breaks_ties = matches!(call.function, WindowFunction::Nth { .. })
        && call.window.frame().unit != Unit::Rows;
    budget.sort(&mut inputs, |a, b| {
        (a.partition.cmp(&b.partition))
            .then_with(|| compare(&call.window.order, &a.order, &b.order))
            .then_with(|| {
                breaks_ties
                    .then_some(&a.arguments)
                    .cmp(&breaks_ties.then_some(&b.arguments))
            })
    })?;
    // The results, and two lists of places for the partition in hand.
    memory.charge(inputs.len() * (size_of::<Value>() + 4 * size_of::<usize>()))?;
    let mut column = vec![Value::Missing; inputs.len()];
    for rows in inputs.chunk_by(|a, b| a.partition == b.partition) {
        let mut walk = Walk::new(call, rows, budget);
        for (at, input) in rows.iter().enumerate() {
            budget.work(1)?;
            let result = walk.result(at)?.max(Value::Null);
            memory.charge(result.weight() - size_of::<Value>())?;
            column[input.row] = result;
        }
    }
    Ok(column)
}

/// Works out one call's results for the rows of one partition, in order.
struct Walk<'a> {
    call: &'a WindowCall,
    partition: Partition<'a>,
    /// The places of the rows whose value may be picked.
    candidates: Vec<usize>,
    /// The last frame that was aggregated, and what came of it.
    last: Option<([Range<usize>; 3], Accumulator, Value)>,
    /// Pays for what `last` keeps.
    memory: Account<'a>,
}

impl<'a> Walk<'a> {
    fn new(call: &'a WindowCall, rows: &'a [Input], budget: &'a Budget) -> Walk<'a> {
        let is_candidate = |&at: &usize| !call.ignores_nulls || !rows[at].arguments[0].is_unknown();
        Walk {
            call,
            partition: Partition::new(&call.window, rows),
            candidates: (0..rows.len()).filter(is_candidate).collect(),
            last: None,
            memory: budget.account(),
        }
    }

    fn result(&mut self, at: usize) -> Result<Value> {
        let (rows, peers) = (self.partition.rows, self.partition.peers(at));
        let arguments = &rows[at].arguments;
        let value_at = |&place: &usize| rows[place].arguments[0].clone();
        Ok(match self.call.function {
            WindowFunction::RowNumber => (at + 1).into(),
            WindowFunction::Rank => (peers.start + 1).into(),
            WindowFunction::DenseRank => (self.partition.group(at) + 1).into(),
            WindowFunction::PercentRank => {
                (peers.start as f64 / (rows.len() - 1).max(1) as f64).into()
            }
            WindowFunction::CumulativeDistribution => (peers.end as f64 / rows.len() as f64).into(),
            WindowFunction::Tile => tile(at, rows.len(), count(arguments.first(), 1)?).into(),
            WindowFunction::Aggregate(aggregate) => self.aggregate(aggregate, at)?,
            WindowFunction::RatioToReport => {
                let sum = self.aggregate(Aggregate::Sum, at)?;
                Op::Divide.apply(&[value_at(&at), sum])?
            }
            WindowFunction::Neighbour { is_ahead } => {
                let place = match count(arguments.get(1), 0)?.checked_sub(1) {
                    None => Some(&at),
                    Some(skipped) if is_ahead => {
                        self.candidates_in(at + 1..rows.len()).nth(skipped)
                    }
                    Some(skipped) => self.candidates_in(0..at).nth_back(skipped),
                };
                place.map(value_at).or(arguments.get(2).cloned()).into()
            }
            WindowFunction::Nth { is_from_last } => {
                let skipped = count(arguments.get(1), 1)? - 1;
                let [a, b, c] = self
                    .partition
                    .frame(at)?
                    .map(|part| self.candidates_in(part));
                let mut places = a.chain(b).chain(c);
                let place = if is_from_last {
                    places.nth_back(skipped)
                } else {
                    places.nth(skipped)
                };
                place.map(value_at).into()
            }
        })
    }

    fn candidates_in(&self, places: Range<usize>) -> std::slice::Iter<'_, usize> {
        let [start, end] =
            [places.start, places.end].map(|edge| self.candidates.partition_point(|&at| at < edge));
        self.candidates[start..end.max(start)].iter()
    }

    /// A frame that has only grown at its end is not gone through again.
    fn aggregate(&mut self, aggregate: Aggregate, at: usize) -> Result<Value> {
        let frame = self.partition.frame(at)?;
        let mut unread = frame.clone();
        let is_whole = |frame: &[Range<usize>; 3]| frame[1..].iter().all(Range::is_empty);
        let mut accumulator = match self.last.take() {
            Some(last) if last.0 == frame => return Ok(self.last.insert(last).2.clone()),
            Some((old, accumulator, _))
                if is_whole(&old)
                    && old[0].start == frame[0].start
                    && old[0].end <= frame[0].end =>
            {
                unread[0].start = old[0].end.max(old[0].start);
                accumulator
            }
            _ => {
                self.memory.shrink_to(0);
                Accumulator::default()
            }
        };
        for place in unread.into_iter().flatten() {
            self.memory.budget().work(1)?;
            let value = self.partition.rows[place].arguments[0].clone();
            accumulator.add(aggregate, self.call.distinct, &value, &mut self.memory)?;
        }

        let result = accumulator.result(aggregate, &mut self.memory.budget().account())?;
        self.last = Some((frame, accumulator, result.clone()));
        Ok(result)
    }
}

/// An argument that counts rows or tiles, and is 1 if it is not given.
fn count(argument: Option<&Value>, least: i64) -> Result<usize> {
    match argument {
        None => Ok(1),
        Some(&Value::Int(count)) if count >= least => Ok(count as usize),
        Some(_) => Err(Error::evaluation(format!(
            "a window function needs a whole number from {least} up"
        ))),
    }
}

/// The first tiles take the rows that are left over.
fn tile(at: usize, rows: usize, tiles: usize) -> usize {
    let (size, larger) = (rows / tiles, rows % tiles);
    match at.checked_sub(larger * (size + 1)) {
        None => 1 + at / (size + 1),
        Some(beyond) => 1 + larger + beyond / size,
    }
}
