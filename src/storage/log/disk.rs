//! What the log needs from a disk: one flat folder of files.
//!
//! Nothing is assumed to survive a power cut until it is synced, and then only that: a file's
//! sync covers its bytes and length, and the folder's covers the names.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::PathBuf;

/// How much is read or written at a time when going through a file.
pub(super) const BLOCK: usize = 1 << 20;

pub trait Disk: Send + Sync {
    /// For messages.
    fn path(&self, name: &str) -> PathBuf;
    /// The size of the whole file system, which the log scales its own sizes to.
    fn capacity(&self) -> io::Result<u64>;
    /// How much more this process may write.
    fn free_space(&self) -> io::Result<u64>;
    fn list(&self) -> io::Result<Vec<String>>;
    fn open(&self, name: &str) -> io::Result<Box<dyn File>>;
    /// Makes an empty file, in place of any other of that name.
    fn create(&self, name: &str) -> io::Result<Box<dyn File>>;
    /// Makes an empty file that is gone once it is dropped, or the process ends.
    fn create_unnamed(&self) -> io::Result<Box<dyn File>> {
        Err(ErrorKind::Unsupported.into())
    }
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

pub trait File: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    /// Fills all of `buffer`.
    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    /// Writes all of `bytes`.
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Extends the file from `range.start`, its size, with zeros that have their space on disk.
    fn allocate(&self, range: Range<u64>) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Says that a synced range need not stay in memory.
    fn uncache(&self, _range: Range<u64>) {}
}

/// Calls `visit` with the offset and bytes of each block of `range`.
pub fn for_each_block(
    file: &dyn File,
    range: Range<u64>,
    mut visit: impl FnMut(u64, &[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut block = Vec::new();
    for offset in range.clone().step_by(BLOCK) {
        block.resize((range.end - offset).min(BLOCK as u64) as usize, 0);
        file.read(offset, &mut block)?;
        visit(offset, &block)?;
    }
    Ok(())
}

/// Where the last byte of `range` that is not zero ends; its start if there is none.
pub fn end_of_data(file: &dyn File, range: Range<u64>) -> io::Result<u64> {
    let (mut end, zeros) = (range.start, vec![0; BLOCK]);
    for_each_block(file, range, |offset, block| {
        // Most blocks are space set aside, and comparing is far quicker than searching.
        if !zeros.starts_with(block)
            && let Some(last) = block.iter().rposition(|&byte| byte != 0)
        {
            end = offset + last as u64 + 1;
        }
        Ok(())
    })?;
    Ok(end)
}

/// Copies `range` to a new synced file named `stem`, with a number added if that name is taken.
pub(super) fn keep_copy(
    disk: &dyn Disk,
    file: &dyn File,
    range: Range<u64>,
    stem: &str,
) -> io::Result<PathBuf> {
    let taken = disk.list()?;
    let mut names = std::iter::once(stem.to_owned()).chain((2..).map(|n| format!("{stem}-{n}")));
    let name = names.find(|name| !taken.contains(name)).expect("no end");
    let copy = disk.create(&name)?;
    let start = range.start;
    for_each_block(file, range, |offset, block| {
        copy.write(offset - start, block)
    })
    .and_then(|()| copy.sync())
    .and_then(|()| disk.sync())
    .inspect_err(|_| drop(disk.remove(&name)))?;
    Ok(disk.path(&name))
}

pub fn is_out_of_space(error: &io::Error) -> bool {
    use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
}
