//! The sub-document rules, applied to a parsed tree.

use serde_json::{Value, json};
use tallyd::engine::subdoc::Fault::{self, *};
use tallyd::engine::subdoc::Operation::{self, *};

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Name(&'static str),
    Index(usize),
    Last,
}

#[derive(Debug)]
pub struct Change {
    pub operation: Operation,
    pub path: Vec<Step>,
    pub spelt_path: String,
    pub value: String,
    pub create_parents: bool,
}

pub fn get<'a>(tree: &'a Value, path: &[Step]) -> Result<&'a Value, Fault> {
    path.iter().try_fold(tree, |node, step| {
        let child = match (node, *step) {
            (Value::Object(members), Step::Name(name)) => members.get(name),
            (Value::Array(elements), Step::Index(index)) => elements.get(index),
            (Value::Array(elements), Step::Last) => elements.last(),
            _ => return Err(PathMismatch),
        };
        child.ok_or(PathNotFound)
    })
}

pub fn count(node: &Value) -> Result<usize, Fault> {
    let members = node.as_object().map(|members| members.len());
    members
        .or(node.as_array().map(Vec::len))
        .ok_or(PathMismatch)
}

/// Returns the new value of a counter. After a fault the tree is of no use.
pub fn apply(tree: &mut Value, change: &Change) -> Result<Option<i64>, Fault> {
    let (path, parents) = (change.path.as_slice(), change.create_parents);
    let value = || serde_json::from_str::<Value>(&change.value).map_err(|_| ValueInvalid);
    let list = || match serde_json::from_str::<Vec<Value>>(&format!("[{}]", change.value)) {
        Ok(values) if !values.is_empty() => Ok(values),
        _ => Err(ValueInvalid),
    };
    match (change.operation, path) {
        (Insert | Upsert, [.., Step::Name(_)]) => {
            let value = value()?;
            if change.operation == Insert && get(tree, path).is_ok() {
                return Err(PathExists);
            }
            *reach(tree, path, Some(Value::Null), parents)? = value;
        }
        (Replace, [_, ..]) => {
            let value = value()?;
            *reach(tree, path, None, false)? = value;
        }
        (Remove, [parent @ .., last]) => {
            get(tree, path)?;
            match (reach(tree, parent, None, false)?, *last) {
                (Value::Object(members), Step::Name(name)) => members.remove(name),
                (Value::Array(elements), Step::Index(index)) => Some(elements.remove(index)),
                (array, _) => array.as_array_mut().unwrap().pop(),
            };
        }
        (Append | Prepend, _) => {
            let (values, array) = (list()?, array(tree, path, parents)?);
            let at = array.len() * usize::from(change.operation == Append);
            array.splice(at..at, values);
        }
        (ArrayInsert, [parent @ .., Step::Index(at)]) => {
            let (values, array) = (list()?, array(tree, parent, false)?);
            array.get(..*at).ok_or(PathNotFound)?;
            array.splice(*at..*at, values);
        }
        (AddUnique, _) => {
            let value = value().ok().filter(|value| count(value).is_err());
            let (value, array) = (value.ok_or(ValueInvalid)?, array(tree, path, parents)?);
            match array.iter().find(|e| **e == value || count(e).is_ok()) {
                Some(element) if *element == value => return Err(PathExists),
                Some(_) => return Err(PathMismatch),
                None => array.push(value),
            }
        }
        (Counter, [_, ..]) => {
            let delta = change.value.parse::<i64>().ok().filter(|&delta| delta != 0);
            let delta = delta.ok_or(DeltaInvalid)?;
            let field = reach(tree, path, Some(json!(0)), parents)?;
            // The only fractions in the random documents are small.
            let is_big = field.as_f64().is_some_and(|number| number.abs() > 9e18);
            let fault = if is_big { NumberTooBig } else { PathMismatch };
            let sum = field.as_i64().ok_or(fault)?.checked_add(delta);
            *field = json!(sum.ok_or(ValueInvalid)?);
            return Ok(sum);
        }
        _ => return Err(PathInvalid),
    }
    Ok(None)
}

fn array<'a>(tree: &'a mut Value, path: &[Step], make: bool) -> Result<&'a mut Vec<Value>, Fault> {
    let node = reach(tree, path, make.then(|| json!([])), make)?;
    node.as_array_mut().ok_or(PathMismatch)
}

/// The node at `path`, which starts as `initial` if it is an absent member.
fn reach<'a>(
    node: &'a mut Value,
    path: &[Step],
    initial: Option<Value>,
    parents: bool,
) -> Result<&'a mut Value, Fault> {
    let Some((step, rest)) = path.split_first() else {
        return Ok(node);
    };
    let child = match (node, *step) {
        (Value::Object(members), Step::Name(name)) => {
            let filler = match rest {
                [] => initial.clone(),
                [Step::Name(_), ..] if parents => Some(json!({})),
                _ => None,
            };
            if let Some(filler) = filler {
                members.entry(name).or_insert(filler);
            }
            members.get_mut(name)
        }
        (Value::Array(elements), Step::Index(index)) => elements.get_mut(index),
        (Value::Array(elements), Step::Last) => elements.last_mut(),
        _ => return Err(PathMismatch),
    };
    reach(child.ok_or(PathNotFound)?, rest, initial, parents)
}
