//! The aggregate functions.

use foldhash::HashSet;

use super::{Result, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

    fn takes(self, value: &Value) -> bool {
        match self {
            Aggregate::Count | Aggregate::Min | Aggregate::Max => !value.is_unknown(),
            Aggregate::Array => !matches!(value, Value::Missing | Value::Binary(_)),
            _ => value.as_f64().is_some(),
        }
    }
}

/// One aggregate's progress through one group.
#[derive(Default)]
pub struct Accumulator {
    count: usize,
    /// Integers are summed apart, so that the order of the rows cannot make a sum inexact.
    integers: i128,
    fractions: f64,
    extreme: Option<Value>,
    kept: Vec<Value>,
    seen: Option<Box<HashSet<Value>>>,
}

impl Accumulator {
    /// Returns the weight that it has taken on.
    #[inline]
    pub fn add(&mut self, aggregate: Aggregate, distinct: bool, value: Value) -> usize {
        if !aggregate.takes(&value)
            || distinct && !self.seen.get_or_insert_default().insert(value.clone())
        {
            return 0;
        }
        let weight = 2 * value.weight();
        self.count += 1;
        match (aggregate, value) {
            (Aggregate::Count | Aggregate::CountNumbers, _) => {}
            (Aggregate::Sum | Aggregate::Average, number) => match number.as_integer() {
                Some(integer) => self.integers += integer,
                None => self.fractions += number.as_f64().unwrap_or(0.0),
            },
            (Aggregate::Min | Aggregate::Max, value) => {
                let stays = |old: &Value| {
                    if aggregate == Aggregate::Min {
                        *old <= value
                    } else {
                        *old >= value
                    }
                };
                if !self.extreme.as_ref().is_some_and(stays) {
                    let old = self
                        .extreme
                        .replace(value)
                        .map_or(0, |old| 2 * old.weight());
                    return if distinct {
                        weight
                    } else {
                        weight.saturating_sub(old)
                    };
                }
            }
            (_, value) => {
                self.kept.push(value);
                return weight;
            }
        }
        if distinct { weight } else { 0 }
    }

    /// How many values [`Accumulator::result`] goes through.
    pub fn values_kept(&self) -> usize {
        self.kept.len()
    }

    pub fn result(&mut self, aggregate: Aggregate) -> Result<Value> {
        Ok(match aggregate {
            Aggregate::Count | Aggregate::CountNumbers => self.count.into(),
            _ if self.count == 0 => Value::Null,
            Aggregate::Sum => self.sum_divided_by(1),
            Aggregate::Average => self.sum_divided_by(self.count),
            Aggregate::Min | Aggregate::Max => self.extreme.clone().into(),
            Aggregate::Array => {
                self.kept.sort();
                Value::from(self.kept.clone()).checked()?
            }
            Aggregate::Median => {
                self.kept.sort();
                let (low, high) = (&self.kept[(self.count - 1) / 2], &self.kept[self.count / 2]);
                let exact = |a, b| ((a + b) % 2 == 0).then_some((a + b) / 2);
                low.arithmetic(high, exact, f64::midpoint)
            }
            Aggregate::Variance(spread) => self.variance(spread).into(),
            Aggregate::Deviation(spread) => self.variance(spread).map(f64::sqrt).into(),
        })
    }

    /// Exact if only integers were added and they divide evenly.
    fn sum_divided_by(&self, divisor: usize) -> Value {
        match self.fractions == 0.0 && self.integers % divisor as i128 == 0 {
            true => (self.integers / divisor as i128).into(),
            false => ((self.integers as f64 + self.fractions) / divisor as f64).into(),
        }
    }

    fn variance(&self, spread: Spread) -> Option<f64> {
        let numbers = || self.kept.iter().filter_map(Value::as_f64);
        let count = self.count as f64;
        let mean = numbers().sum::<f64>() / count;
        let squares: f64 = numbers().map(|number| (number - mean).powi(2)).sum();
        match spread {
            Spread::Sample if self.count == 1 => None,
            Spread::Sample | Spread::SampleOrZero if self.count > 1 => {
                Some(squares / (count - 1.0))
            }
            _ => Some(squares / count),
        }
    }
}
