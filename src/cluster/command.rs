//! Commands on their way to a group, and outcomes on their way back.
//!
//! All of these are stored in the Raft log. A new kind goes at the end of its `enum`, and is used
//! only once the cluster's [`Level`](super::catalog::Level) has it.

use std::fmt;

use bytes::{Buf, Bytes};
use postcard::experimental::serialized_size;
use serde::{Deserialize, Serialize};

use super::catalog::{BucketId, Change, GroupId, NodeId, Schema};
use crate::engine::subdoc::{
    Failure, Patch, Patched, Presence, Reading, Spec, Tombstones, XattrSpec,
};
use crate::model::{
    Append, Appended, Attributes, Changed, Count, Counted, Expiry, Fetch, Fetched, Invalidate,
    ItemView, Refusal, Store, Stored, Ttl,
};

/// A larger value is sent only for the first command of a connection's window, once the connection
/// has room for it. So it holds at most one, however many groups it has asked.
pub const LARGE_VALUE: usize = 64 << 10;
/// A part stops running once its outcomes take this much. The rest is sent again.
pub const PART_OUTCOMES: usize = 256 << 10;
/// A larger entry would hold up the heartbeats of the thread that all groups share.
pub const SMALL_ENTRY: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
pub enum Command<'a> {
    Get,
    Inspect,
    Fetch(Fetch),
    Store(#[serde(borrow)] Store<'a>),
    Count(Count),
    Delete(Option<u64>),
    Invalidate(Invalidate),
    Lock(u32),
    Unlock(u64),
    Patch(ValuePatch<'a>),
    Post(#[serde(borrow)] Post<'a>),
    PatchWithXattrs(ValuePatch<'a>, XattrPatch<'a>),
    /// A get that is answered with [`Outcome::Document`].
    Read {
        sees_tombstones: bool,
        tells_time: bool,
    },
}

/// The part of a [`Patch`] that is about the value.
#[derive(Serialize, Deserialize)]
pub struct ValuePatch<'a> {
    #[serde(borrow)]
    specs: Vec<Spec<'a>>,
    presence: Presence,
    ttl: Ttl,
    keep_expiry: bool,
    if_cas: Option<u64>,
}

/// The rest of it, which most patches lack.
#[derive(Serialize, Deserialize)]
pub struct XattrPatch<'a> {
    #[serde(borrow)]
    specs: Vec<XattrSpec<'a>>,
    tombstones: Tombstones,
    flags: Option<u32>,
}

impl From<Reading> for Command<'_> {
    fn from(reading: Reading) -> Self {
        Command::Read {
            sees_tombstones: reading.sees_tombstones,
            tells_time: reading.tells_time,
        }
    }
}

impl<'a> From<Patch<'a>> for Command<'a> {
    fn from(patch: Patch<'a>) -> Command<'a> {
        let value = ValuePatch {
            specs: patch.specs.to_vec(),
            presence: patch.presence,
            ttl: patch.ttl,
            keep_expiry: patch.keep_expiry,
            if_cas: patch.if_cas,
        };
        let (specs, tombstones, flags) =
            (patch.xattr_specs.to_vec(), patch.tombstones, patch.flags);
        match specs.is_empty() && tombstones == Tombstones::default() && flags.is_none() {
            true => Command::Patch(value),
            false => Command::PatchWithXattrs(
                value,
                XattrPatch {
                    specs,
                    tombstones,
                    flags,
                },
            ),
        }
    }
}

impl ValuePatch<'_> {
    pub fn alone(&self) -> Patch<'_> {
        Patch {
            specs: &self.specs,
            presence: self.presence,
            ttl: self.ttl,
            keep_expiry: self.keep_expiry,
            if_cas: self.if_cas,
            ..Patch::default()
        }
    }

    pub fn with<'p>(&'p self, rest: &'p XattrPatch) -> Patch<'p> {
        Patch {
            xattr_specs: &rest.specs,
            tombstones: rest.tombstones,
            flags: rest.flags,
            ..self.alone()
        }
    }
}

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

#[derive(Serialize, Deserialize)]
pub struct Keyed<'a> {
    #[serde(with = "serde_bytes")]
    pub key: &'a [u8],
    pub command: Command<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Reads,
    /// It adds nothing, so it goes through the log even on a full disk: a delete, an unlock, or a
    /// read that the leader cannot answer alone.
    NeedsLog,
    Writes,
}

impl Command<'_> {
    /// Whether it can give an item another CAS and leave it leased.
    pub fn keeps_lease(&self) -> bool {
        matches!(self, Command::Count(_))
            || matches!(self, Command::Store(store) if store.accept_older_cas)
    }

    pub fn effect(&self) -> Effect {
        match self {
            Command::Get | Command::Inspect | Command::Read { .. } => Effect::Reads,
            Command::Fetch(Fetch {
                touch: None, lease, ..
            }) if lease.is_none_or(|it| it.create.or(it.if_expiring_before).is_none()) => {
                Effect::Reads
            }
            Command::Delete(_) | Command::Unlock(_) => Effect::NeedsLog,
            _ => Effect::Writes,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Outcome<'a> {
    Refused(Refusal),
    Done,
    Found(#[serde(borrow)] Found<'a>),
    Stored(Stored),
    Counted(Counted),
    Deleted(Changed),
    Patched(Result<Patched, Failure>),
    Numbered(Numbered),
    /// What the asking node makes of that, once the events are delivered.
    Appended(Appended),
    Remembered(#[serde(with = "serde_bytes")] &'a [u8]),
    /// With the CAS to report, and the group's Unix time.
    Document(ItemView<'a>, u32),
}

/// An item, with all that a reply can tell of it.
#[derive(Serialize, Deserialize)]
pub struct Found<'a> {
    #[serde(with = "serde_bytes")]
    pub value: &'a [u8],
    pub attributes: Attributes,
    pub fetched: Fetched,
    pub idle_seconds: u32,
    pub was_fetched: bool,
    pub is_leased: bool,
}

/// What one connection has for one group. It carries the limits of the node that took it, so that
/// each copy comes to the same outcomes whatever its own settings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub bucket: BucketId,
    pub max_value: usize,
    /// What the bucket's quota has left, if it has one.
    pub room: Option<i64>,
    /// The largest value that its first command may be answered with, if above [`LARGE_VALUE`].
    pub largest_first: usize,
    /// Each a [`Keyed`].
    pub commands: Bytes,
}

/// The outcomes of the first commands of a part, or all of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcomes {
    /// Each an [`Outcome`] after its length.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// The length of the commands that have run.
    pub consumed: usize,
    /// What they added to the bucket.
    pub gain: i64,
    /// The next is a read that turned out to need the log.
    pub next_needs_log: bool,
    /// The next would be answered with a value of this length, which is too large.
    pub next_needs_room: usize,
}

impl Outcomes {
    pub fn push(&mut self, outcome: &Outcome) {
        frame(outcome, &mut self.bytes);
    }

    /// The one that was pushed when the bytes had this length.
    pub fn at(&self, start: usize) -> Outcome<'_> {
        decode(&self.bytes[start + size_of::<u32>()..])
    }

    pub fn split(self) -> impl Iterator<Item = Bytes> {
        let mut bytes = Bytes::from(self.bytes);
        std::iter::from_fn(move || {
            let len = bytes.try_get_u32_le().ok()?;
            Some(bytes.split_to(len as usize))
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    Commands(Part),
    Change(Change),
}

/// A node has one batch at a time on its way to a group, and numbers them. The group remembers the
/// last, so one that is sent again counts once, and a late one counts not at all.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batch {
    pub node: NodeId,
    /// The node's start, and the batch's number since then.
    pub number: (u64, u64),
    pub tasks: Vec<Task>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Motion {
    /// Only moves the group's time on.
    Tick,
    Schema(Schema),
    Batches(Vec<Batch>),
}

/// The outcomes of each batch of an entry, unless it came too late to be run or answered.
pub type Applied = Vec<Option<Vec<Outcomes>>>;

/// The content of an entry in a group's log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal {
    /// The leader's, in Unix nanoseconds.
    pub time: u64,
    pub motion: Motion,
}

impl Task {
    pub fn size(&self) -> usize {
        match self {
            Task::Commands(part) => part.commands.len(),
            Task::Change(_) => 0,
        }
    }
}

impl Batch {
    pub fn size(&self) -> usize {
        self.tasks.iter().map(Task::size).sum()
    }
}

impl Proposal {
    /// About how many bytes its commands take.
    pub fn size(&self) -> usize {
        match &self.motion {
            Motion::Batches(batches) => batches.iter().map(Batch::size).sum(),
            Motion::Tick | Motion::Schema(_) => 0,
        }
    }
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "proposal at {}", self.time)
    }
}

#[inline]
pub fn append(value: &impl Serialize, out: &mut Vec<u8>) {
    postcard::to_io(value, out).expect("a vector takes everything");
}

/// Appends the value after its length.
#[inline]
pub fn frame(value: &impl Serialize, out: &mut Vec<u8>) {
    let start = out.len() + size_of::<u32>();
    out.resize(start, 0);
    append(value, out);
    let len = (out.len() - start) as u32;
    out[start - size_of::<u32>()..start].copy_from_slice(&len.to_le_bytes());
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    // Counting is cheaper than growing, and the journal keeps entries for a while.
    let mut bytes = Vec::with_capacity(serialized_size(value).unwrap_or_default());
    append(value, &mut bytes);
    bytes
}

/// Takes the next value off `bytes`, which a node of this cluster has encoded and a checksum has
/// covered since. `None` at their end.
#[inline]
pub fn take<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Option<T> {
    (!bytes.is_empty()).then(|| {
        let value;
        (value, *bytes) = postcard::take_from_bytes(bytes).expect("encoded at the cluster's level");
        value
    })
}

#[inline]
pub fn decode<'a, T: Deserialize<'a>>(mut bytes: &'a [u8]) -> T {
    take(&mut bytes).expect("not empty")
}
