//! What the catalog's leader does unasked: it notes who is up and who leads, runs the planner, and
//! moves the retentions on.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::time::Instant;

use super::state::Member;
use crate::cluster::catalog::{
    CATALOG_GROUP, Catalog, Change, Decision, NodeId, SchemaChange, Seat,
};
use crate::cluster::planner::{self, Move, Presence};

impl Member {
    pub(super) async fn govern(self: Arc<Member>) {
        let mut down_since = BTreeMap::new();
        loop {
            self.pulse.notified().await;
            let catalog = self.catalog();
            down_since.retain(|node, _| catalog.nodes.get(node).is_some_and(|seat| seat.is_down));
            for seat in catalog.nodes.values().filter(|seat| seat.is_down) {
                down_since.entry(seat.info.id).or_insert_with(Instant::now);
            }
            if self
                .group(CATALOG_GROUP)
                .is_some_and(|group| group.is_serving())
            {
                let now = self
                    .trusted_clock()
                    .map(|nanos| (nanos / 1_000_000_000) as u32);
                if now.is_some_and(|now| catalog.schema.is_behind(now)) {
                    let _ = self
                        .submit_change(Change::Schema(SchemaChange::PassTime))
                        .await;
                }
                let is_given_up = |node| {
                    down_since
                        .get(&node)
                        .is_some_and(|it| it.elapsed() >= self.config.replace_after)
                };
                let mut decisions = self.observe(&catalog);
                if decisions.is_empty() {
                    let moves = planner::plan(
                        &self.plan_nodes(&catalog, is_given_up),
                        &catalog.plan_groups(),
                    );
                    decisions.extend(moves.into_iter().map(|step| match step {
                        Move::Place { group, nodes } => Decision::Place(group as _, nodes),
                        Move::Lead { group, node } => Decision::Prefer(group as _, node),
                    }));
                }
                if !decisions.is_empty()
                    && self
                        .submit_change(Change::Decide(catalog.version, decisions.clone()))
                        .await
                        .is_ok()
                {
                    decisions
                        .iter()
                        .for_each(|decision| announce(decision, &catalog));
                }
            }
        }
    }

    /// A node is up if it hears some other, and this one hears it or hears of it.
    pub(super) fn is_up(&self) -> impl Fn(NodeId) -> bool + use<> {
        let (me, reports) = (self.id, self.peers.reports());
        move |node| match reports.get(&node) {
            Some((_, report)) => node == me || !report.hears.is_empty(),
            None => reports
                .values()
                .any(|(_, report)| report.hears.contains(&node)),
        }
    }

    /// Where the catalog is out of date.
    fn observe(&self, catalog: &Catalog) -> Vec<Decision> {
        let (is_up, mut decisions) = (self.is_up(), Vec::new());
        for (&node, seat) in &catalog.nodes {
            let takes_its_place = |other: &Seat| {
                other.info.address == seat.info.address && other.joined > seat.joined
            };
            if seat.is_down == is_up(node) {
                decisions.push(Decision::Down(node, !seat.is_down));
            } else if seat.is_down
                && !seat.is_leaving
                && catalog.nodes.values().any(takes_its_place)
            {
                decisions.push(Decision::Replace(node));
            } else if seat.is_leaving && catalog.groups.iter().all(|it| it.copy_on(node).is_none())
            {
                decisions.push(Decision::Forget(node));
            }
        }
        for (group, placement) in catalog.placements() {
            let leader = self
                .lead(group)
                .node
                .filter(|&node| is_up(node) && placement.copy_on(node).is_some());
            if leader != placement.leader {
                decisions.push(Decision::Leader(group, leader));
            }
        }
        decisions
    }

    pub(super) fn plan_nodes(
        &self,
        catalog: &Catalog,
        is_given_up: impl Fn(NodeId) -> bool,
    ) -> Vec<planner::Node> {
        let reports = self.peers.reports();
        let describe = |(&id, seat): (&NodeId, &Seat)| {
            let report = reports.get(&id).map(|(_, report)| report);
            planner::Node {
                id,
                presence: match () {
                    () if seat.is_leaving || is_given_up(id) => Presence::Leaving {
                        is_up: !seat.is_down,
                    },
                    () if seat.is_down => Presence::Down,
                    () => Presence::Up,
                },
                can_lead: report.is_some_and(|it| it.unfit.is_none()),
                has_room: report.is_some_and(|it| it.has_room),
            }
        };
        catalog.nodes.iter().map(describe).collect()
    }
}

fn announce(decision: &Decision, catalog: &Catalog) {
    let name = |node: &NodeId| {
        catalog
            .nodes
            .get(node)
            .map_or("?", |seat| &seat.info.address)
    };
    match decision {
        Decision::Down(node, true) => tracing::warn!("{} is down", name(node)),
        Decision::Down(node, false) => tracing::info!("{} is up", name(node)),
        Decision::Replace(node) => {
            tracing::info!("{} has come back empty, and is being refilled", name(node))
        }
        Decision::Forget(node) => {
            tracing::info!("the node that was at {} has left the cluster", name(node))
        }
        Decision::Place(group, nodes) => {
            tracing::info!(
                "moving group {group} to {}",
                Vec::from_iter(nodes.iter().map(name)).join(", ")
            )
        }
        Decision::Leader(..) | Decision::Prefer(..) => {}
    }
}
