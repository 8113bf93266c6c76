//! Reads many items, as they were when the scan was made.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::error::{InFile, Result};
use super::event_walk::EventWalk;
use super::item;
use super::layout::{Place, RunId};
use super::run::{Run, Values, slots};
use super::selection::tree_ranges;
use super::tree::{Bytes, Entries, KeyRange, Snapshot, Walk};
use crate::model::{ItemView, Selection};

/// Entries are taken until there are this many, or they have this many bytes.
const TAKEN_ENTRIES: usize = 64;
const TAKEN_BYTES: usize = 16 << 10;

/// Gives each selected item once, in no promised order. While it lives, merges cannot free the
/// files that it reads.
pub struct Scan {
    snapshot: Arc<dyn Snapshot>,
    selection: Selection,
    values: Values,
    /// Shared with its forks.
    untaken: Arc<Mutex<Untaken>>,
    taken: VecDeque<(Bytes, Bytes)>,
    /// The run being read, and the slots of it that are still to come.
    run: Run,
    series: Vec<u8>,
    run_number: u64,
    slots_left: u64,
    /// The item last given.
    key: Vec<u8>,
    stored: Bytes,
}

struct Untaken {
    entries: Entries,
    ranges: std::vec::IntoIter<KeyRange>,
}

enum Found {
    InRun(u8),
    Alone,
}

impl Scan {
    pub(super) fn new(snapshot: Arc<dyn Snapshot>, selection: Selection, values: Values) -> Scan {
        let untaken = Arc::new(Mutex::new(Untaken {
            entries: Box::new(std::iter::empty()),
            ranges: tree_ranges(&selection).into_iter(),
        }));
        Scan::taking_from(untaken, snapshot, selection, values)
    }

    /// For another thread. Each entry that is yet to be read goes to just one of the two.
    pub fn fork(&self) -> Scan {
        let (untaken, snapshot) = (self.untaken.clone(), self.snapshot.clone());
        Scan::taking_from(untaken, snapshot, self.selection.clone(), self.values)
    }

    fn taking_from(
        untaken: Arc<Mutex<Untaken>>,
        snapshot: Arc<dyn Snapshot>,
        selection: Selection,
        values: Values,
    ) -> Scan {
        Scan {
            snapshot,
            selection,
            values,
            untaken,
            taken: VecDeque::new(),
            run: Run::default(),
            series: Vec::new(),
            run_number: 0,
            slots_left: 0,
            key: Vec::new(),
            stored: Bytes::empty(),
        }
    }

    /// With [`Values::NotWanted`], the item's value and extended attributes are empty. The
    /// value's length comes beside it in any case.
    #[expect(
        clippy::should_implement_trait,
        reason = "the item borrows from the scan"
    )]
    pub fn next(&mut self) -> Result<Option<(ItemView<'_>, usize)>> {
        let found = loop {
            match self.advance()? {
                Some(found) if self.selection.admits(&self.key) => break found,
                Some(_) => {}
                None => return Ok(None),
            }
        };
        let key = &self.key;
        let value_len;
        let attributes = match found {
            Found::InRun(slot) => {
                value_len = self.run.value_len(slot);
                if self.values == Values::Wanted {
                    return Ok(Some((self.run.item(slot, key), value_len)));
                }
                self.run.attributes(slot)
            }
            Found::Alone => {
                let item = item::decode(key, &self.stored).in_file(self.snapshot.path())?;
                value_len = item.value.len();
                if self.values == Values::Wanted {
                    return Ok(Some((item, value_len)));
                }
                item.attributes
            }
        };
        let item = ItemView {
            key,
            attributes,
            ..ItemView::default()
        };
        Ok(Some((item, value_len)))
    }

    /// Moves to the next item in the tree ranges, and sets `key`.
    fn advance(&mut self) -> Result<Option<Found>> {
        self.key.clear();
        loop {
            if let Some(slot) = slots(self.slots_left).next() {
                self.slots_left &= !(1 << slot);
                let (series, number) = (&self.series[..], self.run_number);
                RunId { series, number }.put_event_key(slot, &mut self.key);
                return Ok(Some(Found::InRun(slot)));
            }
            let Some((tree_key, stored)) = self.next_entry()? else {
                return Ok(None);
            };
            let path = self.snapshot.path();
            match Place::of(&tree_key).in_file(path)? {
                Place::Item(key) => self.key.extend_from_slice(key),
                Place::Apart(id, slot) => id.put_event_key(slot, &mut self.key),
                Place::Run(id) => {
                    self.run.decode(&stored, self.values).in_file(path)?;
                    id.series.clone_into(&mut self.series);
                    (self.run_number, self.slots_left) = (id.number, self.run.present);
                    continue;
                }
            }
            self.stored = stored;
            return Ok(Some(Found::Alone));
        }
    }

    fn next_entry(&mut self) -> Result<Option<(Bytes, Bytes)>> {
        if self.taken.is_empty() {
            self.take_entries()?;
        }
        Ok(self.taken.pop_front())
    }

    fn take_entries(&mut self) -> Result<()> {
        let (untaken, mut bytes) = (&mut *self.untaken.lock(), 0);
        while self.taken.len() < TAKEN_ENTRIES && bytes < TAKEN_BYTES {
            if let Some(entry) = untaken.entries.next().transpose()? {
                bytes += entry.1.len();
                self.taken.push_back(entry);
                continue;
            }
            let Some(range) = untaken.ranges.next() else {
                break;
            };
            let is_whole = self.selection == Selection::All;
            let walk = if is_whole { Walk::Once } else { Walk::Forwards };
            untaken.entries = match &self.selection {
                Selection::Events(wanted) => {
                    Box::new(EventWalk::new(&self.snapshot, wanted, range))
                }
                _ => self.snapshot.range(range, walk),
            };
        }
        Ok(())
    }
}
