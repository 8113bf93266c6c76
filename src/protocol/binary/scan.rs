//! Couchbase's range scans, one partition each.
//!
//! A scan is only a range and a cursor, so it holds no lock and no copy of the data. It returns
//! each key that is in range throughout once, in no order.

use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::{Buf, BufMut};
use serde::Deserialize;

use super::decode::ServerPacket;
use super::reply::Reply;
use super::table::ScanCommand;
use super::wire::Status;
use crate::engine::{Cursor, Handle};
use crate::model::{Key, Ticket};
use crate::storage::memory::Item;

/// Opening one more ends the connection's oldest.
const MAX_OPEN: usize = 1024;
/// Few, so that a batch overshoots the client's limits by little.
const SLOTS_PER_STEP: usize = 8;
/// So that other clients get their turn.
const MAX_STEPS: usize = 1024;
const MAX_BATCH_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Scans {
    open: BTreeMap<u128, Scan>,
    last_id: u128,
}

struct Scan {
    range: (Bound<Vec<u8>>, Bound<Vec<u8>>),
    keys_only: bool,
    cursor: Cursor,
}

#[derive(Deserialize)]
struct Create {
    range: Option<Range>,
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

impl Scans {
    pub fn run(
        &mut self,
        command: ScanCommand,
        packet: ServerPacket,
        handle: &mut Handle,
        reply: &mut Reply,
    ) -> Result<(), Ticket> {
        // A batch cannot be put off halfway.
        if handle.largest_reply < usize::MAX {
            return Err(Ticket::ReplyRoom(usize::MAX));
        }
        if let Err(refusal) = handle.check_bucket() {
            reply.refusal(refusal);
            return Ok(());
        }
        let (mut extras, _, value) = packet.parts();
        let outcome = match command {
            ScanCommand::Create => self.create(packet.header().status, value, handle, reply),
            ScanCommand::Continue => {
                let id = extras.get_u128();
                let scan = self.open.remove(&id).ok_or(Status::NotFound);
                scan.map(|scan| {
                    let unfinished = scan.go_on(extras, handle, reply);
                    self.open.extend(unfinished.map(|scan| (id, scan)));
                })
            }
            ScanCommand::Cancel => {
                let scan = self.open.remove(&extras.get_u128());
                scan.map(|_| reply.done()).ok_or(Status::NotFound)
            }
        };
        if let Err(status) = outcome {
            reply.error(status, "");
        }
        Ok(())
    }

    fn create(
        &mut self,
        partition: u16,
        request: &[u8],
        handle: &mut Handle,
        reply: &mut Reply,
    ) -> Result<(), Status> {
        let create: Create = serde_json::from_slice(request).map_err(|_| Status::Invalid)?;
        let in_default_collection = create.collection.is_none_or(|id| id == "0");
        // The other kind of scan takes a sample.
        let range = create
            .range
            .filter(|_| in_default_collection)
            .ok_or(Status::NotSupported)?;
        let mut scan = Scan {
            range: (
                bound(range.start, range.excl_start)?,
                bound(range.end, range.excl_end)?,
            ),
            keys_only: create.key_only,
            cursor: Cursor::start_of(partition.into()).ok_or(Status::Invalid)?,
        };
        // Saying at once that there is nothing saves most partitions a round trip.
        for _ in 0..MAX_STEPS {
            let mut found = false;
            let next = scan.step(handle, |_| found = true);
            if found {
                break;
            }
            scan.cursor = next.ok_or(Status::NotFound)?;
        }
        if self.open.len() == MAX_OPEN {
            self.open.pop_first();
        }
        self.last_id += 1;
        self.open.insert(self.last_id, scan);
        reply.success(0, &self.last_id.to_be_bytes());
        Ok(())
    }
}

impl Scan {
    fn step(&self, handle: &mut Handle, mut visit: impl FnMut(&Item)) -> Option<Cursor> {
        let (start, end) = &self.range;
        let range = (
            start.as_ref().map(Vec::as_slice),
            end.as_ref().map(Vec::as_slice),
        );
        handle.scan_partition(self.cursor, SLOTS_PER_STEP, |item, _| {
            if RangeBounds::<[u8]>::contains(&range, item.key()) {
                visit(item);
            }
        })
    }

    /// Sends a batch, and returns the scan unless it has ended.
    fn go_on(mut self, mut limits: &[u8], handle: &mut Handle, reply: &mut Reply) -> Option<Scan> {
        let mut limit = || {
            Some(limits.get_u32() as usize)
                .filter(|&n| n > 0)
                .unwrap_or(usize::MAX)
        };
        let (max_items, _time, max_bytes) = (limit(), limit(), limit().min(MAX_BATCH_BYTES));
        let (mut batch, mut items, mut next) = (Vec::new(), 0, None);
        for _ in 0..MAX_STEPS {
            let mut keys = Vec::new();
            next = self.step(handle, |item| keys.push(item.key().to_vec()));
            for key in keys.iter().filter_map(|key| Key::new(key)) {
                items += 1;
                match self.keys_only {
                    true => put_sized(key.bytes(), &mut batch),
                    false => _ = handle.get(key, |item, cas| put_document(item, cas, &mut batch)),
                }
            }
            let Some(cursor) = next else { break };
            self.cursor = cursor;
            if items >= max_items || batch.len() >= max_bytes {
                break;
            }
        }
        let status = next.map_or(Status::ScanComplete, |_| Status::ScanMore);
        reply.packet(status, 0, &u32::from(!self.keys_only).to_be_bytes(), &batch);
        next.map(|_| self)
    }
}

fn bound(included: Option<String>, excluded: Option<String>) -> Result<Bound<Vec<u8>>, Status> {
    let decode = |text| BASE64_STANDARD.decode(text).map_err(|_| Status::Invalid);
    match (included, excluded) {
        (Some(key), None) => decode(key).map(Bound::Included),
        (None, Some(key)) => decode(key).map(Bound::Excluded),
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
