//! Functions that compare their arguments or choose among them.

use super::{Function, MANY};
use crate::query::{Error, Result, Value};

pub static FUNCTIONS: &[Function] = &[
    Function::new(&["greatest"], 2..=MANY, |a, _| {
        Ok(known(a).max().cloned().into())
    })
    .only_reading()
    .seeing_unknowns(),
    Function::new(&["least"], 2..=MANY, |a, _| {
        Ok(known(a).min().cloned().into())
    })
    .only_reading()
    .seeing_unknowns(),
    Function::new(&["successor"], 1..=1, |a, _| Ok(successor(&a[0]))).seeing_unknowns(),
    Function::new(&["is_distinct_from", "isdistinctfrom"], 2..=2, |a, _| {
        Ok((a[0] != a[1]).into())
    })
    .only_reading()
    .seeing_unknowns(),
    Function::new(
        &["is_not_distinct_from", "isnotdistinctfrom"],
        2..=2,
        |a, _| Ok((a[0] == a[1]).into()),
    )
    .only_reading()
    .seeing_unknowns(),
    Function::new(&["ifmissing", "if_missing"], 2..=MANY, |a, _| {
        first(a, |value| !value.is_missing())
    })
    .only_reading()
    .seeing_unknowns(),
    Function::new(&["ifnull", "if_null"], 2..=MANY, |a, _| {
        first(a, |value| !matches!(value, Value::Null))
    })
    .only_reading()
    .seeing_unknowns(),
    Function::new(
        &["ifmissingornull", "if_missing_or_null", "coalesce"],
        2..=MANY,
        |a, _| first(a, |value| !value.is_unknown()),
    )
    .only_reading()
    .seeing_unknowns(),
    Function::new(&["nvl"], 2..=2, |a, _| {
        Ok(a[usize::from(a[0].is_unknown())].clone())
    })
    .only_reading()
    .seeing_unknowns(),
    Function::new(&["nvl2"], 3..=3, |a, _| {
        Ok(a[1 + usize::from(a[0].is_unknown())].clone())
    })
    .only_reading()
    .seeing_unknowns(),
    Function::new(&["decode"], 3..=MANY, |a, _| {
        let (cases, default) = a[1..].as_chunks();
        let found = cases.iter().find(|[search, _]| *search == a[0]);
        Ok(found
            .map(|[_, result]| result)
            .or(default.first())
            .cloned()
            .into())
    })
    .only_reading()
    .seeing_unknowns(),
    Function::new(&["missingif", "missing_if"], 2..=2, |a, _| {
        if_equal(a, Value::Missing)
    })
    .only_reading(),
    Function::new(&["nullif", "null_if"], 2..=2, |a, _| {
        if_equal(a, Value::Null)
    })
    .only_reading(),
    Function::new(&["nanif", "nan_if"], 2..=2, |a, _| {
        if_equal(a, f64::NAN.into())
    }),
    Function::new(&["neginfif", "neginf_if"], 2..=2, |a, _| {
        if_equal(a, f64::NEG_INFINITY.into())
    }),
    Function::new(&["posinfif", "posinf_if"], 2..=2, |a, _| {
        if_equal(a, f64::INFINITY.into())
    }),
    Function::new(&["ifinf", "if_inf"], 2..=MANY, |a, _| {
        first_number(a, f64::is_infinite)
    })
    .seeing_unknowns(),
    Function::new(&["ifnan", "if_nan"], 2..=MANY, |a, _| {
        first_number(a, f64::is_nan)
    })
    .seeing_unknowns(),
    Function::new(&["ifnanorinf", "if_nan_or_inf"], 2..=MANY, |a, _| {
        first_number(a, |number| !number.is_finite())
    })
    .seeing_unknowns(),
    // Volatile so that it fails only when a row reaches it.
    Function::new(&["abort"], 1..=1, |a, _| {
        let reason = a[0]
            .as_str()
            .map_or_else(|| a[0].to_string(), str::to_owned);
        Err(Error::evaluation(format!("aborted: {reason}")))
    })
    .seeing_unknowns()
    .volatile(),
];

fn known(arguments: &[Value]) -> impl Iterator<Item = &Value> {
    arguments.iter().filter(|value| !value.is_unknown())
}

fn first(arguments: &[Value], is_wanted: fn(&Value) -> bool) -> Result<Value> {
    Ok(arguments
        .iter()
        .find(|value| is_wanted(value))
        .cloned()
        .into())
}

fn if_equal(arguments: &[Value], replacement: Value) -> Result<Value> {
    Ok(match arguments[0].equals(&arguments[1]) {
        Value::Bool(true) => replacement,
        Value::Bool(false) => arguments[0].clone(),
        unknown => unknown,
    })
}

/// MISSING is skipped too, and anything else that is not a number gives NULL.
fn first_number(arguments: &[Value], is_skipped: fn(f64) -> bool) -> Result<Value> {
    for value in arguments.iter().filter(|value| !value.is_missing()) {
        if !is_skipped(need!(value.as_f64())) {
            return Ok(value.clone());
        }
    }
    Ok(if arguments.iter().any(Value::is_missing) {
        Value::Missing
    } else {
        Value::Null
    })
}

/// A value a little later in the order across types.
fn successor(value: &Value) -> Value {
    match value {
        Value::Missing => Value::Null,
        Value::Null => false.into(),
        Value::Bool(false) => true.into(),
        Value::Bool(true) => f64::MIN.into(),
        Value::Int(number) => (i128::from(*number) + 1).into(),
        Value::Uint(number) => (i128::from(*number) + 1).into(),
        Value::Float(number, _) if number.is_nan() => f64::NEG_INFINITY.into(),
        Value::Float(number, _) if *number >= f64::MAX => "".into(),
        Value::Float(number, _) => number.next_up().into(),
        Value::Text(text) => format!("{text} ").into(),
        Value::Array(items) => items.iter().cloned().chain([Value::Null]).collect(),
        Value::Object(members) => match members.last() {
            Some((name, last)) => members.with(name.clone(), successor(last)).into(),
            None => members.with("".into(), Value::Null).into(),
        },
        Value::Binary(bytes) => Value::Binary(bytes.iter().copied().chain([0]).collect()),
    }
}
