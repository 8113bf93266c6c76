//! Values from JSON text and back.

use std::fmt;

use jiter::{Jiter, Peek};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::{Object, Text, Value};

/// jiter skips no deeper, and a document must read the same whichever of its fields are skipped.
pub const MAX_NESTING: usize = 200;
/// Doubles hold every whole number below this.
const MAX_EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

impl Value {
    pub fn from_json(text: &[u8]) -> Option<Value> {
        let mut jiter = Jiter::new(text);
        let first = jiter.peek().ok()?;
        let value = read(&mut jiter, first, 0)?;
        jiter.finish().ok().map(|()| value)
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

pub(super) fn read(jiter: &mut Jiter, first: Peek, depth: usize) -> Option<Value> {
    Some(match first {
        _ if depth > MAX_NESTING + 1 => return None,
        Peek::String => jiter.known_str().ok()?.into(),
        Peek::Null => jiter.known_null().map(|()| Value::Null).ok()?,
        Peek::True | Peek::False => jiter.known_bool(first).ok()?.into(),
        Peek::Array => {
            let (mut items, mut next) = (Vec::new(), jiter.known_array().ok()?);
            while let Some(first) = next {
                items.push(read(jiter, first, depth + 1)?);
                next = jiter.array_step().ok()?;
            }
            items.shrink_to_fit();
            items.into()
        }
        Peek::Object => {
            let (mut members, mut next) = (Vec::new(), jiter.known_object().ok()?.map(Text::from));
            while let Some(name) = next {
                let first = jiter.peek().ok()?;
                members.push((name, read(jiter, first, depth + 1)?));
                next = jiter.next_key().ok()?.map(Text::from);
            }
            Object::from_iter(members).into()
        }
        _ => Value::from_digits(str::from_utf8(jiter.known_number_bytes(first).ok()?).ok()?)?,
    })
}

/// What JSON has no form for is written as Couchbase writes it.
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Value::Missing | Value::Null => serializer.serialize_unit(),
            Value::Bool(truth) => truth.serialize(serializer),
            Value::Int(number) => number.serialize(serializer),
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
            Value::Binary(bytes) => format!("<binary ({} b)>", bytes.len()).serialize(serializer),
        }
    }
}

/// As JSON.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
