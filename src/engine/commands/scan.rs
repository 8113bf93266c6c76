//! Going through a bucket's items, a few at a time and in no promised order.
//!
//! A scan visits once every item that exists throughout. While the whole bucket is in memory, it
//! goes through the tables. Otherwise it visits the items that have changed since the last
//! checkpoint, and then the rest from the cold files. It brings nothing into memory.

use std::sync::atomic::Ordering::Relaxed;

use super::cold_scan::ColdScan;
use super::handle::Handle;
use super::key_set::KeySet;
use crate::engine::catalog::Shard;
use crate::engine::reserve::Grant;
use crate::model::{Attempt, Halt, ItemView, Key, PARTITIONS, Refusal, Selection, Ticket};
use crate::storage::cold::Values;
use crate::storage::memory::{Item, ItemHint, Partition};

/// A step ends after about this many items, or bytes of values from the cold files.
const STEP_ITEMS: usize = 256;
const STEP_BYTES: usize = 1 << 20;

pub struct Scan {
    selection: Selection,
    values: Values,
    includes_expired: bool,
    phase: Phase,
    /// How far it has got in the tables. What comes before has been visited.
    cursor: Cursor,
    /// The keys whose versions in the cold files are out of date.
    changed: KeySet,
    memory: Option<Grant>,
}

enum Phase {
    Tables,
    Changed { partition: usize },
    Cold { scan: ColdScan, generation: u64 },
    Done,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cursor {
    partition: usize,
    hash: u32,
}

/// An item that a scan has found.
#[derive(Clone, Copy)]
pub struct Scanned<'a> {
    /// With the CAS to report. A scan of keys may leave the value empty.
    pub item: ItemView<'a>,
    pub value_len: usize,
    /// Only an item in memory has a history of use.
    pub in_memory: Option<&'a Item>,
}

impl Scan {
    pub fn items(selection: Selection) -> Scan {
        Scan {
            selection,
            values: Values::Wanted,
            includes_expired: false,
            phase: Phase::Tables,
            cursor: Cursor::default(),
            changed: KeySet::default(),
            memory: None,
        }
    }

    /// It saves decompressing the values.
    pub fn keys(selection: Selection) -> Scan {
        Scan {
            values: Values::NotWanted,
            ..Scan::items(selection)
        }
    }

    /// Of every key whose item is counted, though it may have expired.
    pub(super) fn counted_keys() -> Scan {
        Scan {
            includes_expired: true,
            ..Scan::keys(Selection::All)
        }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done)
    }

    pub(super) fn is_in_cold_files(&self) -> bool {
        matches!(self.phase, Phase::Cold { .. })
    }

    /// Visits the next few items, perhaps under a partition's lock. A step that waits has visited
    /// none. Every step must be given the same handle.
    #[inline]
    pub fn step(&mut self, handle: &mut Handle, mut visit: impl FnMut(Scanned)) -> Attempt<()> {
        match self.phase {
            Phase::Tables => self.step_in_tables(handle, &mut visit),
            Phase::Changed { partition } => {
                return self.step_in_changes(partition, handle, &mut visit);
            }
            Phase::Cold { .. } => return self.step_in_cold_files(handle, &mut visit),
            Phase::Done => {}
        }
        Ok(())
    }

    /// Adds where the items are that the next step will visit, so that they can be prefetched during
    /// other work.
    pub fn foresee(&self, handle: &Handle, hints: &mut Vec<ItemHint>) {
        if let Phase::Tables = self.phase {
            let shard = handle.bucket.lock(self.cursor.partition);
            hints.extend(
                shard
                    .items
                    .scan(self.cursor.hash, Partition::SCAN_STEP)
                    .0
                    .map(Item::hint),
            );
        }
    }

    fn step_in_tables(&mut self, handle: &mut Handle, visit: &mut impl FnMut(Scanned)) {
        let Handle {
            engine,
            bucket,
            caller,
            ..
        } = handle;
        let shard = bucket
            .partitions()
            .next()
            .map(|_| bucket.lock(self.cursor.partition));
        // The cold files are sorted, so a range is cheaper there however much is in memory.
        let is_range = matches!(self.selection, Selection::Range(..)) && engine.cold.is_some();
        if is_range || !bucket.cold.is_all_in_memory() {
            self.phase = Phase::Changed {
                partition: self.cursor.partition,
            };
            return;
        }
        let Some(shard) = shard else {
            return self.phase = Phase::Done;
        };
        caller.barrier.depend_on(shard.recent_writes.latest());
        let mut offer = |item: &Item| {
            if self.selection.admits(item.key()) {
                offer(&shard, item, (caller.now, self.includes_expired), visit);
            }
        };
        let (from, slots) = (self.cursor.hash, Partition::SCAN_STEP);
        let next = if let Selection::Counters = self.selection {
            let (items, next) = shard.counters.scan(&shard.items, from, slots);
            items.into_iter().for_each(&mut offer);
            next
        } else {
            let (items, next) = shard.items.scan(from, slots);
            items.clone().for_each(|item| item.hint().prefetch());
            items.for_each(&mut offer);
            next
        };
        self.cursor = match next {
            Some(hash) => Cursor {
                hash,
                ..self.cursor
            },
            None => Cursor {
                partition: self.cursor.partition + 1,
                hash: 0,
            },
        };
        if self.cursor.partition == PARTITIONS {
            self.phase = Phase::Done;
        }
    }

    fn step_in_changes(
        &mut self,
        mut partition: usize,
        handle: &mut Handle,
        visit: &mut impl FnMut(Scanned),
    ) -> Attempt<()> {
        let Handle {
            engine,
            bucket,
            caller,
            ..
        } = handle;
        let mut seen = 0;
        while bucket.partitions().contains(&partition) && seen < STEP_ITEMS {
            let shard = bucket.lock(partition);
            caller.barrier.depend_on(shard.recent_writes.latest());
            for item in shard.unstored.changed(&shard.items) {
                seen += 1;
                let hash = item.hash();
                if self.selection.admits(item.key()) && (Cursor { partition, hash }) >= self.cursor
                {
                    self.changed.insert(item.key());
                    offer(&shard, item, (caller.now, self.includes_expired), visit);
                }
            }
            partition += 1;
        }
        self.phase = if bucket.partitions().contains(&partition) {
            Phase::Changed { partition }
        } else {
            // Only now, as whatever has ceased to be changed meanwhile is in the files by now.
            let generation = bucket.cold.generation();
            bucket
                .cold
                .files()
                .map_or(Phase::Done, |files| Phase::Cold {
                    scan: ColdScan::new(files.store.scan(self.selection.clone(), self.values)),
                    generation,
                })
        };
        let grant = self
            .memory
            .get_or_insert_with(|| engine.reserve().empty_grant());
        (grant.resize(self.changed.footprint())).map_err(|_| Refusal::ReserveExhausted.into())
    }

    fn step_in_cold_files(
        &mut self,
        handle: &mut Handle,
        visit: &mut impl FnMut(Scanned),
    ) -> Attempt<()> {
        let Handle {
            engine,
            bucket,
            caller,
            ..
        } = handle;
        let Phase::Cold { scan, generation } = &mut self.phase else {
            return Ok(());
        };
        if !caller.may_wait_for_disk {
            return Err(Halt::Waits(Ticket::Disk));
        }
        if *generation != bucket.cold.generation() {
            caller.barrier.depend_on_everything();
            self.phase = Phase::Done;
            return Ok(());
        }
        let may_be_locked = bucket.locks_end.load(Relaxed) > caller.now;
        let (mut items, mut bytes) = (0, 0);
        while items < STEP_ITEMS && bytes < STEP_BYTES {
            let Some((mut item, value_len)) = scan
                .get()
                .next()
                .map_err(|error| engine.cold_refusal(error))?
            else {
                self.phase = Phase::Done;
                break;
            };
            (items, bytes) = (items + 1, bytes + item.value.len());
            let attributes = &mut item.attributes;
            if attributes.deleted
                || attributes.expiry.has_passed(caller.now) && !self.includes_expired
                || self.changed.contains(item.key)
            {
                continue;
            }
            if may_be_locked || self.cursor != Cursor::default() {
                let key = Key::new(item.key).expect("a stored key");
                let (partition, hash) = (key.partition(), key.hash());
                if (Cursor { partition, hash }) < self.cursor {
                    continue;
                }
                attributes.cas = bucket
                    .lock(partition)
                    .reported_cas(attributes.cas, caller.now);
            }
            visit(Scanned {
                item,
                value_len,
                in_memory: None,
            });
        }
        Ok(())
    }
}

#[inline]
fn offer(
    shard: &Shard,
    found: &Item,
    (now, includes_expired): (u32, bool),
    visit: &mut impl FnMut(Scanned),
) {
    if found.is_live(now) || includes_expired && !found.is_tombstone() {
        let mut item = found.view();
        item.attributes.cas = shard.reported_cas(item.attributes.cas, now);
        visit(Scanned {
            item,
            value_len: item.value.len(),
            in_memory: Some(found),
        });
    }
}
