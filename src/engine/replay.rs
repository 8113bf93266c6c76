//! Applying the log's records.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use arrayvec::ArrayVec;

use super::bucket::Bucket;
use super::catalog::Catalog;
use super::{Engine, MAX_PREFETCH};
use crate::model::{DEFAULT_BUCKET, Expiry, Key};
use crate::storage::log::{self, Disk, Kind, OpenError, Record, Records, Survey};
use crate::storage::memory::{Partition, Position};

const PROGRESS_EVERY: Duration = Duration::from_secs(2);

/// Records of one keyspace, each with its key if it has one.
pub type Window<'a> = ArrayVec<(Record<'a>, Option<Key<'a>>), MAX_PREFETCH>;

/// Takes the next few records, as many as are worth prefetching for. `None` if none is left.
pub fn next_window<'a>(records: &mut Records<'a>) -> Option<(u32, Window<'a>)> {
    let keyspace = { *records }.next()?.keyspace;
    let (mut window, mut ahead) = (Window::new(), *records);
    while let Some(record) = ahead
        .next()
        .filter(|r| r.keyspace == keyspace && !window.is_full())
    {
        window.push((record, Key::new(record.key)));
        *records = ahead;
    }
    Some((keyspace, window))
}

/// Fills an empty engine. `None` if that took more than `budget` bytes at some point.
pub fn replay(
    engine: &mut Engine,
    disk: &dyn Disk,
    budget: usize,
) -> Result<Option<Survey>, OpenError> {
    let (now, mut reported, mut fits) = (engine.now(), Instant::now(), true);
    let mut buckets = BTreeMap::from([(0, Bucket::new(0, DEFAULT_BUCKET))]);
    let survey = log::survey(disk, |mut records, done| {
        while fits && let Some((keyspace, window)) = next_window(&mut records) {
            // Compaction moves a bucket's creation after its items. Only a repair can lose it.
            let unnamed = || Bucket::new(keyspace, &spare_name(keyspace));
            let bucket = buckets.entry(keyspace).or_insert_with(unnamed);
            bucket.prefetch(window.iter().filter_map(|(_, key)| *key));
            for (record, key) in &window {
                apply(engine, bucket, record, *key, now);
            }
            fits = engine.memory.used() <= budget;
        }
        if reported.elapsed() >= PROGRESS_EVERY {
            tracing::info!("recovering: {:.0}% of the log read", done * 100.0);
            reported = Instant::now();
        }
    })?;
    let next_keyspace = buckets.keys().last().map_or(0, |last| last + 1);
    buckets.retain(|_, bucket| !bucket.is_dropped());
    // A repair can lose a drop, and the old bucket must not hide a newer one of its name.
    let mut names = HashSet::from([DEFAULT_BUCKET.to_owned()]);
    for (&keyspace, bucket) in buckets.range_mut(1..).rev() {
        if !names.insert(bucket.name.clone()) {
            bucket.name = spare_name(keyspace);
        }
    }
    for bucket in buckets.values() {
        for index in bucket.partitions() {
            engine.change(&mut bucket.lock(index), Partition::shrink_to_fit);
        }
    }
    engine.catalog = Catalog::new(buckets.into_values(), next_keyspace);
    Ok(fits.then_some(survey))
}

fn spare_name(keyspace: u32) -> String {
    format!("recovered-{keyspace}")
}

#[inline]
fn apply(engine: &Engine, bucket: &mut Bucket, record: &Record, key: Option<Key>, now: u32) {
    match (record.kind, key) {
        (Kind::Put | Kind::Delete, Some(key)) => {
            engine.change(&mut bucket.lock(key.partition()), |partition| {
                let position = partition.find(key);
                if leaves_an_item(record, now) {
                    partition.put(position, key, record.value, record.attributes, now);
                } else if let Position::Occupied(index) = position {
                    partition.remove(index);
                }
            });
        }
        (Kind::Put | Kind::Delete, None) => {}
        // The engine has no log yet, so these cannot fail.
        (Kind::Flush, _) => drop(bucket.flush(engine, Expiry::PAST)),
        (Kind::FlushAt, _) => drop(bucket.flush(engine, record.attributes.expiry)),
        (Kind::DropBucket, _) => {
            let _ = bucket.close(engine);
            bucket.free_partitions();
        }
        (Kind::CreateIndex | Kind::DropIndex, _) => bucket.indexes.replay(record),
        (Kind::CreateBucket, _) => bucket.name = String::from_utf8_lossy(record.value).into(),
    }
}

fn leaves_an_item(record: &Record, now: u32) -> bool {
    record.kind == Kind::Put && !record.attributes.expiry.has_passed(now)
}

/// The memory that the log's items would take, found without holding them.
pub fn measure(disk: &dyn Disk, now: u32) -> Result<usize, OpenError> {
    let hasher = RandomState::new();
    let mut partitions = HashMap::<(u32, usize), HashMap<u64, u32>>::new();
    log::survey(disk, |records, _| {
        for record in records {
            let Some(key) = Key::new(record.key) else {
                if matches!(record.kind, Kind::Flush | Kind::DropBucket) {
                    partitions.retain(|(keyspace, _), _| *keyspace != record.keyspace);
                }
                continue;
            };
            let sizes = partitions
                .entry((record.keyspace, key.partition()))
                .or_default();
            if leaves_an_item(&record, now) {
                let size = Partition::footprint_of(key, record.value, record.attributes.flags);
                sizes.insert(hasher.hash_one(record.key), size as u32);
            } else {
                sizes.remove(&hasher.hash_one(record.key));
            }
        }
    })?;
    let footprint = |sizes: &HashMap<u64, u32>| {
        let items: usize = sizes.values().map(|&size| size as usize).sum();
        items + Partition::table_footprint_for(sizes.len())
    };
    Ok(partitions.values().map(footprint).sum())
}
