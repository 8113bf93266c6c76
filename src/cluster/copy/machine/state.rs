//! What a machine holds, and how that is loaded and stored.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use crate::cluster::catalog::{BucketId, Catalog, CopyId, GroupId, NodeId, Schema};
use crate::cluster::copy::notes::{Note, Progress, Session};
use crate::cluster::copy::post::PostOffice;
use crate::cluster::copy::published::Published;
use crate::cluster::copy::shelf::{Set, Shelf};
use crate::engine::{Handle, Keyspace, Replica};
use crate::model::{Key, Refusal, Stamp};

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
    pub(in crate::cluster::copy) shelf: Arc<Shelf>,
    pub(in crate::cluster::copy) set: Set,
    pub(in crate::cluster::copy) progress: Progress,
    pub(in crate::cluster::copy) schema: Schema,
    pub published: Arc<Published>,
    /// Each node's last batch.
    pub(super) sessions: BTreeMap<NodeId, Session>,
    /// When each lock and lease ends.
    pub(super) marks: BTreeMap<Stamp, u32>,
    pub(super) post: PostOffice,
    /// What the open section has still to write, by name.
    pub(super) unwritten: Vec<(String, Option<Note>)>,
    /// It moves from one of the copy's keyspaces to the next, while `notes` stays in the shelf's.
    pub(super) commands: Handle,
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
                Note::Parcels(_) | Note::Settled(_) | Note::Inbox(_) | Note::PastFlushes(_) => {}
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

    pub(super) fn set_catalog(&mut self, catalog: Catalog) {
        self.note(Note::Catalog(catalog.clone()));
        self.published.catalog.send_replace(Arc::new(catalog));
    }

    pub(super) fn note(&mut self, note: Note) {
        self.unwritten.push((note.name(), Some(note)));
    }

    pub(super) fn write_notes(&mut self) -> Result<(), Refusal> {
        self.post.take_changes(&self.published, &mut self.unwritten);
        self.note(Note::Progress(self.progress.clone()));
        (self.unwritten.drain(..)).try_for_each(|(name, note)| {
            (self.shelf).write(&mut self.notes, self.set, &name, note.as_ref())
        })
    }

    pub(super) fn publish(&self) {
        self.published.schema.store(self.schema.version, Relaxed);
        self.published.now.store(self.progress.now(), Relaxed);
        self.published.stamp.store(self.progress.stamp.0, Relaxed);
    }
}

/// The engine does not log this for a copy, as the schema has it.
pub(super) fn limit_ttls(schema: &Schema, keyspaces: &BTreeMap<BucketId, Keyspace>) {
    for spec in &schema.buckets {
        keyspaces[&spec.id].set_max_ttl(schema.manifests.max_ttl(&spec.name));
    }
}
