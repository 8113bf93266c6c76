//! Cuts what a server sends into replies: binary packets, text lines and the values after them.

use bytes::{Buf, Bytes, BytesMut};

use super::display::printable;
use super::error::Fault;
use crate::protocol::binary::wire::{HEADER_LEN, Header, REPLY_MAGIC, Status};

/// The largest reply accepted: memcached's ceiling for `-I`, and room for a key.
pub(super) const MAX_BODY_LEN: u32 = (1 << 30) + 1024;
/// The longest line accepted: room for the status of a cluster with 256 groups and long names.
const MAX_LINE_LEN: usize = 1 << 20;
/// A TLS server answers plain text with an alert, which starts with these bytes.
const TLS_ALERT: &[u8] = b"\x15\x03";
/// How the message of a node that cannot tell whether a write was made begins.
const OUTCOME_UNKNOWN: &str = "the outcome is unknown";
/// How the message of a node that is cut off from its cluster begins.
pub(super) const NO_MAJORITY: &str = "no majority";
/// How the message begins that a user gets who lacks a right.
const ACCESS_DENIED: &str = "access denied";

/// The server's answer to one binary request.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub(super) opcode: u8,
    /// The number that the request carried.
    pub(super) opaque: u32,
    pub(super) status: u16,
    pub(super) key: Bytes,
    pub flags: u32,
    pub cas: u64,
    pub value: Bytes,
    /// How often the request was sent before, to servers that failed without answering it.
    pub resends: u64,
}

impl Reply {
    pub fn is(&self, status: Status) -> bool {
        self.status == status as u16
    }

    /// Fails if the reply says that the server has. With no other to turn to, a temporary failure
    /// is only this request's refusal.
    pub(super) fn check_server(&self, has_others: bool) -> Result<(), Fault> {
        if self.is(Status::OutcomeUnknown) {
            return Err(Fault::OutcomeUnknown);
        }
        if self.is(Status::NoAccess) && self.value.starts_with(ACCESS_DENIED.as_bytes()) {
            return Err(Fault::Refused(printable(&String::from_utf8_lossy(
                &self.value,
            ))));
        }
        if has_others && self.is(Status::TemporaryFailure) {
            return Err(Fault::Unavailable(printable(&String::from_utf8_lossy(
                &self.value,
            ))));
        }
        Ok(())
    }

    /// The counter's new value, if this answers a successful increment or decrement.
    pub fn number(&self) -> Option<u64> {
        let bytes = self.value[..].try_into().ok()?;
        self.is(Status::Success).then(|| u64::from_be_bytes(bytes))
    }

    /// Why the request failed, safe to print.
    pub fn refusal(&self) -> String {
        match Status::from_repr(self.status) {
            Some(Status::OutOfMemory) if self.value.starts_with(b"Out of memory") => {
                "the server is out of memory".into()
            }
            // A full disk and a quota have the same status, and only the message tells them apart.
            Some(Status::OutOfMemory) if !self.value.is_empty() => {
                printable(&String::from_utf8_lossy(&self.value))
            }
            Some(Status::TooLarge) => "too large for the server's item limit (-I)".into(),
            Some(Status::NotANumber) => "its value is not a number".into(),
            Some(Status::Invalid) if !self.value.is_empty() => {
                printable(&String::from_utf8_lossy(&self.value))
            }
            _ => {
                let text = String::from_utf8_lossy(&self.value);
                format!("the server answered {text:?} (status {:#04x})", self.status)
            }
        }
    }
}

/// Removes one binary reply, if all of it has arrived.
pub(super) fn take_reply(input: &mut BytesMut) -> Result<Option<Reply>, Fault> {
    if input.starts_with(TLS_ALERT) {
        return Err(Fault::UnexpectedTls);
    }
    if input.first().is_some_and(|&magic| magic != REPLY_MAGIC) {
        return Err(Fault::NotBinary);
    }
    let Some(header) = input.first_chunk().map(Header::decode) else {
        return Ok(None);
    };
    if header.value_len().is_none() || header.body_len > MAX_BODY_LEN {
        return Err(Fault::NotBinary);
    }
    let len = HEADER_LEN + header.body_len as usize;
    if input.len() < len {
        return Ok(None);
    }
    let mut body = input.split_to(len).freeze();
    body.advance(HEADER_LEN);
    let mut extras = body.split_to(header.extras_len.into());
    Ok(Some(Reply {
        opcode: header.opcode,
        opaque: header.opaque,
        status: header.status,
        key: body.split_to(header.key_len.into()),
        flags: extras.try_get_u32().unwrap_or(0),
        cas: header.cas,
        value: body,
        resends: 0,
    }))
}

/// Removes one line, if all of it has arrived. It fails on one that says that the server has.
pub(super) fn take_line(input: &mut BytesMut) -> Result<Option<String>, Fault> {
    if input.starts_with(TLS_ALERT) {
        return Err(Fault::UnexpectedTls);
    }
    match memchr::memchr(b'\n', input) {
        Some(end) => {
            let line = input.split_to(end + 1);
            let line = String::from_utf8_lossy(line.trim_ascii());
            let refusal = line.strip_prefix("CLIENT_ERROR ");
            if let Some(cause) = refusal.filter(|it| it.starts_with(ACCESS_DENIED)) {
                return Err(Fault::Refused(printable(cause)));
            }
            match line.strip_prefix("SERVER_ERROR ") {
                Some(cause) if cause.starts_with(OUTCOME_UNKNOWN) => Err(Fault::OutcomeUnknown),
                Some(cause) if cause.starts_with(NO_MAJORITY) => {
                    Err(Fault::Unavailable(printable(cause)))
                }
                _ => Ok(Some(line.into())),
            }
        }
        None if input.len() > MAX_LINE_LEN => Err(Fault::not_meta(&String::from_utf8_lossy(input))),
        None => Ok(None),
    }
}

/// Removes a value of `len` bytes and its line end, if all of that has arrived.
pub(super) fn take_block(input: &mut BytesMut, len: usize) -> Option<Bytes> {
    let with_crlf = len + 2;
    (input.len() >= with_crlf).then(|| input.split_to(with_crlf).freeze().slice(..len))
}
