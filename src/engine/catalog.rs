//! The buckets: separate keyspaces that share one memory limit and one log.

use std::sync::Arc;

use parking_lot::RwLock;

use super::bucket::Bucket;
use super::{Engine, Handle, Usage};
use crate::model::{DEFAULT_BUCKET, MAX_BUCKETS, Refusal, check_bucket_name};
use crate::storage::log::{Kind, Lsn, Priority, RECORD_HEADER_LEN, Record};

pub struct Catalog(RwLock<Contents>);

struct Contents {
    /// In order of keyspace, so `default` is first. Replaced whole, so it is cheap to hand out.
    buckets: Arc<[Arc<Bucket>]>,
    /// A keyspace is not used again while the log may hold records of it.
    next_keyspace: u32,
    last_change: Lsn,
}

impl Catalog {
    pub fn new(buckets: impl IntoIterator<Item = Bucket>, next_keyspace: u32) -> Catalog {
        Catalog(RwLock::new(Contents {
            buckets: buckets.into_iter().map(Arc::new).collect(),
            next_keyspace,
            last_change: 0,
        }))
    }

    pub fn all(&self) -> Arc<[Arc<Bucket>]> {
        self.0.read().buckets.clone()
    }

    pub fn with_keyspace(&self, keyspace: u32) -> Option<Arc<Bucket>> {
        let buckets = &self.0.read().buckets;
        let index = buckets.binary_search_by_key(&keyspace, |bucket| bucket.keyspace);
        index.ok().map(|index| buckets[index].clone())
    }

    /// About how much [`Catalog::log_again`] writes.
    pub fn record_bytes(&self) -> u64 {
        let size = |bucket: &Arc<Bucket>| {
            let definitions = bucket
                .indexes
                .all()
                .into_iter()
                .map(|index| RECORD_HEADER_LEN + index.name.len() + 1 + index.definition.len());
            (creation(bucket).size() + definitions.sum::<usize>()) as u64
        };
        self.all().iter().map(size).sum()
    }

    /// Logs again all that is not an item, before an old segment is dropped.
    pub fn log_again(&self, engine: &Engine) {
        let contents = self.0.read();
        for bucket in contents.buckets.iter() {
            if bucket.name != DEFAULT_BUCKET {
                let _ = engine.append(&creation(bucket), Priority::Overdraft);
            }
            bucket.log_again(engine);
        }
    }
}

impl Contents {
    fn named(&self, name: &[u8]) -> Option<&Arc<Bucket>> {
        self.buckets
            .iter()
            .find(|bucket| bucket.name.as_bytes() == name)
    }
}

fn creation(bucket: &Bucket) -> Record<'_> {
    Record {
        value: bucket.name.as_bytes(),
        ..Record::about(bucket.keyspace, Kind::CreateBucket)
    }
}

impl Engine {
    /// In alphabetical order.
    pub fn bucket_names(&self) -> Vec<String> {
        self.map_buckets(|_| ())
            .into_iter()
            .map(|(name, ())| name)
            .collect()
    }

    /// In alphabetical order.
    pub fn usage_by_bucket(&self) -> Vec<(String, Usage)> {
        self.map_buckets(Bucket::usage)
    }

    fn map_buckets<T>(&self, describe: impl Fn(&Bucket) -> T) -> Vec<(String, T)> {
        let describe = |bucket: &Arc<Bucket>| (bucket.name.clone(), describe(bucket));
        let mut buckets: Vec<_> = self.catalog.all().iter().map(describe).collect();
        buckets.sort_by(|a, b| a.0.cmp(&b.0));
        buckets
    }
}

impl Handle {
    pub fn bucket_name(&self) -> &str {
        &self.bucket.name
    }

    /// Of the selected bucket.
    pub fn usage(&self) -> Usage {
        self.bucket.usage()
    }

    /// Fails if the selected bucket has been dropped.
    #[inline]
    pub fn check_bucket(&self) -> Result<(), Refusal> {
        match self.bucket.is_dropped() {
            true => Err(Refusal::NoSuchBucket),
            false => Ok(()),
        }
    }

    /// Moves to another bucket, or stays if there is none of that name.
    pub fn select(&mut self, name: &[u8]) -> Result<(), Refusal> {
        let contents = self.engine.catalog.0.read();
        self.depend_on(contents.last_change);
        let bucket = contents.named(name).cloned();
        drop(contents);
        self.enter(bucket.ok_or(Refusal::NoSuchBucket)?);
        Ok(())
    }

    pub(super) fn enter(&mut self, bucket: Arc<Bucket>) {
        bucket.catch_up(&self.engine, self.now);
        self.bucket = bucket;
    }

    pub fn create_bucket(&self, name: &str) -> Result<(), Refusal> {
        check_bucket_name(name)?;
        self.change_catalog(|contents| {
            if contents.named(name.as_bytes()).is_some() {
                return Err(Refusal::BucketExists);
            }
            if contents.buckets.len() >= MAX_BUCKETS {
                return Err(Refusal::TooManyBuckets);
            }
            let bucket = Arc::new(Bucket::new(contents.next_keyspace, name));
            let lsn = self.engine.append(&creation(&bucket), Priority::Write)?;
            contents.next_keyspace += 1;
            contents.buckets = contents.buckets.iter().cloned().chain([bucket]).collect();
            Ok(lsn)
        })
    }

    /// Clients that are in the bucket find it empty, and their writes are refused.
    pub fn drop_bucket(&self, name: &str) -> Result<(), Refusal> {
        if name == DEFAULT_BUCKET {
            return Err(Refusal::DefaultBucket);
        }
        if !self.engine.config.flush_enabled {
            return Err(Refusal::DropDisabled);
        }
        self.change_catalog(|contents| {
            let bucket = contents
                .named(name.as_bytes())
                .ok_or(Refusal::NoSuchBucket)?;
            let lsn = bucket.close(&self.engine)?;
            let others = contents.buckets.iter().filter(|other| other.name != name);
            contents.buckets = others.cloned().collect();
            Ok(lsn)
        })
    }

    fn change_catalog(
        &self,
        change: impl FnOnce(&mut Contents) -> Result<Lsn, Refusal>,
    ) -> Result<(), Refusal> {
        let mut contents = self.engine.catalog.0.write();
        let outcome = change(&mut contents).map(|lsn| contents.last_change = lsn);
        self.depend_on(contents.last_change);
        outcome.inspect_err(|&refusal| self.note_refusal(refusal))
    }
}
