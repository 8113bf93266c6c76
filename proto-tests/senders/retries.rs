//! `Idempotency-Key`, and the answers that ask for a retry.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::thread;

use tallyd::engine::{Config, ManualClock};
use tallyd::node::{HttpConfig, Node, NodeConfig};

use super::{gzip, post, stored};
use crate::support::{Cluster, Response, Tallyd, Telnet, connect, tallyd};

const PATH: &str = "/api/events?type=a&time_field=t";
const KEY: &str = "Idempotency-Key: 8e03978e";

fn records(count: usize) -> Vec<String> {
    Vec::from_iter((0..count).map(|n| format!(r#"{{"t":1434991304,"n":{n}}}"#)))
}

#[test]
fn a_retry_stores_only_what_is_lacking_even_after_a_kill() {
    let folder = tempfile::tempdir().unwrap();
    let server = Tallyd::start_in(folder.path(), &[]);
    let (records, mut telnet) = (records(400), Telnet::to(&server));
    assert_eq!(telnet.ask("bucket quota default 8000"), "OK");
    let reply = Response::post(&server, PATH, &[KEY], records.join("\n").as_bytes());
    assert!(
        reply.status == 503
            && reply.head.contains("retry-after: 1")
            && reply.body.contains("quota")
    );
    let so_far = stored(&server, "a::2015062216").len();
    assert!(
        reply.body.contains(&format!(r#""stored":{so_far},"#)) && so_far < 400,
        "{reply:?}"
    );
    assert_eq!(telnet.ask("bucket quota default 1000000"), "OK");
    let compact = tallyd()
        .args(["compact", "--server", &server.address.to_string()])
        .output();
    assert!(compact.unwrap().status.success());

    drop(server);
    let server = Tallyd::start_in(folder.path(), &[]);
    for body in [records.join("\n").into_bytes(), gzip(records.join("\n"))] {
        let (status, reply) = post(&server, PATH, &[KEY], body);
        assert!(status == 200 && reply["stored"] == 400, "{reply}");
    }
    assert_eq!(post(&server, PATH, &[KEY], &records[0]).0, 422);
    assert_eq!(
        post(&server, "/api/events?type=a", &[KEY], records.join("\n")).0,
        422
    );
    assert_eq!(stored(&server, "a::2015062216"), records);
}

#[test]
fn a_retry_keeps_the_first_hour_and_a_full_reserve_asks_for_one() {
    let clock = Arc::new(ManualClock::new(1_434_991_304));
    let config = NodeConfig {
        clock: clock.clone(),
        http: HttpConfig {
            addresses: vec![(Ipv4Addr::LOCALHOST, 0).into()],
            ..HttpConfig::default()
        },
        ..NodeConfig::new(Config::store())
    };
    let node = Node::start(config).unwrap();
    let send = || {
        let stream = connect(node.http_addresses()[0]);
        Response::over(stream, "POST /api/events?type=a", &[KEY], b"{}").status
    };
    let engine = &node.service().engine;
    let all = engine.reserve().take(engine.reserve().limit()).unwrap();
    assert_eq!(send(), 503);
    drop(all);
    assert_eq!(send(), 200);
    clock.advance(3 * 3600);
    assert_eq!(send(), 200);
    let mut telnet = Telnet(std::io::BufReader::new(connect(node.addresses()[0])));
    assert_eq!(telnet.list("keys a::").len(), 2);
    assert_eq!(telnet.get("a::2015062216::counter").unwrap(), "1");
}

#[test]
#[ignore = "slow"]
fn tries_through_every_node_of_a_cluster_at_once_store_each_event_once() {
    let cluster = Cluster::founded(&["--groups", "3"]);
    let mut follower = crate::tail::Follower::of(cluster.node(1), &[]);
    let records = records(200);
    thread::scope(|scope| {
        for node in 0..3 {
            let (server, body) = (cluster.node(node), records.join("\n"));
            scope.spawn(move || assert_eq!(post(server, PATH, &[KEY], body).1["stored"], 200));
        }
    });
    assert_eq!(stored(cluster.node(0), "a::2015062216"), records);
    let mut followed = Vec::from_iter((0..200).map(|_| follower.next()["event"]["n"].as_u64()));
    followed.sort_unstable();
    assert_eq!(followed, Vec::from_iter((0..200).map(Some)));
}
