//! Starting an engine from its data folder.

mod counters;
mod replay;

use std::sync::Arc;

use super::clock::Clock;
use super::commands::Handle;
use super::config::Config;
use super::state::Engine;
use crate::model::Stamp;
use crate::storage::log::{Disk, Fsync, Log, OpenError, REPAIR_MARK};

/// A crash can lose the last writes, whose stamps may have been seen. A clock that runs on has
/// passed them. If they were counting up from the last that survives, this many are enough to skip.
const LOST_STAMPS: u64 = 1 << 27;
/// A clock that has stepped back tells nothing, so about a minute is skipped.
const LOST_TIME: u64 = 1 << 36;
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
        let engine = Engine::new(config, clock);
        let (survey, last_stamp) = replay::replay(&engine, &*disk)?;
        engine.check_fits()?;
        let (now, known) = (
            Stamp::just_before(engine.since_epoch()),
            last_stamp.max(survey.last_stamp()),
        );
        let last_stamp = match survey.is_new() {
            true => now,
            false if now.0 + 8 * LOST_STAMPS < known.0 => Stamp(known.0 + LOST_TIME),
            false => Stamp(known.0 + LOST_STAMPS),
        };
        engine.forget_stamps_up_to(last_stamp);
        let log = Log::open(disk.clone(), survey, fsync, last_stamp)?;
        engine.log.get_or_init(|| Arc::new(log));

        let was_repaired = disk.list()?.iter().any(|name| name == REPAIR_MARK);
        let mut handle = Handle::new(engine.clone());
        for name in engine.bucket_names() {
            // Selecting a bucket carries out a delayed flush that has come due.
            handle.select(name.as_bytes()).expect("just listed");
            if was_repaired {
                counters::raise_to_their_events(&mut handle).map_err(std::io::Error::other)?;
            }
        }
        if was_repaired {
            disk.remove(REPAIR_MARK)?;
        }
        Ok(engine)
    }

    /// Fails if what has been recovered and rebuilt takes more memory than is allowed.
    pub fn check_fits(&self) -> Result<(), OpenError> {
        let buckets = self.catalog.all();
        let lasting = (buckets.iter()).filter(|b| !b.flush_time().has_passed(self.now()));
        let needed: usize = lasting.map(|bucket| bucket.usage().memory()).sum();
        if needed > self.config.memory_limit + MEMORY_TOLERANCE {
            let mebibytes = needed.div_ceil(1 << 20);
            return Err(OpenError::TooLittleMemory { mebibytes });
        }
        Ok(())
    }
}
