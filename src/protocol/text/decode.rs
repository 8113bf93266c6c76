//! Cutting the input into lines and the bodies that follow them.
//!
//! A multiget comes out as one request for each key, so it can pause at any key when the client
//! is not reading.

use super::line_checks::{body_len, declared_len, is_http, overlong, retrieval};
use super::reply::{BAD_FORMAT, NO_LOGIN, UNKNOWN};
use super::request::{Body, Line, Retrieval, ServerLine, TextRequest};
use super::table::{ClassicCommand, Form, ItemCommand, Quiet, Row};
use super::words::Words;
use crate::model::{Key, StoreMode};
use crate::protocol::client_state::ClientState;
use crate::protocol::login::MAX_LOGIN_LEN;
use crate::protocol::pipeline::skip;

/// What the decoder expects next.
#[derive(Clone, Copy)]
pub enum Framing {
    /// The first `searched` bytes hold no line feed.
    Line {
        searched: u32,
    },
    /// The line has been read, and with its body needs this many bytes.
    Body {
        needs: usize,
    },
    /// `left` bytes of keys, then a line ending of `ending` bytes.
    Keys {
        left: u32,
        ending: u8,
        how: Retrieval,
    },
    Skipping {
        left: u64,
    },
}

impl Default for Framing {
    fn default() -> Framing {
        Framing::Line { searched: 0 }
    }
}

impl Framing {
    #[inline(always)]
    pub fn decode<'a>(
        &mut self,
        input: &'a [u8],
        client: &ClientState,
    ) -> Option<(TextRequest<'a>, usize)> {
        match self {
            Framing::Keys { left, ending, how } => {
                let mut keys = Words(&input[..*left as usize]);
                let Some(key) = keys.next().and_then(Key::new) else {
                    let len = *left as usize + usize::from(*ending);
                    *self = Framing::default();
                    return Some((TextRequest::EndOfGets, len));
                };
                let len = *left as usize - keys.0.len();
                *left -= len as u32;
                Some((TextRequest::Get { key, how: *how }, len))
            }
            Framing::Line { searched } => {
                let searched = *searched as usize;
                self.line(input, searched, client)
            }
            Framing::Body { needs } if input.len() < *needs => None,
            Framing::Body { .. } => self.line(input, 0, client),
            Framing::Skipping { left } => {
                let len = skip(left, input)?;
                if *left == 0 {
                    *self = Framing::default();
                }
                Some((TextRequest::Skipped, len))
            }
        }
    }

    fn line<'a>(
        &mut self,
        input: &'a [u8],
        searched: usize,
        client: &ClientState,
    ) -> Option<(TextRequest<'a>, usize)> {
        let line_feed = memchr::memchr(b'\n', &input[searched..]).map(|at| searched + at);
        if let Some(fatal) = overlong(&input[..line_feed.unwrap_or(input.len())], client) {
            return Some((fatal, 0));
        }
        let Some(line_feed) = line_feed else {
            let searched = input.len() as u32;
            *self = Framing::Line { searched };
            return None;
        };
        *self = Framing::default();
        let line_len = line_feed + 1;
        let text = &input[..line_feed];
        let text = text.strip_suffix(b"\r").unwrap_or(text);
        let mut words = Words(text);
        let row = Row::take(&mut words);
        if is_http(row, words) {
            return Some((TextRequest::Fatal(None), 0));
        }
        let Some(Row { form, quiet, right }) = row else {
            let error = match Words(text).next() {
                _ if !client.is_logged_in() => NO_LOGIN,
                None => BAD_FORMAT,
                Some(_) => UNKNOWN,
            };
            return Some((TextRequest::Invalid(error), line_len));
        };
        if !client.handle.allows(right) {
            return match client.is_logged_in() {
                true => Some((self.forbid(Row { form, quiet, right }, words), line_len)),
                false => self.strangers_line(form, words, input, line_len, client),
            };
        }
        if text.starts_with(b" ") {
            let (_, len) = self.body(body_len(form, words), input, line_len, client)?;
            return Some((TextRequest::Invalid(UNKNOWN), len));
        }
        let request = match form {
            Form::Multiget(multiget) => match retrieval(&mut words, multiget) {
                Ok(how) => {
                    let (left, ending) = (words.0.len() as u32, (line_len - text.len()) as u8);
                    *self = Framing::Keys { left, ending, how };
                    let start = text.len() - words.0.len();
                    let (first, len) = self.first_key(&input[start..], client)?;
                    return Some((first, start + len));
                }
                Err(message) => TextRequest::Invalid(message),
            },
            Form::OnItem(command, length) => match words.next() {
                None => TextRequest::Invalid(BAD_FORMAT),
                Some(key) => {
                    let declared = declared_len(length, words);
                    let (body, len) = self.body(declared, input, line_len, client)?;
                    let key = Key::new(key);
                    let line = Line {
                        quiet,
                        key,
                        words,
                        body,
                    };
                    return Some((TextRequest::OnItem(command, line), len));
                }
            },
            Form::OnServer(command, arity) => TextRequest::OnServer(ServerLine {
                command,
                quiet,
                arity,
                words,
            }),
        };
        Some((request, line_len))
    }

    /// Any body is skipped as it arrives.
    #[cold]
    fn forbid(
        &mut self,
        Row { form, quiet, right }: Row,
        mut words: Words,
    ) -> TextRequest<'static> {
        if let Some(declared) = body_len(form, words) {
            let left = declared.saturating_add(2);
            *self = Framing::Skipping { left };
        }
        let noreply = quiet == Quiet::ByNoreply && words.take_noreply();
        TextRequest::Forbidden { right, noreply }
    }

    /// Refuses a line that needs a login, unless it is a `set`. That is how text clients log in.
    #[cold]
    fn strangers_line<'a>(
        &mut self,
        form: Form,
        words: Words<'a>,
        input: &'a [u8],
        line_len: usize,
        client: &ClientState,
    ) -> Option<(TextRequest<'a>, usize)> {
        const SET: ItemCommand = ItemCommand::Classic(ClassicCommand::Store(StoreMode::Set));
        let declared = body_len(form, words);
        // A client logs in only when it connects, so one whose login has ended must connect again.
        if declared > Some(MAX_LOGIN_LEN as u64) || client.has_lost_login() {
            return Some((TextRequest::Fatal(Some(NO_LOGIN)), 0));
        }
        let (body, len) = self.body(declared, input, line_len, client)?;
        if let (Form::OnItem(SET, _), Body::Whole(login)) = (form, body) {
            return Some((TextRequest::Login(login), len));
        }
        Some((TextRequest::Invalid(NO_LOGIN), len))
    }

    /// This is a call of its own, because `decode` cannot be inlined into itself.
    #[inline(never)]
    fn first_key<'a>(
        &mut self,
        keys: &'a [u8],
        client: &ClientState,
    ) -> Option<(TextRequest<'a>, usize)> {
        self.decode(keys, client)
    }

    /// The body after a line of `line_len` bytes, and how much of the input the two take.
    fn body<'a>(
        &mut self,
        declared: Option<u64>,
        input: &'a [u8],
        line_len: usize,
        client: &ClientState,
    ) -> Option<(Body<'a>, usize)> {
        let Some(declared) = declared else {
            return Some((Body::None, line_len));
        };
        if declared > client.max_value() as u64 {
            let left = declared.saturating_add(2);
            *self = Framing::Skipping { left };
            return Some((Body::Oversize, line_len));
        }
        let needs = line_len + declared as usize + 2;
        let Some(block) = input.get(line_len..needs) else {
            *self = Framing::Body { needs };
            return None;
        };
        let body = block.strip_suffix(b"\r\n");
        Some((body.map_or(Body::Unterminated, Body::Whole), needs))
    }
}
