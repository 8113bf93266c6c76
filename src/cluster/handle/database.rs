//! All the buckets that a node serves.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::cluster::member::Member;
use crate::engine::{Engine, EventCount, Usage};

#[derive(Clone)]
pub struct Database {
    pub engine: Arc<Engine>,
    /// With one, the engine holds this node's copies and no bucket of its own.
    pub cluster: Option<Arc<Member>>,
}

impl From<Arc<Engine>> for Database {
    fn from(engine: Arc<Engine>) -> Database {
        Database {
            engine,
            cluster: None,
        }
    }
}

impl Database {
    /// In alphabetical order.
    pub fn bucket_names(&self) -> Vec<String> {
        let Some(member) = &self.cluster else {
            return self.engine.bucket_names();
        };
        let mut names = Vec::from_iter(
            member
                .catalog()
                .schema
                .buckets
                .iter()
                .map(|it| it.name.clone()),
        );
        names.sort();
        names
    }

    /// What this node holds of each bucket, in alphabetical order. It asks no other node.
    pub fn usage_here(&self) -> Vec<(String, Usage)> {
        let Some(member) = &self.cluster else {
            return self.engine.usage_by_bucket();
        };
        let keyspaces = member
            .groups()
            .into_iter()
            .flat_map(|group| group.view.keyspaces());
        by_bucket(
            member,
            keyspaces.map(|(bucket, keyspace)| (bucket, keyspace.usage())),
        )
    }

    /// Since the start, of the buckets that exist. On a cluster, each event is counted by one node.
    pub fn events_counted_here(&self) -> Vec<EventCount> {
        let names = BTreeMap::from_iter(match &self.cluster {
            None => Vec::from_iter(self.bucket_names().into_iter().map(|it| (it.clone(), it))),
            Some(member) => (member.catalog().schema.buckets.iter())
                .map(|it| (it.id.to_string(), it.name.clone()))
                .collect(),
        });
        let named = |count: EventCount| {
            let bucket = names.get(&count.bucket)?.clone();
            Some(EventCount { bucket, ..count })
        };
        (self.engine.event_counts().into_iter().filter_map(named)).collect()
    }

    /// The sum of [`Database::usage_here`].
    pub fn total_here(&self) -> Usage {
        self.usage_here().into_iter().map(|(_, usage)| usage).sum()
    }

    /// Fails while some writes through this node are refused, and says why.
    pub fn check_writable(&self) -> Result<(), String> {
        match &self.cluster {
            // Its own full disk refuses nothing while the other copies have room.
            Some(member) => member.check_health(),
            None => self.engine.check_writable().map_err(|it| it.to_string()),
        }
    }

    /// Fails while writes are refused or some keys cannot be served, and says why.
    pub fn check_health(&self) -> Result<(), String> {
        self.cluster
            .as_deref()
            .map_or(Ok(()), Member::check_health)?;
        self.engine
            .check_health()
            .map_err(|refusal| refusal.to_string())
    }
}

/// Sums the parts of each bucket, in alphabetical order.
pub fn by_bucket(
    member: &Member,
    parts: impl IntoIterator<Item = (u64, Usage)>,
) -> Vec<(String, Usage)> {
    let mut sums = BTreeMap::<u64, Usage>::new();
    for (bucket, usage) in parts {
        let sum = sums.entry(bucket).or_default();
        *sum = [*sum, usage].into_iter().sum();
    }
    let mut buckets = Vec::from_iter(member.catalog().schema.buckets.iter().map(|bucket| {
        let sum = sums.get(&bucket.id).copied().unwrap_or_default();
        (
            bucket.name.clone(),
            Usage {
                quota: bucket.quota,
                retention: bucket.retention,
                ..sum
            },
        )
    }));
    buckets.sort_by(|a, b| a.0.cmp(&b.0));
    buckets
}
