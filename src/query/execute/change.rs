//! Running UPDATE and DELETE. One that reads the bucket it writes works out every change before it
//! makes any, so that it does not meet its own.

use foldhash::HashSet;

use super::batch::{Batch, Pending};
use super::join::Run;
use super::{Flow, Machine, Sink};
use crate::query::Result;
use crate::query::budget::table_entry;
use crate::query::plan::{Access, Change, RowSource};

impl<'p> Machine<'p> {
    pub fn change(&mut self, change: &Change, sink: Sink<'_, 'p>) -> Result<()> {
        let mut batch = Batch::new(&change.target);
        let ended = self.change_all(change, &mut batch, sink);
        self.send_last(&mut batch, ended, sink)
    }

    fn change_all(
        &mut self,
        change: &Change,
        batch: &mut Batch<'_, 'p>,
        sink: Sink<'_, 'p>,
    ) -> Result<()> {
        let limit = self.count(change.limit.as_ref(), "LIMIT")?;
        let mut to_skip = self.count(change.offset.as_ref(), "OFFSET")?.unwrap_or(0);
        let is_enough = |machine: &Machine, waiting: usize| {
            limit.is_some_and(|limit| machine.mutations as usize + waiting >= limit)
        };
        if is_enough(self, 0) {
            return Ok(());
        }
        let may_repeat = matches!(change.join.source, RowSource::Bucket(_, Access::Keys(_)));
        let (mut seen, mut put_off) = (HashSet::default(), Vec::new());
        let mut memory = self.budget.account();
        let mut redo = |machine: &mut Machine<'p>, _, exists| match exists {
            true => machine.intend(change),
            false => Ok(None),
        };
        self.source(
            &change.join,
            &change.join.conditions,
            None,
            &mut |machine| {
                let key = &machine.documents[change.target.document].key;
                if may_repeat {
                    memory.charge(key.len() + table_entry::<Vec<u8>>())?;
                    if !seen.insert(key.clone()) {
                        return Ok(Flow::Go);
                    }
                }
                let Some(write) = machine.intend(change)? else {
                    return Ok(Flow::Go);
                };
                if to_skip > 0 {
                    to_skip -= 1;
                } else if change.reads_own_bucket {
                    memory.charge(write.key.len())?;
                    memory.push(&mut put_off, write)?;
                } else {
                    machine.queue(batch, write, sink)?;
                    // Only their outcomes tell whether the writes that wait will reach the limit.
                    if !batch.overtaken.is_empty() || is_enough(machine, batch.len()) {
                        machine.settle(batch, &mut redo, sink)?;
                    }
                }
                Ok(match is_enough(machine, put_off.len()) {
                    true => Flow::Stop,
                    false => Flow::Go,
                })
            },
        )?;
        self.carry_out(put_off, batch, &mut redo, sink)
    }

    /// For the document that is loaded. `None` if it is to be left alone.
    fn intend(&mut self, change: &Change) -> Result<Option<Pending<'p>>> {
        let mut write = None;
        if self.all_hold(&change.join.conditions)? {
            self.run_steps(&Run::new(&change.steps, None), 0, &mut |machine| {
                write = machine.alteration(&change.target, change.update.as_ref())?;
                Ok(Flow::Go)
            })?;
        }
        Ok(write)
    }
}
