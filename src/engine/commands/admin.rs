//! Commands that change the catalog: making and dropping buckets and indexes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::handle::Handle;
use super::scan::Cursor;
use crate::engine::commit::KeyspaceWriter;
use crate::engine::derived::{Extractor, Index};
use crate::model::{
    Attempt, DEFAULT_BUCKET, Key, MAX_BUCKETS, MAX_INDEXES, Refusal, Stamp, check_bucket_name,
};

/// Indexes are those of the handle's bucket.
pub struct Admin<'a>(pub &'a mut Handle);

impl Admin<'_> {
    pub fn create_bucket(&mut self, name: &str) -> Attempt<()> {
        check_bucket_name(name)?;
        let Handle { engine, caller, .. } = &mut *self.0;
        let mut buckets = engine.catalog.write();
        caller.barrier.depend_on(buckets.last_change);
        if buckets.named(name.as_bytes()).is_some() {
            return Err(Refusal::BucketExists.into());
        }
        if buckets.list().len() >= MAX_BUCKETS {
            return Err(Refusal::TooManyBuckets.into());
        }
        let keyspace = buckets.last_keyspace + 1;
        KeyspaceWriter { engine, caller }.define(&mut buckets, keyspace, name)
    }

    /// Clients that are in the bucket find it empty, and their writes are refused.
    pub fn drop_bucket(&mut self, name: &str) -> Attempt<()> {
        let Handle { engine, caller, .. } = &mut *self.0;
        if name == DEFAULT_BUCKET {
            return Err(Refusal::DefaultBucket.into());
        }
        if !engine.config.flush_enabled {
            return Err(Refusal::DropDisabled.into());
        }
        let mut buckets = engine.catalog.write();
        caller.barrier.depend_on(buckets.last_change);
        let bucket = buckets
            .named(name.as_bytes())
            .ok_or(Refusal::NoSuchBucket)?;
        KeyspaceWriter { engine, caller }.drop_bucket(&mut buckets, &bucket)
    }

    /// Builds an index beside other clients' writes. It is logged once it is whole, so a failure
    /// or a crash leaves nothing behind. Not for a network thread.
    pub fn create_index<E: From<Refusal>>(
        &mut self,
        (name, definition): (&str, &str),
        extractor: Box<dyn Extractor>,
        may_go_on: impl FnMut() -> Result<(), E>,
    ) -> Result<(), E> {
        let bucket = self.0.bucket.clone();
        let index = bucket.indexes.change(|list| {
            if list.iter().any(|index| index.name == name) {
                return Err(Refusal::IndexExists);
            }
            if list.len() >= MAX_INDEXES {
                return Err(Refusal::TooManyIndexes);
            }
            let newest = list.iter().map(|index| Stamp(index.id)).max();
            let id = self.0.caller.stamp_after(newest.unwrap_or_default()).0;
            list.push(Arc::new(Index::new(id, name, definition)));
            Ok(list[list.len() - 1].clone())
        })?;
        let created = self
            .fill(&index, extractor, false, may_go_on)
            .and_then(|()| {
                let define =
                    |handle: &mut Handle| Admin(handle).writer().define_index(&bucket, &index);
                Ok(self.0.blocking(define)?)
            });
        created.inspect_err(|_| {
            _ = self
                .writer()
                .drop_index(&bucket, |other| other.id == index.id)
        })
    }

    /// Builds an index that recovery found, whatever memory it takes.
    pub fn rebuild_index(
        &mut self,
        index: &Index,
        extractor: Box<dyn Extractor>,
    ) -> Result<(), Refusal> {
        self.fill::<Refusal>(index, extractor, true, || Ok(()))?;
        index.is_ready.store(true, Relaxed);
        Ok(())
    }

    pub fn drop_index(&mut self, name: &str) -> Attempt<()> {
        let bucket = self.0.bucket.clone();
        self.writer()
            .drop_index(&bucket, |index| index.name == name)
    }

    fn writer(&mut self) -> KeyspaceWriter<'_> {
        let Handle { engine, caller, .. } = &mut *self.0;
        KeyspaceWriter { engine, caller }
    }

    /// From the moment it has an extractor, writes keep the index up. This adds the items that
    /// were already there.
    fn fill<E: From<Refusal>>(
        &mut self,
        index: &Index,
        extractor: Box<dyn Extractor>,
        may_pass_limit: bool,
        mut may_go_on: impl FnMut() -> Result<(), E>,
    ) -> Result<(), E> {
        index.extractor.get_or_init(|| extractor);
        let mut cursor = Some(Cursor::default());
        while let Some(from) = cursor {
            may_go_on()?;
            let mut keys = Vec::new();
            cursor = self.0.scan(from, |item, _| keys.push(item.key().to_vec()));
            for key in keys.iter().filter_map(|key| Key::new(key)) {
                self.0.blocking(|handle| {
                    handle.update(key, |entry| Ok(entry.backfill(index, may_pass_limit)?))
                })?;
            }
        }
        Ok(())
    }
}
