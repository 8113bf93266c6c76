//! Working on the text of a document that may not fit in memory once it is parsed.
//!
//! Parsed JSON takes about five times its length. So the arrays and objects of a large document stay
//! as text while a query only takes parts of them, counts or steps through their elements, or
//! returns them. Any other use parses the array or object that it needs.

use std::ops::Range;

use super::Machine;
use super::document::{Document, LONGEST_PARSED_PART, range_within};
use crate::model::json::Reader;
use crate::query::op::Op;
use crate::query::plan::{Expr, Var};
use crate::query::{Account, Result, Value};

/// One JSON value within the bytes of a document variable.
pub struct Excerpt {
    document: usize,
    range: Range<usize>,
}

/// The elements of an array that are yet to be read. Only the last one read is in memory.
pub struct Elements<'p> {
    rest: Excerpt,
    memory: Account<'p>,
}

impl Excerpt {
    fn text<'d>(&self, documents: &'d [Document]) -> &'d [u8] {
        &documents[self.document].bytes[self.range.clone()]
    }
}

impl Elements<'_> {
    pub fn next(&mut self, documents: &[Document]) -> Result<Option<Value>> {
        let rest = self.rest.text(documents);
        let mut reader = Reader::new(rest);
        let before = reader.token(",").or_else(|| reader.token("["));
        let Some(element) = before.and_then(|()| reader.raw_value()) else {
            return Ok(None);
        };
        self.rest.range.start += range_within(rest, element).end;
        self.memory.shrink_to(0);
        self.memory.budget().work_on(element.len())?;
        Value::parse(element, &mut self.memory)
    }
}

impl<'p> Machine<'p> {
    /// Where the value of `expr` is, if it is a path into text that has not been parsed.
    #[inline]
    fn locate(&self, expr: &Expr) -> Result<Option<Excerpt>> {
        match expr {
            &Expr::Var(Var::Of(document, part)) => {
                let range = self.documents[document].unparsed(part);
                Ok(range.map(|range| Excerpt { document, range }))
            }
            Expr::Apply(op @ (Op::Member(_) | Op::Element), operands) => {
                self.locate_part(op, operands)
            }
            _ => Ok(None),
        }
    }

    fn locate_part(&self, op: &Op, operands: &[Expr]) -> Result<Option<Excerpt>> {
        let Some(parent) = self.locate(&operands[0])? else {
            return Ok(None);
        };
        self.budget.work_on(parent.range.len())?;
        let (mut reader, mut found) = (Reader::new(parent.text(&self.documents)), None);
        match (op, operands) {
            // As in parsing, the last member of a name wins.
            (Op::Member(wanted), _) => reader.members(|reader, name| {
                let value = reader.raw_value()?;
                found = name.spells(wanted).then_some(value).or(found);
                Some(())
            }),
            (_, &[_, Expr::Constant(Value::Int(index))]) => {
                let from_end = || self.count_elements(&parent).unwrap_or(0) as i64 + index;
                let mut to_skip = if index < 0 { from_end() } else { index };
                reader.elements(|reader| {
                    found = Some(reader.raw_value()?).filter(|_| to_skip == 0);
                    to_skip -= 1;
                    found.is_none().then_some(())
                })
            }
            _ => None,
        };
        let range = found.map(|text| range_within(&self.documents[parent.document].bytes, text));
        Ok(range.map(|range| Excerpt { range, ..parent }))
    }

    fn count_elements(&self, array: &Excerpt) -> Option<usize> {
        let mut count = 0;
        let mut reader = Reader::new(array.text(&self.documents));
        reader.elements(|reader| reader.skip().map(|_| count += 1))?;
        Some(count)
    }

    /// The value of a path or of ARRAY_LENGTH, if it can be had from text that is not parsed.
    #[inline]
    pub(super) fn eval_from_text(&self, expr: &Expr, made: &mut Account) -> Result<Option<Value>> {
        match expr {
            Expr::Call(function, array) if function.name() == "array_length" => {
                let Some(array) = self.locate(&array[0])? else {
                    return Ok(None);
                };
                self.budget.work_on(array.range.len())?;
                Ok(Some(self.count_elements(&array).into()))
            }
            path => match self.locate(path)? {
                Some(excerpt) => Value::parse(excerpt.text(&self.documents), made),
                None => Ok(None),
            },
        }
    }

    /// `None` unless `expr` is an array that has not been parsed.
    #[inline]
    pub(super) fn elements_in_text(&self, expr: &Expr) -> Result<Option<Elements<'p>>> {
        let is_array = |excerpt: &Excerpt| excerpt.text(&self.documents).starts_with(b"[");
        Ok(self.locate(expr)?.filter(is_array).map(|rest| Elements {
            rest,
            memory: self.budget.account(),
        }))
    }

    /// Evaluates a row of the statement's results. Parts of it may only be fit to be written.
    #[inline]
    pub(super) fn eval_result(&mut self, expr: &Expr, held: &mut Account<'p>) -> Result<Value> {
        match self.documents.iter().any(Document::has_unparsed) {
            true => self.eval_leaving_text(expr, held),
            false => self.eval_held(expr, held),
        }
    }

    fn eval_leaving_text(&mut self, expr: &Expr, held: &mut Account<'p>) -> Result<Value> {
        let is_constructor = |part: &Expr| matches!(part, Expr::Apply(Op::Object, _));
        let path = match expr {
            Expr::Apply(Op::Object, pairs) => {
                let mut values = Vec::new();
                for [name, value] in pairs.as_chunks().0 {
                    let pair = [
                        self.eval_held(name, held)?,
                        self.eval_leaving_text(value, held)?,
                    ];
                    held.push(&mut values, pair)?;
                }
                held.charge(Op::Object.memory_needed(values.as_flattened()))?;
                return Op::Object.apply(values.as_flattened());
            }
            // `SELECT *`, perhaps beside named results.
            Expr::Apply(Op::Merge, parts) if parts.iter().all(is_constructor) => {
                let objects = parts.iter().map(|part| self.eval_leaving_text(part, held));
                let objects = objects.collect::<Result<Vec<_>>>()?;
                held.charge(Op::Merge.memory_needed(&objects))?;
                return Op::Merge.apply(&objects);
            }
            // `SELECT d.*` alone, which is `d` if that is an object.
            Expr::Apply(Op::Merge, parts) if parts.len() == 2 && parts[1].operands().is_empty() => {
                (self.locate(&parts[0])?).filter(|it| it.text(&self.documents).starts_with(b"{"))
            }
            other => self.locate(other)?,
        };
        match path.filter(|excerpt| excerpt.range.len() > LONGEST_PARSED_PART) {
            Some(excerpt) => {
                held.charge(excerpt.range.len())?;
                Ok(Value::unparsed(excerpt.text(&self.documents)))
            }
            None => self.eval_held(expr, held),
        }
    }
}
