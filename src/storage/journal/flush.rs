//! Moving changes from memory to the disk.

use std::io;

use super::files::Files;
use super::record::Record;
use super::state::Journal;
use crate::storage::log::is_out_of_space;

impl Journal {
    /// Writes and syncs all that is queued, runs the callbacks and deletes dead segments. Blocks.
    ///
    /// After an error for want of space all is still queued, so pause before trying again. Any
    /// other error is final.
    pub fn flush(&self) -> io::Result<()> {
        let outcome = self.sync();
        self.call_back();
        outcome
    }

    /// Runs the callbacks that [`Journal::sync`] has left.
    pub fn call_back(&self) {
        let ready = std::mem::take(&mut self.memory.lock().ready);
        ready.into_iter().for_each(|callback| callback(Ok(())));
    }

    /// The part of [`Journal::flush`] that blocks.
    pub fn sync(&self) -> io::Result<()> {
        let files = &mut *self.files.lock();
        let mut memory = self.memory.lock();
        let (has_work, failure) = (memory.has_work, memory.failure.clone());
        memory.is_flushing = has_work;
        drop(memory);
        let outcome = match failure {
            Some(failure) => Err(io::Error::other(failure)),
            None if has_work => self.flush_or_free_space(files),
            None => Ok(()),
        };
        self.show(files);

        let mut memory = self.memory.lock();
        memory.is_flushing = false;
        match &outcome {
            Ok(()) => memory.flushes += 1,
            Err(error) if is_out_of_space(error) => memory.has_work = true,
            Err(error) => {
                (memory.failure, memory.has_work) = (Some(error.to_string()), false);
                let callbacks = std::mem::take(&mut memory.callbacks);
                drop(memory);
                for callback in callbacks {
                    callback(Err(io::Error::other(error.to_string())));
                }
            }
        }
        outcome
    }

    fn flush_or_free_space(&self, files: &mut Files) -> io::Result<()> {
        loop {
            match self.flush_all(files) {
                Err(error) if is_out_of_space(&error) && self.free_space(files)? => {}
                outcome => return outcome,
            }
        }
    }

    fn flush_all(&self, files: &mut Files) -> io::Result<()> {
        files.roll_if_due()?;
        let mut memory = self.memory.lock();
        let mut records = memory.take_states(!files.head.is_restated);
        memory.add_unsynced_entries(&mut records);
        let (first_needed, waiting) = (memory.first_needed(), memory.callbacks.len());
        memory.has_work = false;
        drop(memory);

        self.store(files, &records, files.reserve())?;
        let is_quiet = {
            let memory = &mut *self.memory.lock();
            memory.ready.extend(memory.callbacks.drain(..waiting));
            !memory.has_work
        };
        if is_quiet {
            files.record_sync()?;
        }
        files.delete_before(first_needed)
    }

    /// Spends the reserve on the streams' states alone, if that lets a segment go. Returns whether
    /// one went.
    fn free_space(&self, files: &mut Files) -> io::Result<bool> {
        let first_needed = self.memory.lock().first_needed();
        if files.count_before(first_needed) == 0 {
            if first_needed < u64::MAX || !files.is_head_worth_deleting() {
                return Ok(false);
            }
            files.roll_on_full_disk()?;
        }
        let states = self.memory.lock().take_states(!files.head.is_restated);
        self.store(files, &states, 0)?;
        files.delete_before(first_needed)?;
        self.show(files);
        files.refill_reserve()?;
        Ok(true)
    }

    /// Also closes the files that were deleted, which frees their space.
    fn show(&self, files: &Files) {
        let earlier = self.memory.lock().show(files);
        drop(earlier);
    }

    fn store(&self, files: &mut Files, records: &[Record], spare: u64) -> io::Result<()> {
        let appended = files.append(records, spare);
        self.show(files);
        let mut memory = self.memory.lock();
        let positions = appended.inspect_err(|_| memory.put_back(records))?;
        files.head.is_restated = true;
        memory.mark_synced(records, &positions);
        for stream in memory.streams.values_mut() {
            stream.uncache_before(files.cache_start());
        }
        Ok(())
    }
}
