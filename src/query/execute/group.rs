//! GROUP BY and aggregates.

use std::slice;

use foldhash::HashMap;

use super::join::Run;
use super::{Flow, Machine, Next, Saved, each};
use crate::query::aggregate::Accumulator;
use crate::query::budget::table_entry;
use crate::query::plan::{Grouping, Var};
use crate::query::value::total_weight;
use crate::query::{Account, Result, Value};

struct Group {
    first_row: Vec<Saved>,
    accumulators: Vec<Accumulator>,
}

impl<'p> Machine<'p> {
    /// Calls `next` for each group of the rows that `run` makes.
    pub(super) fn group(
        &mut self,
        run: &Run<'_, 'p>,
        grouping: &Grouping,
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
        let mut memory = self.budget.account();
        let groups = self.gather_groups(run, grouping, &mut memory)?;
        let flow = each(groups, |mut group| {
            self.restore_row(&grouping.row, &group.first_row)?;
            let mut for_results = self.budget.account();
            for (call, accumulator) in grouping.aggregates.iter().zip(&mut group.accumulators) {
                self.slots[call.slot] = accumulator.result(call.aggregate, &mut for_results)?;
            }
            next(self)
        })?;
        self.clear_all(grouping.row.iter().copied());
        self.clear_all(grouping.aggregates.iter().map(|call| Var::Slot(call.slot)));
        Ok(flow)
    }

    fn gather_groups(
        &mut self,
        run: &Run<'_, 'p>,
        grouping: &Grouping,
        memory: &mut Account<'p>,
    ) -> Result<Vec<Group>> {
        let new_group = |first_row| Group {
            first_row,
            accumulators: (grouping.aggregates.iter())
                .map(|_| Accumulator::default())
                .collect(),
        };
        let (mut groups, mut places) = (Vec::new(), HashMap::<Box<[Value]>, usize>::default());
        let (mut key, mut for_places) = (Vec::new(), self.budget.account());
        self.run_steps(run, 0, &mut |machine| {
            let in_place = match &grouping.keys[..] {
                [only] => machine.in_place(only).map(slice::from_ref),
                _ => None,
            };
            let found = match in_place {
                Some(only) => {
                    machine.budget.work_on(only[0].weight())?;
                    places.get(only)
                }
                None => None,
            };
            if found.is_none() {
                machine.eval_into(&mut key, &grouping.keys, &mut machine.budget.account())?;
            }
            let place = match found.or_else(|| places.get(&key[..])) {
                Some(&place) => place,
                None => {
                    for_places
                        .charge(total_weight(&key) + table_entry::<(Box<[Value]>, usize)>())?;
                    memory.charge(grouping.aggregates.len() * size_of::<Accumulator>())?;
                    let group = new_group(machine.save_row(&grouping.row, memory)?);
                    memory.push(&mut groups, group)?;
                    *places.entry(key[..].into()).or_insert(groups.len() - 1)
                }
            };
            machine.budget.work(grouping.aggregates.len())?;
            for (call, accumulator) in
                (grouping.aggregates.iter()).zip(&mut groups[place].accumulators)
            {
                if call.filter.is_some() && !machine.all_hold(call.filter.as_slice())? {
                    continue;
                }
                let mut add =
                    |value: &Value| accumulator.add(call.aggregate, call.distinct, value, memory);
                match machine.in_place(&call.argument) {
                    Some(value) => add(value)?,
                    None => add(&machine.eval(&call.argument)?)?,
                }
            }
            Ok(Flow::Go)
        })?;
        if groups.is_empty() && grouping.keys.is_empty() {
            groups.push(new_group(Vec::new()));
        }
        Ok(groups)
    }
}
