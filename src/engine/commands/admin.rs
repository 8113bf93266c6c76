//! Commands that add to the catalog one thing at a time: buckets and indexes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::handle::Handle;
use super::scan::Scan;
use crate::engine::commit::KeyspaceWriter;
use crate::engine::derived::{Extractor, Index};
use crate::engine::maintenance::Checkpointer;
use crate::model::{Attempt, Key, MAX_INDEXES, Refusal, check_bucket_name};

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
        if buckets.has_view(name) {
            return Err(Refusal::ViewExists.into());
        }
        if buckets.is_full() {
            return Err(Refusal::TooManyBuckets.into());
        }
        let keyspace = buckets.last_keyspace + 1;
        KeyspaceWriter { engine, caller }.define(&mut buckets, keyspace, name)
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
            list.push(self.new_index(name, definition));
            Ok(list[list.len() - 1].clone())
        })?;
        let built = self
            .fill(&index, extractor, false, may_go_on)
            .and_then(|()| {
                let define =
                    |handle: &mut Handle| Admin(handle).writer().define_index(&bucket, &index);
                Ok(self.0.blocking(define)?)
            });
        built.inspect_err(|_| {
            _ = self
                .writer()
                .drop_index(&bucket, |other| other.id == index.id)
        })?;
        // So that a start need not build it again. If this fails, the next checkpoint stores it.
        bucket.cold.wants_checkpoint.store(true, Relaxed);
        // A cluster's node has a copy for each group, and they can share one.
        if !bucket.is_copy() {
            let _ = Checkpointer::new(&self.0.engine).map(|checkpointer| checkpointer.run());
        }
        Ok(())
    }

    /// For an index that a start finds defined, but not stored. It gets a new id, as the cold files
    /// may have some entries under the old one.
    pub(in crate::engine) fn rebuild_index(
        &mut self,
        old: &Index,
        extractor: Box<dyn Extractor>,
    ) -> Result<(), Refusal> {
        let index = self.0.bucket.clone().indexes.change(|list| {
            let index = self.new_index(&old.name, &old.definition);
            index.is_logged.store(true, Relaxed);
            let place = list.iter_mut().find(|listed| listed.id == old.id);
            *place.expect("no client has been served yet") = index.clone();
            index
        });
        self.fill::<Refusal>(&index, extractor, true, || Ok(()))?;
        // The log has its definition, and gets its new id with the next checkpoint.
        index.is_ready.store(true, Relaxed);
        Ok(())
    }

    fn new_index(&mut self, name: &str, definition: &str) -> Arc<Index> {
        let id = self.0.new_derived_id();
        Arc::new(Index::new(
            id,
            name,
            definition,
            self.0.engine.cold.is_some(),
        ))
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
    /// were already there. If it `must_finish`, it passes the memory limit when the disk is full.
    fn fill<E: From<Refusal>>(
        &mut self,
        index: &Index,
        extractor: Box<dyn Extractor>,
        must_finish: bool,
        mut may_go_on: impl FnMut() -> Result<(), E>,
    ) -> Result<(), E> {
        index.extractor.get_or_init(|| extractor);
        // Opening an expired item removes it, so none is left that has no entries.
        let mut scan = Scan::counted_keys();
        while !scan.is_done() {
            may_go_on()?;
            let mut keys = Vec::new();
            (self.0)
                .blocking(|handle| scan.step(handle, |found| keys.push(found.item.key.to_vec())))?;
            for key in keys.iter().filter_map(|key| Key::new(key)) {
                match (self.0)
                    .blocking(|handle| handle.update(key, |entry| entry.backfill(index, false)))
                {
                    Err(Refusal::DiskFull) if must_finish => {
                        (self.0).blocking(|handle| handle.open(key)?.backfill(index, true))?;
                    }
                    outcome => outcome?,
                }
            }
        }
        let count_some = |handle: &Handle| {
            (index.count_some(&handle.stored_entries(index)))
                .map_err(|error| handle.engine.cold_refusal(error))
        };
        while count_some(self.0)? {
            may_go_on()?;
        }
        self.0.bucket.cold.wants_checkpoint.store(true, Relaxed);
        Ok(())
    }
}
