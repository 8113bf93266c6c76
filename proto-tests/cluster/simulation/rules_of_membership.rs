//! Founding, growing, upgrading and rescuing a cluster.

use std::collections::BTreeSet;
use std::time::Duration;

use tallyd::cluster::planner::MAX_RECEIVING;
use tallyd::model::Refusal;

use super::workload::Workload;
use super::world::{PATIENCE, Setup, World, millis};

/// A node's power fails after each of these numbers of changes to its disk.
fn fuses(most: usize) -> impl Iterator<Item = usize> {
    let stride = std::env::var("TALLYD_EVERY_STEP").map_or(most / 3, |_| 1);
    (stride / 2..most).step_by(stride)
}

fn cut_power_after(world: &mut World, at: usize, steps: usize) {
    world.machines[at].condition.lock().fuse = Some(steps);
    world.start(at);
    world.within(Duration::from_secs(3), |world| !world.is_on(at));
    world.machines[at].condition.lock().fuse = None;
    world.start(at);
}

#[test]
fn a_founding_resumes_after_a_crash_and_keeps_the_founders_data() {
    for steps in fuses(120) {
        println!("after {steps} steps");
        let mut world = World::new(Setup {
            seed: steps as u64,
            groups: 2,
            ..Setup::default()
        });
        let workload = Workload::default();
        workload.preload(&world, 0, 150);
        world.start(1);
        world.start(2);
        cut_power_after(&mut world, 0, steps);
        workload.check(&mut world);
        let clusters = BTreeSet::from_iter(world.nodes().map(|node| node.member.cluster_id()));
        assert_eq!((clusters.len(), world.members().len()), (1, 3));
    }
}

fn loaded_cluster(seed: u64, groups: u16) -> (World, Workload) {
    let mut world = World::new(Setup {
        seed,
        groups,
        ..Setup::default()
    });
    let workload = Workload::default();
    workload.preload(&world, 0, 150);
    (0..3).for_each(|at| world.start(at));
    world.settle();
    (world, workload)
}

/// Counts the copies that have any keyspace left. Those are named `GROUP/COPY/BUCKET`.
fn stored_copies(world: &World) -> usize {
    let copies_among = |names: Vec<String>| {
        let of_copies = names
            .iter()
            .filter(|name| name.starts_with(|first: char| first.is_ascii_digit()));
        BTreeSet::from_iter(of_copies.filter_map(|name| Some(name.rsplit_once('/')?.0))).len()
    };
    (world.nodes())
        .map(|it| copies_among(it.service.engine.keyspace_names()))
        .sum()
}

#[test]
fn a_copy_is_deleted_only_after_its_removal_is_committed_and_moves_are_throttled() {
    let (mut world, workload) = loaded_cluster(0, 8);
    let moving = |world: &World| {
        let catalog = world.node(0).member.catalog();
        let groups = catalog.groups.iter();
        groups.filter(|it| it.moving_to.is_some()).count()
    };
    world.start(3);
    assert!(world.within(PATIENCE, |world| moving(world) > 0));
    world.stall_disk(3, PATIENCE);
    world.pass(millis(2000));
    assert!((1..=MAX_RECEIVING).contains(&moving(&world)));
    (0..3).for_each(|at| assert_eq!(world.node(at).member.groups().len(), 9));

    world.stall_disk(3, Duration::ZERO);
    workload.check(&mut world);
    assert!(world.within(PATIENCE, |world| stored_copies(world) == 3 * 8));
}

#[test]
fn a_move_resumes_after_a_crash() {
    for steps in fuses(120) {
        println!("after {steps} steps");
        let (mut world, workload) = loaded_cluster(steps as u64, 2);
        cut_power_after(&mut world, 3, steps);
        workload.check(&mut world);
        assert!(!world.node(3).member.groups().is_empty());
        assert!(world.within(PATIENCE, |world| stored_copies(world) == 3 * 2));
    }
}

#[test]
fn a_newer_level_is_used_only_once_every_node_has_it() {
    let mut world = World::settled(Setup::default());
    let restart = |world: &mut World, at: usize, highest| {
        world.kill(at);
        world.machines[at].config.lock().levels = 1..=highest;
        world.start(at);
    };
    for (at, level) in [(0, 1), (1, 1), (2, 2)] {
        restart(&mut world, at, 2);
        world.settle();
        let node = world.node(at);
        let is_noted = |_: &World| node.member.catalog().nodes[&node.member.id].info.level == 2;
        assert!(world.within(PATIENCE, is_noted));
        assert_eq!(node.member.catalog().level, level);
        assert_eq!(world.text(at, "set k 0 0 1\nx\n"), "STORED\n");
    }
    world.pass(millis(500));
    restart(&mut world, 0, 1);
    world.start(3);
    for at in [0, 3] {
        assert!(world.within(PATIENCE, |world| world.fault(at).is_some()));
        assert_eq!(world.fault(at), Some(Refusal::TooOld.to_string()));
    }
}

#[test]
fn a_rescue_keeps_what_the_survivor_holds() {
    for survivor in 0..3 {
        let (mut world, workload) = loaded_cluster(survivor as u64, 2);
        let lost = [1, 2].map(|step| (survivor + step) % 3);
        lost.into_iter().for_each(|at| world.empty_folder(at));
        world.pass(millis(2000));
        let node = world.node(survivor);
        let member = node.member.clone();
        let rescue = world.finish(node.runtime.spawn(async move { member.rescue(true).await }));
        assert_eq!(rescue.unwrap().from_one_copy, [1, 2]);
        world.pass(millis(survivor as u64 * 10));
        world.cut_power(survivor);
        (0..3).for_each(|at| world.start(at));
        workload.check(&mut world);
    }
}
