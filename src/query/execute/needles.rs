//! The strings that a condition needs a document's text to have.
//!
//! `level = "ERROR"` can hold only of a document that has the bytes `"ERROR"`, or spells them with
//! an escape. Most characters have no escape but `\u`, so a needle is made of those alone.

use crate::query::Value;
use crate::query::functions::{like_literals, lower, upper};
use crate::query::op::{Op, like_escape};
use crate::query::plan::{Expr, Part, Var};
use crate::query::syntax::ast::LoopKind;

/// A shorter needle is found nearly everywhere.
const SHORTEST_NEEDLE: usize = 3;
/// No needle is made of a longer constant.
const LONGEST_CONSTANT: usize = 256;
/// More searches than these for one condition would cost what parsing does.
const MOST_CHOICES: usize = 4;

/// It maps each character on its own, so it does to a string what it does to the whole document.
pub type ChangeCase = fn(&str) -> String;

pub struct Needle {
    pub text: String,
    /// What is done to the document before the search.
    pub case: Option<ChangeCase>,
}

/// One of them is in the text of each document of which `condition` is true, unless that has a `\u`.
pub fn needles(condition: &Expr, document: usize) -> Option<Vec<Needle>> {
    let locals = Vec::new();
    Scope { document, locals }.needles(condition)
}

/// The variables whose values are written in the document.
struct Scope {
    document: usize,
    locals: Vec<usize>,
}

/// How a condition's operand is made from something that is written in the document.
#[derive(Clone, Copy, Default)]
struct Subject {
    case: Option<ChangeCase>,
    /// By `TO_STRING`, so it may be written with no quotes, or as a number in another form.
    is_converted: bool,
}

impl Scope {
    /// Nothing follows from a negation, so NOT is not looked into.
    fn needles(&mut self, condition: &Expr) -> Option<Vec<Needle>> {
        let choices = match (condition, condition.operands()) {
            (
                Expr::Apply(Op::Equal, _),
                [operand, Expr::Constant(value)] | [Expr::Constant(value), operand],
            ) => match value.is_unknown() {
                true => Vec::new(),
                false => vec![self.subject(operand)?.equal_to(value)?],
            },
            (Expr::Apply(Op::In, _), [operand, Expr::Constant(Value::Array(items))])
                if items.len() <= MOST_CHOICES =>
            {
                let subject = self.subject(operand)?;
                let each = items.iter().map(|item| subject.equal_to(item));
                each.collect::<Option<_>>()?
            }
            (Expr::Apply(Op::In, _), [Expr::Constant(value), array]) if self.is_written(array) => {
                vec![Subject::default().equal_to(value)?]
            }
            (Expr::Apply(Op::Like, _), [operand, Expr::Constant(pattern)]) => {
                let literals = like_literals(short_text(pattern)?, like_escape(None).ok()?);
                vec![(self.subject(operand)?).containing(literals.iter().map(String::as_str))?]
            }
            (Expr::Call(function, _), [operand, Expr::Constant(value)])
                if function.name() == "contains" =>
            {
                vec![self.subject(operand)?.containing([short_text(value)?])?]
            }
            (Expr::Loop(LoopKind::Any | LoopKind::AnyAndEvery, bindings, _), [source, test])
                if self.is_written(source) =>
            {
                self.locals.push(bindings[0].level + 1);
                let found = self.needles(test);
                self.locals.pop();
                found?
            }
            (Expr::Apply(Op::And, _), parts) => parts.iter().find_map(|it| self.needles(it))?,
            (Expr::Apply(Op::Or, _), parts) if parts.len() <= MOST_CHOICES => {
                let each: Option<Vec<_>> = parts.iter().map(|it| self.needles(it)).collect();
                each?.into_iter().flatten().collect()
            }
            _ => return None,
        };
        (choices.len() <= MOST_CHOICES).then_some(choices)
    }

    fn subject(&self, operand: &Expr) -> Option<Subject> {
        let with_case = |inner, case: ChangeCase| {
            let mut subject = self.subject(inner)?;
            subject.case.replace(case).is_none().then_some(subject)
        };
        match (operand, operand.operands()) {
            _ if self.is_written(operand) => Some(Subject::default()),
            (Expr::Call(function, _), [inner]) => match function.name() {
                "lower" => with_case(inner, lower),
                "upper" => with_case(inner, upper),
                "to_string" => Some(Subject {
                    is_converted: true,
                    ..self.subject(inner)?
                }),
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether its value is MISSING, NULL, something that is written in the document, or an array of those.
    fn is_written(&self, expr: &Expr) -> bool {
        let all_are = |operands: &[Expr]| operands.iter().all(|it| self.is_written(it));
        match expr {
            Expr::Var(Var::Of(of, Part::Field(_) | Part::Whole)) => *of == self.document,
            Expr::Var(Var::Local(local)) => self.locals.contains(local),
            Expr::Apply(Op::Member(_) | Op::Element, operands) => self.is_written(&operands[0]),
            Expr::Apply(Op::Array, items) => all_are(items),
            Expr::Call(function, arguments) => {
                matches!(function.name(), "to_array" | "ifmissing") && all_are(arguments)
            }
            _ => false,
        }
    }
}

impl Subject {
    fn equal_to(self, value: &Value) -> Option<Needle> {
        let text = short_text(value)?;
        match self.is_converted || text.contains(has_other_spelling) {
            true => self.containing([text]),
            false => Some(self.needle(format!("\"{text}\""))),
        }
    }

    /// For a string that contains all of `texts`.
    fn containing<'a>(self, texts: impl IntoIterator<Item = &'a str>) -> Option<Needle> {
        let pieces = (texts
            .into_iter()
            .flat_map(|it| it.split(has_other_spelling)))
        .filter(|piece| !(self.is_converted && piece.chars().all(may_be_in_number)));
        let longest = pieces.max_by_key(|piece| piece.len())?;
        (longest.len() >= SHORTEST_NEEDLE).then(|| self.needle(longest.to_owned()))
    }

    fn needle(self, text: String) -> Needle {
        let case = self.case;
        Needle { text, case }
    }
}

fn short_text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| text.len() <= LONGEST_CONSTANT)
}

/// It has a short escape, or stands for bytes that are not UTF-8.
fn has_other_spelling(c: char) -> bool {
    matches!(c, ..' ' | '"' | '\\' | '/' | char::REPLACEMENT_CHARACTER)
}

/// As in `-1.5e3` or `+Inf`.
fn may_be_in_number(c: char) -> bool {
    c.is_ascii_digit() || "+-.einf".contains(c.to_ascii_lowercase())
}
