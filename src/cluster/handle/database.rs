//! All the buckets that a node serves.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::cluster::member::Member;
use crate::engine::{Engine, EventCount, Usage};
use crate::model::access::{Actor, Right};
use crate::model::{KeyspacePath, Manifests, bucket_of, is_named_collection};

#[derive(Clone)]
pub struct Database {
    pub engine: Arc<Engine>,
    /// With one, the engine holds this node's copies and no bucket of its own.
    pub cluster: Option<Arc<Member>>,
    /// Its lists leave out what this one may not know of.
    pub actor: Actor,
}

impl From<Arc<Engine>> for Database {
    fn from(engine: Arc<Engine>) -> Database {
        Database::new(engine, None)
    }
}

impl Database {
    /// For the server's own work.
    pub fn new(engine: Arc<Engine>, cluster: Option<Arc<Member>>) -> Database {
        Database {
            engine,
            cluster,
            actor: Actor::SERVER,
        }
    }

    /// In alphabetical order.
    pub fn bucket_names(&self) -> Vec<String> {
        let mut names = self.keyspace_names();
        names.retain(|name| !is_named_collection(name));
        names
    }

    pub fn manifests(&self) -> Arc<Manifests> {
        manifests_of(&self.engine, self.cluster.as_deref())
    }

    /// Those of the buckets and of their named collections, in alphabetical order.
    pub fn keyspace_names(&self) -> Vec<String> {
        let mut names = self.all_keyspace_names();
        names.retain(|name| self.actor.has_in(Right::List, name));
        names
    }

    fn all_keyspace_names(&self) -> Vec<String> {
        let Some(member) = &self.cluster else {
            return self.engine.keyspace_names();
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

    /// What this node holds of each keyspace, in alphabetical order. It asks no other node.
    pub fn usage_here(&self) -> Vec<(String, Usage)> {
        listed_for(&self.actor, self.all_usage_here())
    }

    fn all_usage_here(&self) -> Vec<(String, Usage)> {
        let Some(member) = &self.cluster else {
            return self.engine.usage_by_keyspace();
        };
        let keyspaces = member
            .groups()
            .into_iter()
            .flat_map(|group| group.published.keyspaces());
        by_keyspace(
            member,
            keyspaces.map(|(bucket, keyspace)| (bucket, keyspace.usage())),
        )
    }

    /// Since the start, of the buckets that exist. On a cluster, each event is counted by one node.
    pub fn events_counted_here(&self) -> Vec<EventCount> {
        let names = BTreeMap::from_iter(match &self.cluster {
            None => Vec::from_iter(self.keyspace_names().into_iter().map(|it| (it.clone(), it))),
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

/// A role in one collection shows its bucket's settings, but not what the default collection holds.
pub fn listed_for(actor: &Actor, mut usage: Vec<(String, Usage)>) -> Vec<(String, Usage)> {
    usage.retain(|(name, _)| actor.has_in(Right::List, name));
    for (name, usage) in &mut usage {
        if !actor.knows_of(KeyspacePath::of_keyspace(name)) {
            *usage = Usage {
                quota: usage.quota,
                retention: usage.retention,
                ..Usage::default()
            };
        }
    }
    usage
}

pub fn manifests_of(engine: &Engine, member: Option<&Member>) -> Arc<Manifests> {
    member.map_or_else(
        || engine.manifests(),
        |it| it.catalog().schema.manifests.clone(),
    )
}

/// Adds each bucket's named collections to its default one. `keyspaces` are in alphabetical order.
pub fn by_bucket(keyspaces: Vec<(String, Usage)>, manifests: &Manifests) -> Vec<(String, Usage)> {
    let mut sums = BTreeMap::<String, Usage>::new();
    for (name, usage) in keyspaces {
        let bucket = bucket_of(&name);
        let sum = sums.get(bucket).map_or(usage, |&first| Usage {
            quota: first.quota,
            retention: first.retention,
            ..[first, usage].into_iter().sum()
        });
        let max_ttl = manifests.of(bucket).max_ttl;
        sums.insert(bucket.to_owned(), Usage { max_ttl, ..sum });
    }
    sums.into_iter().collect()
}

/// Sums the parts of each keyspace, in alphabetical order.
pub fn by_keyspace(
    member: &Member,
    parts: impl IntoIterator<Item = (u64, Usage)>,
) -> Vec<(String, Usage)> {
    let mut sums = BTreeMap::<u64, Usage>::new();
    for (bucket, usage) in parts {
        let sum = sums.entry(bucket).or_default();
        *sum = [*sum, usage].into_iter().sum();
    }
    let schema = &member.catalog().schema;
    let mut buckets = Vec::from_iter(schema.buckets.iter().map(|bucket| {
        let sum = sums.get(&bucket.id).copied().unwrap_or_default();
        (
            bucket.name.clone(),
            Usage {
                quota: bucket.quota,
                retention: bucket.retention,
                max_ttl: schema.manifests.max_ttl(&bucket.name),
                ..sum
            },
        )
    }));
    buckets.sort_by(|a, b| a.0.cmp(&b.0));
    buckets
}
