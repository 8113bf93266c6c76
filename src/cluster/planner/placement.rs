//! What the planner is told, and what it answers.

pub const COPIES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Up,
    /// Silent, but not for long enough to be replaced. It keeps its copies and gets no new ones.
    Down,
    /// Its copies are to go elsewhere: it is being removed, was replaced by an empty node, or has
    /// been away too long.
    Leaving {
        is_up: bool,
    },
}

/// A node that a group names and the list of nodes does not is taken to have left for good.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub id: u64,
    pub presence: Presence,
    /// False with a stalled disk or a wrong clock, and while it stops.
    pub can_lead: bool,
    /// Whether a move to it may start. One under way goes on, since it may be what took the room.
    pub has_room: bool,
}

#[derive(Clone, Debug)]
pub struct Group {
    /// One to three nodes.
    pub voters: Vec<u64>,
    /// The voters that it is changing to. Its leader adds learners, promotes them and removes the
    /// others.
    pub moving_to: Option<Vec<u64>>,
    /// Who leads now.
    pub leader: Option<u64>,
    /// Who was last asked to lead.
    pub preferred: Option<u64>,
    /// False for the catalog's group, which is repaired like any other but does not count for
    /// balance.
    pub holds_data: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Move {
    /// Sets `moving_to`. Equal to the present voters, it calls a move off.
    Place { group: usize, nodes: Vec<u64> },
    /// Sets `preferred`.
    Lead { group: usize, node: u64 },
}
