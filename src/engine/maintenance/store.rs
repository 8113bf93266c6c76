//! One bucket's part in a checkpoint: freezing its changes, and storing them in its cold files.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrayvec::ArrayVec;

use crate::engine::catalog::{Bucket, ColdFiles, MAX_PREFETCH, Shard};
use crate::engine::cold::{Cold, FrozenBucket};
use crate::engine::commit::LockedShard;
use crate::engine::derived::{FrozenIndex, Writes};
use crate::engine::state::Engine;
use crate::model::{ItemView, Key};
use crate::storage::cold::{Changes, ColdError, ColdStore, DerivedChange, Summary};
use crate::storage::log::{Log, Lsn};

/// `None` if it has nothing to store. The log must have nothing of it from `segment` on yet,
/// but for a delayed flush, and must have synced all that comes before.
pub fn freeze(engine: &Engine, bucket: &Arc<Bucket>, segment: u64) -> Option<FrozenBucket> {
    if !bucket.has_unstored_changes() {
        return None;
    }
    let mut shards = bucket.lock_all();
    // A start would replay that flush, and take files made now for the ones that it ended.
    let synced = engine.log().map_or(Lsn::MAX, Log::synced);
    let is_just_flushed =
        |shard: &Shard| shard.recent_writes.latest() > synced && shard.unstored.is_empty();
    if bucket.cold.files().is_none() && shards.iter().all(|shard| is_just_flushed(shard)) {
        return None;
    }
    (shards.iter_mut()).for_each(|shard| LockedShard::freeze(shard, &engine.memory));
    let indexes = bucket.indexes.freeze(&engine.memory);
    let (items, data_bytes) = bucket.totals(shards.iter().map(|shard| &**shard));
    let complete = indexes
        .iter()
        .filter_map(|frozen| Some((frozen.index.id, frozen.entry_count?)));
    let views = bucket.views.freeze(segment, &engine.memory);
    let filled = views.iter().filter(|frozen| frozen.is_filled);
    let complete = complete.chain(filled.map(|frozen| (frozen.view.id, frozen.live_id)));
    bucket.cold.wants_checkpoint.store(false, Relaxed);
    Some(FrozenBucket {
        bucket: bucket.clone(),
        generation: bucket.cold.generation(),
        files: bucket.cold.files(),
        summary: Summary {
            segment,
            items: items as u64,
            data_bytes: data_bytes as u64,
            complete_indexes: complete.collect(),
            needs_recount: false,
        },
        indexes,
        views,
    })
}

/// Stores what was frozen, and lets it leave memory. `advance` is told the share that is done. A
/// flush meanwhile leaves nothing to do.
pub fn store(
    engine: &Engine,
    cold: &Cold,
    frozen: &FrozenBucket,
    advance: &mut dyn FnMut(f64),
) -> Result<(), ColdError> {
    let bucket = &*frozen.bucket;
    let files = match &frozen.files {
        Some(files) => files.clone(),
        None => {
            let name = ColdFiles::name_for(bucket.keyspace, frozen.summary.segment);
            let store = ColdStore::create(&*cold.trees, &name)?;
            Arc::new(ColdFiles::new(name, store))
        }
    };
    let written = write(frozen, &files.store, advance);
    let no_flush_meanwhile = bucket.lock(0);
    let is_current = bucket.cold.generation() == frozen.generation;
    match (&frozen.files, &written) {
        (Some(_), _) => {}
        (None, Ok(())) if is_current => bucket.cold.adopt(files),
        (None, _) => cold.retire(&files),
    }
    drop(no_flush_meanwhile);
    if is_current {
        written?;
        (bucket.partitions()).for_each(|index| LockedShard::new(engine, bucket, index).thaw());
        (frozen.indexes.iter()).for_each(|frozen| frozen.index.thaw(&engine.memory));
        (frozen.views.iter()).for_each(|frozen| frozen.view.thaw(&engine.memory));
    }
    Ok(())
}

fn write(
    frozen: &FrozenBucket,
    store: &ColdStore,
    advance: &mut dyn FnMut(f64),
) -> Result<(), ColdError> {
    let bucket = &*frozen.bucket;
    // A worker on the same core would otherwise wait out a whole time slice. But a cluster's node
    // has many copies with short runs, and on a busy core so many yields would starve a checkpoint.
    let give_way = || {
        if !bucket.is_copy() {
            std::thread::yield_now();
        }
    };
    let (mut changes, mut total, mut done) = (Changes::default(), 0, 0);
    for partition in bucket.partitions() {
        let shard = bucket.lock(partition);
        for item in shard.unstored.frozen(&shard.items) {
            changes.add(item.key());
            total += 1;
        }
        drop(shard);
        give_way();
    }
    let check_current = || match bucket.cold.generation() == frozen.generation {
        true => Ok(()),
        false => Err(ColdError::CalledOff),
    };
    check_current()?;
    let mut fetch = |keys: &[&[u8]], answer: &mut dyn FnMut(Option<ItemView>)| {
        for keys in keys.chunks(MAX_PREFETCH) {
            let keys: ArrayVec<_, MAX_PREFETCH> =
                keys.iter().filter_map(|key| Key::new(key)).collect();
            bucket.prefetch(keys.iter().copied());
            for key in keys {
                let shard = bucket.lock(key.partition());
                check_current()?;
                let item = shard.unstored.frozen_version(&shard.items, key);
                let item = item.expect("a frozen item stays until its checkpoint ends");
                answer((!item.is_bare_tombstone()).then(|| item.view()));
            }
        }
        done += keys.len();
        advance((done as f64 / f64::from(total)).min(1.0));
        give_way();
        Ok(())
    };
    let stored = store.derived();
    let views: Result<Vec<_>, _> = frozen
        .views
        .iter()
        .map(|view| view.writes(&stored))
        .collect();
    let views = views?;
    let derived = by_id(&frozen.indexes, views.as_flattened());
    store.keep_indexes(derived.keys().copied());
    store.checkpoint(
        changes,
        &mut fetch,
        derived.into_values().flatten(),
        frozen.summary.clone(),
    )
}

type DerivedChanges<'a> = Box<dyn Iterator<Item = DerivedChange<'a>> + 'a>;

fn by_id<'a>(indexes: &'a [FrozenIndex], views: &'a [Writes]) -> BTreeMap<u64, DerivedChanges<'a>> {
    let mut all = BTreeMap::<_, DerivedChanges>::new();
    for FrozenIndex { index, changes, .. } in indexes {
        let change = |(entry, is_present)| DerivedChange::of_entry(index.id, entry, is_present);
        all.insert(index.id, Box::new(changes.iter().map(change)));
    }
    for writes in views {
        all.insert(writes.id, Box::new(writes.iter()));
    }
    all
}
