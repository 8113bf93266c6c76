//! Matching LIKE patterns, which need no compiling.
//!
//! The `%`s cut a pattern into pieces that each match a fixed number of characters. The first and
//! the last are held to the ends of the text, and each of the others may take the first place
//! where it fits, so no choice is ever taken back.

use std::str::Chars;

use crate::query::{Budget, Result};

/// Comparing this many bytes is one unit of work.
const BYTES_PER_UNIT: usize = 16;

pub fn like(text: &str, pattern: &str, escape: char, budget: &Budget) -> Result<bool> {
    budget.work(pattern.len() / BYTES_PER_UNIT)?;
    let mut parts = Parts::new(pattern, escape);
    let (first, is_last) = parts.next_piece();
    let Ok(mut rest) = first.strip_from(text) else {
        return Ok(false);
    };
    if is_last {
        return Ok(rest.is_empty());
    }
    loop {
        let (piece, is_last) = parts.next_piece();
        if is_last {
            return Ok(piece.is_at_end_of(rest));
        }
        match piece.find_in(rest, budget)? {
            Some(after) => rest = after,
            None => return Ok(false),
        }
    }
}

/// The text that everything like `pattern` starts with, and whether the pattern has no more.
pub fn like_prefix(pattern: &str, escape: char) -> (String, bool) {
    let mut prefix = String::new();
    for part in Parts::new(pattern, escape) {
        match part {
            Part::Literal(c) => prefix.push(c),
            Part::AnyCharacter | Part::AnyText => return (prefix, false),
        }
    }
    (prefix, true)
}

/// The texts between the wildcards, all of which are in everything like `pattern`.
pub fn like_literals(pattern: &str, escape: char) -> Vec<String> {
    let (mut literals, mut literal) = (Vec::new(), String::new());
    for part in Parts::new(pattern, escape).chain([Part::AnyText]) {
        match part {
            Part::Literal(c) => literal.push(c),
            Part::AnyCharacter | Part::AnyText => literals.push(std::mem::take(&mut literal)),
        }
    }
    literals
}

#[derive(PartialEq)]
enum Part {
    Literal(char),
    /// `_`
    AnyCharacter,
    /// `%`
    AnyText,
}

#[derive(Clone)]
struct Parts<'a> {
    chars: Chars<'a>,
    escape: char,
}

impl Iterator for Parts<'_> {
    type Item = Part;

    #[inline]
    fn next(&mut self) -> Option<Part> {
        Some(match self.chars.next()? {
            // Before anything else, the escape stands for itself.
            c if c == self.escape && self.chars.as_str().starts_with(['%', '_', c]) => {
                Part::Literal(self.chars.next()?)
            }
            c if c == self.escape => Part::Literal(c),
            '%' => Part::AnyText,
            '_' => Part::AnyCharacter,
            c => Part::Literal(c),
        })
    }
}

impl<'a> Parts<'a> {
    fn new(pattern: &'a str, escape: char) -> Parts<'a> {
        let chars = pattern.chars();
        Parts { chars, escape }
    }

    /// Takes what comes before the next `%`, and says whether the pattern ends there instead.
    fn next_piece(&mut self) -> (Piece<'a>, bool) {
        let start = self.chars.as_str();
        let is_last = !self.any(|part| part == Part::AnyText);
        let len = start.len() - self.chars.as_str().len() - usize::from(!is_last);
        (Piece(Parts::new(&start[..len], self.escape)), is_last)
    }
}

/// Has no `%`.
struct Piece<'a>(Parts<'a>);

impl Piece<'_> {
    /// What follows it at the start of `text`, or else how many bytes were compared.
    fn strip_from<'t>(&self, text: &'t str) -> Result<&'t str, usize> {
        let mut chars = text.chars();
        let fits = |part| {
            chars
                .next()
                .is_some_and(|c| part == Part::Literal(c) || part == Part::AnyCharacter)
        };
        match self.0.clone().all(fits) {
            true => Ok(chars.as_str()),
            false => Err(text.len() - chars.as_str().len()),
        }
    }

    fn is_at_end_of(&self, text: &str) -> bool {
        let starts = text.char_indices().rev().take(self.0.clone().count());
        let start = starts.last().map_or(text.len(), |(start, _)| start);
        self.strip_from(&text[start..]).is_ok()
    }

    /// What follows its first place in `text`.
    fn find_in<'t>(&self, text: &'t str, budget: &Budget) -> Result<Option<&'t str>> {
        let written = self.0.chars.as_str();
        if !written.contains(['_', self.0.escape]) {
            let start = memchr::memmem::find(text.as_bytes(), written.as_bytes());
            return Ok(start.map(|start| &text[start + written.len()..]));
        }
        let mut unpaid = 0;
        for (start, _) in text.char_indices() {
            match self.strip_from(&text[start..]) {
                Ok(after) => return Ok(Some(after)),
                Err(compared) => unpaid += compared,
            }
            budget.work(unpaid / BYTES_PER_UNIT)?;
            unpaid %= BYTES_PER_UNIT;
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_definition(text: &[char], parts: &[Part]) -> bool {
        match (parts, text) {
            ([], _) => text.is_empty(),
            ([Part::AnyText, rest @ ..], _) => {
                (0..=text.len()).any(|skipped| by_definition(&text[skipped..], rest))
            }
            ([Part::Literal(wanted), ..], [c, ..]) if wanted != c => false,
            ([_, rest @ ..], [_, after @ ..]) => by_definition(after, rest),
            (_, []) => false,
        }
    }

    #[test]
    fn agrees_with_trying_every_way_to_match() {
        let (mut random, mut matches) = (fastrand::Rng::with_seed(5), 0);
        let mut text_from = |chars: &[char]| -> String {
            (0..random.usize(..7))
                .filter_map(|_| random.choice(chars))
                .collect()
        };
        for escape in ['\\', 'é', '%', '_'].repeat(5000) {
            let text = text_from(&['a', 'a', 'é', 'é', '\n', '%', '\\']);
            let pattern = text_from(&['a', 'é', '%', '%', '_', '\\']);
            let parts = Vec::from_iter(Parts::new(&pattern, escape));
            let expected = by_definition(&Vec::from_iter(text.chars()), &parts);
            let found = like(&text, &pattern, escape, &Budget::unlimited());
            assert_eq!(
                found,
                Ok(expected),
                "{text:?} LIKE {pattern:?} ESCAPE {escape:?}"
            );
            matches += usize::from(expected);
        }
        assert!(matches > 500, "{matches}");
    }
}
