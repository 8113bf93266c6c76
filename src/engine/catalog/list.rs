//! The list of buckets.

use std::sync::Arc;

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::bucket::Bucket;
use crate::model::DEFAULT_BUCKET;
use crate::storage::log::Lsn;

pub struct Catalog(RwLock<Buckets>);

pub struct Buckets {
    /// In order of keyspace, so `default` is first. Replaced whole, so it is cheap to hand out.
    list: Arc<[Arc<Bucket>]>,
    /// The highest that has ever been given out.
    pub last_keyspace: u32,
    pub last_change: Lsn,
}

impl Default for Catalog {
    fn default() -> Catalog {
        Catalog(RwLock::new(Buckets {
            list: Arc::new([Arc::new(Bucket::new(0, DEFAULT_BUCKET))]),
            last_keyspace: 0,
            last_change: 0,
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
