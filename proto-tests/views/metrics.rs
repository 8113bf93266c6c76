//! What `/metrics` says of views.

use super::{create_views, event, rows, totals};
use crate::events::run;
use crate::http::metric;
use crate::support::{Response, Tallyd};

#[test]
fn the_metrics_show_each_view_and_the_reads_that_had_to_scan() {
    let server = Tallyd::start(&["--cache", "--http-address", "127.0.0.1:0"]);
    let reads = || ["view_reads_total", "view_scans_total"].map(|name| metric(&server, name));
    let memory = || metric(&server, r#"view_memory_bytes{view="live"}"#);
    create_views(&server);
    assert_eq!(metric(&server, r#"view_ready{view="live"}"#), 1.0);
    assert_eq!(memory(), 0.0);

    run(&server, "ingest", event("a", 1, 0)).expect(0, &[]);
    assert!(memory() > 0.0);
    totals(&server);
    assert_eq!(reads(), [2.0, 0.0]);

    let too_long_for_a_group = "h".repeat(9000);
    run(&server, "ingest", event(&too_long_for_a_group, 1, 0)).expect(0, &[]);
    totals(&server);
    assert_eq!(reads(), [2.0, 2.0]);

    rows(&server, "DROP MATERIALIZED VIEW live");
    let page = Response::get(&server, "/metrics", &[]).body;
    assert!(!page.contains(r#"view="live""#) && page.contains(r#"view="all""#));
}
