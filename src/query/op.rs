//! The operators, and what they make of values.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::functions::{self, memory_to_transpose, transpose};
use super::value::{COLLECTION_OVERHEAD, Object, Text, members_of, total_weight};
use super::{Budget, Error, Result, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Op {
    Member(Text),
    MemberIgnoringCase(Text),
    /// A member whose name is the second operand.
    MemberNamed,
    /// An array's element, or an object's member.
    Element,
    /// From the second operand to the third, or to the end.
    Slice,
    /// `[*]`: an array of objects as an object of arrays.
    Transpose,
    Negate,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Concat,
    Equal,
    Less,
    LessOrEqual,
    Between,
    /// With an escape character as a third operand, or a backslash. It is applied by [`like`].
    Like,
    In,
    Within,
    IsNull,
    IsMissing,
    IsValued,
    IsDistinct,
    Exists,
    Not,
    /// AND, OR and CASE evaluate only the operands that they need, so [`Op::apply`] is not for them.
    And,
    Or,
    /// Pairs of a condition and a result, then the result otherwise.
    Case,
    /// The same after a subject, which each condition is to equal.
    CaseOf,
    Array,
    /// Pairs of a name and a value.
    Object,
    /// The members of those operands that are objects.
    Merge,
    /// `.[name]i`.
    MemberNamedIgnoringCase,
}

impl Op {
    /// `None` unless this is `=`, `<` or `<=`.
    #[inline]
    pub fn compare(&self, a: &Value, b: &Value) -> Option<Value> {
        let order = |holds: fn(Ordering) -> bool| {
            a.compare(b)
                .map_or_else(|unknown| unknown, |order| holds(order).into())
        };
        match self {
            Op::Equal => Some(a.equals(b)),
            Op::Less => Some(order(Ordering::is_lt)),
            Op::LessOrEqual => Some(order(Ordering::is_le)),
            _ => None,
        }
    }

    /// The most that [`Op::apply`] allocates for these operands.
    #[inline]
    pub fn memory_needed(&self, operands: &[Value]) -> usize {
        // Members are gathered and then sorted, which takes as much again.
        let for_members = |count| COLLECTION_OVERHEAD + 2 * count * size_of::<(Text, Value)>();
        match (self, operands) {
            (Op::Array, items) => COLLECTION_OVERHEAD + size_of_val(items),
            (Op::Object, pairs) => for_members(pairs.len()),
            (Op::Merge, parts) => for_members(2 * members_of(parts).count()),
            (Op::Slice, [Value::Array(items), ..]) => COLLECTION_OVERHEAD + size_of_val(&items[..]),
            (Op::Transpose, [Value::Array(items)]) => memory_to_transpose(items),
            (Op::Concat, [Value::Text(_), ..]) => 2 * total_weight(operands),
            _ => 0,
        }
    }

    #[inline]
    pub fn apply(&self, operands: &[Value]) -> Result<Value> {
        use Value::{Missing, Null};
        Ok(match (self, operands) {
            (Op::Member(name), [object]) => object.member(name),
            (Op::Equal | Op::Less | Op::LessOrEqual, [a, b]) => self.compare(a, b).into(),
            (Op::IsMissing, [value]) => value.is_missing().into(),
            (Op::IsValued, [value]) => (!value.is_unknown()).into(),
            (Op::IsDistinct, [a, b]) => (a != b).into(),
            (Op::Array, items) => Value::from(items.to_vec()).checked()?,
            (Op::Object, pairs) => object(pairs).checked()?,
            (Op::Merge, parts) => {
                Value::from(Object::from_iter(members_of(parts).cloned())).checked()?
            }
            _ if operands.iter().any(Value::is_missing) => Missing,

            (Op::MemberIgnoringCase(name), [object])
            | (Op::MemberNamedIgnoringCase, [object, Value::Text(name)]) => {
                member_ignoring_case(object, name).map_or(Missing, |(_, value)| value.clone())
            }
            (Op::MemberNamed | Op::Element, [object, Value::Text(name)]) => object.member(name),
            (Op::Element, [array, Value::Int(index)]) => {
                let items = array.as_array().unwrap_or_default();
                let item = position(*index, items.len()).and_then(|index| items.get(index));
                item.cloned().unwrap_or_default()
            }
            (Op::Slice, [Value::Array(items), bounds @ ..]) => slice(items, bounds),
            (Op::Transpose, [Value::Array(items)]) => transpose(items).checked()?,
            (Op::Negate, [a]) => Value::Int(0).arithmetic(a, i128::checked_sub, |a, b| a - b),
            (Op::Add, [a, b]) => a.arithmetic(b, i128::checked_add, |a, b| a + b),
            (Op::Subtract, [a, b]) => a.arithmetic(b, i128::checked_sub, |a, b| a - b),
            (Op::Multiply, [a, b]) => a.arithmetic(b, i128::checked_mul, |a, b| a * b),
            (Op::Divide | Op::Remainder, [_, Value::Int(0)]) => Null,
            (Op::Divide, [a, b]) => {
                let exact = |a: i128, b| a.checked_div(b).filter(|quotient| quotient * b == a);
                a.arithmetic(b, exact, |a, b| a / b)
            }
            (Op::Remainder, [a, b]) => a.arithmetic(b, i128::checked_rem, |a, b| a % b),
            (Op::Concat, [Value::Text(a), Value::Text(b)]) => {
                Value::from([a.as_str(), b].concat()).checked()?
            }
            (Op::Between, [value, low, high]) => match (value.compare(low), value.compare(high)) {
                (Ok(low), Ok(high)) => (low.is_ge() && high.is_le()).into(),
                _ => Null,
            },
            (Op::In, [value, Value::Array(items)]) => is_among(value, items.iter()),
            (Op::Within, [value, whole @ (Value::Array(_) | Value::Object(_))]) => {
                is_among(value, descendants(whole).map(|(_, part)| part))
            }
            (Op::IsNull, [value]) => value.is_unknown().into(),
            (Op::Exists, [Value::Array(items)]) => (!items.is_empty()).into(),
            (Op::Not, [value]) if !value.is_unknown() => (!value.is_truthy()).into(),
            _ => Null,
        })
    }
}

/// A negative index counts from the end.
pub fn position(index: i64, len: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + len as i64 } else { index }).ok()
}

/// Unlike the other operators, it can take far longer than reading its operands does.
pub fn like(operands: &[Value], budget: &Budget) -> Result<Value> {
    Ok(match operands {
        _ if operands.iter().any(Value::is_missing) => Value::Missing,
        [Value::Text(text), Value::Text(pattern), escape @ ..] => {
            budget.work_on(text.len())?;
            functions::like(text, pattern, like_escape(escape.first())?, budget)?.into()
        }
        _ => Value::Null,
    })
}

pub fn like_escape(given: Option<&Value>) -> Result<char> {
    let Some(given) = given else { return Ok('\\') };
    let escape = given.as_str().and_then(|text| text.parse().ok());
    escape.ok_or_else(|| Error::evaluation("ESCAPE takes a single character"))
}

fn object(pairs: &[Value]) -> Value {
    let named = pairs
        .as_chunks()
        .0
        .iter()
        .filter(|[name, _]| !name.is_unknown());
    let members = named.map(|[name, value]| match name {
        Value::Text(name) => Some((name.clone(), value.clone())),
        _ => None,
    });
    members.collect::<Option<Object>>().into()
}

fn slice(items: &[Value], bounds: &[Value]) -> Value {
    let whole = Value::from(items.len());
    let (Some(start), Some(end)) = (bounds[0].as_i64(), bounds.get(1).unwrap_or(&whole).as_i64())
    else {
        return Value::Null;
    };
    let range = position(start, items.len()).zip(position(end, items.len()));
    let part = range.and_then(|(start, end)| items.get(start..end));
    part.map_or(Value::Missing, |part| part.to_vec().into())
}

/// Unknown if it is not found but an unknown was passed.
pub fn is_among<'a>(value: &Value, items: impl Iterator<Item = &'a Value>) -> Value {
    let mut unknown = None;
    for item in items {
        if value.is_unknown() || item.is_unknown() {
            unknown = unknown.max(Some(value.min(item).clone()));
        } else if value.equals(item).is_truthy() {
            return true.into();
        }
    }
    unknown.unwrap_or(false.into())
}

/// The elements with their positions, or the members with their names.
pub fn children(value: &Value) -> impl Iterator<Item = (Value, &Value)> {
    let elements = (0usize..)
        .map(Value::from)
        .zip(value.as_array().unwrap_or_default());
    let members = members_of(std::slice::from_ref(value));
    elements.chain(members.map(|(name, member)| (name.clone().into(), member)))
}

/// Children, their children and so on, each before its own.
pub fn descendants(value: &Value) -> impl Iterator<Item = (Value, &Value)> {
    let mut levels = vec![children(value)];
    std::iter::from_fn(move || {
        loop {
            let Some((place, child)) = levels.last_mut()?.next() else {
                levels.pop();
                continue;
            };
            levels.extend((child.depth() > 0).then(|| children(child)));
            return Some((place, child));
        }
    })
}

pub fn member_ignoring_case<'v>(object: &'v Value, name: &str) -> Option<&'v (Text, Value)> {
    let name = name.to_lowercase();
    (object.as_object()?.iter()).find(|(member, _)| member.to_lowercase() == name)
}
