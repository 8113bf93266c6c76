//! Losing a node, and gaining one, as a client on another sees it.

use crate::support::Cluster;

#[test]
fn no_increment_is_lost_or_counted_twice_when_a_node_dies_and_another_joins() {
    let mut cluster = Cluster::founded(&[]);
    let (mut client, mut count) = (cluster.telnet(0), 0);
    client.set("t::2015062216::counter", "0");
    let mut write_some = || {
        for _ in 0..50 {
            count += 1;
            assert_eq!(
                client.ask("incr t::2015062216::counter 1"),
                count.to_string()
            );
            assert_eq!(
                client.set(&format!("t::2015062216::{count}"), "{}"),
                "STORED"
            );
        }
    };
    write_some();
    cluster.kill(1);
    write_some();
    cluster.start(1);
    cluster.start(3);
    write_some();
    cluster.settle();

    let copies = Vec::from_iter(cluster.status(3).nodes.iter().map(|node| node.copies));
    assert_eq!(copies, [9; 4]);
    assert_eq!(cluster.telnet(3).list("keys t::").len(), 151);
}
