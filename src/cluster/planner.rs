//! Decides where copies live and who leads. It is pure: the same placement gives the same moves.

mod copies;
mod layout;
mod leaders;
mod placement;
mod spread;

pub use copies::{MAX_RECEIVING, MAX_SENDING};
pub use placement::{COPIES, Group, Move, Node, Presence};

use layout::Layout;
use spread::{Claim, spread};

/// The next few moves: repairs, then balance among copies, then among leaders.
pub fn plan(nodes: &[Node], groups: &[Group]) -> Vec<Move> {
    let mut layout = Layout::new(nodes, groups);
    let mut moves = copies::plan(&mut layout);
    moves.extend(leaders::plan(&layout));
    moves
}

/// Whether nothing is moving and `plan` will ask for nothing more, and each preferred leader leads.
pub fn is_settled(nodes: &[Node], groups: &[Group]) -> bool {
    let is_still = |group: &Group| {
        let is_led = |leader| group.preferred.is_none_or(|node| node == leader);
        group.moving_to.is_none() && group.leader.is_some_and(is_led)
    };
    groups.iter().all(is_still) && plan(nodes, groups).is_empty()
}

/// The voters of each of `groups` groups when these nodes (3 or more) found a cluster, balanced.
/// If each group's first voter leads it, the leaders are balanced too.
pub fn deal(nodes: &[u64], groups: usize) -> Vec<Vec<u64>> {
    let mut copies = vec![0; nodes.len()];
    // Nodes that share few groups leave more places for the copies and leaders of one that fails.
    let mut shared = vec![vec![0; nodes.len()]; nodes.len()];
    let mut claims = Vec::with_capacity(groups);
    for _ in 0..groups {
        let mut voters: Vec<usize> = Vec::new();
        for _ in 0..COPIES {
            let overlap = |node: usize| voters.iter().map(|&v| shared[node][v]).sum::<usize>();
            let others = (0..nodes.len()).filter(|node| !voters.contains(node));
            let Some(node) = others.min_by_key(|&node| (copies[node], overlap(node))) else {
                break;
            };
            for &voter in &voters {
                shared[node][voter] += 1;
                shared[voter][node] += 1;
            }
            copies[node] += 1;
            voters.push(node);
        }
        claims.push(Claim::new(voters, 1, None));
    }
    spread(&mut claims, &mut vec![0; nodes.len()]);
    let leader_first = |mut claim: Claim| {
        (claim.candidates).sort_by_key(|node| !claim.chosen.contains(node));
        claim.candidates.iter().map(|&node| nodes[node]).collect()
    };
    claims.into_iter().map(leader_first).collect()
}
