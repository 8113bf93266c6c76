//! All that one node can ask of another. A new kind goes at the end of its `enum`.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::report::Report;
use crate::cluster::catalog::{BucketId, Catalog, CopyId, GroupId, NodeId};
use crate::cluster::command::{Batch, Outcomes, Part, Serial};
use crate::cluster::raft::{Letter, Receipt};
use crate::engine::Usage;
use crate::model::totals::Rows;
use crate::model::{Landed, Refusal, Selection, Stamp};

#[derive(Clone, Serialize, Deserialize)]
pub enum Request {
    /// It gets no response.
    Report(Report),
    Letter(GroupId, CopyId, Letter),
    /// For a group's leader, once the group has at least this version of the schema.
    Ask(GroupId, u64, Question),
    /// For whatever catalog the node has. Any is committed, so a later one can be taken from anyone.
    Catalog,
    NextPage(u64),
    CloseCursor(u64),
    /// To be passed on to a node that the sender cannot reach.
    Relay(NodeId, Box<Request>),
    /// For a tap's next events.
    Draw(u64),
    CloseTap(u64),
}

#[derive(Serialize, Deserialize)]
pub enum Response {
    Receipt(Option<Receipt>),
    Answer(Answer),
    Catalog(Catalog),
    Page(Result<Page, Refusal>),
    /// A relayed request got no response.
    Lost,
    /// `None` if the tap has gone.
    Drawn(Option<Drawn>),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Question {
    Submit(Batch),
    Read(Part),
    /// With the version of the catalog that the asker has.
    Renew(u64),
    /// Only waits for the schema.
    Nothing,
    Usage,
    Walk(BucketId, Walk),
    /// For a tap on the bucket's new events, of one type or of all.
    Follow(BucketId, Option<String>),
    /// Waits until these events of the group's outbox are in their places.
    Arrival(Vec<Serial>),
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// It does not lead, or not yet. It has done nothing.
    NotNow,
    /// It stopped leading, and the batch may still be committed.
    Unsure,
    /// With the group's version of the schema. `None` for a batch that came too late.
    Outcomes(u64, Option<Vec<Outcomes>>),
    /// With the catalog, if it is later than the asker's.
    Renewed(Option<Catalog>),
    Done,
    Usage(Vec<(BucketId, Usage)>),
    Page(Result<Page, Refusal>),
    Opened(Result<Opened, Refusal>),
    /// With what the leader knows of each, and the last first serial that has been renumbered.
    Arrived(Vec<Option<Landed>>, Serial),
    /// Some other group has no majority.
    Undelivered,
}

/// Work on one group's part of a bucket, whose result comes back a page at a time.
#[derive(Clone, Serialize, Deserialize)]
pub enum Walk {
    Items {
        selection: Selection,
        wants_values: bool,
    },
    FirstKeys {
        selection: Selection,
        limit: usize,
        counted: usize,
    },
    Partition {
        selection: Selection,
        partition: usize,
    },
    /// An order for the layer above.
    Job(Bytes),
    IndexSizes,
    /// Its one page has the first groups in the span.
    View {
        id: u64,
        span: Range<Vec<u8>>,
        rows: Rows,
    },
    /// As [`Walk::Items`] with no values, and with the tombstones that keep extended attributes.
    KeysAndTombstones,
}

#[derive(Serialize, Deserialize)]
pub struct Page {
    pub bytes: Bytes,
    /// The node and the cursor that have the next.
    pub next: Option<(NodeId, u64)>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Opened {
    pub node: NodeId,
    pub tap: u64,
    /// The tap has the events with a later stamp.
    pub after: Stamp,
}

#[derive(Serialize, Deserialize)]
pub struct Drawn {
    /// How many events were dropped before this page.
    pub missed: u64,
    pub page: Bytes,
    /// The tap has no more events up to this stamp.
    pub through: Option<Stamp>,
}
