//! Compiling regular expressions and LIKE patterns, each once for the many rows that use it.

use std::cell::RefCell;
use std::rc::Rc;

use regex::{Regex, RegexBuilder};

use crate::query::{Error, Result};

const MAX_COMPILED_SIZE: usize = 1 << 20;
const MAX_PATTERN_LEN: usize = 64 << 10;
/// At worst a search takes time in proportion to the text's length times the pattern's.
const MAX_LENGTH_PRODUCT: u64 = 1 << 31;
const CACHED: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    Like {
        escape: char,
    },
    /// A regular expression that may match anywhere.
    Search,
    /// A regular expression that must match the whole text.
    Whole,
}

type Source = (String, Syntax);

thread_local! {
    /// Newest last.
    static CACHE: RefCell<Vec<(Source, Rc<Regex>)>> = const { RefCell::new(Vec::new()) };
}

pub fn regex(pattern: &str) -> Result<Rc<Regex>> {
    compile(pattern, Syntax::Search)
}

pub fn whole_regex(pattern: &str) -> Result<Rc<Regex>> {
    compile(pattern, Syntax::Whole)
}

pub fn like(text: &str, pattern: &str, escape: char) -> Result<bool> {
    check_lengths(text, pattern)?;
    Ok(compile(pattern, Syntax::Like { escape })?.is_match(text))
}

/// Nothing can stop a search once it has begun.
pub fn check_lengths(text: &str, pattern: &str) -> Result<()> {
    if text.len() as u64 * pattern.len() as u64 > MAX_LENGTH_PRODUCT {
        return Err(Error::evaluation(
            "a pattern and its text are too long together",
        ));
    }
    Ok(())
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

/// Couchbase's regular expressions are Go's, whose `\d`, `\s`, `\w` and `\b` are ASCII, which has
/// `\Q…\E`, and which gives no meaning to a stray `{`, to `\<`, or to `[` and `&&` in a class.
fn from_go_syntax(pattern: &str) -> String {
    let (mut out, mut rest, mut in_class) = (String::new(), pattern, false);
    while let Some(c) = rest.chars().next() {
        let mut len = c.len_utf8();
        let through = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
        let replacement = match (c, rest[len..].chars().next()) {
            ('\\', Some('Q')) => {
                len = through(r"\E");
                let quoted = &rest[2..len];
                &regex::escape(quoted.strip_suffix(r"\E").unwrap_or(quoted))
            }
            ('\\', Some('p' | 'P' | 'x')) if rest[2..].starts_with('{') => {
                len = through("}");
                &rest[..len]
            }
            ('\\', Some(escaped)) => {
                len += escaped.len_utf8();
                match escaped {
                    'd' => "[0-9]",
                    'D' => "[^0-9]",
                    's' => r"[\t\n\f\r ]",
                    'S' => r"[^\t\n\f\r ]",
                    'w' => "[[:word:]]",
                    'W' => "[[:^word:]]",
                    'b' => r"(?-u:\b)",
                    'B' => r"(?-u:\B)",
                    '<' | '>' => &rest[1..len],
                    _ => &rest[..len],
                }
            }
            ('[', Some(':')) if in_class => {
                len = through(":]");
                &rest[..len]
            }
            ('[' | '&' | '~', _) if in_class => &format!(r"\{c}"),
            ('[', _) => {
                in_class = true;
                len += usize::from(rest[len..].starts_with('^'));
                len += usize::from(rest[len..].starts_with(']'));
                &rest[..len]
            }
            ('{', next) if !next.is_some_and(|next| next.is_ascii_digit()) => r"\{",
            _ => {
                in_class &= c != ']';
                &rest[..len]
            }
        };
        out.push_str(replacement);
        rest = &rest[len..];
    }
    out
}

fn compile(pattern: &str, syntax: Syntax) -> Result<Rc<Regex>> {
    CACHE.with_borrow_mut(|cache| {
        let is_same = |source: &Source| source.1 == syntax && source.0 == pattern;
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
        let translated = match syntax {
            Syntax::Like { escape } => translate(escape),
            Syntax::Search => from_go_syntax(pattern),
            Syntax::Whole => format!("^(?:{})$", from_go_syntax(pattern)),
        };
        let regex = RegexBuilder::new(&translated)
            .size_limit(MAX_COMPILED_SIZE)
            .build()
            .map(Rc::new)
            .map_err(|error| Error::evaluation(format!("bad pattern: {error}")))?;
        if cache.len() == CACHED {
            cache.remove(0);
        }
        cache.push(((pattern.to_owned(), syntax), regex.clone()));
        Ok(regex)
    })
}
