//! A cluster as its operator meets it: `tallyd cluster`, `check`, the console and the metrics.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Cluster, Response, Tallyd, eventually, tallyd};

const FEW_GROUPS: [&str; 2] = ["--groups", "4"];
const KEYS: usize = 40;

/// Whether it succeeded, and all that it printed.
fn outcome(command: &mut Command) -> (bool, String) {
    let output = command.stdin(Stdio::null()).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.success(), text)
}

#[track_caller]
fn passes(command: &mut Command, expected: &str) -> String {
    let (has_passed, text) = outcome(command);
    assert!(has_passed && text.contains(expected), "{text}");
    text
}

#[track_caller]
fn fails(command: &mut Command, expected: &str) {
    let (has_passed, text) = outcome(command);
    assert!(!has_passed && text.contains(expected), "{text}");
}

fn on(server: &Tallyd, words: &str) -> Command {
    let mut command = tallyd();
    command.args(words.split(' '));
    command.env("TALLYD_SERVER", server.address.to_string());
    command
}

fn json(server: &Tallyd, path: &str) -> Value {
    let response = Response::get(server, path, &[]);
    assert_eq!(response.status, 200, "{}", response.body);
    serde_json::from_str(&response.body).unwrap()
}

fn metric(server: &Tallyd, name: &str) -> u64 {
    let (page, prefix) = (
        Response::get(server, "/metrics", &[]).body,
        format!("tallyd_{name} "),
    );
    let value = page.lines().find_map(|line| line.strip_prefix(&prefix));
    value.expect(name).parse().unwrap()
}

fn fill(cluster: &Cluster) {
    let mut telnet = cluster.telnet(0);
    (0..KEYS).for_each(|n| assert_eq!(telnet.set(&format!("key{n}"), &n.to_string()), "STORED"));
}

#[track_caller]
fn assert_filled(cluster: &Cluster, node: usize) {
    let mut telnet = cluster.telnet(node);
    (0..KEYS).for_each(|n| assert_eq!(telnet.get(&format!("key{n}")), Some(n.to_string())));
}

#[test]
fn a_cluster_is_founded_grown_and_shrunk_from_the_command_line() {
    let mut cluster = Cluster::planned(5, &FEW_GROUPS);
    cluster.start(0);
    cluster.await_log(0, "waiting for an answer");
    fails(&mut on(cluster.node(0), "cluster status"), "waiting for");
    fails(
        &mut on(cluster.node(0), "cluster wait --within 1s"),
        "gave up",
    );
    (1..3).for_each(|node| cluster.start(node));
    passes(
        &mut on(cluster.node(0), "cluster wait --within 2m"),
        "3 nodes are up",
    );
    fill(&cluster);
    let remove = |cluster: &Cluster, through, node| {
        on(
            cluster.node(through),
            &format!("cluster remove {}", cluster.address(node)),
        )
    };
    fails(&mut remove(&cluster, 0, 1), "add a node first");
    fails(&mut remove(&cluster, 0, 4), "no node has that address");

    (3..5).for_each(|node| cluster.start(node));
    passes(
        &mut on(cluster.node(0), "cluster wait --nodes 5 --within 2m"),
        "5 nodes are up",
    );
    let printed = on(cluster.node(0), "cluster status --json")
        .output()
        .unwrap();
    let status: Value = serde_json::from_slice(&printed.stdout).unwrap();
    let nodes = status["nodes"].as_array().unwrap();
    let mut copies = Vec::from_iter(nodes.iter().map(|node| node["copies"].as_u64().unwrap()));
    copies.sort();
    assert_eq!(copies, [2, 2, 2, 3, 3]);

    passes(&mut remove(&cluster, 1, 1), "has left the cluster");
    fails(&mut on(cluster.node(1), "cluster wait"), "has been removed");
    cluster.kill(1);
    cluster.kill(2);
    passes(&mut remove(&cluster, 0, 2), "has left the cluster");
    let table = outcome(&mut on(cluster.node(3), "cluster status")).1;
    for node in 0..5 {
        assert_eq!(
            table.contains(&cluster.address(node)),
            ![1, 2].contains(&node),
            "{table}"
        );
    }
    assert_filled(&cluster, 4);
}

#[test]
#[ignore = "slow"]
fn a_lost_majority_is_explained_everywhere_and_recovered_from_only_with_consent() {
    let mut cluster = Cluster::founded(&FEW_GROUPS);
    fill(&cluster);
    // Only what the survivor has received is sure to outlast the others.
    passes(
        &mut on(cluster.node(0), "cluster wait --within 2m"),
        "balanced",
    );
    fails(
        &mut on(cluster.node(0), "cluster recover --yes"),
        "nothing to recover",
    );
    (1..3).for_each(|node| cluster.kill(node));
    let survivor = cluster.node(0);
    eventually("it notices", || {
        let status = cluster.status(0);
        status.nodes_up() == 1 && status.problem.is_some_and(|it| it.contains("catalog"))
    });

    fails(&mut on(survivor, "cluster status"), "no majority");
    fails(
        &mut on(survivor, "cluster status"),
        &format!("{} is down", cluster.address(1)),
    );
    assert_eq!(cluster.telnet(0).stat("accepting_writes"), 0);
    assert_eq!(metric(survivor, "writable"), 0);
    assert_eq!(metric(survivor, "cluster_nodes{state=\"down\"}"), 2);
    assert!(json(survivor, "/api/status")["refusing"].is_string());
    assert!(
        Response::get(survivor, "/cluster", &[])
            .body
            .contains("Not serving: no majority")
    );
    let refused = Response::get(survivor, "/query?bucket=default", &[]);
    assert!(refused.status == 503 && refused.body.contains("href=\"/cluster\""));

    fails(&mut on(survivor, "cluster recover"), "give --yes");
    assert!(cluster.status(0).problem.is_some());
    passes(
        &mut on(survivor, "cluster recover --yes"),
        "4 of 4 groups (1, 2, 3, 4) go on from one copy",
    );
    (3..5).for_each(|node| cluster.start(node));
    passes(
        &mut on(cluster.node(0), "cluster wait --within 2m"),
        "3 nodes are up",
    );
    assert_filled(&cluster, 3);
}

#[test]
fn the_console_and_the_figures_cover_the_cluster() {
    let cluster = Cluster::founded(&FEW_GROUPS);
    let (server, mut telnet) = (cluster.node(0), cluster.telnet(0));
    telnet.set("Boot::2015062216::counter", "3000");
    for number in [0, 1, 2999, 3000] {
        telnet.set(&format!("Boot::2015062216::{number}"), "{}");
    }
    assert_eq!(json(server, "/api/counts")["total"], 3001);
    let events = json(server, "/api/events?type=Boot&hour=2015062216&limit=3");
    let entries = events["entries"].as_array().unwrap().iter();
    let lowest = entries.map(|it| it["number"].as_u64().or(it["first"].as_u64()).unwrap());
    assert_eq!(Vec::from_iter(lowest), [3000, 2999, 2, 1]);
    assert_eq!(json(server, "/api/keys")["items"][4]["value"]["size"], 4);

    assert_eq!(
        json(server, "/api/cluster")["groups"]
            .as_array()
            .unwrap()
            .len(),
        5
    );
    let status = json(server, "/api/status");
    assert_eq!([&status["mode"], &status["fsync"]], ["cluster", "always"]);
    let disk = |name: &str| status["disk"][name].as_u64().unwrap();
    assert!(disk("journal_bytes") > 0);
    assert_eq!(
        disk("used_bytes"),
        disk("journal_bytes") + disk("log_bytes") + disk("cold_bytes")
    );
    assert_eq!(
        [telnet.stat("cluster_nodes"), telnet.stat("cluster_copies")],
        [3, 4]
    );
    let routed = |route| {
        metric(
            server,
            &format!("cluster_commands_total{{route=\"{route}\"}}"),
        )
    };
    assert!(routed("local") + routed("forwarded") >= 5);
    passes(
        &mut on(server, "compact"),
        &format!("only the copies on {}", cluster.address(0)),
    );
}

#[test]
fn restore_sees_the_items_that_other_nodes_hold() {
    let mut cluster = Cluster::founded(&["--groups", "1"]);
    cluster.start(3);
    eventually("it joins", || cluster.status(3).is_settled);
    fill(&cluster);
    let holds_nothing = |&node: &usize| cluster.telnet(node).stat("cluster_copies") == 0;
    let server = cluster.node(cluster.running().find(holds_nothing).unwrap());
    let scratch = TempDir::new().unwrap();
    let dump = scratch.path().join("dump");
    fs::write(&dump, on(server, "dump").output().unwrap().stdout).unwrap();
    fails(on(server, "restore").arg(&dump), "already");
}

fn damage(file: &Path, offset: u64) {
    let file = fs::OpenOptions::new().write(true).open(file).unwrap();
    file.write_all_at(b"damaged!", offset).unwrap();
}

#[test]
#[ignore = "slow"]
fn a_repaired_folder_starts_as_a_new_node_whichever_file_was_damaged() {
    let mut cluster = Cluster::founded(&FEW_GROUPS);
    fill(&cluster);
    let folder = cluster.folder(2);
    let check = |flags: &[&str]| {
        let mut command = tallyd();
        command.arg("check").arg(&folder).args(flags);
        command
    };
    for kind in ["raft-0", "segment-"] {
        let old_id = cluster.status(2).this_id;
        cluster.kill(2);
        passes(&mut check(&[]), "Entries in its journal");
        let names = fs::read_dir(&folder).unwrap();
        let names = names.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let file = names.filter(|name| name.starts_with(kind)).min().unwrap();
        damage(&folder.join(&file), 16);
        fails(&mut check(&[]), &file);
        passes(&mut check(&["--repair"]), "starts as a new node");
        passes(&mut check(&[]), "starts as a new node");
        cluster.start(2);
        assert_ne!(cluster.status(2).this_id, old_id);
        cluster.settle();
        assert_filled(&cluster, 2);
    }
    let old_id = cluster.status(2).this_id;
    cluster.kill(2);
    for entry in fs::read_dir(&folder).unwrap().map(Result::unwrap) {
        if entry.file_name().to_string_lossy().starts_with("raft-") {
            fs::remove_file(entry.path()).unwrap();
        }
    }
    cluster.start(2);
    assert_ne!(cluster.status(2).this_id, old_id, "it has lost its votes");
    cluster.kill(2);
    damage(&folder.join("cluster"), 20);
    damage(&folder.join("cluster.spare"), 20);
    fails(&mut check(&["--repair"]), "empty this folder");
}

#[test]
fn what_is_no_cluster_says_so() {
    let single = Tallyd::start(&[]);
    for words in [
        "cluster status",
        "cluster wait",
        "cluster remove a:1",
        "cluster recover",
    ] {
        fails(&mut on(&single, words), "not a node of a cluster");
    }
    assert_eq!(Response::get(&single, "/api/cluster", &[]).status, 404);
    assert!(
        !Response::get(&single, "/keys", &[])
            .body
            .contains("/cluster")
    );
    for flags in [["--cluster-port", "7000"], ["--peers", "a:7000"]] {
        fails(tallyd().arg("memcached").args(flags), "as memcached");
    }
}

#[test]
fn a_busy_cluster_port_is_not_blamed_on_the_folder() {
    let cluster = Cluster::planned(3, &[]);
    let _taken = TcpListener::bind(cluster.address(0)).unwrap();
    fails(
        &mut cluster.command(0),
        "tallyd: cannot open the cluster port",
    );
}

#[test]
fn a_secret_is_private_and_made_once() {
    let scratch = TempDir::new().unwrap();
    let make = |name, expected| {
        let file = scratch.path().join(name);
        passes(tallyd().args(["cluster", "secret"]).arg(&file), expected);
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o077, 0);
        fs::read_to_string(file).unwrap()
    };
    let secret = make("one", "wrote");
    assert_eq!(secret.trim().len(), 64);
    assert_eq!(make("one", "exists"), secret);
    assert_ne!(make("two", "wrote"), secret);
}
