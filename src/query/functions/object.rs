//! Functions on the top level of an object.

use foldhash::HashSet;

use super::arguments::Options;
use super::pattern::regex;
use super::{Function, MANY, Moment};
use crate::query::value::{Object, Text};
use crate::query::{Result, Value};

pub static FUNCTIONS: &[Function] = &[
    Function::new(&["object_add"], 3..=3, |a, _| {
        with_new_value(a, |object| {
            let name = a[1].as_str()?;
            Some(object.with(name.into(), object.get(name).unwrap_or(&a[2]).clone()))
        })
    })
    .seeing_unknowns(),
    Function::new(&["object_concat"], 2..=MANY, |a, _| {
        Ok(merge(a.iter()).into())
    }),
    Function::new(&["object_concat2"], 2..=MANY, |a, _| {
        let rest = a[1..]
            .iter()
            .flat_map(|value| value.as_array().unwrap_or(std::slice::from_ref(value)));
        Ok(merge(a[..1].iter().chain(rest)).into())
    }),
    Function::new(&["object_extract"], 1..=2, extract),
    Function::new(
        &["object_inner_pairs", "object_innerpairs"],
        1..=1,
        |a, _| list(a, |name, value| pair(name, &inner(value), false)),
    ),
    Function::new(
        &["object_inner_values", "object_innervalues"],
        1..=1,
        |a, _| list(a, |_, value| inner(value)),
    ),
    Function::new(&["object_length"], 1..=1, |a, _| {
        Ok(need!(a[0].as_object()).len().into())
    })
    .only_reading(),
    Function::new(&["object_names"], 1..=1, |a, _| {
        list(a, |name, _| name.clone().into())
    }),
    Function::new(
        &["object_pairs", "object_outer_pairs", "object_outerpairs"],
        1..=2,
        |a, _| {
            let as_type = need!(Options::at(a, 1)).flag("types", false);
            list(a, |name, value| pair(name, value, as_type))
        },
    ),
    Function::new(&["object_put"], 3..=3, |a, _| {
        with_new_value(a, |object| {
            Some(object.with(a[1].as_str()?.into(), a[2].clone()))
        })
    })
    .seeing_unknowns(),
    Function::new(&["object_remove"], 2..=MANY, |a, _| {
        let names: HashSet<&str> = need!(a[1..].iter().map(Value::as_str).collect());
        let members = need!(a[0].as_object()).iter();
        Ok(Object::from_iter(
            members
                .filter(|(name, _)| !names.contains(name.as_str()))
                .cloned(),
        )
        .into())
    }),
    Function::new(&["object_rename"], 3..=3, |a, _| {
        let (object, old, new) = (
            need!(a[0].as_object()),
            need!(a[1].as_str()),
            need!(a[2].as_str()),
        );
        Ok(match object.get(old) {
            Some(value) => object
                .with(old.into(), Value::Missing)
                .with(new.into(), value.clone())
                .into(),
            None => a[0].clone(),
        })
    }),
    Function::new(&["object_replace"], 3..=3, |a, _| {
        with_new_value(a, |object| {
            let replace = |value: &Value| {
                if value.equals(&a[1]).is_truthy() {
                    &a[2]
                } else {
                    value
                }
                .clone()
            };
            (!a[1].is_unknown()).then(|| map_values(object, replace))
        })
    })
    .seeing_unknowns(),
    Function::new(&["object_types"], 1..=1, |a, _| {
        Ok(map_values(need!(a[0].as_object()), |value| value.type_name().into()).into())
    }),
    Function::new(&["object_types_nested"], 1..=1, |a, _| {
        Ok(map_values(need!(a[0].as_object()), nested_types).into())
    }),
    Function::new(&["object_unwrap"], 1..=1, |a, _| {
        Ok(match &need!(a[0].as_object())[..] {
            [(_, only)] => only.clone(),
            _ => Value::Null,
        })
    })
    .only_reading(),
    Function::new(
        &["object_values", "object_outer_values", "object_outervalues"],
        1..=1,
        |a, _| list(a, |_, value| value.clone()),
    ),
];

/// `{"name": …, "val": …}`, or with the value's type instead.
pub fn pair(name: &str, value: &Value, as_type: bool) -> Value {
    let second = if as_type {
        ("type", value.type_name().into())
    } else {
        ("val", value.clone())
    };
    Object::from_iter([("name", name.into()), second]).into()
}

pub fn map_values(object: &Object, change: impl Fn(&Value) -> Value) -> Object {
    object
        .iter()
        .map(|(name, value)| (name.clone(), change(value)))
        .collect()
}

fn list(arguments: &[Value], item: impl Fn(&Text, &Value) -> Value) -> Result<Value> {
    let members = need!(arguments[0].as_object()).iter();
    Ok(members.map(|(name, value)| item(name, value)).collect())
}

/// For functions whose third argument is a value to store, and so may be NULL or MISSING.
fn with_new_value(
    arguments: &[Value],
    change: impl Fn(&Object) -> Option<Object>,
) -> Result<Value> {
    if arguments[..2].iter().any(Value::is_missing) {
        return Ok(Value::Missing);
    }
    Ok(arguments[0].as_object().and_then(change).into())
}

fn merge<'a>(objects: impl Iterator<Item = &'a Value>) -> Option<Object> {
    let objects: Vec<&Object> = objects.map(Value::as_object).collect::<Option<_>>()?;
    Some(
        objects
            .iter()
            .flat_map(|object| object.iter().cloned())
            .collect(),
    )
}

/// Closes the gaps that `[*]` leaves for objects without the member.
fn inner(value: &Value) -> Value {
    match value {
        Value::Array(items) if items.iter().any(Value::is_missing) => {
            let present: Vec<Value> = items
                .iter()
                .filter(|item| !item.is_missing())
                .cloned()
                .collect();
            <[Value; 1]>::try_from(present).map_or_else(Value::from, |[only]| only)
        }
        _ => value.clone(),
    }
}

fn nested_types(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(nested_types).collect(),
        Value::Object(members) => map_values(members, nested_types).into(),
        _ => value.type_name().into(),
    }
}

fn extract(arguments: &[Value], moment: &Moment) -> Result<Value> {
    let (object, options) = (
        need!(arguments[0].as_object()),
        need!(Options::at(arguments, 1)),
    );
    let (min, max) = (options.text("min"), options.text("max"));
    let pattern = options.text("pattern").filter(|_| min.or(max).is_none());
    let pattern = pattern
        .map(|pattern| regex(pattern, moment.budget))
        .transpose()?;
    let mut pairs = Vec::new();
    for (name, value) in object.iter() {
        let name = name.as_str();
        if min.is_none_or(|min| name >= min)
            && max.is_none_or(|max| max.is_empty() || name < max)
            && (pattern.as_ref())
                .map_or(Ok(true), |pattern| pattern.is_match(name, moment.budget))?
        {
            pairs.push(pair(name, value, false));
        }
    }
    Ok(pairs.into())
}
