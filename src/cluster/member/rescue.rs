//! The way back from a majority that is lost for good.
//!
//! Each group that has none starts again as a new Raft group, whose only voter is the survivor with
//! the longest log. The catalog that says so has a version far above any that the old majority can
//! reach. So it spreads like any other, and a lost node that returns finds itself removed.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::state::Member;
use crate::cluster::catalog::{CATALOG_GROUP, Catalog, CopyId, GroupId, Placement};

const VERSION_LEAP: u64 = 1 << 40;

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rescue {
    /// The nodes that do not answer, and are given up.
    pub lost_nodes: Vec<String>,
    /// These go on from one copy, which may lack their last writes.
    pub from_one_copy: Vec<GroupId>,
    /// These have no copy left, and go on empty.
    pub emptied: Vec<GroupId>,
}

impl Member {
    /// Says what a rescue would do, and does it if it `is_confirmed`.
    pub async fn rescue(self: &Arc<Member>, is_confirmed: bool) -> Result<Rescue, String> {
        let (old, reports) = (self.catalog(), self.peers.reports());
        if !old.nodes.contains_key(&self.id) {
            return Err("this node is not a member of a cluster".into());
        }
        let mut new = Catalog {
            version: old.version + VERSION_LEAP,
            ..Catalog::clone(&old)
        };
        new.schema.version = new.version;
        let (is_up, mut rescue) = (self.is_up(), Rescue::default());
        for (_, seat) in new.nodes.iter_mut().filter(|(node, _)| !is_up(**node)) {
            (seat.is_leaving, seat.is_down) = (true, true);
            rescue.lost_nodes.push(seat.info.address.clone());
        }
        let has_majority = |voters: &[CopyId]| {
            2 * voters.iter().filter(|it| is_up(it.node)).count() > voters.len()
        };
        let is_sound = |(group, placement): (GroupId, &Placement)| {
            // Raft may still have the voters of a move that was called off.
            let mut copies = reports.values().filter_map(|it| it.1.copy(group));
            has_majority(&placement.voters)
                && has_majority(placement.target())
                && (placement.moving_to.is_none() || copies.any(|it| it.is_serving))
        };
        for (group, placement) in old.placements().skip(1).filter(|&it| !is_sound(it)) {
            // A copy that is passed over is deleted, and may be the only one.
            for copy in placement.copies.iter().filter(|it| is_up(it.node)) {
                let report = reports.get(&copy.node).and_then(|it| it.1.copy(group));
                if report.is_none_or(|it| it.id != *copy) {
                    return Err(format!(
                        "a node that is up has not reported its copy of group {group} yet. Try again"
                    ));
                }
            }
            let survivors = placement.copies.iter().filter_map(|copy| {
                let report = reports
                    .get(&copy.node)?
                    .1
                    .copy(group)
                    .filter(|it| it.id == *copy && it.applied > 0)?;
                Some((report.last_entry, copy.node))
            });
            let best = survivors.max().map(|(_, node)| node);
            match best {
                Some(_) => rescue.from_one_copy.push(group),
                None => rescue.emptied.push(group),
            }
            new.groups[usize::from(group)] =
                Placement::founded(&[best.unwrap_or(self.id)], new.version);
        }
        if old.placements().all(is_sound) {
            return Err("every group has a majority, so there is nothing to recover".into());
        }
        if is_confirmed {
            new.groups[usize::from(CATALOG_GROUP)] = Placement::founded(&[self.id], new.version);
            let new = Arc::new(new);
            self.store(new.clone())
                .await
                .map_err(|error| error.to_string())?;
            tracing::warn!(
                "going on without {}, as an operator has asked",
                rescue.lost_nodes.join(", ")
            );
            self.adopt(&new);
        }
        Ok(rescue)
    }
}
