//! The words that PREPARE puts before a statement. They are read without parsing it, since what is
//! kept of a prepared statement is its text.

use super::input::is;
use super::lexer::{Class, Token, leading_tokens, unquote};

/// `PREPARE [FORCE] [name AS | FROM]`
pub struct Prepare {
    pub is_forced: bool,
    pub name: Option<String>,
    /// Where the statement itself starts.
    pub start: usize,
}

impl Prepare {
    pub fn of(text: &str) -> Option<Prepare> {
        let mut tokens = leading_tokens(text);
        let first = tokens.next().filter(|first| is(first, "prepare"))?;
        let rest = Vec::from_iter(tokens.take(3));
        let (is_forced, last, rest) = match &rest[..] {
            [force, rest @ ..]
                if is(force, "force") && !rest.first().is_some_and(|it| is(it, "as")) =>
            {
                (true, force, rest)
            }
            rest => (false, &first, rest),
        };
        let (name, last) = match rest {
            [name, word, ..] if is(word, "as") || is(word, "from") => {
                name_in(name).map_or((None, last), |name| (Some(name), word))
            }
            _ => (None, last),
        };
        let rest = text[last.offset + last.text.len()..].trim_start();
        Some(Prepare {
            is_forced,
            name,
            start: text.len() - rest.len(),
        })
    }
}

fn name_in(token: &Token) -> Option<String> {
    match token.class {
        // FROM can follow these at the start of a statement.
        Class::Word if is(token, "delete") || is(token, "explain") => None,
        Class::Word => Some(token.text.to_owned()),
        Class::QuotedName | Class::String => unquote(token.text),
        _ => None,
    }
}

pub fn is_execute(text: &str) -> bool {
    (leading_tokens(text).next()).is_some_and(|first| is(&first, "execute"))
}

/// Earlier releases kept PREPARE in the definition of an index that was created with it.
pub fn without_prepare(text: &str) -> &str {
    &text[Prepare::of(text).map_or(0, |prepare| prepare.start)..]
}
