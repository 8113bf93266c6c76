//! Chooses who should lead each group.

use super::layout::{Layout, Members};
use super::placement::Move;
use super::spread::{Claim, spread};

pub fn plan(layout: &Layout) -> Vec<Move> {
    // A move without a leader goes nowhere, so it is not waited for.
    let is_moving = |group: &Members| group.moving_to.is_some() && group.leader.is_some();
    let are_copies_moving = layout.groups.iter().any(is_moving);
    // A group that is about to elect a leader counts already, so that the others leave room for it.
    let can_be_led = |(_, group): &(usize, &Members)| {
        group.leader.is_some() || 2 * layout.live_voters(group) > group.voters.len()
    };
    let groups = layout.groups.iter().enumerate().filter(can_be_led);
    let (data, others): (Vec<_>, Vec<_>) = groups.partition(|(_, group)| group.holds_data);

    let claim = |&(_, group): &(usize, &Members)| claim(layout, group, are_copies_moving);
    let mut claims: Vec<Claim> = data.iter().map(claim).collect();
    let mut loads = vec![0; layout.nodes.len()];
    spread(&mut claims, &mut loads);
    for mut claim in others.iter().map(claim) {
        claim.fill(&mut loads);
        claims.push(claim);
    }

    let ask = |(&(index, group), claim): (&(usize, &Members), Claim)| {
        let &node = claim.chosen.first()?;
        (group.leader.is_some() && group.preferred != Some(node)).then_some(Move::Lead {
            group: index,
            node: layout.nodes[node].id,
        })
    };
    let choices = data.iter().chain(&others).zip(claims);
    choices.filter_map(ask).collect()
}

fn claim(layout: &Layout, group: &Members, are_copies_moving: bool) -> Claim {
    let is_fit = |node: &usize| {
        let stays = group.voters.contains(node) && group.target().contains(node);
        stays && layout.is_up(*node) && layout.nodes[*node].can_lead
    };
    let preferred = group.preferred.filter(is_fit);
    let candidates = match preferred {
        // A balance struck now would have to be struck again when the copies have arrived.
        Some(node) if are_copies_moving || group.leader.is_none() => vec![node],
        _ => group.voters.iter().copied().filter(is_fit).collect(),
    };
    Claim::new(candidates, 1, preferred.or(group.leader.filter(is_fit)))
}
