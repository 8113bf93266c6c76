//! Every copy comes to the same state, and a change to the catalog reaches them all.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tallyd::cluster::catalog::SchemaChange;
use tallyd::engine::{Checkpointer, Maintenance};
use tallyd::model::Ttl;

use super::world::{PATIENCE, Setup, World, millis};
use crate::cold::fake_trees::Operation;
use crate::support::Packet;

const DEFAULT_BUCKET_ID: u64 = 0;

/// What is set to last for some seconds must do so, and no longer, whatever `upset` does meanwhile.
fn check_that_state_survives(seconds: u32, upset: impl FnOnce(&mut World)) {
    let mut world = World::settled(Setup::default());
    let at = |world: &World, seconds: u32| world.now() + Duration::from_secs(seconds.into());
    let (before_end, after_end) = (at(&world, seconds - 1), at(&world, seconds + 2));
    let after_flush = at(&world, seconds + 5);
    let flush = SchemaChange::Flush(DEFAULT_BUCKET_ID, Ttl((seconds + 4) as _));
    world.change_schema(0, flush).unwrap();
    let lines = format!("set brief 0 {seconds} 1\na\nset locked 0 0 1\nb\nmg leased N100\n");
    assert_eq!(world.text(0, &lines), "STORED\nSTORED\nHD W\n");
    let lock = Packet::request("lock", "locked").extra(seconds);
    let last_cas = world.binary(0, vec![lock])[0].cas;
    let brief = world.text(0, "gets brief\n");

    upset(&mut world);

    assert!(
        world.now() < before_end,
        "the upset took until {:?}",
        world.now()
    );
    let asked = world.leader(1).unwrap();
    assert_eq!(world.text(asked, "gets brief\n"), brief);
    assert_eq!(world.text(asked, "mg leased N100\n"), "HD Z\n");
    let set = Packet::request("set", "new").extra(0).extra(0);
    assert!(world.binary(asked, vec![set])[0].cas > last_cas);
    world.pass(before_end - world.now());
    let write = "touch locked 0\n";
    assert_eq!(world.text(asked, write), "SERVER_ERROR locked\n");
    world.pass(after_end - world.now());
    assert_eq!(world.text(asked, "mg brief\n"), "EN\n");
    assert_eq!(world.text(asked, write), "TOUCHED\n");
    world.pass(after_flush - world.now());
    assert_eq!(world.text(asked, "get locked new\n"), "END\n");
}

#[test]
fn expiry_locks_leases_flushes_and_cas_survive_a_failover() {
    check_that_state_survives(5, |world| {
        world.kill(world.leader(1).unwrap());
        assert!(world.within(PATIENCE, |world| world.leader(1).is_some()));
    });
}

#[test]
fn expiry_locks_leases_flushes_and_cas_survive_a_restart() {
    check_that_state_survives(7, |world| {
        world.compare_copies();
        // So that they come from the store, and not from applying the entries again.
        world
            .nodes()
            .for_each(|node| store_everything(&node.service.engine));
        (0..3).for_each(|at| world.cut_power(at));
        (0..3).for_each(|at| world.start(at));
        world.settle();
    });
}

#[test]
fn expiry_locks_leases_flushes_and_cas_survive_a_snapshot() {
    check_that_state_survives(20, |world| {
        for at in 0..3 {
            world.empty_folder(at);
            world.start(at);
            world.settle();
        }
    });
}

fn store_everything(engine: &tallyd::engine::Engine) {
    Checkpointer::new(engine).unwrap().run().unwrap();
    Maintenance(engine).page_out_everything();
}

#[test]
fn a_leader_whose_clock_is_wrong_gives_way_and_expires_nothing() {
    for error in [3_600_000, -3_600_000] {
        let mut world = World::settled(Setup::default());
        assert_eq!(world.text(0, "set k 0 100 1\n0\n"), "STORED\n");
        let leader = world.leader(1).unwrap();
        world.machines[leader].condition.lock().clock_error_millis = error;
        assert_eq!(world.text(leader, "incr k 1\n"), "1\n");
        assert_ne!(world.leader(1), Some(leader));
    }
}

/// It may be a group's only voter, as a founder with data is at first.
#[test]
fn a_node_that_hears_no_other_does_not_follow_a_step_of_its_clock() {
    let mut world = World::settled(Setup::default());
    (1..3).for_each(|other| world.kill(other));
    world.pass(millis(1500));
    world.machines[0].condition.lock().clock_error_millis = 3_600_000;
    world.pass(millis(500));
    let mut nodes = world.node(0).member.status().nodes.into_iter();
    let trouble = nodes.find_map(|node| node.trouble);
    assert!(trouble.is_some_and(|it| it.contains("clock")));
}

#[test]
fn a_wrong_clock_does_not_end_a_lease_on_one_copy() {
    let mut world = World::settled(Setup::default());
    assert_eq!(world.text(0, "mg leased N100\n"), "HD W\n");
    world.compare_copies();
    world.machines[0].condition.lock().clock_error_millis = 3_600_000;
    store_everything(&world.node(0).service.engine);
    world.compare_copies();
}

#[test]
fn a_lease_that_outlives_an_increment_survives_a_restart() {
    let mut world = World::settled(Setup::default());
    let lines = "ms n 1 T100\n1\nmg n R200\nincr n 1\nmg n\n";
    assert_eq!(world.text(0, lines), "HD\nHD W\n2\nHD Z\n");
    world.compare_copies();
    store_everything(&world.node(0).service.engine);
    world.kill(0);
    world.start(0);
    world.settle();
    world.compare_copies();
}

#[test]
fn a_copy_that_cannot_apply_stops_and_never_skips() {
    let mut world = World::settled(Setup::default());
    assert_eq!(world.text(0, "set k 0 0 1\n0\n"), "STORED\n");
    world.compare_copies();
    let leader = world.leader(1).unwrap();
    let follower = world.node((leader + 1) % 3);
    let (copy, at) = (follower.member.group(1).unwrap(), (leader + 1) % 3);
    store_everything(&follower.service.engine);
    // Applying a write that changes nothing brings the notes back into memory, and not the item.
    assert_eq!(world.text(leader, "delete other\n"), "NOT_FOUND\n");
    world.pass(millis(150));
    let stamp = copy.published.stamp();
    world.change_disk(at, |faults, _| faults.failing = Some(Operation::Read));

    assert_eq!(
        world.text(leader, "incr k 1\nset later 0 0 1\nx\n"),
        "1\nSTORED\n"
    );
    assert!(world.within(millis(1000), |_| copy.published.is_stuck.load(Relaxed)));
    assert_eq!(copy.published.stamp(), stamp);
    world.change_disk(at, |faults, _| faults.failing = None);
    world.compare_copies();
}

#[test]
fn a_change_to_the_catalog_is_answered_once_no_node_can_act_on_the_old_one() {
    let mut world = World::settled(Setup::default());
    let leaders = [0, 1].map(|group| world.leader(group).unwrap());
    let away = (0..3).find(|at| !leaders.contains(at)).unwrap();
    world.links_of(away, |network, other, own| network.partition(other, own));
    let create = SchemaChange::CreateBucket("new".into());
    world.change_schema(leaders[0], create).unwrap();

    let node = world.node(away);
    assert!(node.member.catalog().schema.named(b"new").is_none());
    assert!(node.look(|member| member.check_lease()).is_err());
}

#[test]
fn a_flush_is_finished_in_every_group_after_a_crash() {
    let mut world = World::settled(Setup {
        groups: 3,
        ..Setup::default()
    });
    let lines = String::from_iter((0..30).map(|key| format!("set k{key} 0 0 1\nx\n")));
    assert_eq!(world.text(0, &lines), "STORED\n".repeat(30));
    let items = |world: &World| -> usize {
        let nodes = world.nodes();
        nodes.map(|it| it.service.database.total_here().items).sum()
    };
    world.compare_copies();
    let node = world.node(world.leader(0).unwrap());
    let (version, flush) = (
        node.member.catalog().schema.version,
        SchemaChange::Flush(DEFAULT_BUCKET_ID, Ttl(0)),
    );
    node.runtime.spawn(node.clone().change_schema(flush));
    assert!(world.within(PATIENCE, |_| node.member.catalog().schema.version > version));
    assert!(items(&world) > 0);
    (0..3).for_each(|at| world.cut_power(at));
    (0..3).for_each(|at| world.start(at));

    world.settle();
    world.compare_copies();
    assert_eq!(items(&world), 0);
}
