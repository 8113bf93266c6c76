//! The real disk.

use std::fs::{self, DirBuilder, OpenOptions, Permissions, TryLockError};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate, fstatvfs};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use super::disk::{BLOCK, Disk, File};
use super::error::OpenError;

/// A lock on the folder itself would not reach other hosts that share it over NFS.
const LOCK_FILE: &str = "lock";
/// Under a limit on the size of files, the disk is taken to hold this many of the largest.
const FILES_PER_DISK: u64 = 8;

/// A data folder, locked against other processes for as long as this lives.
pub struct Folder {
    path: PathBuf,
    handle: fs::File,
    is_writable: bool,
    _lock: Option<fs::File>,
}

impl Folder {
    /// Opens the folder for writing, making it first if need be.
    pub fn create(path: &Path) -> Result<Folder, OpenError> {
        let path = std::path::absolute(path)?;
        let missing = path.ancestors().take_while(|p| !p.exists()).count();
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&path)?;
        for parent in path.ancestors().skip(1).take(missing) {
            fs::File::open(parent)?.sync_all()?;
        }
        let folder = Folder::open(&path, true)?;
        // One that is in use for other things is not ours to close, and neither is one that
        // belongs to another user. The files in it are private in any case.
        if folder
            .list()?
            .iter()
            .all(|name| name == "lost+found" || name == LOCK_FILE)
        {
            let _ = folder.handle.set_permissions(Permissions::from_mode(0o700));
        }
        Ok(folder)
    }

    pub fn open(path: &Path, is_writable: bool) -> Result<Folder, OpenError> {
        let path = path.canonicalize()?;
        let handle = fs::File::open(&path)?;
        // Release 0.1 locks only this, and must not be writing while its folder is migrated.
        check_locked(handle.try_lock())?;
        let mut options = OpenOptions::new();
        options.read(true).write(is_writable).create(is_writable);
        let lock = match options.mode(0o600).open(path.join(LOCK_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !is_writable => None,
            opened => Some(opened?),
        };
        match &lock {
            Some(lock) if is_writable => check_locked(lock.try_lock())?,
            Some(lock) => check_locked(lock.try_lock_shared())?,
            None => {}
        }
        Ok(Folder {
            path,
            handle,
            is_writable,
            _lock: lock,
        })
    }

    pub fn location(&self) -> &Path {
        &self.path
    }

    fn options(&self) -> OpenOptions {
        let mut options = OpenOptions::new();
        options.read(true).write(self.is_writable).mode(0o600);
        options
    }
}

fn check_locked(outcome: Result<(), TryLockError>) -> Result<(), OpenError> {
    outcome.map_err(|error| match error {
        TryLockError::WouldBlock => OpenError::InUse,
        TryLockError::Error(error) => error.into(),
    })
}

impl Disk for Folder {
    fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    fn capacity(&self) -> io::Result<u64> {
        let stats = fstatvfs(&self.handle)?;
        // A file system with no fixed size reports none.
        let size = Some(stats.f_blocks * stats.f_frsize).filter(|&size| size > 0);
        let largest_file = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        Ok((size.unwrap_or(u64::MAX)).min(largest_file.saturating_mul(FILES_PER_DISK)))
    }

    fn free_space(&self) -> io::Result<u64> {
        let stats = fstatvfs(&self.handle)?;
        Ok(match stats.f_blocks {
            0 => u64::MAX,
            _ => stats.f_bavail * stats.f_frsize,
        })
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        fs::read_dir(&self.path)?
            .map(|entry| entry.map(name))
            .collect()
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(Box::new(self.options().open(self.path(name))?))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        let file = self
            .options()
            .create(true)
            .truncate(true)
            .open(self.path(name));
        Ok(Box::new(file?))
    }

    fn create_unnamed(&self) -> io::Result<Box<dyn File>> {
        Ok(Box::new(tempfile::tempfile_in(&self.path)?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path(from), self.path(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path(name))
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }
}

impl File for fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn allocate(&self, range: Range<u64>) -> io::Result<()> {
        let len = range.end - range.start;
        match rustix::io::retry_on_intr(|| {
            fallocate(self, FallocateFlags::empty(), range.start, len)
        }) {
            Err(Errno::OPNOTSUPP) => {
                let zeros = vec![0; BLOCK];
                range.clone().step_by(BLOCK).try_for_each(|offset| {
                    let len = (range.end - offset).min(BLOCK as u64);
                    self.write_all_at(&zeros[..len as usize], offset)
                })
            }
            outcome => Ok(outcome?),
        }
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    #[cfg(target_os = "linux")]
    fn uncache(&self, range: Range<u64>) {
        use rustix::fs::{Advice, fadvise};
        let len = std::num::NonZeroU64::new(range.end - range.start);
        let _ = fadvise(self, range.start, len, Advice::DontNeed);
    }
}
