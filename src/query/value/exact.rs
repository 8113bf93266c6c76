//! A value's form between nodes. Unlike JSON, it keeps MISSING, NaN and binary apart from the rest.

use std::borrow::Cow;
use std::sync::Arc;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::{Object, Text, Value};

#[derive(Serialize, Deserialize)]
pub(super) enum Exact<'a> {
    Missing,
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Float(f64, Option<&'a str>),
    Text(&'a str),
    Array(Cow<'a, [Value]>),
    Object(Cow<'a, [(Text, Value)]>),
    Binary(#[serde(with = "serde_bytes")] &'a [u8]),
}

impl Exact<'_> {
    pub fn of(value: &Value) -> Exact<'_> {
        match value {
            Value::Missing => Exact::Missing,
            Value::Null => Exact::Null,
            Value::Bool(truth) => Exact::Bool(*truth),
            Value::Int(number) => Exact::Int(*number),
            Value::Uint(number) => Exact::Uint(*number),
            Value::Float(number, digits) => {
                Exact::Float(*number, digits.as_ref().map(|digits| digits.get()))
            }
            Value::Text(text) => Exact::Text(text),
            Value::Array(items) => Exact::Array(Cow::Borrowed(items)),
            Value::Object(members) => Exact::Object(Cow::Borrowed(members)),
            Value::Binary(bytes) => Exact::Binary(bytes),
        }
    }
}

/// Not for JSON, which [`Value::parse`] reads.
impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
        Ok(match Exact::deserialize(deserializer)? {
            Exact::Missing => Value::Missing,
            Exact::Null => Value::Null,
            Exact::Bool(truth) => Value::Bool(truth),
            Exact::Int(number) => Value::Int(number),
            Exact::Uint(number) => Value::Uint(number),
            Exact::Float(number, digits) => {
                let digits = digits.map(|digits| RawValue::from_string(digits.to_owned()));
                let digits = digits.transpose().map_err(D::Error::custom)?;
                Value::Float(number, digits.map(Arc::new))
            }
            Exact::Text(text) => text.into(),
            Exact::Array(items) => items.into_owned().into(),
            Exact::Object(members) => Object::from_iter(members.into_owned()).into(),
            Exact::Binary(bytes) => Value::Binary(bytes.into()),
        })
    }
}
