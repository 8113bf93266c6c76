//! Knows a file's text again by the two ends of what was read, under any name and compression.

use serde::{Deserialize, Serialize};

pub const HEAD_LEN: usize = 1024;
pub const TAIL_LEN: usize = 256;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Fingerprint {
    /// How much of the text had been read.
    pub len: u64,
    head: u32,
    tail: u32,
}

impl Fingerprint {
    pub fn has_head(&self, head: &[u8]) -> bool {
        let part = head.get(..self.len.min(HEAD_LEN as u64) as usize);
        part.is_some_and(|part| crc32fast::hash(part) == self.head)
    }

    pub fn has_tail(&self, tail: &[u8]) -> bool {
        crc32fast::hash(tail) == self.tail
    }
}

/// The first and the last bytes of the `len` that have been read.
#[derive(Default)]
pub struct Ends {
    pub len: u64,
    pub head: Vec<u8>,
    pub tail: Vec<u8>,
}

impl Ends {
    pub fn extend(&mut self, piece: &[u8]) {
        self.len += piece.len() as u64;
        (self.head).extend(piece.iter().take(HEAD_LEN - self.head.len()));
        keep_tail(&mut self.tail, piece);
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint {
            len: self.len,
            head: crc32fast::hash(&self.head),
            tail: crc32fast::hash(&self.tail),
        }
    }
}

/// Makes `tail` the last bytes of itself and `piece`.
pub fn keep_tail(tail: &mut Vec<u8>, piece: &[u8]) {
    tail.extend(&piece[piece.len().saturating_sub(TAIL_LEN)..]);
    tail.drain(..tail.len().saturating_sub(TAIL_LEN));
}
