//! The keys of a range in one partition, as Couchbase's clients ask for them.
//!
//! They ask each partition in turn, and the cold files are not sorted by partition. So one pass over
//! the range lists the keys of as many partitions as fit, and serves them until the next checkpoint.

use std::sync::Arc;

use super::handle::Handle;
use crate::engine::catalog::ColdFiles;
use crate::engine::reserve::Grant;
use crate::model::{Attempt, Halt, Key, PARTITIONS, Refusal, Selection, Ticket};
use crate::storage::cold::Values;
use crate::storage::memory::Partition;

/// For the partitions that have not been asked for yet.
const LISTED_AHEAD: usize = 8 << 20;

/// Keys in one allocation, each after its length. Their items may have gone since.
pub struct PartitionKeys {
    bytes: Vec<u8>,
    taken: usize,
    _memory: Grant,
}

impl PartitionKeys {
    pub fn peek(&self) -> Option<Key<'_>> {
        keys_in(&self.bytes[self.taken..]).next().and_then(Key::new)
    }

    pub fn advance(&mut self) {
        self.taken += self.peek().map_or(0, |key| 1 + key.bytes().len());
    }
}

#[derive(Default)]
pub struct PartitionLister(Option<Listing>);

struct Listing {
    selection: Selection,
    /// The bucket's keyspace and generation, and the version of its cold files.
    source: (u32, u64, u64),
    /// For the partitions from `first` on.
    first: usize,
    keys: Vec<Vec<u8>>,
    _memory: Grant,
}

impl PartitionLister {
    pub fn list(
        &mut self,
        handle: &mut Handle,
        selection: &Selection,
        partition: usize,
    ) -> Attempt<PartitionKeys> {
        let bucket = handle.bucket.clone();
        // A range too large to list in one pass is cheaper to find in the tables.
        let is_large = (self.0.as_ref())
            .is_some_and(|l| l.selection == *selection && l.first + l.keys.len() < PARTITIONS);
        let from_tables = (is_large || handle.engine.cold.is_none())
            .then(|| in_table(handle, selection, partition));
        let bytes = match from_tables.flatten() {
            Some(bytes) => bytes,
            None => {
                let mut changed: Vec<Vec<u8>> = Vec::new();
                let shard = bucket.lock(partition);
                handle
                    .caller
                    .barrier
                    .depend_on(shard.recent_writes.latest());
                let keys = shard.unstored.changed(&shard.items).map(|item| item.key());
                changed.extend(keys.filter(|key| selection.admits(key)).map(Vec::from));
                drop(shard);
                changed.sort_unstable();
                let stored = self.stored(handle, selection, partition)?;
                let is_unchanged = |key: &&[u8]| {
                    changed
                        .binary_search_by(|other| other[..].cmp(key))
                        .is_err()
                };
                let mut bytes = Vec::new();
                let keys = keys_in(stored)
                    .filter(is_unchanged)
                    .chain(changed.iter().map(Vec::as_slice));
                keys.for_each(|key| push(&mut bytes, key));
                bytes
            }
        };
        Ok(PartitionKeys {
            _memory: charge(handle, bytes.capacity())?,
            bytes,
            taken: 0,
        })
    }

    /// Frees the keys that were listed ahead.
    pub fn clear(&mut self) {
        self.0 = None;
    }

    fn stored(
        &mut self,
        handle: &Handle,
        selection: &Selection,
        partition: usize,
    ) -> Attempt<&[u8]> {
        let generation = handle.bucket.cold.generation();
        let Some(files) = handle.bucket.cold.files() else {
            return Ok(&[]);
        };
        let source = (handle.bucket.keyspace, generation, files.store.version());
        let serves = |listing: &Listing| {
            (&listing.selection, listing.source) == (selection, source)
                && (listing.first..listing.first + listing.keys.len()).contains(&partition)
        };
        if !self.0.as_ref().is_some_and(serves) {
            if !handle.caller.may_wait_for_disk {
                return Err(Halt::Waits(Ticket::Disk));
            }
            self.0 = None;
            let (keys, memory) = read_ahead(handle, &files, selection, partition)?;
            self.0 = Some(Listing {
                selection: selection.clone(),
                source,
                first: partition,
                keys,
                _memory: memory,
            });
        }
        let listing = self.0.as_ref().expect("just made");
        Ok(&listing.keys[partition - listing.first])
    }
}

fn read_ahead(
    handle: &Handle,
    files: &Arc<ColdFiles>,
    selection: &Selection,
    first: usize,
) -> Attempt<(Vec<Vec<u8>>, Grant)> {
    let mut scan = files.store.scan(selection.clone(), Values::NotWanted);
    let (mut lists, mut total) = (vec![Vec::new(); PARTITIONS - first], 0);
    let mut memory = charge(handle, 0)?;
    while let Some((item, _)) = scan
        .next()
        .map_err(|error| handle.engine.cold_refusal(error))?
    {
        let partition = Key::new(item.key).expect("a stored key").partition();
        let Some(list) = partition
            .checked_sub(first)
            .and_then(|place| lists.get_mut(place))
        else {
            continue;
        };
        total -= list.capacity();
        push(list, item.key);
        total += list.capacity();
        while total > LISTED_AHEAD && lists.len() > 1 {
            total -= lists.pop().map_or(0, |list| list.capacity());
        }
        if total > memory.bytes() {
            memory
                .resize(total)
                .map_err(|_| Refusal::ReserveExhausted)?;
        }
    }
    Ok((lists, memory))
}

/// `None` if the table does not hold the whole partition.
fn in_table(handle: &mut Handle, selection: &Selection, partition: usize) -> Option<Vec<u8>> {
    let (mut bytes, mut from) = (Vec::new(), Some(0));
    while let Some(hash) = from {
        let shard = handle.bucket.lock(partition);
        handle.bucket.cold.is_all_in_memory().then_some(())?;
        handle
            .caller
            .barrier
            .depend_on(shard.recent_writes.latest());
        let items;
        (items, from) = shard.items.scan(hash, Partition::SCAN_STEP);
        items.clone().for_each(|item| item.prefetch_header());
        let keys = items
            .map(|item| item.key())
            .filter(|key| selection.admits(key));
        keys.for_each(|key| push(&mut bytes, key));
    }
    Some(bytes)
}

fn charge(handle: &Handle, bytes: usize) -> Result<Grant, Refusal> {
    (handle.engine.reserve().take(bytes)).map_err(|_| Refusal::ReserveExhausted)
}

fn push(bytes: &mut Vec<u8>, key: &[u8]) {
    bytes.push(key.len() as u8);
    bytes.extend_from_slice(key);
}

fn keys_in(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = usize::from(*bytes.split_off_first()?);
        bytes.split_off(..len)
    })
}
