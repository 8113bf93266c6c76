//! Keeping the log within about twice the live data.
//!
//! The oldest segment is read, the items that still depend on it are appended to the log again,
//! and it is deleted. Nothing older exists, so its deletes and flushes are simply dropped.
//!
//! A lap covers the segments that existed when it began. Each item remembers the lap in which
//! it was last logged, so it is copied once a lap however many of its records turn up.

use std::io;
use std::sync::Arc;

use super::entry::Entry;
use super::replay::next_window;
use super::{Cursor, Engine, Handle};
use crate::model::{Key, Refusal};
use crate::storage::log::{Kind, Log, RECORD_HEADER_LEN, Reader, Space};

/// While compaction is behind, clients may write one byte for this many that it gets through.
const READ_PER_RATIONED_BYTE: u64 = 4;

pub struct Compactor {
    engine: Arc<Engine>,
    lap: bool,
    left_in_lap: usize,
    oldest: Option<Reader>,
    is_behind: bool,
    /// Bytes copied since the log was last written.
    copied: u64,
}

impl Compactor {
    pub fn new(engine: Arc<Engine>) -> Compactor {
        Compactor {
            engine,
            lap: false,
            left_in_lap: 0,
            oldest: None,
            is_behind: false,
            copied: 0,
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
        let live = (usage.data_bytes + usage.items * RECORD_HEADER_LEN) as u64;
        // Each segment may hold a copy of the catalog, which no compaction can save.
        let live = live + self.engine.catalog.record_bytes() * space.segments;
        if space.used() <= tolerated(live, space) {
            return Ok(false);
        }
        if self.left_in_lap == 0 {
            (self.lap, self.left_in_lap) = log.start_lap()?.ok_or(io::ErrorKind::StorageFull)?;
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
        let mut handle = Handle::new(self.engine.clone());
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
            while let Some((keyspace, window)) = next_window(&mut records) {
                let Some(bucket) = self.engine.catalog.with_keyspace(keyspace) else {
                    continue;
                };
                handle.enter(bucket);
                let puts = window.iter().filter(|(record, _)| record.kind == Kind::Put);
                let puts = puts.filter_map(|(record, key)| Some(((*key)?, record.attributes.cas)));
                handle.prefetch(puts.clone().map(|(key, _)| key));
                for (key, cas) in puts {
                    self.copy(log, &handle, key, Some(cas))?;
                }
                if !self.is_behind {
                    // A worker on the same core would otherwise wait out a whole time slice.
                    std::thread::yield_now();
                }
            }
        }
        log.ration(self.is_behind.then_some(read / READ_PER_RATIONED_BYTE));
        self.oldest = Some(reader);
        Ok(())
    }

    /// No item may still depend on the oldest segment.
    fn end_segment(&mut self, log: &Log) -> io::Result<()> {
        self.engine.catalog.log_again(&self.engine);
        log.drop_oldest()?;
        self.left_in_lap -= 1;
        Ok(())
    }

    /// Memory holds the truth, so an unreadable segment costs only a lap's copying at once.
    fn copy_everything(&mut self, log: &Log) -> io::Result<()> {
        let mut handle = Handle::new(self.engine.clone());
        for bucket in handle.current_buckets() {
            handle.enter(bucket);
            let mut cursor = Some(Cursor::default());
            while let Some(from) = cursor {
                let mut keys = Vec::new();
                cursor = handle.scan(from, |item, _| keys.push(item.key().to_vec()));
                for key in keys.iter().filter_map(|key| Key::new(key)) {
                    self.copy(log, &handle, key, None)?;
                }
            }
        }
        Ok(())
    }

    fn copy(&mut self, log: &Log, handle: &Handle, key: Key, cas: Option<u64>) -> io::Result<()> {
        loop {
            let outcome = Entry::open(handle, key).log_again(cas, self.lap);
            match outcome {
                Ok(bytes) => break self.copied += bytes as u64,
                Err(Refusal::Busy) => log.write()?,
                Err(refusal) => return Err(io::Error::other(refusal)),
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
