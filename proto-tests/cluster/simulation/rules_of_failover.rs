//! What must hold while leaders fail and change.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::world::{Setup, World, millis};

const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// A settled cluster of three with `k` set to `0`, then its one group's leader and the followers.
fn cluster(seed: u64) -> (World, [usize; 3]) {
    let mut world = World::settled(Setup {
        seed,
        ..Setup::default()
    });
    assert_eq!(world.text(0, "set k 0 0 1\n0\n"), "STORED\n");
    let leader = world.leader(1).unwrap();
    (world, [0, 1, 2].map(|step| (leader + step) % 3))
}

fn value_of_k(value: &str) -> String {
    format!("VALUE k 0 {}\n{value}\nEND\n", value.len())
}

fn isolate(world: &World, at: usize) {
    world.links_of(at, |network, other, own| network.partition(other, own));
}

#[test]
fn a_write_is_answered_only_once_a_majority_has_synced_it() {
    let (mut world, [leader, a, b]) = cluster(0);
    world.stall_disk(a, millis(400));
    world.stall_disk(b, millis(800));
    let write = world.node(leader).send_text("incr k 1\n");
    assert!(!world.within(millis(390), |_| write.is_finished()));
    assert_eq!(world.finish(write), "1\n");

    (0..3).for_each(|at| world.cut_power(at));
    world.start(a);
    world.start(b);
    world.pass(LONGEST_PAUSE);
    assert_eq!(world.text(b, "get k\n"), value_of_k("1"));
}

#[test]
fn a_leader_that_is_cut_off_never_answers_from_its_old_state() {
    for seed in 0..3 {
        let (mut world, [leader, other, _]) = cluster(seed);
        world.links_of(leader, |network, other, own| network.hold(other, own));
        assert_eq!(world.text(other, "incr k 1\n"), "1\n");
        let read = world.node(leader).send_text("get k\n");
        world.pass(millis(300));
        world.mend_links_of(leader);
        assert_eq!(world.finish(read), value_of_k("1"), "seed {seed}");
    }
}

#[test]
fn a_write_that_is_sent_again_counts_once() {
    let (mut world, [leader, asker, _]) = cluster(0);
    let write = world.node(asker).send_text("incr k 1\n");
    let copy = world.node(leader).member.group(1).unwrap();
    let stamp = copy.published.stamp();
    // The answer is lost, but the entry reaches the other follower, and so the next leader.
    (world.network).partition_oneway(format!("n{leader}"), format!("n{asker}"));
    assert!(world.within(millis(200), |_| copy.published.stamp() > stamp));
    world.cut_power(leader);

    assert_eq!(world.finish(write), "1\n");
    assert!(world.node(asker).member.counters.resent.load(Relaxed) > 0);
    assert_eq!(world.text(asker, "get k\n"), value_of_k("1"));
}

#[test]
fn commands_on_one_key_keep_their_order_across_a_change_of_leader() {
    for delay in [0, 5, 10, 20] {
        let (mut world, [leader, asker, _]) = cluster(delay);
        let (mut lines, mut value, mut expected) = (String::new(), "0".to_owned(), String::new());
        for digit in 1..10 {
            lines += &format!("append k 0 0 1 noreply\n{digit}\nget k\n");
            value += &digit.to_string();
            expected += &value_of_k(&value);
        }
        let replies = world.node(asker).send_text(&lines);
        world.pass(millis(delay));
        world.kill(leader);
        assert_eq!(world.finish(replies), expected, "killed after {delay} ms");
    }
}

#[test]
fn no_reply_vouches_for_a_quiet_write_whose_outcome_is_unknown() {
    let (mut world, [leader, ..]) = cluster(0);
    isolate(&world, leader);
    assert_eq!(world.text(leader, "incr k 1 noreply\nmn\n"), "");
    let counters = &world.node(leader).member.counters;
    assert_eq!(counters.unknown_outcomes.load(Relaxed), 1);
}

#[test]
fn a_leader_whose_disk_stalls_gives_way() {
    let (mut world, [leader, other, _]) = cluster(0);
    world.stall_disk(leader, Duration::from_secs(60));
    let write = world.node(other).send_text("incr k 1\n");
    let has_given_way = |world: &World| world.leader(1).is_some_and(|it| it != leader);
    assert!(world.within(2 * LONGEST_PAUSE, has_given_way));
    assert_eq!(world.finish(write), "1\n");
}

#[test]
fn a_leader_that_can_send_but_not_receive_gives_way() {
    let (mut world, [leader, other, _]) = cluster(0);
    world.links_of(leader, |network, other, own| {
        network.partition_oneway(other, own)
    });
    let began = world.now();
    assert_eq!(world.text(other, "incr k 1\n"), "1\n");
    assert!(
        world.now() - began < LONGEST_PAUSE,
        "{:?}",
        world.now() - began
    );
}

#[test]
fn a_node_that_returns_disturbs_no_one() {
    let (mut world, [leader, a, b]) = cluster(0);
    let away = if world.leader(0) == Some(a) { b } else { a };
    let terms = |world: &World| {
        let node = world.node(leader);
        node.look(|member| [0, 1].map(|it| member.group(it).unwrap().standing().leader))
    };
    let before = terms(&world);
    isolate(&world, away);
    world.pass(2 * LONGEST_PAUSE);
    world.mend_links_of(away);
    world.pass(LONGEST_PAUSE);
    world.kill(away);
    world.start(away);
    world.pass(LONGEST_PAUSE);
    assert_eq!(terms(&world), before);
}

#[test]
fn a_majority_elects_a_leader_though_its_longest_log_is_beside_a_wrong_clock() {
    let (mut world, [leader, wrong, behind]) = cluster(0);
    world.machines[wrong].condition.lock().clock_error_millis = 3_600_000;
    world.pass(millis(500));
    world.kill(behind);
    assert_eq!(world.text(leader, "incr k 1\n"), "1\n");
    world.kill(leader);
    world.start(behind);
    world.pass(LONGEST_PAUSE);
    assert_eq!(world.text(behind, "incr k 1\n"), "2\n");
}

/// `fault` is given the group's leader and the node that is asked.
fn check_that_writes_resume(fault: impl Fn(&mut World, usize, usize)) {
    for seed in 0..2 {
        let (mut world, [leader, asker, _]) = cluster(seed);
        world.pass(millis(seed * 75));
        fault(&mut world, leader, asker);
        let (end, mut count) = (world.now() + 2 * LONGEST_PAUSE, 0);
        while world.now() < end {
            let began = world.now();
            count += 1;
            assert_eq!(world.text(asker, "incr k 1\n"), format!("{count}\n"));
            let pause = world.now() - began;
            assert!(pause < LONGEST_PAUSE, "seed {seed} paused for {pause:?}");
            world.pass(millis(100));
        }
    }
}

#[test]
fn writes_resume_within_two_seconds_of_a_crash() {
    check_that_writes_resume(|world, leader, _| world.kill(leader));
}

#[test]
fn writes_resume_within_two_seconds_of_a_leader_falling_silent() {
    check_that_writes_resume(|world, leader, _| {
        world.links_of(leader, |network, other, own| network.hold(other, own))
    });
}

#[test]
fn writes_resume_within_two_seconds_of_a_cut_around_the_leader() {
    check_that_writes_resume(|world, leader, _| isolate(world, leader));
}

#[test]
fn writes_resume_within_two_seconds_of_a_cut_between_two_nodes() {
    check_that_writes_resume(|world, leader, asker| {
        (world.network).partition(format!("n{leader}"), format!("n{asker}"))
    });
}
