//! Listing keys, a little at a time so that other clients get their turns.

use std::collections::BinaryHeap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::reply::{self, Failure};
use super::words;
use crate::engine::{Cursor, Handle};
use crate::protocol::printable::printable;
use crate::protocol::stats::yes_or_no;
use crate::storage::memory::Item;

const DEFAULT_KEYS: usize = 1000;
const MAX_KEYS: usize = 100_000;
const SCAN_STEPS_PER_TURN: usize = 4;
const KEYS_PER_TURN: usize = 1000;

/// What memcached escapes in a metadump.
const URI_RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

pub struct Listing {
    /// `None` once the scan is over.
    cursor: Option<Cursor>,
    kind: Kind,
}

enum Kind {
    Keys(FirstKeys),
    Metadump,
    Mgdump,
    Cachedump { left: usize },
}

impl Listing {
    pub fn keys(prefix: &[u8], limit: Option<&[u8]>) -> Result<Listing, Failure> {
        let limit = limit.map(|word| {
            let limit = words::unsigned(word).filter(|limit| (1..=MAX_KEYS).contains(limit));
            limit.ok_or("CLIENT_ERROR the limit must be 1 to 100000; for every key, use lru_crawler metadump all")
        });
        Ok(Listing::of(Kind::Keys(FirstKeys {
            prefix: prefix.strip_suffix(b"*").unwrap_or(prefix).to_vec(),
            limit: limit.transpose()?,
            ..FirstKeys::default()
        })))
    }

    pub fn metadump() -> Listing {
        Listing::of(Kind::Metadump)
    }

    pub fn mgdump() -> Listing {
        Listing::of(Kind::Mgdump)
    }

    /// A limit of 0 means none.
    pub fn cachedump(limit: usize) -> Listing {
        let left = if limit == 0 { usize::MAX } else { limit };
        Listing::of(Kind::Cachedump { left })
    }

    fn of(kind: Kind) -> Listing {
        let cursor = Some(Cursor::default());
        Listing { cursor, kind }
    }

    /// Takes one turn, and returns the listing unless it has ended.
    pub fn advance(
        mut self: Box<Self>,
        handle: &mut Handle,
        out: &mut Vec<u8>,
    ) -> Option<Box<Self>> {
        let now = handle.now();
        for _ in 0..SCAN_STEPS_PER_TURN {
            let Some(cursor) = self.cursor else { break };
            self.cursor = handle.scan(cursor, |item, cas| self.kind.visit(item, cas, now, out));
        }
        let has_ended = match &mut self.kind {
            Kind::Cachedump { left: 0 } => true,
            _ if self.cursor.is_some() => false,
            Kind::Keys(keys) => keys.write_some(out),
            _ => true,
        };
        if has_ended {
            let is_meta = matches!(self.kind, Kind::Mgdump);
            reply::line(if is_meta { "EN" } else { "END" }, out);
        }
        (!has_ended).then_some(self)
    }
}

impl Kind {
    fn visit(&mut self, item: &Item, cas: u64, now: u32, out: &mut Vec<u8>) {
        let expiry = item.expiry().unix_time();
        match self {
            Kind::Keys(keys) => keys.offer(item.key()),
            Kind::Metadump => {
                let line = format!(
                    "key={} exp={} la={} cas={} fetch={} cls=1 size={} flags={}\n",
                    percent_encode(item.key(), URI_RESERVED),
                    expiry.map_or(-1, i64::from),
                    now - item.idle_seconds(now),
                    cas,
                    yes_or_no(item.was_fetched()),
                    item.footprint(),
                    item.flags(),
                );
                out.extend_from_slice(line.as_bytes());
            }
            Kind::Mgdump
                if !item
                    .key()
                    .iter()
                    .any(|&byte| byte == b' ' || byte.is_ascii_control()) =>
            {
                out.extend_from_slice(b"mg ");
                reply::block(item.key(), out);
            }
            Kind::Mgdump => {
                reply::line(&format!("mg {} b", BASE64_STANDARD.encode(item.key())), out)
            }
            Kind::Cachedump { left: 0 } => {}
            Kind::Cachedump { left } => {
                *left -= 1;
                let (key, len) = (printable(item.key()), item.value().len());
                let line = format!("ITEM {key} [{len} b; {} s]", expiry.unwrap_or(0));
                reply::line(&line, out);
            }
        }
    }
}

/// The first keys with a prefix, in byte order.
#[derive(Default)]
struct FirstKeys {
    prefix: Vec<u8>,
    limit: Option<usize>,
    /// The greatest is on top, ready to be pushed out by a smaller one.
    kept: BinaryHeap<Box<[u8]>>,
    left_out: usize,
    /// What is still to be written, once the scan is over.
    sorted: Option<std::vec::IntoIter<Box<[u8]>>>,
}

impl FirstKeys {
    fn offer(&mut self, key: &[u8]) {
        if !key.starts_with(&self.prefix) {
            return;
        }
        if self.kept.len() < self.limit.unwrap_or(DEFAULT_KEYS) {
            return self.kept.push(key.into());
        }
        self.left_out += 1;
        if let Some(mut greatest) = self.kept.peek_mut()
            && key < &greatest[..]
        {
            *greatest = key.into();
        }
    }

    /// Returns whether all have now been written.
    fn write_some(&mut self, out: &mut Vec<u8>) -> bool {
        let sort = || std::mem::take(&mut self.kept).into_sorted_vec().into_iter();
        let sorted = self.sorted.get_or_insert_with(sort);
        for key in sorted.by_ref().take(KEYS_PER_TURN) {
            let shown = printable(&key);
            let note = if shown.as_bytes() == &key[..] {
                ""
            } else {
                " escaped"
            };
            reply::line(&format!("KEY {shown}{note}"), out);
        }
        let is_done = sorted.len() == 0;
        if is_done && self.limit.is_none() && self.left_out > 0 {
            let more = format!("MORE {} not shown; give a prefix or a limit", self.left_out);
            reply::line(&more, out);
        }
        is_done
    }
}
