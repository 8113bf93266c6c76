//! Compiling regular expressions and LIKE patterns, each once for the many rows that use it.

use std::cell::RefCell;
use std::rc::Rc;

use regex::{Regex, RegexBuilder};

use crate::query::{Error, Result};

const MAX_COMPILED_SIZE: usize = 1 << 20;
const MAX_PATTERN_LEN: usize = 64 << 10;
const CACHED: usize = 16;

/// A pattern, and its escape character if it is for LIKE.
type Source = (String, Option<char>);

thread_local! {
    /// Newest last.
    static CACHE: RefCell<Vec<(Source, Rc<Regex>)>> = const { RefCell::new(Vec::new()) };
}

pub fn regex(pattern: &str) -> Result<Rc<Regex>> {
    compile(pattern, None)
}

pub fn like(text: &str, pattern: &str, escape: char) -> Result<bool> {
    Ok(compile(pattern, Some(escape))?.is_match(text))
}

/// The text that everything like `pattern` starts with, and whether the pattern has no more.
pub fn like_prefix(pattern: &str, escape: char) -> (String, bool) {
    let prefix = like_parts(pattern, escape).map_while(Result::ok).collect();
    (prefix, like_parts(pattern, escape).all(|part| part.is_ok()))
}

/// Each is a character to match, or `Err` with the regular expression for a wildcard.
fn like_parts(pattern: &str, escape: char) -> impl Iterator<Item = Result<char, &'static str>> {
    let mut chars = pattern.chars().peekable();
    std::iter::from_fn(move || {
        Some(match chars.next()? {
            c if c == escape => Ok(chars
                .next_if(|&next| matches!(next, '%' | '_') || next == escape)
                .unwrap_or(c)),
            '%' => Err(".*"),
            '_' => Err("."),
            c => Ok(c),
        })
    })
}

fn compile(pattern: &str, like_escape: Option<char>) -> Result<Rc<Regex>> {
    CACHE.with_borrow_mut(|cache| {
        let is_same = |(text, escape): &Source| *escape == like_escape && text == pattern;
        if let Some((_, regex)) = cache.iter().rfind(|(source, _)| is_same(source)) {
            return Ok(regex.clone());
        }
        if pattern.len() > MAX_PATTERN_LEN {
            return Err(Error::evaluation("a pattern is over 64 KiB long"));
        }
        let translate = |escape| {
            let part = |part: Result<char, &str>| {
                part.map_or_else(str::to_owned, |c| regex::escape(c.encode_utf8(&mut [0; 4])))
            };
            format!(
                "(?s)^{}$",
                like_parts(pattern, escape).map(part).collect::<String>()
            )
        };
        let regex = RegexBuilder::new(&like_escape.map_or_else(|| pattern.to_owned(), translate))
            .size_limit(MAX_COMPILED_SIZE)
            .build()
            .map(Rc::new)
            .map_err(|error| Error::evaluation(format!("bad pattern: {error}")))?;
        if cache.len() == CACHED {
            cache.remove(0);
        }
        cache.push(((pattern.to_owned(), like_escape), regex.clone()));
        Ok(regex)
    })
}
