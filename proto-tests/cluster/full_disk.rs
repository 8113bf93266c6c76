//! Each node on a small tmpfs of its own, which only root can mount.

use std::fs;
use std::os::unix::fs::symlink;

use super::common::FEW_GROUPS;
use crate::durability::client::{Client, OK, numbered};
use crate::durability::full_disk::SmallDisk;
use crate::support::{Cluster, Packet, Response, eventually};

const DISK_SIZE: usize = 48 << 20;
const LEN: usize = 100_000;

/// In this order, the nodes end before their disks are unmounted.
struct OnSmallDisks {
    cluster: Cluster,
    disks: [SmallDisk; 3],
}

fn on_small_disks() -> OnSmallDisks {
    let disks = [DISK_SIZE; 3].map(SmallDisk::mount);
    let mut cluster = Cluster::planned(3, &FEW_GROUPS);
    for (node, disk) in disks.iter().enumerate() {
        let folder = disk.0.path().join("data");
        fs::create_dir(&folder).unwrap();
        symlink(folder, cluster.folder(node)).unwrap();
    }
    cluster.found();
    OnSmallDisks { cluster, disks }
}

fn write_eventually(client: &mut Client, numbers: std::ops::Range<usize>) {
    for number in numbers {
        eventually("a write is taken", || {
            client.call(numbered(number, LEN)).status == OK
        });
    }
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn one_full_node_stops_no_client_and_catches_up_once_it_has_room() {
    let OnSmallDisks { cluster, disks } = &mut on_small_disks();
    let filler = disks[0].add_filler();
    for node in 0..3 {
        let mut client = Client::to(cluster.node(node));
        (40 * node..40 * node + 40).for_each(|n| drop(client.ok(numbered(n, LEN))));
    }
    fs::remove_file(filler).unwrap();
    cluster.settle();
    cluster.kill(1);
    let mut client = Client::to(cluster.node(0));
    write_eventually(&mut client, 120..125);
    client.expect_numbered(0..125, LEN);
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn a_full_cluster_refuses_writes_serves_reads_and_can_be_emptied() {
    let OnSmallDisks { cluster, .. } = &mut on_small_disks();
    let mut client = Client::to(cluster.node(0));
    let (stored, refusal) = client.fill(0, LEN, DISK_SIZE);
    let message = String::from_utf8_lossy(&refusal.value);
    assert!(message.contains("disk"), "after {stored}: {message}");
    assert!(stored * LEN > DISK_SIZE / 4, "only {stored} fitted");
    assert!(!client.has_numbered(stored, LEN), "a refused write applied");
    client.expect_numbered(0..stored, LEN);

    for number in (0..stored).step_by(2) {
        client.ok(Packet::request("delete", format!("k{number}")));
    }
    write_eventually(&mut client, stored..stored + stored / 8);
    client.expect_numbered((1..stored).step_by(2), LEN);
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn a_cluster_whose_disks_another_program_fills_says_so_and_can_be_flushed() {
    let OnSmallDisks { cluster, disks } = &mut on_small_disks();
    let mut client = Client::to(cluster.node(0));
    write_eventually(&mut client, 0..150);
    disks.iter().for_each(|disk| drop(disk.add_filler()));
    eventually("/health says why", || {
        Response::get(cluster.node(0), "/health", &[])
            .body
            .contains("disk")
    });
    client.expect_numbered(0..150, LEN);
    client.ok(Packet::request("flush", ""));
    write_eventually(&mut client, 0..20);
}
