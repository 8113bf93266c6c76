//! Nodes as values, inside the test's own process.

use std::io::BufReader;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use tallyd::engine::{Config, ManualClock, Storage};
use tallyd::node::{HttpConfig, Node, NodeConfig};
use tallyd::protocol::users::ConfiguredUsers;
use tallyd::storage::log::{Folder, Fsync};
use tempfile::tempdir;

use crate::support::{Response, Telnet, connect, eventually};

const START: u32 = 1_735_689_600;
const MIB: usize = 1 << 20;

fn start(folder: &Path, clock: &Arc<ManualClock>, memory_limit: usize) -> Node {
    let engine = Config {
        memory_limit,
        ..Config::store()
    };
    let config = NodeConfig {
        clock: clock.clone(),
        storage: Some(
            Storage::in_folder(Folder::create(folder).unwrap(), &engine, Fsync::EverySecond)
                .unwrap(),
        ),
        http: HttpConfig {
            addresses: vec![(Ipv4Addr::LOCALHOST, 0).into()],
            ..HttpConfig::default()
        },
        ..NodeConfig::new(engine)
    };
    Node::start(config).unwrap()
}

fn client(node: &Node) -> Telnet {
    Telnet(BufReader::new(connect(node.addresses()[0])))
}

fn health(node: &Node) -> u16 {
    Response::get_over(connect(node.http_addresses()[0]), "/health", &[]).status
}

#[test]
fn two_nodes_in_one_process_are_independent() {
    let folders = [tempdir().unwrap(), tempdir().unwrap()];
    let clocks = [START, START + 1000].map(|time| Arc::new(ManualClock::new(time)));
    let small = start(folders[0].path(), &clocks[0], 4 * MIB);
    let large = start(folders[1].path(), &clocks[1], 64 * MIB);
    let (mut to_small, mut to_large) = (client(&small), client(&large));

    for (client, name) in [(&mut to_small, "small"), (&mut to_large, "large")] {
        assert_eq!(client.set("name", name), "STORED");
        assert_eq!(client.ask("set brief 0 10 1\r\nx"), "STORED");
    }
    clocks[0].advance(11);
    assert_eq!(to_small.get("brief"), None);
    assert_eq!(to_large.get("brief").unwrap(), "x");
    assert_eq!(to_large.stat("time"), u64::from(START + 1000));

    let value = "x".repeat(400_000);
    assert!((0..20).all(|n| to_small.set(&format!("k{n}"), &value) == "STORED"));
    assert!(to_small.stat("paged_out") > 0 && to_large.stat("paged_out") == 0);
    assert_eq!((health(&small), health(&large)), (200, 200));
    assert_eq!(to_large.stat("cmd_set"), 2);
    assert_eq!(to_large.set("k0", &value), "STORED");

    small.stop().unwrap();
    assert_eq!(to_small.rest(), "");
    assert_eq!(to_large.get("name").unwrap(), "large");
    let restarted = start(folders[0].path(), &clocks[0], 64 * MIB);
    assert_eq!(client(&restarted).get("name").unwrap(), "small");
}

#[test]
fn a_node_with_users_cannot_be_left_with_none() {
    let mut config = NodeConfig::new(Config::store());
    config.users.add("ann", "one").unwrap();
    let node = Node::start(config).unwrap();
    assert!(node.replace_users(ConfiguredUsers::default()).is_err());
    assert_eq!(client(&node).ask("get k"), "CLIENT_ERROR unauthenticated");
}

#[test]
fn the_largest_values_get_through_while_the_reserve_is_used_up() {
    let node = Node::start(NodeConfig::new(Config::store())).unwrap();
    let reserve = node.service().engine.reserve();
    let _statements = reserve.take(reserve.limit()).unwrap();
    thread::scope(|scope| {
        for key in ["a", "b", "c"] {
            let mut client = client(&node);
            scope.spawn(move || {
                let value = key.repeat(20 * MIB);
                assert_eq!(client.set(key, &value), "STORED");
                assert!(client.get(key) == Some(value));
            });
        }
    });
}

#[test]
fn an_unfinished_request_is_charged_until_its_client_leaves() {
    let node = Node::start(NodeConfig::new(Config::store())).unwrap();
    let (reserve, mut client) = (node.service().engine.reserve(), client(&node));
    client.send(format!("set k 0 0 {}\r\n{}", 4 * MIB, "x".repeat(3 * MIB)));
    eventually("it is charged", || reserve.taken() >= 3 * MIB);
    drop(client);
    eventually("it is given back", || reserve.taken() == 0);
}
