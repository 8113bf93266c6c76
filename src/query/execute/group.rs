//! GROUP BY and aggregates.

use foldhash::HashMap;

use super::budget::Account;
use super::join::Run;
use super::{Flow, Machine, Next, Saved, each};
use crate::query::aggregate::Accumulator;
use crate::query::plan::Grouping;
use crate::query::{Result, Value};

struct Group {
    first_row: Vec<Saved>,
    accumulators: Vec<Accumulator>,
}

impl<'p> Machine<'p> {
    /// Calls `next` for each group of the rows that `run` makes.
    pub(super) fn group(
        &mut self,
        run: &Run,
        grouping: &Grouping,
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
        let new_group = |first_row| Group {
            first_row,
            accumulators: grouping
                .aggregates
                .iter()
                .map(|_| Accumulator::default())
                .collect(),
        };
        let (mut groups, mut places) = (Vec::new(), HashMap::<Vec<Value>, usize>::default());
        let (mut key, mut account) = (Vec::new(), Account::default());
        self.run_steps(run, 0, &mut |machine| {
            machine.eval_into(&mut key, &grouping.keys)?;
            let place = match places.get(&key) {
                Some(&place) => place,
                None => {
                    let weight = key.iter().map(Value::weight).sum::<usize>()
                        + 2 * size_of::<Group>()
                        + grouping.aggregates.len() * size_of::<Accumulator>();
                    account.charge(&mut machine.budget, weight)?;
                    let row = grouping
                        .row
                        .iter()
                        .map(|&var| machine.save(var, &mut account));
                    groups.push(new_group(row.collect::<Result<_>>()?));
                    *places.entry(key.clone()).or_insert(groups.len() - 1)
                }
            };
            for (call, accumulator) in grouping
                .aggregates
                .iter()
                .zip(&mut groups[place].accumulators)
            {
                if machine.all_hold(call.filter.as_slice())? {
                    let weight = accumulator.add(
                        call.aggregate,
                        call.distinct,
                        machine.eval(&call.argument)?,
                    );
                    account.charge(&mut machine.budget, weight)?;
                }
            }
            Ok(Flow::Go)
        })?;
        if groups.is_empty() && grouping.keys.is_empty() {
            grouping.row.iter().for_each(|&var| self.clear(var));
            groups.push(new_group(Vec::new()));
        }
        let flow = each(groups, |mut group| {
            self.budget.work(1)?;
            grouping
                .row
                .iter()
                .zip(&group.first_row)
                .for_each(|(&var, saved)| self.restore(var, saved));
            for (call, accumulator) in grouping.aggregates.iter().zip(&mut group.accumulators) {
                self.slots[call.slot] = accumulator.result(call.aggregate)?;
            }
            next(self)
        })?;
        account.close(&mut self.budget);
        Ok(flow)
    }
}
