//! The events that a group has numbered, until their own groups are known to have them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::cluster::catalog::BucketId;
use crate::cluster::command::{Label, Serial};
use crate::model::{Events, Stamp};

/// With this many bytes waiting, as when another group has no majority, no more are taken.
const MAX_BYTES: usize = 32 << 20;
/// Not the type's size, as every copy must find it full at the same command, whatever its build.
const PARCEL_OVERHEAD: usize = 160;

/// Events of one series, with neighbouring numbers and serials.
#[derive(Serialize, Deserialize)]
pub struct Parcel {
    pub serial: Serial,
    pub count: usize,
    pub first_number: u64,
    pub bucket: BucketId,
    #[serde(with = "serde_bytes")]
    pub series: Vec<u8>,
    pub label: Label,
    /// It is one event, whose writer is told its number.
    pub is_single: bool,
    /// Packed, unless it is single.
    #[serde(with = "serde_bytes")]
    pub events: Vec<u8>,
    pub renumbered: Option<Renumbered>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Renumbered {
    /// The serial that the event was first given, and the one before this.
    pub origin: Serial,
    pub replaces: Serial,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Settled {
    pub below: Serial,
    /// No event with a higher first serial has been given another number.
    pub last_renumbered: Serial,
}

#[derive(Default)]
pub struct Outbox {
    pub settled: Settled,
    parcels: VecDeque<Arc<Parcel>>,
    /// The parcels of renumbered events, by the serial that each replaces.
    replacements: BTreeMap<Serial, Arc<Parcel>>,
    bytes: usize,
}

impl Parcel {
    pub fn end(&self) -> Serial {
        self.serial + self.count as u64
    }

    /// Each with its serial and number.
    pub fn events(&self) -> impl Iterator<Item = (Serial, u64, &[u8])> {
        let events = match self.is_single {
            true => Events::One(&self.events),
            false => Events::Packed(&self.events),
        };
        (0..)
            .zip(events)
            .map(|(at, (_, value))| (self.serial + at, self.first_number + at, value))
    }

    pub(super) fn page_name(end: Serial) -> String {
        format!("parcels/{end}")
    }

    fn weight(&self) -> usize {
        PARCEL_OVERHEAD + self.series.len() + self.events.len()
    }
}

impl Outbox {
    /// A note stays until all of its parcels are settled, so it can have some that are.
    pub fn restore(settled: Settled, mut parcels: Vec<Arc<Parcel>>) -> Outbox {
        let mut outbox = Outbox {
            settled,
            ..Outbox::default()
        };
        parcels.retain(|parcel| parcel.serial >= settled.below);
        parcels.sort_unstable_by_key(|parcel| parcel.serial);
        parcels.into_iter().for_each(|parcel| outbox.add(parcel));
        outbox
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= MAX_BYTES
    }

    /// Above every serial so far.
    pub fn end(&self) -> Serial {
        (self.parcels.back()).map_or(self.settled.below, |last| last.end())
    }

    pub fn next_serial(&self, stamp: Stamp) -> Serial {
        self.end().max(stamp.0)
    }

    pub fn add(&mut self, parcel: Arc<Parcel>) {
        if let Some(Renumbered { origin, replaces }) = parcel.renumbered {
            self.settled.last_renumbered = self.settled.last_renumbered.max(origin);
            self.replacements.insert(replaces, parcel.clone());
        }
        self.bytes += parcel.weight();
        self.parcels.push_back(parcel);
    }

    pub fn settle(&mut self, below: Serial) {
        let count = self.parcels.partition_point(|parcel| parcel.end() <= below);
        for parcel in self.parcels.drain(..count) {
            (self.bytes, self.settled.below) = (self.bytes - parcel.weight(), parcel.end());
            if let Some(renumbered) = parcel.renumbered {
                self.replacements.remove(&renumbered.replaces);
            }
        }
    }

    /// The parcels from the one that has this serial on.
    pub fn parcels_from(&self, serial: Serial) -> impl Iterator<Item = &Arc<Parcel>> {
        (self.parcels).range(
            self.parcels
                .partition_point(|parcel| parcel.end() <= serial)..,
        )
    }

    pub fn is_replaced(&self, serial: Serial) -> bool {
        self.replacements.contains_key(&serial)
    }

    /// Given that all below `sent` have been delivered once, those with a first serial below this
    /// are in their places.
    pub fn in_place_below(&self, sent: Serial) -> Serial {
        let sent = sent.max(self.settled.below);
        let waiting = self.replacements.values().filter(|it| it.serial >= sent);
        waiting
            .filter_map(|it| it.renumbered)
            .fold(sent, |lowest, it| lowest.min(it.origin))
    }
}
