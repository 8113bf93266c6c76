//! Looking at variables and constants where they are, which is all that the usual filter or group
//! key needs. Nothing is copied, and a string need not have been made a value.

use super::Machine;
use super::document::Place;
use super::key_table::{Found, KeyTable};
use super::peek::{Peek, value_of};
use crate::model::json::Form;
use crate::query::op::{Op, like_escape};
use crate::query::plan::{Expr, Part, Var};
use crate::query::{Account, Result, Value, functions};

/// A longer comparison has to be counted as work.
const SMALL_WEIGHT: usize = 256;
/// A key of more parts is always evaluated.
const MOST_PEEKED: usize = 4;

static MISSING: Value = Value::Missing;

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

    /// Looks for the value that `key` has now, unless that has to be evaluated.
    #[inline]
    pub(super) fn find_in_place(&self, key: &[Expr], table: &KeyTable) -> Result<Option<Found>> {
        let (mut parts, mut weight) = ([Peek::Int(0); MOST_PEEKED], 0);
        for (place, expr) in key.iter().enumerate() {
            let (Some(part), Some(peeked)) = (parts.get_mut(place), self.peek(expr)) else {
                return Ok(None);
            };
            *part = peeked;
            weight += peeked.weight();
        }
        self.budget.work_on(weight)?;
        Ok(Some(table.find_by(key.len(), |place| parts[place])))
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
