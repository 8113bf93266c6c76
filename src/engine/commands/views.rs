//! Creating, building, reading and dropping the views of a bucket. None is for a network thread.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::handle::Handle;
use super::key_set::KeySet;
use crate::engine::catalog::Bucket;
use crate::engine::commit::KeyspaceWriter;
use crate::engine::derived::{Shares, Summarizer, View};
use crate::engine::maintenance::{Checkpointer, Maintenance, reap_all};
use crate::model::totals::{Groups, Rows, Share, Since};
use crate::model::{Attempt, Halt, MAX_VIEWS, PARTITIONS, Refusal, Selection, Ticket};
use crate::storage::cold::{ColdError, Derived, Scan, Values};
use crate::storage::log::{Burden, Log};
use crate::storage::memory::Partition;

/// A build hands rows to the view this many at a time.
const COUNTED_AT_ONCE: usize = 256;
/// What the rows of items that were written as a build began may take, however small the memory.
const LEAST_BUILD_ROOM: usize = 4 << 20;

pub struct Views<'a>(pub &'a mut Handle);

impl Views<'_> {
    /// Returns once it is built. If that fails, it is dropped.
    pub fn create<E: From<Refusal>>(
        &mut self,
        (name, definition): (&str, &str),
        summarizer: Box<dyn Summarizer>,
        may_go_on: impl FnMut() -> Result<(), E>,
    ) -> Result<(), E> {
        let view = Arc::new(View::new(
            self.0.new_derived_id(),
            (name, definition),
            summarizer,
        ));
        self.0.blocking(|handle| {
            let since = Views(handle).present();
            let Handle {
                engine,
                caller,
                bucket,
                ..
            } = handle;
            let buckets = engine.catalog.write();
            if buckets.has_view(name) || buckets.named(name.as_bytes()).is_some() {
                return Err(Refusal::ViewExists.into());
            }
            if bucket.views.count() >= MAX_VIEWS {
                return Err(Refusal::TooManyViews.into());
            }
            KeyspaceWriter { engine, caller }.define_view(bucket, view.clone(), since)
        })?;
        (self.build(&view, may_go_on))
            .inspect_err(|_| _ = self.0.blocking(|it| Views(it).drop(view.id)))
    }

    /// For a cluster's copy, unless it has that view. The view keeps what lapses after `since`, or
    /// from now on, and is built later.
    pub fn define(
        &mut self,
        id: u64,
        (name, definition): (&str, &str),
        since: Option<Since>,
    ) -> Attempt<()> {
        if self.0.bucket.views.with_id(id).is_ok() {
            return Ok(());
        }
        let summarizer = self
            .0
            .engine
            .summarizer(definition)
            .or(Err(Refusal::TooOld))?;
        let (view, since) = (
            View::new(id, (name, definition), summarizer),
            since.unwrap_or(self.present()),
        );
        let (mut writer, bucket) = self.writer();
        writer.define_view(bucket, view.into(), since)
    }

    pub fn drop(&mut self, id: u64) -> Attempt<()> {
        let (mut writer, bucket) = self.writer();
        writer.drop_view(bucket, id)
    }

    /// Adds groups, as [`Groups::encode`] gave them, to those that the view has kept.
    pub fn keep(&mut self, id: u64, groups: &[u8]) -> Attempt<()> {
        let (mut writer, bucket) = self.writer();
        writer.keep(bucket, id, groups)
    }

    /// The first groups in `span`, which must not be empty. `None` if all rows are wanted and have to
    /// be worked out from the items: the view is not built, has had to leave some item out, or
    /// counts lapsed items that a full disk has no room to remove.
    pub fn read(&mut self, id: u64, span: &Range<Vec<u8>>, rows: Rows) -> Attempt<Option<Groups>> {
        if self.0.engine.cold.is_some() {
            self.0.wait_on(Ticket::Disk);
        }
        let Handle {
            engine,
            caller,
            bucket,
            ..
        } = &mut *self.0;
        let view = bucket.views.with_id(id)?;
        let mut is_current = view.is_ready();
        match reap_all(engine, bucket, caller) {
            // A scan passes over what has lapsed, but cannot tell how much of that is to be kept.
            Err(Halt::Refused(Refusal::DiskFull)) if !view.keeps_lapsed() => is_current = false,
            outcome => outcome?,
        }
        let no_flush_meanwhile = bucket.lock(0);
        // A view that is dropped is also emptied.
        let reading = (bucket.views.with_id(id)?).begin_reading(span, || derived(bucket));
        drop(no_flush_meanwhile);
        caller.barrier.depend_on_everything();
        match is_current || rows == Rows::Kept {
            true => Ok(reading
                .finish(span, rows)
                .map_err(|error| engine.cold_refusal(error))?),
            false => Ok(None),
        }
    }

    /// Counts every item once, beside other clients' writes.
    ///
    /// One partition at a time, it counts the items that only memory has, and from then on the view
    /// follows that partition's writes. No checkpoint runs meanwhile, so the cold files then hold
    /// exactly the other items, as they were.
    pub fn build<E: From<Refusal>>(
        &mut self,
        view: &View,
        mut may_go_on: impl FnMut() -> Result<(), E>,
    ) -> Result<(), E> {
        let (engine, bucket) = (self.0.engine.clone(), self.0.bucket.clone());
        let live_id = self.0.new_derived_id();
        let checkpoint = || Checkpointer::new(&engine).map_or(Ok(()), |it| it.run());
        let check_listed = || bucket.views.with_id(view.id).map(drop);
        // The rows of items that only memory has cannot leave it until all of them are counted.
        if bucket.has_unstored_changes() {
            checkpoint()?;
        }
        let no_checkpoint = engine.cold.as_ref().map(|cold| cold.checkpoint.lock());
        view.begin_build(live_id, &engine.memory);
        check_listed()?;
        let counted = self.count_in_memory(view, &mut may_go_on)?;
        let files = bucket.cold.files();
        let scan = files.map(|files| files.store.scan(Selection::All, Values::Wanted));
        drop(no_checkpoint);
        if let Some(counted) = counted {
            self.count_stored(view, scan, &counted, may_go_on)?;
        }
        view.end_filling();
        // Until it is stored, its layers need not each be a state that the items have had.
        bucket.cold.wants_checkpoint.store(true, Relaxed);
        checkpoint()?;
        view.mark_ready();
        Ok(check_listed()?)
    }

    /// Returns the keys whose stored items are out of date, unless the view wants no more rows.
    fn count_in_memory<E: From<Refusal>>(
        &mut self,
        view: &View,
        mut may_go_on: impl FnMut() -> Result<(), E>,
    ) -> Result<Option<KeySet>, E> {
        let (engine, bucket) = (self.0.engine.clone(), self.0.bucket.clone());
        let (mut counted, mut shares, mut goes_on) = (KeySet::default(), Vec::new(), true);
        for partition in 0..PARTITIONS {
            may_go_on()?;
            let shard = bucket.lock(partition);
            if engine.cold.is_some() {
                for item in shard.unstored.changed(&shard.items) {
                    counted.insert(item.key());
                    let value = (!item.is_tombstone()).then(|| item.value());
                    summarize(view, item.key(), value, &mut shares);
                }
            } else {
                summarize_all(view, &shard.items, &mut shares);
            }
            goes_on &= view.count(&shares, partition + 1, &engine.memory);
            shares.clear();
            drop(shard);
            if engine.cold.is_none() {
                self.make_room()?;
            } else if view.footprint() > (engine.memory.limit() / 2).max(LEAST_BUILD_ROOM) {
                return Err(Refusal::OutOfMemory.into());
            }
        }
        Ok(goes_on.then_some(counted))
    }

    fn count_stored<E: From<Refusal>>(
        &mut self,
        view: &View,
        mut scan: Option<Scan>,
        counted: &KeySet,
        mut may_go_on: impl FnMut() -> Result<(), E>,
    ) -> Result<(), E> {
        let (engine, mut shares, mut goes_on) = (self.0.engine.clone(), Vec::new(), true);
        while goes_on && scan.is_some() {
            may_go_on()?;
            let read = summarize_some(view, &mut scan, counted, &mut shares);
            read.map_err(|error| engine.cold_refusal(error))?;
            let before = view.footprint();
            goes_on = view.count(&shares, PARTITIONS, &engine.memory);
            shares.clear();
            let burden = Burden {
                bytes: view.footprint().saturating_sub(before) as u64,
                nanos: 1,
                ..Burden::default()
            };
            engine.log().inspect(|log| log.add_burden(burden));
            self.make_room()?;
        }
        Ok(())
    }

    fn writer(&mut self) -> (KeyspaceWriter<'_>, &Bucket) {
        let Handle {
            engine,
            caller,
            bucket,
            ..
        } = &mut *self.0;
        (KeyspaceWriter { engine, caller }, bucket)
    }

    fn make_room(&mut self) -> Result<(), Refusal> {
        self.0.blocking(|handle| {
            handle.engine.log().map_or(Ok(()), Log::admit_unlogged)?;
            if !handle.engine.memory.has_room_for(0) {
                Maintenance(&handle.engine).make_room(0, &mut handle.caller)?;
            }
            handle.caller.lacks_memory_since = None;
            Ok(())
        })
    }

    /// What has lapsed by the handle's time.
    pub fn present(&self) -> Since {
        Since {
            time: self.0.bucket.time(self.0.now()),
            horizon: self.0.retention().horizon,
        }
    }
}

/// One view's kept rows, as a checkpoint left them.
pub struct KeptRows {
    pub view: Arc<View>,
    pub since: Since,
    cold: Option<Derived>,
    rest: Range<Vec<u8>>,
}

impl KeptRows {
    /// Of each view of the bucket. It must be called as a checkpoint ends.
    pub(super) fn of(bucket: &Bucket) -> Vec<KeptRows> {
        let of = |view: Arc<View>| KeptRows {
            since: view.since(),
            cold: derived(bucket),
            rest: Groups::all(),
            view,
        };
        bucket.views.all().into_iter().map(of).collect()
    }

    /// At least once, and then until the last.
    pub fn next_groups(&mut self) -> Result<Option<Groups>, ColdError> {
        if self.rest.is_empty() {
            return Ok(None);
        }
        let groups = self.view.stored_kept(self.cold.as_ref(), &self.rest)?;
        groups.take_off(&mut self.rest);
        Ok(Some(groups))
    }
}

fn derived(bucket: &Bucket) -> Option<Derived> {
    bucket.cold.files().map(|files| files.store.derived())
}

fn summarize(view: &View, key: &[u8], value: Option<&[u8]>, all: &mut Vec<Share>) {
    let mut shares = Shares::new();
    view.summarize(key, value, &mut shares);
    all.extend(shares);
}

fn summarize_all(view: &View, partition: &Partition, shares: &mut Vec<Share>) {
    let mut from = Some(0);
    while let Some((items, next)) = from.map(|hash| partition.scan(hash, Partition::SCAN_STEP)) {
        for item in items.filter(|item| !item.is_tombstone()) {
            summarize(view, item.key(), Some(item.value()), shares);
        }
        from = next;
    }
}

/// It takes the scan away at its end.
fn summarize_some(
    view: &View,
    scan: &mut Option<Scan>,
    counted: &KeySet,
    shares: &mut Vec<Share>,
) -> Result<(), ColdError> {
    for _ in 0..COUNTED_AT_ONCE {
        match scan.as_mut().map(Scan::next).transpose()?.flatten() {
            Some((item, _)) if item.attributes.deleted || counted.contains(item.key) => {}
            Some((item, _)) => summarize(view, item.key, Some(item.value), shares),
            None => *scan = None,
        }
        if scan.is_none() || shares.len() >= COUNTED_AT_ONCE {
            break;
        }
    }
    Ok(())
}
