//! Who waits while the cold files are slow, shown with files that stop until they are let go.

use std::io::BufReader;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use parking_lot::{Condvar, Mutex};
use tallyd::engine::{Config, Storage};
use tallyd::node::{Node, NodeConfig};
use tempfile::TempDir;

use crate::cold::fake_trees::{FakeTrees, Operation, TreesState};
use crate::support::{Telnet, connect, eventually, page_out, storage_in};

const MEMORY: usize = 256 << 10;

#[derive(Default)]
struct Gate {
    closed_to: Mutex<Option<Operation>>,
    opened: Condvar,
    stopped: Mutex<usize>,
}

impl Gate {
    fn pass(&self, operation: Operation) {
        let mut closed_to = self.closed_to.lock();
        *self.stopped.lock() += usize::from(*closed_to == Some(operation));
        (self.opened).wait_while(&mut closed_to, |closed_to| *closed_to == Some(operation));
    }

    fn close_to(&self, operation: Operation) -> Closed<'_> {
        *self.closed_to.lock() = Some(operation);
        Closed(self)
    }

    fn wait_until_it_stops(&self, count: usize) {
        eventually("the disk is reached", || *self.stopped.lock() >= count);
    }
}

/// Opens the gate when dropped, so that a test that fails can stop its node.
struct Closed<'a>(&'a Gate);

impl Drop for Closed<'_> {
    fn drop(&mut self) {
        *self.0.closed_to.lock() = None;
        self.0.opened.notify_all();
    }
}

/// It has one worker.
fn start(folder: &TempDir) -> (Node, Arc<Gate>) {
    let engine = Config {
        memory_limit: MEMORY,
        ..Config::store()
    };
    let gate = Arc::new(Gate::default());
    let hook = Arc::clone(&gate);
    let hook = Arc::new(move |operation| {
        hook.pass(operation);
        Ok(())
    });
    let storage = Storage {
        trees: Arc::new(FakeTrees::new(TreesState::default(), hook)),
        ..storage_in(folder.path(), &engine)
    };
    let mut config = NodeConfig::new(engine);
    (config.storage, config.settings.threads) = (Some(storage), 1);
    (Node::start(config).unwrap(), gate)
}

pub fn client(node: &Node) -> Telnet {
    Telnet(BufReader::new(connect(node.addresses()[0])))
}

#[test]
fn a_client_that_waits_for_the_disk_delays_no_other() {
    let folder = TempDir::new().unwrap();
    let (node, gate) = start(&folder);
    let (mut reader, mut lister, mut other) = (client(&node), client(&node), client(&node));
    let too_large_to_stay = "x".repeat(2 * MEMORY);
    assert_eq!(other.set("cold", &too_large_to_stay), "STORED");
    page_out(&node.service().engine);
    assert_eq!(other.set("hot", "1"), "STORED");

    let closed = gate.close_to(Operation::Read);
    reader.send("get cold\r\nget hot\r\n");
    lister.send("keys c\r\n");
    gate.wait_until_it_stops(2);
    assert_eq!(other.ask("incr hot 1"), "2");
    assert_eq!(client(&node).get("hot").unwrap(), "2");
    drop(closed);

    let replies = [(); 6].map(|()| reader.line());
    assert!(replies[1] == too_large_to_stay);
    assert_eq!(replies[2..], ["END", "VALUE hot 0 1", "2", "END"]);
    assert!(lister.line().contains("cold"));
}

#[test]
fn writers_that_outrun_a_checkpoint_wait_and_are_not_refused() {
    const WRITES: usize = 100;
    let folder = TempDir::new().unwrap();
    let (node, gate) = start(&folder);
    let (engine, value) = (&node.service().engine, "x".repeat(MEMORY / 25));
    let (mut writer, mut reader) = (client(&node), client(&node));
    thread::scope(|scope| {
        let closed = gate.close_to(Operation::Commit);
        let writes = scope.spawn(|| {
            (0..WRITES).for_each(|n| assert_eq!(writer.set(&format!("k{n}"), &value), "STORED"))
        });
        gate.wait_until_it_stops(1);
        eventually("a write waits", || {
            engine.cold_status().unwrap().write_waits > 0
        });
        assert!(reader.get("k0").unwrap() == value);
        assert!(!writes.is_finished() && engine.usage().memory() <= MEMORY);
        drop(closed);
    });
    assert!((0..WRITES).all(|n| reader.get(&format!("k{n}")).unwrap() == value));
}

#[test]
fn a_value_larger_than_memory_is_stored_while_another_client_keeps_writing() {
    let folder = TempDir::new().unwrap();
    let (node, _) = start(&folder);
    let (mut busy, mut large, is_stored) = (client(&node), client(&node), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            let writes = (0..1_000_000).take_while(|_| !is_stored.load(Relaxed));
            writes.for_each(|n| assert_eq!(busy.set("busy", &n.to_string()), "STORED"));
            assert!(is_stored.load(Relaxed));
        });
        assert_eq!(large.set("large", &"x".repeat(2 * MEMORY)), "STORED");
        is_stored.store(true, Relaxed);
    });
}
