//! Values from JSON text and back.

use std::fmt;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::{Object, Text, Value};
use crate::model::json::Reader;

/// An array or object inside this many others is kept as its text, so that work on values can
/// recurse and the rest of its document can still be queried.
pub const MAX_NESTING: usize = 200;
/// Fewer digits than this cannot overflow an `i64`.
const SHORT_NUMBER: usize = 19;
/// Doubles hold every whole number below this.
const MAX_EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

impl Value {
    pub fn from_json(text: &[u8]) -> Option<Value> {
        let mut reader = Reader::new(text);
        let value = read(&mut reader, 0)?;
        reader.finish().map(|()| value)
    }

    /// A stored value: JSON if it parses, whatever its flags, and otherwise binary.
    pub fn from_stored(bytes: &[u8]) -> Value {
        Value::from_json(bytes).unwrap_or_else(|| Value::Binary(bytes.into()))
    }

    /// A number in decimal, perhaps with an exponent.
    #[inline]
    pub fn from_digits(text: &str) -> Option<Value> {
        if let Ok(whole) = text.parse() {
            return Some(Value::Int(whole));
        }
        if let Ok(whole) = text.parse() {
            return Some(Value::Uint(whole));
        }
        let number: f64 = text.parse().ok()?;
        let (value, given) = (Value::from(number), significant_digits(text));
        let is_short = given.len() <= f64::DIGITS as usize && number.abs() < MAX_EXACT;
        let is_printed_alike = || {
            let printed = value.to_string();
            let digits = |text| str::bytes(text).filter(u8::is_ascii_digit);
            digits(given).eq(digits(significant_digits(&printed)))
        };
        if is_short || is_printed_alike() {
            return Some(value);
        }
        let digits = RawValue::from_string(text.to_owned());
        Some(digits.map_or(value, |digits| Value::Float(number, Some(digits.into()))))
    }

    pub fn write_json(&self, out: &mut Vec<u8>) {
        serde_json::to_writer(out, self).expect("every value has a JSON form");
    }
}

/// With the decimal point, if it is among them.
fn significant_digits(number: &str) -> &str {
    let before_exponent = number.split(['e', 'E']).next().unwrap_or(number);
    before_exponent.trim_matches(['-', '0', '.'])
}

/// Reads the next value, which is inside `depth` arrays and objects.
#[inline]
pub(super) fn read(reader: &mut Reader, depth: usize) -> Option<Value> {
    match reader.peek()? {
        b'"' => Some(Value::from(&*reader.string()?.text())),
        b'n' => reader.token("null").map(|()| Value::Null),
        b't' => reader.token("true").map(|()| true.into()),
        b'f' => reader.token("false").map(|()| false.into()),
        b'[' | b'{' if depth == MAX_NESTING => reader.raw_value().map(unopened),
        b'[' => read_array(reader, depth + 1),
        b'{' => read_object(reader, depth + 1),
        _ => number(reader.number()?),
    }
}

fn read_array(reader: &mut Reader, depth: usize) -> Option<Value> {
    let mut items = Vec::new();
    reader.elements(|reader| read(reader, depth).map(|item| items.push(item)))?;
    items.shrink_to_fit();
    Some(items.into())
}

fn read_object(reader: &mut Reader, depth: usize) -> Option<Value> {
    let mut members = Vec::new();
    reader.members(|reader, name| {
        read(reader, depth).map(|value| members.push((Text::new(name.text()), value)))
    })?;
    Some(Object::from_iter(members).into())
}

#[inline]
fn number(text: &[u8]) -> Option<Value> {
    if text.len() < SHORT_NUMBER && text.iter().all(u8::is_ascii_digit) {
        let push = |number, digit: &u8| number * 10 + i64::from(digit - b'0');
        return Some(Value::Int(text.iter().fold(0, push)));
    }
    Value::from_digits(str::from_utf8(text).ok()?)
}

/// Line breaks are dropped, as a row is printed on one line.
fn unopened(json: &[u8]) -> Value {
    let kept = json.iter().filter(|byte| !matches!(byte, b'\n' | b'\r'));
    Value::Binary(kept.copied().collect())
}

/// What JSON has no form for is written as Couchbase writes it.
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Value::Missing | Value::Null => serializer.serialize_unit(),
            Value::Bool(truth) => truth.serialize(serializer),
            Value::Int(number) => number.serialize(serializer),
            Value::Uint(number) => number.serialize(serializer),
            Value::Float(_, Some(digits)) => (**digits).serialize(serializer),
            Value::Float(number, _) if number.is_nan() => "NaN".serialize(serializer),
            Value::Float(f64::INFINITY, _) => "+Infinity".serialize(serializer),
            Value::Float(f64::NEG_INFINITY, _) => "-Infinity".serialize(serializer),
            Value::Float(number, _) => number.serialize(serializer),
            Value::Text(text) => text.as_str().serialize(serializer),
            Value::Array(items) => serializer.collect_seq(items.iter()),
            Value::Object(members) => {
                serializer.collect_map(members.iter().map(|(name, value)| (name.as_str(), value)))
            }
            Value::Binary(bytes) => match serde_json::from_slice::<&RawValue>(bytes) {
                Ok(nested_too_deep) => nested_too_deep.serialize(serializer),
                Err(_) => format!("<binary ({} b)>", bytes.len()).serialize(serializer),
            },
        }
    }
}

/// As JSON.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
