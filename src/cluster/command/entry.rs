//! How commands are packed into an entry of a group's log.

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::outcome::Outcomes;
use crate::cluster::catalog::{BucketId, Change, NodeId, Schema};

/// A larger entry would hold up the heartbeats of the thread that all groups share.
pub const SMALL_ENTRY: usize = 64 << 10;

/// What one connection has for one group. It carries the limits of the node that took it, so that
/// each copy comes to the same outcomes whatever its own settings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub bucket: BucketId,
    pub max_value: usize,
    /// What the bucket's quota has left, if it has one.
    pub room: Option<i64>,
    /// The largest value that its first command may be answered with, if above [`super::LARGE_VALUE`].
    pub largest_first: usize,
    /// Each a [`super::Keyed`].
    pub commands: Bytes,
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
