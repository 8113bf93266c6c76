//! From tests on `META().id` to the range of keys that can pass them.
//!
//! Strings and keys both sort by their bytes. But an id has U+FFFD wherever its key is not UTF-8,
//! so the two orders are sure to agree only as far as a bound is ASCII.

use std::ops::Range;

use super::Machine;
use crate::model::{MAX_KEY_LEN, Selection};
use crate::query::Result;
use crate::query::functions::like_prefix;
use crate::query::plan::Test;

type Keys = Range<Vec<u8>>;

impl Machine<'_> {
    /// It may hold more keys than pass.
    pub(super) fn key_range(&mut self, tests: &[Test]) -> Result<Selection> {
        Ok(match self.keys_passing_all(tests)? {
            keys if keys == starting_with(b"") => Selection::All,
            keys => Selection::Range(keys.start.clone(), Some(keys.end.max(keys.start))),
        })
    }

    fn keys_passing_all(&mut self, tests: &[Test]) -> Result<Keys> {
        tests.iter().try_fold(starting_with(b""), |keys, test| {
            let others = self.keys_passing(test)?;
            Ok(keys.start.max(others.start)..keys.end.min(others.end))
        })
    }

    fn keys_passing(&mut self, test: &Test) -> Result<Keys> {
        let all = starting_with(b"");
        let bound = match test {
            Test::Above { bound, .. } | Test::Below { bound, .. } => self.eval(bound)?,
            Test::Equal(bound) | Test::Like(bound, _) => self.eval(bound)?,
            Test::OneOf(_) | Test::Is(_) | Test::Beyond(_) => return Ok(all),
            Test::Either(choices) => {
                return choices.iter().try_fold(all.end..all.start, |keys, tests| {
                    let others = self.keys_passing_all(tests)?;
                    Ok(keys.start.min(others.start)..keys.end.max(others.end))
                });
            }
        };
        self.budget.work_on(bound.weight())?;
        let Some(text) = bound.as_str() else {
            return Ok(all);
        };
        // No id has more characters than its key has bytes, and an escape takes two for one.
        let unneeded = text.char_indices().nth(2 * MAX_KEY_LEN + 2);
        let text = unneeded.map_or(text, |(start, _)| &text[..start]);
        Ok(match test {
            Test::Above { .. } => around(text).start..all.end,
            Test::Below { .. } => all.start..around(text).end,
            Test::Like(_, escape) => {
                let (prefix, _) = like_prefix(text, *escape);
                let exact = prefix.split(char::REPLACEMENT_CHARACTER).next();
                starting_with(exact.unwrap_or_default().as_bytes())
            }
            _ => around(text),
        })
    }
}

/// Keys before these have lower ids than `id`, and keys after them have higher ones.
fn around(id: &str) -> Keys {
    match id.find(|c: char| !c.is_ascii()) {
        Some(ascii) => starting_with(&id.as_bytes()[..ascii]),
        None => id.into()..[id.as_bytes(), &[0]].concat(),
    }
}

fn starting_with(prefix: &[u8]) -> Keys {
    prefix.into()..[prefix, &[u8::MAX; MAX_KEY_LEN + 1]].concat()
}
