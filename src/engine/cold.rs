//! What the buckets of an engine with a disk share: their trees, and the state of the work on them.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::catalog::{Bucket, ColdFiles};
use super::derived::{FrozenIndex, FrozenView};
use crate::model::Refusal;
use crate::storage::cold::{ColdError, Summary, Trees};
use crate::storage::log::Signal;

/// Refusals are plain values that are copied freely, so the text of a cause is kept for good.
const MAX_CAUSES: usize = 256;

pub struct Cold {
    pub trees: Arc<dyn Trees>,
    /// Held for the whole of a checkpoint. It has the one that failed last, if any did.
    pub checkpoint: Mutex<Option<Checkpoint>>,
    /// The trees of flushed and dropped buckets, to be removed once the log has made that safe.
    pub obsolete: Mutex<Vec<String>>,
    pub wake_merger: Signal,
    pub compaction: Mutex<Compaction>,
    pub checkpoints: AtomicU64,
    /// When the oldest change that no checkpoint holds was noticed, or 0 if there is none.
    pub unstored_since: AtomicU32,
    /// By the trees that have been removed.
    pub bytes_written: AtomicU64,
    /// The first that was met. Only a repair mends it.
    pub damage: OnceLock<Refusal>,
    causes: Mutex<HashSet<&'static String>>,
}

/// What has been frozen, and is yet to be stored.
pub struct Checkpoint {
    /// The first segment of the log that it does not cover.
    pub segment: u64,
    pub began: u32,
    pub buckets: Vec<FrozenBucket>,
}

pub struct FrozenBucket {
    pub bucket: Arc<Bucket>,
    pub generation: u64,
    pub files: Option<Arc<ColdFiles>>,
    pub summary: Summary,
    pub indexes: Vec<FrozenIndex>,
    pub views: Vec<FrozenView>,
}

/// How `tallyd compact` stands. Runs are numbered from 1.
#[derive(Clone, Copy, Debug, Default)]
pub struct Compaction {
    pub requested: u64,
    pub started: u64,
    pub finished: u64,
    /// How far the present run is, from 0 to 1.
    pub progress: f64,
    /// Of the last run that finished.
    pub failure: Option<Refusal>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ColdStatus {
    /// That have succeeded since the start.
    pub checkpoints: u64,
    /// The age of the oldest change that only the log and memory hold.
    pub lag_seconds: u32,
    /// About how much the next checkpoint has to store.
    pub lag_bytes: u64,
    /// How often a write has waited for a checkpoint.
    pub write_waits: u64,
    /// By checkpoints and merges since the start.
    pub bytes_written: u64,
    pub cache_bytes: u64,
}

impl Cold {
    pub fn new(trees: Arc<dyn Trees>) -> Cold {
        Cold {
            trees,
            checkpoint: Mutex::default(),
            obsolete: Mutex::default(),
            wake_merger: Signal::default(),
            compaction: Mutex::default(),
            checkpoints: 0.into(),
            unstored_since: 0.into(),
            bytes_written: 0.into(),
            damage: OnceLock::new(),
            causes: Mutex::default(),
        }
    }

    pub fn retire(&self, files: &ColdFiles) {
        (self.bytes_written).fetch_add(files.store.bytes_written(), Relaxed);
        self.obsolete.lock().push(files.name.clone());
    }

    /// Logs each cause the first time that it is met.
    #[cold]
    pub fn refusal(&self, error: &ColdError) -> Refusal {
        if error.is_disk_full() {
            return Refusal::DiskFull;
        }
        let mut causes = self.causes.lock();
        // It goes into replies, where a line end in a folder's name must not end the line.
        let mut cause = error.to_string().replace(char::is_control, " ");
        if causes.len() >= MAX_CAUSES && !causes.contains(&cause) {
            cause = "many cold files cannot be read. Run `tallyd check`".to_owned();
        }
        let refusal = Refusal::ColdFiles(causes.get(&cause).copied().unwrap_or_else(|| {
            tracing::error!("{cause}");
            let cause = &*Box::leak(Box::new(cause));
            causes.insert(cause);
            cause
        }));
        if error.is_damage() {
            self.damage.get_or_init(|| refusal);
        }
        refusal
    }
}
