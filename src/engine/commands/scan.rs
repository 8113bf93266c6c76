//! Going through a bucket's items, a few at a time and in no promised order.
//!
//! A scan visits once every item that exists throughout. While the whole bucket is in memory, it
//! goes through the tables. Otherwise it visits the items that have changed since the last
//! checkpoint, and then the rest from the cold files. It brings nothing into memory.
//!
//! Several threads can make one scan, each with a fork of it. They take a partition or a few entries
//! of the cold files at a time, so a thread that is held up leaves more to the others.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::cold_scan::ColdScan;
use super::handle::Handle;
use super::scan_progress::{Phase, Progress, Stage, Tables};
use crate::engine::catalog::{Bucket, Shard};
use crate::model::{Attempt, Halt, ItemView, Key, Refusal, Selection, Ticket};
use crate::storage::cold::{self, Values};
use crate::storage::memory::{Item, ItemHint, Partition};

/// A step ends after about this many items or bytes, so that a reader can copy all that it visits.
const STEP_ITEMS: usize = 256;
const STEP_BYTES: usize = 128 << 10;
const LEAST_SLOTS: usize = 8;

pub struct Scan {
    selection: Selection,
    values: Values,
    also: Also,
    /// The partition whose table it has claimed.
    partition: Option<usize>,
    files: Option<Box<cold::Scan>>,
    /// `None` once all that is left is in the hands of its forks.
    progress: Option<Arc<Progress>>,
}

/// What a scan visits besides the items that a get would find.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Also {
    Nothing,
    Expired,
    /// Those that keep extended attributes.
    Tombstones,
}

/// An item that a scan has found.
#[derive(Clone, Copy)]
pub struct Scanned<'a> {
    /// With the CAS to report. A scan of keys may leave the value empty.
    pub item: ItemView<'a>,
    pub value_len: usize,
    /// A scan of keys may not know.
    pub has_xattrs: bool,
    /// Only an item in memory has a history of use.
    pub in_memory: Option<&'a Item>,
}

impl Scan {
    pub fn items(selection: Selection) -> Scan {
        Scan {
            selection,
            values: Values::Wanted,
            also: Also::Nothing,
            partition: None,
            files: None,
            progress: Some(Arc::default()),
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
            also: Also::Expired,
            ..Scan::keys(Selection::All)
        }
    }

    /// Of all that a copy of the bucket has to have.
    pub fn items_and_tombstones() -> Scan {
        Scan {
            also: Also::Tombstones,
            ..Scan::items(Selection::All)
        }
    }

    /// Each item that is yet to be visited goes to just one of the two.
    pub fn fork(&self) -> Scan {
        Scan {
            selection: self.selection.clone(),
            partition: None,
            files: None,
            progress: self.progress.clone(),
            ..*self
        }
    }

    pub fn is_done(&self) -> bool {
        self.progress.is_none()
    }

    pub(super) fn is_in_cold_files(&self) -> bool {
        self.files.is_some()
    }

    /// Visits the next few items, perhaps under a partition's lock. A step that waits has visited
    /// none. Every step must be given the same handle, or a fork of it.
    #[inline]
    pub fn step(&mut self, handle: &mut Handle, mut visit: impl FnMut(Scanned)) -> Attempt<()> {
        let Some(progress) = self.progress.take() else {
            return Ok(());
        };
        let has_more = self.step_in_phase(&progress, handle, &mut visit);
        match has_more {
            Ok(false) => self.files = None,
            _ => self.progress = Some(progress),
        }
        has_more.map(drop)
    }

    /// Returns whether there may be more.
    #[inline]
    fn step_in_phase(
        &mut self,
        Progress { stage, tables }: &Progress,
        handle: &mut Handle,
        visit: &mut impl FnMut(Scanned),
    ) -> Attempt<bool> {
        let now = stage.read();
        match now.phase {
            Phase::Tables => {
                if let Some(has_more) = self.step_in_tables(tables, handle, visit) {
                    return Ok(has_more);
                }
            }
            Phase::Changed { .. } => {}
            Phase::Cold { .. } => return self.step_in_cold_files((&now, tables), handle, visit),
            Phase::Done => return Ok(false),
        }
        drop(now);
        self.partition = None;
        self.step_in_changes((&mut stage.write(), tables), handle, visit)?;
        Ok(true)
    }

    /// Adds where the items are that the next step will visit, so that they can be prefetched during
    /// other work.
    pub fn foresee(&self, handle: &Handle, hints: &mut Vec<ItemHint>) {
        if let (Some(partition), Some(progress)) = (self.partition, &self.progress) {
            let shard = handle.bucket.lock(partition);
            let from = progress.tables.next_hash(partition);
            let (items, _) = shard.items.scan(from, slots_in_step(&shard.items));
            hints.extend(items.map(Item::hint));
        }
    }

    /// Whether there is more in the tables, or `None` if they are not the way to go on.
    fn step_in_tables(
        &mut self,
        tables: &Tables,
        handle: &mut Handle,
        visit: &mut impl FnMut(Scanned),
    ) -> Option<bool> {
        let Handle {
            engine,
            bucket,
            caller,
            ..
        } = handle;
        let Some(partition) = self.partition.or_else(|| tables.claim()) else {
            return Some(false);
        };
        let shard = bucket.partitions().next().map(|_| bucket.lock(partition));
        // The cold files are sorted, so a range is cheaper there however much is in memory.
        let is_range = matches!(
            self.selection,
            Selection::Range(..) | Selection::CountersIn(Some(_), _) | Selection::Events(_)
        ) && engine.cold.is_some();
        if is_range || !bucket.cold.is_all_in_memory() {
            return None;
        }
        let Some(shard) = shard else {
            return Some(false);
        };
        caller.barrier.depend_on(shard.recent_writes.latest());
        let mut offer = |item: &Item| {
            if self.selection.admits(item.key()) {
                offer((bucket, &shard), item, (caller.now, self.also), visit);
            }
        };
        let (from, slots) = (tables.next_hash(partition), slots_in_step(&shard.items));
        let next = if let Selection::Counters | Selection::CountersIn(..) = self.selection {
            let (items, next) = shard.counters.scan(&shard.items, from, slots);
            items.into_iter().for_each(&mut offer);
            next
        } else {
            let (items, next) = shard.items.scan(from, slots);
            items.clone().for_each(|item| item.hint().prefetch());
            items.for_each(&mut offer);
            next
        };
        tables.advance(partition, next);
        self.partition = next.map(|_| partition).or_else(|| tables.claim());
        Some(self.partition.is_some())
    }

    fn step_in_changes(
        &self,
        (stage, tables): (&mut Stage, &Tables),
        handle: &mut Handle,
        visit: &mut impl FnMut(Scanned),
    ) -> Attempt<()> {
        let mut partition = match stage.phase {
            Phase::Tables => 0,
            Phase::Changed { partition } => partition,
            Phase::Cold { .. } | Phase::Done => return Ok(()),
        };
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
                if self.selection.admits(item.key()) && item.hash() >= tables.next_hash(partition) {
                    stage.changed.insert(item.key());
                    offer((bucket, &shard), item, (caller.now, self.also), visit);
                }
            }
            partition += 1;
        }
        stage.phase = if bucket.partitions().contains(&partition) {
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
                    has_visited_tables: tables.any_visited(),
                })
        };
        let grant = stage
            .memory
            .get_or_insert_with(|| engine.reserve().empty_grant());
        (grant.resize(stage.changed.footprint())).map_err(|_| Refusal::ReserveExhausted.into())
    }

    fn step_in_cold_files(
        &mut self,
        (stage, tables): (&Stage, &Tables),
        handle: &mut Handle,
        visit: &mut impl FnMut(Scanned),
    ) -> Attempt<bool> {
        let Handle {
            engine,
            bucket,
            caller,
            ..
        } = handle;
        let Phase::Cold {
            scan,
            generation,
            has_visited_tables,
        } = &stage.phase
        else {
            return Ok(false);
        };
        let files = self.files.get_or_insert_with(|| scan.fork().into());
        if !caller.may_wait_for_disk {
            return Err(Halt::Waits(Ticket::Disk));
        }
        if *generation != bucket.cold.generation() {
            caller.barrier.depend_on_everything();
            return Ok(false);
        }
        let may_be_locked = bucket.locks_end.load(Relaxed) > caller.now;
        let (mut items, mut bytes) = (0, 0);
        while items < STEP_ITEMS && bytes < STEP_BYTES {
            let Some((mut item, value_len)) =
                files.next().map_err(|error| engine.cold_refusal(error))?
            else {
                return Ok(false);
            };
            (items, bytes) = (items + 1, bytes + item.value.len());
            let attributes = &mut item.attributes;
            if attributes.deleted && self.also != Also::Tombstones
                || bucket.has_lapsed(item.key, attributes.expiry, caller.now)
                    && self.also != Also::Expired
                || stage.changed.contains(item.key)
            {
                continue;
            }
            if may_be_locked || *has_visited_tables {
                let key = Key::new(item.key).expect("a stored key");
                let partition = key.partition();
                if key.hash() < tables.next_hash(partition) {
                    continue;
                }
                attributes.cas = bucket
                    .lock(partition)
                    .reported_cas(attributes.cas, caller.now);
            }
            visit(Scanned {
                item,
                value_len,
                has_xattrs: !item.xattrs.is_empty(),
                in_memory: None,
            });
        }
        Ok(true)
    }
}

fn slots_in_step(items: &Partition) -> usize {
    let usual_item = items.item_bytes() / items.item_count().max(1);
    (STEP_BYTES / usual_item.max(1)).clamp(LEAST_SLOTS, Partition::SCAN_STEP)
}

#[inline]
fn offer(
    (bucket, shard): (&Bucket, &Shard),
    found: &Item,
    (now, also): (u32, Also),
    visit: &mut impl FnMut(Scanned),
) {
    if (!found.is_tombstone() || also == Also::Tombstones && !found.is_bare_tombstone())
        && (also == Also::Expired || !bucket.has_lapsed(found.key(), found.expiry(), now))
    {
        let mut item = found.view();
        item.attributes.cas = shard.reported_cas(item.attributes.cas, now);
        visit(Scanned {
            item,
            value_len: item.value.len(),
            has_xattrs: !item.xattrs.is_empty(),
            in_memory: Some(found),
        });
    }
}
