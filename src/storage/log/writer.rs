//! Moving the queue to the disk: writing, syncing and allocating.
//!
//! Only the newest segment, the head, can hold anything unsynced, so a crash leaves a prefix.
//! Running out of space is waited out. Any other error is final.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Instant;
use std::{io, mem};

use parking_lot::{RwLock, RwLockWriteGuard};

use super::disk::is_out_of_space;
use super::files::{Files, Head, SMALL_BATCH};
use super::queue::{Lsn, Queue};
use super::segment::BATCH_HEADER_LEN;
use super::space::Priority;
use super::state::{Fsync, Log};
use crate::storage::stripes::STRIPES;

/// Syncing at least this often keeps the sync that closes a segment short.
const MAX_UNSYNCED: u64 = 4 << 20;
/// Nothing reads the log soon, so its pages are dropped from memory in steps of this size.
const UNCACHE_STEP: u64 = 2 << 20;
const MAX_SPARE_BUFFER: usize = 1 << 20;
/// A disk is nearly full when it has less than this many times what a checkpoint needs.
const NEARLY_FULL: u64 = 4;
/// Until then, only what a checkpoint is likely to need is held, in case the disk fills at once.
const USUAL_COMPRESSION: u64 = 4;

type BetweenSections<'a> = [RwLockWriteGuard<'a, ()>; STRIPES];

impl Log {
    /// Makes everything that is queued safe, then sets space aside for what comes next.
    pub fn write(&self) -> io::Result<()> {
        self.with_files(|files| {
            self.drain(files)?;
            if self.fsync == Fsync::Always {
                self.sync_head(files)?;
            } else if files.written >= files.head.synced.load(Relaxed) + MAX_UNSYNCED {
                self.wake_syncer.raise();
            }
            self.set_space_aside(files)
        })
    }

    /// Syncs what has been written, without holding up further writes.
    pub fn sync(&self) -> io::Result<()> {
        let (head, offset, lsn) = {
            let files = self.files.lock();
            (
                files.head.clone(),
                files.written,
                self.written.load(Relaxed),
            )
        };
        self.sync_up_to(&head, offset, lsn)
    }

    /// The chores of each half second: syncs, records how far, and looks for space again.
    pub fn tick(&self) -> io::Result<()> {
        self.sync()?;
        self.with_files(|files| {
            files.look_for_space()?;
            self.mark_synced(files)?;
            self.set_space_aside(files)?;
            self.adjust_queue(|queue| queue.wanted = 0);
            Ok(())
        })?;
        self.write()
    }

    /// Writes and syncs everything, and records that nothing is missing. Appends fail afterwards.
    pub fn seal(&self) -> io::Result<()> {
        self.with_files(|files| {
            let _between_sections = self.pause();
            self.drain_wholly(files)?;
            if !files.is_nearly_full {
                files.truncate_head(files.written)?;
            }
            self.sync_head(files)?;
            let synced = files.written;
            files.update_manifest(|manifest| manifest.synced = synced)?;
            self.adjust_queue(|_| self.has_failed.store(true, Relaxed));
            Ok(())
        })
    }

    /// Stops appends until `set_space_aside`, and sections until the guard is dropped.
    pub(super) fn pause(&self) -> BetweenSections<'_> {
        let between_sections = self.between_sections();
        self.queue().is_paused = true;
        between_sections
    }

    fn between_sections(&self) -> BetweenSections<'_> {
        self.sections.all().map(RwLock::write)
    }

    /// Writes what is queued. If the disk is full in spite of the allocation, as can happen where
    /// files are copied on write, the batch is kept for the next try.
    pub(super) fn drain(&self, files: &mut Files) -> io::Result<()> {
        let is_retry = !files.batch.is_empty();
        if !is_retry {
            // Whoever has paused the queue already holds it.
            let is_paused = self.queue.lock().is_paused;
            let _between_sections = (!is_paused).then(|| self.between_sections());
            self.check_alive()?;
            let mut queue = self.queue();
            mem::swap(&mut queue.batch.bytes, &mut files.batch);
            (files.batch_lsn, queue.in_flight) = (queue.lsn, files.batch.len());
        }
        let mut batch = mem::take(&mut files.batch);
        let outcome = if batch.is_empty() {
            Ok(())
        } else {
            files.write_batch(&mut batch, false)
        };
        let is_small = (1..SMALL_BATCH).contains(&batch.len());
        if outcome.is_ok() {
            batch.clear();
            batch.shrink_to(MAX_SPARE_BUFFER);
            self.written.store(files.batch_lsn, Release);
            self.adjust_queue(|queue| queue.in_flight = 0);
        }
        files.batch = batch;
        match (outcome, self.fsync) {
            (Ok(()), _) if is_retry => self.drain(files),
            (Ok(()), Fsync::EverySecond) => {
                self.progress.notify_waiters();
                Ok(())
            }
            (Ok(()), Fsync::Always) if is_small => unless_out_of_space(files.zero_ahead()),
            (outcome, _) => unless_out_of_space(outcome),
        }
    }

    pub(super) fn drain_wholly(&self, files: &mut Files) -> io::Result<()> {
        self.drain(files)?;
        match files.batch.is_empty() {
            true => Ok(()),
            false => Err(io::ErrorKind::StorageFull.into()),
        }
    }

    /// A quiet log would otherwise leave its last batch looking like a tail that may be torn.
    fn mark_synced(&self, files: &mut Files) -> io::Result<()> {
        let synced = files.head.synced.load(Relaxed);
        if files.batch.is_empty() && files.unmarked.is_some_and(|end| end <= synced) {
            unless_out_of_space(files.write_batch(&mut [0; BATCH_HEADER_LEN], false))?;
        }
        Ok(())
    }

    pub(super) fn sync_head(&self, files: &Files) -> io::Result<()> {
        self.sync_up_to(&files.head, files.written, self.written.load(Relaxed))
    }

    fn sync_up_to(&self, head: &Head, offset: u64, lsn: Lsn) -> io::Result<()> {
        let _alone = self.syncing.lock();
        self.check_alive()?;
        let before = head.synced.load(Relaxed);
        if offset <= before {
            return Ok(());
        }
        let start = Instant::now();
        head.file.sync().inspect_err(|error| self.fail(error))?;
        self.sync_latency.record(start.elapsed());
        head.synced.store(offset, Relaxed);
        self.synced.fetch_max(lsn, Release);
        self.progress.notify_waiters();
        let [from, to] = [before, offset].map(|at| at / UNCACHE_STEP * UNCACHE_STEP);
        if from < to {
            head.file.uncache(from..to);
        }
        Ok(())
    }

    pub(super) fn count_segments(&self, files: &Files) {
        self.adjust_queue(|queue| queue.space.set_closed(&files.closed));
    }

    /// Allocates ahead of the records to come, and tells the queue what it may promise.
    pub(super) fn set_space_aside(&self, files: &mut Files) -> io::Result<()> {
        let head = |files: &Files, queue: &Queue| {
            files.written + (files.batch.len() + queue.batch.bytes.len()) as u64
        };
        let (mut space, wanted, backlog) = {
            let mut queue = self.queue();
            queue.space.head = head(files, &queue);
            (queue.space, queue.wanted, queue.backlog)
        };
        // A checkpoint writes each change again before its segment can go.
        let for_checkpoint =
            files.merge_room + backlog.recent.bytes + backlog.unfinished.bytes + space.unit;
        let available = |files: &Files| {
            files
                .free
                .saturating_add(files.allocated.saturating_sub(space.head))
        };
        let fits = |files: &Files, wanted: u64| {
            available(files) >= for_checkpoint + space.unit / 4 + 2 * wanted
        };
        files.is_nearly_full = available(files) / NEARLY_FULL < for_checkpoint + wanted;
        let mut is_tight = !fits(files, wanted);
        let wanted = if is_tight { 0 } else { wanted };
        let available = available(files);
        space.held = match backlog.is_running {
            true => 0,
            false if files.is_nearly_full => for_checkpoint,
            false => backlog.recent.bytes / USUAL_COMPRESSION,
        };
        let enough = space.head + space.needed_for(wanted + space.step() / 4, Priority::Write);
        // On a disk that another program has filled, a checkpoint has only what the log leaves it.
        let most = match backlog.is_running {
            true => space.head.saturating_add(available / 2),
            false => u64::MAX,
        };
        if files.allocated < enough.min(most) && files.may_allocate {
            let size = (enough + space.step()).min(most);
            files.may_allocate = files.allocate(size, space.unit / 32)?;
            files.free = files.disk.free_space()?;
        }
        let is_stalled = !files.batch.is_empty();
        is_tight |= is_stalled || files.allocated < enough;
        let (wants_checkpoint, is_full) = self.adjust_queue(|queue| {
            let head = head(files, queue);
            let room = files.allocated.saturating_sub(head);
            queue.space.held = space.held;
            queue.space.wanted_free = NEARLY_FULL * for_checkpoint;
            is_tight |= files.is_nearly_full && queue.is_coming_to_rest();
            queue.resume(head, if is_stalled { 0 } else { room }, is_tight);
            queue.backlog.bytes_that_fit = (available / NEARLY_FULL).max(space.unit / 8);
            // Deletes take a full disk in and out of this state, which is news only to a writer.
            let is_noticed = files.was_full || queue.wanted > 0;
            (queue.wants_checkpoint(), queue.refuses_writes && is_noticed)
        });
        if wants_checkpoint {
            self.wake_checkpointer.raise();
        }
        match (mem::replace(&mut files.was_full, is_full), is_full) {
            (false, true) => tracing::warn!("the disk is full; only reads and deletes are served"),
            (true, false) => tracing::info!("the disk has room again"),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn with_files<T>(
        &self,
        work: impl FnOnce(&mut Files) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut files = self.files.lock();
        self.check_alive()?;
        work(&mut files).inspect_err(|error| self.fail(error))
    }

    fn check_alive(&self) -> io::Result<()> {
        match self.has_failed() {
            true => Err(io::Error::other("an earlier write to the disk failed")),
            false => Ok(()),
        }
    }

    pub(super) fn fail(&self, error: &io::Error) {
        if !self.has_failed.swap(true, Relaxed) {
            tracing::error!("the disk failed: {error}. Writes are refused until a restart");
        }
        self.adjust_queue(|_| ());
        self.progress.notify_waiters();
    }
}

fn unless_out_of_space(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| {
        if is_out_of_space(&error) {
            Ok(())
        } else {
            Err(error)
        }
    })
}
