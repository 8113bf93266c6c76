//! Takes numbers, words and marks from the front of a text.

use std::ops::RangeInclusive;

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub rest: &'a str,
    /// Whether other words may follow the time, which must not be taken for parts of it.
    pub is_in_line: bool,
    pub has_month_name: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(rest: &'a str, is_in_line: bool) -> Cursor<'a> {
        Cursor {
            rest,
            is_in_line,
            has_month_name: false,
        }
    }

    /// Takes nothing unless `take` succeeds.
    pub fn attempt<T>(&mut self, take: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let before = *self;
        take(self).or_else(|| {
            *self = before;
            None
        })
    }

    /// The place among `names` of one that is written in full or cut to three letters or more.
    pub fn name_among(&mut self, names: &str) -> Option<usize> {
        self.attempt(|it| {
            let word = Some(it.word()).filter(|word| word.len() >= 3)?;
            let mut starts = names.split(' ').map(|name| name.get(..word.len()));
            starts.position(|start| start.is_some_and(|start| start.eq_ignore_ascii_case(word)))
        })
    }

    /// Takes a whole run of digits, if it has such a length.
    pub fn number(&mut self, len: RangeInclusive<usize>) -> Option<i16> {
        self.attempt(|it| {
            let digits = it.take_while(|byte| byte.is_ascii_digit());
            let push = |number, digit| number * 10 + i16::from(digit - b'0');
            (len.contains(&digits.len())).then(|| digits.bytes().fold(0, push))
        })
    }

    pub fn small_number(&mut self, len: RangeInclusive<usize>) -> Option<i8> {
        self.number(len).map(|number| number as i8)
    }

    pub fn word(&mut self) -> &'a str {
        self.take_while(|byte| byte.is_ascii_alphabetic())
    }

    pub fn spaces(&mut self) -> bool {
        !(self.take_while(|byte| matches!(byte, b' ' | b'\t'))).is_empty()
    }

    /// Spaces, after a comma if there is one.
    pub fn gap(&mut self) -> bool {
        self.one_of(b",").is_some() | self.spaces()
    }

    pub fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let first = self.rest.bytes().next()?;
        self.rest = bytes.contains(&first).then(|| &self.rest[1..])?;
        Some(first)
    }

    /// `is_wanted` must accept only ASCII.
    pub fn take_while(&mut self, is_wanted: impl Fn(u8) -> bool) -> &'a str {
        let len = (self.rest.bytes()).take_while(|&byte| is_wanted(byte));
        let taken;
        (taken, self.rest) = self.rest.split_at(len.count());
        taken
    }
}
