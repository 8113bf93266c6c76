//! Checkpoints, which move changes from the log to the cold files.
//!
//! 1. The log closes and syncs its segment. Before anything is added to the next, the changed items
//!    of every bucket are frozen, and the catalog is logged again.
//! 2. Each bucket's frozen items go into its cold files in one atomic step, with its totals, its
//!    index entries and the number of the new segment. They may then leave memory.
//! 3. The old segments are deleted.
//!
//! After a crash anywhere, each bucket's files say from which segment its records still count.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::store::{freeze, store};
use crate::engine::catalog::Bucket;
use crate::engine::cold::{Checkpoint, Cold};
use crate::engine::commit::{log_catalog_again, log_stored};
use crate::engine::state::Engine;
use crate::model::Refusal;
use crate::storage::cold::{ColdError, ColdStore};
use crate::storage::log::{Burden, Log, is_out_of_space};

/// No change waits longer for a checkpoint than this many seconds.
const LONGEST_LAG: u32 = 60;
/// Once writes have paused, a checkpoint is worth it for this many thousandths of the limit.
const WORTH_IT_WHEN_QUIET: u64 = 30;

pub struct Checkpointer<'a> {
    engine: &'a Engine,
    cold: &'a Cold,
    log: &'a Log,
    /// The time and the backlog when that was last seen to change.
    last_activity: (u32, Burden),
}

impl<'a> Checkpointer<'a> {
    /// `None` if there is no disk.
    pub fn new(engine: &'a Engine) -> Option<Checkpointer<'a>> {
        Some(Checkpointer {
            engine,
            cold: engine.cold.as_ref()?,
            log: engine.log()?,
            last_activity: (engine.now(), Burden::default()),
        })
    }

    /// Makes a checkpoint if one is due, for any reason. Returns whether it did.
    pub fn step(&mut self) -> Result<bool, Refusal> {
        let (now, backlog) = (self.engine.now(), self.log.backlog());
        if backlog.recent != self.last_activity.1 {
            self.last_activity = (now, backlog.recent);
        }
        let wants_one = |bucket: &Arc<Bucket>| bucket.cold.wants_checkpoint.load(Relaxed);
        let is_wanted = self.engine.catalog.all().iter().any(wants_one);
        if backlog.recent != Burden::default() || is_wanted {
            let _ = (self.cold.unstored_since).compare_exchange(0, now, Relaxed, Relaxed);
        }
        let since = self.cold.unstored_since.load(Relaxed);
        let is_old = since != 0 && now.abs_diff(since) >= LONGEST_LAG;
        let is_quiet =
            now.abs_diff(self.last_activity.0) > 1 && backlog.reaches(WORTH_IT_WHEN_QUIET);
        let is_due = is_old || is_quiet || backlog.failure.is_some() || self.log.wants_checkpoint();
        match is_due {
            true => self.run().map(|()| true),
            false => {
                let _alone = self.cold.checkpoint.lock();
                self.remove_obsolete_files().map(|()| false)
            }
        }
    }

    /// Makes a checkpoint if writers are waiting for one, unless another thread has begun it.
    pub fn help(&self) {
        if let Some(mut unfinished) = self.cold.checkpoint.try_lock()
            && self.log.wants_checkpoint()
        {
            // Those who wait are told of a failure by the log.
            let _ = self.attempt(&mut unfinished);
        }
    }

    /// When this returns, the cold files hold every change that was made before it was called.
    pub fn run(&self) -> Result<(), Refusal> {
        self.attempt(&mut self.cold.checkpoint.lock())
    }

    /// Makes a checkpoint, and calls `look` before another can begin. The cold files of all buckets
    /// are then of one moment.
    pub fn run_then<T>(&self, look: impl FnOnce() -> T) -> Result<T, Refusal> {
        let mut unfinished = self.cold.checkpoint.lock();
        self.attempt(&mut unfinished).map(|()| look())
    }

    fn attempt(&self, unfinished: &mut Option<Checkpoint>) -> Result<(), Refusal> {
        let outcome = self.carry_out(unfinished);
        if self.log.is_nearly_full() {
            self.merge_while(|_| true);
        }
        self.log
            .end_checkpoint(outcome.err(), self.engine.merge_room());
        self.cold.wake_merger.raise();
        outcome
    }

    fn carry_out(&self, unfinished: &mut Option<Checkpoint>) -> Result<(), Refusal> {
        self.remove_obsolete_files()?;
        // Reads get slower with each layer that is not merged.
        self.merge_while(ColdStore::is_behind);
        // After a failure, later deletes may leave less to store than was frozen then.
        if unfinished.is_none() || self.log.backlog().recent != Burden::default() {
            // The indexes' frozen changes can be added to in place once nothing else refers to them.
            let earlier = unfinished
                .take()
                .into_iter()
                .flat_map(|checkpoint| checkpoint.buckets);
            earlier.for_each(|frozen| frozen.bucket.cold.wants_checkpoint.store(true, Relaxed));
            let begun = self.log.begin_checkpoint(|segment| {
                log_catalog_again(self.engine);
                Checkpointer::freeze_all(self.engine, segment)
            });
            *unfinished = Some(begun.map_err(refusal_of)?);
        } else {
            self.log.resume_checkpoint().map_err(refusal_of)?;
        }
        let checkpoint = unfinished.as_mut().expect("just begun");
        let advance = &mut |done| self.log.advance_checkpoint(done);
        let stored = Checkpointer::store_all(self.engine, self.cold, checkpoint, advance);
        stored.map_err(|error| self.cold.refusal(&error))?;

        self.drop_segments_before(checkpoint.segment)?;
        let has_more = self.log.backlog().recent != Burden::default();
        (self.cold.unstored_since).store(if has_more { checkpoint.began } else { 0 }, Relaxed);
        self.cold.checkpoints.fetch_add(1, Relaxed);
        *unfinished = None;
        Ok(())
    }

    /// The catalog must have been logged again since those segments.
    fn drop_segments_before(&self, segment: u64) -> Result<(), Refusal> {
        log_stored(self.engine);
        self.log.sync_everything().map_err(refusal_of)?;
        // The record of a flush must outlast the files that it ended.
        self.remove_obsolete_files()?;
        self.log.drop_segments_before(segment).map_err(refusal_of)
    }

    /// Frees disk space for another replay: what the log has set aside, and the segments before
    /// `stored_before`, if that is given. If this succeeds, the engine is of no further use.
    pub(in crate::engine) fn make_way(&self, stored_before: Option<u64>) -> Result<(), Refusal> {
        let freed = self.log.resume_checkpoint().map_err(refusal_of);
        let freed = freed.and_then(|()| {
            stored_before.map_or(Ok(()), |segment| {
                log_catalog_again(self.engine);
                self.drop_segments_before(segment)
            })
        });
        freed.inspect_err(|&refusal| {
            (self.log).end_checkpoint(Some(refusal), self.engine.merge_room())
        })
    }

    pub(in crate::engine) fn freeze_all(engine: &Engine, segment: u64) -> Checkpoint {
        let buckets = engine.catalog.all();
        Checkpoint {
            segment,
            began: engine.now(),
            buckets: buckets
                .iter()
                .filter_map(|bucket| freeze(engine, bucket, segment))
                .collect(),
        }
    }

    /// Leaves in the checkpoint the buckets that could not be stored.
    pub(in crate::engine) fn store_all(
        engine: &Engine,
        cold: &Cold,
        checkpoint: &mut Checkpoint,
        advance: &mut dyn FnMut(f64),
    ) -> Result<(), ColdError> {
        let (count, mut done, mut outcome) = (checkpoint.buckets.len() as f64, 0.0, Ok(()));
        checkpoint.buckets.retain(|frozen| {
            let stored = store(engine, cold, frozen, &mut |share| {
                advance((done + share) / count)
            });
            done += 1.0;
            stored.map_err(|error| outcome = Err(error)).is_err()
        });
        outcome
    }

    /// A failure is the merger's to report.
    fn merge_while(&self, is_urgent: fn(&ColdStore) -> bool) {
        let buckets = self.engine.catalog.all();
        for files in buckets.iter().filter_map(|bucket| bucket.cold.files()) {
            while is_urgent(&files.store) && files.store.merge_step().unwrap_or(false) {}
        }
    }

    fn remove_obsolete_files(&self) -> Result<(), Refusal> {
        let names = self.cold.obsolete.lock().clone();
        if !names.is_empty() {
            // Each was noted after its flush was logged.
            self.log.sync_everything().map_err(refusal_of)?;
        }
        for name in names {
            (self.cold.trees.remove(&name)).map_err(|error| self.cold.refusal(&error))?;
            self.cold.obsolete.lock().retain(|other| *other != name);
        }
        Ok(())
    }
}

fn refusal_of(error: io::Error) -> Refusal {
    match is_out_of_space(&error) {
        true => Refusal::DiskFull,
        false => Refusal::DiskFailed,
    }
}
