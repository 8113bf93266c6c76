//! Who may found or join a cluster. A node that is turned away changes nothing.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::common::FEW_GROUPS;
use crate::durability::indexes::rows;
use crate::events::{INGEST, lines, run};
use crate::support::{Cluster, Response, Tallyd, Telnet, eventually, refusal_of, tallyd};

fn give_data(cluster: &Cluster, node: usize) {
    assert_eq!(
        Telnet::to(&cluster.start_alone(node)).set("mine", "1"),
        "STORED"
    );
}

#[track_caller]
fn assert_is_single_with_its_data(cluster: &Cluster, node: usize) {
    assert_eq!(
        Telnet::to(&cluster.start_alone(node)).get("mine").unwrap(),
        "1"
    );
}

#[track_caller]
fn assert_has(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in:\n{text}");
}

#[test]
fn nothing_is_founded_until_all_peers_answer_and_agree() {
    let mut cluster = Cluster::planned(5, &FEW_GROUPS).with_founders(4);
    // A joiner may come first.
    [4, 2, 0, 1]
        .into_iter()
        .for_each(|node| cluster.start(node));
    let assert_waiting = |cluster: &Cluster, words: String| {
        for node in 0..3 {
            eventually(&words, || {
                assert_eq!(cluster.status(node).cluster, None);
                Response::get(cluster.node(node), "/health", &[])
                    .body
                    .trim_end()
                    .ends_with(&words)
            });
        }
    };
    assert_waiting(&cluster, format!("an answer from {}", cluster.address(3)));

    let mut command = cluster.command(3);
    let fewer = [1, 2, 3].map(|node| cluster.address(node)).join(",");
    cluster.start_with(3, command.args(["--peers", &fewer]));
    assert_waiting(
        &cluster,
        format!("the same --peers and --groups on {}", cluster.address(3)),
    );

    cluster.kill(3);
    cluster.start(3);
    cluster.settle_on_running();
}

#[test]
fn two_founders_with_data_are_refused() {
    let mut cluster = Cluster::planned(3, &FEW_GROUPS);
    (0..2).for_each(|node| give_data(&cluster, node));
    (0..3).for_each(|node| cluster.start(node));
    for node in 0..2 {
        assert_eq!(cluster.await_exit(node), Some(1));
        cluster.await_log(node, "at most one founder may");
        assert_is_single_with_its_data(&cluster, node);
    }
}

#[test]
fn a_cluster_takes_no_folder_that_has_data_or_another_cluster() {
    let (ours, mut theirs) = (
        Cluster::founded(&["--groups", "1"]),
        Cluster::founded(&["--groups", "1"]),
    );
    assert_eq!(theirs.telnet(0).set("theirs", "1"), "STORED");
    give_data(&ours, 3);
    assert_has(&refusal_of(&mut ours.command(3)), "has data of its own");
    assert_is_single_with_its_data(&ours, 3);

    let id = |cluster: &Cluster| {
        cluster
            .status(0)
            .nodes
            .into_iter()
            .map(|it| it.id)
            .collect::<Vec<_>>()
    };
    let before = (id(&ours), id(&theirs));
    theirs.kill(0);
    let mut alone = tallyd();
    alone
        .args(["-l", "127.0.0.1:0", "--data-dir"])
        .arg(theirs.folder(0));
    assert_has(&refusal_of(&mut alone), "cannot start alone");
    let log = refusal_of(ours.command(4).arg("--data-dir").arg(theirs.folder(0)));
    assert_has(&log, "belongs to another cluster");

    theirs.start(0);
    theirs.settle_on_running();
    assert_eq!((id(&ours), id(&theirs)), before);
    assert_eq!(theirs.telnet(0).get("theirs").unwrap(), "1");
    assert_eq!(ours.telnet(0).list("keys"), [""; 0]);
}

#[test]
fn settings_that_could_lose_a_write_are_refused() {
    let cluster = Cluster::planned(3, &[]);
    for flags in [&["--cache"][..], &["--fsync", "everysec"]] {
        assert_has(&refusal_of(cluster.command(0).args(flags)), flags[0]);
    }
    let log = refusal_of(cluster.command(0).env_remove("TALLYD_CLUSTER_SECRET"));
    assert_has(&log, "needs TALLYD_CLUSTER_SECRET");
    assert!(!cluster.folder(0).exists());
}

/// Every bucket with its quota and indexes, and every item with its flags, expiry and CAS.
fn contents(server: &Tallyd) -> Vec<String> {
    let mut lines = Vec::from_iter(
        run(server, "dump", "")
            .expect(0, &[])
            .lines()
            .skip(1)
            .map(String::from),
    );
    let mut telnet = Telnet::to(server);
    for bucket in telnet.list("bucket") {
        assert_eq!(
            telnet.ask(&format!("bucket {}", bucket.split(' ').nth(1).unwrap())),
            "OK"
        );
        let keys = telnet.list("keys * 100000").join(" ").replace("KEY ", "");
        lines.extend(telnet.list(&format!("gets absent {keys}")));
    }
    lines.sort();
    lines
}

#[test]
fn a_founders_data_becomes_the_clusters_even_if_it_is_killed_meanwhile() {
    let mut cluster = Cluster::planned(3, &FEW_GROUPS);
    let single = cluster.start_alone(1);
    let mut telnet = Telnet::to(&single);
    for request in [
        "bucket create other",
        "bucket quota other 500000",
        "ms dated 1 F7 T4000000000 E99\r\nx",
    ] {
        assert!(["OK", "HD"].contains(&&*telnet.ask(request)));
    }
    rows(&single, "CREATE INDEX by_n ON other (n)");
    run(&single, &format!("{INGEST} --bucket other"), lines(1..=300)).expect(0, &[]);
    let before = contents(&single);
    drop(single);

    (0..3).for_each(|node| cluster.start(node));
    cluster.await_log(1, "founded a cluster");
    cluster.kill(1);
    cluster.start(1);
    cluster.settle_on_running();
    cluster.kill(1);
    assert_eq!(contents(cluster.node(0)), before);
    let query = "SELECT RAW n FROM other WHERE n > 298 ORDER BY n";
    assert_eq!(rows(cluster.node(2), query), json!([299, 300]));
    assert_has(
        &rows(cluster.node(2), &format!("EXPLAIN {query}")).to_string(),
        "by_n",
    );
}

#[test]
fn a_folder_of_the_first_format_can_found_a_cluster() {
    let mut cluster = Cluster::planned(3, &FEW_GROUPS);
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("proto-tests/durability/format-1");
    fs::create_dir(cluster.folder(2)).unwrap();
    for file in fs::read_dir(fixture).unwrap().flatten() {
        fs::copy(file.path(), cluster.folder(2).join(file.file_name())).unwrap();
    }
    cluster.found();
    let mut telnet = cluster.telnet(0);
    assert_eq!(telnet.list("keys").len(), 6);
    assert_eq!(
        telnet.list("get flagged"),
        ["VALUE flagged 4294967295 2", "bc"]
    );
    assert_eq!(telnet.ask("mg chosen-cas c"), "HD c12345");
    assert_eq!(telnet.ask("mg stale"), "HD X W");
    assert_eq!(telnet.ask("incr RouterError::2015062216::counter 1"), "294");
}
