//! Writing text replies.

use crate::engine::Stat;
use crate::model::{Halt, Refusal, Ticket};
use crate::protocol::client_state::ClientState;
use crate::storage::memory::Item;

pub const UNKNOWN: &str = "ERROR";
pub const BAD_FORMAT: &str = "CLIENT_ERROR bad command line format";
pub const BAD_EXPTIME: &str = "CLIENT_ERROR invalid exptime argument";
pub const NO_LOGIN: &str = "CLIENT_ERROR unauthenticated";
pub const BAD_CHUNK: &str = "CLIENT_ERROR bad data chunk";

/// Why a command is answered with an error.
#[derive(Clone, Copy)]
pub enum Failure {
    /// The request is wrong, and this is the whole line to send.
    Invalid(&'static str),
    Refused(Refusal),
    /// There is no answer yet, and the request has to run again.
    Waits(Ticket),
}

impl From<Halt> for Failure {
    fn from(halt: Halt) -> Failure {
        halt.refusal().map_or_else(Failure::Waits, Failure::Refused)
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Failure {
        Failure::Refused(refusal)
    }
}

impl From<&'static str> for Failure {
    fn from(line: &'static str) -> Failure {
        Failure::Invalid(line)
    }
}

impl Failure {
    #[cold]
    pub fn report(
        self,
        noreply: bool,
        client: &ClientState,
        out: &mut Vec<u8>,
    ) -> Result<(), Ticket> {
        let message = match self {
            Failure::Invalid(line) => {
                client.handle.note(Stat::BadRequests);
                line.to_owned()
            }
            Failure::Waits(ticket) => return Err(ticket),
            Failure::Refused(
                refusal @ (Refusal::TooLarge
                | Refusal::OutOfMemory
                | Refusal::Locked
                | Refusal::NoSuchBucket
                | Refusal::NoSuchCollection
                | Refusal::DiskFull
                | Refusal::ColdFiles(_)
                | Refusal::OverQuota
                | Refusal::ReserveExhausted
                | Refusal::Backlogged
                | Refusal::DiskFailed
                | Refusal::Unavailable(_)
                | Refusal::OutcomeUnknown
                | Refusal::Interrupted),
            ) => {
                format!("SERVER_ERROR {refusal}")
            }
            Failure::Refused(refusal) => format!("CLIENT_ERROR {refusal}"),
        };
        if !noreply {
            line(&message, out);
            return Ok(());
        }
        client.handle.note(Stat::NoreplyErrors);
        if client.service.may_warn() {
            tracing::warn!("a write sent with noreply failed: {message}");
        }
        Ok(())
    }
}

/// A line with a word and then JSON.
pub fn json(word: &str, value: &impl serde::Serialize) -> String {
    let json = serde_json::to_string(value).expect("plain data");
    format!("{word} {json}")
}

#[inline]
pub fn line(text: &str, out: &mut Vec<u8>) {
    block(text.as_bytes(), out);
}

#[inline(always)]
pub fn block(bytes: &[u8], out: &mut Vec<u8>) {
    out.reserve(bytes.len() + 2);
    out.extend_from_slice(bytes);
    out.extend_from_slice(b"\r\n");
}

/// Appends `prefix` and then `number`.
#[inline(always)]
pub fn number(prefix: &[u8], number: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(prefix);
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

#[inline(always)]
pub fn value(item: &Item, cas: Option<u64>, out: &mut Vec<u8>) {
    out.extend_from_slice(b"VALUE ");
    out.extend_from_slice(item.key());
    match item.flags() {
        0 => out.extend_from_slice(b" 0"),
        flags => number(b" ", flags, out),
    }
    number(b" ", item.value().len() as u32, out);
    if let Some(cas) = cas {
        number(b" ", cas, out);
    }
    out.extend_from_slice(b"\r\n");
    block(item.value(), out);
}
