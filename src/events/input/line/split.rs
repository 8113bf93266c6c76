//! Cuts a stream into lines, leaving out the blank ones.

use crate::events::input::buffer::{Buffer, Part, Position};
use crate::events::input::flaw::Flaw;
use crate::events::input::limits::MAX_RECORD_LEN;

pub struct Lines {
    pub buffer: Buffer,
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    /// The start of a line that is too long, while its remainder is passed.
    overlong: Option<Position>,
}

impl Lines {
    pub fn starting_at(at: Position) -> Lines {
        Lines {
            buffer: Buffer::starting_at(at),
            searched: 0,
            overlong: None,
        }
    }

    pub fn restart_point(&self) -> Position {
        self.overlong.unwrap_or(self.buffer.position())
    }

    pub fn next_part(&mut self) -> Option<Part<'_>> {
        loop {
            self.buffer.pass_filler();
            if self.buffer.may_start_with_mark() {
                return None;
            }
            let (at, rest) = (self.buffer.position(), self.buffer.rest());
            let end = memchr::memchr(b'\n', &rest[self.searched..]).map(|end| self.searched + end);
            let is_complete = end.is_some() || self.buffer.is_at_end();
            let line = &rest[..end.unwrap_or(rest.len())];
            let is_too_long = line.len() > MAX_RECORD_LEN;
            if rest.is_empty() || !(is_complete || is_too_long || self.overlong.is_some()) {
                self.searched = rest.len();
                return None;
            }
            let (len, text_len) = (
                end.map_or(rest.len(), |end| end + 1),
                line.trim_ascii_end().len(),
            );
            self.searched = 0;
            self.buffer.consume(len);
            let was_too_long = self.overlong.is_some();
            self.overlong = self.overlong.or(Some(at)).filter(|_| !is_complete);
            if is_too_long && !was_too_long {
                return Some(Part::flawed(at, &[], Flaw::TooLarge));
            } else if text_len > 0 && !was_too_long {
                return Some(Part::whole(at, &self.buffer.last_consumed(len)[..text_len]));
            }
        }
    }
}
