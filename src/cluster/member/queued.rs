//! Writes as they wait in a node's queues, each with the way back for its outcomes.

use std::sync::Arc;

use tokio::sync::oneshot;

use crate::cluster::catalog::GroupId;
use crate::cluster::command::{Batch, Outcomes, Part, Task};
use crate::cluster::net::Answer;
use crate::cluster::raft::Group;
use crate::model::Refusal;

/// What one connection writes at once. It waits for a wave.
pub struct Departure {
    pub parts: Vec<(GroupId, Part)>,
    pub done: oneshot::Sender<Vec<Result<Outcomes, Refusal>>>,
}

/// It waits for the node's next batch to its group.
pub type Queued = (Task, oneshot::Sender<Result<Outcomes, Refusal>>);

/// A node's batch, on the leader. It waits for a wave of entries.
pub struct Submission {
    pub group: Arc<Group>,
    pub batch: Batch,
    pub answer: oneshot::Sender<Answer>,
}
