//! What SET and UNSET make of a document. Every expression sees the document as it was.

use std::collections::BTreeMap;

use super::budget::Account;
use super::{Flow, Machine};
use crate::query::op::position;
use crate::query::plan::Assignment;
use crate::query::value::{Object, Text};
use crate::query::{Result, Value};

/// A path, and the value to put there.
type Edit = (Vec<Value>, Value);

impl Machine<'_> {
    pub(super) fn updated(
        &mut self,
        document: &Value,
        assignments: &[Assignment],
    ) -> Result<Value> {
        let (mut edits, mut account) = (Vec::new(), Account::default());
        for assignment in assignments {
            self.gather(assignment, 0, &mut edits, &mut account)?;
        }
        account.close(&mut self.budget);
        apply(document.clone(), 0, &edits.iter().collect::<Vec<_>>()).checked()
    }

    /// Runs the assignment's loops from number `depth` on.
    fn gather(
        &mut self,
        assignment: &Assignment,
        depth: usize,
        edits: &mut Vec<Edit>,
        account: &mut Account,
    ) -> Result<Flow> {
        if let Some((bindings, sources)) = assignment.loops.get(depth) {
            // What is no collection has nothing to change.
            let _ = self.for_each_binding(bindings, sources, &mut |machine| {
                machine.gather(assignment, depth + 1, edits, account)
            })?;
        } else if self.all_hold(assignment.condition.as_slice())? {
            let (path, value) = (
                self.eval_all(&assignment.path)?,
                self.eval(&assignment.value)?,
            );
            account.charge(
                &mut self.budget,
                path.iter().chain([&value]).map(Value::weight).sum(),
            )?;
            edits.push((path, value));
        }
        Ok(Flow::Go)
    }
}

/// Makes the edits, whose paths reach `value` after `depth` steps, in order. Each collection is
/// rebuilt once however many of them touch it. An edit whose parent does not exist does nothing.
fn apply(mut value: Value, depth: usize, mut edits: &[&Edit]) -> Value {
    if let Some(last) = edits.iter().rposition(|(path, _)| path.len() == depth) {
        (value, edits) = (edits[last].1.clone(), &edits[last + 1..]);
    }
    match &value {
        _ if edits.is_empty() => value,
        Value::Object(members) => {
            let by_name = by_step(edits, |path| path[depth].as_str().map(Text::from));
            let changed = by_name.into_iter().map(|(name, edits)| {
                let member = apply(value.member(&name), depth + 1, &edits);
                (name, member)
            });
            members
                .iter()
                .cloned()
                .chain(changed)
                .collect::<Object>()
                .into()
        }
        Value::Array(items) => {
            let mut items = items.to_vec();
            let place = |path: &[Value]| {
                position(path[depth].as_i64()?, items.len()).filter(|&at| at < items.len())
            };
            for (at, edits) in by_step(edits, place) {
                items[at] = apply(std::mem::take(&mut items[at]), depth + 1, &edits);
            }
            items.into()
        }
        _ => value,
    }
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
