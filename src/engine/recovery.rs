//! Starting an engine from its log.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::replay::{measure, replay};
use super::{Clock, Config, Engine};
use crate::storage::log::{Disk, Fsync, Log, OpenError};
use crate::storage::memory::heap;

/// How many CAS values the log is told in advance may be given out. A restart skips past them,
/// so none repeats even if the clock has stepped back and the last writes were lost.
const CAS_LEASE: u64 = 1 << 40;
/// Tables are laid out by a hash that is seeded at each start, which can move their size a little.
const MEMORY_TOLERANCE: usize = 32 << 10;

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
        // Loading far past the limit could get the process killed before it can explain.
        let mut engine = empty();
        let survey = match replay(&mut engine, &*disk, limit + limit / 8)? {
            Some(survey) => survey,
            None => {
                engine = empty();
                heap::release_free_memory();
                check_fits(measure(&*disk, engine.now())?, &config)?;
                // It was larger once, under a larger limit, but ends up fitting.
                replay(&mut engine, &*disk, usize::MAX)?.expect("no budget to pass")
            }
        };
        let buckets = engine.catalog.all();
        engine.check_fits()?;
        engine.first_cas = engine.first_cas.max(survey.cas_limit());
        engine.last_cas.store(engine.first_cas, Relaxed);
        engine.log = Some(Log::open(
            disk,
            survey,
            fsync,
            engine.first_cas + CAS_LEASE,
        )?);
        (buckets.iter()).for_each(|bucket| bucket.catch_up(&engine, engine.now()));
        Ok(Arc::new(engine))
    }

    /// Fails if what has been recovered and rebuilt takes more memory than is allowed.
    pub fn check_fits(&self) -> Result<(), OpenError> {
        let buckets = self.catalog.all();
        let lasting = buckets
            .iter()
            .filter(|b| !b.flush_time().has_passed(self.now()));
        check_fits(
            lasting.map(|bucket| bucket.usage().memory()).sum(),
            &self.config,
        )
    }

    /// Extends the lease on CAS values once half of it is used.
    pub fn renew_cas_lease(&self) -> std::io::Result<()> {
        let (Some(log), cas) = (&self.log, self.last_cas.load(Relaxed)) else {
            return Ok(());
        };
        log.raise_cas_limit(cas + CAS_LEASE / 2, cas + CAS_LEASE)
    }
}

fn check_fits(needed: usize, config: &Config) -> Result<(), OpenError> {
    if needed > config.memory_limit + MEMORY_TOLERANCE {
        let mebibytes = needed.div_ceil(1 << 20);
        return Err(OpenError::TooLittleMemory { mebibytes });
    }
    Ok(())
}
