//! Without a majority: what clients are told, and the way back if it is lost for good.

use std::io::Write;

use nix::sys::signal::Signal::{SIGCONT, SIGSTOP};
use tallyd::cluster::Rescue;
use tallyd::model::{Key, PARTITIONS};

use super::common::{FEW_GROUPS, NOTHING_DONE, OUTCOME_UNKNOWN, assert_has_items, write_items};
use crate::durability::client::{Client, incr};
use crate::support::{Cluster, Packet, Response, eventually};

#[derive(Debug, PartialEq)]
enum Told {
    Done,
    NothingDone,
    Unknown,
}

/// A write that waits behind another to its group is never sent, so each client has a group.
fn key_in_group(group: usize, groups: usize) -> String {
    let group_of =
        |key: &String| Key::new(key.as_bytes()).unwrap().partition() * groups / PARTITIONS;
    (0..)
        .map(|n| format!("c{n}"))
        .find(|key| group_of(key) == group)
        .unwrap()
}

/// Sends an increment in each of four ways just as the other nodes freeze.
fn count_as_the_majority_goes(cluster: &Cluster, keys: &[String; 4]) -> [Told; 4] {
    let (mut text, mut quiet) = (cluster.telnet(0), cluster.telnet(0));
    let (mut binary, mut couchbase) = (cluster.node(0).connect(), Client::to(cluster.node(0)));
    couchbase.ok(Packet::request("hello", ""));
    (1..3).for_each(|node| cluster.signal(node, SIGSTOP));
    text.send(format!("incr {} 1\r\nquit\r\n", keys[0]));
    quiet.send(format!("incr {} 1 noreply\r\nmn\r\nquit\r\n", keys[1]));
    binary.write_all(&incr(&keys[2]).encode()).unwrap();
    couchbase.send([incr(&keys[3])]).unwrap();

    let by_text = |reply: String| match reply {
        _ if reply.is_empty() || reply.contains("the outcome is unknown") => Told::Unknown,
        _ if reply.starts_with("SERVER_ERROR no majority") => Told::NothingDone,
        _ => Told::Done,
    };
    let by_status = |reply: std::io::Result<Packet>| match reply.map(|it| it.status) {
        Err(_) | Ok(OUTCOME_UNKNOWN) => Told::Unknown,
        Ok(NOTHING_DONE) => Told::NothingDone,
        Ok(0) => Told::Done,
        Ok(other) => panic!("status {other:#x}"),
    };
    let binary = by_status(Packet::read_reply(&mut binary));
    [
        by_text(text.rest()),
        by_text(quiet.rest()),
        binary,
        by_status(couchbase.receive()),
    ]
}

#[test]
fn a_write_whose_outcome_is_unknown_gets_no_status_that_invites_resending() {
    let cluster = Cluster::founded(&["--groups", "4"]);
    let keys = [0, 1, 2, 3].map(|group| key_in_group(group, 4));
    // On a busy machine, the node may know that it is alone before the writes reach it.
    for _ in 0..5 {
        keys.iter()
            .for_each(|key| assert_eq!(cluster.telnet(0).set(key, "0"), "STORED"));
        let told = count_as_the_majority_goes(&cluster, &keys);
        let health = Response::get(cluster.node(0), "/health", &[]);
        assert!(
            health.status == 503 && health.body.contains("cannot reach most copies"),
            "{health:?}"
        );
        // A later reply would vouch for a quiet write, even one that was never sent on.
        let mut quiet = cluster.telnet(0);
        quiet.send("set refused 0 0 1 noreply\r\nx\r\nmn\r\nquit\r\n");
        assert!(!quiet.rest().contains("MN"));
        (1..3).for_each(|node| cluster.signal(node, SIGCONT));
        cluster.settle();
        for (key, told) in keys.iter().zip(&told) {
            let count = cluster.telnet(0).ask(&format!("incr {key} 0"));
            let possible: &[&str] = match told {
                Told::Done => panic!("{key} was answered by one node of three"),
                Told::NothingDone => &["0"],
                Told::Unknown => &["0", "1"],
            };
            assert!(
                possible.contains(&&*count),
                "{key} is {count} after {told:?}"
            );
        }
        if told.iter().all(|it| *it == Told::Unknown) {
            return;
        }
    }
    panic!("no outcome was ever unknown");
}

fn recover(cluster: &Cluster, node: usize, lost: usize) -> Rescue {
    let ask = |request| {
        let reply = cluster.telnet(node).ask(request);
        serde_json::from_str::<Rescue>(reply.split_once(' ').unwrap().1).ok()
    };
    eventually("the lost nodes are missed", || {
        ask("cluster recover").is_some_and(|it| it.lost_nodes.len() == lost)
    });
    ask("cluster recover confirm").unwrap()
}

fn await_health(cluster: &Cluster) {
    eventually("every node serves", || {
        cluster
            .running()
            .all(|node| cluster.status(node).problem.is_none())
    });
}

#[test]
#[ignore = "slow"]
fn one_node_of_three_can_go_on_alone_and_grow_back() {
    let mut cluster = Cluster::founded(&FEW_GROUPS);
    let reply = cluster.telnet(0).ask("cluster recover confirm");
    assert!(reply.contains("nothing to recover"), "{reply}");
    cluster.kill(2);
    // Node 0 is needed for a majority, so it has each of these.
    write_items(&cluster, 1, 0..50);
    cluster.kill(1);
    let rescue = recover(&cluster, 0, 2);
    assert_eq!(
        (rescue.from_one_copy, rescue.emptied),
        (vec![1, 2, 3], vec![])
    );
    await_health(&cluster);
    write_items(&cluster, 0, 50..100);
    cluster.kill(0);
    [0, 3, 4].into_iter().for_each(|node| cluster.start(node));
    cluster.settle_on_running();

    // Together they are a majority of the old cluster.
    for lost in [1, 2] {
        cluster.start(lost);
    }
    for lost in [1, 2] {
        cluster.await_log(lost, "has been removed");
        assert!(
            cluster
                .telnet(lost)
                .set("k0", "stale")
                .contains("has been removed")
        );
    }
    cluster.kill(0);
    assert_has_items(&cluster, 3, 0..100);
}

#[test]
#[ignore = "slow"]
fn two_nodes_of_five_can_go_on_and_lose_only_the_groups_that_they_name() {
    let groups = 8;
    let mut cluster = Cluster::planned(5, &["--groups", &groups.to_string()]).with_founders(5);
    cluster.found();
    let keys = Vec::from_iter((0..groups).map(|group| key_in_group(group, groups)));
    keys.iter()
        .for_each(|key| assert_eq!(cluster.telnet(0).set(key, "1"), "STORED"));
    eventually("every copy has the writes", || {
        let mut copies = cluster
            .status(3)
            .groups
            .into_iter()
            .flat_map(|it| it.copies);
        copies.all(|copy| copy.lag == Some(0))
    });
    (0..3).for_each(|node| cluster.destroy(node));
    let rescue = recover(&cluster, 3, 3);
    await_health(&cluster);
    cluster.start(0);
    cluster.settle_on_running();
    cluster.kill(3);
    for (group, key) in (1..).zip(&keys) {
        let is_kept = cluster.telnet(0).get(key).is_some();
        assert_eq!(is_kept, !rescue.emptied.contains(&group), "group {group}");
    }
}
