//! Functions that check a value's type, convert it, or measure a value of any type.

use foldhash::HashSet;

use super::Function;
use crate::query::value::{Object, Text};
use crate::query::{Result, Value};

pub static FUNCTIONS: &[Function] = &[
    Function::new(&["is_array", "isarray"], 1..=1, |a, _| is(a, &["array"])).only_reading(),
    Function::new(&["is_atom", "isatom"], 1..=1, |a, _| {
        is(a, &["boolean", "number", "string"])
    })
    .only_reading(),
    Function::new(
        &["is_binary", "isbinary", "is_bin", "isbin"],
        1..=1,
        |a, _| is(a, &["binary"]),
    )
    .only_reading(),
    Function::new(
        &["is_boolean", "isboolean", "is_bool", "isbool"],
        1..=1,
        |a, _| is(a, &["boolean"]),
    )
    .only_reading(),
    Function::new(
        &["is_number", "isnumber", "is_num", "isnum"],
        1..=1,
        |a, _| is(a, &["number"]),
    )
    .only_reading(),
    Function::new(
        &["is_object", "isobject", "is_obj", "isobj"],
        1..=1,
        |a, _| is(a, &["object"]),
    )
    .only_reading(),
    Function::new(
        &["is_string", "isstring", "is_str", "isstr"],
        1..=1,
        |a, _| is(a, &["string"]),
    )
    .only_reading(),
    Function::new(&["type", "type_name", "typename"], 1..=1, |a, _| {
        Ok(a[0].type_name().into())
    })
    .only_reading()
    .seeing_unknowns(),
    Function::new(&["to_array", "toarray"], 1..=1, |a, _| {
        Ok(match a[0] {
            Value::Array(_) => a[0].clone(),
            Value::Binary(_) => Value::Null,
            _ => a.to_vec().into(),
        })
    })
    .only_reading(),
    Function::new(&["to_atom", "toatom"], 1..=1, |a, _| Ok(to_atom(&a[0]))).only_reading(),
    Function::new(
        &["to_boolean", "toboolean", "to_bool", "tobool"],
        1..=1,
        |a, _| Ok(a[0].is_truthy().into()),
    )
    .only_reading(),
    Function::new(
        &["to_number", "tonumber", "to_num", "tonum"],
        1..=2,
        |a, _| to_number(a),
    )
    .seeing_unknowns(),
    Function::new(
        &["to_object", "toobject", "to_obj", "toobj"],
        1..=1,
        |a, _| {
            Ok(match a[0] {
                Value::Object(_) => a[0].clone(),
                _ => Object::from_iter(None::<(Text, Value)>).into(),
            })
        },
    )
    .only_reading(),
    Function::new(
        &["to_string", "tostring", "to_str", "tostr"],
        1..=1,
        |a, _| Ok(to_string(&a[0])),
    ),
    Function::new(
        &["poly_length"],
        1..=1,
        |a, _| Ok(poly_length(&a[0]).into()),
    )
    .only_reading(),
    Function::new(&["len"], 1..=1, |a, _| Ok(len(&a[0]).into())).only_reading(),
    Function::new(&["mb_len"], 1..=1, |a, _| {
        Ok(a[0]
            .as_str()
            .map(|text| text.chars().count())
            .or(len(&a[0]))
            .into())
    })
    .only_reading(),
];

fn is(arguments: &[Value], types: &[&str]) -> Result<Value> {
    Ok(types.contains(&arguments[0].type_name()).into())
}

fn to_atom(value: &Value) -> Value {
    match value {
        Value::Array(items) if items.len() == 1 => to_atom(&items[0]),
        Value::Object(members) if members.len() == 1 => to_atom(&members[0].1),
        Value::Array(_) | Value::Object(_) => Value::Null,
        atom => atom.clone(),
    }
}

fn to_number(arguments: &[Value]) -> Result<Value> {
    Ok(match arguments {
        [Value::Text(text)] => parse_number(text),
        [Value::Text(text), unwanted] => parse_number(&strip(text, need!(unwanted.as_str()))),
        [Value::Bool(truth), ..] => i64::from(*truth).into(),
        [
            kept @ (Value::Missing | Value::Int(_) | Value::Uint(_) | Value::Float(..)),
            ..,
        ] => kept.clone(),
        _ => Value::Null,
    })
}

fn parse_number(text: &str) -> Value {
    // A number too large for a float is not infinity.
    let is_faithful =
        |number: &f64| number.is_finite() || !text.contains(|c: char| c.is_ascii_digit());
    match text.parse::<i128>() {
        Ok(integer) => integer.into(),
        Err(_) => text.parse().ok().filter(is_faithful).into(),
    }
}

/// Drops spaces and `unwanted` characters. A lone comma with no point after it is a decimal comma.
fn strip(text: &str, unwanted: &str) -> String {
    let unwanted: HashSet<char> = unwanted.chars().collect();
    let kept = text.replace(|c: char| c.is_whitespace() || unwanted.contains(&c), "");
    match text.split_once(',') {
        Some((_, fraction)) if !fraction.contains('.') => kept.replacen(',', ".", 1),
        _ => kept,
    }
}

fn to_string(value: &Value) -> Value {
    match value {
        Value::Text(_) => value.clone(),
        Value::Bool(truth) => truth.to_string().into(),
        Value::Int(number) => itoa::Buffer::new().format(*number).into(),
        Value::Uint(number) => itoa::Buffer::new().format(*number).into(),
        Value::Float(_, Some(digits)) => digits.get().into(),
        Value::Float(f64::INFINITY, _) => "+Inf".into(),
        Value::Float(f64::NEG_INFINITY, _) => "-Inf".into(),
        Value::Float(number, _) => number.to_string().into(),
        Value::Binary(bytes) => String::from_utf8_lossy(bytes).into_owned().into(),
        _ => Value::Null,
    }
}

fn poly_length(value: &Value) -> Option<usize> {
    match value {
        Value::Text(text) => Some(text.len()),
        Value::Array(items) => Some(items.len()),
        Value::Object(members) => Some(members.len()),
        _ => None,
    }
}

fn len(value: &Value) -> Option<usize> {
    match value {
        Value::Bool(_) => Some(1),
        Value::Int(_) | Value::Uint(_) | Value::Float(..) => poly_length(&to_string(value)),
        Value::Binary(bytes) => Some(bytes.len()),
        _ => poly_length(value),
    }
}
