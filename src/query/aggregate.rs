//! The aggregate functions.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::budget::table_entry;
use super::value::total_weight;
use super::{Account, Result, Value, cells};
use crate::model::totals::Sums;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Aggregate {
    Count,
    CountNumbers,
    Sum,
    Average,
    Min,
    Max,
    Array,
    Median,
    Variance(Spread),
    Deviation(Spread),
    /// Of this many parts in [`cells::WHOLE`].
    Percentile(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Spread {
    Population,
    Sample,
    /// As `Sample`, but 0 for a single value.
    SampleOrZero,
}

impl Aggregate {
    pub fn named(name: &str) -> Option<Aggregate> {
        Some(match name {
            "count" => Aggregate::Count,
            "countn" => Aggregate::CountNumbers,
            "sum" => Aggregate::Sum,
            "avg" | "mean" => Aggregate::Average,
            "min" => Aggregate::Min,
            "max" => Aggregate::Max,
            "array_agg" => Aggregate::Array,
            "median" => Aggregate::Median,
            "variance" => Aggregate::Variance(Spread::SampleOrZero),
            "variance_samp" | "var_samp" => Aggregate::Variance(Spread::Sample),
            "variance_pop" | "var_pop" => Aggregate::Variance(Spread::Population),
            "stddev" => Aggregate::Deviation(Spread::SampleOrZero),
            "stddev_samp" => Aggregate::Deviation(Spread::Sample),
            "stddev_pop" => Aggregate::Deviation(Spread::Population),
            _ => return None,
        })
    }

    pub fn takes(self, value: &Value) -> bool {
        match self {
            Aggregate::Count | Aggregate::Min | Aggregate::Max => !value.is_unknown(),
            Aggregate::Array => !matches!(value, Value::Missing | Value::Binary(_)),
            _ => value.as_f64().is_some(),
        }
    }
}

/// One aggregate's progress through one group.
#[derive(Default, Serialize, Deserialize)]
pub struct Accumulator {
    count: usize,
    integers: i128,
    /// A sum's other numbers, or a percentile's. The order of the rows makes no difference to them.
    cells: Sums,
    extreme: Option<Value>,
    kept: Vec<Value>,
    seen: Option<Box<HashSet<Value>>>,
}

impl Accumulator {
    /// `memory` is charged for what it keeps, and must be the same account each time.
    #[inline]
    pub fn add(
        &mut self,
        aggregate: Aggregate,
        distinct: bool,
        value: &Value,
        memory: &mut Account,
    ) -> Result<()> {
        if !aggregate.takes(value) || distinct && !self.is_new(value, memory)? {
            return Ok(());
        }
        self.count += 1;
        match (aggregate, value) {
            (Aggregate::Count | Aggregate::CountNumbers, _) => {}
            (Aggregate::Sum | Aggregate::Average, number) => match number.as_integer() {
                Some(integer) => self.integers += integer,
                None => self.add_to_cell(cells::summand(number.as_f64().unwrap_or(0.0)), memory)?,
            },
            (Aggregate::Percentile(_), number) => {
                self.add_to_cell((cells::bin(number.as_f64().unwrap_or(0.0)), 1), memory)?
            }
            (Aggregate::Min | Aggregate::Max, value) => {
                memory.budget().work_on(value.weight())?;
                let stays = |old: &Value| {
                    if aggregate == Aggregate::Min {
                        old <= value
                    } else {
                        old >= value
                    }
                };
                if !self.extreme.as_ref().is_some_and(stays) {
                    memory.charge(value.weight())?;
                    memory.release(
                        self.extreme
                            .replace(value.clone())
                            .map_or(0, |old| old.weight()),
                    );
                }
            }
            (_, value) => value.clone().push_onto(&mut self.kept, memory)?,
        }
        Ok(())
    }

    /// As if the values that `other` was given had been added here. `memory` is as for `add`.
    pub fn merge(
        &mut self,
        aggregate: Aggregate,
        other: Accumulator,
        memory: &mut Account,
    ) -> Result<()> {
        if let Some(distinct) = other.seen {
            return (distinct.iter()).try_for_each(|it| self.add(aggregate, true, it, memory));
        }
        let count = self.count + other.count;
        for value in other.extreme.iter().chain(&other.kept) {
            self.add(aggregate, false, value, memory)?;
        }
        self.count = count;
        self.integers += other.integers;
        (other.cells.all().iter()).try_for_each(|&part| self.add_to_cell(part, memory))
    }

    /// As a view has stored it.
    pub fn of_totals(
        count: usize,
        integers: i128,
        cells: Sums,
        extreme: Option<Value>,
    ) -> Accumulator {
        Accumulator {
            count,
            integers,
            cells,
            extreme,
            ..Accumulator::default()
        }
    }

    #[inline]
    fn add_to_cell(&mut self, (cell, amount): (u32, i128), memory: &mut Account) -> Result<()> {
        let before = self.cells.footprint();
        self.cells.add(cell, amount);
        memory.charge(self.cells.footprint() - before)
    }

    /// About the memory that it takes.
    pub fn weight(&self) -> usize {
        let Accumulator {
            count: _,
            integers: _,
            cells,
            extreme,
            kept,
            seen,
        } = self;
        let seen = seen.iter().flat_map(|seen| seen.iter());
        size_of::<Accumulator>()
            + cells.footprint()
            + total_weight(extreme.iter().chain(kept))
            + seen
                .map(|it| it.weight() + size_of::<Value>())
                .sum::<usize>()
    }

    fn is_new(&mut self, value: &Value, memory: &mut Account) -> Result<bool> {
        memory.budget().work_on(value.weight())?;
        if self.seen.as_ref().is_some_and(|seen| seen.contains(value)) {
            return Ok(false);
        }
        let table = usize::from(self.seen.is_none()) * size_of::<(HashSet<Value>, [Value; 4])>();
        memory.charge(table + table_entry::<Value>() + value.weight() - size_of::<Value>())?;
        Ok(self.seen.get_or_insert_default().insert(value.clone()))
    }

    pub fn result(&mut self, aggregate: Aggregate, memory: &mut Account) -> Result<Value> {
        memory.budget().work(self.kept.len())?;
        Ok(match aggregate {
            Aggregate::Count | Aggregate::CountNumbers => self.count.into(),
            _ if self.count == 0 => Value::Null,
            Aggregate::Sum => self.sum_divided_by(1),
            Aggregate::Average => self.sum_divided_by(self.count),
            Aggregate::Min | Aggregate::Max => self.extreme.clone().into(),
            Aggregate::Array => {
                memory.budget().sort(&mut self.kept, Value::cmp)?;
                memory.charge(size_of_val(&self.kept[..]))?;
                Value::from(self.kept.clone()).checked()?
            }
            Aggregate::Median => {
                memory.budget().sort(&mut self.kept, Value::cmp)?;
                let (low, high) = (&self.kept[(self.count - 1) / 2], &self.kept[self.count / 2]);
                let exact = |a, b| ((a + b) % 2 == 0).then_some((a + b) / 2);
                low.arithmetic(high, exact, f64::midpoint)
            }
            Aggregate::Percentile(share) => cells::percentile(self.cells.all(), share).into(),
            Aggregate::Variance(spread) => self.variance(spread, memory)?.into(),
            Aggregate::Deviation(spread) => self.variance(spread, memory)?.map(f64::sqrt).into(),
        })
    }

    /// Exact if only integers were added and they divide evenly.
    fn sum_divided_by(&self, divisor: usize) -> Value {
        match self.cells.is_empty() && self.integers % divisor as i128 == 0 {
            true => (self.integers / divisor as i128).into(),
            false => {
                ((self.integers as f64 + cells::sum(self.cells.all())) / divisor as f64).into()
            }
        }
    }

    fn variance(&mut self, spread: Spread, memory: &mut Account) -> Result<Option<f64>> {
        // Rounding would otherwise depend on the order of the rows.
        memory.budget().sort(&mut self.kept, Value::cmp)?;
        let numbers = || self.kept.iter().filter_map(Value::as_f64);
        let count = self.count as f64;
        let mean = numbers().sum::<f64>() / count;
        let squares: f64 = numbers().map(|number| (number - mean).powi(2)).sum();
        Ok(match spread {
            Spread::Sample if self.count == 1 => None,
            Spread::Sample | Spread::SampleOrZero if self.count > 1 => {
                Some(squares / (count - 1.0))
            }
            _ => Some(squares / count),
        })
    }
}
