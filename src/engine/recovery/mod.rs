//! Starting an engine from its data folder.

mod cold_files;
mod counters;
mod inspection;
mod promises;
mod replay;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::clock::Clock;
use super::commands::{Admin, Handle, Views};
use super::config::Config;
use super::maintenance::{Checkpointer, Maintenance};
use super::scratch::Scratch;
use super::state::{Compile, Engine};
use crate::model::{Refusal, Stamp};
use crate::storage::cold::{LsmTrees, Trees};
use crate::storage::log::{self, Burden, Disk, Folder, Fsync, Log, OpenError, REPAIR_MARK};
pub use inspection::{Inspection, Repairs};

/// A crash can lose the last writes, whose stamps may have been seen. A clock that runs on has
/// passed them. If they were counting up from the last that survives, this many are enough to skip.
const LOST_STAMPS: u64 = 1 << 27;
/// A clock that has stepped back tells nothing, so about a minute is skipped.
const LOST_TIME: u64 = 1 << 36;
/// A checkpoint is due when a start would take this long to replay what it covers. At most 2.25 times
/// as much can pile up.
const CHECKPOINT_NANOS: u64 = 700_000_000;
const MAX_CHECKPOINT_BYTES: u64 = 64 << 20;

pub struct Storage {
    pub disk: Arc<dyn Disk>,
    pub trees: Arc<dyn Trees>,
    pub fsync: Fsync,
}

impl Storage {
    pub fn in_folder(folder: Folder, config: &Config, fsync: Fsync) -> std::io::Result<Storage> {
        let trees = LsmTrees::new(
            folder.location(),
            config.cold_cache() as u64,
            folder.capacity()?,
        );
        Ok(Storage {
            disk: Arc::new(folder),
            trees: Arc::new(trees),
            fsync,
        })
    }
}

impl Engine {
    /// An engine that holds what the storage holds, and keeps its writes there.
    pub fn recover(
        config: Config,
        clock: Arc<dyn Clock>,
        storage: Storage,
        compile: Compile,
    ) -> Result<Arc<Engine>, OpenError> {
        let disk = &storage.disk;
        let was_repaired = log::is_marked_repaired(&**disk)?;
        // A log in format 1 holds all the data, and the disk may have no room for a second copy.
        // Then each replay stores what fits, and the segments that this covers make way for more.
        let mut is_first = true;
        let engine = loop {
            let (engine, stored_before) = Engine::from_log(
                config.clone(),
                clock.clone(),
                &storage,
                compile,
                was_repaired,
            )?;
            let space = engine.log().expect("just opened").space();
            let may_gain =
                stored_before.is_some() || std::mem::take(&mut is_first) && space.segments > 1;
            let checkpointer = Checkpointer::new(&engine).expect("it has a disk");
            if !(space.is_tight && may_gain && checkpointer.make_way(stored_before).is_ok()) {
                break engine;
            }
            tracing::info!("the disk is nearly full, so the log is stored a part at a time");
        };

        let (mut handle, mut needs_checkpoint) = (Handle::new(engine.clone()), was_repaired);
        for name in engine.keyspace_names() {
            // Selecting a bucket carries out a delayed flush that has come due.
            handle.select(name.as_bytes())?;
            if was_repaired {
                counters::raise_to_their_events(&mut handle)?;
            }
            for index in handle
                .indexes()
                .iter()
                .filter(|index| !index.is_ready.load(Relaxed))
            {
                tracing::info!("building the index {:?} of {name}", index.name);
                Admin(&mut handle).rebuild_index(index, replay::extractor(&engine, index)?)?;
                needs_checkpoint = true;
            }
            for view in handle.views().iter().filter(|view| !view.is_ready()) {
                tracing::info!("building the view {:?}", view.name);
                if let Err::<_, Refusal>(cause) = Views(&mut handle).build(view, || Ok(())) {
                    tracing::warn!(
                        "the view {:?} is read by scanning until the next start: {cause}",
                        view.name
                    );
                }
            }
        }
        // Only now, as a later record can lengthen the life of an item that had expired.
        Maintenance(&engine).sweep();
        let checkpointer = Checkpointer::new(&engine).expect("it has a disk");
        // If it fails, the next start does all this again.
        if needs_checkpoint && checkpointer.run().is_ok() && was_repaired {
            disk.remove(REPAIR_MARK)?;
        }
        Ok(engine)
    }

    /// Also returns the first segment that is still needed, if some before it are not.
    fn from_log(
        config: Config,
        clock: Arc<dyn Clock>,
        Storage { disk, trees, fsync }: &Storage,
        compile: Compile,
        was_repaired: bool,
    ) -> Result<(Arc<Engine>, Option<u64>), OpenError> {
        let engine = Engine::with_trees(config, clock, Some((trees.clone(), compile)));
        let limit = Burden {
            bytes: (engine.memory.limit() as u64 / 4)
                .min(disk.capacity()? / 32)
                .clamp(1, MAX_CHECKPOINT_BYTES),
            nanos: CHECKPOINT_NANOS,
            ..Burden::default()
        };
        let replayed = replay::replay(&engine, &**disk, was_repaired)?;
        let (now, known) = (
            Stamp::just_before(engine.since_epoch()),
            replayed.last_stamp,
        );
        let last_stamp = match replayed.survey.is_new() {
            true => now,
            false if now.0 + 8 * LOST_STAMPS < known.0 => Stamp(known.0 + LOST_TIME),
            false => Stamp(known.0 + LOST_STAMPS),
        };
        engine.forget_stamps_up_to(last_stamp);
        let stored_before = Some(replayed.stored_before)
            .filter(|&segment| segment > replayed.survey.first_segment());
        let log = Log::open(
            disk.clone(),
            replayed.survey,
            *fsync,
            last_stamp,
            (limit, replayed.burden),
            engine.merge_room(),
        )?;
        let log = engine.log.get_or_init(|| Arc::new(log));
        (engine.scratch).get_or_init(|| Scratch::new(disk.clone(), log.clone()));
        Ok((engine, stored_before))
    }
}
