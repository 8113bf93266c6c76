//! SQL++ on a cluster.

mod against_one_node;
mod faults;
mod remote_work;

use serde_json::{Value, json};

use crate::query_service::post;
use crate::support::{Tallyd, eventually};

/// It is sent again after a 503, which says that it has changed nothing.
#[track_caller]
fn ask(server: &Tallyd, request: Value) -> Value {
    let mut answer = (0, Value::Null);
    eventually("the cluster serves the statement", || {
        answer = post(server, request.clone());
        answer.0 != 503
    });
    answer.1
}

#[track_caller]
fn run(server: &Tallyd, statement: &str) -> Value {
    let reply = ask(server, json!({ "statement": statement }));
    assert_eq!(reply["status"], "success", "{statement}: {reply}");
    reply
}

#[track_caller]
fn rows(server: &Tallyd, statement: &str) -> Value {
    run(server, statement)["results"].take()
}

fn mutations(reply: &Value) -> u64 {
    reply["metrics"]["mutationCount"].as_u64().unwrap_or(0)
}

/// Stores `value`, which may use `i`, under `k0` and so on.
#[track_caller]
fn fill(server: &Tallyd, bucket: &str, count: u64, value: &str) {
    let made = format!("'k' || TO_STRING(i) AS k, {value} AS v FROM ARRAY_RANGE(0, {count}) i");
    let statement = format!("UPSERT INTO {bucket} (KEY k, VALUE v) SELECT {made}");
    assert_eq!(mutations(&run(server, &statement)), count);
}

fn metric(server: &Tallyd, name: &str) -> u64 {
    let text = crate::support::Response::get(server, "/metrics", &[]).body;
    let value = text.split(&format!("\ntallyd_{name} ")).nth(1).expect(name);
    value.lines().next().unwrap().parse::<f64>().unwrap() as u64
}
