//! Showing a client's bytes inside a line of a reply.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

/// `bytes` as one word that cannot break a line or steer a terminal: unchanged if it can be
/// typed, and percent-encoded otherwise.
pub fn printable(bytes: &[u8]) -> Cow<'_, str> {
    const UNPRINTABLE: &AsciiSet = &CONTROLS.add(b' ').add(b'%');
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(|c: char| c.is_control() || c.is_whitespace()) => text.into(),
        _ => percent_encode(bytes, UNPRINTABLE).into(),
    }
}
