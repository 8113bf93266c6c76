//! What runs on the leaders, what comes back from them, and how writes travel.

use std::thread;

use serde_json::{Value, json};

use super::{ask, fill, metric, mutations, rows, run};
use crate::query_service::{POST, send};
use crate::support::{Cluster, Tallyd, eventually};

const COUNT: u64 = 3000;
const GROUPS: u64 = 12;

#[test]
fn work_goes_to_the_data_within_its_limits() {
    let cluster = Cluster::founded(&["-m", "128"]);
    let node = cluster.node(0);
    let batches = growth(node, "cluster_batches_total", || {
        fill(
            node,
            "default",
            COUNT,
            "{'n': i, 'g': i % 3, 'pad': REPEAT('x', 100)}",
        );
    });
    assert!(batches <= 4 * GROUPS, "{batches}");
    run(node, "CREATE INDEX n ON default (n)");

    little_comes_back(node);
    explain_shows_the_share(node);
    large_documents_and_results_come_whole(node);
    leaders_stop_with_the_statement(&cluster);
    batched_writes_are_counted_truthfully(&cluster);
}

fn growth(node: &Tallyd, name: &str, work: impl FnOnce()) -> u64 {
    let before = metric(node, name);
    work();
    metric(node, name) - before
}

fn little_comes_back(node: &Tallyd) {
    let cases = [
        ("SELECT RAW n FROM default WHERE n + 1 = 8", json!([7])),
        ("SELECT RAW g FROM default WHERE n = 8", json!([2])),
        (
            "SELECT RAW COUNT(*) FROM default GROUP BY g",
            json!([1000, 1000, 1000]),
        ),
        (
            "SELECT RAW n FROM default ORDER BY -n LIMIT 2",
            json!([2999, 2998]),
        ),
        ("SELECT RAW LENGTH(pad) FROM default LIMIT 1", json!([100])),
        (
            "SELECT RAW r.g FROM [4, 5] x JOIN default r ON r.n = x",
            json!([1, 2]),
        ),
    ];
    for (statement, expected) in cases {
        let bytes = growth(node, "cluster_gathered_bytes_total", || {
            assert_eq!(rows(node, statement), expected, "{statement}");
        });
        // The documents take over 100 bytes each.
        assert!((1..COUNT).contains(&bytes), "{statement}: {bytes}");
    }
}

fn explain_shows_the_share(node: &Tallyd) {
    let statement = "EXPLAIN SELECT g, COUNT(*) FROM default WHERE n < 9 GROUP BY g";
    let plan = &rows(node, statement)[0]["plan"];
    let names = |of: &Value| -> Value {
        let children = of["~children"].as_array().unwrap().iter();
        children.map(|child| child["#operator"].clone()).collect()
    };
    assert_eq!(
        names(plan),
        json!(["OnEachLeader", "MergeGroups", "Project"])
    );
    assert_eq!(
        names(&plan["~children"][0]),
        json!(["IndexScan", "Filter", "PartialGroup"])
    );
}

fn large_documents_and_results_come_whole(node: &Tallyd) {
    let large = |key, len| format!("('{key}', {{'n': -1, 'pad': REPEAT('y', {len})}})");
    let values = [large("cut", 200_000), large("aside", 1_100_000)].join(", ");
    run(node, &format!("INSERT INTO default VALUES {values}"));
    let from = "FROM default WHERE n = -1";
    let pads = rows(node, &format!("SELECT RAW pad {from} ORDER BY META().id"));
    assert!(pads == json!(["y".repeat(1_100_000), "y".repeat(200_000)]));
    let sum = rows(node, &format!("SELECT RAW SUM(LENGTH(pad)) {from}"));
    assert_eq!(sum, json!([1_300_000]));
    assert_eq!(mutations(&run(node, &format!("DELETE {from}"))), 2);
}

fn leaders_stop_with_the_statement(cluster: &Cluster) {
    let node = cluster.node(0);
    let is_working = |node| metric(cluster.node(node), "reserve_used_bytes") >= 256 << 10;
    let endless = |timeout: &str| {
        let statement = "SELECT COUNT(*) FROM default UNNEST $n a UNNEST $n b UNNEST $n c";
        json!({"statement": statement, "$n": Vec::from_iter(0..1000), "timeout": timeout})
    };
    let client = send(node, POST, endless("1h").to_string());
    eventually("another node is charged", || (1..3).any(is_working));
    drop(client);
    eventually("all stop with the client", || !(0..3).any(is_working));
    assert_eq!(ask(node, endless("100ms"))["errors"][0]["code"], 1080);
    eventually("all stop at the time limit", || !(0..3).any(is_working));

    let greedy = "SELECT RAW ARRAY_LENGTH(ARRAY_REPEAT(n, 7000000)) FROM default";
    let reply = ask(node, json!({ "statement": greedy }));
    assert_eq!(reply["errors"][0]["code"], 5500, "{reply}");
}

fn batched_writes_are_counted_truthfully(cluster: &Cluster) {
    let node = cluster.node(0);
    thread::scope(|scope| {
        for node in (0..3).map(|node| cluster.node(node)) {
            let add = "UPDATE default SET g = g + 1 WHERE n < 300";
            scope.spawn(move || assert_eq!(mutations(&run(node, add)), 300));
        }
    });
    let gains = "SELECT DISTINCT RAW g - n % 3 FROM default WHERE n < 300";
    assert_eq!(rows(node, gains), json!([3]));

    let insert = |values: &str| {
        let statement = format!("INSERT INTO default {values} RETURNING RAW META().id");
        ask(node, json!({ "statement": statement }))
    };
    let reply = insert("VALUES ('a', 1), ('k1', 1), ('b', 1), ('a', 2)");
    assert_eq!(reply["errors"][0]["msg"], "Duplicate Key: k1");
    assert_eq!(
        (mutations(&reply), &reply["results"]),
        (2, &json!(["a", "b"]))
    );
    let reply = insert("(KEY k) SELECT k FROM ['c', 7, 'd'] k");
    assert_eq!(reply["errors"][0]["code"], 5010);
    assert_eq!((mutations(&reply), &reply["results"]), (1, &json!(["c"])));

    let some = run(node, "DELETE FROM default WHERE n >= 0 LIMIT 1100");
    assert_eq!(mutations(&some), 1100);
    let left = rows(cluster.node(1), "SELECT RAW COUNT(*) FROM default");
    assert_eq!(left, json!([COUNT - 1100 + 3]));
}
