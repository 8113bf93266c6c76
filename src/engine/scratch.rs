//! The disk space for work in progress: files without a name, in the data folder.
//!
//! The system frees such a file when it is closed, however the process ends. Together they take at
//! most half of the space that the log can do without, and give way if that shrinks.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fmt, io};

use crate::storage::log::{Disk, File, Log, is_out_of_space};

/// However large the disk is.
const MAX_SCRATCH: u64 = 64 << 30;

pub struct Scratch {
    disk: Arc<dyn Disk>,
    log: Arc<Log>,
    used: AtomicU64,
    written: AtomicU64,
}

#[derive(Debug, thiserror::Error)]
pub enum ScratchError {
    #[error("statements may spill {} MiB to the disk, with the space that it has free", .0 >> 20)]
    Full(u64),
    #[error("a spill file in the data folder failed: {0}")]
    Failed(#[from] io::Error),
}

/// It only grows. Its space goes back when it is dropped.
pub struct ScratchFile {
    scratch: Arc<Scratch>,
    file: Box<dyn File>,
    size: AtomicU64,
}

impl fmt::Debug for Scratch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Scratch")
    }
}

impl Scratch {
    pub fn new(disk: Arc<dyn Disk>, log: Arc<Log>) -> Arc<Scratch> {
        Arc::new(Scratch {
            disk,
            log,
            used: 0.into(),
            written: 0.into(),
        })
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// Since the start.
    pub fn written(&self) -> u64 {
        self.written.load(Relaxed)
    }

    pub fn create(self: &Arc<Scratch>) -> Result<ScratchFile, ScratchError> {
        let file = self.disk.create_unnamed();
        Ok(ScratchFile {
            file: file.map_err(|error| self.failure(error))?,
            scratch: self.clone(),
            size: 0.into(),
        })
    }

    /// What all the files may hold, as the disk stands now.
    pub fn limit(&self) -> io::Result<u64> {
        let free_without_them = self.disk.free_space()?.saturating_add(self.used());
        let spare = free_without_them.saturating_sub(self.log.space().wanted_free);
        Ok((spare / 2).min(MAX_SCRATCH))
    }

    fn failure(&self, error: io::Error) -> ScratchError {
        match is_out_of_space(&error) {
            true => ScratchError::Full(self.used()),
            false => error.into(),
        }
    }
}

impl ScratchFile {
    pub fn size(&self) -> u64 {
        self.size.load(Relaxed)
    }

    pub fn append(&self, bytes: &[u8]) -> Result<(), ScratchError> {
        let (scratch, len) = (&self.scratch, bytes.len() as u64);
        let limit = scratch.limit()?;
        let grown = |used| Some(used + len).filter(|&used| used <= limit);
        (scratch.used.fetch_update(Relaxed, Relaxed, grown))
            .map_err(|_| ScratchError::Full(limit))?;
        scratch.written.fetch_add(len, Relaxed);
        let offset = self.size.fetch_add(len, Relaxed);
        (self.file.write(offset, bytes)).map_err(|error| scratch.failure(error))
    }

    /// Fills all of `buffer`. It fails if the log has come to need this file's space.
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), ScratchError> {
        let Scratch { disk, log, .. } = &*self.scratch;
        if disk.free_space()? < log.space().wanted_free {
            return Err(ScratchError::Full(self.scratch.limit()?));
        }
        Ok(self.file.read(offset, buffer)?)
    }
}

impl Drop for ScratchFile {
    fn drop(&mut self) {
        self.scratch.used.fetch_sub(self.size(), Relaxed);
    }
}
