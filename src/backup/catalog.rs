//! A dump's buckets, quotas and indexes, checked and gathered by bucket.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use crate::model::{MAX_BUCKETS, MAX_INDEXES, Refusal, check_bucket_name};
use crate::protocol::catalog::{BucketEntry, CatalogEntry, IndexEntry};
use crate::query::IndexDefinition;

#[derive(Default)]
pub struct Catalog {
    indexes_by_bucket: BTreeMap<String, Vec<IndexDefinition>>,
    quotas: BTreeMap<String, NonZeroU64>,
}

impl Catalog {
    /// A bucket must be added before what it holds. An error gives the cause in words.
    pub(super) fn add(&mut self, entry: CatalogEntry) -> Result<(), String> {
        match entry {
            CatalogEntry::Bucket(BucketEntry { name, quota }) => {
                check_bucket_name(&name).map_err(|refusal| refusal.to_string())?;
                self.quotas.extend(quota.map(|bytes| (name.clone(), bytes)));
                self.indexes_by_bucket.entry(name).or_default();
                if self.indexes_by_bucket.len() > MAX_BUCKETS {
                    return Err(Refusal::TooManyBuckets.to_string());
                }
            }
            CatalogEntry::Index(IndexEntry { bucket, definition }) => {
                let indexes = self.indexes_by_bucket.get_mut(&bucket);
                let indexes = indexes.ok_or_else(|| unlisted(&bucket))?;
                if indexes.len() == MAX_INDEXES {
                    return Err(format!("a bucket has at most {MAX_INDEXES} indexes"));
                }
                // Parsing makes sure that a restore never runs any other kind of statement.
                indexes.push(IndexDefinition::parse(&definition).map_err(|error| error.message)?);
            }
        }
        Ok(())
    }

    /// The buckets' names, in alphabetical order.
    pub fn buckets(&self) -> impl Iterator<Item = &str> {
        self.indexes_by_bucket.keys().map(String::as_str)
    }

    /// The catalog's own copy of a bucket's name.
    pub(super) fn bucket(&self, name: &str) -> Result<&str, String> {
        let found = self.indexes_by_bucket.get_key_value(name);
        Ok(found.ok_or_else(|| unlisted(name))?.0)
    }

    pub(super) fn quota(&self, bucket: &str) -> Option<NonZeroU64> {
        self.quotas.get(bucket).copied()
    }

    pub(super) fn indexes(&self, bucket: &str) -> &[IndexDefinition] {
        self.indexes_by_bucket
            .get(bucket)
            .map_or(&[], |found| found)
    }
}

fn unlisted(bucket: &str) -> String {
    format!("the bucket {bucket:?} is not listed before this line")
}
