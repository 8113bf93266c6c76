//! The background work that reads cold items: removing those that have expired or are past their
//! retention, and after a start, loading the buckets that fit in memory.

use std::sync::Arc;

use super::reaper::reap_some;
use crate::engine::catalog::{Bucket, Residence};
use crate::engine::commit::{Caller, Entry};
use crate::engine::state::Engine;
use crate::model::{Attempt, Key, Selection};
use crate::storage::cold::{Scan, Values};

const KEYS_PER_STEP: usize = 1024;
/// What an item takes in memory besides its key and value, with its slot and the rounding.
const ITEM_OVERHEAD: usize = 48;

pub struct ColdKeeper<'a> {
    engine: &'a Engine,
    to_load: Vec<Arc<Bucket>>,
    loading: Option<(Arc<Bucket>, Scan)>,
}

impl<'a> ColdKeeper<'a> {
    pub fn new(engine: &'a Engine) -> ColdKeeper<'a> {
        ColdKeeper {
            engine,
            to_load: engine.catalog.all().to_vec(),
            loading: None,
        }
    }

    /// Does a little work, and returns whether there is more.
    pub fn step(&mut self) -> Attempt<bool> {
        let mut caller = Caller::in_background(self.engine);
        let is_loading = self.load_some(&mut caller)?;
        let (mut has_more, mut outcome) = (is_loading, Ok(()));
        for bucket in self.engine.catalog.all().iter() {
            // One bucket's damage does not hold up the others.
            has_more |= reap_some(self.engine, bucket, &mut caller).unwrap_or_else(|halt| {
                outcome = Err(halt);
                false
            });
        }
        outcome
            .map(|()| has_more)
            .or_else(|halt| if has_more { Ok(true) } else { Err(halt) })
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
