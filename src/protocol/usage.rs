//! What the buckets and the disk hold, as `stats`, the metrics and the HTTP routes report it.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use crate::cluster::{Database, by_bucket};
use crate::engine::Usage;
use crate::model::{KeyspacePath, Retention, bucket_of, is_named_collection};

#[derive(Clone, Serialize, Deserialize)]
pub struct BucketUsage {
    pub name: String,
    pub items: u64,
    pub items_in_memory: u64,
    /// The length of the keys and values, which is what the quota limits.
    pub data_bytes: u64,
    pub quota_bytes: Option<u64>,
    pub retention_seconds: Option<NonZeroU32>,
    /// The Unix time before which it has no events, once a retention has removed any hour.
    pub retention_horizon: Option<NonZeroU32>,
    pub max_ttl_seconds: Option<NonZeroU32>,
    pub memory_bytes: u64,
    /// The size of its cold files. The log is shared, and counts for no bucket.
    pub disk_bytes: u64,
}

impl BucketUsage {
    pub fn new(name: String, usage: Usage) -> BucketUsage {
        BucketUsage {
            name,
            items: usage.items as u64,
            items_in_memory: usage.items_in_memory as u64,
            data_bytes: usage.data_bytes as u64,
            quota_bytes: usage.quota,
            retention_seconds: usage.retention.period,
            retention_horizon: NonZeroU32::new(usage.retention.horizon),
            max_ttl_seconds: usage.max_ttl,
            memory_bytes: usage.memory() as u64,
            disk_bytes: usage.cold_bytes,
        }
    }

    pub fn retention(&self) -> Retention {
        Retention {
            period: self.retention_seconds,
            horizon: self.retention_horizon.map_or(0, NonZeroU32::get),
        }
    }

    /// Each under its whole path. The quota and the retention are its bucket's.
    pub fn of_collections(keyspaces: Vec<(String, Usage)>) -> Vec<BucketUsage> {
        let describe = |(name, usage): (String, _)| {
            BucketUsage::new(KeyspacePath::of_keyspace(&name).to_string(), usage)
        };
        keyspaces.into_iter().map(describe).collect()
    }

    /// Each bucket's in alphabetical order, and their sum.
    pub fn survey(buckets: Vec<(String, Usage)>) -> (Vec<BucketUsage>, Usage) {
        let sum = buckets.iter().map(|(_, usage)| *usage).sum();
        let describe = |(name, usage)| BucketUsage::new(name, usage);
        (buckets.into_iter().map(describe).collect(), sum)
    }
}

/// What this node holds, from one look at it.
pub struct UsageHere {
    pub buckets: Vec<BucketUsage>,
    /// Of the buckets that have more than their default collection.
    pub collections: Vec<BucketUsage>,
    pub total: Usage,
}

impl UsageHere {
    pub fn new(database: &Database) -> UsageHere {
        let mut keyspaces = database.usage_here();
        let (buckets, total) =
            BucketUsage::survey(by_bucket(keyspaces.clone(), &database.manifests()));
        let named = keyspaces
            .iter()
            .filter(|(name, _)| is_named_collection(name));
        let divided = BTreeSet::from_iter(named.map(|(name, _)| bucket_of(name).to_owned()));
        keyspaces.retain(|(name, _)| divided.contains(bucket_of(name)));
        UsageHere {
            buckets,
            collections: BucketUsage::of_collections(keyspaces),
            total,
        }
    }
}

#[derive(Serialize)]
pub struct DiskUsage {
    /// The log, the cold files and the journal together.
    pub used_bytes: u64,
    pub reserved_bytes: u64,
    pub segments: u64,
    pub log_bytes: u64,
    /// Only a node of a cluster has a journal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub journal_bytes: Option<u64>,
    pub cold_bytes: u64,
    /// The length of the keys and values in the cold files.
    pub cold_data_bytes: u64,
    /// That length over the files' size, or 0 while there are none.
    pub compression_ratio: f64,
    pub cold_cache_bytes: u64,
    pub cold_written_bytes: u64,
    pub checkpoints: u64,
    pub checkpoint_lag_seconds: u32,
    pub checkpoint_lag_bytes: u64,
    pub write_waits: u64,
}

impl DiskUsage {
    /// `usage` is that of all buckets. `None` if there is no disk.
    pub fn new(database: &Database, usage: &Usage) -> Option<DiskUsage> {
        let Database {
            engine, cluster, ..
        } = database;
        let journal_bytes = cluster.as_ref().map(|it| it.journal().disk_bytes());
        let (space, cold) = (engine.log()?.space(), engine.cold_status()?);
        Some(DiskUsage {
            used_bytes: space.used() + usage.cold_bytes + journal_bytes.unwrap_or(0),
            journal_bytes,
            reserved_bytes: space.room,
            segments: space.segments,
            log_bytes: space.used(),
            cold_bytes: usage.cold_bytes,
            cold_data_bytes: usage.cold_data_bytes,
            compression_ratio: match usage.cold_bytes {
                0 => 0.0,
                size => usage.cold_data_bytes as f64 / size as f64,
            },
            cold_cache_bytes: cold.cache_bytes,
            cold_written_bytes: cold.bytes_written,
            checkpoints: cold.checkpoints,
            checkpoint_lag_seconds: cold.lag_seconds,
            checkpoint_lag_bytes: cold.lag_bytes,
            write_waits: cold.write_waits,
        })
    }
}
