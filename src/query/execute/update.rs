//! What SET and UNSET make of a document. Every expression sees the document as it was.

use std::collections::BTreeMap;

use super::{Flow, Machine};
use crate::query::op::{Op, children, member_ignoring_case, position};
use crate::query::plan::{Assignment, PathStep};
use crate::query::value::{Object, Text, total_weight};
use crate::query::{Account, Result, Value};

/// What an edit takes at each step of its path, while edits are grouped by that step.
const SORTED_EDIT: usize = 128;

/// A path, and the value to put there.
type Edit = (Vec<Value>, Value);

/// The edits to one document, as they are gathered.
struct Edits<'a, 'p> {
    document: &'a Value,
    list: Vec<Edit>,
    /// For each loop's level.
    descents: BTreeMap<usize, Descent>,
    memory: &'a mut Account<'p>,
}

/// Where a WITHIN is: each step down, with how many children it has yet to visit there.
#[derive(Default)]
struct Descent(Vec<(Value, usize)>);

impl Descent {
    /// WITHIN visits each value before its children.
    fn visit(&mut self, place: &Value, value: &Value) {
        while self.0.pop_if(|(_, unvisited)| *unvisited == 0).is_some() {}
        if let Some((_, unvisited)) = self.0.last_mut() {
            *unvisited -= 1;
        }
        self.0.push((place.clone(), children(value).count()));
    }
}

impl<'p> Machine<'p> {
    /// `memory` is charged for the parts that are new.
    pub(super) fn updated(
        &mut self,
        document: &Value,
        assignments: &[Assignment],
        memory: &mut Account<'p>,
    ) -> Result<Value> {
        let mut edits = Edits {
            document,
            list: Vec::new(),
            descents: BTreeMap::new(),
            memory,
        };
        for assignment in assignments {
            self.gather_edits(assignment, 0, &mut edits)?;
        }
        let list = Vec::from_iter(&edits.list);
        apply(document.clone(), 0, &list, edits.memory)?.checked()
    }

    /// Runs the assignment's loops from number `depth` on.
    fn gather_edits(
        &mut self,
        assignment: &Assignment,
        depth: usize,
        edits: &mut Edits<'_, 'p>,
    ) -> Result<Flow> {
        if let Some((bindings, sources)) = assignment.loops.get(depth) {
            let descending = || bindings.iter().filter(|it| it.descends).map(|it| it.level);
            // A source that is not a collection has nothing to change, so how it ended is ignored.
            self.for_each_binding(bindings, sources, &mut |machine| {
                for level in descending() {
                    let descent = edits.descents.entry(level).or_default();
                    descent.visit(&machine.locals[level], &machine.locals[level + 1]);
                }
                machine.gather_edits(assignment, depth + 1, edits)
            })?;
            descending().for_each(|level| drop(edits.descents.remove(&level)));
        } else if self.all_hold(assignment.condition.as_slice())? {
            let path = self.path_of(assignment, edits)?;
            let value = self.eval(&assignment.value)?;
            edits.memory.charge(value.weight())?;
            edits.memory.push(&mut edits.list, (path, value))?;
        }
        Ok(Flow::Go)
    }

    fn path_of(&mut self, assignment: &Assignment, edits: &mut Edits) -> Result<Vec<Value>> {
        let mut path = Vec::with_capacity(assignment.path.len());
        for step in &assignment.path {
            let before = path.len();
            match step {
                PathStep::Exact(place) => path.push(self.eval(place)?),
                PathStep::Descent(level) => {
                    path.extend(
                        edits.descents[level]
                            .0
                            .iter()
                            .map(|(place, _)| place.clone()),
                    );
                }
                PathStep::IgnoringCase(name) => {
                    let down = |parent, place: &Value| Op::Element.apply(&[parent, place.clone()]);
                    let parent = path.iter().try_fold(edits.document.clone(), down)?;
                    self.budget.work_on(parent.weight())?;
                    let name = self.eval(name)?;
                    let found =
                        (name.as_str()).and_then(|name| member_ignoring_case(&parent, name));
                    path.push(found.map_or(name, |(stored, _)| stored.clone().into()));
                }
            }
            let added = &path[before..];
            (edits.memory).charge(total_weight(added) + added.len() * SORTED_EDIT)?;
        }
        Ok(path)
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
