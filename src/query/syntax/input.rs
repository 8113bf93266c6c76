//! The token stream, and the small parsers that the grammar is built from.
//!
//! Only a single token is ever tried and given back. Every other failure is final, so parsing
//! takes linear time and an error points at the first token that cannot be right.

use winnow::combinator::{opt, separated};
use winnow::error::{ErrMode, ParserError};
use winnow::stream::Stateful;
use winnow::token::any;
use winnow::{ModalResult, Parser};

use super::ast::{Call, Expr, Kind, Query};
use super::lexer::{Class, Token, unquote};
use crate::query::value::Text;
use crate::query::{Budget, Error};

/// How deep brackets and subqueries may nest.
const MAX_NESTING: usize = 100;
/// How deep the tree may be. Each operator of a chain adds a level.
const MAX_HEIGHT: usize = 500;
/// A row passes through FROM terms and definitions by recursion, from one subquery into the next,
/// so they are counted over the whole statement.
const MAX_STEPS: usize = 2000;
/// What each of those steps takes when it runs, mostly on the stack.
const STACK_PER_STEP: usize = 4096;
/// Limits the lists whose items the planner compares with one another.
const MAX_TERMS: usize = 1000;

/// Words that cannot be names unless they are in backticks or follow a dot.
const RESERVED: &[&str] = &[
    "all",
    "and",
    "any",
    "array",
    "as",
    "asc",
    "between",
    "by",
    "case",
    "cross",
    "desc",
    "distinct",
    "element",
    "else",
    "end",
    "escape",
    "every",
    "except",
    "exists",
    "false",
    "first",
    "for",
    "from",
    "full",
    "group",
    "having",
    "in",
    "inner",
    "intersect",
    "is",
    "join",
    "left",
    "let",
    "letting",
    "like",
    "limit",
    "missing",
    "nest",
    "not",
    "null",
    "nulls",
    "object",
    "offset",
    "on",
    "or",
    "order",
    "outer",
    "over",
    "raw",
    "returning",
    "right",
    "satisfies",
    "select",
    "self",
    "set",
    "some",
    "then",
    "true",
    "union",
    "unnest",
    "unset",
    "use",
    "using",
    "values",
    "when",
    "where",
    "window",
    "with",
    "within",
];

pub type Input<'a> = Stateful<&'a [Token<'a>], State<'a>>;
pub type Parsed<T> = ModalResult<T, Failure>;

#[derive(Clone, Debug)]
pub struct State<'a> {
    source: &'a str,
    budget: &'a Budget,
    nesting: usize,
    steps: usize,
    /// The greatest height of any expression in the innermost query so far.
    pub tallest: usize,
    /// How many `?` there have been.
    pub placeholders: usize,
}

impl<'a> State<'a> {
    pub fn new(source: &'a str, budget: &'a Budget) -> State<'a> {
        State {
            source,
            budget,
            nesting: 0,
            steps: 0,
            tallest: 0,
            placeholders: 0,
        }
    }
}

#[derive(Debug)]
pub enum Failure {
    Syntax { offset: usize, message: String },
    OverBudget(Error),
}

impl<'a> ParserError<Input<'a>> for Failure {
    type Inner = Failure;

    fn from_input(input: &Input<'a>) -> Failure {
        Failure::Syntax {
            offset: peek(input).offset,
            message: String::new(),
        }
    }

    fn into_inner(self) -> Result<Failure, Failure> {
        Ok(self)
    }
}

pub fn peek<'a>(input: &Input<'a>) -> Token<'a> {
    input.input[0]
}

/// Whether the next tokens are these keywords or symbols, which are separated by spaces.
pub fn sees(input: &Input, words: &str) -> bool {
    let mut tokens = input.input.iter();
    words
        .split(' ')
        .all(|word| tokens.next().is_some_and(|token| is(token, word)))
}

/// Whether the token after the next is this keyword or symbol.
pub fn sees_second(input: &Input, word: &str) -> bool {
    input.input.get(1).is_some_and(|token| is(token, word))
}

pub fn is(token: &Token, word: &str) -> bool {
    matches!(token.class, Class::Word | Class::Symbol) && token.text.eq_ignore_ascii_case(word)
}

fn word<'a>(word: &str) -> impl Parser<Input<'a>, Token<'a>, ErrMode<Failure>> {
    any.verify(move |token| is(token, word))
}

/// Takes the next token if it is of this class.
pub fn take<'a>(input: &mut Input<'a>, class: Class) -> Parsed<Option<Token<'a>>> {
    opt(any.verify(|token: &Token| token.class == class)).parse_next(input)
}

/// Takes `words` if they all come next.
pub fn accept(input: &mut Input, words: &str) -> bool {
    sees(input, words)
        && words
            .split(' ')
            .all(|next| word(next).parse_next(input).is_ok())
}

/// Takes the first of `choices` that comes next, and returns what goes with it.
pub fn choose<T, const N: usize>(input: &mut Input, choices: [(&str, T); N]) -> Option<T> {
    choices
        .into_iter()
        .find(|(words, _)| accept(input, words))
        .map(|(_, choice)| choice)
}

pub fn expect(input: &mut Input, words: &str) -> Parsed<()> {
    words
        .split(' ')
        .try_for_each(|next| match accept(input, next) {
            true => Ok(()),
            false => expected(input, &next.to_uppercase()),
        })
}

/// Runs `parser` if `words` come next.
pub fn after<'a, T>(
    input: &mut Input<'a>,
    words: &str,
    mut parser: impl Parser<Input<'a>, T, ErrMode<Failure>>,
) -> Parsed<Option<T>> {
    accept(input, words)
        .then(|| parser.parse_next(input))
        .transpose()
}

/// One or more, separated by commas.
pub fn list<'a, T>(
    mut parser: impl Parser<Input<'a>, T, ErrMode<Failure>>,
) -> impl Parser<Input<'a>, Vec<T>, ErrMode<Failure>> {
    move |input: &mut Input<'a>| {
        let item = |input: &mut Input<'a>| {
            charge(input, size_of::<T>())?;
            parser.parse_next(input)
        };
        let mut items: Vec<T> = separated(1.., item, word(",")).parse_next(input)?;
        items.shrink_to_fit();
        Ok(items)
    }
}

/// A list of results, group keys or sort keys.
pub fn terms<'a, T>(
    mut parser: impl Parser<Input<'a>, T, ErrMode<Failure>>,
) -> impl Parser<Input<'a>, Vec<T>, ErrMode<Failure>> {
    move |input: &mut Input<'a>| match list(parser.by_ref()).parse_next(input)? {
        items if items.len() <= MAX_TERMS => Ok(items),
        _ => fail(input, format!("a clause has over {MAX_TERMS} terms")),
    }
}

/// None or more, then `close`.
pub fn list_until<'a, T>(
    input: &mut Input<'a>,
    close: &str,
    parser: impl Parser<Input<'a>, T, ErrMode<Failure>>,
) -> Parsed<Vec<T>> {
    let items = if sees(input, close) {
        Vec::new()
    } else {
        list(parser).parse_next(input)?
    };
    expect(input, close).map(|()| items)
}

pub fn sees_name(input: &Input) -> bool {
    let token = peek(input);
    let is_reserved = || {
        RESERVED
            .iter()
            .any(|word| token.text.eq_ignore_ascii_case(word))
    };
    token.class == Class::QuotedName || token.class == Class::Word && !is_reserved()
}

/// One such as `` `Name`i ``.
pub fn sees_name_in_any_case(input: &Input) -> bool {
    let token = peek(input);
    token.class == Class::QuotedName && token.text.ends_with('i')
}

pub fn name(input: &mut Input) -> Parsed<Text> {
    if sees_name(input) {
        any_name(input)
    } else {
        expected(input, "a name")
    }
}

/// A name in a place where a keyword can be nothing else.
pub fn any_name(input: &mut Input) -> Parsed<Text> {
    if let Some(token) = take(input, Class::Word)? {
        return Ok(token.text.into());
    }
    match take(input, Class::QuotedName)?.and_then(|token| unquote(token.text)) {
        Some(name) => Ok(name.into()),
        None => expected(input, "a name"),
    }
}

/// `AS name`, or the name alone.
pub fn alias(input: &mut Input) -> Parsed<Option<Text>> {
    match sees_name(input) {
        true => name(input).map(Some),
        false => after(input, "as", any_name),
    }
}

/// Runs `parser`, and also returns the text that it took.
pub fn with_text<'a, T>(
    input: &mut Input<'a>,
    parser: impl FnOnce(&mut Input<'a>) -> Parsed<T>,
) -> Parsed<(T, Text)> {
    let before = input.input;
    let output = parser(input)?;
    let last = before[before.len() - input.input.len() - 1];
    let text = &input.state.source[before[0].offset..last.offset + last.text.len()];
    charge(input, text.len())?;
    Ok((output, text.into()))
}

/// Counts one part of the tree against the statement's time and memory.
pub fn charge(input: &Input, bytes: usize) -> Parsed<()> {
    let budget = input.state.budget;
    (budget.work(1).and_then(|()| budget.charge(bytes)))
        .map_err(|error| ErrMode::Cut(Failure::OverBudget(error)))
}

/// Runs `parser` one level deeper.
pub fn nested<'a, T>(
    input: &mut Input<'a>,
    parser: impl FnOnce(&mut Input<'a>) -> Parsed<T>,
) -> Parsed<T> {
    if input.state.nesting == MAX_NESTING {
        return fail(
            input,
            format!("the statement is nested over {MAX_NESTING} deep"),
        );
    }
    input.state.nesting += 1;
    parser(input).inspect(|_| input.state.nesting -= 1)
}

/// An expression whose tallest part has height `below`.
pub fn node(input: &mut Input, kind: Kind, below: usize) -> Parsed<Expr> {
    let boxed = match kind {
        Kind::Call(_) => size_of::<Call>(),
        Kind::Subquery(_) => size_of::<Query>(),
        _ => 0,
    };
    charge(input, size_of::<Expr>() + boxed)?;
    raise(input, below + 1).map(|height| Expr { kind, height })
}

/// Notes that something of this height has been built.
pub fn raise(input: &mut Input, height: usize) -> Parsed<usize> {
    if height > MAX_HEIGHT {
        return fail(input, format!("over {MAX_HEIGHT} operators are chained"));
    }
    input.state.tallest = input.state.tallest.max(height);
    Ok(height)
}

pub fn count_steps(input: &mut Input, steps: usize) -> Parsed<()> {
    input.state.steps += steps;
    charge(input, steps * STACK_PER_STEP)?;
    if input.state.steps > MAX_STEPS {
        let message =
            format!("the statement has over {MAX_STEPS} queries, FROM terms and definitions");
        return fail(input, message);
    }
    Ok(())
}

pub fn tallest<'a>(parts: impl IntoIterator<Item = &'a Expr>) -> usize {
    parts.into_iter().map(|part| part.height).max().unwrap_or(0)
}

pub fn expected<T>(input: &Input, what: &str) -> Parsed<T> {
    let token = peek(input);
    let shown: String = token.text.chars().take(30).collect();
    let found = match token.class {
        Class::End => "the end of the statement".to_owned(),
        Class::Invalid if shown.starts_with(['"', '\'', '`']) => {
            "a quote that is not closed".to_owned()
        }
        Class::Invalid if shown.starts_with("/*") => "a comment that is not closed".to_owned(),
        Class::Invalid if shown.starts_with(['“', '”', '‘', '’']) => {
            "a curly quote".to_owned()
        }
        Class::Invalid if shown.starts_with(|c: char| c.is_ascii_digit()) => {
            "a number that runs into letters".to_owned()
        }
        Class::Word if what != "a name" && what != "an expression" || sees_name(input) => shown,
        Class::Word => format!("the keyword {shown} (as a name it needs backticks)"),
        _ => shown,
    };
    fail(input, format!("expected {what}, found {found}"))
}

pub fn unsupported<T>(input: &Input, what: &str) -> Parsed<T> {
    fail(input, format!("{what} is not supported"))
}

/// Fails if any of these comes next.
pub fn refuse(input: &Input, unsupported_words: &[&str]) -> Parsed<()> {
    match unsupported_words.iter().find(|words| sees(input, words)) {
        Some(words) => unsupported(input, &words.to_uppercase()),
        None => Ok(()),
    }
}

pub fn fail<T>(input: &Input, message: String) -> Parsed<T> {
    Err(ErrMode::Cut(Failure::Syntax {
        offset: peek(input).offset,
        message,
    }))
}
