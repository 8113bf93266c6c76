//! The part of a bucket that is on disk.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed};

use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use crate::storage::cold::{ColdStore, ExpiryCursor, OldHours};

/// The cold files of one generation of a bucket.
pub struct ColdFiles {
    pub name: String,
    pub store: ColdStore,
    pub reaping: Mutex<Reaping>,
}

/// How far the removal of their lapsed items has got.
#[derive(Default)]
pub struct Reaping {
    pub expired: ExpiryCursor,
    pub old_hours: Option<OldHours>,
}

impl ColdFiles {
    pub fn new(name: String, store: ColdStore) -> ColdFiles {
        let reaping = Mutex::default();
        ColdFiles {
            name,
            store,
            reaping,
        }
    }

    /// `segment` is that of their first checkpoint, so a later generation has a higher one.
    pub fn name_for(keyspace: u32, segment: u64) -> String {
        format!("{keyspace}-{segment:010}")
    }

    /// The keyspace and the segment that a name was made from.
    pub fn parse_name(name: &str) -> Option<(u32, u64)> {
        let (keyspace, segment) = name.split_once('-')?;
        Some((keyspace.parse().ok()?, segment.parse().ok()?))
    }

    /// Each name with its keyspace. A later generation comes before an earlier one.
    pub fn newest_first(mut names: Vec<String>) -> impl Iterator<Item = (u32, String)> {
        names.sort_unstable_by_key(|name| ColdFiles::parse_name(name));
        let with_keyspace = |name: String| Some((ColdFiles::parse_name(&name)?.0, name));
        names.into_iter().rev().filter_map(with_keyspace)
    }
}

/// How much of a bucket is in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Residence {
    /// So a key that memory lacks is absent.
    Whole,
    Part,
    /// Part, but nothing has left since the rest began to be read in.
    Loading,
}

#[derive(Default)]
pub struct ColdPart {
    files: RwLock<Option<Arc<ColdFiles>>>,
    residence: AtomicU8,
    /// Counts flushes. It changes only while every partition is locked.
    generation: AtomicU64,
    /// The items and bytes that the files held at the start. The partitions count from there.
    initial: RwLock<(usize, usize)>,
    /// It needs a checkpoint even if no item has changed.
    pub wants_checkpoint: AtomicBool,
}

impl ColdPart {
    pub fn files(&self) -> Option<Arc<ColdFiles>> {
        self.files.read().clone()
    }

    #[inline]
    pub fn borrow_files(&self) -> RwLockReadGuard<'_, Option<Arc<ColdFiles>>> {
        self.files.read()
    }

    /// For the files that a start finds.
    pub fn attach(&self, files: ColdFiles, items: usize, data_bytes: usize) {
        *self.files.write() = Some(Arc::new(files));
        *self.initial.write() = (items, data_bytes);
        self.set_residence(Residence::Part);
    }

    /// For the files that a first checkpoint has made. A partition must be locked.
    pub fn adopt(&self, files: Arc<ColdFiles>) {
        *self.files.write() = Some(files);
    }

    /// Returns the files of the generation that ends.
    pub fn begin_generation(&self) -> Option<Arc<ColdFiles>> {
        self.generation.fetch_add(1, Relaxed);
        *self.initial.write() = (0, 0);
        self.set_residence(Residence::Whole);
        self.files.write().take()
    }

    pub fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    pub fn initial(&self) -> (usize, usize) {
        *self.initial.read()
    }

    /// Under a partition's lock, it is true of that partition.
    #[inline]
    pub fn is_all_in_memory(&self) -> bool {
        self.residence.load(Relaxed) == Residence::Whole as u8
    }

    #[inline]
    pub fn set_residence(&self, residence: Residence) {
        // Every miss reads it, so it is written only to change it.
        if self.residence.load(Relaxed) != residence as u8 {
            self.residence.store(residence as u8, Relaxed);
        }
    }

    /// Returns whether it was `from`.
    pub fn change_residence(&self, from: Residence, to: Residence) -> bool {
        (self
            .residence
            .compare_exchange(from as u8, to as u8, Relaxed, Relaxed))
        .is_ok()
    }
}
