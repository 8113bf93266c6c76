//! What a server holds besides items, as the `catalog` command lists it and a dump stores it.
//!
//! A new kind of thing is a new variant, and a new setting is a field that is left out while it
//! is unset. An older release then reads all that does not use them, and refuses the rest by name.

use std::fmt;
use std::num::{NonZeroU32, NonZeroU64};

use serde::{Deserialize, Serialize};

use crate::cluster::{Handle, ViewInfo};
use crate::model::{KeyspacePath, MaxTtl, is_named_collection};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "catalog", rename_all = "snake_case", expecting = "an object")]
pub enum CatalogEntry {
    Bucket(BucketEntry),
    Scope(ScopeEntry),
    Collection(CollectionEntry),
    Index(IndexEntry),
    View(IndexEntry),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BucketEntry {
    pub name: String,
    /// In bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quota: Option<NonZeroU64>,
    /// In seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retention: Option<NonZeroU32>,
    /// In seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_ttl: Option<NonZeroU32>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub flushing_off: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScopeEntry {
    pub path: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CollectionEntry {
    pub path: String,
    #[serde(default, skip_serializing_if = "MaxTtl::is_of_bucket")]
    pub max_ttl: MaxTtl,
}

impl CatalogEntry {
    /// A bucket with no settings.
    pub fn plain_bucket(name: String) -> CatalogEntry {
        CatalogEntry::Bucket(BucketEntry {
            name,
            quota: None,
            retention: None,
            max_ttl: None,
            flushing_off: false,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IndexEntry {
    /// A bucket's name, or a collection's path.
    pub bucket: String,
    /// The statement that made the index or the view.
    pub definition: String,
}

/// One line of JSON.
impl fmt::Display for CatalogEntry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

/// The bucket comes first, or the collection if it is a named one. An index that is still being built
/// may yet fail, so it is left out.
pub(super) fn of_selected_bucket(handle: &Handle) -> Vec<CatalogEntry> {
    let (name, all) = (handle.bucket_name().to_owned(), handle.known_manifests());
    let (is_named, mut entries) = (is_named_collection(&name), Vec::new());
    if !is_named {
        entries.push(CatalogEntry::Bucket(BucketEntry {
            name: name.clone(),
            quota: handle.quota().and_then(NonZeroU64::new),
            retention: handle.retention().period,
            max_ttl: all.of(&name).max_ttl,
            flushing_off: !all.of(&name).allows_flush,
        }));
    }
    let max_ttl = all.collection(&name).unwrap_or_default().max_ttl;
    if is_named || !max_ttl.is_of_bucket() {
        let path = KeyspacePath::of_keyspace(&name).to_string();
        entries.push(CatalogEntry::Collection(CollectionEntry { path, max_ttl }));
    }
    let indexes = handle.indexes();
    let built = (indexes.iter().filter(|it| it.is_ready)).map(|it| (&*it.name, &*it.definition));
    // One that has just been built is both, and is listed once.
    let mut by_name = Vec::from_iter(built);
    for deferred in all.deferred_indexes(&name) {
        if by_name.iter().all(|(other, _)| *other != deferred.0) {
            by_name.push(deferred);
        }
    }
    for (_, definition) in by_name {
        entries.push(CatalogEntry::Index(IndexEntry {
            bucket: name.clone(),
            definition: definition.to_owned(),
        }));
    }
    // One that is being built again after a failover has kept rows all the same.
    for ViewInfo {
        bucket, definition, ..
    } in handle.views()
    {
        entries.push(CatalogEntry::View(IndexEntry { bucket, definition }));
    }
    entries
}
