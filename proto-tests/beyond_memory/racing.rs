//! Writers, readers, listings, queries and index builds race with the checkpoints of a node that has
//! little memory.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use tallyd::engine::Config;
use tallyd::node::{Node, NodeConfig};
use tallyd::query::{QueryRequest, Value};
use tempfile::TempDir;

use super::waiting::client;
use crate::queries::database;
use crate::support::storage_in;

const WRITERS: usize = 3;
const EVENTS_EACH: usize = 250;
/// Every writer adds to these in turn, so each goes cold between its uses.
const TALLIES: usize = 50;

fn event(number: usize) -> (String, String) {
    let value = format!(r#"{{"n":{number},"padding":"{}"}}"#, "x".repeat(500));
    (format!("E::2025010100::{number}"), value)
}

fn rows(node: &Node, statement: &str) -> Vec<Value> {
    let (rows, outcome) = database::run(&node.service().engine, &QueryRequest::new(statement));
    assert_eq!(outcome.result, Ok(()), "{statement}");
    rows
}

fn write(node: &Node, written: &AtomicUsize) {
    let mut client = client(node);
    for round in 0..EVENTS_EACH {
        let number = client.ask("incr E::2025010100::counter 1").parse().unwrap();
        let (key, value) = event(number);
        let add = format!("add {key} 0 0 {}\r\n{value}", value.len());
        assert_eq!(client.ask(&add), "STORED");
        written.fetch_add(1, SeqCst);
        assert_eq!(
            client.ask(&format!("ma tally{} N0 J1", round % TALLIES)),
            "HD"
        );
        assert_eq!(client.set(&format!("brief{number}"), "{}"), "STORED");
        assert_eq!(client.get(&key), Some(value));
        assert_eq!(client.ask(&format!("delete brief{number}")), "DELETED");
        assert_eq!(client.get(&format!("brief{number}")), None);
    }
}

#[test]
fn nothing_is_lost_or_seen_twice() {
    let folder = TempDir::new().unwrap();
    let engine = Config {
        memory_limit: 96 << 10,
        ..Config::store()
    };
    let mut config = NodeConfig::new(engine.clone());
    (config.storage, config.settings.threads) = (Some(storage_in(folder.path(), &engine)), 3);
    let (node, written) = (&Node::start(config).unwrap(), &AtomicUsize::new(0));
    assert_eq!(client(node).set("E::2025010100::counter", "0"), "STORED");

    // Each lists the events in its own way, and must give once all that were there before it began.
    let keys = |statement| Vec::from_iter(rows(node, statement).iter().map(Value::to_string));
    let listers: [&(dyn Fn() -> Vec<String> + Sync); 3] = [
        &|| {
            let mut lines = client(node).list("keys E:: 1000");
            lines.retain(|line| !line.contains("counter"));
            lines
        },
        &|| keys("SELECT RAW META().id FROM default WHERE padding IS VALUED"),
        &|| {
            rows(node, "DROP INDEX by_n IF EXISTS ON default");
            rows(node, "CREATE INDEX by_n ON default (n)");
            keys("SELECT RAW META().id FROM default WHERE n > 0")
        },
    ];
    let check = |list: &dyn Fn() -> Vec<String>| {
        let (before, mut keys) = (written.load(SeqCst), list());
        keys.sort();
        assert!(keys.windows(2).all(|pair| pair[0] != pair[1]));
        assert!((before..=written.load(SeqCst) + WRITERS).contains(&keys.len()));
    };
    thread::scope(|scope| {
        let writers = [(); WRITERS].map(|()| scope.spawn(|| write(node, written)));
        while !writers.iter().all(|writer| writer.is_finished()) {
            thread::scope(|scope| listers.iter().for_each(|l| _ = scope.spawn(|| check(l))));
        }
    });

    let (total, mut client) = (WRITERS * EVENTS_EACH, client(node));
    for (key, value) in (1..=total).map(event) {
        assert_eq!(client.get(&key), Some(value));
    }
    for tally in 0..TALLIES {
        assert_eq!(
            client.get(&format!("tally{tally}")),
            Some((total / TALLIES).to_string())
        );
    }
    let items = total + TALLIES + 1;
    assert_eq!(client.stat("curr_items"), items as u64);
    assert_eq!(
        keys("SELECT RAW entries FROM system:indexes"),
        [items.to_string()]
    );
    listers.iter().for_each(|list| check(list));
    assert!(client.stat("paged_out") > 0);
}
