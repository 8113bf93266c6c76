//! SQL++ values: JSON's, plus MISSING and binary. They are immutable and cheap to clone.

mod collection;
mod fields;
mod json;
mod order;
mod rewrite;

use std::sync::Arc;

use serde_json::value::RawValue;
pub use smol_str::SmolStr as Text;

use super::{Code, Error, Result};
pub use collection::{Array, Identity, Object};
pub use fields::read_fields;
pub use json::MAX_NESTING;
pub use rewrite::rewrite;

/// The most that one value may weigh. Shared parts count each time, as they would when written.
pub const MAX_WEIGHT: usize = 256 << 20;
pub const MAX_DEPTH: usize = 256;

/// Its `Ord` is SQL++'s order across types, which is that of the variants. The `=` and `<` of the
/// language are [`Value::compare`].
#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Missing,
    Null,
    Bool(bool),
    Int(i64),
    /// Only what is too large for `Int`, so that each integer has one form.
    Uint(u64),
    /// Make one with `Value::from`, which leaves whole numbers to `Int`. A number written with more
    /// digits than a double holds also has them, so that it is passed on unchanged.
    Float(f64, Option<Arc<Box<RawValue>>>),
    Text(Text),
    Array(Array),
    Object(Object),
    /// A stored value that is not JSON, or the text of what lies deeper than [`MAX_NESTING`].
    Binary(Arc<[u8]>),
}

impl Value {
    pub fn is_missing(&self) -> bool {
        matches!(self, Value::Missing)
    }

    /// MISSING or NULL.
    pub fn is_unknown(&self) -> bool {
        matches!(self, Value::Missing | Value::Null)
    }

    /// Whether it passes a WHERE.
    #[inline]
    pub fn is_truthy(&self) -> bool {
        match self {
            Value::Missing | Value::Null => false,
            Value::Bool(truth) => *truth,
            Value::Int(number) => *number != 0,
            Value::Uint(_) => true,
            Value::Float(number, _) => number.abs() > 0.0,
            Value::Text(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            Value::Object(members) => !members.is_empty(),
            Value::Binary(bytes) => !bytes.is_empty(),
        }
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Value::Missing => "missing",
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Int(_) | Value::Uint(_) | Value::Float(..) => "number",
            Value::Text(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
            Value::Binary(_) => "binary",
        }
    }

    /// Any number.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Value::Int(number) => Some(number as f64),
            Value::Uint(number) => Some(number as f64),
            Value::Float(number, _) => Some(number),
            _ => None,
        }
    }

    /// Any integer that is held exactly, signed or unsigned.
    #[inline]
    pub fn as_integer(&self) -> Option<i128> {
        match *self {
            Value::Int(number) => Some(number.into()),
            Value::Uint(number) => Some(number.into()),
            _ => None,
        }
    }

    pub fn as_i64(&self) -> Option<i64> {
        if let Value::Int(number) = *self {
            Some(number)
        } else {
            None
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Value::Text(text) = self {
            Some(text)
        } else {
            None
        }
    }

    pub fn as_array(&self) -> Option<&[Value]> {
        if let Value::Array(items) = self {
            Some(items)
        } else {
            None
        }
    }

    pub fn as_object(&self) -> Option<&Object> {
        if let Value::Object(members) = self {
            Some(members)
        } else {
            None
        }
    }

    /// MISSING unless this is an object with such a member.
    pub fn member(&self, name: &str) -> Value {
        let member = self.as_object().and_then(|object| object.get(name));
        member.cloned().unwrap_or_default()
    }

    /// About the memory that it would take if nothing in it were shared. Takes constant time.
    #[inline]
    pub fn weight(&self) -> usize {
        size_of::<Value>()
            + match self {
                Value::Text(text) if text.is_heap_allocated() => text.len() + 16,
                Value::Float(_, Some(digits)) => digits.get().len() + 32,
                Value::Array(array) => array.weight(),
                Value::Object(object) => object.weight(),
                Value::Binary(bytes) => bytes.len(),
                _ => 0,
            }
    }

    pub fn depth(&self) -> usize {
        match self {
            Value::Array(array) => array.depth(),
            Value::Object(object) => object.depth(),
            _ => 0,
        }
    }

    /// Refuses a value that is too large or too deep to be worked on.
    #[inline]
    pub fn checked(self) -> Result<Value> {
        check_weight(self.weight())?;
        if self.depth() > MAX_DEPTH {
            return Err(Error::evaluation(format!(
                "a value is nested over {MAX_DEPTH} deep"
            )));
        }
        Ok(self)
    }

    /// Exact for integers while the result fits 64 bits. NULL unless both are numbers.
    #[inline]
    pub fn arithmetic(
        &self,
        other: &Value,
        exact: impl FnOnce(i128, i128) -> Option<i128>,
        approximate: impl FnOnce(f64, f64) -> f64,
    ) -> Value {
        if let (Some(a), Some(b)) = (self.as_integer(), other.as_integer())
            && let Some(result) = exact(a, b)
        {
            return result.into();
        }
        (self.as_f64().zip(other.as_f64()))
            .map(|(a, b)| approximate(a, b))
            .into()
    }
}

/// To be called before building something that will weigh `bytes`.
#[inline]
pub fn check_weight(bytes: usize) -> Result<()> {
    if bytes > MAX_WEIGHT {
        let message = format!("a value would take over {} MiB", MAX_WEIGHT >> 20);
        return Err(Error::new(Code::MemoryLimit, message));
    }
    Ok(())
}

impl From<f64> for Value {
    #[inline]
    fn from(number: f64) -> Value {
        // The least i64 is left out, or sums just below the range would pass for exact.
        if number.fract() == 0.0 && number.abs() < i64::MAX as f64 {
            Value::Int(number as i64)
        } else {
            Value::Float(number, None)
        }
    }
}

impl From<i128> for Value {
    #[inline]
    fn from(number: i128) -> Value {
        match (number.try_into(), number.try_into()) {
            (Ok(signed), _) => Value::Int(signed),
            (_, Ok(unsigned)) => Value::Uint(unsigned),
            _ => Value::Float(number as f64, None),
        }
    }
}

macro_rules! from {
    ($($source:ty => |$name:ident| $value:expr,)*) => {$(
        impl From<$source> for Value {
            #[inline]
            fn from($name: $source) -> Value {
                $value
            }
        }
    )*};
}

from! {
    bool => |truth| Value::Bool(truth),
    i64 => |number| Value::Int(number),
    u64 => |number| Value::from(i128::from(number)),
    usize => |number| Value::from(number as u64),
    &str => |text| Value::Text(text.into()),
    String => |text| Value::Text(text.into()),
    Text => |text| Value::Text(text),
    Vec<Value> => |items| Value::Array(items.into()),
    Object => |object| Value::Object(object),
}

/// `None` is NULL, which is what a function makes of an argument of the wrong type.
impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::Null, Into::into)
    }
}

impl FromIterator<Value> for Value {
    fn from_iter<I: IntoIterator<Item = Value>>(items: I) -> Value {
        Vec::from_iter(items).into()
    }
}
