//! The background work that reads cold items: removing those that have expired, and after a start,
//! loading the buckets that fit in memory.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use super::task::Maintenance;
use crate::engine::catalog::{Bucket, ColdFiles, Residence};
use crate::engine::commit::{Caller, Entry};
use crate::engine::state::Engine;
use crate::model::{Attempt, Key, Refusal, Selection};
use crate::storage::cold::{ExpiryCursor, Scan, Values};
use crate::storage::log::Log;

const KEYS_PER_STEP: usize = 1024;
/// What an item takes in memory besides its key and value, with its slot and the rounding.
const ITEM_OVERHEAD: usize = 48;
/// Room for the tombstones of one step.
const TOMBSTONE_ROOM: usize = KEYS_PER_STEP * 96;

pub struct ColdKeeper<'a> {
    engine: &'a Engine,
    /// By keyspace, with the files that each belongs to.
    cursors: HashMap<u32, (Weak<ColdFiles>, ExpiryCursor)>,
    to_load: Vec<Arc<Bucket>>,
    loading: Option<(Arc<Bucket>, Scan)>,
}

impl<'a> ColdKeeper<'a> {
    pub fn new(engine: &'a Engine) -> ColdKeeper<'a> {
        ColdKeeper {
            engine,
            cursors: HashMap::new(),
            to_load: engine.catalog.all().to_vec(),
            loading: None,
        }
    }

    /// Does a little work, and returns whether there is more.
    pub fn step(&mut self) -> Attempt<bool> {
        let mut caller = Caller::in_background(self.engine);
        let is_loading = self.load_some(&mut caller)?;
        let (mut has_more, mut outcome) = (is_loading, Ok(()));
        self.cursors
            .retain(|_, (files, _)| files.strong_count() > 0);
        for bucket in self.engine.catalog.all().iter() {
            // One bucket's damage does not hold up the others.
            has_more |= (self.expire_some(bucket, &mut caller)).unwrap_or_else(|halt| {
                outcome = Err(halt);
                false
            });
        }
        outcome
            .map(|()| has_more)
            .or_else(|halt| if has_more { Ok(true) } else { Err(halt) })
    }

    /// An item is removed by opening its entry, so that the totals and the indexes are told.
    fn expire_some(&mut self, bucket: &Bucket, caller: &mut Caller) -> Attempt<bool> {
        let (engine, now) = (self.engine, bucket.time(caller.now));
        let is_due = |files: &Arc<ColdFiles>| files.store.next_expiry().has_passed(now);
        // What is in memory is the sweep's.
        let Some(files) = bucket
            .cold
            .files()
            .filter(is_due)
            .filter(|_| !bucket.cold.is_all_in_memory())
        else {
            return Ok(false);
        };
        // On a full disk, this is what frees space.
        match engine.log().map(Log::admit_unlogged) {
            Some(Err(halt)) if halt != Refusal::DiskFull.into() => return Err(halt),
            _ => {}
        }
        let room = TOMBSTONE_ROOM.min(engine.memory.limit() / 4);
        Maintenance(engine).make_room(room, caller)?;
        caller.lacks_memory_since = None;
        let (owner, cursor) = self.cursors.entry(bucket.keyspace).or_default();
        if owner.as_ptr() != Arc::as_ptr(&files) {
            (*owner, *cursor) = (Arc::downgrade(&files), ExpiryCursor::default());
        }
        let keys = files.store.expired(now, cursor, KEYS_PER_STEP);
        let keys = keys.map_err(|error| engine.cold_refusal(error))?;
        for key in keys.iter().filter_map(|key| Key::new(key)) {
            Entry::open(engine, bucket, caller, key)?;
        }
        Ok(keys.len() == KEYS_PER_STEP)
    }

    /// Once a bucket is whole in memory, its misses and scans no longer need the disk.
    fn load_some(&mut self, caller: &mut Caller) -> Attempt<bool> {
        let engine = self.engine;
        let Some((bucket, mut scan)) = self.loading.take().or_else(|| self.next_to_load()) else {
            return Ok(false);
        };
        for _ in 0..KEYS_PER_STEP {
            let Some((item, _)) = scan.next().map_err(|error| engine.cold_refusal(error))? else {
                bucket
                    .cold
                    .change_residence(Residence::Loading, Residence::Whole);
                return Ok(true);
            };
            // The scan is of an earlier moment, so it only names the keys.
            let mut entry = Entry::open(
                engine,
                &bucket,
                caller,
                Key::new(item.key).expect("a stored key"),
            )?;
            entry.page_in();
            if entry.close() > 0 {
                return Ok(true);
            }
        }
        self.loading = Some((bucket, scan));
        Ok(true)
    }

    fn next_to_load(&mut self) -> Option<(Arc<Bucket>, Scan)> {
        loop {
            let bucket = self.to_load.pop()?;
            let usage = bucket.usage();
            let needed =
                (usage.data_bytes + usage.items * ITEM_OVERHEAD).saturating_sub(usage.item_bytes);
            if self.engine.memory.has_room_for(needed)
                && bucket
                    .cold
                    .change_residence(Residence::Part, Residence::Loading)
                && let Some(files) = bucket.cold.files()
            {
                return Some((bucket, files.store.scan(Selection::All, Values::NotWanted)));
            }
        }
    }
}
