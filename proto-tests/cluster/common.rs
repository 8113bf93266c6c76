//! What the tests of real processes share.

use std::ops::Range;

use crate::durability::client::{Client, numbered};
use crate::support::Cluster;

pub const FEW_GROUPS: [&str; 2] = ["--groups", "3"];

/// Binary statuses. Clients send a request again after the first, and never after the second.
pub const NOTHING_DONE: u16 = 0x86;
pub const OUTCOME_UNKNOWN: u16 = 0xa3;

const LEN: usize = 100;

#[track_caller]
pub fn write_items(cluster: &Cluster, node: usize, numbers: Range<usize>) {
    let mut client = Client::to(cluster.node(node));
    for number in numbers {
        client.ok(numbered(number, LEN));
    }
}

#[track_caller]
pub fn assert_has_items(cluster: &Cluster, node: usize, numbers: Range<usize>) {
    Client::to(cluster.node(node)).expect_numbered(numbers, LEN);
}
