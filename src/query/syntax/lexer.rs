//! Cutting a statement into tokens.

use std::ops::Range;

use logos::Logos;

use crate::query::{Account, Result};

pub const MAX_STATEMENT_LEN: usize = 1 << 20;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[\s\u{feff}]+")]
#[logos(skip(r"--[^\n]*", allow_greedy = true))]
#[logos(skip r"/\*([^*]|\*+[^*/])*\*+/")]
pub enum Class {
    /// A keyword or a name.
    #[regex(r"[a-zA-Z_][a-zA-Z0-9_$]*")]
    Word,
    /// A name in backticks, with an `i` after it if case is to be ignored.
    #[regex(r"`([^`]|``)+`i?")]
    QuotedName,
    #[regex(r#""([^"\\]|\\[\s\S]|"")*""#)]
    #[regex(r"'([^'\\]|\\[\s\S]|'')*'")]
    String,
    #[regex(r"[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")]
    Number,
    #[regex(r"[$@][a-zA-Z0-9_]+|\?")]
    Parameter,
    #[regex(r"==|!=|<>|<=|>=|\|\||[-+*/%^=<>()\[\]{},.:;]")]
    Symbol,
    /// Nothing that can be in a statement. No token follows it.
    #[token("/*")]
    #[regex(r"[0-9]+(\.[0-9]+)?[a-zA-Z_]")]
    Invalid,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub class: Class,
    pub text: &'a str,
    pub offset: usize,
}

/// The last is `End` or `Invalid`, which no rule takes, so a parser can always look ahead.
pub fn tokens<'a>(text: &'a str, memory: &mut Account) -> Result<Vec<Token<'a>>> {
    let mut tokens = Vec::new();
    let mut push = |class, span: Range<usize>| {
        let (offset, text) = (span.start, &text[span]);
        memory.push(
            &mut tokens,
            Token {
                class,
                text,
                offset,
            },
        )
    };
    let mut last = (Class::End, text.len());
    for (class, span) in Class::lexer(text).spanned() {
        let Some(class) = class.ok().filter(|&class| class != Class::Invalid) else {
            last = (Class::Invalid, span.start);
            break;
        };
        push(class, span)?;
    }
    let (class, offset) = last;
    push(class, offset..text.len())?;
    Ok(tokens)
}

/// As far as they are valid, and only as they are asked for. A text that is too long has none.
pub fn leading_tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let text = if text.len() > MAX_STATEMENT_LEN {
        ""
    } else {
        text
    };
    Class::lexer(text).spanned().map_while(|(class, span)| {
        let (class, offset, text) = (class.ok()?, span.start, &text[span]);
        Some(Token {
            class,
            text,
            offset,
        })
    })
}

/// The text between a token's quotes, with doubled quotes and JSON's escapes read. Any other
/// backslash stays, so that `"\d"` can be written in a pattern.
pub fn unquote(token: &str) -> Option<String> {
    let quote = token.chars().next()?;
    let mut rest = &token[1..token.rfind(quote)?];
    let mut text = String::with_capacity(rest.len());
    while let Some(at) = rest.find(|c| c == quote || c == '\\' && quote != '`') {
        text.push_str(&rest[..at]);
        rest = &rest[at..];
        let as_json = |len| serde_json::from_str::<char>(&format!("\"{}\"", rest.get(..len)?)).ok();
        let (c, len) = match rest.chars().nth(1)? {
            c @ ('\'' | '"' | '`') => (c, 2),
            'u' => as_json(6)
                .map(|c| (c, 6))
                .or_else(|| Some((as_json(12)?, 12)))
                .or_else(|| is_half_a_pair(rest).then_some((char::REPLACEMENT_CHARACTER, 6)))?,
            _ => as_json(2).map_or(('\\', 1), |c| (c, 2)),
        };
        text.push(c);
        rest = &rest[len..];
    }
    Some(text + rest)
}

/// Whether the `\u` that `text` starts with has its four digits, though they make no character.
fn is_half_a_pair(text: &str) -> bool {
    (text.get(2..6)).is_some_and(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
}
