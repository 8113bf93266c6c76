//! Writing meta replies: a code, then what the flags asked for, in their order.

use std::num::NonZeroU32;

use super::flags::Flags;
use crate::model::Expiry;
use crate::protocol::text::reply::{block, number};
use crate::storage::memory::Item;

pub struct Reply<'a> {
    pub flags: &'a Flags<'a>,
    pub is_quiet: bool,
    /// The key as the client spelt it, which may be in base64.
    pub sent_key: &'a [u8],
    pub now: u32,
    pub max_ttl: Option<NonZeroU32>,
    pub out: &'a mut Vec<u8>,
}

/// What a command can tell. A flag that asks for anything else is left unanswered.
#[derive(Default)]
pub struct Facts<'a> {
    pub cas: Option<u64>,
    pub size: Option<usize>,
    /// The expiry before any flag took effect. A new item starts with one that never comes.
    pub expiry: Option<Expiry>,
    pub is_new: bool,
    pub item: Option<&'a Item>,
    pub won_lease: bool,
}

impl Reply<'_> {
    pub fn unless_quiet(&mut self, code: &[u8; 2], facts: &Facts) {
        if !self.is_quiet {
            self.status(code, facts);
        }
    }

    pub fn status(&mut self, code: &[u8; 2], facts: &Facts) {
        self.out.extend_from_slice(code);
        self.finish_line(facts);
    }

    pub fn value(&mut self, value: &[u8], facts: &Facts) {
        number(b"VA ", value.len(), self.out);
        self.finish_line(facts);
        block(value, self.out);
    }

    fn finish_line(&mut self, facts: &Facts) {
        let out = &mut *self.out;
        // Flags take effect in order, so `t` reports what the flags before it have set.
        let mut ttl_so_far = None;
        for word in self.flags.words {
            match (word[0], facts) {
                (b'T', _) => ttl_so_far = self.flags.ttl,
                (b'N', Facts { is_new: true, .. }) => ttl_so_far = self.flags.create,
                (b'O', _) => {
                    out.push(b' ');
                    out.extend_from_slice(word);
                }
                (b'k', _) => {
                    out.extend_from_slice(b" k");
                    out.extend_from_slice(self.sent_key);
                    if self.flags.has(b'b') {
                        out.extend_from_slice(b" b");
                    }
                }
                (b'c', Facts { cas: Some(cas), .. }) => number(b" c", *cas, out),
                (b's', Facts { size: Some(n), .. }) => number(b" s", *n, out),
                (b't', _) => {
                    if let Some(old) = facts.expiry {
                        let left = ttl_so_far
                            .map_or(old, |ttl| {
                                ttl.expiry(self.now)
                                    .capped(self.max_ttl, self.sent_key, self.now)
                            })
                            .seconds_left(self.now);
                        number(b" t", left.map_or(-1, i64::from), out);
                    }
                }
                (letter, _) => match (letter, facts.item) {
                    (b'f', Some(item)) => number(b" f", item.flags(), out),
                    (b'h', Some(item)) => number(b" h", u8::from(item.was_fetched()), out),
                    (b'l', Some(item)) => {
                        number(b" l", item.idle_seconds(self.now), out);
                    }
                    _ => {}
                },
            }
        }
        if let Some(item) = facts.item {
            for (mark, applies) in [
                (b" Z", item.is_leased()),
                (b" X", item.attributes().stale),
                (b" W", facts.won_lease),
            ] {
                if applies {
                    out.extend_from_slice(mark);
                }
            }
        }
        out.extend_from_slice(b"\r\n");
    }
}
