//! Telling the readers of an index which items have moved within it.
//!
//! A reader takes the index a piece at a time, and would miss an item that moves from ahead of it
//! to behind it. So while there are readers, writers note in one short journal each item whose
//! entries they remove. That costs a writer the same however many readers there are, and a reader
//! that falls too far behind is told that it has lost track.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::Mutex;

const JOURNAL_LEN: usize = 8192;
/// The most keys that one reader keeps to visit at its end.
const MAX_MOVED: usize = 8192;

#[derive(Default)]
pub(super) struct Journal(Arc<Mutex<Departures>>);

#[derive(Default)]
struct Departures {
    /// The number of the first in `recent`.
    first: usize,
    recent: VecDeque<Departure>,
}

struct Departure {
    key: Box<[u8]>,
    still_exists: bool,
}

impl Departures {
    fn end(&self) -> usize {
        self.first + self.recent.len()
    }
}

impl Journal {
    /// To be called under the same lock as the change to the index.
    pub fn note(&self, key: &[u8], still_exists: bool) {
        // Each watch holds a reference.
        if Arc::strong_count(&self.0) > 1 {
            let departures = &mut *self.0.lock();
            if departures.recent.len() == JOURNAL_LEN {
                departures.recent.pop_front();
                departures.first += 1;
            }
            let key = key.into();
            departures.recent.push_back(Departure { key, still_exists });
        }
    }

    pub fn watch(&self) -> Watch {
        let departures = self.0.clone();
        let next = departures.lock().end();
        Watch {
            departures,
            next,
            moved: Some(HashSet::default()),
            deleted: HashSet::default(),
        }
    }
}

/// One reader's knowledge of what has moved since it began.
pub struct Watch {
    departures: Arc<Mutex<Departures>>,
    next: usize,
    /// `None` once it has lost track.
    moved: Option<HashSet<Box<[u8]>>>,
    /// They may have been made again. A reader need not meet those, so they can be forgotten.
    deleted: HashSet<Box<[u8]>>,
}

impl Watch {
    /// To be called before each piece of the index is taken.
    pub fn begin_piece(&mut self) {
        self.catch_up();
        if self.deleted.len() > MAX_MOVED / 2 {
            self.deleted.clear();
        }
    }

    /// Whether an item of the present piece may no longer be where the piece had it.
    pub fn has_moved(&mut self, key: &[u8]) -> bool {
        self.catch_up();
        self.deleted.contains(key) || self.moved.as_ref().is_none_or(|keys| keys.contains(key))
    }

    /// The keys of the items that the reader may have missed, or `None` if that could be any.
    pub fn finish(mut self) -> Option<Vec<Box<[u8]>>> {
        self.catch_up();
        Some(
            self.moved
                .take()?
                .into_iter()
                .chain(self.deleted.drain())
                .collect(),
        )
    }

    fn catch_up(&mut self) {
        let Some(moved) = &mut self.moved else { return };
        let departures = self.departures.lock();
        let unread = self.next.checked_sub(departures.first);
        for departure in unread.iter().flat_map(|&at| departures.recent.range(at..)) {
            match departure.still_exists {
                true => moved.insert(departure.key.clone()),
                false => self.deleted.insert(departure.key.clone()),
            };
        }
        self.next = departures.end();
        if unread.is_none() || moved.len().max(self.deleted.len()) > MAX_MOVED {
            (self.moved, self.deleted) = Default::default();
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut departures = self.departures.lock();
        // Only the index's own reference would be left.
        if Arc::strong_count(&self.departures) == 2 {
            (departures.first, departures.recent) = (departures.end(), VecDeque::new());
        }
    }
}
