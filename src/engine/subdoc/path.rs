//! Paths such as ``orders[-1].`unit.price` ``.

use super::fault::Fault;
use super::limits::MAX_DEPTH;
use crate::model::json::Quoted;

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// With its quoting and escapes undone.
    Name(String),
    Index(usize),
    Last,
}

/// The empty path has no steps, and names the whole document.
pub fn parse(path: &[u8]) -> Result<Vec<Step>, Fault> {
    let mut rest = str::from_utf8(path).map_err(|_| Fault::PathInvalid)?;
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let parsed = match (steps.is_empty(), rest.strip_prefix('.')) {
            (true, _) => step(rest),
            (false, Some(after_dot)) => step(after_dot),
            (false, None) => index(rest),
        };
        let (step, after) = parsed.ok_or(Fault::PathInvalid)?;
        if steps.len() == MAX_DEPTH {
            return Err(Fault::PathTooDeep);
        }
        steps.push(step);
        rest = after;
    }
    Ok(steps)
}

fn step(text: &str) -> Option<(Step, &str)> {
    index(text).or_else(|| name(text))
}

fn index(text: &str) -> Option<(Step, &str)> {
    let (digits, rest) = text.strip_prefix('[')?.split_once(']')?;
    if digits == "-1" {
        return Some((Step::Last, rest));
    }
    let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| (Step::Index(digits.parse().unwrap_or(usize::MAX)), rest))
}

fn name(text: &str) -> Option<(Step, &str)> {
    let mut escaped = String::new();
    let mut is_quoted = false;
    let mut chars = text.char_indices().peekable();
    while let Some((_, char)) = chars.next_if(|(_, c)| is_quoted || !matches!(c, '.' | '[' | ']')) {
        if char == '`' && chars.next_if(|&(_, next)| next == '`').is_none() {
            is_quoted = !is_quoted;
        } else {
            escaped.push(char);
        }
    }
    if is_quoted || escaped.is_empty() {
        return None;
    }
    let name = Quoted::parse(format!("\"{escaped}\"").as_bytes())?
        .text()
        .into_owned();
    let rest = chars.peek().map_or("", |&(at, _)| &text[at..]);
    Some((Step::Name(name), rest))
}
