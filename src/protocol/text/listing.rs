//! Listing keys, a little at a time so that other clients get their turns.

use std::collections::btree_set;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::reply::{self, Failure};
use super::{series, words};
use crate::cluster::{FirstKeys, Handle, Scan};
use crate::engine::Scanned;
use crate::model::{Attempt, Selection};
use crate::protocol::printable::printable;
use crate::protocol::stats::yes_or_no;
use crate::storage::memory::Item;

const DEFAULT_KEYS: usize = 1000;
const MAX_KEYS: usize = 100_000;
/// Without a limit, this many keys are counted before it stops at saying that there are more.
const MAX_COUNTED: usize = 100_000;
/// A turn ends after this many steps of the scan, or this much output.
const STEPS_PER_TURN: usize = 16;
const BYTES_PER_TURN: usize = 48 << 10;
const KEYS_PER_STEP: usize = 256;

/// What memcached escapes in a metadump.
const URI_RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

pub enum Listing {
    /// The keys are being chosen. With no limit, the reply says how many were left out.
    Choosing {
        first: FirstKeys,
        has_limit: bool,
    },
    Chosen {
        keys: btree_set::IntoIter<Box<[u8]>>,
        more: Option<String>,
    },
    Types(series::Types),
    Counters(Scan),
    Metadump {
        scan: Scan,
        marks_xattrs: bool,
    },
    Mgdump(Scan),
    Cachedump {
        scan: Scan,
        left: usize,
    },
}

impl Listing {
    pub fn keys(prefix: &[u8], limit: Option<&[u8]>) -> Result<Listing, Failure> {
        let limit = limit.map(|word| {
            let limit = words::unsigned(word).filter(|limit| (1..=MAX_KEYS).contains(limit));
            limit.ok_or("CLIENT_ERROR the limit must be 1 to 100000; for every key, use lru_crawler metadump all")
        });
        let selection = Selection::prefix(prefix.strip_suffix(b"*").unwrap_or(prefix));
        Ok(Listing::Choosing {
            has_limit: limit.is_some(),
            first: match limit.transpose()? {
                Some(limit) => FirstKeys::new(selection, limit, 0),
                None => FirstKeys::new(selection, DEFAULT_KEYS, MAX_COUNTED),
            },
        })
    }

    /// One that marks the keys with extended attributes also has the tombstones that keep some.
    pub fn metadump(marks_xattrs: bool) -> Listing {
        let scan = match marks_xattrs {
            true => Scan::keys_and_tombstones(),
            false => Scan::keys(Selection::All),
        };
        Listing::Metadump { scan, marks_xattrs }
    }

    pub fn mgdump() -> Listing {
        Listing::Mgdump(Scan::keys(Selection::All))
    }

    /// A limit of 0 means none.
    pub fn cachedump(limit: usize) -> Listing {
        Listing::Cachedump {
            scan: Scan::keys(Selection::All),
            left: if limit == 0 { usize::MAX } else { limit },
        }
    }

    /// Takes one turn, and returns whether the listing has ended. What it has written stands even
    /// if it then has to wait.
    pub fn advance(&mut self, handle: &mut Handle, out: &mut Vec<u8>) -> Attempt<bool> {
        for _ in 0..STEPS_PER_TURN {
            if self.step(handle, out)? {
                let is_meta = matches!(self, Listing::Mgdump(_));
                reply::line(if is_meta { "EN" } else { "END" }, out);
                return Ok(true);
            }
            if out.len() >= BYTES_PER_TURN {
                break;
            }
        }
        Ok(false)
    }

    fn step(&mut self, handle: &mut Handle, out: &mut Vec<u8>) -> Attempt<bool> {
        let now = handle.now();
        match self {
            Listing::Choosing { first, has_limit } => {
                first.step(handle)?;
                if first.is_done() {
                    let more = match first.count() {
                        _ if *has_limit => None,
                        Some(count) => {
                            (count > DEFAULT_KEYS).then(|| (count - DEFAULT_KEYS).to_string())
                        }
                        None => Some(format!("{} or more", MAX_COUNTED - DEFAULT_KEYS)),
                    };
                    let keys = first.take_keys().into_iter();
                    *self = Listing::Chosen { keys, more };
                }
                Ok(false)
            }
            Listing::Chosen { keys, more } => {
                keys.by_ref()
                    .take(KEYS_PER_STEP)
                    .for_each(|key| write_key(&key, out));
                if let Some(more) = more.take_if(|_| keys.len() == 0) {
                    reply::line(
                        &format!("MORE {more} not shown; give a prefix or a limit"),
                        out,
                    );
                }
                Ok(keys.len() == 0)
            }
            Listing::Types(types) => types.step(handle, out),
            Listing::Counters(scan) => {
                scan.step(handle, |found| series::write_counter(found, out))?;
                Ok(scan.is_done())
            }
            Listing::Metadump { scan, marks_xattrs } => {
                scan.step(handle, |found| {
                    write_metadata(found, *marks_xattrs, now, out)
                })?;
                Ok(scan.is_done())
            }
            Listing::Mgdump(scan) => {
                scan.step(handle, |found| write_meta_get(found.item.key, out))?;
                Ok(scan.is_done())
            }
            Listing::Cachedump { scan, left } => {
                scan.step(
                    handle,
                    |Scanned {
                         item, value_len, ..
                     }| {
                        if *left > 0 {
                            *left -= 1;
                            let expiry = item.attributes.expiry.unix_time().unwrap_or(0);
                            let line =
                                format!("ITEM {} [{value_len} b; {expiry} s]", printable(item.key));
                            reply::line(&line, out);
                        }
                    },
                )?;
                Ok(scan.is_done() || *left == 0)
            }
        }
    }
}

fn write_key(key: &[u8], out: &mut Vec<u8>) {
    let shown = printable(key);
    let note = if shown.as_bytes() == key {
        ""
    } else {
        " escaped"
    };
    reply::line(&format!("KEY {shown}{note}"), out);
}

fn write_meta_get(key: &[u8], out: &mut Vec<u8>) {
    if key
        .iter()
        .any(|&byte| byte == b' ' || byte.is_ascii_control())
    {
        return reply::line(&format!("mg {} b", BASE64_STANDARD.encode(key)), out);
    }
    out.extend_from_slice(b"mg ");
    reply::block(key, out);
}

fn write_metadata(found: Scanned, marks_xattrs: bool, now: u32, out: &mut Vec<u8>) {
    let attributes = found.item.attributes;
    // The cold files keep no history of use, so it is as if the item had just been loaded.
    let line = format!(
        "key={} exp={} la={} cas={} fetch={} cls=1 size={} flags={}{}\n",
        percent_encode(found.item.key, URI_RESERVED),
        attributes.expiry.unix_time().map_or(-1, i64::from),
        now - found.in_memory.map_or(0, |item| item.idle_seconds(now)),
        attributes.cas,
        yes_or_no(found.in_memory.is_some_and(Item::was_fetched)),
        Item::footprint_with(found.item, found.value_len),
        attributes.flags,
        if marks_xattrs && found.has_xattrs {
            " xattrs=yes"
        } else {
            ""
        },
    );
    out.extend_from_slice(line.as_bytes());
}
