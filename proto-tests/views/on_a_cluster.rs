//! Views through a founding, a failover, a copy's transfer and a restore.

use serde_json::json;

use super::{create_views, event, rows, totals};
use crate::cluster::common::FEW_GROUPS;
use crate::events::run;
use crate::support::Cluster;

#[test]
#[ignore = "slow"]
fn views_and_their_kept_rows_outlive_every_node_that_first_had_them() {
    let mut cluster = Cluster::planned(3, &FEW_GROUPS);
    let ingest = |server: &_, days| {
        let events = String::from_iter((1..=50).map(|ms| event("a", ms, days)));
        run(server, "ingest --time-field t", events).expect(0, &[]);
    };
    let of =
        |live: u32, all: u32| [live, all].map(|times| json!([["a", 50 * times, 1275 * times, 50]]));
    let alone = cluster.start_alone(0);
    create_views(&alone);
    [40, 20, 1]
        .into_iter()
        .for_each(|days| ingest(&alone, days));
    run(&alone, "bucket set default --retention 30d", "").expect(0, &[]);
    drop(alone);
    cluster.found();
    assert_eq!(totals(cluster.node(1)), of(2, 3));

    run(cluster.node(2), "bucket set default --retention 10d", "").expect(0, &[]);
    ingest(cluster.node(1), 0);
    assert_eq!(totals(cluster.node(2)), of(2, 4));
    let dump = run(cluster.node(1), "dump", "").out;
    cluster.destroy(0);
    assert_eq!(totals(cluster.node(1)), of(2, 4));
    cluster.start(0);
    cluster.settle_on_running();
    cluster.kill(1);
    assert_eq!(totals(cluster.node(0)), of(2, 4));

    rows(cluster.node(0), "DROP MATERIALIZED VIEW live");
    rows(cluster.node(2), "DROP MATERIALIZED VIEW `all`");
    run(cluster.node(0), "restore --bucket other", dump).expect(0, &["views: 2 created"]);
    assert_eq!(totals(cluster.node(2)), of(2, 4));
}
