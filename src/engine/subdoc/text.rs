//! Finding things in JSON text by skipping through it.
//!
//! Only [`validate_document`] takes any bytes. The rest relies on its verdict, and so needs to follow
//! nothing but brackets, commas and the ends of strings.

use std::ops::Range;

use super::fault::Fault;
use super::limits::MAX_DEPTH;
use super::path::Step;
use crate::model::json::{self, Quoted};

pub fn validate_document(text: &[u8]) -> Result<(), Fault> {
    match json::depth(text) {
        None => Err(Fault::NotJson),
        Some(0..=MAX_DEPTH) => Ok(()),
        Some(_) => Err(Fault::DocumentTooDeep),
    }
}

/// A member of an object, an element of an array, or the whole document.
pub struct Entry {
    /// Of the name, if it has one.
    pub start: usize,
    pub value: Range<usize>,
}

/// Where a path leads.
pub enum Place {
    Found(Entry),
    /// The path gets as far as `container`, with `steps_left` still to take.
    Absent {
        container: Range<usize>,
        steps_left: usize,
    },
    Mismatch,
}

impl Place {
    pub fn found(self) -> Result<Entry, Fault> {
        match self {
            Place::Found(entry) => Ok(entry),
            Place::Absent { .. } => Err(Fault::PathNotFound),
            Place::Mismatch => Err(Fault::PathMismatch),
        }
    }
}

pub fn find(text: &[u8], path: &[Step]) -> Place {
    let mut cursor = Cursor::at(text, 0);
    cursor.follow(cursor.at, path)
}

/// The entries of the object or array at `container`.
pub fn entries<'a>(text: &'a [u8], container: &Range<usize>) -> impl Iterator<Item = Entry> + 'a {
    let is_object = text[container.start] == b'{';
    let mut cursor = Cursor::at(text, container.start + 1);
    std::iter::from_fn(move || {
        let (start, _) = cursor.enter_entry(is_object)?;
        Some(cursor.pass_entry(start))
    })
}

pub fn is_container(value: &[u8]) -> bool {
    matches!(value[0], b'{' | b'[')
}

struct Cursor<'a> {
    text: &'a [u8],
    at: usize,
}

impl<'a> Cursor<'a> {
    /// At the first token from `at` on.
    fn at(text: &'a [u8], at: usize) -> Cursor<'a> {
        let at = text.len() - text[at..].trim_ascii_start().len();
        Cursor { text, at }
    }

    /// Moves over `bytes` and the space after them.
    fn advance(&mut self, bytes: usize) {
        *self = Cursor::at(self.text, self.at + bytes);
    }

    /// Moves past the value here, whose entry began at `start`, and says where `path` leads in it.
    ///
    /// The last element, or the last of a repeated name, is only known at the container's end.
    /// Following the path into each candidate while passing it reads every byte just once.
    fn follow(&mut self, start: usize, path: &[Step]) -> Place {
        let Some((step, rest)) = path.split_first() else {
            return Place::Found(self.pass_entry(start));
        };
        let (opening, is_object) = (self.at, matches!(step, Step::Name(_)));
        if self.text[opening] != if is_object { b'{' } else { b'[' } {
            self.skip_value();
            return Place::Mismatch;
        }
        self.advance(1);
        let (mut place, mut position) = (None, 0);
        while let Some((start, quoted_name)) = self.enter_entry(is_object) {
            let is_candidate = match step {
                Step::Name(name) => {
                    Quoted::parse(quoted_name).is_some_and(|quoted| quoted.spells(name))
                }
                Step::Index(index) => position == *index,
                Step::Last => true,
            };
            if is_candidate {
                place = Some(self.follow(start, rest));
            } else {
                self.skip_value();
            }
            position += 1;
        }
        self.at += 1;
        place.unwrap_or(Place::Absent {
            container: opening..self.at,
            steps_left: path.len(),
        })
    }

    /// Moves to the next entry's value, and returns the entry's start and any name, in its quotes.
    /// Stops at the closing bracket if there is no entry left.
    fn enter_entry(&mut self, is_object: bool) -> Option<(usize, &'a [u8])> {
        self.advance(0);
        match self.text[self.at] {
            b'}' | b']' => return None,
            b',' => self.advance(1),
            _ => {}
        }
        let start = self.at;
        if !is_object {
            return Some((start, b""));
        }
        self.skip_string();
        let name = &self.text[start..self.at];
        self.advance(0);
        self.advance(":".len());
        Some((start, name))
    }

    fn pass_entry(&mut self, start: usize) -> Entry {
        let value_start = self.at;
        self.skip_value();
        let value = value_start..self.at;
        Entry { start, value }
    }

    fn skip_value(&mut self) {
        let mut depth = 0;
        loop {
            match self.text[self.at] {
                b'"' => self.skip_string(),
                b'{' | b'[' => (self.at, depth) = (self.at + 1, depth + 1),
                b'}' | b']' => (self.at, depth) = (self.at + 1, depth - 1),
                _ if depth > 0 => self.at += 1,
                _ => self.skip_literal(),
            }
            if depth == 0 {
                return;
            }
        }
    }

    fn skip_literal(&mut self) {
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        self.at += self.text[self.at..].iter().take_while(is_part).count();
    }

    fn skip_string(&mut self) {
        self.at += 1;
        loop {
            let stop = memchr::memchr2(b'"', b'\\', &self.text[self.at..]);
            self.at += stop.expect("a valid string ends") + 1;
            if self.text[self.at - 1] == b'"' {
                return;
            }
            self.at += 1;
        }
    }
}
