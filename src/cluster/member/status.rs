//! The cluster as one node sees it. It needs no majority, so it can say what is wrong.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::state::{Member, no_majority};
use crate::cluster::catalog::{Catalog, Change, CopyId, GroupId, Level, NodeId, Placement, Seat};
use crate::cluster::planner::{self, COPIES};
use crate::model::{Outage, Refusal};

/// A group that has had no leader for longer is not merely electing one.
const LONGEST_ELECTION: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// In hexadecimal. `None` until the node has a cluster.
    pub cluster: Option<String>,
    pub this_node: String,
    /// In hexadecimal.
    pub this_id: String,
    /// It was a member, and has been removed.
    pub is_removed: bool,
    /// Why this node cannot serve every key.
    pub problem: Option<String>,
    /// Every group has all its copies, and copies and leaders are balanced.
    pub is_settled: bool,
    pub level: Level,
    pub nodes: Vec<NodeStatus>,
    /// Group 0 is the catalog's.
    pub groups: Vec<GroupStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeStatus {
    pub address: String,
    /// In hexadecimal.
    pub id: String,
    pub state: NodeState,
    pub is_leaving: bool,
    /// Why it does not lead, or takes no more copies.
    pub trouble: Option<String>,
    /// Of the groups that hold data.
    pub copies: usize,
    pub leads: usize,
    /// The largest of its copies'.
    pub lag: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    Up,
    Down,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupStatus {
    pub group: GroupId,
    pub leader: Option<String>,
    /// The last entry that any copy has applied.
    pub applied: u64,
    pub is_moving: bool,
    pub copies: Vec<CopyStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CopyStatus {
    pub node: String,
    pub node_id: String,
    pub role: Role,
    /// How many entries it has applied fewer than the copy that is furthest on. `None` if its node
    /// is not heard, or it has nothing yet.
    pub lag: Option<u64>,
    /// Of a snapshot that is filling it.
    pub received_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Leader,
    Follower,
    Arriving,
    Departing,
}

fn hex(id: u64) -> String {
    format!("{id:016x}")
}

impl Member {
    /// Fails while some keys cannot be served through this node.
    pub fn check_health(&self) -> Result<(), String> {
        match self.check_lease() {
            Err(refusal @ Refusal::Unavailable(Outage::NotFormed)) => {
                Err(format!("{refusal}: {}", self.waits_for.lock()))
            }
            lease => lease.map_err(|refusal| refusal.to_string()),
        }?;
        for group in self.catalog().data_groups() {
            let is_served = self
                .lead(group)
                .served
                .is_some_and(|at| at.elapsed() < LONGEST_ELECTION);
            let health = if is_served {
                self.check_room(group)
            } else {
                Err(no_majority(group))
            };
            health.map_err(|refusal| refusal.to_string())?;
        }
        Ok(())
    }

    pub fn status(&self) -> Status {
        let (catalog, reports, is_up) = (self.catalog(), self.peers.reports(), self.is_up());
        let groups = Vec::from_iter(
            catalog
                .placements()
                .map(|(group, it)| self.group_status(&catalog, group, it)),
        );
        let describe = |(&node, seat): (&NodeId, &Seat)| {
            let id = hex(node);
            let all = groups.iter().skip(1).flat_map(|group| &group.copies);
            let copies = all.filter(|copy| copy.node_id == id);
            let report = reports.get(&node).map(|(_, report)| report);
            let lacks_room = report
                .filter(|it| !it.has_room)
                .map(|_| "its disk is nearly full".to_owned());
            NodeStatus {
                address: seat.info.address.clone(),
                id: id.clone(),
                state: if is_up(node) {
                    NodeState::Up
                } else {
                    NodeState::Down
                },
                is_leaving: seat.is_leaving,
                trouble: report
                    .and_then(|it| it.unfit)
                    .map(|it| it.to_string())
                    .or(lacks_room),
                leads: copies
                    .clone()
                    .filter(|copy| copy.role == Role::Leader)
                    .count(),
                lag: copies.clone().filter_map(|copy| copy.lag).max(),
                copies: copies.count(),
            }
        };
        let mut nodes = Vec::from_iter(catalog.nodes.iter().map(describe));
        nodes.sort_by(|a, b| a.address.cmp(&b.address));
        let is_whole = |group: &GroupStatus| {
            group.leader.is_some()
                && group.copies.len() == COPIES
                && group.copies.iter().all(|it| it.lag.is_some())
        };
        let is_recorded = |seat: &Seat| !seat.is_leaving && seat.is_down != is_up(seat.info.id);
        let problem = self.check_health().err();
        Status {
            cluster: catalog.is_formed().then(|| hex(catalog.cluster)),
            this_node: self.info.lock().address.clone(),
            this_id: hex(self.id),
            is_removed: self.is_removed(),
            is_settled: problem.is_none()
                && groups.iter().all(is_whole)
                && catalog.nodes.values().all(is_recorded)
                && planner::is_settled(
                    &self.plan_nodes(&catalog, |_| false),
                    &catalog.plan_groups(),
                ),
            problem,
            level: catalog.level,
            nodes,
            groups,
        }
    }

    fn group_status(
        &self,
        catalog: &Catalog,
        group: GroupId,
        placement: &Placement,
    ) -> GroupStatus {
        let (reports, lead) = (self.peers.reports(), self.lead(group));
        let leader = lead.node.filter(|_| {
            lead.served
                .is_some_and(|at| at.elapsed() < LONGEST_ELECTION / 2)
        });
        let address = |node| {
            catalog
                .nodes
                .get(&node)
                .map(|seat: &Seat| seat.info.address.clone())
        };
        let report = |copy: &CopyId| {
            reports
                .get(&copy.node)?
                .1
                .copy(group)
                .filter(|it| it.id == *copy)
        };
        let furthest = placement
            .copies
            .iter()
            .filter_map(report)
            .map(|it| it.applied)
            .max()
            .unwrap_or(0);
        let describe = |copy: &CopyId| CopyStatus {
            node: address(copy.node).unwrap_or_default(),
            node_id: hex(copy.node),
            role: match () {
                () if leader == Some(copy.node) => Role::Leader,
                () if !placement.target().contains(copy) => Role::Departing,
                () if !placement.voters.contains(copy) => Role::Arriving,
                () => Role::Follower,
            },
            lag: report(copy)
                .filter(|it| it.applied > 0)
                .map(|it| furthest - it.applied),
            received_bytes: report(copy).and_then(|it| it.received),
        };
        GroupStatus {
            group,
            leader: leader.and_then(address),
            applied: furthest,
            is_moving: placement.moving_to.is_some(),
            copies: placement.copies.iter().map(describe).collect(),
        }
    }

    /// Has the copies of the node at `address` moved elsewhere. Of two there, it is the earlier.
    pub async fn remove(self: &Arc<Member>, address: &str) -> Result<(), Refusal> {
        self.await_lease().await?;
        let catalog = self.catalog();
        let there = catalog
            .nodes
            .values()
            .filter(|seat| seat.info.address.eq_ignore_ascii_case(address));
        let seat = there
            .min_by_key(|seat| seat.joined)
            .ok_or(Refusal::NotFound)?;
        self.change(Change::Remove(seat.info.id)).await
    }
}
