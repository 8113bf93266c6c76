//! Drives the planner to a fixed point in a model of a cluster, checking every move on the way.

mod model;

use model::{Cluster, node};
use tallyd::cluster::planner::{Move, Presence, is_settled, plan};

const GONE: Presence = Presence::Leaving { is_up: false };
const DRAINING: Presence = Presence::Leaving { is_up: true };

#[test]
fn a_dealt_cluster_needs_no_move() {
    for nodes in [3, 4, 5, 6, 7, 12, 33, 100] {
        for groups in [1, 2, 12, 50, 256] {
            let mut cluster = Cluster::dealt(0, nodes, groups);
            assert_eq!(cluster.settle(), (0, 0), "{nodes} nodes, {groups} groups");
            cluster.assert_balanced();
        }
    }
}

#[test]
fn a_fourth_node_takes_nine_copies_and_three_leaders() {
    for seed in 0..20 {
        let mut cluster = Cluster::founded(seed, 3, 12);
        cluster.join();
        assert_eq!(cluster.settle(), (9, 3));
        cluster.assert_balanced();
    }
}

#[test]
fn three_nodes_grow_to_a_hundred_with_the_least_moves() {
    let mut cluster = Cluster::founded(1, 3, 256);
    (0..97).for_each(|_| cluster.join());
    // 768 copies make 7 or 8 a node, and each founder keeps 8.
    assert_eq!(cluster.settle().0, 768 - 3 * 8);
    cluster.assert_balanced();
}

#[test]
fn a_lone_founder_gains_two_copies_at_once() {
    let mut cluster = Cluster::founded(1, 3, 12);
    for group in &mut cluster.groups {
        (group.voters, group.leader, group.preferred) = (vec![1], Some(1), Some(1));
    }
    let (group, nodes) = (12, vec![1, 2, 3]);
    assert_eq!(cluster.plan(), [Move::Place { group, nodes }]);
    assert_eq!(cluster.settle(), (24, 8));
    cluster.assert_balanced();
}

#[test]
fn a_silent_node_keeps_its_copies_and_leads_again_when_it_returns() {
    let mut cluster = Cluster::founded(1, 3, 12);
    cluster.nodes[0].presence = Presence::Down;
    assert_eq!(cluster.settle().0, 0);
    assert_eq!(cluster.leaders(), [6, 6]);
    cluster.nodes[0].presence = Presence::Up;
    assert_eq!(cluster.settle(), (0, 4));
    assert_eq!(cluster.leaders(), [4, 4, 4]);
}

#[test]
fn a_leaving_node_stays_until_another_has_room() {
    let mut cluster = Cluster::founded(1, 3, 12);
    cluster.nodes[0].presence = DRAINING;
    cluster.join();
    cluster.nodes[3].has_room = false;
    assert_eq!(cluster.settle().0, 0);
    cluster.nodes[3].has_room = true;
    assert_eq!(cluster.settle().0, 12);
    cluster.assert_balanced();
}

#[test]
fn a_full_node_does_not_keep_the_others_from_balance() {
    let mut cluster = Cluster::founded(1, 3, 12);
    (0..2).for_each(|_| cluster.join());
    cluster.nodes[3].has_room = false;
    cluster.settle();
    assert_eq!(cluster.copies(), [9, 9, 9, 0, 9]);
}

#[test]
fn a_move_to_a_lost_node_is_retargeted_or_called_off() {
    let mut cluster = Cluster::founded(1, 3, 1);
    cluster.groups.truncate(1);
    let group = &mut cluster.groups[0];
    (group.voters, group.moving_to) = (vec![1, 2, 3], Some(vec![1, 2, 4]));
    (group.leader, group.preferred) = (Some(1), Some(1));
    let place = |nodes: [u64; 3]| {
        let nodes = nodes.to_vec();
        [Move::Place { group: 0, nodes }]
    };
    (cluster.nodes).extend([node(4, Presence::Down), node(5, Presence::Up)]);
    assert_eq!(cluster.plan(), place([1, 2, 3]));
    cluster.nodes[2].presence = GONE;
    assert_eq!(cluster.plan(), place([1, 2, 5]));
    cluster.nodes.remove(2);
    assert_eq!(cluster.plan(), place([1, 2, 5]), "an unlisted voter");
    cluster.groups[0].leader = None;
    assert_eq!(cluster.plan(), place([1, 2, 3]));
    assert!(!is_settled(&cluster.nodes, &cluster.groups));
}

#[test]
fn joins_and_removals_move_little_more_than_the_least() {
    let (mut all_moved, mut all_least) = (0, 0);
    for seed in 0..60 {
        let mut cluster = Cluster::random(seed);
        for _ in 0..5 {
            let count = cluster.nodes.len();
            let (joins, leaves) = match cluster.rng.u8(..3) {
                0 if count > 3 => (0, cluster.rng.usize(1..=(count - 3).min(4))),
                1 => (1, 1),
                _ => (cluster.rng.usize(1..=4), 0),
            };
            cluster.rng.shuffle(&mut cluster.nodes);
            (cluster.nodes[..leaves].iter_mut()).for_each(|node| node.presence = DRAINING);
            if leaves > 0 && cluster.rng.bool() {
                cluster.nodes[0].presence = GONE;
            }
            (0..joins).for_each(|_| cluster.join());
            let least = cluster.least_moves();
            let (moved, _) = cluster.settle();
            cluster.assert_balanced();
            // With a handful of groups, the idlest node may hold each group that needs a copy.
            let allowed = if leaves == 0 { 0 } else { (least / 10).max(2) };
            assert!(moved <= least + allowed, "seed {seed}: {moved} for {least}");
            (all_moved, all_least) = (all_moved + moved, all_least + least);
            cluster.nodes.retain(|node| node.presence == Presence::Up);
        }
    }
    assert!(
        all_moved * 100 <= all_least * 101,
        "{all_moved} for {all_least}"
    );
}

#[test]
fn faults_in_the_middle_of_moves_end_in_balance() {
    for seed in 0..100 {
        let mut cluster = Cluster::random(seed);
        for _ in 0..20 {
            let index = cluster.rng.usize(..cluster.nodes.len());
            let node = &mut cluster.nodes[index];
            match cluster.rng.u8(..8) {
                0 => node.presence = Presence::Down,
                1 => node.presence = GONE,
                2 => node.presence = DRAINING,
                3 => node.can_lead = false,
                4 => node.has_room = false,
                5 => cluster.join(),
                _ => *node = model::node(node.id, Presence::Up),
            }
            (0..cluster.rng.u8(..3)).for_each(|_| cluster.step());
        }
        cluster.settle();
        for node in &mut cluster.nodes {
            let is_leaving = matches!(node.presence, Presence::Leaving { .. });
            *node = model::node(node.id, if is_leaving { DRAINING } else { Presence::Up });
        }
        while cluster.copies().len() < 3 {
            cluster.join();
        }
        cluster.settle();
        cluster.assert_balanced();
        assert!(is_settled(&cluster.nodes, &cluster.groups), "seed {seed}");
    }
}

#[test]
fn leaders_are_as_even_and_as_little_changed_as_a_full_search_finds() {
    const GROUPS: u32 = 6;
    for seed in 0..200 {
        let mut cluster = Cluster::founded(seed, 4 + seed % 5, GROUPS as usize);
        cluster.groups.pop();
        for group in &mut cluster.groups {
            group.leader = Some(group.voters[cluster.rng.usize(..3)]);
            group.preferred = group.leader;
        }
        let unfit = cluster.rng.u64(1..=4);
        cluster.nodes[unfit as usize - 1].can_lead = false;
        let score = |leaders: &[u64]| {
            let pairs = leaders
                .iter()
                .flat_map(|a| leaders.iter().filter(move |b| a == *b));
            let changes =
                (cluster.groups.iter().zip(leaders)).filter(|(g, l)| g.leader != Some(**l));
            (pairs.count(), changes.count())
        };
        let choice = |code: usize| -> Vec<u64> {
            let groups = cluster.groups.iter().zip(0..);
            groups
                .map(|(g, i)| g.voters[code / 3usize.pow(i) % 3])
                .collect()
        };
        let choices = (0..3usize.pow(GROUPS)).map(choice);
        let best = choices
            .filter(|c| !c.contains(&unfit))
            .map(|c| score(&c))
            .min();

        let mut leaders: Vec<u64> = cluster.groups.iter().flat_map(|g| g.leader).collect();
        for step in plan(&cluster.nodes, &cluster.groups) {
            let Move::Lead { group, node } = step else {
                panic!("seed {seed}: {step:?}");
            };
            leaders[group] = node;
        }
        assert_eq!(Some(score(&leaders)), best, "seed {seed}");
    }
}
