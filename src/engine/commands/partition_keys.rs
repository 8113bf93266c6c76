//! The keys of a range in one partition, as Couchbase's clients ask for them.
//!
//! They ask each partition in turn, and the cold files are not sorted by partition. So one pass over
//! the range lists the keys of as many partitions as fit, and serves them until the next checkpoint.

use std::sync::Arc;

use foldhash::HashSet;

use super::handle::Handle;
use crate::engine::catalog::ColdFiles;
use crate::engine::listings::Listing;
use crate::engine::reserve::{Grant, Reserve};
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
    /// From what [`PartitionKeys::as_bytes`] gave, perhaps on another node.
    pub fn from_bytes(handle: &Handle, bytes: Vec<u8>) -> Result<PartitionKeys, Refusal> {
        let _memory = charge(handle, bytes.capacity())?;
        Ok(PartitionKeys {
            bytes,
            taken: 0,
            _memory,
        })
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[self.taken..]
    }

    /// Those that are left.
    pub fn iter(&self) -> impl Iterator<Item = Key<'_>> + Clone {
        keys_in(self.as_bytes()).filter_map(Key::new)
    }

    pub fn peek(&self) -> Option<Key<'_>> {
        self.iter().next()
    }

    /// Puts those that are left in an order that follows from them and the seed alone.
    pub fn shuffle(&mut self, reserve: &Arc<Reserve>, seed: u64) -> Result<(), Refusal> {
        let size = self.bytes.len() + keys_in(self.as_bytes()).count() * size_of::<&[u8]>();
        let _memory = reserve.take(size).map_err(|_| Refusal::ReserveExhausted)?;
        let mut keys = Vec::from_iter(keys_in(self.as_bytes()));
        keys.sort_unstable();
        fastrand::Rng::with_seed(seed).shuffle(&mut keys);
        let mut bytes = Vec::with_capacity(self.as_bytes().len());
        keys.into_iter().for_each(|key| push(&mut bytes, key));
        (self.bytes, self.taken) = (bytes, 0);
        Ok(())
    }

    pub fn advance(&mut self) {
        self.taken += self.peek().map_or(0, |key| 1 + key.bytes().len());
    }
}

impl Handle {
    pub fn keys_in_partition(
        &mut self,
        selection: &Selection,
        partition: usize,
    ) -> Attempt<PartitionKeys> {
        let keyspace = self.bucket.keyspace;
        let is_ours = |other: &Listing| other.keyspace == keyspace && other.selection == *selection;
        // A range too large to list in one pass is cheaper to find in the tables.
        let is_partial = |other: &Listing| is_ours(other) && other.partitions.end < PARTITIONS;
        let prefers_table = self.engine.cold.is_none()
            || self.bucket.cold.is_all_in_memory()
                && self.engine.listings.find(self.now(), is_partial).is_some();
        let from_table = prefers_table.then(|| in_table(self, selection, partition));
        let bytes = match from_table.flatten() {
            Some(bytes) => bytes,
            None => changed_or_stored(self, selection, partition)?,
        };
        if partition + 1 == PARTITIONS {
            // Clients ask for the partitions in order.
            self.engine.listings.remove(is_ours);
        }
        Ok(PartitionKeys::from_bytes(self, bytes)?)
    }
}

fn changed_or_stored(
    handle: &mut Handle,
    selection: &Selection,
    partition: usize,
) -> Attempt<Vec<u8>> {
    // Memory first: whatever leaves it meanwhile is in the cold files by then.
    let (shard, mut bytes) = (handle.bucket.lock(partition), Vec::new());
    (handle.caller.barrier).depend_on(shard.recent_writes.latest());
    let changed = shard.unstored.changed(&shard.items).map(|item| item.key());
    (changed.filter(|key| selection.admits(key))).for_each(|key| push(&mut bytes, key));
    drop(shard);

    if let Some(listing) = listing_for(handle, selection, partition)? {
        let changed = std::mem::take(&mut bytes);
        let changed: HashSet<_> = keys_in(&changed).collect();
        let stored = keys_in(&listing.keys[partition - listing.partitions.start]);
        let unchanged = stored.filter(|key| !changed.contains(key));
        (unchanged.chain(changed.iter().copied())).for_each(|key| push(&mut bytes, key));
    }
    Ok(bytes)
}

/// `None` if the bucket has no cold files.
fn listing_for(
    handle: &Handle,
    selection: &Selection,
    partition: usize,
) -> Attempt<Option<Arc<Listing>>> {
    let (listings, keyspace) = (&handle.engine.listings, handle.bucket.keyspace);
    let generation = handle.bucket.cold.generation();
    let Some(files) = handle.bucket.cold.files() else {
        return Ok(None);
    };
    let version = (generation, files.store.version());
    let is_ours = |other: &Listing| other.keyspace == keyspace && other.selection == *selection;
    let serves = |other: &Listing| {
        is_ours(other) && other.version == version && other.partitions.contains(&partition)
    };
    if let Some(listing) = listings.find(handle.now(), serves) {
        return Ok(Some(listing));
    }
    if !handle.caller.may_wait_for_disk {
        return Err(Halt::Waits(Ticket::Disk));
    }
    listings.remove(|other| {
        is_ours(other) && (other.version != version || other.partitions.end == partition)
    });
    let (keys, memory) = read_ahead(handle, &files, selection, partition)?;
    let listing = Arc::new(Listing {
        keyspace,
        selection: selection.clone(),
        version,
        partitions: partition..partition + keys.len(),
        keys,
        memory,
    });
    // The pass may have taken longer than a listing may lie idle.
    listings.add(handle.engine.now(), listing.clone());
    Ok(Some(listing))
}

fn read_ahead(
    handle: &Handle,
    files: &ColdFiles,
    selection: &Selection,
    first: usize,
) -> Attempt<(Vec<Vec<u8>>, Grant)> {
    let mut scan = files.store.scan(selection.clone(), Values::NotWanted);
    let mut lists = vec![Vec::new(); PARTITIONS - first];
    let mut total = size_of_val(&lists[..]);
    let mut memory = charge(handle, total)?;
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

fn keys_in(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    std::iter::from_fn(move || {
        let len = usize::from(*bytes.split_off_first()?);
        bytes.split_off(..len)
    })
}
