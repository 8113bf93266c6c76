//! A statement is whole or fails, and its error says what it may have done.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use nix::sys::signal::Signal;
use serde_json::json;

use super::{fill, mutations, rows, run};
use crate::query_service::post;
use crate::support::{Cluster, Tallyd};

const COUNT: u64 = 1200;

/// Sets its flag even if the test fails.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Returns how many statements were answered.
fn read_until(node: &Tallyd, has_ended: &AtomicBool) -> usize {
    let statements = [
        "SELECT RAW SUM(n) FROM default",
        "SELECT RAW SUM(n) FROM default WHERE n >= 0",
        "SELECT RAW SUM(d.n) FROM (SELECT n, pad FROM default) d",
    ];
    let is_answered = |statement: &&&str| {
        let (status, reply) = post(node, json!({ "statement": statement }));
        match status {
            503 => assert_eq!(reply["results"], json!([]), "{reply}"),
            _ => assert_eq!(
                reply["results"],
                json!([COUNT * (COUNT - 1) / 2]),
                "{reply}"
            ),
        }
        status != 503
    };
    let asked = statements.iter().cycle();
    let asked = asked.take_while(|_| !has_ended.load(Relaxed));
    asked.filter(is_answered).count()
}

#[test]
fn a_query_is_whole_or_fails_while_a_node_dies_and_copies_move() {
    let mut cluster = Cluster::founded(&["--groups", "4"]);
    fill(
        cluster.node(0),
        "default",
        COUNT,
        "{'n': i, 'pad': REPEAT('x', 200)}",
    );
    run(cluster.node(0), "CREATE INDEX n ON default (n)");
    let (asked, has_ended) = (cluster.take(0), AtomicBool::new(false));
    thread::scope(|scope| {
        let reader = scope.spawn(|| read_until(&asked, &has_ended));
        let ending = Ending(&has_ended);
        rows(&asked, "SELECT RAW COUNT(*) FROM default");
        cluster.kill(1);
        rows(&asked, "SELECT RAW COUNT(*) FROM default");
        cluster.start(1);
        cluster.start(3);
        cluster.settle();
        drop(ending);
        assert!(reader.join().unwrap() > 0);
    });
    let found = rows(
        cluster.node(3),
        "SELECT RAW COUNT(*) FROM default WHERE n >= 0",
    );
    assert_eq!(found, json!([COUNT]));
}

#[test]
fn without_a_majority_an_error_says_whether_anything_may_have_changed() {
    let cluster = Cluster::founded(&["--groups", "3"]);
    let node = cluster.node(0);
    fill(node, "default", 30, "i");
    (1..3).for_each(|other| cluster.signal(other, Signal::SIGSTOP));
    let insert = "INSERT INTO default (KEY TO_STRING(i)) SELECT i FROM ARRAY_RANGE(0, 30) i";
    let failure = |statement: &str| {
        let (status, reply) = post(node, json!({ "statement": statement }));
        assert_eq!(mutations(&reply), 0);
        let error = &reply["errors"][0];
        let cause = error["msg"].as_str().unwrap().split(':').next().unwrap();
        json!([status, error["code"], cause])
    };
    // It is sent unless this test was held up until the node's lease had ended.
    let (unsent, first) = (json!([503, 5000, "no majority"]), failure(insert));
    let unknown = json!([200, 12009, "the outcome is unknown"]);
    assert!(first == unknown || first == unsent, "{first}");
    assert_eq!(failure("DELETE FROM default"), unsent);
}
