//! What SET and UNSET make of a document. Every expression sees the document as it was.

use std::collections::BTreeMap;

use super::{Flow, Machine};
use crate::query::op::position;
use crate::query::plan::Assignment;
use crate::query::value::{Object, Text, total_weight};
use crate::query::{Account, Result, Value};

/// What an edit takes at each step of its path, while edits are grouped by that step.
const SORTED_EDIT: usize = 128;

/// A path, and the value to put there.
type Edit = (Vec<Value>, Value);

impl<'p> Machine<'p> {
    /// `memory` is charged for the parts that are new.
    pub(super) fn updated(
        &mut self,
        document: &Value,
        assignments: &[Assignment],
        memory: &mut Account<'p>,
    ) -> Result<Value> {
        let mut edits = Vec::new();
        for assignment in assignments {
            self.gather_edits(assignment, 0, &mut edits, memory)?;
        }

        apply(
            document.clone(),
            0,
            &edits.iter().collect::<Vec<_>>(),
            memory,
        )?
        .checked()
    }

    /// Runs the assignment's loops from number `depth` on.
    fn gather_edits(
        &mut self,
        assignment: &Assignment,
        depth: usize,
        edits: &mut Vec<Edit>,
        memory: &mut Account<'p>,
    ) -> Result<Flow> {
        if let Some((bindings, sources)) = assignment.loops.get(depth) {
            // A source that is not a collection has nothing to change, so how it ended is ignored.
            self.for_each_binding(bindings, sources, &mut |machine| {
                machine.gather_edits(assignment, depth + 1, edits, memory)
            })?;
        } else if self.all_hold(assignment.condition.as_slice())? {
            let path = self.eval_all(&assignment.path, &mut self.budget.account())?;
            memory.charge(total_weight(&path) + path.len() * SORTED_EDIT)?;
            let value = self.eval(&assignment.value)?;
            memory.charge(value.weight())?;
            memory.push(edits, (path, value))?;
        }
        Ok(Flow::Go)
    }
}

/// Makes the edits, whose paths reach `value` after `depth` steps, in order. Each collection is
/// rebuilt once however many of them touch it. An edit whose parent does not exist does nothing.
fn apply(
    mut value: Value,
    depth: usize,
    mut edits: &[&Edit],
    memory: &mut Account,
) -> Result<Value> {
    if let Some(last) = edits.iter().rposition(|(path, _)| path.len() == depth) {
        (value, edits) = (edits[last].1.clone(), &edits[last + 1..]);
    }
    Ok(match &value {
        _ if edits.is_empty() => value,
        Value::Object(members) => {
            let by_name = by_step(edits, |path| path[depth].as_str().map(Text::from));
            // The members are gathered and then sorted, which takes as much again.
            memory.charge(2 * (members.len() + by_name.len()) * size_of::<(Text, Value)>())?;
            let mut changed = Vec::with_capacity(members.len() + by_name.len());
            changed.extend_from_slice(members);
            for (name, edits) in by_name {
                let member = apply(value.member(&name), depth + 1, &edits, memory)?;
                changed.push((name, member));
            }
            Object::from_iter(changed).into()
        }
        Value::Array(items) => {
            memory.charge(size_of_val(&items[..]))?;
            let mut items = items.to_vec();
            let place = |path: &[Value]| {
                position(path[depth].as_i64()?, items.len()).filter(|&at| at < items.len())
            };
            for (at, edits) in by_step(edits, place) {
                items[at] = apply(std::mem::take(&mut items[at]), depth + 1, &edits, memory)?;
            }
            items.into()
        }
        _ => value,
    })
}

fn by_step<'a, K: Ord>(
    edits: &[&'a Edit],
    step: impl Fn(&[Value]) -> Option<K>,
) -> BTreeMap<K, Vec<&'a Edit>> {
    let mut groups = BTreeMap::<K, Vec<_>>::new();
    for edit in edits {
        if let Some(step) = step(&edit.0) {
            groups.entry(step).or_default().push(*edit);
        }
    }
    groups
}
