//! ORDER BY. With a limit, only the rows that could still be among the first are kept.

use std::cmp::Ordering;

use super::Budget;
use super::budget::Account;
use crate::query::plan::SortKey;
use crate::query::{Result, Value};

/// How many rows beyond twice the limit are gathered before they are cut down again.
const SLACK: usize = 32;

pub struct Sorter<'a> {
    order: &'a [SortKey],
    limit: usize,
    /// Keys and result.
    rows: Vec<(Vec<Value>, Value)>,
    /// Whether `rows` starts with `limit` rows in order.
    is_cut: bool,
    account: Account,
}

impl<'a> Sorter<'a> {
    pub fn new(order: &'a [SortKey], limit: usize) -> Sorter<'a> {
        Sorter {
            order,
            limit,
            rows: Vec::new(),
            is_cut: false,
            account: Account::default(),
        }
    }

    #[inline]
    pub fn wants(&self, keys: &[Value]) -> bool {
        !self.is_cut || compare(self.order, keys, &self.rows[self.limit - 1].0).is_lt()
    }

    pub fn add(&mut self, keys: Vec<Value>, row: Value, budget: &mut Budget) -> Result<()> {
        self.rows.push((keys, row));
        if self.rows.len() < self.limit.saturating_mul(2).saturating_add(SLACK) {
            return self
                .account
                .charge(budget, weight(&self.rows[self.rows.len() - 1]));
        }
        self.cut();
        self.account.close(budget);
        self.account
            .charge(budget, self.rows.iter().map(weight).sum())
    }

    /// The account is to be closed once the rows have been passed on.
    pub fn finish(mut self) -> (impl Iterator<Item = Value>, Account) {
        self.cut();
        (self.rows.into_iter().map(|(_, row)| row), self.account)
    }

    fn cut(&mut self) {
        self.rows.sort_by(|a, b| compare(self.order, &a.0, &b.0));
        self.rows.truncate(self.limit);
        self.is_cut = true;
    }
}

fn weight((keys, row): &(Vec<Value>, Value)) -> usize {
    3 * size_of_val(keys) + keys.iter().chain([row]).map(Value::weight).sum::<usize>()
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
