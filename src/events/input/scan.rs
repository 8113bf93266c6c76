//! Finds the end of an object that arrives in pieces, looking at each byte once.
//!
//! This checks only brackets and quotes: enough to notice early that a record has run into the
//! next one. `serde_json` checks the rest.

use super::flaw::Flaw;
use super::limits::{MAX_DEPTH, MAX_RECORD_LEN};

#[derive(Default)]
pub(super) struct Scan {
    len: usize,
    depth: u32,
    /// A bit for each open level, innermost lowest, set for an array.
    arrays: u128,
    in_string: bool,
    /// The last byte outside strings that was not white space.
    previous: u8,
}

impl Scan {
    /// The length of the object that `bytes` starts with, or `None` if more must arrive.
    pub fn resume(&mut self, bytes: &[u8]) -> Result<Option<usize>, Flaw> {
        let allowed = &bytes[..bytes.len().min(MAX_RECORD_LEN)];
        while let Some(&byte) = allowed.get(self.len) {
            if self.in_string {
                self.string(&allowed[self.len..])?;
                continue;
            }
            self.len += 1;
            if !byte.is_ascii_whitespace() {
                self.token(byte)?;
                if self.depth == 0 {
                    return Ok(Some(self.len));
                }
            }
        }
        if bytes.len() > MAX_RECORD_LEN {
            return Err(Flaw::TooLarge);
        }
        Ok(None)
    }

    fn string(&mut self, rest: &[u8]) -> Result<(), Flaw> {
        match memchr::memchr3(b'"', b'\\', b'\n', rest).map(|at| (at, rest[at])) {
            None => self.len += rest.len(),
            Some((at, b'\\')) => self.len += at + 2,
            Some((at, b'"')) => (self.len, self.in_string) = (self.len + at + 1, false),
            Some(_) => return Err(Flaw::OpenString),
        }
        Ok(())
    }

    fn token(&mut self, byte: u8) -> Result<(), Flaw> {
        let in_array = self.arrays & 1 == 1;
        let value_is_due = match self.previous {
            b':' | b'[' => true,
            b',' => in_array,
            _ => self.depth == 0,
        };
        match byte {
            b'{' if !value_is_due => return Err(Flaw::Unclosed),
            b'}' | b']' if in_array != (byte == b']') => return Err(Flaw::Mismatch),
            b'}' | b']' => (self.depth, self.arrays) = (self.depth - 1, self.arrays >> 1),
            b':' | b',' => {}
            _ if self.previous == b'"' => return Err(Flaw::AfterString),
            b'{' | b'[' if self.depth == MAX_DEPTH => return Err(Flaw::TooDeep),
            b'{' | b'[' => {
                self.depth += 1;
                self.arrays = self.arrays << 1 | u128::from(byte == b'[');
            }
            b'"' => self.in_string = true,
            _ => {}
        }
        self.previous = byte;
        Ok(())
    }
}
