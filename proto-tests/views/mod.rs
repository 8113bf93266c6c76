//! Materialized views. The script `queries/scripts/views` has the language.

mod dumps;
mod full_disk;
mod metrics;
mod model;
mod on_a_cluster;

use serde_json::{Value, json};

use crate::query_service::post;
use crate::support::{Tallyd, eventually};

const QUERY: &str = "SELECT host, COUNT(*) n, SUM(ms) total, MAX(ms) worst FROM default WHERE ms >= 0 GROUP BY host";

fn rows(server: &Tallyd, statement: &str) -> Value {
    let mut answer = (0, Value::Null);
    eventually("the statement is served", || {
        answer = post(server, json!({ "statement": statement }));
        answer.0 != 503
    });
    assert_eq!(answer.1["status"], "success", "{statement}: {}", answer.1);
    answer.1["results"].take()
}

/// `live` equals its query, and `all` also has what has lapsed.
fn create_views(server: &Tallyd) {
    rows(server, &format!("CREATE MATERIALIZED VIEW live AS {QUERY}"));
    rows(
        server,
        &format!("CREATE MATERIALIZED VIEW `all` AS {QUERY} WITH {{'keep_expired': true}}"),
    );
}

/// Of both views: each host's count, sum and greatest.
fn totals(server: &Tallyd) -> [Value; 2] {
    ["live", "all"].map(|view| {
        rows(
            server,
            &format!("SELECT RAW [host, n, total, worst] FROM `{view}` ORDER BY host"),
        )
    })
}

/// An event of `days` ago.
fn event(host: &str, ms: u32, days: i64) -> String {
    let time = jiff::Timestamp::now().as_second() - days * 86_400;
    json!({"type": "E", "t": time, "host": host, "ms": ms}).to_string() + "\n"
}
