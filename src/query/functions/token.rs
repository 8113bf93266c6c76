//! Functions that split a value into its words and other atoms.

use std::ops::ControlFlow;

use foldhash::HashSet;

use super::arguments::{Items, Options};
use super::pattern::{like, whole_regex};
use super::string::{lower, upper};
use super::{Function, Moment};
use crate::query::budget::table_entry;
use crate::query::{Result, Value};

pub static FUNCTIONS: &[Function] = &[
    Function::new(&["tokens"], 1..=2, |a, moment| {
        let (mut tokens, mut seen) = (Items::new(moment), HashSet::default());
        let mut for_seen = moment.budget.account();
        find(&a[0], need!(Options::at(a, 1)), moment, |token| {
            if seen.insert(token.clone()) {
                for_seen.charge(table_entry::<Value>())?;
                tokens.push(token)?;
            }
            Ok(false)
        })?;
        Ok(tokens.values.into())
    })
    .seeing_null(),
    Function::new(&["contains_token", "has_token"], 2..=3, |a, moment| {
        find(&a[0], need!(Options::at(a, 2)), moment, |token| {
            Ok(token == a[1])
        })
    }),
    Function::new(&["contains_token_like"], 2..=3, |a, moment| {
        let pattern = need!(a[1].as_str());
        find(&a[0], need!(Options::at(a, 2)), moment, |token| {
            token
                .as_str()
                .map_or(Ok(false), |word| like(word, pattern, '\\', moment.budget))
        })
    }),
    Function::new(
        &["contains_token_regexp", "contains_token_regex"],
        2..=3,
        |a, moment| {
            let pattern = whole_regex(need!(a[1].as_str()), moment.budget)?;
            find(&a[0], need!(Options::at(a, 2)), moment, |token| {
                token
                    .as_str()
                    .map_or(Ok(false), |word| pattern.is_match(word, moment.budget))
            })
        },
    ),
];

/// Whether any token of `value` is wanted.
fn find(
    value: &Value,
    options: Options,
    moment: &Moment,
    mut is_wanted: impl FnMut(Value) -> Result<bool>,
) -> Result<Value> {
    let tokenizer = Tokenizer {
        change_case: match options.text("case").map(lower).as_deref() {
            Some("lower") => |word| lower(word).into(),
            Some("upper") => |word| upper(word).into(),
            _ => |word| word.into(),
        },
        names: options.flag("names", true),
        split: options.flag("split", true),
        trim: options.flag("trim", true),
        specials: options.flag("specials", false),
    };
    let outcome = tokenizer.walk(value, &mut |token| match moment
        .budget
        .work(1)
        .and_then(|()| is_wanted(token))
    {
        Ok(false) => ControlFlow::Continue(()),
        outcome => ControlFlow::Break(outcome),
    });
    outcome.break_value().unwrap_or(Ok(false)).map(Value::Bool)
}

struct Tokenizer {
    change_case: fn(&str) -> Value,
    names: bool,
    split: bool,
    trim: bool,
    /// Also keeps addresses, URLs and the like whole.
    specials: bool,
}

impl Tokenizer {
    fn walk<B>(
        &self,
        value: &Value,
        visit: &mut impl FnMut(Value) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        match value {
            Value::Missing => ControlFlow::Continue(()),
            Value::Text(text) => self.words(text, visit),
            Value::Array(items) => items.iter().try_for_each(|item| self.walk(item, visit)),
            Value::Object(members) => members.iter().try_for_each(|(name, member)| {
                if self.names {
                    self.words(name, visit)?;
                }
                self.walk(member, visit)
            }),
            atom => visit(atom.clone()),
        }
    }

    fn words<B>(
        &self,
        text: &str,
        visit: &mut impl FnMut(Value) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        if !self.split {
            return visit((self.change_case)(if self.trim {
                text.trim()
            } else {
                text
            }));
        }
        let is_punctuation = |c: char| !c.is_alphanumeric();
        let specials = if self.specials { text } else { "" }
            .split(|c: char| c.is_whitespace() || "()[]{}".contains(c))
            .map(|word| word.trim_end_matches(is_punctuation));
        let words = text.split(is_punctuation).chain(specials);
        words
            .filter(|word| !word.is_empty())
            .map(self.change_case)
            .try_for_each(visit)
    }
}
