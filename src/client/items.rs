//! Reads whole items, with their flags and expiry, whatever bytes their keys hold.

use std::slice;
use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::Bytes;

use super::binary::BinaryClient;
use super::buckets;
use super::connection::Connection;
use super::error::{Error, Fault};
use super::failover::Link;
use super::listing::ListedKey;
use super::options::ConnectOptions;
use super::pipeline::Pipeline;
use super::replies::{MAX_BODY_LEN, take_block, take_line};
use crate::model::MAX_KEY_LEN;
use crate::protocol::binary::wire::Status;

/// By how many seconds an expiry that is worked out from the seconds left may be wrong.
const CLOCK_ERROR: u32 = 2;

/// An item as the server holds it.
pub struct StoredItem {
    pub value: Bytes,
    pub flags: u32,
    pub cas: u64,
    /// A Unix time, or `None` for never.
    pub expires: Option<u32>,
}

/// Uses the meta protocol, since memcached with `-Y` speaks no binary.
pub struct ItemReader {
    link: Link<Connection>,
    /// Opened for the first key that no meta command can name.
    binary: Option<BinaryClient>,
    /// The server's Unix time, and when it was read.
    clock: (u32, Instant),
}

impl ItemReader {
    pub fn connect(options: &ConnectOptions) -> Result<ItemReader, Error> {
        let mut reader = ItemReader {
            link: Link::connect(options, buckets::open_text)?,
            binary: None,
            clock: (0, Instant::now()),
        };
        let time = reader.stat("time")?.try_into().unwrap_or(u32::MAX);
        reader.clock = (time, Instant::now());
        Ok(reader)
    }

    pub fn select(&mut self, bucket: &str) -> Result<(), Error> {
        (self.link).run(|connection| buckets::select_in_text(connection, bucket))?;
        (self.link.options.bucket, self.binary) = (bucket.to_owned(), None);
        Ok(())
    }

    /// The Unix time by the server's clock. It may lag a second.
    pub fn now(&self) -> u32 {
        let (time, read_at) = self.clock;
        time.saturating_add(read_at.elapsed().as_secs() as u32)
    }

    pub fn stat(&mut self, name: &'static str) -> Result<u64, Error> {
        let prefix = format!("STAT {name} ");
        let mut number = None;
        self.link.run(|connection| {
            connection.exchange(b"stats\r\n", |input| {
                while let Some(line) = take_line(input)? {
                    match line.strip_prefix(&prefix) {
                        Some(text) => number = text.parse().ok(),
                        None if line == "END" => return Ok(true),
                        None if line.starts_with("STAT ") => {}
                        None => return Err(Fault::not_meta(&line)),
                    }
                }
                Ok(false)
            })
        })?;
        number.ok_or_else(|| self.link.options.error(Fault::NoStat(name)))
    }

    /// In all buckets, with those that have expired but are not yet removed.
    pub fn item_count(&mut self) -> Result<u64, Error> {
        // On a cluster, `curr_items` counts only the copies of one node.
        match self.stat("cluster_nodes") {
            Err(error) if matches!(error.fault, Fault::NoStat(_)) => {
                return self.stat("curr_items");
            }
            outcome => outcome?,
        };
        let buckets = self.link.run(buckets::usage)?;
        Ok(buckets.iter().map(|bucket| bucket.items).sum())
    }

    /// Hands over each item that exists, with its index, as it arrives.
    ///
    /// A meta reply gives only the seconds left, so the listing's exact expiry is used if the two
    /// agree. A binary reply gives no expiry, so there the listing's is always used.
    pub fn read(
        &mut self,
        keys: &[ListedKey],
        mut on_item: impl FnMut(usize, StoredItem),
    ) -> Result<(), Error> {
        let (by_meta, by_binary): (Vec<_>, Vec<_>) =
            (0..keys.len()).partition(|&index| meta_can_name(&keys[index].key));
        let (now, mut unanswered) = (self.now(), by_meta.iter());
        self.link
            .run(|connection| read_by_meta(connection, keys, &mut unanswered, now, &mut on_item))?;
        self.read_by_binary(keys, &by_binary, on_item)
    }

    fn read_by_binary(
        &mut self,
        keys: &[ListedKey],
        indexes: &[usize],
        mut on_item: impl FnMut(usize, StoredItem),
    ) -> Result<(), Error> {
        if indexes.is_empty() {
            return Ok(());
        }
        let mut pipeline = Pipeline::default();
        for &index in indexes {
            pipeline.get(&keys[index].key);
        }
        let client = match &mut self.binary {
            Some(client) => client,
            None => self
                .binary
                .insert(BinaryClient::connect(&self.link.options)?),
        };
        let mut refusal = None;
        client.stream(pipeline, |position, reply| {
            let index = indexes[position];
            if !reply.is(Status::Success) {
                return refusal = Some(reply.refusal());
            }
            on_item(
                index,
                StoredItem {
                    flags: reply.flags,
                    cas: reply.cas,
                    value: reply.value,
                    expires: keys[index].expires,
                },
            );
        })?;
        refusal.map_or(Ok(()), |cause| {
            Err(self.link.options.error(Fault::Unreadable(cause)))
        })
    }
}

/// Takes each index from `unanswered` once its reply is whole.
fn read_by_meta(
    connection: &mut Connection,
    keys: &[ListedKey],
    unanswered: &mut slice::Iter<usize>,
    now: u32,
    mut on_item: impl FnMut(usize, StoredItem),
) -> Result<(), Error> {
    let mut requests = Vec::new();
    for &index in unanswered.as_slice() {
        // `u` leaves the item's place in the LRU alone.
        write_command("mg", &keys[index].key, "v f t c u", &mut requests);
    }
    let mut lease_returns = Vec::new();
    let mut awaiting_value: Option<ValueHeader> = None;
    requests.extend_from_slice(b"mn\r\n");
    connection.exchange(&requests, |input| {
        loop {
            let Some(hit) = &awaiting_value else {
                match take_line(input)?.as_deref() {
                    None => return Ok(false),
                    Some("MN") if unanswered.len() == 0 => return Ok(true),
                    Some("EN") => _ = unanswered.next(),
                    Some(line) => {
                        awaiting_value =
                            Some(ValueHeader::parse(line).ok_or_else(|| Fault::not_meta(line))?)
                    }
                }
                continue;
            };
            let Some(value) = take_block(input, hit.len) else {
                return Ok(false);
            };
            let &index = unanswered.next().ok_or_else(|| Fault::not_meta("VA"))?;
            if hit.won_lease {
                write_command(
                    "md",
                    &keys[index].key,
                    &format!("I C{}", hit.cas),
                    &mut lease_returns,
                );
            }
            let expires = hit.seconds_left.map(|left| {
                let counted = now.saturating_add(left);
                let agrees = |listed: &u32| listed.abs_diff(counted) <= CLOCK_ERROR;
                keys[index].expires.filter(agrees).unwrap_or(counted)
            });
            on_item(
                index,
                StoredItem {
                    value,
                    flags: hit.flags,
                    cas: hit.cas,
                    expires,
                },
            );
            awaiting_value = None;
        }
    })?;
    return_leases(connection, lease_returns)
}

/// The first reader of a stale item is told to refresh it, and all others to wait for that.
/// Marking it stale again passes the job to the next reader.
fn return_leases(connection: &mut Connection, mut requests: Vec<u8>) -> Result<(), Error> {
    if requests.is_empty() {
        return Ok(());
    }
    requests.extend_from_slice(b"mn\r\n");
    connection.exchange(&requests, |input| {
        while let Some(line) = take_line(input)? {
            if line == "MN" {
                return Ok(true);
            }
        }
        Ok(false)
    })
}

/// The `VA` line that comes before a value.
struct ValueHeader {
    len: usize,
    flags: u32,
    seconds_left: Option<u32>,
    cas: u64,
    /// The item is stale, and the server has told this reader to refresh it.
    won_lease: bool,
}

impl ValueHeader {
    fn parse(line: &str) -> Option<ValueHeader> {
        let mut words = line.strip_prefix("VA ")?.split(' ');
        let len: u32 = words
            .next()?
            .parse()
            .ok()
            .filter(|&len| len <= MAX_BODY_LEN)?;
        let mut field = |letter| words.next()?.strip_prefix(letter);
        Some(ValueHeader {
            len: len as usize,
            flags: field('f')?.parse().ok()?,
            seconds_left: match field('t')? {
                "-1" => None,
                seconds => Some(seconds.parse().ok()?),
            },
            cas: field('c')?.parse().ok()?,
            won_lease: words.any(|word| word == "W"),
        })
    }
}

/// Whether a meta command can carry this key. One that is not a single word is sent in base64,
/// which counts against the limit on a key's length.
pub fn meta_can_name(key: &[u8]) -> bool {
    is_one_word(key) || key.len().div_ceil(3) * 4 <= MAX_KEY_LEN
}

fn is_one_word(key: &[u8]) -> bool {
    !key.iter().any(|byte| b" \r\n\0".contains(byte))
}

fn write_command(verb: &str, key: &[u8], flags: &str, out: &mut Vec<u8>) {
    let encoded = (!is_one_word(key)).then(|| BASE64_STANDARD.encode(key) + " b");
    let key = encoded.as_ref().map_or(key, String::as_bytes);
    for part in [verb.as_bytes(), b" ", key, b" ", flags.as_bytes(), b"\r\n"] {
        out.extend_from_slice(part);
    }
}
