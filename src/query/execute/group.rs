//! GROUP BY and aggregates. Rows can be grouped in parts, whose groups are then merged.

use std::slice;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Flow, Machine, Next, Saved, each};
use crate::query::aggregate::Accumulator;
use crate::query::budget::table_entry;
use crate::query::plan::{Grouping, Var};
use crate::query::value::total_weight;
use crate::query::{Account, Budget, Result, Value};

#[derive(Default, Serialize, Deserialize)]
struct Group {
    first_row: Vec<Saved>,
    accumulators: Vec<Accumulator>,
}

/// One group of some of the rows.
#[derive(Serialize, Deserialize)]
pub struct Partial {
    key: Box<[Value]>,
    group: Group,
}

impl Partial {
    /// Keeps only the keys and the parsed fields of its first row's documents.
    pub fn forget_text(&mut self) {
        for saved in &mut self.group.first_row {
            if let Saved::Document(document) = saved {
                document.forget_text();
            }
        }
    }
}

pub(super) struct Groups<'g, 'p> {
    grouping: &'g Grouping,
    groups: Vec<Group>,
    places: HashMap<Box<[Value]>, usize>,
    /// The last that was worked out.
    key: Vec<Value>,
    memory: Account<'p>,
    for_places: Account<'p>,
}

impl<'g, 'p> Groups<'g, 'p> {
    pub fn new(grouping: &'g Grouping, budget: &'p Budget) -> Groups<'g, 'p> {
        Groups {
            grouping,
            groups: Vec::new(),
            places: HashMap::default(),
            key: Vec::new(),
            memory: budget.account(),
            for_places: budget.account(),
        }
    }

    pub fn footprint(&self) -> usize {
        self.memory.bytes() + self.for_places.bytes()
    }

    /// Adds the row that the variables hold.
    #[inline]
    pub fn add_row(&mut self, machine: &mut Machine<'p>) -> Result<()> {
        let grouping = self.grouping;
        let in_place = match &grouping.keys[..] {
            [only] => machine.in_place(only).map(slice::from_ref),
            _ => None,
        };
        let found = match in_place {
            Some(only) => {
                machine.budget.work_on(only[0].weight())?;
                self.places.get(only)
            }
            None => None,
        };
        if found.is_none() {
            machine.eval_into(&mut self.key, &grouping.keys, &mut machine.budget.account())?;
        }
        let place = match found.or_else(|| self.places.get(&self.key[..])) {
            Some(&place) => place,
            None => {
                let first_row = machine.save_row(&grouping.row, &mut self.memory)?;
                self.begin(self.key[..].into(), first_row)?
            }
        };
        machine.budget.work(grouping.aggregates.len())?;
        let memory = &mut self.memory;
        for (call, accumulator) in
            (grouping.aggregates.iter()).zip(&mut self.groups[place].accumulators)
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
        Ok(())
    }

    /// As if the rows of `partial` had been added here.
    pub fn merge(&mut self, Partial { key, group }: Partial) -> Result<()> {
        self.memory.budget().work(1 + group.accumulators.len())?;
        let place = match self.places.get(&key) {
            Some(&place) => place,
            None => {
                (self.memory).charge(group.first_row.iter().map(Saved::weight).sum())?;
                self.begin(key, group.first_row)?
            }
        };
        let pairs = (self.groups[place].accumulators.iter_mut()).zip(group.accumulators);
        for (call, (ours, theirs)) in self.grouping.aggregates.iter().zip(pairs) {
            ours.merge(call.aggregate, theirs, &mut self.memory)?;
        }
        Ok(())
    }

    /// Passes on every group, to be merged elsewhere, and starts again with none.
    pub fn drain(&mut self, mut take: impl FnMut(Partial) -> Result<()>) -> Result<()> {
        let mut all = std::mem::replace(self, Groups::new(self.grouping, self.memory.budget()));
        all.places.into_iter().try_for_each(|(key, place)| {
            let group = std::mem::take(&mut all.groups[place]);
            take(Partial { key, group })
        })
    }

    /// Calls `next` for each group, with the variables set to its first row and its aggregates.
    pub fn finish(mut self, machine: &mut Machine<'p>, next: Next<'_, 'p>) -> Result<Flow> {
        let grouping = self.grouping;
        if self.groups.is_empty() && grouping.keys.is_empty() {
            self.begin(Box::default(), Vec::new())?;
        }
        drop((self.places, self.key, self.for_places));
        let flow = each(self.groups, |mut group| {
            machine.restore_row(&grouping.row, &group.first_row)?;
            let mut for_results = machine.budget.account();
            for (call, accumulator) in grouping.aggregates.iter().zip(&mut group.accumulators) {
                machine.slots[call.slot] = accumulator.result(call.aggregate, &mut for_results)?;
            }
            next(machine)
        })?;
        machine.clear_all(grouping.row.iter().copied());
        machine.clear_all(grouping.aggregates.iter().map(|call| Var::Slot(call.slot)));
        Ok(flow)
    }

    /// Returns the new group's place.
    fn begin(&mut self, key: Box<[Value]>, first_row: Vec<Saved>) -> Result<usize> {
        let (place, count) = (self.groups.len(), self.grouping.aggregates.len());
        (self.for_places).charge(total_weight(&key) + table_entry::<(Box<[Value]>, usize)>())?;
        self.memory.charge(count * size_of::<Accumulator>())?;
        let group = Group {
            first_row,
            accumulators: (0..count).map(|_| Accumulator::default()).collect(),
        };
        self.memory.push(&mut self.groups, group)?;
        self.places.insert(key, place);
        Ok(place)
    }
}
