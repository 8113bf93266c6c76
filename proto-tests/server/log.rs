//! What the server's log says of memory and buckets.

use crate::support::{Cluster, Tallyd, Telnet, eventually};

const NEWS: [&str; 4] = [
    "the bucket logs was created",
    "the bucket logs will be flushed at 2096-10-02T07:06:40Z",
    "the bucket logs was flushed",
    "the bucket logs was dropped",
];

fn await_log(server: &Tallyd, words: &str) {
    eventually(words, || server.log().contains(words));
}

fn check_bucket_news(asked: &Tallyd, witnesses: &[&Tallyd]) {
    let mut telnet = Telnet::to(asked);
    let commands = [
        "bucket create logs",
        "flush_all 4000000000",
        "flush_all",
        "bucket drop logs",
    ];
    for (command, news) in commands.into_iter().zip(NEWS) {
        assert_eq!(telnet.ask(command), "OK");
        telnet.ask("bucket logs");
        witnesses.iter().for_each(|it| await_log(it, news));
    }
    for log in witnesses.iter().map(|it| it.log()) {
        // A cluster's node also tells who asked it.
        let is_news = |line: &&str| witnesses.len() == 1 || !line.contains(" by ");
        let lines = log.lines().filter(|it| it.contains("the bucket logs"));
        assert_eq!(lines.filter(is_news).count(), NEWS.len(), "{log}");
    }
}

fn overfill(server: &Tallyd) {
    let (mut telnet, value) = (Telnet::to(server), "x".repeat(100_000));
    for key in 0..40 {
        assert_eq!(telnet.set(&key.to_string(), &value), "STORED");
    }
}

#[test]
fn a_cache_logs_its_buckets_and_that_it_evicts() {
    let server = Tallyd::start(&["--cache", "-m", "2"]);
    check_bucket_news(&server, &[&server]);
    assert!(!server.log().contains("memory is full"));
    overfill(&server);
    await_log(
        &server,
        "memory is full at 2.00 MiB (-m), so items are being evicted",
    );
}

#[test]
fn a_store_logs_its_buckets_and_that_it_has_outgrown_memory() {
    let server = Tallyd::start(&["-m", "2"]);
    check_bucket_news(&server, &[&server]);
    overfill(&server);
    await_log(&server, "read from disk; none is lost");
}

#[test]
#[ignore = "slow"]
fn every_node_of_a_cluster_logs_both() {
    let cluster = Cluster::founded(&["--groups", "2", "-m", "2"]);
    let nodes = [0, 1, 2].map(|node| cluster.node(node));
    check_bucket_news(nodes[0], &nodes);
    overfill(nodes[0]);
    nodes.iter().for_each(|it| await_log(it, "memory is full"));
}
