//! A [`Status`] in words and totals, as the command line, the console and the metrics give it.

use indicatif::HumanBytes;

use super::status::{CopyStatus, GroupStatus, NodeState, NodeStatus, Role, Status};
use crate::cluster::catalog::CATALOG_GROUP;
use crate::cluster::planner::COPIES;

impl Status {
    pub fn nodes_up(&self) -> usize {
        self.nodes.iter().filter(|node| node.is_up()).count()
    }

    /// This and the next two count the catalog's group too.
    pub fn groups_moving(&self) -> usize {
        self.groups.iter().filter(|it| it.is_moving).count()
    }

    pub fn groups_without_leader(&self) -> usize {
        self.groups.iter().filter(|it| it.leader.is_none()).count()
    }

    pub fn groups_short_of_copies(&self) -> usize {
        let is_short = |group: &&GroupStatus| {
            let counts = |copy: &&CopyStatus| copy.lag.is_some() && copy.role != Role::Arriving;
            group.copies.iter().filter(counts).count() < COPIES
        };
        self.groups.iter().filter(is_short).count()
    }

    /// The node that was asked, unless it is not a member.
    pub fn own_node(&self) -> Option<&NodeStatus> {
        self.nodes.iter().find(|node| node.id == self.this_id)
    }

    /// What is wrong or under way, in one line.
    pub fn summary(&self) -> String {
        if self.is_settled {
            return "balanced, with three copies of everything".into();
        }
        let mut parts = Vec::from_iter(self.problem.clone());
        if self.own_node().is_none() && !parts.is_empty() {
            return parts.remove(0);
        }
        for node in &self.nodes {
            let address = &node.address;
            match (node.is_leaving, node.state) {
                (true, _) => parts.push(format!(
                    "{address} is leaving, and has {} left",
                    counted(node.copies, "copy", "copies")
                )),
                (false, NodeState::Down) => parts.push(format!("{address} is down")),
                (false, NodeState::Up) => {}
            }
            parts.extend((node.trouble.iter()).map(|trouble| format!("{address}: {trouble}")));
        }
        for (count, one, many) in [
            (
                self.groups_without_leader(),
                "has no leader",
                "have no leader",
            ),
            (self.groups_short_of_copies(), "lacks a copy", "lack a copy"),
            (self.groups_moving(), "is moving", "are moving"),
        ] {
            if count > 0 {
                parts.push(counted(
                    count,
                    &format!("group {one}"),
                    &format!("groups {many}"),
                ));
            }
        }
        if parts.is_empty() {
            parts.push("copies and leaders are being balanced".into());
        }
        parts.join("; ")
    }
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

impl NodeStatus {
    pub fn is_up(&self) -> bool {
        self.state == NodeState::Up
    }

    pub fn condition(&self) -> &'static str {
        match (self.state, self.is_leaving) {
            (NodeState::Up, false) => "up",
            (NodeState::Up, true) => "leaving",
            (NodeState::Down, false) => "down",
            (NodeState::Down, true) => "down, leaving",
        }
    }
}

impl GroupStatus {
    pub fn name(&self) -> String {
        match self.group {
            CATALOG_GROUP => "catalog".into(),
            number => number.to_string(),
        }
    }

    /// Such as `from a:7000 to d:7000, 3.00 MiB received`.
    pub fn describe_move(&self) -> Option<String> {
        let side = |word, role| {
            let copies = self.copies.iter().filter(|copy| copy.role == role);
            let nodes = Vec::from_iter(copies.map(|copy| copy.node.as_str()));
            (!nodes.is_empty()).then(|| format!("{word} {}", nodes.join(" and ")))
        };
        let sides = [side("from", Role::Departing), side("to", Role::Arriving)];
        let route = Vec::from_iter(sides.into_iter().flatten()).join(" ");
        self.is_moving.then(|| match self.received_bytes() {
            _ if route.is_empty() => "being called off".into(),
            0 => route,
            bytes => format!("{route}, {} received", HumanBytes(bytes)),
        })
    }

    /// Of the snapshots that are filling its copies.
    pub fn received_bytes(&self) -> u64 {
        self.copies.iter().filter_map(|it| it.received_bytes).sum()
    }
}
