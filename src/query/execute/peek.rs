//! Looking at variables and constants where they are, which is all that the usual filter or group
//! key needs. Nothing is copied, and a string need not have been made a value.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use super::Machine;
use super::document::Document;
use crate::model::json::{Form, Span};
use crate::query::op::{Op, like_escape};
use crate::query::plan::{Expr, Part, Var};
use crate::query::value::{INLINE_TEXT, Text};
use crate::query::{Account, Result, Value, functions};

/// A longer comparison has to be counted as work.
const SMALL_WEIGHT: usize = 256;

static MISSING: Value = Value::Missing;

/// Where a value is.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    InText(&'a Document<'a>, Span),
    Value(&'a Value),
}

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
    fn at(text: &'a [u8], form: Form) -> Option<Peek<'a>> {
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

impl Machine<'_> {
    /// `None` if it has to be evaluated.
    #[inline(always)]
    pub(super) fn peek<'a>(&'a self, expr: &'a Expr) -> Option<Peek<'a>> {
        match self.place_of(expr)? {
            Place::InText(document, span) => Peek::at(document.text_of(span), span.form),
            Place::Value(value) => Some(Peek::of(value)),
        }
    }

    /// `None` unless it is a constant, a variable or a path of names from one.
    #[inline(always)]
    pub(super) fn place_of<'a>(&'a self, expr: &'a Expr) -> Option<Place<'a>> {
        match expr {
            &Expr::Var(Var::Of(document, Part::Field(field))) => {
                self.documents[document].place_of(field)
            }
            Expr::Constant(value) => Some(Place::Value(value)),
            &Expr::Var(Var::Slot(slot)) => Some(Place::Value(&self.slots[slot])),
            Expr::Apply(Op::Member(name), object) => self.place_of_member(&object[0], name),
            _ => None,
        }
    }

    fn place_of_member<'a>(&'a self, object: &'a Expr, name: &str) -> Option<Place<'a>> {
        let member = match self.place_of(object)? {
            Place::InText(document, object) => {
                let member = document.outline().member(object, name, &document.bytes);
                member.map(|span| Place::InText(document, span))
            }
            Place::Value(object) => object
                .as_object()
                .and_then(|it| it.get(name))
                .map(Place::Value),
        };
        Some(member.unwrap_or(Place::Value(&MISSING)))
    }

    /// The value of a path to a scalar, if that needs no array or object to be made. A path to one
    /// of those has its whole field parsed, which is then kept for the next use.
    #[inline]
    pub(super) fn eval_in_place(&self, path: &Expr, made: &mut Account) -> Result<Option<Value>> {
        match self.place_of(path) {
            Some(Place::InText(document, span))
                if !matches!(span.form, Form::Array | Form::Object) =>
            {
                value_of(document.text_of(span), span.form, made).map(Some)
            }
            Some(Place::Value(value)) => Ok(Some(value.clone())),
            _ => Ok(None),
        }
    }

    /// Whether it holds, unless it has to be evaluated.
    #[inline]
    pub(super) fn test_in_place(&self, condition: &Expr) -> Option<bool> {
        let Expr::Apply(op, operands) = condition else {
            return None;
        };
        let lacks = |expr, is: fn(&Value) -> bool| Some(!self.peek(expr)?.with_any_text(is));
        let (a, b) = match (op, &operands[..]) {
            (_, [a, b]) => (self.peek(a)?, self.peek(b)?),
            (Op::IsValued, [a]) => return lacks(a, Value::is_unknown),
            (Op::Not, [Expr::Apply(Op::IsMissing, a)]) => return lacks(&a[0], Value::is_missing),
            (Op::Not, [Expr::Apply(Op::IsNull, a)]) => return lacks(&a[0], Value::is_unknown),
            _ => return None,
        };
        if let (Op::Like, Peek::Text(text), Peek::Text(pattern)) = (op, a, b) {
            return self.is_like(text, pattern);
        }
        if a.weight().min(b.weight()) > SMALL_WEIGHT {
            return None;
        }
        match (op, a.compare(b)) {
            (Op::Equal, Some(order)) => Some(order.is_eq()),
            (Op::Less, Some(order)) => Some(order.is_lt()),
            (Op::LessOrEqual, Some(order)) => Some(order.is_le()),
            _ => a.with_any_text(|a| b.with_any_text(|b| Some(op.compare(a, b)?.is_truthy()))),
        }
    }

    /// A limit that stops this stops the evaluation too, which reports it.
    fn is_like(&self, text: &[u8], pattern: &[u8]) -> Option<bool> {
        self.budget.work_on(text.len()).ok()?;
        let (text, pattern) = (str::from_utf8(text).ok()?, str::from_utf8(pattern).ok()?);
        functions::like(text, pattern, like_escape(None).ok()?, self.budget).ok()
    }
}
