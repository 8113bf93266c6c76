//! One partition's items, with all else that its lock guards.

use std::iter::Sum;

use crate::engine::derived::CounterList;
use crate::model::Stamp;
use crate::storage::memory::{Item, Locks, Partition, RecentWrites};

/// Reported in place of a locked item's CAS, which is the key to its lock.
const HIDDEN_CAS: u64 = u64::MAX;

/// In this order, a read touches as few cache lines as it can.
#[derive(Default)]
#[repr(C)]
pub struct Shard {
    pub items: Partition,
    pub locks: Locks,
    pub recent_writes: RecentWrites,
    pub last_stamp: Stamp,
    /// The items that are not tombstones, and the length of their keys and values.
    pub item_count: usize,
    pub data_bytes: usize,
    pub counters: CounterList,
}

impl Shard {
    /// The memory that it takes, as `-m` counts it.
    #[inline]
    pub fn footprint(&self) -> usize {
        self.items.footprint() + self.counters.footprint()
    }

    /// The CAS that anyone who reads `item` is told.
    #[inline]
    pub fn reported_cas(&self, item: &Item, now: u32) -> u64 {
        match self.locks.holds(item.cas(), now) {
            true => HIDDEN_CAS,
            false => item.cas(),
        }
    }

    pub fn usage(&self) -> Usage {
        Usage {
            items: self.item_count,
            item_bytes: self.items.item_bytes(),
            table_bytes: self.footprint() - self.items.item_bytes(),
            index_bytes: 0,
            data_bytes: self.data_bytes,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub items: usize,
    pub item_bytes: usize,
    pub table_bytes: usize,
    pub index_bytes: usize,
    /// The length of all keys and values.
    pub data_bytes: usize,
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
            item_bytes: a.item_bytes + b.item_bytes,
            table_bytes: a.table_bytes + b.table_bytes,
            index_bytes: a.index_bytes + b.index_bytes,
            data_bytes: a.data_bytes + b.data_bytes,
        })
    }
}
