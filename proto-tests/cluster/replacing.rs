//! Nodes that lose their folder, stay away, or are removed.

use std::fs;

use super::common::{FEW_GROUPS, assert_has_items, write_items};
use crate::support::{Cluster, eventually, tallyd};

fn id_of(cluster: &Cluster, node: usize) -> String {
    let mut nodes = cluster.status(node).nodes.into_iter();
    nodes
        .find(|it| it.address == cluster.address(node))
        .unwrap()
        .id
}

/// Nodes 0 and 1 alone have some writes. Node 1 may not then help node 2 to a majority without them.
fn assert_comes_back_as_a_new_node(harm: impl FnOnce(&mut Cluster)) {
    let mut cluster = Cluster::founded(&FEW_GROUPS);
    let old_id = id_of(&cluster, 1);
    cluster.kill(2);
    write_items(&cluster, 0, 0..50);
    cluster.kill(0);
    harm(&mut cluster);
    cluster.start(1);
    cluster.start(2);
    let reply = cluster.telnet(2).ask("get k0");
    assert!(reply.starts_with("SERVER_ERROR no majority"), "{reply}");

    cluster.start(0);
    cluster.settle_on_running();
    assert_ne!(id_of(&cluster, 1), old_id);
    cluster.kill(0);
    assert_has_items(&cluster, 1, 0..50);
}

#[test]
#[ignore = "slow"]
fn an_emptied_folder_is_a_new_node_with_no_vote_until_it_is_added() {
    assert_comes_back_as_a_new_node(|cluster| cluster.destroy(1));
}

/// Changes a byte of an answered write, in each file whose name starts so.
fn damage_and_repair(cluster: &mut Cluster, name: &str) {
    cluster.kill(1);
    let mut damaged = 0;
    for file in fs::read_dir(cluster.folder(1)).unwrap().flatten() {
        let mut bytes = fs::read(file.path()).unwrap_or_default();
        let place = memchr::memmem::find(&bytes, b"k1");
        if let Some(place) = place.filter(|_| file.file_name().to_string_lossy().starts_with(name))
        {
            bytes[place] ^= 1;
            fs::write(file.path(), bytes).unwrap();
            damaged += 1;
        }
    }
    assert!(damaged > 0);
    let output = tallyd()
        .args(["check", "--repair"])
        .arg(cluster.folder(1))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    println!("{output:?}");
}

#[test]
#[ignore = "slow"]
fn a_folder_whose_log_was_repaired_is_a_new_node() {
    assert_comes_back_as_a_new_node(|cluster| {
        // Damage in what was never synced passes for the torn end of the log.
        std::thread::sleep(std::time::Duration::from_secs(2));
        damage_and_repair(cluster, "segment");
    });
}

#[test]
#[ignore = "slow"]
fn a_folder_whose_journal_was_repaired_is_a_new_node() {
    assert_comes_back_as_a_new_node(|cluster| damage_and_repair(cluster, "raft-0"));
}

#[test]
#[ignore = "slow"]
fn live_and_dead_nodes_can_be_removed_while_three_are_left() {
    let mut cluster = Cluster::planned(5, &FEW_GROUPS).with_founders(5);
    cluster.found();
    write_items(&cluster, 0, 0..50);
    cluster.remove(0, 0);
    let reply = cluster.telnet(0).ask("get k0");
    assert!(reply.contains("has been removed"), "{reply}");
    cluster.kill(0);
    cluster.kill(1);
    cluster.remove(1, 2);
    cluster.settle_on_running();

    let reply = cluster
        .telnet(2)
        .ask(&format!("cluster remove {}", cluster.address(3)));
    assert!(reply.contains("add a node first"), "{reply}");
    // It was removed while it was away.
    cluster.start(1);
    cluster.await_log(1, "has been removed");
    cluster.kill(2);
    assert_has_items(&cluster, 3, 0..50);
}

#[test]
#[ignore = "slow"]
fn the_copies_of_a_node_that_stays_away_are_rebuilt_and_it_can_still_return() {
    let flags = [&FEW_GROUPS[..], &["--replace-after", "2s"]].concat();
    let mut cluster = Cluster::planned(4, &flags).with_founders(4);
    cluster.found();
    write_items(&cluster, 0, 0..50);
    cluster.kill(0);
    eventually("no copy is on the node that is down", || {
        let mut copies = cluster
            .status(1)
            .groups
            .into_iter()
            .flat_map(|it| it.copies);
        copies.all(|copy| copy.node != cluster.address(0))
    });
    cluster.kill(1);
    write_items(&cluster, 2, 50..100);
    cluster.start(0);
    cluster.start(1);
    cluster.settle_on_running();
    assert_has_items(&cluster, 0, 0..100);
}
