//! A look at a value, which for a string or an integer may still be in its document's text.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use crate::model::json::Form;
use crate::query::value::{INLINE_TEXT, Text};
use crate::query::{Account, Result, Value};

/// It is equal to another, and hashes as that does, if their values are equal.
#[derive(Clone, Copy)]
pub enum Peek<'a> {
    /// In UTF-8.
    Text(&'a [u8]),
    Int(i64),
    /// Neither of those.
    Other(&'a Value),
}

impl<'a> Peek<'a> {
    #[inline(always)]
    pub fn of(value: &'a Value) -> Peek<'a> {
        match value {
            Value::Text(text) => Peek::Text(text.as_bytes()),
            &Value::Int(number) => Peek::Int(number),
            other => Peek::Other(other),
        }
    }

    /// `None` unless the JSON in `text` needs no decoding.
    #[inline(always)]
    pub fn at(text: &'a [u8], form: Form) -> Option<Peek<'a>> {
        match form {
            Form::PlainText => Some(Peek::Text(&text[1..text.len() - 1])),
            Form::Digits => {
                let mut number = 0;
                for digit in text {
                    number = number * 10 + i64::from(digit - b'0');
                }
                Some(Peek::Int(number))
            }
            _ => None,
        }
    }

    /// For a use to which all strings are the same.
    #[inline(always)]
    pub fn with_any_text<T>(self, look: impl FnOnce(&Value) -> T) -> T {
        static ANY_TEXT: Value = Value::Text(Text::new_inline(""));
        match self {
            Peek::Text(_) => look(&ANY_TEXT),
            Peek::Int(number) => look(&Value::Int(number)),
            Peek::Other(value) => look(value),
        }
    }

    /// `None` unless both are strings or both are integers.
    #[inline(always)]
    pub fn compare(self, other: Peek) -> Option<Ordering> {
        match (self, other) {
            (Peek::Text(a), Peek::Text(b)) => Some(a.cmp(b)),
            (Peek::Int(a), Peek::Int(b)) => Some(a.cmp(&b)),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn weight(self) -> usize {
        match self {
            Peek::Text(text) => text.len(),
            Peek::Int(_) => 0,
            Peek::Other(value) => value.weight(),
        }
    }
}

impl PartialEq for Peek<'_> {
    #[inline(always)]
    fn eq(&self, other: &Peek) -> bool {
        match (*self, *other) {
            (Peek::Text(a), Peek::Text(b)) => a == b,
            (a, b) => a.with_any_text(|a| b.with_any_text(|b| a == b)),
        }
    }
}

impl Hash for Peek<'_> {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Peek::Text(text) => state.write(text),
            other => other.with_any_text(|value| value.hash(state)),
        }
    }
}

/// The value of the JSON in `text`.
#[inline]
pub fn value_of(text: &[u8], form: Form, memory: &mut Account) -> Result<Value> {
    match Peek::at(text, form) {
        Some(Peek::Int(number)) => Ok(Value::Int(number)),
        Some(Peek::Text(text)) if text.len() <= INLINE_TEXT => {
            Ok(str::from_utf8(text).expect("it is ASCII").into())
        }
        _ => Value::parse_stored(text, memory),
    }
}
