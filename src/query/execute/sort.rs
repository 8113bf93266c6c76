//! ORDER BY. With a limit, only the rows that could still be among the first are kept.
//! Rows that pass their memory go to the disk in sorted runs, which are merged as they are delivered.

use std::cmp::Ordering;

use super::merge_runs::MergedRuns;
use super::peek::Peek;
use super::spill::{SpillFile, SpilledRun};
use super::{Flow, each};
use crate::query::plan::{Expr, SortKey};
use crate::query::value::total_weight;
use crate::query::{Account, Budget, Code, Result, Value};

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

    file: Option<SpillFile<'a>>,
    runs: Vec<SpilledRun>,
    for_runs: Account<'a>,
}

impl<'a> Sorter<'a> {
    pub fn new(order: &'a [SortKey], limit: usize, budget: &'a Budget) -> Sorter<'a> {
        Sorter {
            order,
            limit,
            rows: Vec::new(),
            is_cut: false,
            memory: budget.account(),
            file: None,
            runs: Vec::new(),
            for_runs: budget.account(),
        }
    }

    #[inline]
    pub fn wants(&self, keys: &[Value]) -> bool {
        !self.is_cut || compare(self.order, keys, &self.rows[self.limit - 1].0).is_lt()
    }

    /// Whether a look at its first key shows that a row is not wanted.
    #[inline]
    pub fn is_beaten<'v>(&'v self, peek: impl FnOnce(&'v Expr) -> Option<Peek<'v>>) -> bool {
        let Some(first) = self.order.first().filter(|_| self.is_cut) else {
            return false;
        };
        let last = Peek::of(&self.rows[self.limit - 1].0[0]);
        let order = peek(&first.key).and_then(|key| key.compare(last));
        order.is_some_and(|order| order.is_ne() && order.is_lt() == first.direction.descending)
    }

    pub fn add(&mut self, keys: &[Value], result: Value) -> Result<()> {
        let (budget, weight) = (self.memory.budget(), weight(keys, &result));
        match self.make_room(weight) {
            Err(error) if error.code == Code::MemoryLimit && budget.can_spill() => {
                self.spill()?;
                self.make_room(weight)?;
            }
            made => made?,
        }
        self.rows.push((keys.into(), result));
        if self.rows.len() >= self.limit.saturating_mul(2).saturating_add(SLACK) {
            self.cut()?;
        }
        if budget.should_spill(self.memory.bytes()) {
            self.spill()?;
        }
        Ok(())
    }

    /// Passes on the rows in order, until `take` says to stop. It must do so at the limit.
    pub fn finish(mut self, mut take: impl FnMut(Row) -> Result<Flow>) -> Result<()> {
        if self.runs.is_empty() {
            self.cut()?;
            return each(self.rows, take).map(drop);
        }
        self.spill()?;
        // A merge in several passes frees each file as soon as it has read it.
        self.file = None;
        let by_keys = |a: &Row, b: &Row| compare(self.order, &a.0, &b.0);
        let mut rows = MergedRuns::new(self.runs, by_keys, self.memory.budget())?;
        while let Some(row) = rows.next()?
            && take(row)? == Flow::Go
        {}
        Ok(())
    }

    fn make_room(&mut self, weight: usize) -> Result<()> {
        self.memory.reserve(&mut self.rows, 1)?;
        self.memory.charge(weight)
    }

    /// Moves the rows to a run of their own.
    #[cold]
    fn spill(&mut self) -> Result<()> {
        let budget = self.memory.budget();
        self.cut()?;
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(SpillFile::new(budget)?),
        };
        for row in std::mem::take(&mut self.rows) {
            file.write(&row, size_of::<Row>() + weight(&row.0, &row.1))?;
        }
        self.is_cut = false;
        self.memory.shrink_to(0);
        budget.return_surplus();
        self.for_runs.push(&mut self.runs, file.end_run()?)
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
