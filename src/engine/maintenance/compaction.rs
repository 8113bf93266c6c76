//! Keeping the log within about twice the live data.
//!
//! The oldest segment is read, the items that still depend on it are appended to the log again,
//! and it is deleted. Nothing older exists, so its deletes and flushes are simply dropped.
//!
//! A pass covers the segments that existed when it began. Each item remembers the pass in which
//! it was last logged, so it is copied once a pass however many of its records turn up.

use std::io;
use std::sync::Arc;

use super::task::Maintenance;
use crate::engine::catalog::{Bucket, MAX_PREFETCH};
use crate::engine::commit::{Caller, Entry, catch_up, log_catalog_again};
use crate::engine::state::Engine;
use crate::model::{Halt, ItemChange, Key, Mutation};
use crate::storage::log::{Log, RECORD_HEADER_LEN, Reader, Space};

/// While compaction is behind, clients may write one byte for this many that it gets through.
const READ_PER_ALLOWED_BYTE: u64 = 4;

pub struct Compactor {
    engine: Arc<Engine>,
    pass: bool,
    left_in_pass: usize,
    oldest: Option<Reader>,
    is_behind: bool,
    /// Bytes copied since the log was last written.
    copied: u64,
    catalog_bytes: u64,
}

impl Compactor {
    pub fn new(engine: Arc<Engine>) -> Compactor {
        Compactor {
            engine,
            pass: false,
            left_in_pass: 0,
            oldest: None,
            is_behind: false,
            copied: 0,
            catalog_bytes: 0,
        }
    }

    /// Does a little work, if any is due. Returns whether there may be more.
    pub fn step(&mut self) -> io::Result<bool> {
        let engine = self.engine.clone();
        let Some(log) = engine.log() else {
            return Ok(false);
        };
        let outcome = match self.oldest.take() {
            None => self.begin_segment(log),
            Some(reader) => self.go_on(log, reader).map(|()| true),
        };
        if !matches!(outcome, Ok(true)) {
            log.compaction_ended();
        }
        outcome
    }

    fn begin_segment(&mut self, log: &Log) -> io::Result<bool> {
        let (space, usage) = (log.space(), self.engine.usage());
        let live = (usage.data_bytes + usage.items * (RECORD_HEADER_LEN + 8)) as u64;
        // Each segment may hold a copy of the catalog, which no compaction can save.
        let live = live + self.catalog_bytes * space.segments;
        if space.used() <= tolerated(live, space) {
            return Ok(false);
        }
        if self.left_in_pass == 0 {
            (self.pass, self.left_in_pass) = log.start_pass()?.ok_or(io::ErrorKind::StorageFull)?;
        }
        self.is_behind = space.used() > 2 * live + 8 * space.unit;
        match log.read_oldest() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                tracing::error!("rewriting the log from memory, because a segment is missing");
                self.copy_everything(log)?;
                self.end_segment(log)?;
            }
            reader => self.oldest = Some(reader?),
        }
        Ok(true)
    }

    fn go_on(&mut self, log: &Log, mut reader: Reader) -> io::Result<()> {
        let mut caller = Caller::new(&self.engine);
        let (mut read, chunk) = (0, log.space().chunk());
        while read < chunk {
            let mut records = match reader.next_batch() {
                Ok(Some(records)) => records,
                end => {
                    if let Err(error) = end.map(drop).and_then(|()| reader.check_closed()) {
                        tracing::error!("rewriting the log from memory, because {error}");
                        self.copy_everything(log)?;
                    }
                    drop(reader);
                    return self.end_segment(log);
                }
            };
            read += records.size() as u64;
            while let Some((keyspace, window)) = records.next_window::<MAX_PREFETCH>() {
                let Some(bucket) = self.engine.catalog.read().with_keyspace(keyspace) else {
                    continue;
                };
                catch_up(&self.engine, &bucket, &mut caller);
                let is_put = |mutation| matches!(mutation, Mutation::Item(ItemChange::Put(_)));
                let puts = window.iter().filter(|(record, _)| is_put(record.mutation));
                let keys = puts.filter_map(|(_, key)| *key);
                bucket.prefetch(keys.clone());
                for key in keys {
                    self.copy(log, &bucket, &mut caller, key)?;
                }
                if !self.is_behind {
                    // A worker on the same core would otherwise wait out a whole time slice.
                    std::thread::yield_now();
                }
            }
        }
        log.allow(self.is_behind.then_some(read / READ_PER_ALLOWED_BYTE));
        self.oldest = Some(reader);
        Ok(())
    }

    /// No item may still depend on the oldest segment.
    fn end_segment(&mut self, log: &Log) -> io::Result<()> {
        self.catalog_bytes = log_catalog_again(&self.engine) as u64;
        log.drop_oldest()?;
        self.left_in_pass -= 1;
        Ok(())
    }

    /// Memory holds the truth, so an unreadable segment costs only a pass's copying at once.
    fn copy_everything(&mut self, log: &Log) -> io::Result<()> {
        let mut caller = Caller::new(&self.engine);
        for bucket in Maintenance(&self.engine).buckets_in_use(&mut caller) {
            for partition in bucket.partitions() {
                let shard = bucket.lock(partition);
                let items = shard.items.scan(0, u32::MAX as usize).0;
                let keys: Vec<_> = items.map(|item| item.key().to_vec()).collect();
                drop(shard);
                for key in keys.iter().filter_map(|key| Key::new(key)) {
                    self.copy(log, &bucket, &mut caller, key)?;
                }
            }
        }
        Ok(())
    }

    fn copy(
        &mut self,
        log: &Log,
        bucket: &Bucket,
        caller: &mut Caller,
        key: Key,
    ) -> io::Result<()> {
        loop {
            let outcome = Entry::open(&self.engine, bucket, caller, key).log_again(self.pass);
            match outcome {
                Ok(bytes) => break self.copied += bytes as u64,
                Err(Halt::Waits(_)) => log.write()?,
                Err(Halt::Refused(refusal)) => return Err(io::Error::other(refusal)),
            }
        }
        if self.copied > 0 && self.copied >= log.space().chunk() {
            self.copied = 0;
            log.write()?;
        }
        Ok(())
    }
}

/// How large the log may grow around `live` bytes of records.
fn tolerated(live: u64, space: Space) -> u64 {
    if space.is_tight {
        // As little as copying can bring it down to.
        live + space.copy_overhead + space.segment_size() / 8
    } else {
        live * 17 / 10 + 2 * space.unit
    }
}
