//! The placement as the moves planned so far leave it, with each node known by its position.

use std::collections::BTreeMap;

use super::placement::{Group, Node, Presence};

pub struct Layout {
    pub nodes: Vec<Node>,
    pub groups: Vec<Members>,
}

pub struct Members {
    pub voters: Vec<usize>,
    pub moving_to: Option<Vec<usize>>,
    /// None too if the last known leader has gone silent.
    pub leader: Option<usize>,
    pub preferred: Option<usize>,
    pub holds_data: bool,
}

impl Layout {
    pub fn new(nodes: &[Node], groups: &[Group]) -> Layout {
        let mut nodes = nodes.to_vec();
        nodes.sort_by_key(|node| node.id);
        let mut positions: BTreeMap<u64, usize> = nodes.iter().map(|n| n.id).zip(0..).collect();
        let mut position = |&id: &u64| {
            *positions.entry(id).or_insert_with(|| {
                nodes.push(Node {
                    id,
                    presence: Presence::Leaving { is_up: false },
                    can_lead: false,
                    has_room: false,
                });
                nodes.len() - 1
            })
        };
        let members = groups.iter().map(|group| Members {
            voters: group.voters.iter().map(&mut position).collect(),
            moving_to: (group.moving_to.as_ref()).map(|to| to.iter().map(&mut position).collect()),
            leader: group.leader.as_ref().map(&mut position),
            preferred: group.preferred.as_ref().map(&mut position),
            holds_data: group.holds_data,
        });
        let mut groups: Vec<Members> = members.collect();
        for group in &mut groups {
            group.leader = group.leader.filter(|&leader| answers(&nodes[leader]));
        }
        Layout { nodes, groups }
    }

    pub fn is_up(&self, node: usize) -> bool {
        self.nodes[node].presence == Presence::Up
    }

    pub fn is_leaving(&self, node: usize) -> bool {
        matches!(self.nodes[node].presence, Presence::Leaving { .. })
    }

    pub fn answers(&self, node: usize) -> bool {
        answers(&self.nodes[node])
    }

    pub fn takes_copies(&self, node: usize) -> bool {
        self.is_up(node) && self.nodes[node].has_room
    }

    pub fn live_voters(&self, group: &Members) -> usize {
        group.voters.iter().filter(|&&v| self.answers(v)).count()
    }
}

impl Members {
    /// The voters once any move is done.
    pub fn target(&self) -> &[usize] {
        self.moving_to.as_ref().unwrap_or(&self.voters)
    }

    /// The nodes that are being sent a copy.
    pub fn newcomers(&self) -> impl Iterator<Item = usize> {
        let nodes = self.moving_to.iter().flatten().copied();
        nodes.filter(|node| !self.voters.contains(node))
    }
}

fn answers(node: &Node) -> bool {
    matches!(
        node.presence,
        Presence::Up | Presence::Leaving { is_up: true }
    )
}
