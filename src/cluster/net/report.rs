//! What each node tells all the others several times a second.

use serde::{Deserialize, Serialize};

use crate::cluster::catalog::{BucketId, CopyId, GroupId, NodeId};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// In Unix nanoseconds.
    pub clock: u64,
    /// The version of its catalog.
    pub catalog: u64,
    /// The version of the schema whose indexes all its copies have.
    pub indexed: u64,
    /// The nodes that it has heard from lately.
    pub hears: Vec<NodeId>,
    pub unfit: Option<Unfit>,
    pub has_room: bool,
    pub copies: Vec<CopyReport>,
    /// The bytes of keys and values in the groups that it leads, for the buckets with a quota.
    pub quota_use: Vec<(BucketId, GroupId, i64)>,
}

/// Why a node should not lead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Unfit {
    #[error("it is stopping")]
    Stopping,
    #[error("its disk has stalled or failed")]
    Stalled,
    #[error("its clock is over 5 seconds from the others'")]
    Clock,
    #[error("its disk is full or a file is damaged")]
    Stuck,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CopyReport {
    pub group: GroupId,
    pub id: CopyId,
    /// These are as [`Standing`](crate::cluster::raft::Standing) has them.
    pub leader: Option<(u64, CopyId)>,
    pub is_serving: bool,
    pub applied: u64,
    pub last_entry: (u64, u64),
    pub received: Option<u64>,
}

impl Report {
    pub fn copy(&self, group: GroupId) -> Option<&CopyReport> {
        self.copies.iter().find(|copy| copy.group == group)
    }
}
