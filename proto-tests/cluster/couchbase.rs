//! What Couchbase's clients ask of a cluster: its map, replica reads and observations.

use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::Buf;
use serde_json::{Value, json};

use crate::support::{Cluster, Packet, Tallyd, eventually};

const NOT_FOUND: u16 = 0x01;
const INVALID: u16 = 0x04;
const NOT_SUPPORTED: u16 = 0x83;
const TOKENS: [u8; 2] = [0, 0x04];
const DUPLEX_AND_PUSH: [u8; 4] = [0, 0x0c, 0, 0x0d];
/// The partition of the key `hello`.
const HELLO: u16 = 528;

struct Client(TcpStream);

impl Client {
    fn to(server: &Tallyd) -> Client {
        Client(server.connect())
    }

    fn ask(&mut self, request: Packet) -> Packet {
        self.0.write_all(&request.encode()).unwrap();
        Packet::read_reply(&mut self.0).unwrap()
    }

    /// Returns the features that are agreed.
    fn hello(&mut self, features: &[u8]) -> Vec<u8> {
        self.ask(Packet::request("hello", "").value(features)).value
    }

    fn select_default(&mut self) {
        eventually("the bucket is selected", || {
            self.ask(Packet::request("select", "default")).status == 0
        });
    }

    fn map(&mut self) -> Value {
        serde_json::from_slice(&self.ask(Packet::request("0xb5", "")).value).unwrap()
    }

    /// The bucket and the map of the next packet, which must be a notice of a new map.
    fn pushed(&mut self) -> (String, Value) {
        let mut magic = [0];
        self.0.read_exact(&mut magic).unwrap();
        assert_eq!(magic, [0x82]);
        let packet = Packet::read_reply(&mut Read::chain(&[0x81][..], &mut self.0)).unwrap();
        let map: Value = serde_json::from_slice(&packet.value).unwrap();
        let mut extras = &packet.extras[..];
        assert_eq!(packet.opcode, 0x01);
        assert_eq!(map["revEpoch"], extras.get_i64());
        assert_eq!(map["rev"], extras.get_i64());
        (String::from_utf8(packet.key).unwrap(), map)
    }

    /// Returns its mutation token.
    fn set(&mut self, key: &str, value: &str, ttl: u32) -> (u64, u64) {
        let reply = self.ask(set(key, value, ttl));
        assert_eq!(reply.status, 0);
        let mut token = &reply.extras[..];
        (token.get_u64(), token.get_u64())
    }

    fn get_replica(&mut self, key: &str) -> Packet {
        self.ask(Packet::request("0x83", key))
    }

    fn observe(&mut self, partition: u16, uuid: u64) -> Packet {
        let request = Packet::request("0x91", "").value(uuid.to_be_bytes());
        self.ask(Packet {
            status: partition,
            ..request
        })
    }

    /// Waits until the node says that it has applied and synced a write to `hello`.
    fn await_synced(&mut self, (uuid, seqno): (u64, u64)) {
        eventually("the node has synced the write", || {
            let reply = self.observe(HELLO, uuid);
            let mut value = &reply.value[..];
            assert_eq!((reply.status, value.len()), (0, 27));
            let about = (value.get_u8(), value.get_u16(), value.get_u64());
            assert_eq!(about, (0, HELLO, uuid));
            let (persisted, current) = (value.get_u64(), value.get_u64());
            assert!(persisted <= current);
            persisted >= seqno
        });
    }
}

fn set(key: &str, value: &str, ttl: u32) -> Packet {
    Packet::request("set", key).extra(7).extra(ttl).value(value)
}

fn replica_lookup(key: &str) -> Packet {
    Packet {
        extras: vec![0x20],
        ..Packet::request("0xd0", key).value(*b"\xc5\0\0\x01n")
    }
}

fn ports_in(map: &Value) -> Vec<u16> {
    let nodes = map["nodesExt"].as_array().unwrap().iter();
    Vec::from_iter(nodes.map(|node| node["services"]["kv"].as_u64().unwrap() as u16))
}

/// For each partition, the data ports of its active node and of its replicas.
fn rows_in(map: &Value) -> Vec<[Option<u16>; 3]> {
    let rows = map["vBucketServerMap"]["vBucketMap"].clone();
    let (rows, ports): (Vec<[i32; 3]>, _) = (serde_json::from_value(rows).unwrap(), ports_in(map));
    let port = |index| (index != -1).then(|| ports[index as usize]);
    rows.into_iter().map(|row| row.map(port)).collect()
}

fn port_of(cluster: &Cluster, node: usize) -> u16 {
    cluster.node(node).address.port()
}

#[test]
fn every_node_gives_the_same_map_with_each_partition_on_its_leader() {
    let cluster = Cluster::founded(&["--groups", "4"]);
    let map_from = |node| {
        let mut client = Client::to(cluster.node(node));
        client.select_default();
        let mut map = client.map();
        let mut marked = Vec::new();
        for entry in map["nodesExt"].as_array_mut().unwrap() {
            if entry.as_object_mut().unwrap().remove("thisNode") == Some(true.into()) {
                marked.push(entry["services"]["kv"].clone());
            }
        }
        assert_eq!(marked, [port_of(&cluster, node)]);
        map
    };
    eventually("the maps name the leaders", || {
        let maps = [0, 1, 2].map(map_from);
        if (maps.iter()).any(|map| map["rev"] == 0 || map["rev"] != maps[0]["rev"]) {
            return false;
        }
        assert!(maps.iter().all(|map| *map == maps[0]));
        assert_eq!(maps[0]["vBucketServerMap"]["numReplicas"], 2);
        let (rows, groups) = (rows_in(&maps[0]), cluster.status(0).groups);
        assert_eq!(rows.len(), 1024);
        let mut all = [0, 1, 2].map(|node| Some(port_of(&cluster, node)));
        all.sort();
        rows.into_iter().enumerate().all(|(partition, mut row)| {
            let leader = &groups[1 + partition * 4 / 1024].leader;
            let leader = (0..3).find(|&node| *leader == Some(cluster.address(node)));
            let is_on_leader = row[0] == leader.map(|node| port_of(&cluster, node));
            row.sort();
            is_on_leader && row == all
        })
    });
}

#[test]
fn a_map_without_a_dead_node_is_pushed_to_those_who_asked() {
    let mut cluster = Cluster::founded(&["--groups", "4"]);
    let [mut with_bucket, mut without, mut polling, mut unasked] =
        [(); 4].map(|()| Client::to(cluster.node(0)));
    // Pushes need both features, and begin only once the client has asked for a map.
    assert_eq!(polling.hello(&DUPLEX_AND_PUSH[2..]), b"");
    for client in [&mut with_bucket, &mut without, &mut unasked] {
        assert_eq!(client.hello(&DUPLEX_AND_PUSH), DUPLEX_AND_PUSH);
    }
    with_bucket.select_default();
    let [first, ..] = [&mut with_bucket, &mut without, &mut polling].map(Client::map);

    let dead = port_of(&cluster, 1);
    cluster.kill(1);
    let await_news = |client: &mut Client| {
        let mut pushes = std::iter::repeat_with(|| client.pushed());
        (pushes.find(|(_, map)| !ports_in(map).contains(&dead))).unwrap()
    };
    let (bucket, map) = await_news(&mut with_bucket);
    assert_eq!((&*bucket, &map["name"]), ("default", &json!("default")));
    assert!(map["rev"].as_u64() > first["rev"].as_u64());
    assert!((rows_in(&map).iter()).all(|row| row[0].is_some() && row[2].is_none()));
    assert_eq!(map["nodes"].as_array().unwrap().len(), 2);
    // The nodes in each SDK's map, and whether they have a second address.
    for (agent, expected) in [
        ("python/4.6.4 (cxx/1.3.2;Linux)", (3, true)),
        ("couchbase-net-sdk/3.9.0", (2, false)),
        ("java/3.10.0", (2, true)),
    ] {
        polling.ask(Packet::request("hello", json!({ "a": agent }).to_string()));
        let map = polling.map();
        let has_second = map["nodesExt"][0].get("alternateAddresses").is_some();
        assert_eq!((ports_in(&map).len(), has_second), expected, "{agent}");
    }

    let (bucket, map) = await_news(&mut without);
    assert_eq!((&*bucket, map.get("name")), ("", None));
    for client in [&mut polling, &mut unasked] {
        assert_eq!(client.ask(Packet::request("noop", "")).name(), "noop");
    }
}

#[test]
fn a_node_with_no_cluster_gives_no_partitions_and_no_bucket() {
    let mut cluster = Cluster::planned(3, &[]);
    cluster.start(0);
    let mut client = Client::to(cluster.node(0));
    client.hello(&[]);
    let map = client.map();
    assert_eq!((&map["rev"], rows_in(&map)), (&json!(0), vec![]));
    assert_eq!(ports_in(&map), [port_of(&cluster, 0)]);
    assert_eq!(map["nodesExt"][0]["thisNode"], true);
    assert_eq!(client.observe(HELLO, 1).status, NOT_FOUND);
    let select = Packet::request("select", "default");
    assert_eq!(client.ask(select).status, NOT_FOUND);
}

#[test]
fn each_copy_is_observed_and_read_even_with_no_majority() {
    let mut cluster = Cluster::founded(&["--groups", "4"]);
    let mut clients = [0, 1, 2].map(|node| Client::to(cluster.node(node)));
    clients[0].hello(&TOKENS);
    let token = clients[0].set("hello", r#"{"n":1}"#, 0);
    let cas = clients[0].ask(Packet::request("get", "hello")).cas;
    let check = |client: &mut Client| {
        client.await_synced(token);
        let item = client.get_replica("hello");
        assert_eq!((item.status, item.cas), (0, cas));
        assert_eq!(item.extras, 7u32.to_be_bytes());
        assert_eq!(item.value, br#"{"n":1}"#);
        assert_eq!(
            client.ask(replica_lookup("hello")).value,
            b"\0\0\0\0\0\x011"
        );
    };
    for client in &mut clients {
        check(client);
        assert_eq!(client.get_replica("absent").status, NOT_FOUND);
        assert_eq!(client.observe(HELLO, token.0 ^ 1).status, NOT_FOUND);
        assert_eq!(client.observe(1024, token.0).status, INVALID);
    }
    cluster.kill(0);
    cluster.kill(1);
    eventually("it has lost the others", || clients[2].map()["rev"] == 0);
    check(&mut clients[2]);
}

#[test]
fn a_replica_keeps_a_pipeline_in_order_and_shows_nothing_that_has_gone() {
    let mut cluster = Cluster::founded(&["--groups", "4"]);
    cluster.start(3);
    cluster.settle();
    // One of the four has no copy of any given key.
    let mut clients = [0, 1, 2, 3].map(|node| Client::to(cluster.node(node)));
    let large = "v".repeat(1 << 20);
    clients[0].hello(&TOKENS);
    clients[0].set("hello", &large, 0);
    for client in &mut clients {
        eventually("it is read", || {
            client.get_replica("hello").value == large.as_bytes()
        });
        let requests = [
            set("other", "1", 0),
            Packet::request("0x83", "hello"),
            Packet::request("append", "other").value("2"),
            Packet::request("0x83", "absent"),
            Packet::request("get", "other"),
        ];
        let bytes = requests.map(|request| request.encode()).concat();
        client.0.write_all(&bytes).unwrap();
        let replies = [(); 5].map(|()| Packet::read_reply(&mut client.0).unwrap());
        let statuses = replies.each_ref().map(|reply| reply.status);
        assert_eq!(statuses, [0, 0, 0, NOT_FOUND, 0]);
        assert_eq!(replies[1].value.len(), large.len());
        assert_eq!(replies[4].value, b"12");
    }

    assert_eq!(clients[0].ask(Packet::request("flush", "")).status, 0);
    for client in &mut clients {
        assert_eq!(client.get_replica("hello").status, NOT_FOUND);
    }
    clients[0].set("hello", "brief", 1);
    std::thread::sleep(std::time::Duration::from_secs(2));
    for client in &mut clients {
        assert_eq!(client.get_replica("hello").status, NOT_FOUND);
    }
}

#[test]
fn a_single_node_reads_its_one_copy_and_has_nothing_to_observe_or_push() {
    let server = Tallyd::start(&[]);
    let mut client = Client::to(&server);
    assert_eq!(
        client.hello(&[&TOKENS[..], &DUPLEX_AND_PUSH].concat()),
        TOKENS
    );
    let (uuid, _) = client.set("hello", r#"{"n":1}"#, 0);
    assert_eq!(client.get_replica("hello").value, br#"{"n":1}"#);
    assert_eq!(
        client.ask(replica_lookup("hello")).value,
        b"\0\0\0\0\0\x011"
    );
    assert_eq!(client.observe(HELLO, uuid).status, NOT_SUPPORTED);
}
