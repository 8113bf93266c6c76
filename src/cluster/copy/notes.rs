//! What a copy stores besides items.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::inbox::Inbox;
use super::outbox::{Parcel, Settled};
use crate::cluster::catalog::{BucketId, Catalog, CopyId, NodeId, Schema};
use crate::cluster::command::Outcomes;
use crate::model::{Expiry, Stamp};

#[derive(Clone, Serialize, Deserialize)]
pub enum Note {
    /// A set with none is not a copy yet, or no longer.
    Progress(Progress),
    Schema(Schema),
    Catalog(Catalog),
    Session(Session),
    Mark(Mark),
    /// Those that were added to the outbox together.
    Parcels(Vec<Arc<Parcel>>),
    Settled(Settled),
    Inbox(Inbox),
    PastFlushes(PastFlushes),
}

/// Each bucket's last delayed flush that was carried out and has since left the schema.
pub type PastFlushes = BTreeMap<BucketId, (u64, Expiry)>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    pub owner: CopyId,
    /// The last entry that is wholly applied, and the members then, in Raft's own terms.
    pub position: Bytes,
    /// In Unix nanoseconds. It never goes back.
    pub time: u64,
    pub stamp: Stamp,
}

/// The last batch from one node.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Session {
    pub node: NodeId,
    pub number: (u64, u64),
    pub time: u32,
    /// One for each task that has begun. `None` once it is too old to be asked for.
    pub outcomes: Option<Vec<Outcomes>>,
    /// How many tasks have ended. A copy can stop between any two commands, and goes on from there.
    pub ended: usize,
}

/// A lock or a lease, which the engine keeps in memory alone.
#[derive(Clone, Serialize, Deserialize)]
pub struct Mark {
    /// Of the command that made it.
    pub stamp: Stamp,
    pub bucket: BucketId,
    #[serde(with = "serde_bytes")]
    pub key: Vec<u8>,
    pub cas: u64,
    pub end: u32,
    pub is_lock: bool,
}

pub const PROGRESS: &str = "progress";

impl Note {
    pub fn name(&self) -> String {
        match self {
            Note::Progress(_) => PROGRESS.into(),
            Note::Schema(_) => "schema".into(),
            Note::Catalog(_) => "catalog".into(),
            Note::Session(session) => format!("session/{}", session.node),
            Note::Mark(mark) => Mark::name(mark.stamp),
            Note::Parcels(parcels) => Parcel::page_name(parcels.last().map_or(0, |it| it.end())),
            Note::Settled(_) => "settled".into(),
            Note::Inbox(inbox) => format!("inbox/{}", inbox.from),
            Note::PastFlushes(_) => "flushes".into(),
        }
    }
}

impl Mark {
    pub fn name(stamp: Stamp) -> String {
        format!("mark/{}", stamp.0)
    }
}

impl Progress {
    pub fn now(&self) -> u32 {
        (self.time / 1_000_000_000) as u32
    }
}
