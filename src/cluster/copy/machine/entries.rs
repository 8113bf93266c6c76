//! Applying one entry, in one section of the engine's log.

use bytes::Bytes;

use super::state::{Machine, Stop};
use crate::cluster::command::{Applied, Motion, Proposal};
use crate::cluster::copy::notes::{Mark, Note};
use crate::engine::Replica;
use crate::model::{Attempt, Halt, Ticket};

/// Far longer than a node goes on sending a batch again.
const OUTCOMES_KEPT_SECONDS: u32 = 120;

impl Machine {
    /// `position` is the entry's, in Raft's own terms. Raft's own entries have no `proposal`.
    pub fn apply(
        &mut self,
        position: &Bytes,
        proposal: Option<&Proposal>,
        may_wait: bool,
    ) -> Result<Applied, Stop> {
        let shelf = self.shelf.clone();
        match may_wait {
            true => self.commands.wait_on(Ticket::Disk),
            false => self.commands.stop_waiting_for_disk(),
        }
        loop {
            self.check_in_use()?;
            let section = match may_wait {
                true => shelf.log().section(),
                false => shelf.log().try_section().ok_or(Stop::MustWait)?,
            };
            let outcome = proposal.map_or(Ok(Vec::new()), |proposal| self.carry_out(proposal));
            if outcome.is_ok() {
                self.progress.position = position.clone();
            }
            if let Err(cause) = self.write_notes() {
                section.abandon(cause);
                return Err(Stop::Refused(cause));
            }
            drop(section);
            shelf.log().write_if_much_is_queued();
            self.publish();
            match outcome {
                Ok(outcomes) => return Ok(outcomes),
                Err(Halt::Refused(refusal)) => return Err(Stop::Refused(refusal)),
                Err(Halt::Waits(ticket)) if may_wait => self.commands.wait_on(ticket),
                Err(Halt::Waits(_)) => return Err(Stop::MustWait),
            }
        }
    }

    fn carry_out(&mut self, proposal: &Proposal) -> Attempt<Applied> {
        let before = self.progress.now();
        self.progress.time = self.progress.time.max(proposal.time);
        if self.progress.now() > before {
            self.pass_time();
        }
        match &proposal.motion {
            Motion::Tick => Ok(Vec::new()),
            Motion::Schema(schema) => self.adopt(schema).map(|()| Vec::new()),
            Motion::Batches(batches) => batches.iter().map(|it| self.run_batch(it)).collect(),
        }
    }

    fn pass_time(&mut self) {
        let now = self.progress.now();
        for keyspace in self.published.keyspaces.read().values() {
            Replica(&mut self.commands).advance(keyspace, now);
        }
        while let Some(mark) = self.marks.first_entry().filter(|mark| *mark.get() <= now) {
            self.unwritten
                .push((Mark::name(mark.remove_entry().0), None));
        }
        for session in self.sessions.values_mut() {
            if now > session.time + OUTCOMES_KEPT_SECONDS && session.outcomes.take().is_some() {
                let note = Note::Session(session.clone());
                self.unwritten.push((note.name(), Some(note)));
            }
        }
    }
}
