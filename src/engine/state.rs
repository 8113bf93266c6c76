//! All that one node holds. Nothing is shared between two engines in a process.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::catalog::{Bucket, Catalog, Usage};
use super::clock::Clock;
use super::cold::{Cold, ColdStatus, Compaction};
use super::config::{Config, WhenFull};
use super::derived::{Derivation, Extractor, Summarizer, View};
use super::feed::{Allowance, EventCount, Tally};
use super::listings::Listings;
use super::memory::Memory;
use super::reserve::Reserve;
use super::scratch::Scratch;
use super::spare_cores::SpareCores;
use super::stats::{Registry, Totals};
use crate::model::{Manifests, Refusal, Stamp, bucket_of};
use crate::storage::cold::{ColdError, Trees};
use crate::storage::log::Log;
use crate::storage::memory::Heap;

/// Turns the definition of an index or a view into code. The engine itself knows no query language.
pub type Compile = fn(&Arc<Engine>, &str) -> Result<Derivation, String>;

pub struct Engine {
    pub(super) config: Config,
    clock: Arc<dyn Clock>,
    pub(super) catalog: Catalog,
    pub(super) heap: Arc<Heap>,
    pub(super) memory: Memory,
    reserve: Arc<Reserve>,
    /// Only an engine with a disk has it.
    pub(super) cold: Option<Cold>,
    /// Only a disk holds definitions, and only a cluster, which has one, is sent any.
    compile: Option<Compile>,
    /// Set once recovery has read it, so that what is replayed is not logged again.
    pub(super) log: OnceLock<Arc<Log>>,
    /// Set with the log.
    pub(super) scratch: OnceLock<Arc<Scratch>>,
    /// At least the stamps that no partition remembers: of earlier runs, and of dropped buckets.
    forgotten_stamp: AtomicU64,
    pub(super) last_derived_id: Mutex<Stamp>,
    run_id: u64,
    pub(super) stats: Arc<Registry>,
    pub(super) tally: Tally,
    pub(super) allowance: Allowance,
    pub(super) listings: Listings,
    /// One is held while a source's events are stored, as a retry may overtake its first try.
    pub(super) source_turns: [Mutex<()>; 256],
    spare_cores: SpareCores,
    pub(super) sweep: SweepState,
    pub(super) eviction: CachePadded<EvictionState>,
}

#[derive(Default)]
pub(super) struct SweepState {
    /// The partition where the next search for room starts.
    pub hand: AtomicUsize,
    /// The time of the last whole sweep. Until the clock moves on, another would find nothing.
    pub swept_at: AtomicU32,
    /// Held for one partition, so that a search for room waits for what another is freeing.
    pub busy: Mutex<()>,
}

#[derive(Default)]
pub(super) struct EvictionState {
    /// The partition where the next sample starts.
    pub hand: AtomicUsize,
    /// The stamps at which the last two periods of eviction began, the earlier first.
    pub period_starts: [AtomicU64; 2],
    pub evicted_in_period: AtomicUsize,
}

impl Engine {
    /// An engine that keeps its items in memory alone.
    pub fn new(config: Config, clock: Arc<dyn Clock>) -> Arc<Engine> {
        Engine::with_trees(config, clock, None)
    }

    pub(super) fn with_trees(
        config: Config,
        clock: Arc<dyn Clock>,
        disk: Option<(Arc<dyn Trees>, Compile)>,
    ) -> Arc<Engine> {
        let (trees, compile) = disk.unzip();
        let cache = trees.as_ref().map_or(0, |trees| trees.cache_bytes());
        let reserve = Reserve::new(config.reserve());
        Arc::new(Engine {
            cold: trees.map(Cold::new),
            compile,
            catalog: Catalog::default(),
            heap: Heap::new(),
            memory: Memory::new(config.memory_limit.saturating_sub(cache as usize)),
            allowance: Allowance::new(reserve.clone()),
            reserve,
            log: OnceLock::new(),
            scratch: OnceLock::new(),
            forgotten_stamp: 0.into(),
            last_derived_id: Mutex::default(),
            run_id: fastrand::u64(1..),
            stats: Arc::default(),
            tally: Tally::default(),
            listings: Listings::default(),
            source_turns: [const { Mutex::new(()) }; 256],
            spare_cores: SpareCores::new(config.scan_cores),
            sweep: Default::default(),
            eviction: Default::default(),
            config,
            clock,
        })
    }

    #[inline]
    pub fn log(&self) -> Option<&Log> {
        self.log.get().map(Arc::as_ref)
    }

    pub fn extractor(self: &Arc<Engine>, definition: &str) -> Result<Box<dyn Extractor>, String> {
        match self.compile.expect("it has a disk")(self, definition)? {
            Derivation::Index(extractor) => Ok(extractor),
            Derivation::View(_) => Err("it defines no index".into()),
        }
    }

    pub fn summarizer(self: &Arc<Engine>, definition: &str) -> Result<Box<dyn Summarizer>, String> {
        match self.compile.expect("it has a disk")(self, definition)? {
            Derivation::View(summarizer) => Ok(summarizer),
            Derivation::Index(_) => Err("it defines no view".into()),
        }
    }

    /// Each with its bucket's name.
    pub fn views(&self) -> Vec<(String, Arc<View>)> {
        let by_bucket = self
            .catalog
            .by_name(|bucket| bucket.views.all())
            .into_iter();
        (by_bucket
            .flat_map(|(name, views)| views.into_iter().map(move |view| (name.clone(), view))))
        .collect()
    }

    pub fn reserve(&self) -> &Arc<Reserve> {
        &self.reserve
    }

    /// `None` if there is no disk.
    pub fn scratch(&self) -> Option<&Arc<Scratch>> {
        self.scratch.get()
    }

    pub fn spare_cores(&self) -> &SpareCores {
        &self.spare_cores
    }

    pub fn heap(&self) -> &Arc<Heap> {
        &self.heap
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The Unix time in seconds.
    pub fn now(&self) -> u32 {
        self.since_epoch().as_secs() as u32
    }

    #[inline]
    pub fn since_epoch(&self) -> Duration {
        self.clock.since_epoch()
    }

    /// Differs after each restart, when sequence numbers skip ahead.
    pub fn run_id(&self) -> u64 {
        self.run_id
    }

    #[inline]
    pub(super) fn forgotten_stamp(&self) -> Stamp {
        Stamp(self.forgotten_stamp.load(Relaxed))
    }

    pub(super) fn forget_stamps_up_to(&self, stamp: Stamp) {
        self.forgotten_stamp.fetch_max(stamp.0, Relaxed);
    }

    pub fn manifests(&self) -> Arc<Manifests> {
        self.catalog.read().manifests()
    }

    /// In alphabetical order.
    pub fn keyspace_names(&self) -> Vec<String> {
        let names = self.catalog.by_name(|_| ()).into_iter();
        names.map(|(name, ())| name).collect()
    }

    /// In alphabetical order.
    pub fn usage_by_keyspace(&self) -> Vec<(String, Usage)> {
        self.catalog.by_name(Bucket::usage)
    }

    /// How many writes each bucket's quota has refused.
    pub fn quota_refusals(&self) -> BTreeMap<String, u64> {
        let mut sums = BTreeMap::new();
        for (name, count) in (self.catalog).by_name(|it| it.quota.refusals.load(Relaxed)) {
            *sums.entry(bucket_of(&name).to_owned()).or_default() += count;
        }
        sums
    }

    /// Of all buckets.
    pub fn usage(&self) -> Usage {
        self.usage_by_keyspace()
            .into_iter()
            .map(|(_, usage)| usage)
            .sum()
    }

    pub fn totals(&self) -> Totals {
        self.stats.totals()
    }

    /// Not affected by [`Engine::reset_totals`].
    pub fn totals_since_start(&self) -> Totals {
        self.stats.totals_since_start()
    }

    pub fn event_counts(&self) -> Vec<EventCount> {
        self.tally.counts()
    }

    pub fn reset_totals(&self) {
        self.stats.reset();
    }

    /// Fails while writes are refused, and once a cold file has been found damaged.
    pub fn check_health(&self) -> Result<(), Refusal> {
        self.check_writable()?;
        let damage = self.cold.as_ref().and_then(|cold| cold.damage.get());
        damage.map_or(Ok(()), |&refusal| Err(refusal))
    }

    /// Why writes are being refused, if they are.
    pub fn check_writable(&self) -> Result<(), Refusal> {
        match self.log() {
            Some(log) => log.check_writable(),
            None if self.config.when_full == WhenFull::Refuse && self.memory.is_full() => {
                Err(Refusal::OutOfMemory)
            }
            None => Ok(()),
        }
    }

    /// `None` if there is no disk.
    pub fn cold_status(&self) -> Option<ColdStatus> {
        let (cold, backlog) = (self.cold.as_ref()?, self.log()?.backlog());
        let buckets = self.catalog.all();
        let files = buckets.iter().filter_map(|bucket| bucket.cold.files());
        let written: u64 = files.map(|files| files.store.bytes_written()).sum();
        Some(ColdStatus {
            checkpoints: cold.checkpoints.load(Relaxed),
            lag_seconds: match cold.unstored_since.load(Relaxed) {
                0 => 0,
                since => self.now().saturating_sub(since),
            },
            lag_bytes: backlog.recent.bytes + backlog.unfinished.bytes,
            write_waits: backlog.waits,
            bytes_written: written + cold.bytes_written.load(Relaxed),
            cache_bytes: cold.trees.cache_bytes(),
        })
    }

    /// Asks for everything to be moved to its smallest form on disk. Returns the number of the run
    /// that will do so, or `None` if there is no disk.
    pub fn request_compaction(&self) -> Option<u64> {
        let cold = self.cold.as_ref()?;
        let mut compaction = cold.compaction.lock();
        compaction.requested = compaction.started + 1;
        cold.wake_merger.raise();
        Some(compaction.requested)
    }

    pub fn compaction(&self) -> Option<Compaction> {
        Some(*self.cold.as_ref()?.compaction.lock())
    }

    /// The free disk space that merges need.
    pub(super) fn merge_room(&self) -> u64 {
        let buckets = self.catalog.all();
        let files = buckets.iter().filter_map(|bucket| bucket.cold.files());
        let room = |cold: &Cold| {
            files
                .map(|files| files.store.merge_room(&*cold.trees))
                .max()
        };
        self.cold.as_ref().and_then(room).unwrap_or(0)
    }

    #[cold]
    pub fn cold_refusal(&self, error: ColdError) -> Refusal {
        (self.cold.as_ref().expect("only a disk has cold files")).refusal(&error)
    }
}
