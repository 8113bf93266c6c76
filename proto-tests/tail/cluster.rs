//! A follower on one node of a cluster, while others come and go.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use super::{Follower, key};
use crate::support::{Cluster, Response, Telnet};

/// Writes events of one type for as long as `meanwhile` runs, and returns their keys.
fn write_during(
    mut telnet: Telnet,
    event_type: &str,
    meanwhile: impl FnOnce(),
) -> BTreeSet<String> {
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let numbers = (0..).take_while(|&number| number < 50 || !is_over.load(Relaxed));
            let keys = numbers.map(|number| key(event_type, number));
            BTreeSet::from_iter(keys.inspect(|key| {
                assert_eq!(telnet.set(key, "{}"), "STORED");
                thread::sleep(Duration::from_millis(10));
            }))
        });
        meanwhile();
        is_over.store(true, Relaxed);
        writer.join().unwrap()
    })
}

/// Reads until it has all of `wanted`, of which none may come twice. Returns the number of notices.
fn read(
    follower: &mut Follower,
    mut wanted: BTreeSet<String>,
    optional: &mut BTreeSet<String>,
) -> usize {
    let mut notices = 0;
    while !wanted.is_empty() {
        let line = follower.next();
        match line["key"].as_str() {
            Some(key) => assert!(
                wanted.remove(key) || optional.remove(key),
                "{key} came again"
            ),
            None => {
                assert!(
                    line["message"].to_string().contains("may have missed"),
                    "{line}"
                );
                notices += 1;
            }
        }
    }
    notices
}

#[test]
#[ignore = "slow"]
fn each_event_is_seen_and_counted_once_through_moves_and_a_failure_is_told() {
    let mut cluster = Cluster::founded(&["--groups", "4"]);
    let mut follower = Follower::of(cluster.node(0), &[]);

    let written = write_during(cluster.telnet(1), "moved", || {
        cluster.start(3);
        cluster.settle_on_running();
    });
    let counted = cluster.running().flat_map(|node| {
        let page = Response::get(cluster.node(node), "/metrics", &[]).body;
        let series = r#"tallyd_events_total{bucket="default",type="moved"} "#;
        page.lines()
            .find_map(|line| line.strip_prefix(series)?.parse::<usize>().ok())
    });
    assert_eq!(counted.sum::<usize>(), written.len());
    assert_eq!(read(&mut follower, written, &mut BTreeSet::new()), 0);

    let victim = (1..=4)
        .map(|group| cluster.leader_of(group))
        .find(|&node| node != 0)
        .unwrap();
    let mut unsure = write_during(cluster.telnet(0), "failed", || cluster.kill(victim));
    // These reach every group, and each tells of any break before it goes on.
    let later = write_during(cluster.telnet(0), "later", || {});
    let notices = read(&mut follower, later, &mut unsure);
    assert!(
        unsure.is_empty() || notices > 0,
        "{unsure:?} went missing in silence"
    );
}
