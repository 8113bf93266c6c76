//! Functions that match regular expressions or take LIKE patterns apart.

use super::arguments::{Items, append, optional, whole};
use super::pattern::{like_prefix, regex, whole_regex};
use super::{Function, Moment};
use crate::query::{Error, Result, Value};

pub static FUNCTIONS: &[Function] = &[
    Function::new(
        &[
            "regexp_contains",
            "regex_contains",
            "contains_regexp",
            "contains_regex",
        ],
        2..=2,
        |a, moment| {
            let (text, pattern) = need!(text_and_pattern(a));
            Ok(regex(pattern, moment.budget)?
                .is_match(text, moment.budget)?
                .into())
        },
    )
    .only_reading(),
    Function::new(&["regexp_like", "regex_like"], 2..=2, |a, moment| {
        let (text, pattern) = need!(text_and_pattern(a));
        Ok(whole_regex(pattern, moment.budget)?
            .is_match(text, moment.budget)?
            .into())
    })
    .only_reading(),
    Function::new(&["regexp_matches", "regex_matches"], 2..=2, |a, moment| {
        let (text, pattern) = need!(text_and_pattern(a));
        let mut matches = Items::new(moment);
        for found in regex(pattern, moment.budget)?.matches(text, moment.budget) {
            matches.push(&text[found?])?;
        }
        Ok(matches.values.into())
    }),
    Function::new(
        &[
            "regexp_position",
            "regexp_position0",
            "regexp_pos",
            "regexp_pos0",
            "regex_position",
            "regex_position0",
            "regex_pos",
            "regex_pos0",
        ],
        2..=2,
        |a, moment| position(a, 0, moment),
    )
    .only_reading(),
    Function::new(
        &[
            "regexp_position1",
            "regexp_pos1",
            "regex_position1",
            "regex_pos1",
        ],
        2..=2,
        |a, moment| position(a, 1, moment),
    )
    .only_reading(),
    Function::new(&["regexp_replace", "regex_replace"], 3..=4, replace),
    Function::new(&["regexp_split", "regex_split"], 2..=2, split),
    Function::new(&["like_prefix"], 1..=2, |a, _| {
        of_like(a, |pattern, escape| like_prefix(pattern, escape).0.into())
    }),
    Function::new(&["like_stop"], 1..=2, |a, _| of_like(a, like_stop)),
    Function::new(&["like_suffix"], 1..=2, |a, _| {
        of_like(a, |pattern, _| {
            pattern.trim_start_matches(['%', '_']).into()
        })
    }),
];

fn text_and_pattern(arguments: &[Value]) -> Option<(&str, &str)> {
    arguments[0].as_str().zip(arguments[1].as_str())
}

fn position(arguments: &[Value], base: usize, moment: &Moment) -> Result<Value> {
    let (text, pattern) = need!(text_and_pattern(arguments));
    let found = regex(pattern, moment.budget)?.find(text, moment.budget)?;
    Ok(found.map_or(Value::Int(-1), |found| (found.start + base).into()))
}

/// The replacement is literal: `$1` means nothing in it.
fn replace(arguments: &[Value], moment: &Moment) -> Result<Value> {
    let ((text, pattern), new) = (
        need!(text_and_pattern(arguments)),
        need!(arguments[2].as_str()),
    );
    let most = need!(optional(arguments, 3, whole, i64::MAX)).max(0) as usize;
    let (mut replaced, mut copied) = (String::new(), 0);
    for found in regex(pattern, moment.budget)?
        .matches(text, moment.budget)
        .take(most)
    {
        let found = found?;
        replaced.push_str(&text[copied..found.start]);
        append(&mut replaced, new, moment)?;
        copied = found.end;
    }
    Ok((replaced + &text[copied..]).into())
}

/// As in Couchbase, there is no empty last part, and no part at all without a match.
fn split(arguments: &[Value], moment: &Moment) -> Result<Value> {
    let (text, pattern) = need!(text_and_pattern(arguments));
    let (mut parts, mut start) = (Items::new(moment), 0);
    for found in regex(pattern, moment.budget)?.matches(text, moment.budget) {
        let found = found?;
        if found.end > 0 {
            parts.push(&text[start..found.start])?;
            start = found.end;
        }
    }
    if (1..text.len()).contains(&start) {
        parts.push(&text[start..])?;
    }
    Ok(parts.values.into())
}

fn of_like(arguments: &[Value], body: fn(&str, char) -> Value) -> Result<Value> {
    let escape = need!(optional(arguments, 1, Value::as_str, "\\")).parse();
    let escape = escape.map_err(|_| Error::evaluation("an escape must be one character"))?;
    Ok(body(need!(arguments[0].as_str()), escape))
}

/// A value above everything that is like `pattern`.
fn like_stop(pattern: &str, escape: char) -> Value {
    let (mut prefix, is_complete) = like_prefix(pattern, escape);
    let last = if is_complete {
        Some('\0')
    } else {
        prefix.pop().and_then(|last| (last..=char::MAX).nth(1))
    };
    last.map_or(Vec::new().into(), |last| format!("{prefix}{last}").into())
}
