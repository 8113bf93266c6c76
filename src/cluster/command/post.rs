//! The commands that need more of a copy than one item. Most carry events between groups.

use serde::{Deserialize, Serialize};

use crate::cluster::catalog::GroupId;
use crate::model::{Append, Expiry};

/// The commands by which an event gets its number in one group and its place in another.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Post<'a> {
    /// Its key is the counter's. The events wait in the group's outbox.
    Append(#[serde(borrow)] Append<'a>),
    /// Its key is the event's.
    Deliver(Delivery<'a>),
    /// Gives another number, this or a higher, to the event of this serial, whose key was taken.
    Renumber { serial: Serial, lowest: u64 },
    /// All events with lower serials have been delivered.
    Settle(Serial),
    /// Its key is a [`Source`](crate::model::Source).
    Remember(#[serde(with = "serde_bytes")] &'a [u8]),
    /// Adds to the rows that a view has kept of events that are gone.
    Keep {
        id: u64,
        #[serde(with = "serde_bytes")]
        groups: &'a [u8],
    },
}

/// Names an event among those that one group has numbered. It grows with the group's time, so it is
/// not used again even by a group that was recovered from an old copy.
pub type Serial = u64;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Delivery<'a> {
    pub from: GroupId,
    pub serial: Serial,
    /// That group will never again deliver a lower serial.
    pub settled: Serial,
    pub label: Label,
    #[serde(with = "serde_bytes")]
    pub value: &'a [u8],
}

/// What the events of one command share.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Label {
    /// The version of the schema and the Unix time at which they were numbered.
    pub schema: u64,
    pub time: u32,
    pub flags: u32,
    pub expiry: Expiry,
    pub new_cas: Option<u64>,
}

/// Events that are safe, but not yet in their places.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Numbered {
    pub count: usize,
    /// They are in place once all up to this one are.
    pub serial: Serial,
    /// For [`Events::One`](crate::model::Events).
    pub number: Option<u64>,
}
