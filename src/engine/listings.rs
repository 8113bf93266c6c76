//! The stored keys of a range, sorted into partitions for the scans that ask for one at a time.
//!
//! The engine keeps them, as a client can abandon a scan without a word and stay connected.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::reserve::Grant;
use crate::model::Selection;

const IDLE_SECONDS: u32 = 10;
/// Past this many bytes in all, those that were used longest ago are dropped.
const MAX_BYTES: usize = 32 << 20;

pub struct Listing {
    pub keyspace: u32,
    pub selection: Selection,
    /// The bucket's generation, and the version of its cold files.
    pub version: (u64, u64),
    pub partitions: Range<usize>,
    /// For each of those.
    pub keys: Vec<Vec<u8>>,
    pub memory: Grant,
}

/// Each with the time of its last use, and in that order.
#[derive(Default)]
pub struct Listings(Mutex<Vec<(u32, Arc<Listing>)>>);

impl Listings {
    /// The one that is found counts as used.
    pub fn find(&self, now: u32, is_wanted: impl Fn(&Listing) -> bool) -> Option<Arc<Listing>> {
        let mut all = self.0.lock();
        let place = all.iter().rposition(|(_, listing)| is_wanted(listing))?;
        let (_, listing) = all.remove(place);
        all.push((now, listing.clone()));
        Some(listing)
    }

    pub fn add(&self, now: u32, listing: Arc<Listing>) {
        let mut all = self.0.lock();
        let mut total: usize = all.iter().map(|(_, kept)| kept.memory.bytes()).sum();
        while total + listing.memory.bytes() > MAX_BYTES && !all.is_empty() {
            total -= all.remove(0).1.memory.bytes();
        }
        all.push((now, listing));
    }

    pub fn remove(&self, is_spent: impl Fn(&Listing) -> bool) {
        self.0.lock().retain(|(_, listing)| !is_spent(listing));
    }

    pub fn remove_idle(&self, now: u32) {
        (self.0.lock()).retain(|(used, _)| now.abs_diff(*used) < IDLE_SECONDS);
    }
}
