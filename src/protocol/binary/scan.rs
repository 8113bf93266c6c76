//! Couchbase's range scans and sampling scans, one partition each.
//!
//! A scan is a list of the keys that were in range when it was made, so it holds no lock and no
//! values. It returns once, in no order, each that still has an item. A sample is the first few of
//! all the partition's keys, once they are shuffled.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::{Buf, BufMut};
use serde::Deserialize;

use super::collections;
use super::decode::ServerPacket;
use super::reply::Reply;
use super::table::ScanCommand;
use super::wire::Status;
use crate::cluster::Handle;
use crate::engine::PartitionKeys;
use crate::model::{Attempt, CollectionId, Halt, PARTITIONS, Selection, Ticket};
use crate::protocol::client_state::ClientState;
use crate::storage::memory::Item;

/// Opening one more ends the connection's oldest.
const MAX_OPEN: usize = 1024;
/// So that other clients get their turn.
const MAX_BATCH_ITEMS: usize = 4096;
/// On a cluster, this many items are fetched in one trip.
const PREFETCHED: usize = 64;
const MAX_BATCH_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Scans {
    open: BTreeMap<u128, Scan>,
    last_id: u128,
}

struct Scan {
    keys: PartitionKeys,
    keys_only: bool,
    collection: Option<CollectionId>,
    /// How many more items it may return.
    left: usize,
}

#[derive(Deserialize)]
struct Create {
    range: Option<Range>,
    sampling: Option<Sample>,
    #[serde(default)]
    key_only: bool,
    collection: Option<String>,
}

#[derive(Deserialize)]
struct Range {
    start: Option<String>,
    excl_start: Option<String>,
    end: Option<String>,
    excl_end: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
struct Sample {
    samples: NonZeroUsize,
    #[serde(default)]
    seed: u64,
}

impl Scans {
    pub fn run(
        &mut self,
        command: ScanCommand,
        packet: ServerPacket,
        client: &mut ClientState,
        reply: &mut Reply,
    ) -> Result<(), Ticket> {
        let (mut extras, _, value) = packet.parts();
        let wanted = (command == ScanCommand::Create).then(|| parse(packet.header().status, value));
        let collection = match &wanted {
            Some(wanted) => wanted.as_ref().ok().and_then(|it| it.collection),
            None if command == ScanCommand::Cancel => None,
            None => (self.open.get(&{ extras }.get_u128())).and_then(|it| it.collection),
        };
        if let Some(id) = collection
            && !collections::enter(id, client, reply)?
        {
            return Ok(());
        }
        if !collections::is_allowed(&packet, client, reply) {
            return Ok(());
        }
        let handle = &mut client.handle;
        let outcome = match command {
            _ if handle.check_bucket().is_err() => handle.check_bucket().map_err(Halt::from),
            ScanCommand::Create => match wanted.expect("it has been parsed") {
                Ok(request) => self.create(request, handle, reply),
                Err(status) => {
                    reply.error(status, "");
                    Ok(())
                }
            },
            ScanCommand::Continue => {
                handle.directly(|handle| self.go_on(extras.get_u128(), extras, handle, reply))
            }
            ScanCommand::Cancel => {
                match self.open.remove(&extras.get_u128()) {
                    Some(_) => reply.done(),
                    None => reply.error(Status::NotFound, ""),
                }
                Ok(())
            }
        };
        if let Err(halt) = outcome {
            reply.refusal(halt.refusal()?);
        }
        Ok(())
    }

    fn create(&mut self, wanted: Wanted, handle: &mut Handle, reply: &mut Reply) -> Attempt<()> {
        let mut keys = handle.keys_in_partition(&wanted.selection, wanted.partition)?;
        // Saying at once that there is nothing saves most partitions a round trip.
        if keys.peek().is_none() {
            reply.error(Status::NotFound, "");
            return Ok(());
        }
        if let Some(sample) = wanted.sample {
            let seed = sample.seed ^ (wanted.partition as u64).rotate_right(PARTITIONS.ilog2());
            keys.shuffle(handle.engine().reserve(), seed)?;
        }
        if self.open.len() == MAX_OPEN {
            self.open.pop_first();
        }
        self.last_id += 1;
        let scan = Scan {
            keys,
            keys_only: wanted.keys_only,
            collection: wanted.collection,
            left: wanted.sample.map_or(usize::MAX, |it| it.samples.get()),
        };
        self.open.insert(self.last_id, scan);
        reply.success(0, &self.last_id.to_be_bytes());
        Ok(())
    }

    /// Sends a batch.
    fn go_on(
        &mut self,
        id: u128,
        mut limits: &[u8],
        handle: &mut Handle,
        reply: &mut Reply,
    ) -> Attempt<()> {
        let Some(scan) = self.open.get_mut(&id) else {
            reply.error(Status::NotFound, "");
            return Ok(());
        };
        let mut limit = |most: usize| match limits.get_u32() as usize {
            0 => most,
            asked => asked.min(most),
        };
        let (max_items, _time) = (limit(MAX_BATCH_ITEMS.min(scan.left)), limit(0));
        let max_bytes = limit(MAX_BATCH_BYTES.min(handle.largest_reply() / 2));
        let (mut batch, mut items, mut passed) = (Vec::new(), 0, 0);
        while let Some(key) = scan
            .keys
            .peek()
            .filter(|_| items < max_items && batch.len() < max_bytes.max(1))
        {
            if passed % PREFETCHED == 0 && handle.member().is_some() {
                handle.prefetch(scan.keys.iter().take(PREFETCHED));
            }
            passed += 1;
            let (keys_only, largest) = (scan.keys_only, handle.largest_reply());
            let added = handle.inspect(key, |item, cas| match keys_only {
                true => {
                    put_sized(item.key(), &mut batch);
                    Ok(())
                }
                false if item.value().len() > largest => Err(Ticket::ReplyRoom(item.value().len())),
                false => {
                    put_document(item, cas, &mut batch);
                    Ok(())
                }
            });
            match added.and_then(|added| added.transpose().map_err(Halt::Waits)) {
                Ok(added) => items += usize::from(added.is_some()),
                // The keys that have been passed are sent, and the next request does the waiting.
                Err(Halt::Waits(_)) if items > 0 => break,
                Err(halt) => return Err(halt),
            }
            scan.keys.advance();
        }
        scan.left -= items;
        let has_more = scan.left > 0 && scan.keys.peek().is_some();
        let status = if has_more {
            Status::ScanMore
        } else {
            Status::ScanComplete
        };
        reply.packet(status, 0, &u32::from(!scan.keys_only).to_be_bytes(), &batch);
        if !has_more {
            self.open.remove(&id);
        }
        Ok(())
    }
}

struct Wanted {
    partition: usize,
    selection: Selection,
    collection: Option<CollectionId>,
    sample: Option<Sample>,
    keys_only: bool,
}

fn parse(partition: u16, request: &[u8]) -> Result<Wanted, Status> {
    let create: Create = serde_json::from_slice(request).map_err(|_| Status::Invalid)?;
    let selection = match (create.range, create.sampling) {
        (Some(range), None) => {
            let start = bound(range.start, range.excl_start)?;
            Selection::Range(start, Some(bound(range.excl_end, range.end)?))
        }
        (None, Some(_)) => Selection::All,
        _ => return Err(Status::Invalid),
    };
    Ok(Wanted {
        partition: Some(partition.into())
            .filter(|&p| p < PARTITIONS)
            .ok_or(Status::Invalid)?,
        selection,
        sample: create.sampling,
        keys_only: create.key_only,
        collection: create
            .collection
            .map(|id| CollectionId::from_str_radix(&id, 16))
            .transpose()
            .map_err(|_| Status::Invalid)?,
    })
}

/// The point between keys that lies just before the one, or just after the other.
fn bound(before: Option<String>, after: Option<String>) -> Result<Vec<u8>, Status> {
    let decode = |text| BASE64_STANDARD.decode(text).map_err(|_| Status::Invalid);
    match (before, after) {
        (Some(key), None) => decode(key),
        (None, Some(key)) => Ok([decode(key)?, vec![0]].concat()),
        _ => Err(Status::Invalid),
    }
}

fn put_document(item: &Item, cas: u64, batch: &mut Vec<u8>) {
    batch.put_u32(item.flags());
    batch.put_u32(item.expiry().unix_time().unwrap_or(0));
    // Items keep no sequence number.
    batch.put_u64(0);
    batch.put_u64(cas);
    batch.put_u8(0);
    put_sized(item.key(), batch);
    put_sized(item.value(), batch);
}

/// The length in LEB128, then the bytes.
fn put_sized(bytes: &[u8], batch: &mut Vec<u8>) {
    let mut len = bytes.len();
    while len >= 0x80 {
        batch.push(len as u8 | 0x80);
        len >>= 7;
    }
    batch.push(len as u8);
    batch.extend_from_slice(bytes);
}
