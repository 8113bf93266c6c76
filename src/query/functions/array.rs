//! Array functions. Those that treat arrays as sets keep items in order of first appearance.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::arguments::{array_of, cloned, count, optional, whole};
use super::{Function, MANY, Moment};
use crate::query::value::{COLLECTION_OVERHEAD, Object, Text, members_of};
use crate::query::{Result, Value};

pub static FUNCTIONS: &[Function] = &[
    Function::new(&["array_append"], 2..=MANY, |a, _| {
        cloned(need!(a[0].as_array()).iter().chain(&a[1..]))
    })
    .seeing_null(),
    Function::new(&["array_avg"], 1..=1, |a, _| of(a, average)).only_reading(),
    Function::new(&["array_binary_search"], 2..=2, |a, _| {
        Ok(binary_search(&a[0], &a[1]))
    })
    .only_reading()
    .seeing_unknowns(),
    Function::new(&["array_concat"], 2..=MANY, |a, _| {
        cloned(need!(arrays(a)).into_iter().flatten())
    }),
    Function::new(&["array_contains"], 2..=2, |a, _| {
        of(a, |items| position(items, &a[1]).is_some())
    })
    .only_reading(),
    Function::new(&["array_contains_all"], 2..=2, |a, moment| {
        let (wanted, items) = (one_or_many(&a[1]), need!(a[0].as_array()));
        Ok((among(wanted, items, true, moment)?.len() == wanted.len()).into())
    }),
    Function::new(&["array_contains_any"], 2..=2, |a, moment| {
        let found = among(one_or_many(&a[1]), need!(a[0].as_array()), true, moment)?;
        Ok((!found.is_empty()).into())
    }),
    Function::new(&["array_count"], 1..=1, |a, _| {
        of(a, |items| known(items).count())
    })
    .only_reading(),
    Function::new(&["array_distinct"], 1..=1, |a, moment| {
        by_occurrences(a, moment, |_, _| true)
    }),
    Function::new(&["array_except"], 2..=2, except),
    Function::new(&["array_flatten"], 2..=2, |a, _| {
        let mut flat = Vec::new();
        flatten(need!(a[0].as_array()), need!(whole(&a[1])), &mut flat);
        Ok(flat.into())
    }),
    Function::new(&["array_ifnull"], 1..=1, |a, _| {
        of(a, |items| known(items).next().cloned())
    })
    .only_reading(),
    Function::new(&["array_insert"], 3..=MANY, |a, _| insert(a)).seeing_null(),
    Function::new(&["array_intersect"], 2..=MANY, |a, moment| {
        by_occurrences(a, moment, |item, arrays| {
            arrays == a.len() && !item.is_unknown()
        })
    }),
    Function::new(&["array_length"], 1..=1, |a, _| of(a, <[Value]>::len)).only_reading(),
    Function::new(&["array_max"], 1..=1, |a, _| {
        of(a, |items| known(items).max().cloned())
    })
    .only_reading(),
    Function::new(&["array_min"], 1..=1, |a, _| {
        of(a, |items| known(items).min().cloned())
    })
    .only_reading(),
    Function::new(&["array_move"], 3..=3, |a, _| {
        rearrange(a, |items, from, to| {
            let item = items.remove(from);
            items.insert(to, item);
        })
    }),
    Function::new(&["array_position", "array_pos"], 2..=2, |a, _| {
        of(a, |items| {
            position(items, &a[1]).map_or(-1, |index| index as i64)
        })
    })
    .only_reading(),
    Function::new(&["array_prepend"], 2..=MANY, |a, _| {
        let (last, values) = need!(a.split_last());
        cloned(values.iter().chain(need!(last.as_array())))
    })
    .seeing_null(),
    Function::new(
        &["array_put", "array_add", "array_upsert"],
        2..=MANY,
        |a, moment| {
            let items = need!(a[0].as_array());
            cloned(items.iter().chain(among(&a[1..], items, false, moment)?))
        },
    ),
    Function::new(&["array_range"], 2..=3, range),
    Function::new(&["array_remove"], 2..=MANY, |a, moment| {
        cloned(among(need!(a[0].as_array()), &a[1..], false, moment)?)
    }),
    Function::new(&["array_repeat"], 2..=2, |a, moment| {
        let times = need!(count(&a[1]));
        moment.make_room(times.saturating_mul(a[0].weight()))?;
        Ok(vec![a[0].clone(); times].into())
    })
    .seeing_null(),
    Function::new(&["array_replace"], 3..=4, |a, _| match a[1] {
        Value::Null => Ok(Value::Null),
        _ => replace(a, |item| item.equals(&a[1]).is_truthy()),
    })
    .seeing_null(),
    Function::new(&["array_replace_equivalent"], 3..=4, |a, _| {
        replace(a, |item| *item == a[1])
    })
    .seeing_null(),
    Function::new(&["array_reverse"], 1..=1, |a, _| {
        of(a, |items| Value::from_iter(items.iter().rev().cloned()))
    }),
    Function::new(&["array_sort"], 1..=1, |a, moment| {
        let mut items = need!(a[0].as_array()).to_vec();
        moment.budget.sort(&mut items, Value::cmp)?;
        Ok(items.into())
    }),
    Function::new(&["array_star"], 1..=1, star),
    Function::new(&["array_sum"], 1..=1, |a, _| of(a, sum)).only_reading(),
    Function::new(&["array_swap"], 3..=3, |a, _| {
        rearrange(a, |items, from, to| items.swap(from, to))
    }),
    Function::new(
        &["array_symdiff", "array_symdiff1"],
        2..=MANY,
        |a, moment| by_occurrences(a, moment, |_, arrays| arrays == 1),
    ),
    Function::new(&["array_symdiffn"], 2..=MANY, |a, moment| {
        by_occurrences(a, moment, |_, arrays| arrays % 2 == 1)
    }),
    Function::new(&["array_union"], 2..=MANY, |a, moment| {
        by_occurrences(a, moment, |_, _| true)
    }),
];

fn of<T: Into<Value>>(arguments: &[Value], body: impl FnOnce(&[Value]) -> T) -> Result<Value> {
    Ok(arguments[0].as_array().map(body).into())
}

fn arrays(arguments: &[Value]) -> Option<Vec<&[Value]>> {
    arguments.iter().map(Value::as_array).collect()
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().unwrap_or(std::slice::from_ref(value))
}

fn known(items: &[Value]) -> impl Iterator<Item = &Value> {
    items.iter().filter(|item| !item.is_unknown())
}

fn numbers(items: &[Value]) -> impl Iterator<Item = &Value> {
    items.iter().filter(|item| item.as_f64().is_some())
}

fn sum(items: &[Value]) -> Value {
    numbers(items).fold(Value::Int(0), |sum, item| {
        sum.arithmetic(item, i128::checked_add, |a, b| a + b)
    })
}

fn average(items: &[Value]) -> Option<f64> {
    let count = numbers(items).count();
    (count > 0).then_some(sum(items).as_f64()? / count as f64)
}

fn position(items: &[Value], wanted: &Value) -> Option<usize> {
    items
        .iter()
        .position(|item| item.equals(wanted).is_truthy())
}

/// Those of `values` that are, or are not, among `items`. It tests by `=`, under which nothing that
/// holds a NULL equals anything.
fn among<'v>(
    values: &'v [Value],
    items: &[Value],
    wants_present: bool,
    moment: &Moment,
) -> Result<Vec<&'v Value>> {
    let items = set_of(items, moment)?;
    let equals = |item: &Value, value| item.equals(value).is_truthy();
    those(values, moment, |value| {
        items.get(value).is_some_and(|item| equals(item, value)) == wants_present
    })
}

/// Hashing millions of items takes seconds, so this and [`those`] watch the clock.
fn set_of<'v>(items: &'v [Value], moment: &Moment) -> Result<HashSet<&'v Value>> {
    (items
        .iter()
        .map(|item| moment.budget.work(1).map(|()| item)))
    .collect()
}

fn those<'v>(
    values: impl IntoIterator<Item = &'v Value>,
    moment: &Moment,
    mut is_wanted: impl FnMut(&'v Value) -> bool,
) -> Result<Vec<&'v Value>> {
    let mut wanted = Vec::new();
    for value in values {
        moment.budget.work(1)?;
        wanted.extend(is_wanted(value).then_some(value));
    }
    Ok(wanted)
}

fn binary_search(array: &Value, wanted: &Value) -> Value {
    match array {
        Value::Array(items) => {
            let index = items.partition_point(|item| item < wanted);
            if items.get(index) == Some(wanted) {
                index.into()
            } else {
                Value::Int(-1)
            }
        }
        Value::Missing => Value::Missing,
        _ => Value::Null,
    }
}

/// The distinct items that `keep` accepts, given how many of the arrays hold each.
fn by_occurrences(
    arguments: &[Value],
    moment: &Moment,
    keep: impl Fn(&Value, usize) -> bool,
) -> Result<Value> {
    struct Seen {
        arrays: usize,
        last_array: usize,
    }
    let arrays = need!(arrays(arguments));
    let mut seen = HashMap::<&Value, Seen>::default();
    for (index, items) in arrays.iter().enumerate() {
        for item in *items {
            moment.budget.work(1)?;
            let seen = seen.entry(item).or_insert(Seen {
                arrays: 1,
                last_array: index,
            });
            seen.arrays += usize::from(seen.last_array != index);
            seen.last_array = index;
        }
    }
    cloned(those(arrays.into_iter().flatten(), moment, |item| {
        seen.remove(item)
            .is_some_and(|seen| keep(item, seen.arrays))
    })?)
}

fn except(arguments: &[Value], moment: &Moment) -> Result<Value> {
    let items = need!(arguments[0].as_array());
    let excluded = set_of(need!(arguments[1].as_array()), moment)?;
    cloned(those(items, moment, |item| !excluded.contains(item))?)
}

/// A negative `depth` has no limit.
fn flatten(items: &[Value], depth: i64, flat: &mut Vec<Value>) {
    for item in items {
        match item {
            Value::Array(inner) if depth != 0 => flatten(inner, depth.saturating_sub(1), flat),
            _ => flat.push(item.clone()),
        }
    }
}

/// A negative position counts from the end.
fn index_in(items: &[Value], position: &Value) -> Option<usize> {
    let position = position.as_i64()?;
    usize::try_from(if position < 0 {
        position + items.len() as i64
    } else {
        position
    })
    .ok()
}

fn insert(arguments: &[Value]) -> Result<Value> {
    let items = need!(arguments[0].as_array());
    let (before, after) = need!(items.split_at_checked(need!(index_in(items, &arguments[1]))));
    cloned(before.iter().chain(&arguments[2..]).chain(after))
}

fn rearrange(arguments: &[Value], change: fn(&mut Vec<Value>, usize, usize)) -> Result<Value> {
    let mut items = need!(arguments[0].as_array()).to_vec();
    let index = |position| index_in(&items, position).filter(|&index| index < items.len());
    let (from, to) = (need!(index(&arguments[1])), need!(index(&arguments[2])));
    change(&mut items, from, to);
    Ok(items.into())
}

fn range(arguments: &[Value], moment: &Moment) -> Result<Value> {
    let (start, end) = (&arguments[0], &arguments[1]);
    let step = arguments.get(2).unwrap_or(&Value::Int(1));
    let stride = need!(step.as_f64());
    let steps = (need!(end.as_f64()) - need!(start.as_f64())) / stride;
    if stride == 0.0 || steps.is_nan() {
        return Ok(Vec::new().into());
    }
    moment.make_room((steps as usize).saturating_mul(size_of::<Value>()))?;
    // A step too small to change a float ends the range, which would otherwise never end.
    let next = |item: &Value| {
        Some(item.arithmetic(step, i128::checked_add, |a, b| a + b)).filter(|next| next != item)
    };
    let items = std::iter::successors(Some(start.clone()), next);
    array_of(
        items.take_while(|item| if stride > 0.0 { item < end } else { item > end }),
        moment,
    )
}

fn replace(arguments: &[Value], is_old: impl Fn(&Value) -> bool) -> Result<Value> {
    let mut left = need!(optional(arguments, 3, whole, i64::MAX));
    cloned(need!(arguments[0].as_array()).iter().map(|item| {
        let is_replaced = left > 0 && is_old(item);
        left -= i64::from(is_replaced);
        if is_replaced { &arguments[2] } else { item }
    }))
}

fn star(arguments: &[Value], moment: &Moment) -> Result<Value> {
    let items = need!(arguments[0].as_array());
    moment.budget.make_room(memory_to_transpose(items))?;
    Ok(transpose(items))
}

fn member_names(items: &[Value]) -> BTreeSet<&Text> {
    let mut names = BTreeSet::new();
    names.extend(members_of(items).map(|(name, _)| name));
    names
}

/// Every name gets an array as long as `items`, so the result can be far larger than they are.
pub fn memory_to_transpose(items: &[Value]) -> usize {
    let column = 2 * COLLECTION_OVERHEAD + size_of_val(items);
    member_names(items).len().saturating_mul(column)
}

/// Turns an array of objects into an object of arrays.
pub fn transpose(items: &[Value]) -> Value {
    let column = |name: &Text| items.iter().map(|item| item.member(name)).collect();
    let names = member_names(items).into_iter();
    Object::from_iter(names.map(|name| (name.clone(), column(name)))).into()
}
