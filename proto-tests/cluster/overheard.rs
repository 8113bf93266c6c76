//! What can be overheard between real processes. `secret.rs` tests the handshake itself.

use memchr::memmem;

use super::common::FEW_GROUPS;
use super::links::Links;
use crate::support::{Cluster, SECRET, eventually};

#[test]
fn nodes_prove_the_secret_and_neither_it_nor_their_data_can_be_overheard() {
    let mut cluster = Cluster::planned(4, &FEW_GROUPS);
    let (links, value) = (
        Links::between(&mut cluster),
        "a customer's address. ".repeat(5000),
    );
    let overheard = links.overhear(|| {
        (0..3).for_each(|node| links.start(&mut cluster, node));
        cluster.settle();
        assert_eq!(cluster.telnet(0).set("k", &value), "STORED");
    });
    assert!(overheard.len() > value.len());
    for words in [SECRET, &value[..20]] {
        assert_eq!(memmem::find(&overheard, words.as_bytes()), None, "{words}");
    }

    let mut stranger = cluster.command(3);
    let founders = [0, 1, 2].map(|node| cluster.address(node)).join(",");
    stranger.env("TALLYD_CLUSTER_SECRET", "the secret of another cluster");
    cluster.start_with(3, stranger.args(["--peers", &founders]));
    links.note_process(&cluster, 3);
    eventually("it is turned away", || {
        assert_eq!(cluster.status(0).nodes.len(), 3);
        cluster
            .node(3)
            .log()
            .contains("the cluster secret is not that of")
    });
    assert_eq!(cluster.await_exit(3), Some(1));
}
