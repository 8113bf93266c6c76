//! Building the table of a hash join, and looking rows up in it.

use super::join_table::Rows;
use super::{Flow, Machine, Saved};
use crate::query::plan::{Expr, Hash, Join};
use crate::query::{Account, Result, Value};

pub struct Table<'p> {
    pub rows: Rows,
    memory: Account<'p>,
}

impl Rows {
    /// Those whose key is the value that `key` has now.
    #[inline]
    pub(super) fn matching(&self, key: &[Expr], machine: &mut Machine) -> Result<&[Saved]> {
        let found = match machine.find_in_place(key, &self.keys)? {
            Some(found) => found,
            None => self
                .keys
                .find(&machine.eval_all(key, &mut machine.budget.account())?),
        };
        Ok(found.map_or(&[], |number| &self.lists[number]))
    }
}

impl<'p> Machine<'p> {
    pub(super) fn build(&mut self, join: &Join, hash: &Hash) -> Result<Table<'p>> {
        let mut table = Table {
            rows: Rows::default(),
            memory: self.budget.account(),
        };
        let Table { rows, memory } = &mut table;
        self.source(join, &hash.conditions, None, &mut |machine| {
            if !machine.all_hold(&hash.conditions)? {
                return Ok(Flow::Go);
            }
            let mut key = machine.eval_all(&hash.build, &mut machine.budget.account())?;
            if key.iter().any(Value::is_unknown) {
                return Ok(Flow::Go);
            }
            let number = rows.keys.find(&key).or_else(|hash| {
                memory.push(&mut rows.lists, Vec::new())?;
                rows.keys.add(hash, &mut key, memory)
            })?;
            let row = machine.save(join.target, memory)?;
            memory.push(&mut rows.lists[number], row).map(|()| Flow::Go)
        })?;
        Ok(table)
    }
}
