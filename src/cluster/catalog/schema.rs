//! The buckets and their collections, with their quotas, retentions, flushes, indexes and views.

use std::num::NonZeroU32;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::BucketNews;
use crate::model::{
    DEFAULT_BUCKET, Expiry, MAX_BUCKETS, MAX_INDEXES, MAX_VIEWS, ManifestChange, Manifests,
    Refusal, Retention, Ttl, bucket_of, is_named_collection,
};

/// Never used for another bucket.
pub type BucketId = u64;

/// Stands for the keyspace in which each copy remembers the sources of events.
pub const SOURCES_ID: BucketId = BucketId::MAX - 1;

/// Each group keeps the version that it has applied, and moves to the next at one point in its log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schema {
    pub version: u64,
    /// One for each keyspace. Those of a bucket all have its quota and its retention's period.
    pub buckets: Vec<BucketSpec>,
    pub manifests: Arc<Manifests>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BucketSpec {
    pub id: BucketId,
    pub name: String,
    pub quota: Option<u64>,
    pub retention: Retention,
    /// The version that last emptied it.
    pub flushed_in: u64,
    /// The version that ordered a delayed flush, and when that is due.
    pub delayed_flush: Option<(u64, Expiry)>,
    pub indexes: Vec<IndexSpec>,
    pub views: Vec<ViewSpec>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ViewSpec {
    /// Never used for another of the bucket's.
    pub id: u64,
    pub name: String,
    pub definition: String,
    pub keeps_lapsed: bool,
    pub defined_in: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexSpec {
    pub name: String,
    pub definition: String,
    pub defined_in: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum SchemaChange {
    CreateBucket(String),
    DropBucket(String),
    SetQuota(String, Option<u64>),
    Flush(BucketId, Ttl),
    CreateIndex {
        bucket: BucketId,
        name: String,
        definition: String,
    },
    DropIndex(BucketId, String),
    SetRetention(String, Option<NonZeroU32>),
    /// Moves each retention's horizon on to where the time has taken it.
    PassTime,
    CreateView {
        bucket: BucketId,
        name: String,
        definition: String,
        keeps_lapsed: bool,
    },
    DropView(BucketId, u64),
    Manifest(ManifestChange),
    /// Empties all its collections.
    FlushBucket(String),
}

/// Whether a delayed flush has come between that version and time, and `now`.
pub fn came_between((ordered, due): (u64, Expiry), (version, time): (u64, u32), now: u32) -> bool {
    due.has_passed(now) && (ordered > version || !due.has_passed(time))
}

impl BucketSpec {
    fn new(name: String, version: u64) -> BucketSpec {
        BucketSpec {
            // A founder's own keyspaces have the numbers below.
            id: version + MAX_BUCKETS as u64,
            name,
            ..BucketSpec::default()
        }
    }

    fn flush(&mut self, version: u64, now: u32) {
        (self.flushed_in, self.delayed_flush) = (version, None);
        self.retention = self.retention.after_flush(now);
    }

    /// Whether a flush has come between that version and time, and `now`.
    pub fn was_flushed_since(&self, (version, time): (u64, u32), now: u32) -> bool {
        self.flushed_in > version
            || (self.delayed_flush).is_some_and(|it| came_between(it, (version, time), now))
    }

    /// Whether a delayed flush had come by that version and time, but has not by `now`.
    pub fn lacks_flush_of(&self, (version, time): (u64, u32), now: u32) -> bool {
        (self.delayed_flush).is_some_and(|(ordered, due)| {
            ordered <= version && due.has_passed(time) && !due.has_passed(now)
        })
    }
}

impl Schema {
    pub fn bucket(&self, id: BucketId) -> Option<&BucketSpec> {
        self.buckets.iter().find(|bucket| bucket.id == id)
    }

    pub fn named(&self, name: &[u8]) -> Option<&BucketSpec> {
        (self.buckets.iter()).find(|bucket| bucket.name.as_bytes() == name)
    }

    /// Those of the bucket that has this one, which is among them.
    pub fn siblings<'a>(&'a self, of: &'a BucketSpec) -> impl Iterator<Item = &'a BucketSpec> {
        (self.buckets.iter()).filter(|it| bucket_of(&it.name) == bucket_of(&of.name))
    }

    pub fn views(&self) -> impl Iterator<Item = (&BucketSpec, &ViewSpec)> {
        (self.buckets.iter()).flat_map(|bucket| bucket.views.iter().map(move |view| (bucket, view)))
    }

    /// Of the keyspaces that a copy has, once it has any.
    pub fn keyspace_ids(&self) -> impl Iterator<Item = BucketId> {
        let sources = (self.version > 0).then_some(SOURCES_ID);
        self.buckets.iter().map(|bucket| bucket.id).chain(sources)
    }

    /// Whether [`SchemaChange::PassTime`] would change anything.
    pub fn is_behind(&self, now: u32) -> bool {
        (self.buckets.iter()).any(|bucket| bucket.retention.as_of(now) != bucket.retention)
    }

    /// Logs what has happened to the buckets since `earlier`.
    pub fn announce_changes(&self, earlier: &Schema) {
        for old in earlier
            .buckets
            .iter()
            .filter(|it| self.bucket(it.id).is_none() && !is_named_collection(&it.name))
        {
            BucketNews::Dropped.announce(&old.name);
        }
        for new in &self.buckets {
            let Some(old) = earlier.bucket(new.id) else {
                if !is_named_collection(&new.name) {
                    BucketNews::Created.announce(&new.name);
                }
                continue;
            };
            if new.flushed_in != old.flushed_in {
                BucketNews::Flushed.announce(&new.name);
            }
            if let Some((_, due)) = new
                .delayed_flush
                .filter(|&it| Some(it) != old.delayed_flush)
            {
                BucketNews::FlushDue(due).announce(&new.name);
            }
        }
        if self.manifests != earlier.manifests {
            BucketNews::announce_manifests(&earlier.manifests, &self.manifests);
        }
    }

    /// `version` is the catalog's next, and above every id so far. A refusal changes nothing.
    pub(super) fn apply(
        &mut self,
        change: SchemaChange,
        version: u64,
        now: u32,
    ) -> Result<(), Refusal> {
        match change {
            SchemaChange::CreateBucket(name) if self.named(name.as_bytes()).is_some() => {
                return Err(Refusal::BucketExists);
            }
            SchemaChange::CreateBucket(name) | SchemaChange::CreateView { name, .. }
                if self.named(name.as_bytes()).is_some()
                    || self.views().any(|it| it.1.name == name) =>
            {
                return Err(Refusal::ViewExists);
            }
            SchemaChange::CreateBucket(_) if self.buckets.len() >= MAX_BUCKETS => {
                return Err(Refusal::TooManyBuckets);
            }
            SchemaChange::CreateBucket(name) => self.buckets.push(BucketSpec::new(name, version)),
            SchemaChange::DropBucket(name) if name == DEFAULT_BUCKET => {
                return Err(Refusal::DefaultBucket);
            }
            SchemaChange::DropBucket(name) => {
                self.find(|it| bucket_of(&it.name) == name)?;
                self.buckets.retain(|it| bucket_of(&it.name) != name);
                Arc::make_mut(&mut self.manifests).forget(&name);
            }
            SchemaChange::SetQuota(name, quota) => self.in_each(&name, |it| it.quota = quota)?,
            SchemaChange::SetRetention(name, period) => self.in_each(&name, |it| {
                it.retention = it.retention.with_period(period, now)
            })?,
            SchemaChange::FlushBucket(name) => self.in_each(&name, |it| it.flush(version, now))?,
            SchemaChange::Manifest(change) => self.change_manifest(change, version)?,
            SchemaChange::PassTime => {
                (self.buckets.iter_mut()).for_each(|it| it.retention = it.retention.as_of(now))
            }
            SchemaChange::Flush(id, delay) => {
                let bucket = self.find(|bucket| bucket.id == id)?;
                let due =
                    Some(delay.expiry(now)).filter(|due| delay != Ttl(0) && !due.has_passed(now));
                match due {
                    Some(due) => bucket.delayed_flush = Some((version, due)),
                    None => bucket.flush(version, now),
                }
            }
            SchemaChange::CreateIndex {
                bucket,
                name,
                definition,
            } => {
                let indexes = &mut self.find(|it| it.id == bucket)?.indexes;
                if indexes.iter().any(|index| index.name == name) {
                    return Err(Refusal::IndexExists);
                }
                if indexes.len() >= MAX_INDEXES {
                    return Err(Refusal::TooManyIndexes);
                }
                indexes.push(IndexSpec {
                    name,
                    definition,
                    defined_in: version,
                });
            }
            SchemaChange::DropIndex(bucket, name) => {
                let indexes = &mut self.find(|it| it.id == bucket)?.indexes;
                let place = indexes.iter().position(|index| index.name == name);
                indexes.remove(place.ok_or(Refusal::NoSuchIndex)?);
            }
            SchemaChange::CreateView {
                bucket,
                name,
                definition,
                keeps_lapsed,
            } => {
                let views = &mut self.find(|it| it.id == bucket)?.views;
                if views.len() >= MAX_VIEWS {
                    return Err(Refusal::TooManyViews);
                }
                views.push(ViewSpec {
                    id: version,
                    name,
                    definition,
                    keeps_lapsed,
                    defined_in: version,
                });
            }
            SchemaChange::DropView(bucket, id) => {
                let views = &mut self.find(|it| it.id == bucket)?.views;
                let place = views.iter().position(|view| view.id == id);
                views.remove(place.ok_or(Refusal::NoSuchView)?);
            }
        }
        self.version = version;
        Ok(())
    }

    fn change_manifest(&mut self, change: ManifestChange, version: u64) -> Result<(), Refusal> {
        let default = self.find(|it| it.name == change.path().bucket)?;
        let (quota, retention) = (default.quota, default.retention);
        let manifests = self.manifests.after(&change)?;
        if let ManifestChange::CreateCollection(name, _) = change {
            if self.buckets.len() >= MAX_BUCKETS {
                return Err(Refusal::TooManyCollections);
            }
            self.buckets.push(BucketSpec {
                quota,
                retention,
                ..BucketSpec::new(name, version)
            });
        }
        (self.buckets).retain(|it| manifests.collection(&it.name).is_ok());
        self.manifests = manifests.into();
        Ok(())
    }

    /// Changes each of the bucket's collections.
    fn in_each(&mut self, bucket: &str, change: impl Fn(&mut BucketSpec)) -> Result<(), Refusal> {
        let is_inside = |it: &BucketSpec| bucket_of(&it.name) == bucket;
        self.find(is_inside)?;
        (self.buckets.iter_mut().filter(|it| is_inside(it))).for_each(change);
        Ok(())
    }

    fn find(&mut self, is_it: impl Fn(&BucketSpec) -> bool) -> Result<&mut BucketSpec, Refusal> {
        let found = self.buckets.iter_mut().find(|bucket| is_it(bucket));
        found.ok_or(Refusal::NoSuchBucket)
    }
}
