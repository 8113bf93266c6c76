//! Chooses which copies move, and where to.

use std::cmp::Reverse;

use super::layout::{Layout, Members};
use super::placement::{COPIES, Move, Presence};
use super::spread::{Claim, spread};

/// The most copies that a node is sent at once.
pub const MAX_RECEIVING: usize = 2;
/// The most copies that a node sends at once, over all the groups that it leads.
pub const MAX_SENDING: usize = 2;

/// Changes `layout` as the moves will.
pub fn plan(layout: &mut Layout) -> Vec<Move> {
    let before: Vec<_> = layout.groups.iter().map(|g| g.moving_to.clone()).collect();
    let interrupted = drop_lost_newcomers(layout);

    let mut mover = Mover::new(layout);
    let is_repairing = mover.repair();
    let is_any_down = (mover.layout.nodes.iter()).any(|node| node.presence == Presence::Down);
    if !is_repairing && !is_any_down {
        mover.balance();
    }

    for index in interrupted {
        let group = &mut layout.groups[index];
        group.moving_to.get_or_insert_with(|| group.voters.clone());
    }
    let changed = (0..before.len()).filter(|&i| layout.groups[i].moving_to != before[i]);
    let place = |group: usize| {
        let target = layout.groups[group].target().iter();
        let nodes = target.map(|&node| layout.nodes[node].id).collect();
        Move::Place { group, nodes }
    };
    changed.map(place).collect()
}

/// Stops sending copies to nodes that are not up. Returns the groups that this leaves with no move.
fn drop_lost_newcomers(layout: &mut Layout) -> Vec<usize> {
    let mut interrupted = Vec::new();
    for index in 0..layout.groups.len() {
        let group = &layout.groups[index];
        if group.newcomers().all(|node| layout.is_up(node)) {
            continue;
        }
        let kept = group.newcomers().filter(|&node| layout.is_up(node));
        let nodes = group.voters.iter().copied().chain(kept);
        let nodes: Vec<usize> = nodes.take(COPIES).collect();
        let goes_on = nodes.len() > group.voters.len();
        if !goes_on {
            interrupted.push(index);
        }
        layout.groups[index].moving_to = goes_on.then_some(nodes);
    }
    interrupted
}

/// Starts moves, and keeps for each node the counts that limit them.
struct Mover<'a> {
    layout: &'a mut Layout,
    /// Copies of data, once the moves under way are done.
    copies: Vec<usize>,
    receiving: Vec<usize>,
    sending: Vec<usize>,
}

impl Mover<'_> {
    fn new(layout: &mut Layout) -> Mover<'_> {
        let [mut copies, mut receiving, mut sending] = [(); 3].map(|_| vec![0; layout.nodes.len()]);
        for group in &layout.groups {
            for &node in group.target() {
                copies[node] += usize::from(group.holds_data);
            }
            for node in group.newcomers() {
                receiving[node] += 1;
                group.leader.inspect(|&leader| sending[leader] += 1);
            }
        }
        Mover {
            layout,
            copies,
            receiving,
            sending,
        }
    }

    fn can_send(&self, group: &Members, copies: usize) -> bool {
        let is_free = |leader: usize| self.sending[leader] + copies <= MAX_SENDING;
        group.moving_to.is_none() && group.leader.is_some_and(is_free)
    }

    fn start(&mut self, index: usize, from: Option<usize>, to: &[usize]) {
        let group = &mut self.layout.groups[index];
        let weight = usize::from(group.holds_data);
        let staying = group.voters.iter().filter(|&&voter| Some(voter) != from);
        group.moving_to = Some(staying.chain(to).copied().collect());
        from.inspect(|&from| self.copies[from] -= weight);
        for &node in to {
            self.copies[node] += weight;
            self.receiving[node] += 1;
            group.leader.inspect(|&leader| self.sending[leader] += 1);
        }
    }

    /// Starts what repairs it may, the groups in most danger first. Returns whether any were due.
    fn repair(&mut self) -> bool {
        let mut repairs = self.assign_repairs();
        repairs.sort_by_key(|&(index, _)| {
            let group = &self.layout.groups[index];
            (self.layout.live_voters(group), group.holds_data)
        });
        for (index, claim) in &repairs {
            let (layout, group) = (&self.layout, &self.layout.groups[*index]);
            let missing = COPIES.saturating_sub(group.voters.len());
            // Two voters are less available than one, so a lone voter waits to gain both at once.
            let count = missing.clamp(1, claim.chosen.len());
            let chosen = claim.chosen.iter().copied();
            let free = chosen.filter(|&node| self.receiving[node] < MAX_RECEIVING);
            let to: Vec<usize> = free.take(count).collect();
            if to.len() == count && self.can_send(group, count) {
                let voters = group.voters.iter().copied();
                let leaving = voters.filter(|&voter| missing == 0 && layout.is_leaving(voter));
                let from = leaving.min_by_key(|&voter| layout.answers(voter));
                self.start(*index, from, &to);
            }
        }
        !repairs.is_empty()
    }

    /// Finds a node for every copy that is wanted, and not only for those that can start now.
    /// Otherwise the last ones could find only full nodes left, and cause more moves.
    fn assign_repairs(&self) -> Vec<(usize, Claim)> {
        let layout = &*self.layout;
        let claim = |(index, group): (usize, &Members)| {
            let target = group.target();
            let staying = target.iter().filter(|&&node| !layout.is_leaving(node));
            let wants = COPIES.saturating_sub(staying.count());
            if wants == 0 || group.leader.is_none() {
                return None;
            }
            let is_fit = |node: &usize| layout.takes_copies(*node) && !target.contains(node);
            let candidates: Vec<usize> = (0..layout.nodes.len()).filter(is_fit).collect();
            (!candidates.is_empty()).then(|| (index, Claim::new(candidates, wants, None)))
        };
        let wanted = layout.groups.iter().enumerate().filter_map(claim);
        let (data, mut others): (Vec<_>, Vec<_>) =
            wanted.partition(|&(index, _)| layout.groups[index].holds_data);
        let (indexes, mut claims): (Vec<_>, Vec<_>) = data.into_iter().unzip();
        let mut loads = self.copies.clone();
        spread(&mut claims, &mut loads);
        for (_, claim) in &mut others {
            claim.fill(&mut loads);
        }
        indexes.into_iter().zip(claims).chain(others).collect()
    }

    fn balance(&mut self) {
        let mut sharers = self.sharers();
        while !sharers.is_empty() {
            sharers.sort_by_key(|&node| (self.copies[node], node));
            let share = Share::among(&sharers, &self.copies);
            let receivers = sharers.iter().copied().filter(|&node| {
                let is_free = self.receiving[node] < MAX_RECEIVING;
                is_free && self.layout.takes_copies(node) && share.may_gain(self.copies[node])
            });
            let mut swaps = receivers.filter_map(|to| Some((self.copy_for(to, &share)?, to)));
            let Some(((index, from), to)) = swaps.next() else {
                return;
            };
            self.start(index, Some(from), &[to]);
        }
    }

    /// The nodes that are up, but for those that lack the room to reach the average.
    fn sharers(&self) -> Vec<usize> {
        let nodes = 0..self.layout.nodes.len();
        let mut nodes: Vec<usize> = nodes.filter(|&node| self.layout.is_up(node)).collect();
        loop {
            let count = nodes.len();
            let total: usize = nodes.iter().map(|&node| self.copies[node]).sum();
            nodes.retain(|&n| self.layout.takes_copies(n) || self.copies[n] * count >= total);
            if nodes.len() == count {
                return nodes;
            }
        }
    }

    /// The best group to give `to` a copy of, and the node that gives it up.
    fn copy_for(&self, to: usize, share: &Share) -> Option<(usize, usize)> {
        let layout = &*self.layout;
        // Nodes that share few groups leave more places for the copies of one that fails.
        let mut shared = vec![0; layout.nodes.len()];
        let held = layout.groups.iter().filter(|g| g.target().contains(&to));
        for &node in held.flat_map(Members::target) {
            shared[node] += 1;
        }
        let is_movable = |(_, group): &(usize, &Members)| {
            group.holds_data
                && self.can_send(group, 1)
                && !group.voters.contains(&to)
                && group.voters.iter().all(|&voter| layout.is_up(voter))
        };
        let groups = layout.groups.iter().enumerate().filter(is_movable);
        let copies = groups.flat_map(|(index, g)| g.voters.iter().map(move |&from| (index, from)));
        let spare = copies.filter(|&(_, from)| share.may_lose(self.copies[from]));
        spare.min_by_key(|&(index, from)| {
            let group = &layout.groups[index];
            let costs_hand_over = group.preferred.or(group.leader) == Some(from);
            let overlap = group.voters.iter().map(|&v| shared[v]).sum::<usize>() - shared[from];
            (costs_hand_over, Reverse(self.copies[from]), overlap)
        })
    }
}

/// In balance each node has `least` copies or `most`. That takes as many moves as the larger of
/// `excess` and `lack`, provided that every move lessens the larger.
struct Share {
    least: usize,
    most: usize,
    excess: usize,
    lack: usize,
}

impl Share {
    fn among(nodes: &[usize], copies: &[usize]) -> Share {
        let counts = || nodes.iter().map(|&node| copies[node]);
        let total: usize = counts().sum();
        let (least, most) = (total / nodes.len(), total.div_ceil(nodes.len()));
        Share {
            least,
            most,
            excess: counts().map(|count| count.saturating_sub(most)).sum(),
            lack: counts().map(|count| least.saturating_sub(count)).sum(),
        }
    }

    fn may_gain(&self, copies: usize) -> bool {
        copies < self.least || (copies < self.most && self.excess > self.lack)
    }

    fn may_lose(&self, copies: usize) -> bool {
        copies > self.most || (copies > self.least && self.lack > self.excess)
    }
}
