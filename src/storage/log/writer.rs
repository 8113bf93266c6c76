//! Moving the queue to the disk: writing, syncing, allocating, and opening and dropping segments.
//!
//! Only the newest segment, the head, can hold anything unsynced, so a crash leaves a prefix.
//! Running out of space is waited out. Any other error is final.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Instant;
use std::{io, mem};

use rustix::io::Errno;

use super::disk::is_out_of_space;
use super::files::{Files, Head, SMALL_BATCH};
use super::queue::{Lsn, Queue};
use super::reader::Reader;
use super::segment::{self, BATCH_HEADER_LEN};
use super::space::Priority;
use super::state::{Fsync, Log};

/// Syncing at least this often keeps the sync that closes a segment short.
const MAX_UNSYNCED: u64 = 4 << 20;
/// Nothing reads the log soon, so its pages are dropped from memory in steps of this size.
const UNCACHE_STEP: u64 = 2 << 20;
const MAX_SPARE_BUFFER: usize = 1 << 20;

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
            if files.may_rotate && files.written >= self.space().segment_size() {
                self.rotate(files, false)?;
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
            (files.may_allocate, files.may_rotate) = (true, true);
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
            self.queue.lock().pause();
            self.drain_wholly(files)?;
            // The room is kept, or a disk that fills meanwhile would leave none to delete in. A log
            // of one segment has next to nothing to free.
            if files.closed.is_empty() {
                files.truncate_head(files.written)?;
            }
            self.sync_head(files)?;
            let synced = files.written;
            files.update_manifest(|manifest| manifest.synced = synced)?;
            self.adjust_queue(|_| self.has_failed.store(true, Relaxed));
            Ok(())
        })
    }

    /// Closes the head and flips the pass. Returns the new pass and how many segments precede it,
    /// or `None` if there is no room for a new head.
    pub fn start_pass(&self) -> io::Result<Option<(bool, usize)>> {
        self.with_files(|files| {
            let has_started = self.rotate(files, true)?;
            Ok(has_started.then(|| (self.queue.lock().pass, files.closed.len())))
        })
    }

    /// There must be a closed segment.
    pub fn read_oldest(&self) -> io::Result<Reader> {
        let files = self.files.lock();
        Reader::open(&*files.disk, files.manifest.segment(files.manifest.first))
    }

    /// Deletes the oldest segment, once all that has been appended is synced.
    pub fn drop_oldest(&self) -> io::Result<()> {
        self.with_files(|files| self.drain(files))?;
        self.sync()?;
        let dropped = self.with_files(|files| {
            if !files.batch.is_empty() {
                return Ok(None);
            }
            self.sync_head(files)?;
            let last_stamp = self.queue.lock().last_stamp;
            files.update_manifest(|m| (m.first, m.last_stamp) = (m.first + 1, last_stamp))?;
            files.closed.pop_front();
            Ok(Some((files.disk.clone(), files.manifest.first - 1)))
        })?;
        let (disk, number) = dropped.ok_or(io::ErrorKind::StorageFull)?;
        // Deleting a large file is slow, so writers are not kept waiting for it.
        match disk.remove(&segment::name(number)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            outcome => outcome.inspect_err(|error| self.fail(error))?,
        }
        self.with_files(|files| {
            (files.may_allocate, files.may_rotate) = (true, true);
            self.count_segments(files);
            self.set_space_aside(files)
        })
    }

    /// Writes what is queued. If the disk is full in spite of the allocation, as can happen where
    /// files are copied on write, the batch is kept for the next try.
    fn drain(&self, files: &mut Files) -> io::Result<()> {
        let is_retry = !files.batch.is_empty();
        if !is_retry {
            let mut queue = self.queue.lock();
            mem::swap(&mut queue.batch, &mut files.batch);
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

    fn drain_wholly(&self, files: &mut Files) -> io::Result<()> {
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

    fn sync_head(&self, files: &Files) -> io::Result<()> {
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

    /// Starts a new head. Returns false, and keeps the old one, if there is no room for it.
    fn rotate(&self, files: &mut Files, starts_pass: bool) -> io::Result<bool> {
        // No appends until `set_space_aside`: the old head's room is given up to make the new
        // one's, and a pass must flip exactly between two segments.
        self.queue.lock().pause();
        let id = files.manifest.segment(files.manifest.last + 1);
        let prepared = self.drain_wholly(files).and_then(|()| {
            files.truncate_head(files.written + BATCH_HEADER_LEN as u64)?;
            let file = id.create(&*files.disk)?;
            files.write_batch(&mut [0; BATCH_HEADER_LEN], true)?;
            Ok(file)
        });
        let is_short = |e: &io::Error| {
            is_out_of_space(e)
                || matches!(Errno::from_io_error(e), Some(Errno::MFILE | Errno::NFILE))
        };
        let rotated = match prepared {
            Ok(file) => {
                self.sync_head(files)?;
                files.advance(file)?;
                self.queue.lock().pass ^= starts_pass;
                self.count_segments(files);
                self.wake_compactor.raise();
                true
            }
            // What was drained still has to be answered.
            Err(error) if is_short(&error) => self.sync_head(files).map(|()| false)?,
            Err(error) => return Err(error),
        };
        (files.may_allocate, files.may_rotate) = (true, rotated);
        self.set_space_aside(files)?;
        Ok(rotated)
    }

    pub(super) fn count_segments(&self, files: &Files) {
        self.adjust_queue(|queue| queue.space.set_closed(&files.closed));
    }

    /// Allocates ahead of the records to come, and tells the queue what it may promise.
    fn set_space_aside(&self, files: &mut Files) -> io::Result<()> {
        let head = |files: &Files, queue: &Queue| {
            files.written + (files.batch.len() + queue.batch.len()) as u64
        };
        let (space, wanted) = {
            let mut queue = self.queue.lock();
            queue.space.head = head(files, &queue);
            (queue.space, queue.wanted)
        };
        let enough = space.head + space.needed_for(wanted + space.unit / 8, Priority::Write);
        if files.allocated < enough && files.may_allocate {
            files.may_allocate = files.allocate(enough + space.unit / 2, space.chunk())?;
        }
        let is_tight = files.allocated < enough;
        let is_stalled = !files.batch.is_empty();
        let space = self.adjust_queue(|queue| {
            let head = head(files, queue);
            let room = files.allocated.saturating_sub(head);
            queue.resume(
                head,
                if is_stalled { 0 } else { room },
                is_tight || is_stalled,
            );
            queue.space
        });
        if space.is_tight {
            self.wake_compactor.raise();
        }
        // What clients are writing may be refused while a smaller record would still fit.
        let is_refusing = space.is_full() || space.room < space.needed_for(wanted, Priority::Write);
        let is_full = space.is_tight && (is_refusing || files.was_full);
        match (mem::replace(&mut files.was_full, is_full), is_full) {
            (false, true) => tracing::warn!("the disk is full; only reads and deletes are served"),
            (true, false) => tracing::info!("the disk has room again"),
            _ => {}
        }
        Ok(())
    }

    fn with_files<T>(&self, work: impl FnOnce(&mut Files) -> io::Result<T>) -> io::Result<T> {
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

    fn fail(&self, error: &io::Error) {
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
