//! What has to be known about a line before any of it runs: whether it is safe to read, and how
//! long its body is.

use super::reply::{BAD_EXPTIME, BAD_FORMAT, NO_LOGIN};
use super::request::{Retrieval, TextRequest};
use super::table::{BodyLength, Form, Multiget, Row};
use super::words::{self, Words};
use crate::model::MAX_KEY_LEN;
use crate::protocol::client_state::ClientState;

/// The longest line: a multiget of some 500,000 event keys.
const MAX_LINE: usize = 16 << 20;
/// The longest line that does not start with a command, or is sent before a login.
const MAX_JUNK: usize = 2048;

/// How to end the connection, if `line` is too long. It need not have arrived whole.
#[inline]
pub fn overlong(line: &[u8], client: &ClientState) -> Option<TextRequest<'static>> {
    if line.len() <= MAX_JUNK {
        return None;
    }
    let error = match Row::take(&mut Words(&line[..MAX_JUNK])) {
        None => None,
        Some(_) if !client.is_logged_in() => Some(NO_LOGIN),
        Some(_) if line.len() > MAX_LINE => Some("CLIENT_ERROR line too long"),
        Some(_) => return None,
    };
    Some(TextRequest::Fatal(error))
}

/// A web page can make a browser send an HTTP request here, with commands in its body.
#[inline]
pub fn is_http(row: Option<Row>, mut words: Words) -> bool {
    match row {
        None => words
            .next_back()
            .is_some_and(|last| last.starts_with(b"HTTP/")),
        Some(_) => words.0.ends_with(b" HTTP/1.1") || words.0.ends_with(b" HTTP/1.0"),
    }
}

/// Checks a whole multiget, and leaves `words` at its first key.
#[inline]
pub fn retrieval(words: &mut Words, multiget: Multiget) -> Result<Retrieval, &'static str> {
    let touch = multiget.touches.then(|| words.next()).flatten();
    if words.0.iter().all(|&byte| byte == b' ') {
        return Err(BAD_FORMAT);
    }
    let touch = touch.map(|word| words::ttl(word).ok_or(BAD_EXPTIME));
    if words.any_longer_than(MAX_KEY_LEN) {
        return Err(BAD_FORMAT);
    }
    Ok(Retrieval {
        with_cas: multiget.with_cas,
        touch: touch.transpose()?,
    })
}

/// The length of the body after a line of any form. `words` follow the verb.
pub fn body_len(form: Form, mut words: Words) -> Option<u64> {
    match form {
        Form::OnItem(_, length) => words.next().and_then(|_key| declared_len(length, words)),
        Form::Multiget(_) | Form::OnServer(..) => None,
    }
}

/// The length that a storage line declares, found even if the line is otherwise wrong, so that
/// its body is never run as commands. `words` follow the key.
#[inline]
pub fn declared_len(length: BodyLength, mut words: Words) -> Option<u64> {
    let words_after_it = match length {
        BodyLength::NoBody => return None,
        BodyLength::FirstNumber => return words.find_map(words::unsigned),
        BodyLength::Last => 0,
        BodyLength::NextToLast => 1,
    };
    words.take_noreply();
    let mut after_expiry = words;
    after_expiry.nth(1)?;
    // Counting from the end is right even when the key had a space in it.
    let from_end = { after_expiry }.nth_back(words_after_it);
    let from_end = from_end.and_then(words::unsigned);
    from_end.or_else(|| words::unsigned(after_expiry.next()?))
}
