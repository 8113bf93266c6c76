//! Reads items by key. Neighbouring events cost one look-up between them.

use std::sync::Arc;

use super::error::{InFile, Result};
use super::item;
use super::layout::{self, Place, RunId};
use super::run::{Run, Values};
use super::store::ColdStore;
use super::tree::{Bytes, LARGEST_SMALL_READ, Room, Snapshot, Walk};
use crate::model::{ItemView, MAX_KEY_LEN};

/// One client's view of what it last read. It takes one word until it is used.
#[derive(Default)]
pub struct Reader(Option<Box<Memory>>);

#[derive(Default)]
struct Memory {
    /// The store that `run` is from, and its epoch then.
    source: Option<(Arc<()>, u64)>,
    series: Vec<u8>,
    run_number: u64,
    run: Run,
    /// The last item that had an entry to itself.
    item: Option<Bytes>,
    /// For that item, if it is large.
    room: Option<Room>,
}

impl Reader {
    /// Expired items and tombstones are returned like any others.
    pub fn get<'a>(&'a mut self, store: &ColdStore, key: &'a [u8]) -> Result<Option<ItemView<'a>>> {
        if key.len() > MAX_KEY_LEN {
            return Ok(None);
        }
        let memory = self.0.get_or_insert_default();
        match layout::event_of(key) {
            Some((series, number)) => memory.get_event(store, key, series, number),
            None => memory.get_item(&*store.tree.snapshot(), &layout::item_key(key), key),
        }
    }

    /// Frees its memory. Call it once a large item has been copied, as other readers may be waiting.
    pub fn clear(&mut self) {
        self.0 = None;
    }
}

impl Memory {
    fn get_item<'a>(
        &'a mut self,
        snapshot: &dyn Snapshot,
        tree_key: &[u8],
        key: &'a [u8],
    ) -> Result<Option<ItemView<'a>>> {
        (self.item, self.room) = (None, None);
        let room = snapshot.room_to_get(tree_key);
        self.item = snapshot.get(tree_key)?;
        let Some(stored) = &self.item else {
            return Ok(None);
        };
        let item = item::decode(key, stored).in_file(snapshot.path())?;
        self.room = room.filter(|_| stored.len() > LARGEST_SMALL_READ);
        Ok(Some(item))
    }

    fn get_event<'a>(
        &'a mut self,
        store: &ColdStore,
        key: &'a [u8],
        series: &[u8],
        number: u64,
    ) -> Result<Option<ItemView<'a>>> {
        let (id, slot) = RunId::of(series, number);
        let epoch = store.ceilings.epoch();
        let holds_run = self.holds(store, epoch, id);
        if holds_run && self.run.present & (1 << slot) != 0 {
            return Ok(Some(self.run.item(slot, key)));
        }
        let admitted = store.ceilings.admit(series, number);
        if admitted == Some(false) {
            return Ok(None);
        }
        let snapshot = store.tree.snapshot();
        // A checkpoint that is being published may have moved the event between run and entry.
        if !(holds_run && epoch.is_multiple_of(2) && epoch == store.ceilings.epoch()) {
            self.load(&*snapshot, id)?;
            self.source = Some((store.identity.clone(), epoch));
        }
        if self.run.present & (1 << slot) != 0 {
            return Ok(Some(self.run.item(slot, key)));
        }
        if self.run.apart & (1 << slot) != 0 {
            return self.get_item(&*snapshot, &id.apart_key(slot), key);
        }
        if admitted.is_none() {
            store
                .ceilings
                .learn(epoch, series, highest_number(&*snapshot, series)?);
        }
        Ok(None)
    }

    fn holds(&self, store: &ColdStore, epoch: u64, id: RunId) -> bool {
        let is_current =
            |(identity, then): &_| Arc::ptr_eq(identity, &store.identity) && *then == epoch;
        self.run_number == id.number
            && self.source.as_ref().is_some_and(is_current)
            && self.series == id.series
    }

    fn load(&mut self, snapshot: &dyn Snapshot, id: RunId) -> Result<()> {
        self.source = None;
        id.series.clone_into(&mut self.series);
        self.run_number = id.number;
        self.run.clear();
        match snapshot.get(&id.key())? {
            Some(stored) => self
                .run
                .decode(&stored, Values::Wanted)
                .in_file(snapshot.path()),
            None => Ok(()),
        }
    }
}

fn highest_number(snapshot: &dyn Snapshot, series: &[u8]) -> Result<Option<u64>> {
    let mut runs = snapshot.range(layout::series_range(series), Walk::Backwards);
    let Some((tree_key, stored)) = runs.next().transpose()? else {
        return Ok(None);
    };
    let highest = || match Place::of(&tree_key)? {
        Place::Run(id) => {
            let mut run = Run::default();
            run.decode(&stored, Values::NotWanted)?;
            Some(id.event((run.present | run.apart).checked_ilog2()? as u8))
        }
        Place::Apart(..) | Place::Item(_) => None,
    };
    highest().in_file(snapshot.path()).map(Some)
}
