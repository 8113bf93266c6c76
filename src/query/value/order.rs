//! Comparing values: one total order for sorting, grouping and indexes, and the language's own
//! comparison, to which MISSING and NULL are unknown.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use bytes::Buf;

use super::json::MAX_EXACT;
use super::{Object, Value};

impl Value {
    #[inline]
    fn rank(&self) -> u8 {
        match self {
            Value::Missing => 1,
            Value::Null => 2,
            Value::Bool(false) => 3,
            Value::Bool(true) => 4,
            Value::Int(_) | Value::Uint(_) | Value::Float(..) => 5,
            Value::Text(_) => 6,
            Value::Array(_) => 7,
            Value::Object(_) => 8,
            Value::Binary(_) => 9,
        }
    }

    /// A number as bytes would sort it: the nearest float, with NaN first, then what that misses.
    #[inline]
    fn number_key(&self) -> Option<(u64, i16)> {
        let float = self.as_f64()?;
        let error = match float.abs() < MAX_EXACT {
            true => 0,
            false => self.as_integer().map_or(0, |int| int - float as i128),
        };
        let bits = match float.to_bits() {
            _ if float.is_nan() => 0,
            bits if float < 0.0 => !bits,
            bits => bits | 1 << 63,
        };
        Some((bits, error as i16))
    }

    /// As `<` and `>` see it. `Err` holds the MISSING or NULL that leaves it unknown.
    #[inline]
    pub fn compare(&self, other: &Value) -> Result<Ordering, Value> {
        let is_difference = |order: &Result<Ordering, Value>| *order != Ok(Ordering::Equal);
        match (self, other) {
            (Value::Missing, _) | (_, Value::Missing) => Err(Value::Missing),
            (Value::Null, _) | (_, Value::Null) => Err(Value::Null),
            (Value::Array(a), Value::Array(b)) => {
                (a.iter().zip(b.iter()).map(|(a, b)| a.compare(b)))
                    .find(is_difference)
                    .unwrap_or(Ok(a.len().cmp(&b.len())))
            }
            (Value::Object(a), Value::Object(b)) if a.len() == b.len() => {
                let mut members = a.iter().zip(b.iter()).map(|(a, b)| match a.0.cmp(&b.0) {
                    Ordering::Equal => a.1.compare(&b.1),
                    by_name => Ok(by_name),
                });
                members.find(is_difference).unwrap_or(Ok(Ordering::Equal))
            }
            _ => Ok(self.cmp(other)),
        }
    }

    /// As `=` sees it: true, false, MISSING or NULL. Any certain difference makes it false.
    #[inline]
    pub fn equals(&self, other: &Value) -> Value {
        let all = |parts: &mut dyn Iterator<Item = Value>| {
            let parts = parts.filter(|part| !part.is_truthy());
            // In the total order FALSE is above both unknowns, and must win over them.
            let worst = parts.min_by_key(|part| (part.is_unknown(), part.rank()));
            worst.unwrap_or(Value::Bool(true))
        };
        match (self, other) {
            (Value::Int(a), Value::Int(b)) => Value::Bool(a == b),
            (Value::Text(a), Value::Text(b)) => Value::Bool(a == b),
            (Value::Missing, _) | (_, Value::Missing) => Value::Missing,
            (Value::Null, _) | (_, Value::Null) => Value::Null,
            (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
                all(&mut a.iter().zip(b.iter()).map(|(a, b)| a.equals(b)))
            }
            (Value::Object(a), Value::Object(b)) if a.len() == b.len() => {
                let members = a.iter().zip(b.iter());
                all(&mut members.map(|(a, b)| {
                    if a.0 == b.0 {
                        a.1.equals(&b.1)
                    } else {
                        false.into()
                    }
                }))
            }
            _ => Value::Bool(self == other),
        }
    }

    /// Appends bytes that sort as the value does. No value's bytes start with another's, and the
    /// first is never 0 or 255.
    pub fn write_sort_key(&self, out: &mut impl Extend<u8>) {
        out.extend([self.rank()]);
        match self {
            Value::Text(text) => write_terminated(text.as_bytes(), out),
            Value::Binary(bytes) => write_terminated(bytes, out),
            Value::Array(items) => {
                items.iter().for_each(|item| item.write_sort_key(out));
                out.extend([0]);
            }
            Value::Object(members) => {
                out.extend((members.len() as u32).to_be_bytes());
                for (name, value) in members.iter() {
                    write_terminated(name.as_bytes(), out);
                    value.write_sort_key(out);
                }
            }
            other => {
                if let Some((bits, error)) = other.number_key() {
                    out.extend(bits.to_be_bytes());
                    out.extend((error as u16 ^ 0x8000).to_be_bytes());
                }
            }
        }
    }

    /// Takes what [`Value::write_sort_key`] wrote off `bytes`, and returns a value equal to that one.
    pub fn take_sort_key(bytes: &mut &[u8]) -> Option<Value> {
        let text = |bytes: &mut &[u8]| String::from_utf8(take_terminated(bytes)?).ok();
        Some(match bytes.try_get_u8().ok()? {
            1 => Value::Missing,
            2 => Value::Null,
            rank @ (3 | 4) => Value::Bool(rank == 4),
            5 => {
                let bits = bytes.try_get_u64().ok()?;
                let error = (bytes.try_get_u16().ok()? ^ 0x8000) as i16;
                let float = f64::from_bits(if bits >> 63 == 1 {
                    bits ^ 1 << 63
                } else {
                    !bits
                });
                match float.fract() == 0.0 && float.abs() <= u64::MAX as f64 {
                    true => (float as i128 + i128::from(error)).into(),
                    false => float.into(),
                }
            }
            6 => text(bytes)?.into(),
            7 => {
                let mut items = Vec::new();
                while *bytes.first()? != 0 {
                    items.push(Value::take_sort_key(bytes)?);
                }
                bytes.advance(1);
                Value::from(items).checked().ok()?
            }
            8 => {
                let members = (0..bytes.try_get_u32().ok()?)
                    .map(|_| Some((text(bytes)?, Value::take_sort_key(bytes)?)));
                Value::from(members.collect::<Option<Object>>()?)
                    .checked()
                    .ok()?
            }
            9 => Value::Binary(take_terminated(bytes)?.into()),
            _ => return None,
        })
    }

    /// Appends what the sort key of every string with this prefix starts with.
    pub fn write_prefix_key(prefix: &str, out: &mut Vec<u8>) {
        Value::from(prefix).write_sort_key(out);
        out.truncate(out.len() - TERMINATOR.len());
    }

    /// The least string whose sort key is not below these bytes, which may end anywhere in one.
    /// Past all strings, it is a byte that none has.
    pub fn first_text_from(bound: &[u8]) -> Vec<u8> {
        let rank = Value::from("").rank();
        let Some(rest) = bound.strip_prefix(&[rank]) else {
            return Vec::from_iter((bound.first() > Some(&rank)).then_some(u8::MAX));
        };
        let mut rest = rest.iter().copied();
        let unescaped = std::iter::from_fn(|| match rest.next()? {
            0 => rest.next()?.checked_sub(1),
            byte => Some(byte),
        });
        unescaped.collect()
    }
}

/// A zero within the bytes is followed by 1, so that the end sorts before it.
const TERMINATOR: [u8; 2] = [0, 0];

fn write_terminated(bytes: &[u8], out: &mut impl Extend<u8>) {
    for run in bytes.split_inclusive(|&byte| byte == 0) {
        out.extend(run.iter().copied());
        out.extend(run.ends_with(&[0]).then_some(1));
    }
    out.extend(TERMINATOR);
}

fn take_terminated(bytes: &mut &[u8]) -> Option<Vec<u8>> {
    let mut taken = Vec::new();
    loop {
        taken.extend_from_slice(bytes.split_off(..=memchr::memchr(0, bytes)?)?);
        if bytes.try_get_u8().ok()? == 0 {
            return taken.pop().map(|_| taken);
        }
    }
}

impl Ord for Value {
    #[inline]
    fn cmp(&self, other: &Value) -> Ordering {
        match (self, other) {
            (Value::Int(a), Value::Int(b)) => a.cmp(b),
            (Value::Text(a), Value::Text(b)) => a.cmp(b),
            (Value::Array(a), Value::Array(b)) => a[..].cmp(b),
            (Value::Object(a), Value::Object(b)) => (a.len(), &a[..]).cmp(&(b.len(), &b[..])),
            (Value::Binary(a), Value::Binary(b)) => a.cmp(b),
            _ => (self.rank(), self.number_key()).cmp(&(other.rank(), other.number_key())),
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Value) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    #[inline]
    fn eq(&self, other: &Value) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

impl Hash for Value {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Value::Text(text) => text.hash(state),
            Value::Array(items) => items[..].hash(state),
            Value::Object(members) => members[..].hash(state),
            Value::Binary(bytes) => bytes.hash(state),
            other => (other.rank(), other.number_key()).hash(state),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_and_their_sort_keys_follow_the_order_of_the_language() {
        let ascending = r#"[null, false, true, -1e300, -9223372036854775807, -1.5, -1, 0, 0.5,
            9007199254740992, 9007199254740993, 9223372036854775806, 9223372036854775807,
            9223372036854775808, 9223372036854775809, 9999999999999999999, 1e19, 10000000000000000001,
            18446744073709551001, 18446744073709551002, 18446744073709551615, 18446744073709551616,
            "", "\u0000", "\u0001", "a", "a\u0000", "ab", "é", [], [null], [1], [1, 1], [2],
            {}, {"a": 2}, {"b": 1}, {"a": 1, "b": 1}]"#;
        let values = Value::from_json(ascending.as_bytes()).unwrap();
        let key = |value: &Value| {
            let mut key = Vec::new();
            value.write_sort_key(&mut key);
            key
        };
        for pair in values.as_array().unwrap().windows(2) {
            assert!(
                pair[0] < pair[1] && key(&pair[0]) < key(&pair[1]),
                "{pair:?}"
            );
            assert!(!key(&pair[1]).starts_with(&key(&pair[0])), "{pair:?}");
            assert_eq!(
                Value::take_sort_key(&mut &key(&pair[1])[..]).as_ref(),
                Some(&pair[1])
            );
        }
    }
}
