//! Changes to a whole keyspace: naming, flushing and dropping it, and defining its indexes and views.
//!
//! Each is logged under the locks that order it against the writes which it affects. Recovery
//! comes through the same functions, at a time when the engine has no log to write to.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, thread};

use parking_lot::MutexGuard;

use super::caller::Caller;
use crate::engine::catalog::{Bucket, Buckets, ColdFiles, Shard};
use crate::engine::derived::{Index, View};
use crate::engine::state::Engine;
use crate::model::totals::{Groups, Since};
use crate::model::{
    Attempt, Expiry, KeyspaceChange, Manifests, Mutation, Refusal, Retention, Stamp, bucket_of,
    is_named_collection,
};
use crate::storage::log::{Burden, Lsn, Priority, Record};

/// More items than this are freed on a thread of their own.
const FREED_IN_PLACE: usize = 10_000;
/// About how much of a view is one allocation.
const VIEW_PART_BYTES: usize = 256;

/// What a start takes to replay one, in nanoseconds. Most lock every partition.
const KEYSPACE_CHANGE_COST: u64 = 100_000;

pub struct KeyspaceWriter<'a> {
    pub engine: &'a Engine,
    pub caller: &'a mut Caller,
}

impl KeyspaceWriter<'_> {
    /// Makes the keyspace's bucket, or gives it this name if it is there.
    pub fn define(&mut self, buckets: &mut Buckets, keyspace: u32, name: &str) -> Attempt<()> {
        let change = KeyspaceChange::Define { bucket: name };
        buckets.last_change = self.log(keyspace, change, Priority::Write)?;
        match buckets.with_keyspace(keyspace) {
            Some(bucket) => bucket.rename(name),
            None => buckets.add(Arc::new(Bucket::new(keyspace, name))),
        }
        if is_named_collection(name)
            && let Some(default) = buckets.named(bucket_of(name).as_bytes())
            && let Some(collection) = buckets.with_keyspace(keyspace)
        {
            collection.quota.share_with(&default.quota);
        }
        Ok(())
    }

    pub fn set_manifests(&mut self, buckets: &mut Buckets, manifests: Manifests) -> Attempt<()> {
        if manifests != *buckets.manifests() {
            let change = KeyspaceChange::Manifests(&manifests.encode());
            buckets.last_change = self.log(0, change, Priority::Delete)?;
            buckets.set_manifests(manifests.into());
        }
        Ok(())
    }

    /// What it logs from here on completes a change that has begun, and so is never put off.
    pub fn must_finish(&mut self) {
        self.caller.overdraws = true;
    }

    pub fn drop_bucket(&mut self, buckets: &mut Buckets, bucket: &Bucket) -> Attempt<()> {
        let shards = bucket.lock_all();
        // A record about an index must not follow this one, or a start would make the bucket again.
        buckets.last_change = bucket.indexes.change(|_| {
            let logged = self.log(bucket.keyspace, KeyspaceChange::Drop, Priority::Flush);
            logged.inspect(|_| bucket.mark_dropped())
        })?;
        buckets.remove(bucket.keyspace);
        let last_stamp = shards.iter().map(|shard| shard.last_stamp).max();
        (self.engine).forget_stamps_up_to(last_stamp.unwrap_or_default());
        self.empty(bucket, shards, buckets.last_change);
        Ok(())
    }

    /// Empties the bucket at `time`, or now if that is `None`, in place of any delayed flush.
    pub fn flush(&mut self, bucket: &Bucket, time: Option<Expiry>) -> Attempt<()> {
        let shards = bucket.lock_all();
        bucket.check_not_dropped()?;
        let change = time.map_or(KeyspaceChange::Flush, KeyspaceChange::FlushAt);
        let lsn = self.log(bucket.keyspace, change, Priority::Flush)?;
        match time {
            Some(time) => bucket.set_flush_time(time),
            None => self.empty(bucket, shards, lsn),
        }
        Ok(())
    }

    pub fn set_quota(&mut self, bucket: &Bucket, limit: Option<u64>) -> Attempt<()> {
        let shards = bucket.lock_all();
        bucket.check_not_dropped()?;
        self.log(
            bucket.keyspace,
            KeyspaceChange::Quota(limit),
            Priority::Delete,
        )?;
        bucket
            .quota
            .set(limit, bucket.totals(shards.iter().map(|shard| &**shard)).1);
        Ok(())
    }

    /// Readers lose what is past the new horizon at once, and the sweeps then remove it.
    pub fn change_retention(
        &mut self,
        bucket: &Bucket,
        change: impl Fn(Retention) -> Retention,
    ) -> Attempt<()> {
        if change(bucket.retention()) == bucket.retention() {
            // Whoever made it so may not have been answered yet.
            self.caller.barrier.depend_on_everything();
            return Ok(());
        }
        let mut shards = bucket.lock_all();
        bucket.check_not_dropped()?;
        let (old, new) = (bucket.retention(), change(bucket.retention()));
        // The clock cannot be put off, and a shorter period may be what frees a full disk.
        let lsn = self.log(
            bucket.keyspace,
            KeyspaceChange::Retention(new),
            Priority::Overdraft,
        )?;
        bucket.set_retention(new);
        for shard in shards.iter_mut().filter(|_| new.horizon > old.horizon) {
            shard.recent_writes.note_flush(lsn);
            shard.items.expect_expiry(Expiry::PAST);
        }
        Ok(())
    }

    /// Makes an index last, unless it has left the bucket's list meanwhile.
    pub fn define_index(&mut self, bucket: &Bucket, index: &Index) -> Attempt<()> {
        bucket.indexes.change(|list| {
            if bucket.is_dropped() || list.iter().all(|listed| listed.id != index.id) {
                return Err(Refusal::NoSuchIndex.into());
            }
            self.log(bucket.keyspace, definition(index), Priority::Write)?;
            index.is_logged.store(true, Relaxed);
            index
                .is_ready
                .store(index.extractor.get().is_some(), Relaxed);
            Ok(())
        })
    }

    pub fn drop_index(
        &mut self,
        bucket: &Bucket,
        is_wanted: impl Fn(&Index) -> bool,
    ) -> Attempt<()> {
        let index = bucket.indexes.change(|list| {
            let place = list.iter().position(|index| is_wanted(index));
            let place = place.ok_or(Refusal::NoSuchIndex)?;
            if list[place].is_logged.load(Relaxed) && !bucket.is_dropped() {
                let name = &list[place].name;
                self.log(
                    bucket.keyspace,
                    KeyspaceChange::DropIndex { name },
                    Priority::Delete,
                )?;
            }
            list[place].is_ready.store(false, Relaxed);
            Attempt::Ok(list.remove(place))
        })?;
        // The next checkpoint tells the cold files to let its entries go.
        bucket.cold.wants_checkpoint.store(true, Relaxed);
        let (count, entries) = index.clear(&self.engine.memory);
        self.free(count, entries);
        Ok(())
    }

    /// From here on it keeps what lapses after `since`. Its live rows have yet to be built.
    pub fn define_view(&mut self, bucket: &Bucket, view: Arc<View>, since: Since) -> Attempt<()> {
        let _shards = bucket.lock_all();
        bucket.check_not_dropped()?;
        view.set_since(since);
        self.log(bucket.keyspace, view_definition(&view), Priority::Write)?;
        bucket.views.change(|list| list.push(view));
        Ok(())
    }

    pub fn drop_view(&mut self, bucket: &Bucket, id: u64) -> Attempt<()> {
        let shards = bucket.lock_all();
        let view = changeable_view(bucket, id)?;
        self.log(
            bucket.keyspace,
            KeyspaceChange::DropView { id },
            Priority::Delete,
        )?;
        bucket
            .views
            .change(|list| list.retain(|view| view.id != id));
        drop(shards);
        // The next checkpoint tells the cold files to let its rows go.
        bucket.cold.wants_checkpoint.store(true, Relaxed);
        self.free(
            view.footprint() / VIEW_PART_BYTES,
            view.clear(&self.engine.memory),
        );
        Ok(())
    }

    /// Adds encoded groups to those that a view has kept.
    pub fn keep(&mut self, bucket: &Bucket, id: u64, groups: &[u8]) -> Attempt<()> {
        let decoded = Groups::decode(groups).ok_or(Refusal::NotKeptRows)?;
        let _no_checkpoint_meanwhile = bucket.lock(0);
        let view = changeable_view(bucket, id)?;
        if !view.keeps_lapsed() {
            return Err(Refusal::NotKeptRows.into());
        }
        self.log(
            bucket.keyspace,
            KeyspaceChange::Keep { id, groups },
            Priority::Write,
        )?;
        view.keep(&decoded, &self.engine.memory);
        Ok(())
    }

    fn log(&mut self, keyspace: u32, change: KeyspaceChange, priority: Priority) -> Attempt<Lsn> {
        let place = (keyspace, self.caller.stamp_after(Stamp::default()));
        let priority = match self.caller.overdraws {
            true => Priority::Overdraft,
            false => priority,
        };
        let burden = |len| Burden {
            bytes: len as u64,
            nanos: KEYSPACE_CHANGE_COST,
            ..Burden::default()
        };
        let lsn = (self.caller).log(
            self.engine,
            place,
            (Mutation::Keyspace(change), None),
            priority,
            burden,
        );
        Ok(lsn?.unwrap_or(0))
    }

    fn empty(&self, bucket: &Bucket, mut shards: Vec<MutexGuard<Shard>>, lsn: Lsn) {
        bucket.set_flush_time(Expiry::NEVER);
        let held = bucket.totals(shards.iter().map(|shard| &**shard)).1;
        bucket.quota.note(held, 0);
        if let Some((files, cold)) = bucket
            .cold
            .begin_generation()
            .zip(self.engine.cold.as_ref())
        {
            cold.retire(&files);
        }
        let empty = |shard: &mut MutexGuard<Shard>| {
            let old = mem::take(&mut **shard);
            shard.last_stamp = old.last_stamp;
            shard.recent_writes.note_flush(lsn);
            old
        };
        let old: Vec<_> = shards.iter_mut().map(empty).collect();
        (self.engine.memory).adjust(old.iter().map(Shard::footprint).sum(), 0);
        let entries = bucket.indexes.clear(&self.engine.memory);
        let views = Vec::from_iter(
            bucket
                .views
                .all()
                .iter()
                .map(|view| view.clear(&self.engine.memory)),
        );
        // Until then, a start would have to build its indexes and views again.
        (bucket.cold.wants_checkpoint).store(!entries.is_empty() || !views.is_empty(), Relaxed);
        drop(shards);
        self.free(
            old.iter().map(|old| old.items.item_count()).sum(),
            (old, entries, views),
        );
    }

    /// Drops something that has `count` parts, on a thread of its own if that would take long.
    fn free(&self, count: usize, garbage: impl Send + 'static) {
        if count > FREED_IN_PLACE {
            let heap = self.engine.heap.clone();
            // If no thread can be had, dropping the closure frees it here.
            let _ = thread::Builder::new().spawn(move || {
                drop(garbage);
                heap.release_free_memory();
            });
        }
    }
}

/// Moves the retention's horizon on, and carries out a delayed flush if it is due. Call it before
/// using the bucket as of `caller.now`.
#[inline]
pub fn catch_up(engine: &Engine, bucket: &Bucket, caller: &mut Caller) {
    let now = bucket.time(caller.now);
    if bucket.retention().as_of(now) != bucket.retention() {
        // It fails only with the log, and then what is stored stays readable.
        let _ = KeyspaceWriter { engine, caller }.change_retention(bucket, |old| old.as_of(now));
    }
    if bucket.flush_time().has_passed(now) {
        let shards = bucket.lock_all();
        if bucket.flush_time().has_passed(now) {
            let mut writer = KeyspaceWriter { engine, caller };
            // A log that has failed takes no later write either, so a restart flushes again.
            let lsn = writer.log(bucket.keyspace, KeyspaceChange::Flush, Priority::Overdraft);
            writer.empty(bucket, shards, lsn.unwrap_or(0));
        }
    }
}

/// Logs again all that is not an item, at the head of the segment with which a checkpoint begins.
/// No client can append meanwhile.
pub fn log_catalog_again(engine: &Engine) {
    let buckets = engine.catalog.read();
    for bucket in buckets.list() {
        let log = |change: KeyspaceChange<'_>| restate(engine, bucket.keyspace, change);
        if bucket.keyspace != 0 {
            log(KeyspaceChange::Define {
                bucket: &bucket.name(),
            });
        }
        // Each lock waits for a change that was logged just before, and is still being applied.
        let _applied = bucket.partitions().next().map(|first| bucket.lock(first));
        let indexes = bucket.indexes.all();
        let logged = indexes.iter().filter(|index| index.is_logged.load(Relaxed));
        logged.for_each(|index| log(definition(index)));
        bucket
            .views
            .all()
            .iter()
            .for_each(|view| log(view_definition(view)));
        if let limit @ Some(_) = bucket.quota.limit() {
            log(KeyspaceChange::Quota(limit));
        }
        if bucket.retention() != Retention::default() {
            log(KeyspaceChange::Retention(bucket.retention()));
        }
        if bucket.flush_time() != Expiry::NEVER {
            log(KeyspaceChange::FlushAt(bucket.flush_time()));
        }
    }
    if *buckets.manifests() != Manifests::default() {
        restate(
            engine,
            0,
            KeyspaceChange::Manifests(&buckets.manifests().encode()),
        );
    }
    // So that its number is never given out again.
    if buckets.with_keyspace(buckets.last_keyspace).is_none() {
        restate(engine, buckets.last_keyspace, KeyspaceChange::Drop);
    }
}

/// Notes which cold files each bucket depends on, before the segments that they cover are deleted.
pub fn log_stored(engine: &Engine) {
    for bucket in engine.catalog.all().iter() {
        // A flush that has been logged must not be followed by a claim on the files that it ends.
        let _no_flush_meanwhile = bucket.cold.files().map(|_| bucket.lock(0));
        if let Some(ColdFiles { store, .. }) = bucket.cold.borrow_files().as_deref() {
            let segment = store.summary().segment;
            restate(engine, bucket.keyspace, KeyspaceChange::Stored { segment });
        }
    }
}

fn restate(engine: &Engine, keyspace: u32, change: KeyspaceChange) {
    let record = Record::new(keyspace, Stamp::default(), Mutation::Keyspace(change)).encode();
    // It fails only once the log has, and then no segment is deleted.
    let _ = (engine.log()).map(|log| log.append(&record, Priority::Overdraft, Burden::default()));
}

fn definition(index: &Index) -> KeyspaceChange<'_> {
    KeyspaceChange::DefineIndex {
        id: index.id,
        name: &index.name,
        definition: &index.definition,
    }
}

fn changeable_view(bucket: &Bucket, id: u64) -> Result<Arc<View>, Refusal> {
    match bucket.is_dropped() {
        true => Err(Refusal::NoSuchView),
        false => bucket.views.with_id(id),
    }
}

fn view_definition(view: &View) -> KeyspaceChange<'_> {
    KeyspaceChange::DefineView {
        id: view.id,
        name: &view.name,
        definition: &view.definition,
        since: view.since(),
    }
}
