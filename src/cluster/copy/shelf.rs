//! Where a node's copies lie in its engine.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::notes::{Note, PROGRESS};
use crate::cluster::catalog::{BucketId, GroupId};
use crate::cluster::command::{decode, encode};
use crate::engine::{Engine, Handle, Keyspace, Replica, Scan};
use crate::model::{Attempt, Key, Refusal, Selection};
use crate::storage::log::Log;

const NOTES: &str = "/notes";

/// Names the keyspaces and notes of one copy. A snapshot fills a new set beside the old.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Set {
    pub group: GroupId,
    number: u64,
}

impl Set {
    pub(super) fn name(self, last: impl std::fmt::Display) -> String {
        let mut name = String::with_capacity(64);
        let _ = write!(name, "{}/{}/{last}", self.group, self.number);
        name
    }

    fn of(name: &[u8]) -> Option<Set> {
        let mut parts = str::from_utf8(name).ok()?.split('/');
        Some(Set {
            group: parts.next()?.parse().ok()?,
            number: parts.next()?.parse().ok()?,
        })
    }

    pub(super) fn notes(self) -> Selection {
        Selection::prefix(self.name("").as_bytes())
    }
}

pub struct Shelf {
    pub(super) engine: Arc<Engine>,
    pub(super) notes: Keyspace,
    last_number: AtomicU64,
    garbage: Mutex<BTreeSet<Set>>,
}

/// The notes of each group's copy.
pub type Stock = BTreeMap<GroupId, (Set, Vec<Note>)>;

impl Shelf {
    /// Blocks. Whatever a crash left half made or half removed becomes garbage.
    pub fn open(engine: Arc<Engine>) -> Result<(Arc<Shelf>, Stock), Refusal> {
        let mut handle = Handle::new(engine.clone());
        let notes = handle.blocking(|handle| Replica(handle).keyspace(NOTES))?;
        let mut sets = BTreeMap::<Set, Vec<Note>>::new();
        for keyspace in Replica(&mut handle).keyspaces() {
            Set::of(keyspace.name().as_bytes()).map(|set| sets.entry(set).or_default());
        }
        Replica(&mut handle).enter(&notes, 0);
        let mut scan = Scan::items(Selection::All);
        while !scan.is_done() {
            handle.blocking(|handle| {
                scan.step(handle, |found| {
                    let set = Set::of(found.item.key).expect("a note's key names its set");
                    sets.entry(set).or_default().push(decode(found.item.value));
                })
            })?;
        }
        let last_number = sets.keys().map(|set| set.number).max().unwrap_or(0);
        let mut garbage = BTreeSet::from_iter(sets.keys().copied());
        sets.retain(|_, notes| notes.iter().any(|note| matches!(note, Note::Progress(_))));
        // Of two for one group, the later comes later.
        let stock = Stock::from_iter(sets.into_iter().map(|found| (found.0.group, found)));
        stock.values().for_each(|(set, _)| _ = garbage.remove(set));
        let shelf = Shelf {
            engine,
            notes,
            last_number: last_number.into(),
            garbage: garbage.into(),
        };
        Ok((Arc::new(shelf), stock))
    }

    /// Whether the engine has ever held copies.
    pub fn exists_in(engine: &Engine) -> bool {
        engine.keyspace_names().iter().any(|name| name == NOTES)
    }

    pub fn log(&self) -> &Log {
        self.engine.log().expect("a cluster has a disk")
    }

    /// Blocks until all that has been applied would survive a power cut.
    pub fn sync(&self) -> Result<(), Refusal> {
        (self.log().sync_everything()).map_err(|_| match self.log().has_failed() {
            true => Refusal::DiskFailed,
            false => Refusal::DiskFull,
        })
    }

    pub(super) fn handle(&self) -> Handle {
        let mut handle = Handle::new(self.engine.clone());
        Replica(&mut handle).count_events(false);
        handle
    }

    pub(super) fn new_set(&self, group: GroupId) -> Set {
        let number = self.last_number.fetch_add(1, Relaxed) + 1;
        Set { group, number }
    }

    /// Makes it if need be.
    pub(super) fn keyspace(
        &self,
        handle: &mut Handle,
        set: Set,
        bucket: BucketId,
    ) -> Attempt<Keyspace> {
        Replica(handle).keyspace(&set.name(bucket))
    }

    /// Stores a note or, with `None`, removes it. It never waits for the log.
    pub(super) fn write(
        &self,
        handle: &mut Handle,
        set: Set,
        name: &str,
        note: Option<&Note>,
    ) -> Result<(), Refusal> {
        let (key, value) = (set.name(name), note.map(encode));
        let key = Key::new(key.as_bytes()).expect("a short name");
        Replica(handle).enter(&self.notes, 0);
        Replica(handle).note(key, value.as_deref())
    }

    pub(super) fn discard(&self, set: Set) {
        self.garbage.lock().insert(set);
    }

    pub fn has_garbage(&self) -> bool {
        !self.garbage.lock().is_empty()
    }

    /// Blocks. Earlier sets go first, so that a start never takes one of them for the copy.
    pub fn collect_garbage(&self) -> Result<(), Refusal> {
        let (mut handle, garbage) = (self.handle(), self.garbage.lock().clone());
        for set in garbage {
            self.write(&mut handle, set, PROGRESS, None)?;
            let (mut scan, mut keys) = (Scan::keys(set.notes()), Vec::new());
            while !scan.is_done() {
                handle
                    .blocking(|handle| scan.step(handle, |it| keys.push(it.item.key.to_vec())))?;
            }
            for key in keys.iter().filter_map(|key| Key::new(key)) {
                Replica(&mut handle).note(key, None)?;
            }
            for keyspace in Replica(&mut handle).keyspaces() {
                if Set::of(keyspace.name().as_bytes()) == Some(set) {
                    handle.blocking(|handle| Replica(handle).drop_keyspace(&keyspace))?;
                }
            }
            self.garbage.lock().remove(&set);
        }
        Ok(())
    }
}
