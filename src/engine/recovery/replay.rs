//! Applying the log's records, on top of the cold files, to an engine that has no log yet.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::cold_files;
use super::promises::Promises;
use crate::engine::catalog::{Bucket, Buckets, MAX_PREFETCH};
use crate::engine::cold::Cold;
use crate::engine::commit::{Caller, KeyspaceWriter, LockedShard};
use crate::engine::derived::{Extractor, Index, View};
use crate::engine::maintenance::{Checkpointer, Maintenance};
use crate::engine::state::Engine;
use crate::model::{
    Cause, DEFAULT_BUCKET, Expiry, Halt, ItemChange, Key, KeyspaceChange, Manifests, Mutation,
    Stamp,
};
use crate::storage::cold::Summary;
use crate::storage::log::{self, Burden, Disk, OpenError, Place, Records, Survey};

const PROGRESS_EVERY: Duration = Duration::from_secs(2);

pub struct Replayed {
    pub survey: Survey,
    /// At least the highest that has been given out and has survived.
    pub last_stamp: Stamp,
    /// Of the changes that the cold files do not hold.
    pub burden: Burden,
    /// The cold files hold every change to an item in the segments before this one.
    pub stored_before: u64,
}

struct Replay<'a> {
    engine: &'a Arc<Engine>,
    cold: &'a Cold,
    disk: &'a dyn Disk,
    caller: Caller,
    segment: u64,
    stored_before: u64,
    has_stored: bool,
    is_disk_full: bool,
    promises: Promises,
    last_stamp: Stamp,
    burden: Burden,
}

pub fn extractor(engine: &Arc<Engine>, index: &Index) -> Result<Box<dyn Extractor>, OpenError> {
    let name = index.name.clone();
    (engine.extractor(&index.definition)).map_err(|cause| OpenError::Index { name, cause })
}

/// After a repair, cold files that are missing are taken as lost.
pub fn replay(
    engine: &Arc<Engine>,
    disk: &dyn Disk,
    was_repaired: bool,
) -> Result<Replayed, OpenError> {
    let mut replay = Replay {
        engine,
        cold: engine.cold.as_ref().expect("it has a disk"),
        disk,
        caller: Caller::in_background(engine),
        segment: 0,
        stored_before: 0,
        has_stored: false,
        is_disk_full: false,
        promises: Promises::default(),
        last_stamp: Stamp::default(),
        burden: Burden::default(),
    };
    let (found, mut reported) = (cold_files::open_newest(replay.cold)?, Instant::now());
    let newest_checkpoint = found
        .values()
        .map(|files| files.store.summary().segment)
        .max();
    for (keyspace, files) in found {
        cold_files::attach(&replay.bucket_of(keyspace), files)?;
    }
    let survey = log::survey(disk, |records, place| {
        if reported.elapsed() >= PROGRESS_EVERY {
            tracing::info!("recovering: {:.0}% of the log read", place.done * 100.0);
            reported = Instant::now();
        }
        replay.batch(records, place)
    })?;
    let survey = survey.reaching(disk, newest_checkpoint)?;
    let reached = |keyspace| {
        let files = replay.bucket_of(keyspace).cold.files()?;
        Some(files.store.summary().segment)
    };
    if !was_repaired && let Some(fault) = replay.promises.broken(disk, reached).next() {
        return Err(fault);
    }
    // A repair can lose a drop, and the old bucket must not hide a newer one of its name.
    let mut names = HashSet::from([DEFAULT_BUCKET.into()]);
    for bucket in engine.catalog.all()[1..].iter().rev() {
        if !names.insert(bucket.name()) {
            bucket.rename(&spare_name(bucket.keyspace));
        }
    }
    match_manifests(&mut engine.catalog.write());
    Ok(Replayed {
        last_stamp: replay.last_stamp.max(survey.last_stamp()),
        burden: replay.burden,
        stored_before: replay.stored_before,
        survey,
    })
}

/// A repair can lose either a collection's name or its entry in the manifest. Its items are then kept
/// as a bucket of their own.
fn match_manifests(buckets: &mut Buckets) {
    let mut manifests = Manifests::clone(&buckets.manifests());
    let names = HashSet::<_>::from_iter(buckets.list().iter().map(|it| it.name()));
    manifests.retain(|name| names.contains(name));
    for keyspace in buckets.list() {
        if manifests.collection(&keyspace.name()).is_err() {
            keyspace.rename(&spare_name(keyspace.keyspace));
        }
    }
    buckets.set_manifests(manifests.into());
}

impl Replay<'_> {
    fn batch(&mut self, mut records: Records, place: Place) -> Result<(), OpenError> {
        if std::mem::replace(&mut self.segment, place.segment) != place.segment {
            self.store_if_room_is_short()?;
            if self.burden == Burden::default() {
                self.stored_before = self.segment;
            }
        }
        while let Some((keyspace, window)) = records.next_window::<MAX_PREFETCH>() {
            let bucket = self.bucket_of(keyspace);
            let is_stored = summary_of(&bucket).segment > self.segment;
            bucket.prefetch(window.iter().filter_map(|(_, key)| *key));
            for (record, key) in &window {
                self.last_stamp = self.last_stamp.max(record.stamp);
                match (record.mutation, *key) {
                    (Mutation::Item(change), Some(key)) if !is_stored => {
                        self.change_item(&bucket, key, change)?
                    }
                    (Mutation::Item(_), _) => {}
                    (Mutation::Keyspace(KeyspaceChange::Flush), _) if is_stored => {
                        bucket.set_flush_time(Expiry::NEVER)
                    }
                    (Mutation::Keyspace(KeyspaceChange::Keep { .. }), _) if is_stored => {}
                    (Mutation::Keyspace(change), _) => self.change_keyspace(&bucket, change)?,
                }
            }
        }
        Ok(())
    }

    /// A log can hold more than the memory: one in format 1, or one written under a higher limit.
    /// It can also hold more than the disk has room to store at once.
    fn store_if_room_is_short(&mut self) -> Result<(), OpenError> {
        let engine = &**self.engine;
        let free = self.disk.free_space()?;
        // Once some segments can go, room is left for logging the catalog again, which must come first.
        self.is_disk_full |= self.has_stored && self.burden.bytes > free / 4 * 3;
        let room = (engine.memory.limit() as u64 * 2 / 3).min(free / 2);
        if self.burden.bytes > room && !self.is_disk_full {
            log::commit_to_format(self.disk)?;
            let mut checkpoint = Checkpointer::freeze_all(engine, self.segment);
            // On a full disk it stays in memory, and the next checkpoint takes it over.
            let stored = Checkpointer::store_all(engine, self.cold, &mut checkpoint, &mut |_| {});
            self.is_disk_full = stored.is_err();
            if stored.is_ok() {
                (self.burden, self.has_stored) = (Burden::default(), true);
                Maintenance(engine).page_out_after_replay(&self.caller);
            }
        }
        Ok(())
    }

    /// A bucket's items can come before its name in the log. Only a repair can lose the name.
    fn bucket_of(&self, keyspace: u32) -> Arc<Bucket> {
        let mut buckets = self.engine.catalog.write();
        buckets.with_keyspace(keyspace).unwrap_or_else(|| {
            let bucket = Arc::new(Bucket::new(keyspace, &spare_name(keyspace)));
            buckets.add(bucket.clone());
            bucket
        })
    }

    #[inline]
    fn change_item(
        &mut self,
        bucket: &Bucket,
        key: Key,
        change: ItemChange,
    ) -> Result<(), OpenError> {
        let (mut shard, mut place) =
            match LockedShard::locate(self.engine, bucket, &mut self.caller, key) {
                Ok(located) => located,
                Err(Halt::Refused(refusal)) => return Err(refusal.into()),
                Err(Halt::Waits(_)) => unreachable!("this caller may wait for the disk"),
            };
        if matches!(change, ItemChange::Create(_))
            && shard.at(&place).is_some_and(|old| !old.is_tombstone())
        {
            self.burden += shard.discard(
                &mut place,
                Cause::Expiry,
                self.caller.now,
                &self.caller.stats,
            );
        }
        if let Some(prepared) = shard.prepare(&place, change) {
            self.burden += shard.burden(&place, &prepared, 0);
            self.engine.memory.adjust(0, prepared.growth);
            shard.apply(&mut place, prepared, self.caller.now);
        }
        Ok(())
    }

    fn change_keyspace(
        &mut self,
        bucket: &Bucket,
        change: KeyspaceChange,
    ) -> Result<(), OpenError> {
        let (engine, caller) = (&**self.engine, &mut self.caller);
        let (mut writer, catalog) = (KeyspaceWriter { engine, caller }, &engine.catalog);
        self.promises.note(bucket.keyspace, change);
        // With no log to write to, a change can fail only by having nothing to do.
        let _ = match change {
            KeyspaceChange::Define { bucket: name } => {
                writer.define(&mut catalog.write(), bucket.keyspace, name)
            }
            KeyspaceChange::Manifests(all) => {
                let all = Manifests::decode(all).expect("its record was understood");
                writer.set_manifests(&mut catalog.write(), all)
            }
            KeyspaceChange::Drop => writer.drop_bucket(&mut catalog.write(), bucket),
            KeyspaceChange::Quota(limit) => writer.set_quota(bucket, limit),
            KeyspaceChange::Retention(retention) => writer.change_retention(bucket, |_| retention),
            KeyspaceChange::Stored { .. } => Ok(()),
            KeyspaceChange::Flush => writer.flush(bucket, None),
            KeyspaceChange::FlushAt(time) => writer.flush(bucket, Some(time)),
            KeyspaceChange::DefineIndex { id, .. }
                if bucket.indexes.all().iter().any(|index| index.id == id) =>
            {
                Ok(())
            }
            KeyspaceChange::DefineIndex {
                id,
                name,
                definition,
            } => {
                let index = Arc::new(Index::new(id, name, definition, true));
                // One that the cold files do not hold whole is built again after the replay.
                let complete = summary_of(bucket).complete_indexes;
                if let Some(&(_, count)) = complete.iter().find(|stored| stored.0 == id) {
                    index.resume(extractor(self.engine, &index)?, count);
                }
                let _ = writer.drop_index(bucket, |other| other.name == name);
                bucket.indexes.change(|list| list.push(index.clone()));
                writer.define_index(bucket, &index)
            }
            KeyspaceChange::DropIndex { name } => {
                writer.drop_index(bucket, |index| index.name == name)
            }
            KeyspaceChange::DefineView {
                id,
                name,
                definition,
                since,
            } => {
                if let Ok(known) = bucket.views.with_id(id) {
                    known.set_since(since);
                    return Ok(());
                }
                let unknown = |cause| OpenError::Index {
                    name: name.into(),
                    cause,
                };
                let view = View::new(
                    id,
                    (name, definition),
                    self.engine.summarizer(definition).map_err(unknown)?,
                );
                // One that the cold files do not hold whole is built again after the replay.
                let complete = summary_of(bucket).complete_indexes;
                (complete.iter().find(|stored| stored.0 == id))
                    .inspect(|stored| view.resume(stored.1));
                writer.define_view(bucket, view.into(), since)
            }
            KeyspaceChange::DropView { id } => writer.drop_view(bucket, id),
            KeyspaceChange::Keep { id, groups } => writer.keep(bucket, id, groups),
        };
        Ok(())
    }
}

fn summary_of(bucket: &Bucket) -> Summary {
    bucket
        .cold
        .files()
        .map_or_else(Summary::default, |files| files.store.summary())
}

fn spare_name(keyspace: u32) -> String {
    format!("recovered-{keyspace}")
}
