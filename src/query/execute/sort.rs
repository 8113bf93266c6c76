//! ORDER BY. With a limit, only the rows that could still be among the first are kept.

use std::cmp::Ordering;

use crate::query::plan::SortKey;
use crate::query::value::total_weight;
use crate::query::{Account, Budget, Result, Value};

/// How many rows beyond twice the limit are gathered before they are cut down again.
const SLACK: usize = 32;

/// The keys and the result.
type Row = (Box<[Value]>, Value);

pub struct Sorter<'a> {
    order: &'a [SortKey],
    limit: usize,

    rows: Vec<Row>,
    /// Whether `rows` starts with `limit` rows in order.
    is_cut: bool,
    memory: Account<'a>,
}

impl<'a> Sorter<'a> {
    pub fn new(order: &'a [SortKey], limit: usize, budget: &'a Budget) -> Sorter<'a> {
        Sorter {
            order,
            limit,
            rows: Vec::new(),
            is_cut: false,
            memory: budget.account(),
        }
    }

    #[inline]
    pub fn wants(&self, keys: &[Value]) -> bool {
        !self.is_cut || compare(self.order, keys, &self.rows[self.limit - 1].0).is_lt()
    }

    pub fn add(&mut self, keys: &[Value], result: Value) -> Result<()> {
        self.memory.charge(weight(keys, &result))?;
        self.memory.push(&mut self.rows, (keys.into(), result))?;
        if self.rows.len() >= self.limit.saturating_mul(2).saturating_add(SLACK) {
            self.cut()?;
        }
        Ok(())
    }

    /// The results stay charged until the sorter is dropped.
    pub fn finish(&mut self) -> Result<impl Iterator<Item = Row>> {
        self.cut()?;
        Ok(self.rows.drain(..))
    }

    fn cut(&mut self) -> Result<()> {
        let budget = self.memory.budget();
        budget.sort(&mut self.rows, |a, b| compare(self.order, &a.0, &b.0))?;
        for (keys, result) in self.rows.drain(self.limit.min(self.rows.len())..) {
            self.memory.release(weight(&keys, &result));
        }
        self.is_cut = true;
        Ok(())
    }
}

/// What a row holds outside the list of rows.
fn weight(keys: &[Value], result: &Value) -> usize {
    total_weight(keys) + result.weight() - size_of::<Value>()
}

#[inline]
pub fn compare(order: &[SortKey], a: &[Value], b: &[Value]) -> Ordering {
    let one = |(key, (a, b)): (&SortKey, (&Value, &Value))| match (a.is_unknown(), b.is_unknown()) {
        (x, y) if x != y => {
            if key.direction.unknowns_last {
                x.cmp(&y)
            } else {
                y.cmp(&x)
            }
        }
        _ if key.direction.descending => b.cmp(a),
        _ => a.cmp(b),
    };
    let mut orders = order.iter().zip(a.iter().zip(b)).map(one);
    orders
        .find(|order| order.is_ne())
        .unwrap_or(Ordering::Equal)
}
