//! Sending a whole copy, a piece at a time. It is read from the cold files as one checkpoint left
//! them, and is never whole in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::machine::Machine;
use super::notes::{Note, Progress};
use super::shelf::{Set, Shelf};
use crate::cluster::catalog::{BucketId, GroupId, Schema};
use crate::cluster::command::{append, decode, take};
use crate::engine::{Handle, KeptRows, Keyspace, Replica, View, Views};
use crate::model::totals::{Groups, Since};
use crate::model::{ItemView, Refusal, Selection};
use crate::storage::cold::Scan;

const PIECE_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Piece {
    /// Each an [`ItemView`], of a bucket or else of the notes.
    Items(Option<BucketId>, Bytes),
    /// Some of the rows that a view has kept. Each view has at least one such piece.
    Kept(BucketId, Begun, Bytes),
}

/// A view, and when it began to keep what lapses.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Begun {
    pub id: u64,
    pub name: String,
    pub definition: String,
    pub since: Since,
}

impl Begun {
    pub(super) fn of(view: &View, since: Since) -> Begun {
        Begun {
            id: view.id,
            name: view.name.clone(),
            definition: view.definition.clone(),
            since,
        }
    }
}

impl Piece {
    pub fn size(&self) -> usize {
        let (Piece::Items(_, bytes) | Piece::Kept(.., bytes)) = self;
        bytes.len()
    }
}

/// A copy as it was at one moment. All of its methods block.
pub struct Source {
    shelf: Arc<Shelf>,
    scans: Vec<(Option<BucketId>, Scan)>,
    /// They follow the items, which a view would otherwise have to follow.
    kept: Vec<(BucketId, KeptRows)>,
}

impl Source {
    pub fn open(machine: &Mutex<Machine>) -> Result<Source, Refusal> {
        let identify = |machine: &Machine| (machine.set, machine.schema.version);
        let (shelf, before, keyspaces) = {
            let machine = machine.lock();
            (
                machine.shelf.clone(),
                identify(&machine),
                machine.published.keyspaces(),
            )
        };
        let mut parts = Vec::from_iter(keyspaces.values().map(|it| (it.clone(), Selection::All)));
        parts.push((shelf.notes.clone(), before.0.notes()));
        let captured = Replica(&mut shelf.handle()).capture(&parts)?;
        if identify(&machine.lock()) != before {
            return Err(Refusal::Interrupted);
        }
        (machine.lock().check_in_use()).map_err(|_| Refusal::Interrupted)?;
        let (mut scans, mut kept) = (Vec::new(), Vec::new());
        for (bucket, part) in keyspaces.into_keys().map(Some).chain([None]).zip(captured) {
            scans.extend(part.items.map(|scan| (bucket, scan)));
            kept.extend(
                part.kept
                    .into_iter()
                    .filter_map(|rows| Some((bucket?, rows))),
            );
        }
        Ok(Source { shelf, scans, kept })
    }

    pub fn next_piece(&mut self) -> Result<Option<Piece>, Refusal> {
        let Some((bucket, scan)) = self.scans.last_mut() else {
            return self.next_kept();
        };
        let (bucket, mut items) = (*bucket, Vec::new());
        while items.len() < PIECE_BYTES {
            match scan
                .next()
                .map_err(|error| self.shelf.engine.cold_refusal(error))?
            {
                Some((item, _)) => append(&item, &mut items),
                None => {
                    self.scans.pop();
                    break;
                }
            }
        }
        Ok(Some(Piece::Items(bucket, items.into())))
    }

    fn next_kept(&mut self) -> Result<Option<Piece>, Refusal> {
        while let Some((bucket, rows)) = self.kept.last_mut() {
            let groups = rows
                .next_groups()
                .map_err(|error| self.shelf.engine.cold_refusal(error))?;
            if let Some(groups) = groups {
                return Ok(Some(Piece::Kept(
                    *bucket,
                    Begun::of(&rows.view, rows.since),
                    groups.encode().into(),
                )));
            }
            self.kept.pop();
        }
        Ok(None)
    }
}

/// A copy that is being filled. It counts for nothing until it is installed, and becomes garbage if
/// it is dropped before. All of its methods block.
pub struct Staging {
    shelf: Arc<Shelf>,
    /// `None` once it is installed.
    set: Option<Set>,
    keyspaces: BTreeMap<BucketId, Keyspace>,
    pub(super) notes: Vec<Note>,
    handle: Handle,
}

impl Staging {
    pub fn new(shelf: &Arc<Shelf>, group: GroupId) -> Staging {
        Staging {
            set: Some(shelf.new_set(group)),
            keyspaces: BTreeMap::new(),
            notes: Vec::new(),
            handle: shelf.handle(),
            shelf: shelf.clone(),
        }
    }

    pub fn add(&mut self, piece: &Piece) -> Result<(), Refusal> {
        match piece {
            Piece::Items(bucket, items) => {
                let mut items = &items[..];
                while let Some(item) = take::<ItemView>(&mut items) {
                    match *bucket {
                        Some(bucket) => self.put(bucket, item)?,
                        None => self.notes.push(decode(item.value)),
                    }
                }
            }
            Piece::Kept(bucket, view, groups) => self.keep(*bucket, view, groups)?,
        }
        self.shelf.log().write_if_much_is_queued();
        Ok(())
    }

    pub(super) fn keep(
        &mut self,
        bucket: BucketId,
        view: &Begun,
        groups: &[u8],
    ) -> Result<(), Refusal> {
        self.enter(bucket)?;
        let named = (&*view.name, &*view.definition);
        (self.handle).blocking(|handle| Views(handle).define(view.id, named, Some(view.since)))?;
        match groups == Groups::default().encode() {
            true => Ok(()),
            false => self
                .handle
                .blocking(|handle| Views(handle).keep(view.id, groups)),
        }
    }

    pub(super) fn put(&mut self, bucket: BucketId, item: ItemView) -> Result<(), Refusal> {
        self.enter(bucket)?;
        self.handle
            .blocking(|handle| Replica(handle).put_as_is(item))
    }

    fn enter(&mut self, bucket: BucketId) -> Result<(), Refusal> {
        if !self.keyspaces.contains_key(&bucket) {
            let set = self.set.expect("installing ends it");
            let keyspace = (self.handle).blocking(|it| self.shelf.keyspace(it, set, bucket))?;
            self.keyspaces.insert(bucket, keyspace);
        }
        let now = self.handle.now();
        Replica(&mut self.handle).enter(&self.keyspaces[&bucket], now);
        Ok(())
    }

    pub fn progress(&self) -> Option<&Progress> {
        self.notes.iter().find_map(|note| match note {
            Note::Progress(progress) => Some(progress),
            _ => None,
        })
    }

    /// Takes the place of what the machine holds, for good.
    pub fn install(&mut self, machine: &mut Machine) -> Result<(), Refusal> {
        let progress = Progress {
            owner: machine.progress.owner,
            ..self.progress().ok_or(Refusal::Interrupted)?.clone()
        };
        let mut notes = self.notes.clone();
        notes.retain(|note| !matches!(note, Note::Progress(_)));
        for note in &notes {
            if let Note::Schema(schema) = note {
                self.take_on_settings(schema, progress.now())?;
            }
        }
        // It comes last, as it is what makes the set a copy.
        notes.push(Note::Progress(progress));
        let set = self.set.expect("it is installed once");
        for note in &notes {
            (self.shelf).write(&mut self.handle, set, &note.name(), Some(note))?;
        }
        self.shelf.sync()?;
        let old = machine.set;
        machine.load(set, notes)?;
        self.set = None;
        self.shelf.discard(old);
        Ok(())
    }

    fn take_on_settings(&mut self, schema: &Schema, now: u32) -> Result<(), Refusal> {
        for bucket in &schema.buckets {
            self.enter(bucket.id)?;
            let (keyspace, horizon) = (&self.keyspaces[&bucket.id], bucket.retention.horizon);
            (self.handle).blocking(|handle| Replica(handle).set_horizon(keyspace, horizon))?;
            if let Some((_, due)) = bucket.delayed_flush.filter(|(_, due)| !due.has_passed(now)) {
                (self.handle).blocking(|handle| Replica(handle).flush(keyspace, Some(due)))?;
            }
        }
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.set.inspect(|&set| self.shelf.discard(set));
    }
}
