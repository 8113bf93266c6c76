//! How many events of each type have been stored since the start.
//!
//! Each type gets a slot for good, so writers only read the table of names. Each thread has its own
//! row of counts, so they share no line that changes.

use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use foldhash::fast::RandomState;
use parking_lot::Mutex;
use thread_local::ThreadLocal;

use crate::model::MAX_BUCKETS;

/// Pairs of a bucket and a type. Later ones are counted together, in a slot for their bucket.
pub const MAX_COUNTED_TYPES: usize = 500;
const SLOTS: usize = 2048;
/// It leaves enough slots free to end each search soon.
const MAX_USED: usize = MAX_COUNTED_TYPES + MAX_BUCKETS;
const OTHER_TYPES: &[u8] = b"";

/// What a keyspace's events are counted under.
pub struct Label {
    /// A bucket's name or, for a cluster's copy, its number.
    bucket: Box<str>,
    hash: u64,
}

pub struct EventCount {
    pub bucket: String,
    /// As it is spelled in keys. `None` for the types that came too late for a slot.
    pub event_type: Option<String>,
    pub count: u64,
}

struct Name {
    bucket_hash: u64,
    event_type: Box<[u8]>,
    bucket: Box<str>,
}

pub struct Tally {
    hasher: RandomState,
    names: Box<[OnceLock<Box<Name>>; SLOTS]>,
    used: AtomicUsize,
    adding: Mutex<()>,
    rows: ThreadLocal<Box<[AtomicU64; SLOTS]>>,
}

impl Default for Tally {
    fn default() -> Tally {
        Tally {
            hasher: RandomState::default(),
            names: Box::new([const { OnceLock::new() }; SLOTS]),
            used: 0.into(),
            adding: Mutex::default(),
            rows: ThreadLocal::new(),
        }
    }
}

impl Tally {
    pub fn label(&self, keyspace_name: &str) -> Label {
        let bucket = keyspace_name.rsplit('/').next().unwrap_or_default();
        Label {
            hash: self.hasher.hash_one(bucket),
            bucket: bucket.into(),
        }
    }

    #[inline]
    pub fn count(&self, label: &Label, event_type: &[u8]) {
        let slot = self.find(label, event_type).ok();
        if let Some(slot) = slot.or_else(|| self.slot_for_new(label, event_type)) {
            let count = &self.rows.get_or(new_row)[slot];
            count.store(count.load(Relaxed) + 1, Relaxed);
        }
    }

    /// Fails with the free slot where the name would go.
    #[inline]
    fn find(&self, label: &Label, event_type: &[u8]) -> Result<usize, usize> {
        let mut slot = (self.hasher.hash_one(event_type) ^ label.hash) as usize % SLOTS;
        while let Some(name) = self.names[slot].get() {
            if name.bucket_hash == label.hash && *name.event_type == *event_type {
                return Ok(slot);
            }
            slot = (slot + 1) % SLOTS;
        }
        Err(slot)
    }

    #[cold]
    fn slot_for_new(&self, label: &Label, event_type: &[u8]) -> Option<usize> {
        (self.claim(label, event_type, MAX_COUNTED_TYPES))
            .or_else(|| self.find(label, OTHER_TYPES).ok())
            .or_else(|| self.claim(label, OTHER_TYPES, MAX_USED))
    }

    /// `None` once `most` slots are used.
    fn claim(&self, label: &Label, event_type: &[u8], most: usize) -> Option<usize> {
        let has_room = || self.used.load(Relaxed) < most;
        let _adding = has_room().then(|| self.adding.lock())?;
        match self.find(label, event_type) {
            Ok(slot) => Some(slot),
            Err(free) => has_room().then(|| {
                self.names[free].get_or_init(|| {
                    Box::new(Name {
                        bucket_hash: label.hash,
                        event_type: event_type.into(),
                        bucket: label.bucket.clone(),
                    })
                });
                self.used.fetch_add(1, Relaxed);
                free
            }),
        }
    }

    pub fn counts(&self) -> Vec<EventCount> {
        let count_in = |(slot, name): (usize, &OnceLock<Box<Name>>)| {
            let name = name.get()?;
            Some(EventCount {
                bucket: name.bucket.to_string(),
                event_type: (*name.event_type != *OTHER_TYPES)
                    .then(|| String::from_utf8_lossy(&name.event_type).into()),
                count: self.rows.iter().map(|row| row[slot].load(Relaxed)).sum(),
            })
        };
        self.names.iter().enumerate().filter_map(count_in).collect()
    }
}

#[cold]
fn new_row() -> Box<[AtomicU64; SLOTS]> {
    Box::new([const { AtomicU64::new(0) }; SLOTS])
}
