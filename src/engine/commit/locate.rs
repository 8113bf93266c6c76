//! Finding a key's item, in memory or in the cold files.

use std::sync::Arc;

use super::caller::Caller;
use super::shard::{LockedShard, Place};
use crate::engine::catalog::{Bucket, ColdFiles};
use crate::engine::state::Engine;
use crate::engine::stats::Stat;
use crate::model::{Attempt, Halt, Key, Ticket};
use crate::storage::memory::{Item, Position};

/// A reader is not left holding a value larger than this.
const KEPT_BY_READER: usize = 64 << 10;

impl<'a> LockedShard<'a> {
    /// Locks the key's partition. The lock is not held while the disk is read.
    #[inline(always)]
    pub fn locate(
        engine: &'a Engine,
        bucket: &'a Bucket,
        caller: &mut Caller,
        key: Key,
    ) -> Attempt<(LockedShard<'a>, Place)> {
        let shard = LockedShard::new(engine, bucket, key.partition());
        let place = shard.place_of(key, None);
        if matches!(place.position, Position::Occupied(_)) || bucket.cold.is_all_in_memory() {
            return Ok((shard, place));
        }
        shard.locate_cold(caller, key)
    }

    #[inline(always)]
    fn place_of(&self, key: Key, cold: Option<Item>) -> Place {
        Place {
            position: self.items.find(key),
            hash: key.hash(),
            cold,
        }
    }

    #[inline(never)]
    fn locate_cold(mut self, caller: &mut Caller, key: Key) -> Attempt<(LockedShard<'a>, Place)> {
        let (engine, bucket) = (self.engine, self.bucket);
        let cold = loop {
            let may_hold = |files: &&Arc<ColdFiles>| files.store.may_hold(key.bytes());
            let Some(files) = bucket
                .cold
                .borrow_files()
                .as_ref()
                .filter(may_hold)
                .cloned()
            else {
                break None;
            };
            if !caller.may_wait_for_disk {
                return Err(Halt::Waits(Ticket::Disk));
            }
            let read_at = (bucket.cold.generation(), files.store.version());
            drop(self);
            let cold = read(engine, &files, caller, key)?;
            self = LockedShard::new(engine, bucket, key.partition());
            if let Position::Occupied(_) = self.items.find(key) {
                break None;
            }
            // Otherwise the item may have been changed, stored and dropped from memory meanwhile.
            if read_at == (bucket.cold.generation(), files.store.version()) {
                break cold;
            }
        };
        let place = self.place_of(key, cold);
        Ok((self, place))
    }
}

fn read(
    engine: &Engine,
    files: &ColdFiles,
    caller: &mut Caller,
    key: Key,
) -> Attempt<Option<Item>> {
    caller.stats.note(Stat::ColdReads);
    let found = caller.cold_reader.get(&files.store, key.bytes());
    let found = found.map_err(|error| engine.cold_refusal(error))?;
    let len = found.map_or(0, |content| content.xattrs.len() + content.value.len());
    let item = found.map(|content| Item::new(&engine.heap, key.hash(), content, caller.now));
    if len > KEPT_BY_READER {
        caller.cold_reader.clear();
    }
    Ok(item)
}
