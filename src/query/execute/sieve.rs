//! Passing over documents whose bytes show that they fail a condition, before they are parsed.
//!
//! `level = "ERROR"` can hold only of a document that has the bytes `"ERROR"`, or spells them with
//! an escape. Most characters have no escape but `\u`, so a needle is made of those alone, and any
//! document with a `\u` passes. Whatever passes is still tested as any other document is.

use memchr::memmem::{self, Finder};

use crate::query::Value;
use crate::query::functions::like_literals;
use crate::query::op::{Op, like_escape};
use crate::query::plan::{Expr, Part, Var};

/// A shorter needle is found nearly everywhere.
const SHORTEST_NEEDLE: usize = 3;
/// No needle is made of a longer constant.
const LONGEST_CONSTANT: usize = 256;
/// More searches than these for one condition would cost what parsing does.
const MOST_CHOICES: usize = 4;
const MOST_SCREENS: usize = 4;
/// A screen is judged each time that it has been tried this often. Unless it has stopped one
/// document in four, it is not tried on the next [`REST`].
const TRIAL: u32 = 256;
const REST: u32 = 16 * TRIAL;

pub struct Sieve(Vec<Screen>);

/// Stops a document that has none of its needles.
struct Screen {
    needles: Vec<Finder<'static>>,
    tried: u32,
    stopped: u32,
    rests_for: u32,
}

impl Sieve {
    /// For the document variable `document`, where all `conditions` must hold.
    pub fn new(conditions: &[Expr], document: usize) -> Sieve {
        // Passing over a document must not hide the error that an earlier condition has for it.
        let harmless = conditions.iter().take_while(|it| it.cannot_fail());
        let screens = harmless
            .filter_map(|it| needles(it, document))
            .map(|needles| Screen {
                needles: (needles.iter().map(|it| Finder::new(it).into_owned())).collect(),
                tried: 0,
                stopped: 0,
                rests_for: 0,
            });
        Sieve(screens.take(MOST_SCREENS).collect())
    }

    #[inline]
    pub fn may_pass(&mut self, document: &[u8]) -> bool {
        self.0.iter_mut().all(|screen| screen.may_pass(document))
    }
}

impl Screen {
    #[inline]
    fn may_pass(&mut self, document: &[u8]) -> bool {
        if self.rests_for > 0 {
            self.rests_for -= 1;
            return true;
        }
        let passes = self.needles.iter().any(|it| it.find(document).is_some())
            || memchr::memchr(b'\\', document)
                .is_some_and(|first| memmem::find(&document[first..], b"\\u").is_some());
        self.tried += 1;
        self.stopped += u32::from(!passes);
        if self.tried == TRIAL {
            self.rests_for = if self.stopped < TRIAL / 4 { REST } else { 0 };
            (self.tried, self.stopped) = (0, 0);
        }
        passes
    }
}

/// One of them is in the text of each document of which `condition` is true. Nothing follows from
/// a negation, so NOT is not looked into.
fn needles(condition: &Expr, document: usize) -> Option<Vec<String>> {
    let is_stored = |expr| is_part_of(expr, document);
    let choices = match (condition, condition.operands()) {
        (
            Expr::Apply(Op::Equal, _),
            [part, Expr::Constant(value)] | [Expr::Constant(value), part],
        ) if is_stored(part) => {
            vec![needle_for_whole(value)?]
        }
        (Expr::Apply(Op::In, _), [part, Expr::Constant(Value::Array(items))])
            if is_stored(part) && items.len() <= MOST_CHOICES =>
        {
            items.iter().map(needle_for_whole).collect::<Option<_>>()?
        }
        (Expr::Apply(Op::In, _), [Expr::Constant(value), part]) if is_stored(part) => {
            vec![needle_for_whole(value)?]
        }
        (Expr::Apply(Op::Like, _), [part, Expr::Constant(pattern)]) if is_stored(part) => {
            let literals = like_literals(short_text(pattern)?, like_escape(None).ok()?);
            vec![needle_within(literals.iter().map(String::as_str))?]
        }
        (Expr::Call(function, _), [part, Expr::Constant(value)])
            if function.name() == "contains" && is_stored(part) =>
        {
            vec![needle_within([short_text(value)?])?]
        }
        (Expr::Apply(Op::And, _), parts) => parts.iter().find_map(|it| needles(it, document))?,
        (Expr::Apply(Op::Or, _), parts) if parts.len() <= MOST_CHOICES => {
            let each = parts.iter().map(|it| needles(it, document));
            each.collect::<Option<Vec<_>>>()?.concat()
        }
        _ => return None,
    };
    (choices.len() <= MOST_CHOICES).then_some(choices)
}

fn short_text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| text.len() <= LONGEST_CONSTANT)
}

fn needle_for_whole(value: &Value) -> Option<String> {
    let text = short_text(value)?;
    match text.contains(has_short_escape) {
        true => needle_within([text]),
        false => Some(format!("\"{text}\"")),
    }
}

/// For a string that contains all of `texts`.
fn needle_within<'a>(texts: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let pieces = texts.into_iter().flat_map(|it| it.split(has_short_escape));
    let longest = pieces.max_by_key(|piece| piece.len())?;
    (longest.len() >= SHORTEST_NEEDLE).then(|| longest.to_owned())
}

fn has_short_escape(c: char) -> bool {
    matches!(c, ..' ' | '"' | '\\' | '/')
}

/// Whether its value is MISSING, NULL or something that is written in the document.
fn is_part_of(expr: &Expr, document: usize) -> bool {
    match expr {
        Expr::Var(Var::Of(of, Part::Field(_))) => *of == document,
        Expr::Apply(Op::Member(_) | Op::Element, operands) => is_part_of(&operands[0], document),
        _ => false,
    }
}
