//! One partition's items, with all else that its lock guards.

use std::iter::Sum;
use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use crate::engine::derived::CounterList;
use crate::model::{Retention, Stamp};
use crate::storage::memory::{Locks, Partition, RecentWrites, Unstored};

/// Reported in place of a locked item's CAS, which is the key to its lock.
pub const HIDDEN_CAS: u64 = u64::MAX;

/// In this order, a read touches as few cache lines as it can.
#[derive(Default)]
#[repr(C)]
pub struct Shard {
    pub items: Partition,
    pub locks: Locks,
    pub recent_writes: RecentWrites,
    pub last_stamp: Stamp,
    /// How many items it has gained since the start, in memory or not, and how many bytes of keys
    /// and values.
    pub item_gain: isize,
    pub data_gain: isize,
    pub unstored: Unstored,
    pub counters: CounterList,
}

impl Shard {
    /// The memory that it takes, as `-m` counts it.
    #[inline]
    pub fn footprint(&self) -> usize {
        self.items.footprint() + self.counters.footprint() + self.unstored.footprint()
    }

    /// The CAS that anyone who reads an item is told.
    #[inline]
    pub fn reported_cas(&self, cas: u64, now: u32) -> u64 {
        match self.locks.holds(cas, now) {
            true => HIDDEN_CAS,
            false => cas,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// In memory or not.
    pub items: usize,
    /// The length of their keys and values.
    pub data_bytes: usize,
    pub items_in_memory: usize,
    pub item_bytes: usize,
    pub table_bytes: usize,
    /// Of its indexes and views.
    pub index_bytes: usize,
    /// The size of the cold files, indexes included.
    pub cold_bytes: u64,
    /// The length of the keys and values that those hold.
    pub cold_data_bytes: u64,
    /// The limit on `data_bytes`. A sum of buckets has none.
    pub quota: Option<u64>,
    pub retention: Retention,
    /// In seconds.
    pub max_ttl: Option<NonZeroU32>,
}

impl Usage {
    /// What counts towards the memory limit.
    pub fn memory(&self) -> usize {
        self.item_bytes + self.table_bytes + self.index_bytes
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Usage>>(parts: I) -> Usage {
        parts.fold(Usage::default(), |a, b| Usage {
            items: a.items + b.items,
            data_bytes: a.data_bytes + b.data_bytes,
            items_in_memory: a.items_in_memory + b.items_in_memory,
            item_bytes: a.item_bytes + b.item_bytes,
            table_bytes: a.table_bytes + b.table_bytes,
            index_bytes: a.index_bytes + b.index_bytes,
            cold_bytes: a.cold_bytes + b.cold_bytes,
            cold_data_bytes: a.cold_data_bytes + b.cold_data_bytes,
            ..Usage::default()
        })
    }
}
