//! The nodes, and which of them hold each group.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::schema::Schema;
use crate::cluster::planner;
use crate::model::PARTITIONS;
use crate::model::access::Users;

/// Chosen at random, and kept in the data folder.
pub type NodeId = u64;
/// The groups that hold partitions count from 1.
pub type GroupId = u16;
/// The version of the messages and commands. A cluster uses the lowest that any of its nodes has.
pub type Level = u16;

pub const CATALOG_GROUP: GroupId = 0;

/// A member of a Raft group. A node that is given a group for a second time has forgotten its
/// votes, so it comes back as another member.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct CopyId {
    pub node: NodeId,
    /// The version of the catalog that first listed it.
    pub born: u64,
}

/// `openraft`'s storage suite makes its members from numbers.
impl From<NodeId> for CopyId {
    fn from(node: NodeId) -> CopyId {
        CopyId { node, born: 0 }
    }
}

impl fmt::Display for CopyId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:016x}/{}", self.node, self.born)
    }
}

/// What a node says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeInfo {
    pub id: NodeId,
    /// Of its cluster port, as `HOST:PORT`.
    pub address: String,
    /// As clients reach them. 0 if there is none.
    pub data_port: u16,
    pub http_port: u16,
    pub level: Level,
}

impl NodeInfo {
    pub fn host(&self) -> &str {
        (self.address.rsplit_once(':')).map_or(&self.address, |(host, _)| host)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    pub info: NodeInfo,
    /// The version of the catalog that first listed it.
    pub joined: u64,
    /// It is forgotten once its copies have moved.
    pub is_leaving: bool,
    pub is_down: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    /// As the group's leader last confirmed them.
    pub voters: Vec<CopyId>,
    pub moving_to: Option<Vec<CopyId>>,
    /// All that Raft may still count on. A node deletes a copy only once it has left this list.
    pub copies: Vec<CopyId>,
    /// The copy that starts the group, from what its node holds. The others are filled from it.
    pub seed: Option<CopyId>,
    /// For clients that route. Nodes learn of a new leader sooner, from each other's reports.
    pub leader: Option<NodeId>,
    pub preferred: Option<NodeId>,
}

impl Placement {
    /// The first of `nodes` is the seed.
    pub fn founded(nodes: &[NodeId], born: u64) -> Placement {
        let voters = Vec::from_iter(nodes.iter().map(|&node| CopyId { node, born }));
        Placement {
            seed: voters.first().copied(),
            copies: voters.clone(),
            voters,
            ..Placement::default()
        }
    }

    pub fn copy_on(&self, node: NodeId) -> Option<CopyId> {
        self.copies.iter().copied().find(|copy| copy.node == node)
    }

    pub fn target(&self) -> &[CopyId] {
        self.moving_to.as_deref().unwrap_or(&self.voters)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Catalog {
    pub cluster: u64,
    /// Grows with each change. 0 stands for a node that has no cluster yet.
    pub version: u64,
    pub level: Level,
    pub nodes: BTreeMap<NodeId, Seat>,
    /// By [`GroupId`].
    pub groups: Vec<Placement>,
    pub schema: Schema,
    pub users: Arc<Users>,
}

impl Catalog {
    /// The first of `founders` makes it. If that one `has_data`, it is the only voter until the
    /// others hold that too.
    pub fn found(founders: &[NodeInfo], groups: u16, schema: Schema, has_data: bool) -> Catalog {
        let ids = Vec::from_iter(founders.iter().map(|info| info.id));
        let voters = &ids[..if has_data { 1 } else { planner::COPIES }];
        let mut placements = vec![Placement::founded(voters, 1); 1 + usize::from(groups)];
        if !has_data {
            let dealt = planner::deal(&ids, groups.into());
            placements.splice(1.., dealt.iter().map(|nodes| Placement::founded(nodes, 1)));
        }
        let seat = |info: &NodeInfo| (info.id, Seat::new(info.clone(), 1));
        Catalog {
            cluster: fastrand::u64(1..),
            version: 1,
            level: founders.iter().map(|info| info.level).min().unwrap_or(0),
            nodes: founders.iter().map(seat).collect(),
            groups: placements,
            schema,
            users: Arc::default(),
        }
    }

    pub fn is_formed(&self) -> bool {
        self.version > 0
    }

    pub fn placements(&self) -> impl Iterator<Item = (GroupId, &Placement)> {
        (0..).zip(&self.groups)
    }

    pub fn data_groups(&self) -> std::ops::Range<GroupId> {
        1..self.groups.len() as GroupId
    }

    /// Each group has a range of neighbouring partitions.
    #[inline]
    pub fn group_of(&self, partition: usize) -> GroupId {
        (1 + partition * self.data_groups().len() / PARTITIONS) as GroupId
    }

    /// For the planner.
    pub fn plan_groups(&self) -> Vec<planner::Group> {
        let nodes = |copies: &Vec<CopyId>| copies.iter().map(|copy| copy.node).collect();
        let describe = |(group, placement): (GroupId, &Placement)| planner::Group {
            voters: nodes(&placement.voters),
            moving_to: placement.moving_to.as_ref().map(nodes),
            leader: placement.leader,
            preferred: placement.preferred,
            holds_data: group != CATALOG_GROUP,
        };
        self.placements().map(describe).collect()
    }
}

impl Seat {
    pub(super) fn new(info: NodeInfo, joined: u64) -> Seat {
        Seat {
            info,
            joined,
            is_leaving: false,
            is_down: false,
        }
    }
}
