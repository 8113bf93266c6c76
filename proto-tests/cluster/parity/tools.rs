//! The subcommands, listings and the console, on real processes that hold more than their memory.

use std::io::Read;

use serde_json::{Value, json};
use tallyd::model::PARTITIONS;

use crate::durability::client::{Client, OK, numbered};
use crate::durability::indexes::rows;
use crate::durability::noise;
use crate::events::{INGEST, lines, run};
use crate::support::{Cluster, Packet, Response, Tallyd, Telnet, eventually};

const EVENTS: usize = 1000;
const MIB: usize = 1 << 20;

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

fn fill(server: &Tallyd) {
    run(server, "bucket create other", "").expect(0, &[]);
    rows(server, "CREATE INDEX by_n ON other (n)");
    run(server, INGEST, lines(1..=EVENTS)).expect(0, &["1000 stored"]);
    run(server, &format!("{INGEST} --bucket other"), lines(1..=20)).expect(0, &["20 stored"]);
    let mut client = Client::to(server);
    (0..60).for_each(|n| drop(client.ok(numbered(n, 50_000))));
    let mut telnet = Telnet::to(server);
    assert_eq!(telnet.ask("set dated 7 4000000000 1\r\nx"), "STORED");
    assert_eq!(telnet.ask("delete E::2015062216::998"), "DELETED");
    assert_eq!(telnet.ask("bucket quota other 1000000"), "OK");
}

/// The items come in no set order, and the header has the time.
fn dump(server: &Tallyd) -> (String, Vec<String>) {
    let text = run(server, "dump", "").expect(0, &[]).to_owned();
    let lines = sorted(text.lines().skip(1).map(Into::into).collect());
    (text, lines)
}

/// As Couchbase's clients list the keys from `E` to `l`.
fn scan_range(server: &Tallyd) -> Vec<Vec<Vec<u8>>> {
    let (mut client, mut batches) = (Client::to(server), Vec::new());
    let range = json!({"range": {"start": "RQ==", "end": "bA=="}, "key_only": true});
    for partition in (0..PARTITIONS).step_by(23) {
        let mut create = Packet::request("0xda", "").value(range.to_string());
        (create.status, create.datatype) = (partition as u16, 1);
        let created = client.call(create);
        if created.status == OK {
            let mut go_on = Packet::request("0xdb", "");
            go_on.extras = [created.value, vec![0; 12]].concat();
            // Each key follows its length, and they come in no order.
            let mut bytes = client.call(go_on).value.into_iter();
            let keys = std::iter::from_fn(|| {
                let len = bytes.next()?.into();
                Some(Vec::from_iter(bytes.by_ref().take(len)))
            });
            batches.push(sorted(keys.collect()));
        }
    }
    assert!(batches.len() > 10);
    batches
}

fn without_cas(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.remove("cas");
            fields.values_mut().for_each(without_cas);
        }
        Value::Array(items) => items.iter_mut().for_each(without_cas),
        _ => {}
    }
}

fn assert_same_views(single: &Tallyd, node: &Tallyd) {
    fn same<T: PartialEq + std::fmt::Debug>(
        servers: [&Tallyd; 2],
        what: &str,
        view: impl Fn(&Tallyd) -> T,
    ) {
        let [expected, actual] = servers.map(view);
        let [one, other] = [&expected, &actual].map(|it| format!("{it:?}"));
        assert!(
            expected == actual,
            "{what}: {one:.2000}\nbut the cluster: {other:.2000}"
        );
    }
    let servers = [single, node];
    for command in [
        "counts E --day 2015-06-22 --json",
        "last E --hour 2015062216 -n 5",
        "last E --day 2015-06-22 --all --bucket other",
    ] {
        same(servers, command, |it| {
            run(it, command, "").expect(0, &[]).to_owned()
        });
    }
    for request in ["keys", "keys E::2015062216::9 20", "keys * 2000", "bucket"] {
        same(servers, request, |it| Telnet::to(it).list(request));
    }
    same(servers, "metadump", |it| {
        let lines = Telnet::to(it).list("lru_crawler metadump all");
        sorted(Vec::from_iter(
            lines
                .iter()
                .map(|it| it.split(" la=").next().unwrap().to_owned()),
        ))
    });
    same(servers, "a range scan", scan_range);
    same(servers, "a query", |it| {
        rows(it, "SELECT RAW n FROM other WHERE n > 15 ORDER BY n")
    });
    for page in [
        "?day=2015-06-22",
        "?day=2015-06-22&span=month",
        "events?type=E&hour=2015062216",
        "keys?prefix=E::2015062216::99",
        "keys?bucket=other",
        "keys?prefix=k",
        "key?key=dated",
        "key?key=k3",
        "key?key=absent",
    ] {
        same(servers, page, |it| {
            let route = if page.starts_with('?') { "counts" } else { "" };
            let data = Response::get(it, &format!("/api/{route}{page}"), &[]).body;
            let mut data = serde_json::from_str(&data).unwrap();
            without_cas(&mut data);
            (Response::get(it, &format!("/{page}"), &[]).status, data)
        });
    }
    assert_eq!(Response::get(node, "/status", &[]).status, 200);
}

#[test]
#[ignore = "slow"]
fn the_subcommands_and_the_console_show_the_same() {
    let (single, cluster) = (
        Tallyd::start(&[]),
        Cluster::founded(&["--groups", "3", "-m", "2"]),
    );
    fill(&single);
    fill(cluster.node(0));
    assert_same_views(&single, cluster.node(1));
    let ((text, expected), (_, actual)) = (dump(&single), dump(cluster.node(2)));
    assert!(expected == actual, "the dumps differ");

    run(cluster.node(0), "restore", &text).expect(1, &["--merge"]);
    let mut telnet = cluster.telnet(1);
    assert_eq!(
        [telnet.ask("bucket drop other"), telnet.ask("flush_all")],
        ["OK"; 2]
    );
    run(cluster.node(0), "restore", &text).expect(0, &["restored"]);
    assert!(
        dump(cluster.node(1)).1 == expected,
        "the restored items differ"
    );

    assert_quota_holds(&cluster);
}

/// Each node knows at once only of its own writes, so one is used for them all.
fn assert_quota_holds(cluster: &Cluster) {
    let (mut client, len) = (Client::to(cluster.node(0)), 10_000);
    client.ok(Packet::request("select", "other"));
    let (stored, refusal) = client.fill(0, len, 2 * MIB);
    assert_eq!(refusal.value, b"the bucket has reached its quota");
    assert!((90..=110).contains(&stored), "{stored} fitted");
    (0..20).for_each(|n| drop(client.ok(Packet::request("delete", format!("k{n}")))));
    eventually("there is room again", || {
        client.call(numbered(0, len)).status == OK
    });
}

#[test]
#[ignore = "slow"]
fn values_of_up_to_20_mib_come_back_from_one_multiget() {
    let mut cluster = Cluster::founded(&["--groups", "3", "-m", "32"]);
    let lens = [100_000, 20 * MIB, 0, MIB, 3 * MIB, 20 * MIB, 300_000];
    let mut client = Client::to(cluster.node(0));
    (lens.iter().enumerate()).for_each(|(n, &len)| drop(client.ok(numbered(n, len))));
    assert_eq!(client.call(numbered(9, 20 * MIB + 1)).status, 3);
    cluster.start(3);
    cluster.settle_on_running();

    let mut telnet = cluster.telnet(3);
    telnet.send("get k0 k1 k2 k3 k4 k5 k6 k9\r\n");
    for (number, len) in lens.into_iter().enumerate() {
        assert_eq!(telnet.line(), format!("VALUE k{number} 0 {len}"));
        let mut value = vec![0; len + 2];
        telnet.0.read_exact(&mut value).unwrap();
        assert!(value[..len] == noise(number, len), "k{number} has changed");
    }
    assert_eq!(telnet.line(), "END");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "slow"]
fn a_crowd_that_reads_a_large_value_stays_in_the_reserve_and_disturbs_no_leader() {
    let cluster = Cluster::founded(&["--groups", "1", "-m", "32"]);
    let (leader, len) = (cluster.leader_of(1), 4 * MIB);
    let entrance = (leader + 1) % 3;
    Client::to(cluster.node(leader)).ok(numbered(0, len));
    let mut crowd = Vec::from_iter((0..120).map(|_| cluster.telnet(entrance)));
    crowd.iter_mut().for_each(|it| it.send("get k0\r\n"));
    let expected = noise(0, len);
    std::thread::scope(|scope| {
        for mut telnet in crowd {
            let expected = &expected;
            scope.spawn(move || {
                assert_eq!(telnet.line(), format!("VALUE k0 0 {len}"));
                let mut value = vec![0; len];
                telnet.0.read_exact(&mut value).unwrap();
                assert!(value == *expected);
            });
        }
    });
    assert_eq!(cluster.leader_of(1), leader);
    let peak = cluster.node(entrance).mebibytes("VmHWM");
    assert!(peak < 240, "{peak} MiB, where all the replies are 480");
}
