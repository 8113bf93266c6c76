//! Applying a group's committed entries. Every copy comes to the same items and the same outcomes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrayvec::ArrayVec;
use bytes::Bytes;

use super::notes::{Mark, Note, Progress, Session};
use super::post::{PostOffice, Scene};
use super::published::Published;
use super::run::{make_way, record, run};
use super::shelf::{Set, Shelf};
use crate::cluster::catalog::{BucketId, BucketSpec, Catalog, CopyId, GroupId, NodeId, Schema};
use crate::cluster::command::{
    Applied, Batch, Command, Effect, Keyed, Motion, Outcome, Outcomes, Part, Proposal, Task, take,
};
use crate::engine::{ANY_ROOM, Handle, Keyspace, MAX_PREFETCH, Replica, Terms, Views, lock_end};
use crate::model::{Attempt, Halt, Key, Refusal, Stamp, Ticket};

/// A batch starts no more tasks once its outcomes take this much, which bounds what is remembered.
const BATCH_OUTCOMES: usize = 2 << 20;
const USUAL_OUTCOMES: usize = 512;
/// Far longer than a node goes on sending a batch again.
const OUTCOMES_KEPT_SECONDS: u32 = 120;
const LEASE_SECONDS: u32 = 60;

/// Why an entry is not wholly applied. It is to be given again, and goes on where it stopped.
#[derive(Debug)]
pub enum Stop {
    /// It needs a thread that may block.
    MustWait,
    Refused(Refusal),
    Retired,
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Stop {
        Stop::Refused(refusal)
    }
}

pub struct Machine {
    pub(super) shelf: Arc<Shelf>,
    pub(super) set: Set,
    pub(super) progress: Progress,
    pub(super) schema: Schema,
    pub published: Arc<Published>,
    sessions: BTreeMap<NodeId, Session>,
    /// When each ends.
    marks: BTreeMap<Stamp, u32>,
    post: PostOffice,
    /// What the open section has still to write, by name.
    unwritten: Vec<(String, Option<Note>)>,
    commands: Handle,
    notes: Handle,
    is_retired: bool,
}

impl Machine {
    /// One that has applied nothing, and is stored only once it does.
    pub fn empty(shelf: &Arc<Shelf>, group: GroupId, owner: CopyId) -> Machine {
        Machine {
            set: shelf.new_set(group),
            progress: Progress {
                owner,
                ..Progress::default()
            },
            schema: Schema::default(),
            published: Arc::default(),
            sessions: BTreeMap::new(),
            marks: BTreeMap::new(),
            post: PostOffice::default(),
            unwritten: Vec::new(),
            commands: shelf.handle(),
            notes: shelf.handle(),
            shelf: shelf.clone(),
            is_retired: false,
        }
    }

    /// Blocks. It takes the stored set in place of what it had.
    pub fn load(&mut self, set: Set, notes: Vec<Note>) -> Result<(), Refusal> {
        let mut marks = Vec::new();
        (self.set, self.schema, self.sessions) = (set, Schema::default(), BTreeMap::new());
        (self.post, *self.published.outbox.lock()) = PostOffice::restore(&notes);
        for note in notes {
            match note {
                Note::Progress(progress) => self.progress = progress,
                Note::Schema(schema) => self.schema = schema,
                Note::Catalog(catalog) => {
                    drop(self.published.catalog.send_replace(Arc::new(catalog)))
                }
                Note::Session(session) => drop(self.sessions.insert(session.node, session)),
                Note::Mark(mark) => marks.push(mark),
                Note::Parcels(_) | Note::Settled(_) | Note::Inbox(_) => {}
            }
        }
        let (mut keyspaces, now) = (BTreeMap::new(), self.progress.now());
        for bucket in self.schema.keyspace_ids() {
            let open = |handle: &mut Handle| self.shelf.keyspace(handle, set, bucket);
            let keyspace = self.commands.blocking(open)?;
            Replica(&mut self.commands).advance(&keyspace, now);
            keyspaces.insert(bucket, keyspace);
        }
        limit_ttls(&self.schema, &keyspaces);
        self.marks = marks.iter().map(|mark| (mark.stamp, mark.end)).collect();
        for mark in marks {
            let found = keyspaces.get(&mark.bucket).zip(Key::new(&mark.key));
            match found {
                Some((keyspace, key)) if mark.is_lock => {
                    keyspace.restore_lock(key, mark.cas, mark.end)
                }
                Some((keyspace, key)) => {
                    Replica(&mut self.commands).enter(keyspace, now);
                    (self.commands)
                        .blocking(|handle| Replica(handle).restore_lease(key, mark.cas))?;
                }
                None => {}
            }
        }
        *self.published.keyspaces.write() = keyspaces;
        self.publish();
        Ok(())
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    pub fn check_in_use(&self) -> Result<(), Stop> {
        (!self.is_retired).then_some(()).ok_or(Stop::Retired)
    }

    pub fn count_events(&mut self, counts: bool) {
        Replica(&mut self.commands).count_events(counts);
    }

    /// It applies nothing more.
    pub fn retire(&mut self) {
        self.is_retired = true;
    }

    pub fn resume(&mut self) {
        self.is_retired = false;
    }

    /// Its keyspaces and notes go with the shelf's garbage.
    pub fn delete(&mut self) {
        self.retire();
        self.shelf.discard(self.set);
    }

    /// Blocks. Makes what it holds the first state of a new Raft group.
    pub fn refound(
        &mut self,
        owner: CopyId,
        position: Bytes,
        catalog: Option<Catalog>,
    ) -> Result<(), Refusal> {
        let shelf = self.shelf.clone();
        let section = shelf.log().section();
        if let Some(catalog) = catalog {
            self.set_catalog(catalog);
        }
        (self.progress.owner, self.progress.position) = (owner, position);
        if let Err(cause) = self.write_notes() {
            section.abandon(cause);
            return Err(cause);
        }
        drop(section);
        shelf.sync()
    }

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

    /// Each step can be taken again, as nothing is written between them.
    fn adopt(&mut self, schema: &Schema) -> Attempt<()> {
        if schema.version <= self.schema.version {
            return Ok(());
        }
        let (mut keyspaces, now) = (BTreeMap::new(), self.progress.now());
        for id in schema.keyspace_ids() {
            keyspaces.insert(id, self.shelf.keyspace(&mut self.commands, self.set, id)?);
        }
        for new in &schema.buckets {
            let keyspace = &keyspaces[&new.id];
            let (mut replica, old) = (Replica(&mut self.commands), self.schema.bucket(new.id));
            if old.is_some_and(|old| old.flushed_in < new.flushed_in) {
                replica.flush(keyspace, None)?;
            }
            if let Some((_, due)) = new.delayed_flush
                && old.is_none_or(|old| old.delayed_flush < new.delayed_flush)
            {
                replica.flush(keyspace, Some(due))?;
            }
            replica.enter(keyspace, now);
            match_views(&mut self.commands, new)?;
            Replica(&mut self.commands).set_horizon(keyspace, new.retention.horizon)?;
        }
        (keyspaces.values())
            .for_each(|keyspace| Replica(&mut self.commands).advance(keyspace, now));
        for (bucket, keyspace) in self.published.keyspaces() {
            if !keyspaces.contains_key(&bucket) {
                Replica(&mut self.commands).drop_keyspace(&keyspace)?;
            }
        }
        limit_ttls(schema, &keyspaces);
        (*self.published.keyspaces.write(), self.schema) = (keyspaces, schema.clone());
        self.note(Note::Schema(schema.clone()));
        Ok(())
    }

    fn run_batch(&mut self, batch: &Batch) -> Attempt<Option<Vec<Outcomes>>> {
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
            let mut window = ArrayVec::<_, MAX_PREFETCH>::new();
            while !window.is_full()
                && let Some(Keyed { key, command }) = take(&mut rest)
            {
                window.push((Key::new(key).expect("a client's key"), command, rest.len()));
            }
            if window.len() > 1 {
                self.commands.prefetch(window.iter().map(|(key, ..)| *key));
            }
            for (key, command, left) in &window {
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
        let (room, now) = (
            part.room.unwrap_or(ANY_ROOM) - outcomes.gain,
            self.progress.now(),
        );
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
        let (cas, end, is_lock) = match (command, seen) {
            (&Command::Lock(seconds), Some(seen)) => (seen.item_cas, lock_end(now, seconds), true),
            (_, Some(seen)) if seen.fetched.won_lease => {
                (seen.item_cas, now + LEASE_SECONDS, false)
            }
            _ if !self.marks.is_empty() && command.keeps_lease() => {
                // A leased item is in memory, so one that needs the disk is not.
                let leased = (self.commands).inspect(key, |it, _| it.is_leased().then(|| it.cas()));
                let Ok(Some(Some(cas))) = leased else {
                    return Ok(());
                };
                (cas, now + LEASE_SECONDS, false)
            }
            (&Command::Unlock(cas), _) if matches!(outcomes.at(start), Outcome::Done) => {
                self.marks.remove(&Stamp(cas));
                self.unwritten.push((Mark::name(Stamp(cas)), None));
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.marks.insert(stamp, end);
        let (bucket, key) = (part.bucket, key.bytes().to_vec());
        self.note(Note::Mark(Mark {
            stamp,
            bucket,
            key,
            cas,
            end,
            is_lock,
        }));
        Ok(())
    }

    fn set_catalog(&mut self, catalog: Catalog) {
        self.note(Note::Catalog(catalog.clone()));
        self.published.catalog.send_replace(Arc::new(catalog));
    }

    fn note(&mut self, note: Note) {
        self.unwritten.push((note.name(), Some(note)));
    }

    fn write_notes(&mut self) -> Result<(), Refusal> {
        self.post.take_changes(&self.published, &mut self.unwritten);
        self.note(Note::Progress(self.progress.clone()));
        (self.unwritten.drain(..)).try_for_each(|(name, note)| {
            (self.shelf).write(&mut self.notes, self.set, &name, note.as_ref())
        })
    }

    fn publish(&self) {
        self.published.schema.store(self.schema.version, Relaxed);
        self.published.now.store(self.progress.now(), Relaxed);
        self.published.stamp.store(self.progress.stamp.0, Relaxed);
    }
}

/// The engine does not log this for a copy, as the schema has it.
fn limit_ttls(schema: &Schema, keyspaces: &BTreeMap<BucketId, Keyspace>) {
    for spec in &schema.buckets {
        keyspaces[&spec.id].set_max_ttl(schema.manifests.max_ttl(&spec.name));
    }
}

/// Every copy begins a view at the same point in its log, so they all keep the same lapsed items.
/// Each builds the live rows later, in its own time.
fn match_views(handle: &mut Handle, bucket: &BucketSpec) -> Attempt<()> {
    for view in handle.views() {
        if !bucket.views.iter().any(|spec| spec.id == view.id) {
            Views(handle).drop(view.id)?;
        }
    }
    (bucket.views.iter())
        .try_for_each(|it| Views(handle).define(it.id, (&it.name, &it.definition), None))
}
