//! The commands of the catalog's group.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::map::{Catalog, CopyId, GroupId, NodeId, NodeInfo, Seat};
use super::schema::SchemaChange;
use crate::cluster::planner::COPIES;
use crate::model::Refusal;
use crate::model::access::UserOrder;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    Admit(NodeInfo),
    /// Updates what a member says of itself. It may have been removed since, and then stays out.
    Restate(NodeInfo),
    Remove(NodeId),
    /// Refused unless the catalog still has the version that they were made for.
    Decide(u64, Vec<Decision>),
    /// The group has committed these voters, and has no other member.
    Settle(GroupId, Vec<CopyId>),
    Schema(SchemaChange),
    Users(UserOrder),
}

/// What the catalog's leader has seen or planned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Decision {
    Down(NodeId, bool),
    Leader(GroupId, Option<NodeId>),
    Place(GroupId, Vec<NodeId>),
    Prefer(GroupId, NodeId),
    /// A new node has taken its address.
    Replace(NodeId),
    Forget(NodeId),
}

impl Catalog {
    /// A refusal changes nothing.
    pub fn apply(&mut self, change: Change, now: u32) -> Result<(), Refusal> {
        let version = self.version + 1;
        match change {
            Change::Admit(info) | Change::Restate(info) if info.level < self.level => {
                return Err(Refusal::TooOld);
            }
            Change::Restate(info) if !self.nodes.contains_key(&info.id) => {
                return Err(Refusal::NotFound);
            }
            Change::Admit(info) | Change::Restate(info) => {
                let seat = self.nodes.entry(info.id);
                seat.or_insert_with(|| Seat::new(info.clone(), version))
                    .info = info.clone();
            }
            Change::Remove(node) => {
                let stays = |(id, seat): &(&NodeId, &Seat)| **id != node && !seat.is_leaving;
                // A node that has come back empty has two seats, until the old one is given up.
                let staying = self.nodes.iter().filter(stays);
                let staying = BTreeSet::from_iter(staying.map(|(_, it)| &it.info.address)).len();
                let seat = self.nodes.get_mut(&node).ok_or(Refusal::NotFound)?;
                if staying < COPIES {
                    return Err(Refusal::TooFewNodes);
                }
                seat.is_leaving = true;
            }
            Change::Decide(made_for, _) if made_for != self.version => {
                return Err(Refusal::CasMismatch);
            }
            Change::Decide(_, decisions) => {
                (decisions.into_iter()).for_each(|decision| self.decide(decision, version));
            }
            Change::Settle(group, voters) => {
                let placement = &mut self.groups[usize::from(group)];
                (placement.moving_to.take_if(|target| *target == voters))
                    .ok_or(Refusal::CasMismatch)?;
                (placement.copies, placement.voters) = (voters.clone(), voters);
            }
            Change::Schema(change) => self.schema.apply(change, version, now)?,
            Change::Users(order) => {
                self.users = self.users.after(order).map_err(Refusal::User)?.into()
            }
        }
        let levels = self.nodes.values().map(|seat| seat.info.level);
        (self.version, self.level) = (version, self.level.max(levels.min().unwrap_or(0)));
        Ok(())
    }

    fn decide(&mut self, decision: Decision, version: u64) {
        match decision {
            Decision::Down(node, is_down) => {
                self.nodes
                    .entry(node)
                    .and_modify(|seat| seat.is_down = is_down);
            }
            Decision::Replace(node) => {
                self.nodes
                    .entry(node)
                    .and_modify(|seat| seat.is_leaving = true);
            }
            Decision::Forget(node) => drop(self.nodes.remove(&node)),
            Decision::Leader(group, leader) => self.groups[usize::from(group)].leader = leader,
            Decision::Prefer(group, node) => self.groups[usize::from(group)].preferred = Some(node),
            Decision::Place(group, nodes) => {
                let placement = &mut self.groups[usize::from(group)];
                let mut target = Vec::new();
                for node in nodes {
                    target.push(placement.copy_on(node).unwrap_or_else(|| {
                        let copy = CopyId {
                            node,
                            born: version,
                        };
                        placement.copies.push(copy);
                        copy
                    }));
                }
                // Even a move that is called off has to be settled, as Raft may be half-way.
                placement.moving_to = Some(target);
            }
        }
    }
}
