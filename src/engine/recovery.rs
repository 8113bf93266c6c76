//! Rebuilding the engine from its log.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use arrayvec::ArrayVec;

use super::{Clock, Config, Engine, MAX_PREFETCH};
use crate::log::{self, Disk, Fsync, Kind, Log, OpenError, Record, Records, Survey};
use crate::store::{Expiry, Item, Key, PARTITIONS, Partition, Position, heap};

/// How many CAS values the log is told in advance may be given out. A restart skips past them,
/// so none repeats even if the clock has stepped back and the last writes were lost.
const CAS_LEASE: u64 = 1 << 40;
/// Tables are laid out by a hash that is seeded at each start, which can move their size a little.
const MEMORY_TOLERANCE: usize = 32 << 10;
const PROGRESS_EVERY: Duration = Duration::from_secs(2);

impl Engine {
    /// An engine that holds what the log on `disk` holds, and logs its writes there.
    pub fn recover(
        config: Config,
        clock: Arc<dyn Clock>,
        disk: Arc<dyn Disk>,
        fsync: Fsync,
    ) -> Result<Arc<Engine>, OpenError> {
        let empty = || Engine::empty(config.clone(), clock.clone());
        let limit = config.memory_limit + MEMORY_TOLERANCE;
        let too_little = |needed: usize| OpenError::TooLittleMemory {
            mebibytes: needed.div_ceil(1 << 20),
        };
        // Loading far past the limit could get the process killed before it can explain.
        let mut engine = empty();
        let survey = match engine.load(&*disk, limit + limit / 8)? {
            Some(survey) => survey,
            None => {
                engine = empty();
                heap::release_free_memory();
                let needed = measure(&*disk, engine.now())?;
                if needed > limit {
                    return Err(too_little(needed));
                }
                // It was larger once, under a larger limit, but ends up fitting.
                engine.load(&*disk, usize::MAX)?.expect("no budget to pass")
            }
        };
        let usage = engine.usage();
        if usage.memory() > limit && !engine.bucket.flush_time().has_passed(engine.now()) {
            return Err(too_little(usage.memory()));
        }
        engine.first_cas = engine.first_cas.max(survey.cas_limit());
        engine.last_cas.store(engine.first_cas, Relaxed);
        engine.log = Some(Log::open(
            disk,
            survey,
            fsync,
            engine.first_cas + CAS_LEASE,
        )?);
        Ok(Arc::new(engine))
    }

    /// Extends the lease on CAS values once half of it is used.
    pub fn renew_cas_lease(&self) -> std::io::Result<()> {
        let (Some(log), cas) = (&self.log, self.last_cas.load(Relaxed)) else {
            return Ok(());
        };
        log.raise_cas_limit(cas + CAS_LEASE / 2, cas + CAS_LEASE)
    }

    /// Replays the log. `None` if that took more than `budget` bytes at some point.
    fn load(&self, disk: &dyn Disk, budget: usize) -> Result<Option<Survey>, OpenError> {
        let (now, mut reported, mut fits) = (self.now(), Instant::now(), true);
        let survey = log::survey(disk, |records, done| {
            if fits {
                self.for_each_prefetched(records, |record, key| self.replay(record, key, now));
                fits = self.memory.used() <= budget;
            }
            if reported.elapsed() >= PROGRESS_EVERY {
                tracing::info!("recovering: {:.0}% of the log read", done * 100.0);
                reported = Instant::now();
            }
        })?;
        for index in 0..PARTITIONS {
            self.change(&mut self.bucket.lock(index), Partition::shrink_to_fit);
        }
        Ok(fits.then_some(survey))
    }

    /// Calls `visit` with each record and its key, if it has one.
    pub(super) fn for_each_prefetched<'a>(
        &self,
        mut records: Records<'a>,
        mut visit: impl FnMut(&Record<'a>, Option<Key<'a>>),
    ) {
        let mut window = ArrayVec::<_, MAX_PREFETCH>::new();
        while records.size() > 0 {
            window.clear();
            window.extend(
                records
                    .by_ref()
                    .take(MAX_PREFETCH)
                    .map(|r| (r, Key::new(r.key))),
            );
            self.bucket
                .prefetch(window.iter().filter_map(|(_, key)| *key));
            window.iter().for_each(|(record, key)| visit(record, *key));
        }
    }

    #[inline]
    fn replay(&self, record: &Record, key: Option<Key>, now: u32) {
        match (record.kind, key) {
            (Kind::Flush, _) => self.bucket.replay_flush(self, Expiry::PAST),
            (Kind::FlushAt, _) => self.bucket.replay_flush(self, record.attributes.expiry),
            (Kind::Put | Kind::Delete, Some(key)) => {
                self.change(&mut self.bucket.lock(key.partition()), |partition| {
                    let position = partition.find(key);
                    if leaves_an_item(record, now) {
                        partition.put(position, key, record.value, record.attributes, now);
                    } else if let Position::Occupied(index) = position {
                        partition.remove(index);
                    }
                });
            }
            (Kind::Put | Kind::Delete, None) => {}
        }
    }
}

fn leaves_an_item(record: &Record, now: u32) -> bool {
    record.kind == Kind::Put && !record.attributes.expiry.has_passed(now)
}

/// The memory that the log's items would take, found without holding them.
fn measure(disk: &dyn Disk, now: u32) -> Result<usize, OpenError> {
    let hasher = RandomState::new();
    let mut partitions = vec![HashMap::<u64, u32>::new(); PARTITIONS];
    log::survey(disk, |records, _| {
        for record in records {
            let Some(key) = Key::new(record.key) else {
                if record.kind == Kind::Flush {
                    partitions.fill(HashMap::new());
                }
                continue;
            };
            let (sizes, name) = (
                &mut partitions[key.partition()],
                hasher.hash_one(record.key),
            );
            if leaves_an_item(&record, now) {
                let size = Item::footprint_of(key, record.value, record.attributes.flags);
                sizes.insert(name, size as u32);
            } else {
                sizes.remove(&name);
            }
        }
    })?;
    let footprint = |sizes: &HashMap<u64, u32>| {
        let items: usize = sizes.values().map(|&size| size as usize).sum();
        items + Partition::table_footprint_for(sizes.len())
    };
    Ok(partitions.iter().map(footprint).sum())
}
