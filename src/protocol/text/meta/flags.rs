//! A meta command's flags, all checked before it runs.

use crate::model::Ttl;
use crate::protocol::text::reply::BAD_FORMAT;
use crate::protocol::text::words::{Words, ttl, unsigned};

/// The `O` itself counts towards this.
const MAX_OPAQUE_LEN: usize = 32;
/// The most words in a line, with the verb, the key and any length.
const MAX_WORDS: usize = 20;
pub const LONG_OPAQUE: &str = "CLIENT_ERROR opaque token too long";
const BAD_TOKEN: &str = "CLIENT_ERROR bad token in command line format";

pub struct Flags<'a> {
    /// The flags as they were sent, since replies follow their order.
    pub words: Words<'a>,
    /// A bit for each letter.
    present: u128,
    pub ttl: Option<Ttl>,
    pub create: Option<Ttl>,
    pub recache: Option<Ttl>,
    pub if_cas: Option<u64>,
    pub new_cas: Option<u64>,
    pub client_flags: u32,
    pub initial: u64,
    pub delta: Option<u64>,
    pub mode: Option<u8>,
}

impl<'a> Flags<'a> {
    /// `words_before` counts the words of the line that come before the flags.
    pub fn parse(words: Words<'a>, words_before: usize) -> Result<Flags<'a>, &'static str> {
        let mut flags = Flags {
            words,
            present: 0,
            ttl: None,
            create: None,
            recache: None,
            if_cas: None,
            new_cas: None,
            client_flags: 0,
            initial: 0,
            delta: None,
            mode: None,
        };
        for (position, word) in (words_before..).zip(words) {
            if position == MAX_WORDS {
                return Err("CLIENT_ERROR options flags are too long");
            }
            let (letter, token) = (word[0], &word[1..]);
            if letter.is_ascii() && flags.has(letter) {
                return Err("CLIENT_ERROR duplicate flag");
            }
            match letter {
                b'T' => flags.ttl = Some(ttl(token).ok_or(BAD_TOKEN)?),
                b'N' => flags.create = Some(ttl(token).ok_or(BAD_TOKEN)?),
                b'R' => flags.recache = Some(ttl(token).ok_or(BAD_TOKEN)?),
                b'C' => flags.if_cas = Some(unsigned(token).ok_or(BAD_TOKEN)?),
                b'E' => flags.new_cas = Some(unsigned(token).ok_or(BAD_TOKEN)?),
                b'F' => flags.client_flags = unsigned(token).ok_or(BAD_FORMAT)?,
                b'J' => {
                    let initial = unsigned(token);
                    flags.initial = initial.ok_or("CLIENT_ERROR invalid numeric initial value")?;
                }
                b'D' => {
                    let delta = unsigned(token);
                    flags.delta = Some(delta.ok_or("CLIENT_ERROR invalid numeric delta value")?);
                }
                b'M' => flags.mode = Some(token.first().copied().unwrap_or(0)),
                b'O' if word.len() > MAX_OPAQUE_LEN => {
                    return Err(LONG_OPAQUE);
                }
                // P and L are hints for proxies.
                _ if b"bcfhklqstuvxIOPL".contains(&letter) => {}
                _ => return Err("CLIENT_ERROR invalid flag"),
            }
            flags.present |= 1 << letter;
        }
        Ok(flags)
    }

    /// Whether both flags were sent, and `later` after `earlier`. Flags take effect in order.
    #[inline]
    pub fn follows(&self, later: u8, earlier: u8) -> bool {
        let letters = self.words.map(|word| word[0]);
        self.has(later)
            && self.has(earlier)
            && letters
                .skip_while(|&letter| letter != earlier)
                .any(|letter| letter == later)
    }

    /// The expiry of an item that `N` creates: that of `N` or of `T`, whichever came last.
    #[inline]
    pub fn ttl_if_created(&self) -> Option<Ttl> {
        if self.follows(b'T', b'N') {
            self.ttl
        } else {
            self.create
        }
    }

    #[inline]
    pub fn has(&self, letter: u8) -> bool {
        self.present & 1 << letter != 0
    }
}
