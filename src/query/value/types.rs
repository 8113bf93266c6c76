//! A value, and the arrays and objects that hold more values. Each of those knows its weight and
//! depth, so limits are checked without a walk.

use std::ops::Deref;
use std::sync::{Arc, Weak};

use serde_json::value::RawValue;
pub use smol_str::SmolStr as Text;

use crate::query::{Account, Code, Error, Result};

/// What an array or object takes besides its parts, with the allocator's rounding.
pub const COLLECTION_OVERHEAD: usize = 80;
/// The same for a string that is too long to be held inline.
pub const TEXT_OVERHEAD: usize = 32;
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
    #[inline]
    pub fn is_missing(&self) -> bool {
        matches!(self, Value::Missing)
    }

    /// MISSING or NULL.
    #[inline]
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
    #[inline]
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
                Value::Text(text) => text_weight(text) - size_of::<Text>(),
                Value::Float(_, Some(digits)) => digits.get().len() + 2 * TEXT_OVERHEAD,
                Value::Array(array) => array.weight(),
                Value::Object(object) => object.weight(),
                Value::Binary(bytes) => bytes.len(),
                _ => 0,
            }
    }

    /// Adds it to a list that `memory` pays for, with all that the list holds.
    #[inline]
    pub fn push_onto(self, list: &mut Vec<Value>, memory: &mut Account) -> Result<()> {
        memory.charge(self.weight() - size_of::<Value>())?;
        memory.push(list, self)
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

#[inline]
fn text_weight(text: &Text) -> usize {
    size_of::<Text>() + usize::from(text.is_heap_allocated()) * (text.len() + TEXT_OVERHEAD)
}

/// Refuses a weight that no value may have.
#[inline]
pub fn check_weight(bytes: usize) -> Result<()> {
    if bytes > MAX_WEIGHT {
        let message = format!("a value would take over {} MiB", MAX_WEIGHT >> 20);
        return Err(Error::new(Code::MemoryLimit, message));
    }
    Ok(())
}

#[inline]
pub fn total_weight<'v>(values: impl IntoIterator<Item = &'v Value>) -> usize {
    values.into_iter().map(Value::weight).sum()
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

#[derive(Debug)]
struct Measured<T> {
    parts: Vec<T>,
    weight: usize,
    depth: usize,
}

impl<T> Measured<T> {
    fn new(parts: Vec<T>, measure: impl Fn(&T) -> (usize, usize)) -> Arc<Measured<T>> {
        let sizes = parts.iter().map(measure);
        let spare = (parts.capacity() - parts.len()) * size_of::<T>();
        let (weight, depth) = sizes.fold(
            (COLLECTION_OVERHEAD + spare, 1),
            |(total, deepest), (weight, depth)| {
                (
                    usize::saturating_add(total, weight),
                    usize::max(deepest, depth + 1),
                )
            },
        );
        Arc::new(Measured {
            parts,
            weight,
            depth,
        })
    }
}

/// May hold MISSING, which is written as `null`.
#[derive(Clone, Debug)]
pub struct Array(Arc<Measured<Value>>);

/// Recognises one array without keeping its items in memory.
#[derive(Default)]
pub struct Identity(Weak<Measured<Value>>);

impl Identity {
    pub fn is(&self, array: &Array) -> bool {
        self.0.as_ptr() == Arc::as_ptr(&array.0)
    }
}

impl Array {
    pub fn identity(&self) -> Identity {
        Identity(Arc::downgrade(&self.0))
    }

    fn weight(&self) -> usize {
        self.0.weight
    }

    fn depth(&self) -> usize {
        self.0.depth
    }
}

impl From<Vec<Value>> for Array {
    fn from(items: Vec<Value>) -> Array {
        Array(Measured::new(items, |item| (item.weight(), item.depth())))
    }
}

impl Deref for Array {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0.parts
    }
}

/// Its members are in order of name, and none is MISSING.
#[derive(Clone, Debug)]
pub struct Object(Arc<Measured<(Text, Value)>>);

impl Object {
    #[inline]
    pub fn get(&self, name: &str) -> Option<&Value> {
        let index = self.binary_search_by(|(member, _)| member.as_str().cmp(name));
        index.ok().map(|index| &self[index].1)
    }

    /// A copy with one member set, or removed if `value` is MISSING.
    pub fn with(&self, name: Text, value: Value) -> Object {
        self.iter().cloned().chain([(name, value)]).collect()
    }

    fn weight(&self) -> usize {
        self.0.weight
    }

    fn depth(&self) -> usize {
        self.0.depth
    }
}

/// The last of a name wins, and a MISSING one is left out.
impl<N: Into<Text>> FromIterator<(N, Value)> for Object {
    fn from_iter<I: IntoIterator<Item = (N, Value)>>(members: I) -> Object {
        let named = members
            .into_iter()
            .map(|(name, value)| (name.into(), value));
        let mut members: Vec<(Text, Value)> = named.collect();
        members.reverse();
        members.sort_by(|a, b| a.0.cmp(&b.0));
        members.dedup_by(|earlier, later| earlier.0 == later.0);
        members.retain(|(_, value)| !value.is_missing());
        Object(Measured::new(members, |(name, value)| {
            (text_weight(name) + value.weight(), value.depth())
        }))
    }
}

impl Deref for Object {
    type Target = [(Text, Value)];

    fn deref(&self) -> &[(Text, Value)] {
        &self.0.parts
    }
}

/// The members of those values that are objects.
pub fn members_of(values: &[Value]) -> impl Iterator<Item = &(Text, Value)> {
    let objects = values.iter().filter_map(Value::as_object);
    objects.flat_map(|object| object.iter())
}
