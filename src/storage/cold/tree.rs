//! Sorted maps of plain bytes on a disk. Tests put faulty ones behind these traits.

use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::sync::Arc;

pub use lsm_tree::Slice as Bytes;

use super::error::Result;

pub type KeyRange = Range<Vec<u8>>;
/// Keys and their values. It keeps what it reads from being deleted.
pub type Entries = Box<dyn Iterator<Item = Result<(Bytes, Bytes)>> + Send>;
/// Stands for memory that is in use until it is dropped.
pub type Room = Box<dyn Send + Sync>;
/// Is told the bytes done and the bytes in all, and says whether to go on.
pub type Progress<'a> = dyn FnMut(u64, u64) -> ControlFlow<()> + 'a;

/// Reading an entry up to this size needs no [`Room`].
pub const LARGEST_SMALL_READ: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Walk {
    Forwards,
    Backwards,
    /// Forwards, and around the cache, which a long read would empty of what is hot.
    Once,
}

/// All the trees of a node.
pub trait Trees: Send + Sync {
    fn list(&self) -> Result<Vec<String>>;
    fn open(&self, name: &str) -> Result<Arc<dyn Tree>>;
    /// Makes an empty tree, durably. It is an error if there is one of that name.
    fn create(&self, name: &str) -> Result<Arc<dyn Tree>>;
    /// Atomic and durable. Whoever holds the tree can still use it, and its space comes back when
    /// the last of them lets go.
    fn remove(&self, name: &str) -> Result<()>;
    /// The most memory that the trees' shared caches take.
    fn cache_bytes(&self) -> u64;
    /// The free disk space that merges need, besides room for the largest value.
    fn room_needed(&self) -> u64;
}

pub trait Tree: Send + Sync {
    fn snapshot(&self) -> Arc<dyn Snapshot>;
    /// Starts a change. There is one at a time.
    fn ingest(&self) -> Box<dyn Ingestion + '_>;
    /// Lets merges drop keys in these ranges, in place of the ranges given before. What a read
    /// finds there from now on is unspecified.
    fn discard(&self, ranges: Vec<KeyRange>);
    /// Does a bounded amount of merging, if any is due, and says whether more is.
    fn merge_step(&self) -> Result<bool>;
    /// Whether changes should wait for merges.
    fn is_behind(&self) -> bool;
    /// Rewrites everything in its smallest form.
    fn merge_all(&self, progress: &mut Progress) -> Result<()>;
    fn disk_bytes(&self) -> u64;
    /// What a merge step may need on the disk besides [`Trees::room_needed`].
    fn room_for_large_entries(&self) -> u64 {
        0
    }
    /// By changes and merges since the tree was opened.
    fn bytes_written(&self) -> u64;
}

/// A tree as it was at one moment.
pub trait Snapshot: Send + Sync {
    /// Where the tree is, for error messages.
    fn path(&self) -> &Path;
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>>;
    /// If the key's value may be large, waits until there is memory to read and copy it. Whoever has
    /// room must give it up before asking again, or waiting for anything else.
    fn room_to_get(&self, _key: &[u8]) -> Option<Room> {
        None
    }
    fn range(&self, range: KeyRange, walk: Walk) -> Entries;
}

/// A change to a tree. If it fails or is dropped, it leaves nothing behind.
pub trait Ingestion {
    /// Puts a value, or deletes the key. Keys must ascend, and take 1 to 65,535 bytes.
    ///
    /// `old_len` is the length of the value that this replaces, if there is one. It tells the tree
    /// how much a merge would free.
    fn write(&mut self, key: &[u8], value: Option<&[u8]>, old_len: Option<usize>) -> Result<()>;
    /// Makes the whole change durable, and then visible.
    fn commit(self: Box<Self>) -> Result<()>;
}
