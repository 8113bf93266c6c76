//! DISTINCT. A result is passed on when it is first seen, until those seen fill their memory. The
//! rest are then sorted, on disk if need be, and passed on at the end.

use std::sync::LazyLock;

use foldhash::HashSet;

use super::sort::Sorter;
use super::{Flow, Machine};
use crate::query::budget::table_entry;
use crate::query::plan::{Expr, SortKey};
use crate::query::syntax::ast::Direction;
use crate::query::{Account, Result, Value};

static ANY_ORDER: LazyLock<[SortKey; 1]> = LazyLock::new(|| {
    [SortKey {
        key: Expr::Constant(Value::Missing),
        direction: Direction {
            descending: false,
            unknowns_last: false,
        },
        text: Default::default(),
    }]
});

/// The results that have been seen.
pub(super) struct Distinct<'p> {
    seen: HashSet<Value>,
    memory: Account<'p>,
    /// Those that have been put off, each as the key of its own sort keys.
    later: Option<Sorter<'p>>,
}

impl<'p> Distinct<'p> {
    pub fn new(machine: &Machine<'p>) -> Distinct<'p> {
        let (seen, memory) = (HashSet::default(), machine.budget.account());
        Distinct {
            seen,
            memory,
            later: None,
        }
    }

    pub fn footprint(&self) -> usize {
        self.memory.bytes()
    }

    pub fn is_new(&mut self, row: &Value) -> Result<bool> {
        let weight = table_entry::<Value>() + row.weight() - size_of::<Value>();
        self.memory.budget().work_on(weight)?;
        self.memory.charge(weight)?;
        let is_new = self.seen.insert(row.clone());
        self.memory.release(if is_new { 0 } else { weight });
        Ok(is_new)
    }

    /// As [`Distinct::is_new`], but it may keep `row`, with its sort keys, for [`Distinct::finish`].
    pub fn admits(&mut self, keys: &[Value], row: &Value) -> Result<bool> {
        let budget = self.memory.budget();
        if self.later.is_none() && !budget.should_spill(self.footprint()) {
            return self.is_new(row);
        }
        budget.work_on(row.weight())?;
        if !self.seen.contains(row) {
            let later =
                (self.later).get_or_insert_with(|| Sorter::new(&*ANY_ORDER, usize::MAX, budget));
            later.add(std::slice::from_ref(row), keys.to_vec().into())?;
        }
        Ok(false)
    }

    /// Passes `take` the first of each result that was put off, after its sort keys.
    pub fn finish(self, mut take: impl FnMut(&[Value], Value) -> Result<Flow>) -> Result<()> {
        let Distinct {
            seen,
            mut memory,
            later: Some(later),
        } = self
        else {
            return Ok(());
        };
        drop(seen);
        let mut last = None;
        memory.shrink_to(0);
        later.finish(|(row, keys)| {
            if last.as_ref() == Some(&row[0]) {
                return Ok(Flow::Go);
            }
            memory.shrink_to(0);
            memory.charge(row[0].weight())?;
            take(
                keys.as_array().unwrap_or_default(),
                last.insert(row[0].clone()).clone(),
            )
        })
    }
}
