//! The list of keyspaces: each bucket's default collection, and its others.

use std::sync::Arc;

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::bucket::Bucket;
use crate::model::{
    CollectionId, DEFAULT_BUCKET, DEFAULT_COLLECTION_ID, MAX_BUCKETS, Manifests, Refusal, bucket_of,
};
use crate::storage::log::Lsn;

pub struct Catalog(RwLock<Buckets>);

pub struct Buckets {
    /// In order of keyspace, so `default` is first. Replaced whole, so it is cheap to hand out.
    list: Arc<[Arc<Bucket>]>,
    /// The highest that has ever been given out.
    pub last_keyspace: u32,
    pub last_change: Lsn,
    manifests: Arc<Manifests>,
}

impl Default for Catalog {
    fn default() -> Catalog {
        Catalog(RwLock::new(Buckets {
            list: Arc::new([Arc::new(Bucket::new(0, DEFAULT_BUCKET))]),
            last_keyspace: 0,
            last_change: 0,
            manifests: Arc::default(),
        }))
    }
}

impl Catalog {
    pub fn read(&self) -> RwLockReadGuard<'_, Buckets> {
        self.0.read()
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, Buckets> {
        self.0.write()
    }

    pub fn all(&self) -> Arc<[Arc<Bucket>]> {
        self.read().list.clone()
    }

    /// Each bucket's name and description, in alphabetical order.
    pub fn by_name<T>(&self, describe: impl Fn(&Bucket) -> T) -> Vec<(String, T)> {
        let describe = |bucket: &Arc<Bucket>| (bucket.name().to_string(), describe(bucket));
        let mut buckets: Vec<_> = self
            .all()
            .iter()
            .filter(|it| it.is_listed())
            .map(describe)
            .collect();
        buckets.sort_by(|a, b| a.0.cmp(&b.0));
        buckets
    }
}

impl Buckets {
    pub fn list(&self) -> &[Arc<Bucket>] {
        &self.list
    }

    /// Of those that clients can name.
    pub fn named(&self, name: &[u8]) -> Option<Arc<Bucket>> {
        self.any_named(name).filter(|bucket| bucket.is_listed())
    }

    pub fn any_named(&self, name: &[u8]) -> Option<Arc<Bucket>> {
        let mut buckets = self.list.iter();
        buckets
            .find(|bucket| bucket.name().as_bytes() == name)
            .cloned()
    }

    /// The default collection is first.
    pub fn keyspaces_of(&self, bucket: &str) -> Result<Vec<Arc<Bucket>>, Refusal> {
        let is_inside = |it: &&Arc<Bucket>| it.is_listed() && bucket_of(&it.name()) == bucket;
        let found = Vec::from_iter(self.list.iter().filter(is_inside).cloned());
        (Some(found).filter(|it| !it.is_empty())).ok_or(Refusal::NoSuchBucket)
    }

    pub fn collection(&self, bucket: &str, id: CollectionId) -> Result<Arc<Bucket>, Refusal> {
        if id == DEFAULT_COLLECTION_ID {
            return self.named(bucket.as_bytes()).ok_or(Refusal::NoSuchBucket);
        }
        let found = self.list.iter().find(|it| it.collection_id() == id);
        let found = found.filter(|it| bucket_of(&it.name()) == bucket);
        found.cloned().ok_or(Refusal::NoSuchCollection)
    }

    pub fn is_full(&self) -> bool {
        self.list.iter().filter(|it| it.is_listed()).count() >= MAX_BUCKETS
    }

    pub fn manifests(&self) -> Arc<Manifests> {
        self.manifests.clone()
    }

    /// Also tells each keyspace what they say of it. A cluster's copies are told by their groups.
    pub fn set_manifests(&mut self, manifests: Arc<Manifests>) {
        for keyspace in self.list.iter().filter(|it| !it.is_copy()) {
            let name = keyspace.name();
            keyspace.set_collection_id(manifests.collection(&name).unwrap_or_default().id);
            keyspace.set_max_ttl(manifests.max_ttl(&name));
        }
        self.manifests = manifests;
    }

    /// Views and buckets share their names.
    pub fn has_view(&self, name: &str) -> bool {
        (self.list.iter()).any(|bucket| bucket.views.has_name(name))
    }

    pub fn with_keyspace(&self, keyspace: u32) -> Option<Arc<Bucket>> {
        let index = self
            .list
            .binary_search_by_key(&keyspace, |bucket| bucket.keyspace);
        index.ok().map(|index| self.list[index].clone())
    }

    pub fn add(&mut self, bucket: Arc<Bucket>) {
        self.last_keyspace = self.last_keyspace.max(bucket.keyspace);
        let mut list = self.list.to_vec();
        list.insert(
            list.partition_point(|b| b.keyspace < bucket.keyspace),
            bucket,
        );
        self.list = list.into();
    }

    pub fn remove(&mut self, keyspace: u32) {
        let others = self
            .list
            .iter()
            .filter(|bucket| bucket.keyspace != keyspace);
        self.list = others.cloned().collect();
    }
}
