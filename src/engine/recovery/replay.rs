//! Applying the log's records to an engine that has no log yet.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::engine::catalog::{Bucket, MAX_PREFETCH};
use crate::engine::commit::{Caller, KeyspaceWriter, LockedShard};
use crate::engine::derived::Index;
use crate::engine::maintenance::Maintenance;
use crate::engine::state::Engine;
use crate::model::{Attempt, DEFAULT_BUCKET, ItemChange, Key, KeyspaceChange, Mutation, Stamp};
use crate::storage::log::{self, Disk, OpenError, Survey};

const PROGRESS_EVERY: Duration = Duration::from_secs(2);

/// Fills an empty engine. Also returns the highest stamp in the log.
pub fn replay(engine: &Engine, disk: &dyn Disk) -> Result<(Survey, Stamp), OpenError> {
    let (mut caller, mut reported) = (Caller::new(engine), Instant::now());
    let mut last_stamp = Stamp::default();
    let survey = log::survey(disk, |mut records, done| {
        while let Some((keyspace, window)) = records.next_window::<MAX_PREFETCH>() {
            let bucket = bucket_of(engine, keyspace);
            bucket.prefetch(window.iter().filter_map(|(_, key)| *key));
            for (record, key) in &window {
                last_stamp = last_stamp.max(record.stamp);
                match (record.mutation, *key) {
                    (Mutation::Item(change), Some(key)) => {
                        apply(engine, &bucket, key, change, caller.now)
                    }
                    (Mutation::Item(_), None) => {}
                    (Mutation::Keyspace(change), _) => {
                        let caller = &mut caller;
                        // With no log to write to, it can fail only by having nothing to do.
                        let _ =
                            apply_to_keyspace(KeyspaceWriter { engine, caller }, &bucket, change);
                    }
                }
            }
        }
        if reported.elapsed() >= PROGRESS_EVERY {
            tracing::info!("recovering: {:.0}% of the log read", done * 100.0);
            reported = Instant::now();
        }
    })?;
    // A repair can lose a drop, and the old bucket must not hide a newer one of its name.
    let mut names = HashSet::from([DEFAULT_BUCKET.into()]);
    for bucket in engine.catalog.all()[1..].iter().rev() {
        if !names.insert(bucket.name()) {
            bucket.rename(&spare_name(bucket.keyspace));
        }
    }
    // Only now, as a later record can lengthen the life of an item that had expired.
    Maintenance(engine).sweep_without_flushing();
    Ok((survey, last_stamp))
}

/// A bucket's items can come before its name in the log. Only a repair can lose the name.
fn bucket_of(engine: &Engine, keyspace: u32) -> Arc<Bucket> {
    let mut buckets = engine.catalog.write();
    buckets.with_keyspace(keyspace).unwrap_or_else(|| {
        let bucket = Arc::new(Bucket::new(keyspace, &spare_name(keyspace)));
        buckets.add(bucket.clone());
        bucket
    })
}

fn spare_name(keyspace: u32) -> String {
    format!("recovered-{keyspace}")
}

#[inline]
fn apply(engine: &Engine, bucket: &Bucket, key: Key, change: ItemChange, now: u32) {
    let mut shard = LockedShard::new(engine, bucket, key.partition());
    let position = shard.items.find(key);
    if let Some(prepared) = shard.prepare(position, change) {
        engine.memory.adjust(0, prepared.growth);
        shard.apply((position, key.hash()), prepared, now);
    }
}

fn apply_to_keyspace(
    mut writer: KeyspaceWriter,
    bucket: &Bucket,
    change: KeyspaceChange,
) -> Attempt<()> {
    let catalog = &writer.engine.catalog;
    match change {
        KeyspaceChange::Define { bucket: name } => {
            writer.define(&mut catalog.write(), bucket.keyspace, name)
        }
        KeyspaceChange::Drop => writer.drop_bucket(&mut catalog.write(), bucket),
        KeyspaceChange::Flush => writer.flush(bucket, None),
        KeyspaceChange::FlushAt(time) => writer.flush(bucket, Some(time)),
        KeyspaceChange::DefineIndex {
            id,
            name,
            definition,
        } => {
            let index = Arc::new(Index::new(id, name, definition));
            bucket.indexes.change(|list| {
                list.retain(|other| other.name != name);
                list.push(index.clone());
            });
            writer.define_index(bucket, &index)
        }
        KeyspaceChange::DropIndex { name } => writer.drop_index(bucket, |index| index.name == name),
    }
}
