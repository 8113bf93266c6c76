//! A bucket's indexes: keeping them in step with writes, and creating, building and dropping them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{RwLock, RwLockReadGuard};

use super::bucket::{Bucket, discard};
use super::entry::Entry;
use super::index::{Change, Entries, Extractor, Index};
use super::memory::Memory;
use super::{Cursor, Engine, Handle};
use crate::model::{Key, MAX_INDEXES, Refusal};
use crate::storage::log::{Kind, Lsn, Priority, Record};

#[derive(Default)]
pub struct Indexes {
    /// Spares a bucket with no index the lock.
    any: AtomicBool,
    /// Read under a partition's lock, and never written under one.
    list: RwLock<Vec<Arc<Index>>>,
}

/// What one write does to all of a bucket's indexes. None can be dropped while this is held.
pub struct Changes<'a> {
    indexes: RwLockReadGuard<'a, Vec<Arc<Index>>>,
    changes: Vec<Change>,
}

impl Changes<'_> {
    pub fn growth(&self) -> usize {
        self.changes.iter().map(Change::growth).sum()
    }

    /// [`Changes::growth`] must have been reserved.
    pub fn apply(self, memory: &Memory) {
        for (index, change) in self.indexes.iter().zip(self.changes) {
            let reserved = change.growth();
            let (before, after) = index.apply(change);
            memory.settle(before + reserved, after);
        }
    }
}

impl Indexes {
    /// For an item whose value goes from `old` to `new`. `None` if there is no index.
    #[inline]
    pub fn plan(&self, key: &[u8], old: Option<&[u8]>, new: Option<&[u8]>) -> Option<Changes<'_>> {
        self.any.load(Relaxed).then(|| {
            let indexes = self.list.read();
            let changes = indexes
                .iter()
                .map(|index| index.plan(key, old, new))
                .collect();
            Changes { indexes, changes }
        })
    }

    pub fn all(&self) -> Vec<Arc<Index>> {
        self.list.read().clone()
    }

    /// Empties them, and returns their entries to be dropped elsewhere.
    pub fn clear(&self, memory: &Memory) -> Vec<Entries> {
        self.list
            .read()
            .iter()
            .map(|index| clear(index, memory))
            .collect()
    }

    /// Notes what a record says of an index. Its entries come when it is built.
    pub fn replay(&mut self, record: &Record) {
        let text = String::from_utf8_lossy(record.value);
        let (name, definition) = text.split_once('\0').unwrap_or((&text, ""));
        let list = self.list.get_mut();
        list.retain(|index| index.name != name);
        if record.kind == Kind::CreateIndex {
            list.push(Arc::new(Index::new(name, definition)));
            list[list.len() - 1].is_logged.store(true, Relaxed);
        }
        *self.any.get_mut() = !list.is_empty();
    }

    pub fn log_again(&self, engine: &Engine, keyspace: u32) {
        for index in self
            .list
            .read()
            .iter()
            .filter(|index| index.is_logged.load(Relaxed))
        {
            let _ = log(
                engine,
                keyspace,
                Kind::CreateIndex,
                index,
                Priority::Overdraft,
            );
        }
    }
}

fn clear(index: &Index, memory: &Memory) -> Entries {
    let (entries, footprint) = index.clear();
    memory.settle(footprint, 0);
    entries
}

fn log(
    engine: &Engine,
    keyspace: u32,
    kind: Kind,
    index: &Index,
    priority: Priority,
) -> Result<Lsn, Refusal> {
    let value = format!("{}\0{}", index.name, index.definition);
    let record = Record {
        value: value.as_bytes(),
        ..Record::about(keyspace, kind)
    };
    engine.append(&record, priority)
}

impl Handle {
    /// The bucket's indexes, including any that are not yet built.
    pub fn indexes(&self) -> Vec<Arc<Index>> {
        self.bucket.indexes.all()
    }

    /// Builds an index beside other clients' writes. It is logged once it is whole, so a failure
    /// or a crash leaves nothing behind. `name` must have no NUL. Not for a network thread.
    pub fn create_index<E: From<Refusal>>(
        &mut self,
        (name, definition): (&str, &str),
        extractor: Box<dyn Extractor>,
        may_go_on: impl FnMut() -> Result<(), E>,
    ) -> Result<(), E> {
        let (bucket, index) = (self.bucket.clone(), Arc::new(Index::new(name, definition)));
        {
            let mut list = bucket.indexes.list.write();
            if list.iter().any(|index| index.name == name) {
                return Err(Refusal::IndexExists.into());
            }
            if list.len() >= MAX_INDEXES {
                return Err(Refusal::TooManyIndexes.into());
            }
            list.push(index.clone());
            bucket.indexes.any.store(true, Relaxed);
        }
        let created = self
            .fill::<E>(&index, extractor, false, may_go_on)
            .and_then(|()| {
                let publish = || {
                    let list = bucket.indexes.list.write();
                    if bucket.is_dropped() || !list.iter().any(|listed| Arc::ptr_eq(listed, &index))
                    {
                        return Err(Refusal::NoSuchIndex);
                    }
                    self.log_index(&bucket, Kind::CreateIndex, &index, Priority::Write)?;
                    index.is_logged.store(true, Relaxed);
                    index.is_ready.store(true, Relaxed);
                    Ok(())
                };
                self.patiently(publish).map_err(E::from)
            });
        created
            .inspect_err(|_| _ = self.remove_index(&bucket, |other| std::ptr::eq(other, &*index)))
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

    pub fn drop_index(&self, name: &str) -> Result<(), Refusal> {
        self.remove_index(&self.bucket, |index| index.name == name)
    }

    fn remove_index(
        &self,
        bucket: &Bucket,
        is_wanted: impl Fn(&Index) -> bool,
    ) -> Result<(), Refusal> {
        let mut list = bucket.indexes.list.write();
        let place = list
            .iter()
            .position(|index| is_wanted(index))
            .ok_or(Refusal::NoSuchIndex)?;
        if list[place].is_logged.load(Relaxed) {
            self.log_index(bucket, Kind::DropIndex, &list[place], Priority::Delete)?;
        }
        let index = list.remove(place);
        index.is_ready.store(false, Relaxed);
        bucket.indexes.any.store(!list.is_empty(), Relaxed);
        drop(list);
        let entries = clear(&index, &self.engine.memory);
        discard(entries.len(), entries);
        Ok(())
    }

    fn log_index(
        &self,
        bucket: &Bucket,
        kind: Kind,
        index: &Index,
        priority: Priority,
    ) -> Result<(), Refusal> {
        let lsn = log(&self.engine, bucket.keyspace, kind, index, priority);
        self.depend_on(lsn.inspect_err(|&refusal| self.note_refusal(refusal))?);
        Ok(())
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
            cursor = self.scan(from, |item, _| keys.push(item.key().to_vec()));
            for key in keys.iter().filter_map(|key| Key::new(key)) {
                self.update(key, |entry| self.index_item(entry, index, may_pass_limit))?;
            }
        }
        Ok(())
    }

    fn index_item(
        &self,
        entry: &mut Entry,
        index: &Index,
        may_pass_limit: bool,
    ) -> Result<(), Refusal> {
        let list = self.bucket.indexes.list.read();
        if !list.iter().any(|listed| std::ptr::eq(&**listed, index)) {
            return Err(Refusal::NoSuchIndex);
        }
        let Some(item) = entry.item() else {
            return Ok(());
        };
        let change = index.plan(item.key(), None, Some(item.value()));
        let reserved = if may_pass_limit { 0 } else { change.growth() };
        entry.reserve(reserved)?;
        let (before, after) = index.apply(change);
        self.engine.memory.settle(before + reserved, after);
        Ok(())
    }
}
