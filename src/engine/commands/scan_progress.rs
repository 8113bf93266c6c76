//! How far a scan has got, which is all that the threads that make it together share.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use parking_lot::RwLock;

use super::cold_scan::ColdScan;
use super::key_set::KeySet;
use crate::engine::reserve::Grant;
use crate::model::PARTITIONS;

#[derive(Default)]
pub struct Progress {
    /// Every step holds it, so none is under way when the phase changes.
    pub stage: RwLock<Stage>,
    pub tables: Tables,
}

#[derive(Default)]
pub struct Stage {
    pub phase: Phase,
    /// The keys whose versions in the cold files are out of date.
    pub changed: KeySet,
    pub memory: Option<Grant>,
}

#[derive(Default)]
pub enum Phase {
    #[default]
    Tables,
    Changed {
        partition: usize,
    },
    Cold {
        scan: ColdScan,
        generation: u64,
        has_visited_tables: bool,
    },
    Done,
}

/// What has been visited in the tables. Each is gone through by one thread, in order of hash.
pub struct Tables {
    unclaimed: AtomicUsize,
    next_hashes: [AtomicU32; PARTITIONS],
}

impl Default for Tables {
    fn default() -> Tables {
        Tables {
            unclaimed: AtomicUsize::new(0),
            next_hashes: [const { AtomicU32::new(0) }; PARTITIONS],
        }
    }
}

impl Tables {
    /// A partition that no other thread will visit, unless none is left.
    pub fn claim(&self) -> Option<usize> {
        Some(self.unclaimed.fetch_add(1, Relaxed)).filter(|&partition| partition < PARTITIONS)
    }

    /// Whatever has a lower hash has been visited.
    #[inline]
    pub fn next_hash(&self, partition: usize) -> u32 {
        self.next_hashes[partition].load(Relaxed)
    }

    /// With `None`, the whole partition has been visited.
    pub fn advance(&self, partition: usize, next_hash: Option<u32>) {
        self.next_hashes[partition].store(next_hash.unwrap_or(u32::MAX), Relaxed);
    }

    pub fn any_visited(&self) -> bool {
        (0..PARTITIONS).any(|partition| self.next_hash(partition) > 0)
    }
}
