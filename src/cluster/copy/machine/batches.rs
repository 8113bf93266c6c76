//! Running a node's batch of commands, once however often it is sent.

use arrayvec::ArrayVec;

use super::state::Machine;
use crate::cluster::catalog::{BucketId, Catalog};
use crate::cluster::command::{Batch, Command, Effect, Keyed, Outcome, Outcomes, Part, Task, take};
use crate::cluster::copy::notes::{Mark, Note, Session};
use crate::cluster::copy::post::Scene;
use crate::cluster::copy::run::{Seen, make_way, record, run};
use crate::engine::{ANY_ROOM, MAX_PREFETCH, Replica, Terms, lock_end};
use crate::model::{Attempt, Halt, Key, Refusal, Stamp, Ticket};

/// A batch starts no more tasks once its outcomes take this much, which bounds what is remembered.
const BATCH_OUTCOMES: usize = 2 << 20;
const USUAL_OUTCOMES: usize = 512;
const LEASE_SECONDS: u32 = 60;

impl Machine {
    /// A batch that comes again goes on from its session, and so runs nothing if it had ended.
    /// `None` if it is too old for that.
    pub(super) fn run_batch(&mut self, batch: &Batch) -> Attempt<Option<Vec<Outcomes>>> {
        let last = self.sessions.entry(batch.node).or_default();
        if batch.number < last.number || batch.number == last.number && last.outcomes.is_none() {
            return Ok(None);
        }
        let (mut outcomes, mut ended) = match batch.number == last.number {
            true => (last.outcomes.take().unwrap_or_default(), last.ended),
            false => (Vec::new(), 0),
        };
        let size = |outcomes: &[Outcomes]| outcomes.iter().map(|it| it.bytes.len()).sum::<usize>();
        let (mut halt, mut total) = (None, size(&outcomes[..ended]));
        while let Some(task) = batch.tasks.get(ended).filter(|_| halt.is_none()) {
            outcomes.resize_with(ended + 1, Outcomes::default);
            outcomes[ended]
                .bytes
                .reserve(task.size().min(USUAL_OUTCOMES));
            match task {
                _ if total >= BATCH_OUTCOMES => {}
                Task::Commands(part) => halt = self.run_part(part, &mut outcomes[ended]).err(),
                Task::Change(change) => {
                    let mut catalog = Catalog::clone(&self.published.catalog.borrow());
                    let changed = catalog.apply(change.clone(), self.progress.now());
                    outcomes[ended]
                        .push(&changed.map_or_else(Outcome::Refused, |()| Outcome::Done));
                    self.set_catalog(catalog);
                }
            }
            total += outcomes[ended].bytes.len();
            ended += usize::from(halt.is_none());
        }
        let session = Session {
            node: batch.node,
            number: batch.number,
            time: self.progress.now(),
            outcomes: Some(outcomes.clone()),
            ended,
        };
        self.note(Note::Session(session.clone()));
        self.sessions.insert(batch.node, session);
        halt.map_or(Ok(Some(outcomes)), Err)
    }

    fn run_part(&mut self, part: &Part, outcomes: &mut Outcomes) -> Attempt<()> {
        let (keyspace, now) = (self.published.keyspace(part.bucket), self.progress.now());
        if let Some(keyspace) = &keyspace {
            Replica(&mut self.commands).enter(keyspace, now);
        }
        let mut rest = &part.commands[outcomes.consumed..];
        while !rest.is_empty() {
            let mut ahead = ArrayVec::<_, MAX_PREFETCH>::new();
            while !ahead.is_full()
                && let Some(Keyed { key, command }) = take(&mut rest)
            {
                ahead.push((Key::new(key).expect("a client's key"), command, rest.len()));
            }
            if ahead.len() > 1 {
                self.commands.prefetch(ahead.iter().map(|(key, ..)| *key));
            }
            for (key, command, left) in &ahead {
                if !make_way(&mut self.commands, part, outcomes) {
                    return Ok(());
                }
                match keyspace
                    .as_ref()
                    .map(|_| self.run_command(part, *key, command, outcomes))
                {
                    // A read finds a dropped bucket empty, as it does outside the log.
                    None if command.effect() == Effect::Reads => {
                        outcomes.push(&Outcome::Refused(Refusal::NotFound))
                    }
                    None => outcomes.push(&Outcome::Refused(Refusal::NoSuchBucket)),
                    Some(Err(Halt::Waits(Ticket::ReplyRoom(len)))) => {
                        outcomes.next_needs_room = len;
                        return Ok(());
                    }
                    Some(ran) => ran?,
                }
                outcomes.consumed = part.commands.len() - left;
            }
        }
        Ok(())
    }

    #[inline]
    fn run_command(
        &mut self,
        part: &Part,
        key: Key,
        command: &Command,
        outcomes: &mut Outcomes,
    ) -> Attempt<()> {
        let stamp = self.progress.stamp.next().max(Stamp(self.progress.time));
        let room = part.room.unwrap_or(ANY_ROOM) - outcomes.gain;
        Replica(&mut self.commands).set_terms(Terms {
            stamp,
            max_value: part.max_value,
            room,
        });
        let start = outcomes.bytes.len();
        let seen = if let Command::Post(post) = *command {
            let scene = Scene {
                handle: &mut self.commands,
                published: &self.published,
                schema: &self.schema,
                bucket: part.bucket,
                stamp,
            };
            record(
                self.post.run(scene, (key, post), &mut Vec::new()).map(Some),
                outcomes,
            )?;
            None
        } else {
            run(&mut self.commands, key, command, outcomes)?
        };
        outcomes.gain += room - Replica(&mut self.commands).room();
        self.progress.stamp = stamp;
        match *command {
            Command::Unlock(cas) if matches!(outcomes.at(start), Outcome::Done) => {
                self.marks.remove(&Stamp(cas));
                self.unwritten.push((Mark::name(Stamp(cas)), None));
            }
            _ => self.mark((part.bucket, key), command, seen),
        }
        Ok(())
    }

    /// Notes any lock or lease that the last command has left, as the engine does not store those.
    #[inline]
    fn mark(&mut self, (bucket, key): (BucketId, Key), command: &Command, seen: Option<Seen>) {
        let (stamp, now) = (self.progress.stamp, self.progress.now());
        let (cas, end, is_lock) = match (command, seen) {
            (&Command::Lock(seconds), Some(seen)) => (seen.item_cas, lock_end(now, seconds), true),
            (_, Some(seen)) if seen.fetched.won_lease => {
                (seen.item_cas, now + LEASE_SECONDS, false)
            }
            _ if !self.marks.is_empty() && command.keeps_lease() => {
                // A leased item is in memory, so one that needs the disk is not.
                let leased = (self.commands).inspect(key, |it, _| it.is_leased().then(|| it.cas()));
                let Ok(Some(Some(cas))) = leased else {
                    return;
                };
                (cas, now + LEASE_SECONDS, false)
            }
            _ => return,
        };
        self.marks.insert(stamp, end);
        self.note(Note::Mark(Mark {
            stamp,
            bucket,
            key: key.bytes().to_vec(),
            cas,
            end,
            is_lock,
        }));
    }
}
