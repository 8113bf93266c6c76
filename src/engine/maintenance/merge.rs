//! Merging the cold files, which keeps reads quick and gives back the space of what has gone.

use std::ops::ControlFlow;
use std::time::Duration;

use super::checkpoint::Checkpointer;
use crate::engine::cold::Cold;
use crate::engine::state::Engine;
use crate::model::Refusal;

pub struct Merger<'a> {
    engine: &'a Engine,
    cold: &'a Cold,
}

impl<'a> Merger<'a> {
    /// `None` if there is no disk.
    pub fn new(engine: &'a Engine) -> Option<Merger<'a>> {
        let cold = engine.cold.as_ref()?;
        Some(Merger { engine, cold })
    }

    /// Carries out a compaction that has been asked for, or else one step of merging in each bucket.
    /// Returns whether more is due.
    pub fn step(&self, may_go_on: &dyn Fn() -> bool) -> Result<bool, Refusal> {
        let mut compaction = self.cold.compaction.lock();
        if compaction.requested > compaction.started {
            (compaction.started, compaction.progress) = (compaction.requested, 0.0);
            drop(compaction);
            let outcome = self.compact(may_go_on);
            let mut compaction = self.cold.compaction.lock();
            if may_go_on() {
                (compaction.finished, compaction.failure) = (compaction.started, outcome.err());
            }
            return outcome.map(|()| true);
        }
        drop(compaction);
        // A merge would take the room that the log gives up for a moment as a checkpoint begins, and
        // leave none to delete in.
        let is_nearly_full = self.engine.log().is_some_and(|log| log.is_nearly_full());
        let _no_checkpoint = is_nearly_full.then(|| self.cold.checkpoint.lock());
        let (mut is_more_due, mut failure) = (false, None);
        for files in self
            .engine
            .catalog
            .all()
            .iter()
            .filter_map(|bucket| bucket.cold.files())
        {
            match files.store.merge_step() {
                Ok(is_due) => is_more_due |= is_due,
                Err(error) => failure = Some(self.cold.refusal(&error)),
            }
        }
        // One bucket's damage does not hold up the others.
        failure
            .filter(|_| !is_more_due)
            .map_or(Ok(is_more_due), Err)
    }

    fn compact(&self, may_go_on: &dyn Fn() -> bool) -> Result<(), Refusal> {
        Checkpointer::new(self.engine).map_or(Ok(()), |checkpointer| checkpointer.run())?;
        let buckets = self.engine.catalog.all();
        let files = buckets.iter().filter_map(|bucket| bucket.cold.files());
        let files: Vec<_> = files
            .map(|files| (files.store.disk_bytes() as f64, files))
            .collect();
        let (total, mut before) = (
            files.iter().map(|(size, _)| size).sum::<f64>().max(1.0),
            0.0,
        );
        for (size, files) in files {
            let merged = files.store.merge_all(&mut |done, all| {
                let share = done as f64 / all.max(1) as f64;
                self.cold.compaction.lock().progress = (before + share * size) / total;
                match may_go_on() {
                    true => ControlFlow::Continue(()),
                    false => ControlFlow::Break(()),
                }
            });
            merged.map_err(|error| self.cold.refusal(&error))?;
            before += size;
        }
        Ok(())
    }

    /// Returns early if there may be work.
    pub fn rest(&self, longest: Duration) {
        self.cold.wake_merger.wait(longest);
    }

    pub fn wake(&self) {
        self.cold.wake_merger.raise();
    }
}
