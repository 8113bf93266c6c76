//! Testing documents that come from elsewhere than a bucket against a condition.

use std::slice;

use super::Machine;
use crate::model::Attributes;
use crate::query::functions::Moment;
use crate::query::plan::{Condition, Expr};
use crate::query::{Budget, Result, Source};

/// To its condition, the time is that of its making. It needs the stack that a statement does.
pub struct Matcher<'p> {
    condition: &'p Expr,
    machine: Machine<'p>,
}

impl<'p> Matcher<'p> {
    pub fn new(source: &Source, condition: &'p Condition, budget: &'p Budget) -> Matcher<'p> {
        let started = source.now();
        Matcher {
            condition: &condition.expr,
            machine: Machine::new(&condition.layout, Vec::new(), Moment { started, budget }),
        }
    }

    pub fn matches(&mut self, key: &[u8], value: &[u8], attributes: Attributes) -> Result<bool> {
        self.machine.documents[0].load(key, value, attributes)?;
        self.machine.all_hold(slice::from_ref(self.condition))
    }
}
