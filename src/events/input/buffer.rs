//! The part of a stream that has arrived and is not yet consumed.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::flaw::Flaw;

/// Found between records when files that start with one are concatenated.
pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A line and a byte column, both from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub line: u64,
    pub column: u64,
    /// How many bytes of the stream come before.
    pub offset: u64,
}

impl Default for Position {
    fn default() -> Position {
        Position {
            line: 1,
            column: 1,
            offset: 0,
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.line, self.column)
    }
}

/// A record, or what stands in the place of one.
pub struct Part<'a> {
    pub at: Position,
    /// Empty if it has a flaw and was not kept.
    pub text: &'a [u8],
    pub flaw: Option<Flaw>,
}

impl Part<'_> {
    pub fn whole(at: Position, text: &[u8]) -> Part<'_> {
        let flaw = None;
        Part { at, text, flaw }
    }

    pub fn flawed(at: Position, text: &[u8], flaw: Flaw) -> Part<'_> {
        let flaw = Some(flaw);
        Part { at, text, flaw }
    }
}

#[derive(Default)]
pub struct Buffer {
    bytes: Vec<u8>,
    /// The first byte not yet consumed, and where it is in the stream.
    start: usize,
    position: Position,
    is_at_end: bool,
}

impl Buffer {
    pub fn starting_at(position: Position) -> Buffer {
        Buffer {
            position,
            ..Buffer::default()
        }
    }

    /// An empty piece marks the end.
    pub fn feed(&mut self, piece: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.start));
        self.bytes.extend_from_slice(piece);
        self.is_at_end = piece.is_empty();
    }

    pub fn rest(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    pub fn position(&self) -> Position {
        self.position
    }

    pub fn is_at_end(&self) -> bool {
        self.is_at_end
    }

    /// Returns those of the bytes that are on the line that it ends in.
    #[inline]
    pub fn consume(&mut self, len: usize) -> &[u8] {
        let mut bytes = &self.bytes[self.start..self.start + len];
        self.start += len;
        self.position.offset += len as u64;
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            (self.position.line, self.position.column) = (self.position.line + 1, 1);
            bytes = &bytes[end + 1..];
        }
        self.position.column += bytes.len() as u64;
        bytes
    }

    pub fn last_consumed(&self, len: usize) -> &[u8] {
        &self.bytes[self.start - len..self.start]
    }

    /// Passes byte order marks, and the NULs that logrotate's `copytruncate` leaves. Neither takes
    /// up a column.
    pub fn pass_filler(&mut self) {
        loop {
            let len = match self.rest() {
                rest if rest.starts_with(BYTE_ORDER_MARK) => BYTE_ORDER_MARK.len(),
                rest @ [0, ..] => rest.iter().take_while(|&&byte| byte == 0).count(),
                _ => return,
            };
            self.start += len;
            self.position.offset += len as u64;
        }
    }

    /// Whether more must arrive to tell if a byte order mark comes next.
    pub fn may_start_with_mark(&self) -> bool {
        BYTE_ORDER_MARK.starts_with(self.rest()) && !self.is_at_end
    }
}
