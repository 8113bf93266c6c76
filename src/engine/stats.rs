//! Statistics. Each client counts on its own, so that counting shares no cache line.

use std::collections::HashMap;
use std::ops::Index;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use strum::{EnumCount, EnumIter, IntoStaticStr};

/// The names, in snake case, are the ones that `stats` reports.
#[derive(Clone, Copy, Debug, PartialEq, EnumCount, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Stat {
    TotalConnections,
    RejectedConnections,
    CmdSet,
    CmdFlush,
    CmdMeta,
    GetHits,
    GetMisses,
    GetExpired,
    DeleteMisses,
    DeleteHits,
    IncrMisses,
    IncrHits,
    DecrMisses,
    DecrHits,
    CasMisses,
    CasHits,
    CasBadval,
    TouchHits,
    TouchMisses,
    StoreTooLarge,
    StoreNoMemory,
    StoreNoDisk,
    AuthCmds,
    AuthErrors,
    BytesRead,
    BytesWritten,
    TotalItems,
    ExpiredUnfetched,
    EvictedUnfetched,
    Evictions,
    Reclaimed,
    /// Commands that made their counter. memcached counts those neither as hits nor as misses.
    IncrCreates,
    DecrCreates,
    /// Writes that failed in silence because the client asked for no reply.
    NoreplyErrors,
    /// Requests that could not be understood.
    BadRequests,
    /// Look-ups of one key in the cold files.
    ColdReads,
    /// Items that left memory and stayed on disk.
    PagedOut,
    /// Writes refused by a bucket's quota.
    StoreOverQuota,
    /// Requests for which a user lacked the right.
    AccessDenied,
    /// Tombstones whose extended attributes were dropped, for their age or for room in a cache.
    TombstonesPurged,
    /// Pieces of views that were read from their totals.
    ViewReads,
    /// Reads of views that had to run the view's query instead.
    ViewScans,
}

#[derive(Clone, Copy)]
pub struct Totals([u64; Stat::COUNT]);

impl Default for Totals {
    fn default() -> Totals {
        Totals([0; Stat::COUNT])
    }
}

impl Index<Stat> for Totals {
    type Output = u64;

    fn index(&self, stat: Stat) -> &u64 {
        &self.0[stat as usize]
    }
}

impl Totals {
    fn absorb(&mut self, counters: &Counters) {
        for (total, counter) in self.0.iter_mut().zip(&counters.0) {
            *total += counter.load(Relaxed);
        }
    }
}

/// Written by one client and read by anyone.
#[repr(align(64))]
struct Counters([AtomicU64; Stat::COUNT]);

/// One client's statistics, which join the totals when it is dropped.
pub struct Recorder {
    counters: Arc<Counters>,
    registry: Arc<Registry>,
}

impl Recorder {
    #[inline]
    pub fn note(&self, stat: Stat) {
        self.add(stat, 1);
    }

    #[inline]
    pub fn add(&self, stat: Stat, amount: u64) {
        let counter = &self.counters.0[stat as usize];
        counter.store(counter.load(Relaxed) + amount, Relaxed);
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        let mut clients = self.registry.0.lock();
        clients.live.remove(&Arc::as_ptr(&self.counters).addr());
        clients.departed.absorb(&self.counters);
    }
}

#[derive(Default)]
pub struct Registry(Mutex<Clients>);

#[derive(Default)]
struct Clients {
    /// By address.
    live: HashMap<usize, Arc<Counters>>,
    departed: Totals,
    at_last_reset: Totals,
}

impl Clients {
    fn since_start(&self) -> Totals {
        let mut totals = self.departed;
        self.live.values().for_each(|live| totals.absorb(live));
        totals
    }
}

impl Registry {
    pub fn recorder(self: &Arc<Registry>) -> Recorder {
        let counters = Arc::new(Counters([const { AtomicU64::new(0) }; Stat::COUNT]));
        let address = Arc::as_ptr(&counters).addr();
        self.0.lock().live.insert(address, counters.clone());
        let registry = self.clone();
        Recorder { counters, registry }
    }

    pub fn totals(&self) -> Totals {
        let clients = self.0.lock();
        let (now, then) = (clients.since_start(), clients.at_last_reset);
        Totals(std::array::from_fn(|stat| now.0[stat] - then.0[stat]))
    }

    pub fn totals_since_start(&self) -> Totals {
        self.0.lock().since_start()
    }

    pub fn reset(&self) {
        let mut clients = self.0.lock();
        clients.at_last_reset = clients.since_start();
    }
}
