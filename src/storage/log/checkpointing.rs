//! The log's part in a checkpoint: ending a segment where it begins, pacing writers while it runs,
//! and deleting the segments that it covers.

use std::io;

use super::backlog::{Backlog, Burden};
use super::disk::is_out_of_space;
use super::files::Files;
use super::segment::{self, BATCH_HEADER_LEN};
use super::space::Priority;
use super::state::Log;
use crate::model::{Attempt, Halt, Refusal};

impl Log {
    pub fn backlog(&self) -> Backlog {
        self.queue().backlog
    }

    pub fn wants_checkpoint(&self) -> bool {
        self.queue().wants_checkpoint()
    }

    /// Fails if changes that leave no record should wait, as a write would.
    pub fn admit_unlogged(&self) -> Attempt<()> {
        match self.has_failed() {
            true => Err(Refusal::DiskFailed.into()),
            false => self.queue().admit(Priority::Write),
        }
    }

    /// Counts changes that have left no record.
    pub fn add_burden(&self, burden: Burden) {
        let mut queue = self.queue();
        queue.backlog.recent += burden;
        if queue.wants_checkpoint() {
            self.wake_checkpointer.raise();
        }
    }

    /// For a write that needs the memory which changed items hold.
    pub fn wait_for_checkpoint(&self) -> Halt {
        let mut queue = self.queue();
        match queue.backlog.failure {
            _ if self.has_failed() => Refusal::DiskFailed.into(),
            Some(refusal) => refusal.into(),
            None => {
                queue.backlog.is_requested |= !queue.backlog.is_running;
                self.wake_checkpointer.raise();
                queue.wait_for_checkpoint()
            }
        }
    }

    /// Closes and syncs the newest segment, and calls `freeze` with the number of the next before
    /// any client can append to that.
    pub fn begin_checkpoint<T>(&self, freeze: impl FnOnce(u64) -> T) -> io::Result<T> {
        self.with_files(|files| {
            let _between_sections = self.pause();
            let outcome = self.open_next_segment(files)?.map(|()| {
                self.queue().backlog.begin();
                freeze(files.manifest.last)
            });
            self.count_segments(files);
            files.look_for_space()?;
            self.set_space_aside(files).map(|()| outcome)
        })?
    }

    /// The inner error is a shortage that may pass, after which the old segment goes on.
    fn open_next_segment(&self, files: &mut Files) -> io::Result<io::Result<()>> {
        let id = files.manifest.segment(files.manifest.last + 1);
        let prepared = self.drain_wholly(files).and_then(|()| {
            // The old segment's room is given up to make the new one's.
            files.truncate_head(files.written + BATCH_HEADER_LEN as u64)?;
            let file = id.create(&*files.disk)?;
            files.write_batch(&mut [0; BATCH_HEADER_LEN], true)?;
            Ok(file)
        });
        match prepared {
            Ok(file) => self
                .sync_head(files)
                .and_then(|()| files.advance(file))
                .map(Ok),
            // What was drained still has to be answered.
            Err(error) if may_pass(&error) => self.sync_head(files).map(|()| Err(error)),
            Err(error) => Err(error),
        }
    }

    /// In place of [`Log::begin_checkpoint`], for trying again one that has failed.
    pub fn resume_checkpoint(&self) -> io::Result<()> {
        self.with_files(|files| {
            let _between_sections = self.pause();
            self.drain(files)?;
            self.queue().backlog.begin();
            if files.batch.is_empty() {
                files.truncate_head(files.written)?;
            }
            files.look_for_space()?;
            self.set_space_aside(files)
        })
    }

    /// If so, merges have space only while a checkpoint runs.
    pub fn is_nearly_full(&self) -> bool {
        self.files.lock().is_nearly_full
    }

    /// `done` goes from 0 to 1.
    pub fn advance_checkpoint(&self, done: f64) {
        self.adjust_queue(|queue| queue.backlog.advance(done));
    }

    /// `merge_room` is the free space that the cold files now need for their merges.
    pub fn end_checkpoint(&self, failure: Option<Refusal>, merge_room: u64) {
        // The verdict on room has to follow a look at the space that the checkpoint freed.
        let _ = self.with_files(|files| {
            files.merge_room = merge_room;
            self.queue().backlog.stop_running(failure.is_none());
            files.look_for_space()?;
            self.set_space_aside(files)
        });
        self.adjust_queue(|queue| queue.end_checkpoint(failure));
    }

    /// Syncs all that has been appended, in either mode.
    pub fn sync_everything(&self) -> io::Result<()> {
        let appended = self.appended();
        self.with_files(|files| self.drain(files))?;
        self.sync()?;
        match self.synced() >= appended {
            true => Ok(()),
            false => Err(io::ErrorKind::StorageFull.into()),
        }
    }

    /// Deletes the segments before `first`. What replaces them must be synced.
    pub fn drop_segments_before(&self, first: u64) -> io::Result<()> {
        let (disk, numbers) = self.with_files(|files| {
            let (numbers, last_stamp) =
                (files.manifest.first..first, self.queue().batch.last_stamp);
            files.update_manifest(|m| (m.first, m.last_stamp) = (first, last_stamp))?;
            files.closed.drain(..numbers.clone().count());
            self.count_segments(files);
            Ok((files.disk.clone(), numbers))
        })?;
        // Deleting a large file is slow, so writers are not kept waiting for it.
        for number in numbers {
            match disk.remove(&segment::name(number)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                outcome => outcome.inspect_err(|error| self.fail(error))?,
            }
        }
        Ok(())
    }
}

fn may_pass(error: &io::Error) -> bool {
    use rustix::io::Errno;
    is_out_of_space(error)
        || matches!(
            Errno::from_io_error(error),
            Some(Errno::MFILE | Errno::NFILE)
        )
}
