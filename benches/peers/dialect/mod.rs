//! The client's side of each wire protocol, cut down to what the workloads send. No I/O.
//!
//! It shares no code with tallyd, so a fault in the server's encoding cannot hide here.

mod binary;
mod resp;
mod text;

use anyhow::{Context, Result};

use crate::events::Event;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Binary,
    Text,
    Resp,
    /// Each batch of writes ends with a wait until the primary and a replica have synced it.
    RespWithMajority,
}

/// What a batch does with each of its events.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    StartCounter,
    Incr,
    Add,
    /// An add to the series' `next`, which only tallyd numbers.
    AddNext,
    Set,
    Get,
    MultiGet,
}

#[derive(Debug)]
pub enum Reply<'a> {
    /// A hit that names its key; the keys that it skips were misses.
    KeyedValue(&'a [u8], &'a [u8]),
    Value(&'a [u8]),
    Miss,
    Number(u64),
    Stored,
    /// How many replies follow.
    Count(usize),
    End,
}

/// A reply and its length on the wire, or `None` until more bytes arrive.
type Decoded<'a> = Result<Option<(Reply<'a>, usize)>>;

impl Dialect {
    pub fn encode(self, verb: Verb, events: &[Event], out: &mut Vec<u8>) {
        match self {
            Self::Binary => binary::encode(verb, events, out),
            Self::Text => text::encode(verb, events, out),
            Self::Resp => resp::encode(verb, events, out),
            Self::RespWithMajority => resp::encode_with_wait(verb, events, out),
        }
    }

    /// Decodes the first reply in `input`. Any refusal by the server is an error.
    #[inline(always)]
    pub fn decode(self, input: &[u8]) -> Decoded<'_> {
        match self {
            Self::Binary => binary::decode(input),
            Self::Text => text::decode(input),
            Self::Resp => resp::decode(input),
            Self::RespWithMajority => resp::decode_with_wait(input),
        }
    }

    /// A get of a key that is never stored, and the line that a server with its data loaded answers.
    pub fn probe(self) -> (&'static str, &'static str) {
        match self {
            Self::Binary | Self::Text => ("get probe\r\n", "END\r\n"),
            Self::Resp | Self::RespWithMajority => ("GET probe\r\n", "$-1\r\n"),
        }
    }

    /// Whether the replies finish with [`Reply::End`] rather than with one for the last event.
    pub fn marks_end(self, verb: Verb) -> bool {
        match self {
            Self::Binary | Self::Text => verb == Verb::MultiGet,
            Self::Resp => false,
            Self::RespWithMajority => true,
        }
    }
}

/// The first line without its CRLF, and its length with it.
#[inline]
fn first_line(input: &[u8]) -> Option<(&[u8], usize)> {
    let end = memchr::memchr(b'\n', input)?;
    let line = &input[..=end];
    Some((line.strip_suffix(b"\r\n").unwrap_or(line), line.len()))
}

/// The data block at `start` without its CRLF, and the offset after it.
#[inline]
fn data_block(input: &[u8], start: usize, len: usize) -> Result<Option<(&[u8], usize)>> {
    let end = start + len + 2;
    let Some(block) = input.get(start..end) else {
        return Ok(None);
    };
    let data = block.strip_suffix(b"\r\n");
    Ok(Some((data.context("no CRLF after a value")?, end)))
}

#[inline]
pub fn parse_decimal(digits: &[u8]) -> Result<u64> {
    let number = str::from_utf8(digits).ok().and_then(|s| s.parse().ok());
    number.with_context(|| format!("unexpected reply `{}`", digits.escape_ascii()))
}

fn write_decimal(number: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}
