//! The buckets, with their quotas, flushes and indexes.

use serde::{Deserialize, Serialize};

use crate::model::{DEFAULT_BUCKET, Expiry, MAX_BUCKETS, MAX_INDEXES, Refusal, Ttl};

/// Never used for another bucket.
pub type BucketId = u64;

/// Each group keeps the version that it has applied, and moves to the next at one point in its log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schema {
    pub version: u64,
    pub buckets: Vec<BucketSpec>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BucketSpec {
    pub id: BucketId,
    pub name: String,
    pub quota: Option<u64>,
    /// The version that last emptied it.
    pub flushed_in: u64,
    /// The version that ordered a delayed flush, and when that is due.
    pub delayed_flush: Option<(u64, Expiry)>,
    pub indexes: Vec<IndexSpec>,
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
}

impl Schema {
    pub fn bucket(&self, id: BucketId) -> Option<&BucketSpec> {
        self.buckets.iter().find(|bucket| bucket.id == id)
    }

    pub fn named(&self, name: &[u8]) -> Option<&BucketSpec> {
        (self.buckets.iter()).find(|bucket| bucket.name.as_bytes() == name)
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
            SchemaChange::CreateBucket(_) if self.buckets.len() >= MAX_BUCKETS => {
                return Err(Refusal::TooManyBuckets);
            }
            SchemaChange::CreateBucket(name) => self.buckets.push(BucketSpec {
                // A founder's own buckets have the numbers below.
                id: version + MAX_BUCKETS as u64,
                name,
                ..BucketSpec::default()
            }),
            SchemaChange::DropBucket(name) if name == DEFAULT_BUCKET => {
                return Err(Refusal::DefaultBucket);
            }
            SchemaChange::DropBucket(name) => {
                let id = self.find(|bucket| bucket.name == name)?.id;
                self.buckets.retain(|bucket| bucket.id != id);
            }
            SchemaChange::SetQuota(name, quota) => self.find(|it| it.name == name)?.quota = quota,
            SchemaChange::Flush(id, delay) => {
                let bucket = self.find(|bucket| bucket.id == id)?;
                let due =
                    Some(delay.expiry(now)).filter(|due| delay != Ttl(0) && !due.has_passed(now));
                bucket.delayed_flush = due.map(|due| (version, due));
                if due.is_none() {
                    bucket.flushed_in = version;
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
        }
        self.version = version;
        Ok(())
    }

    fn find(&mut self, is_it: impl Fn(&BucketSpec) -> bool) -> Result<&mut BucketSpec, Refusal> {
        let found = self.buckets.iter_mut().find(|bucket| is_it(bucket));
        found.ok_or(Refusal::NoSuchBucket)
    }
}
