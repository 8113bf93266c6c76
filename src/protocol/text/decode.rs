//! Cutting the input into lines and the bodies that follow them.
//!
//! A multiget comes out as one request for each key, so it can pause at any key when the client
//! is not reading.

use super::reply::{BAD_EXPTIME, BAD_FORMAT, NO_LOGIN, UNKNOWN};
use super::words::{self, Words};
use crate::model::{Key, MAX_KEY_LEN, StoreMode, Ttl};
use crate::protocol::login::MAX_LOGIN_LEN;
use crate::protocol::pipeline::skip;
use crate::protocol::service::Client;

/// The longest line: a multiget of some 500,000 event keys.
const MAX_LINE: usize = 16 << 20;
/// The longest line that does not start with a command.
const MAX_JUNK: usize = 2048;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Get { with_cas: bool, touches: bool },
    Store(StoreMode),
    Cas,
    Incr,
    Decr,
    Delete,
    Touch,
    MetaGet,
    MetaSet,
    MetaDelete,
    MetaArithmetic,
    MetaDebug,
    Admin(Admin),
}

/// The commands that are not about one item.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Admin {
    MetaNoop,
    FlushAll,
    Stats,
    Keys,
    Bucket,
    Catalog,
    LruCrawler,
    Version,
    Verbosity,
    Help,
    Quit,
}

impl Verb {
    fn named(word: &[u8]) -> Option<Verb> {
        Some(match word {
            b"get" | b"gets" | b"gat" | b"gats" => Verb::Get {
                with_cas: word.ends_with(b"s"),
                touches: word.starts_with(b"gat"),
            },
            b"set" => Verb::Store(StoreMode::Set),
            b"add" => Verb::Store(StoreMode::Add),
            b"replace" => Verb::Store(StoreMode::Replace),
            b"append" => Verb::Store(StoreMode::Append),
            b"prepend" => Verb::Store(StoreMode::Prepend),
            b"cas" => Verb::Cas,
            b"incr" => Verb::Incr,
            b"decr" => Verb::Decr,
            b"delete" => Verb::Delete,
            b"touch" => Verb::Touch,
            b"mg" => Verb::MetaGet,
            b"ms" => Verb::MetaSet,
            b"md" => Verb::MetaDelete,
            b"ma" => Verb::MetaArithmetic,
            b"me" => Verb::MetaDebug,
            b"mn" => Verb::Admin(Admin::MetaNoop),
            b"flush_all" => Verb::Admin(Admin::FlushAll),
            b"stats" => Verb::Admin(Admin::Stats),
            b"keys" => Verb::Admin(Admin::Keys),
            b"bucket" => Verb::Admin(Admin::Bucket),
            b"catalog" => Verb::Admin(Admin::Catalog),
            b"lru_crawler" => Verb::Admin(Admin::LruCrawler),
            b"version" => Verb::Admin(Admin::Version),
            b"verbosity" => Verb::Admin(Admin::Verbosity),
            b"help" => Verb::Admin(Admin::Help),
            b"quit" => Verb::Admin(Admin::Quit),
            _ => return None,
        })
    }
}

pub enum Request<'a> {
    /// One key of a multiget.
    Get {
        key: Key<'a>,
        how: Retrieval,
    },
    EndOfGets,
    Line(Line<'a>),
    Admin(Admin, Words<'a>),
    /// The body of a `set` from a client that has not logged in: a name, a space and a password.
    Login(&'a [u8]),
    Invalid(&'static str),
    /// Ends the connection, with a last word or none.
    Fatal(Option<&'static str>),
    Skipped,
}

#[derive(Clone, Copy)]
pub struct Retrieval {
    pub with_cas: bool,
    pub touch: Option<Ttl>,
}

/// A command about one item.
pub struct Line<'a> {
    pub verb: Verb,
    /// `None` if the word after the verb is too long for a key.
    pub key: Option<Key<'a>>,
    /// What follows the key.
    pub words: Words<'a>,
    pub body: Body<'a>,
}

#[derive(Clone, Copy)]
pub enum Body<'a> {
    /// The command takes none, or the line does not say how long it is.
    None,
    Whole(&'a [u8]),
    /// It is above the limit, and is skipped as it arrives.
    Oversize,
    /// It did not end where the line said.
    Unterminated,
}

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
    pub fn decode<'a>(&mut self, input: &'a [u8], client: &Client) -> Option<(Request<'a>, usize)> {
        match self {
            Framing::Keys { left, ending, how } => {
                let mut keys = Words(&input[..*left as usize]);
                let Some(key) = keys.next().and_then(Key::new) else {
                    let len = *left as usize + usize::from(*ending);
                    *self = Framing::default();
                    return Some((Request::EndOfGets, len));
                };
                let len = *left as usize - keys.0.len();
                *left -= len as u32;
                Some((Request::Get { key, how: *how }, len))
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
                Some((Request::Skipped, len))
            }
        }
    }

    fn line<'a>(
        &mut self,
        input: &'a [u8],
        searched: usize,
        client: &Client,
    ) -> Option<(Request<'a>, usize)> {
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
        let verb = words.next().and_then(Verb::named);
        if is_http(verb, words) {
            return Some((Request::Fatal(None), 0));
        }
        if !client.admission.is_granted() {
            return self.strangers_line(verb, words, input, line_len, client);
        }
        let request = match verb {
            None if Words(text).next().is_none() => Request::Invalid(BAD_FORMAT),
            None => Request::Invalid(UNKNOWN),
            Some(verb) if text.starts_with(b" ") => {
                let declared = words.next().and_then(|_key| body_len(verb, words));
                let (_, len) = self.body(declared, input, line_len, client)?;
                return Some((Request::Invalid(UNKNOWN), len));
            }
            Some(Verb::Admin(admin)) => Request::Admin(admin, words),
            Some(Verb::Get { with_cas, touches }) => {
                match retrieval(&mut words, with_cas, touches) {
                    Ok(how) => {
                        let (left, ending) = (words.0.len() as u32, (line_len - text.len()) as u8);
                        *self = Framing::Keys { left, ending, how };
                        let start = text.len() - words.0.len();
                        let (first, len) = self.first_key(&input[start..], client)?;
                        return Some((first, start + len));
                    }
                    Err(message) => Request::Invalid(message),
                }
            }
            Some(verb) => match words.next() {
                None => Request::Invalid(BAD_FORMAT),
                Some(key) => {
                    let (body, len) = self.body(body_len(verb, words), input, line_len, client)?;
                    let line = Line {
                        verb,
                        key: Key::new(key),
                        words,
                        body,
                    };
                    return Some((Request::Line(line), len));
                }
            },
        };
        Some((request, line_len))
    }

    fn strangers_line<'a>(
        &mut self,
        verb: Option<Verb>,
        mut words: Words<'a>,
        input: &'a [u8],
        line_len: usize,
        client: &Client,
    ) -> Option<(Request<'a>, usize)> {
        if let Some(Verb::Admin(open @ (Admin::Version | Admin::Quit))) = verb {
            return Some((Request::Admin(open, words), line_len));
        }
        let declared = verb
            .zip(words.next())
            .and_then(|(verb, _key)| body_len(verb, words));
        if declared > Some(MAX_LOGIN_LEN as u64) {
            return Some((Request::Fatal(Some(NO_LOGIN)), 0));
        }
        let (body, len) = self.body(declared, input, line_len, client)?;
        match (verb, body) {
            (Some(Verb::Store(StoreMode::Set)), Body::Whole(login)) => {
                Some((Request::Login(login), len))
            }
            _ => Some((Request::Invalid(NO_LOGIN), len)),
        }
    }

    #[inline(never)]
    fn first_key<'a>(&mut self, keys: &'a [u8], client: &Client) -> Option<(Request<'a>, usize)> {
        self.decode(keys, client)
    }

    /// The body after a line of `line_len` bytes, and how much of the input the two take.
    fn body<'a>(
        &mut self,
        declared: Option<u64>,
        input: &'a [u8],
        line_len: usize,
        client: &Client,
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

fn overlong(line: &[u8], client: &Client) -> Option<Request<'static>> {
    if line.len() <= MAX_JUNK {
        return None;
    }
    match Words(&line[..MAX_JUNK]).next().and_then(Verb::named) {
        None => Some(Request::Fatal(None)),
        Some(_) if !client.admission.is_granted() => Some(Request::Fatal(Some(NO_LOGIN))),
        Some(_) if line.len() > MAX_LINE => {
            Some(Request::Fatal(Some("CLIENT_ERROR line too long")))
        }
        Some(_) => None,
    }
}

/// A web page can make a browser send an HTTP request here, with commands in its body.
fn is_http(verb: Option<Verb>, mut words: Words) -> bool {
    match verb {
        None => words
            .next_back()
            .is_some_and(|last| last.starts_with(b"HTTP/")),
        Some(_) => words.0.ends_with(b" HTTP/1.1") || words.0.ends_with(b" HTTP/1.0"),
    }
}

/// Checks a whole multiget before any of it runs, and leaves `words` at its first key.
fn retrieval(words: &mut Words, with_cas: bool, touches: bool) -> Result<Retrieval, &'static str> {
    let touch = touches.then(|| words.next()).flatten();
    if words.0.iter().all(|&byte| byte == b' ') {
        return Err(BAD_FORMAT);
    }
    let touch = touch.map(|word| words::ttl(word).ok_or(BAD_EXPTIME));
    if words.any_longer_than(MAX_KEY_LEN) {
        return Err(BAD_FORMAT);
    }
    Ok(Retrieval {
        with_cas,
        touch: touch.transpose()?,
    })
}

/// The length that a storage line declares, found even if the line is otherwise wrong, so that
/// its body is never run as commands. `words` follow the key.
fn body_len(verb: Verb, mut words: Words) -> Option<u64> {
    let words_after_it = match verb {
        Verb::MetaSet => return words.find_map(words::unsigned),
        Verb::Store(_) => 0,
        Verb::Cas => 1,
        _ => return None,
    };
    words.take_noreply();
    let mut after_expiry = words;
    after_expiry.nth(1)?;
    // Counting from the end is right even when the key had a space in it.
    let from_end = { after_expiry }.nth_back(words_after_it);
    let from_end = from_end.and_then(words::unsigned);
    from_end.or_else(|| words::unsigned(after_expiry.next()?))
}
