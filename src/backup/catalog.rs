//! A dump's buckets, scopes and collections, with their settings, indexes and views, checked and
//! gathered by keyspace.

use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU32, NonZeroU64};

use super::error::Error;
use crate::model::{
    KeyspacePath, MAX_BUCKETS, MAX_INDEXES, MAX_SCOPES, MAX_VIEWS, MaxTtl, Refusal,
    check_bucket_name,
};
use crate::protocol::catalog::{
    BucketEntry, CatalogEntry, CollectionEntry, IndexEntry, ScopeEntry,
};
use crate::query::{IndexDefinition, ViewDefinition};

#[derive(Default)]
pub struct Catalog {
    indexes_by_bucket: BTreeMap<String, Vec<IndexDefinition>>,
    settings: BTreeMap<String, BucketEntry>,
    scopes: BTreeSet<String>,
    collection_ttls: BTreeMap<String, MaxTtl>,
    views: Vec<(String, ViewDefinition)>,
}

impl Catalog {
    /// Of what a server has listed.
    pub(super) fn of(entries: impl IntoIterator<Item = CatalogEntry>) -> Result<Catalog, Error> {
        let mut catalog = Catalog::default();
        entries
            .into_iter()
            .try_for_each(|entry| catalog.add(entry))
            .map_err(Error::Catalog)?;
        Ok(catalog)
    }

    /// A bucket must be added before what it holds. An error gives the cause in words.
    pub(super) fn add(&mut self, entry: CatalogEntry) -> Result<(), String> {
        match entry {
            CatalogEntry::Bucket(entry) => {
                let name = entry.name.clone();
                check_bucket_name(&name).map_err(|refusal| refusal.to_string())?;
                self.settings.insert(name.clone(), entry);
                self.indexes_by_bucket.entry(name).or_default();
                if self.indexes_by_bucket.len() > MAX_BUCKETS {
                    return Err(Refusal::TooManyBuckets.to_string());
                }
            }
            CatalogEntry::Scope(ScopeEntry { path }) => {
                let checked = KeyspacePath::parse(&path).and_then(KeyspacePath::check_is_scope);
                checked.map_err(|refusal| refusal.to_string())?;
                self.scopes.insert(path);
            }
            CatalogEntry::Collection(CollectionEntry { path, max_ttl }) => {
                let checked =
                    KeyspacePath::parse(&path).and_then(KeyspacePath::check_is_collection);
                checked.map_err(|refusal| refusal.to_string())?;
                let name = KeyspacePath::split(&path).keyspace_name();
                self.collection_ttls.insert(name.clone(), max_ttl);
                self.indexes_by_bucket.entry(name).or_default();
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
            CatalogEntry::View(IndexEntry { bucket, definition }) => {
                if self.views(self.bucket(&bucket)?).count() == MAX_VIEWS {
                    return Err(Refusal::TooManyViews.to_string());
                }
                self.views.push((
                    bucket,
                    ViewDefinition::parse(&definition).map_err(|error| error.message)?,
                ));
            }
        }
        match self.indexes_by_bucket.len() > MAX_BUCKETS || self.scopes.len() > MAX_SCOPES {
            true => Err(Refusal::TooManyCollections.to_string()),
            false => Ok(()),
        }
    }

    pub(super) fn scopes(&self) -> impl Iterator<Item = &str> {
        self.scopes.iter().map(String::as_str)
    }

    pub fn has_flushing_off(&self, bucket: &str) -> bool {
        self.settings.get(bucket).is_some_and(|it| it.flushing_off)
    }

    pub(super) fn bucket_ttl(&self, bucket: &str) -> Option<NonZeroU32> {
        self.settings.get(bucket)?.max_ttl
    }

    pub(super) fn collection_ttl(&self, keyspace: &str) -> MaxTtl {
        (self.collection_ttls.get(keyspace).copied()).unwrap_or_default()
    }

    /// The keyspaces' names, in alphabetical order.
    pub fn buckets(&self) -> impl Iterator<Item = &str> {
        self.indexes_by_bucket.keys().map(String::as_str)
    }

    /// The catalog's own copy of a bucket's name.
    pub(super) fn bucket(&self, name: &str) -> Result<&str, String> {
        let found = self.indexes_by_bucket.get_key_value(name);
        Ok(found.ok_or_else(|| unlisted(name))?.0)
    }

    pub(super) fn quota(&self, bucket: &str) -> Option<NonZeroU64> {
        self.settings.get(bucket)?.quota
    }

    pub fn retention(&self, bucket: &str) -> Option<NonZeroU32> {
        self.settings.get(bucket)?.retention
    }

    pub(super) fn views<'a>(&'a self, bucket: &'a str) -> impl Iterator<Item = &'a ViewDefinition> {
        self.views
            .iter()
            .filter(move |view| view.0 == bucket)
            .map(|view| &view.1)
    }

    pub(super) fn check_view(&self, bucket: &str, name: &str) -> Result<(), String> {
        let is_listed = self.views(bucket).any(|view| view.name() == name);
        is_listed
            .then_some(())
            .ok_or_else(|| format!("the view {name:?} is not listed before this line"))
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
