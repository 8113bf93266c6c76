//! Collections under the real binary. `scripts/tallyd` and `queries/scripts` have the commands and
//! statements themselves.

use std::io::Write;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::durability::indexes::rows;
use crate::events::{INGEST, lines, run, run_at};
use crate::support::{Cluster, Packet, Response, Tallyd, Telnet, eventually};

const NO_ACCESS: u16 = 0x24;
const OVER_QUOTA: &str = "SERVER_ERROR the bucket has reached its quota";

fn run_all(server: &Tallyd, commands: &[&str]) {
    for command in commands {
        run(server, command, "").expect(0, &[]);
    }
}

fn in_keyspace(server: &Tallyd, name: &str) -> Telnet {
    let mut telnet = Telnet::to(server);
    assert_eq!(telnet.ask(&format!("bucket {name}")), "OK");
    telnet
}

fn manifest(server: &Tallyd) -> Value {
    let response = Response::get(server, "/pools/default/buckets/logs/scopes", &[]);
    serde_json::from_str(&response.body).unwrap()
}

/// Without its header, which has the time.
fn dump(server: &Tallyd, options: &str) -> Vec<String> {
    let ran = run(server, format!("dump {options}").trim_end(), "");
    let mut lines = Vec::from_iter(ran.expect(0, &[]).lines().skip(1).map(String::from));
    lines.sort();
    lines
}

/// Has events, an index and a view in `logs:app:errors`, and every kind of setting.
fn fill(server: &Tallyd) {
    run_all(
        server,
        &[
            "bucket create logs",
            "scope create logs:app",
            "scope create logs:empty",
            "collection create logs:app:errors",
            "collection create logs:app:gone",
            "collection create logs:_default:brief --max-ttl 1h",
            "collection drop logs:app:gone",
        ],
    );
    run(
        server,
        &format!("{INGEST} --bucket logs:app:errors"),
        lines(1..=20),
    )
    .expect(0, &[]);
    assert_eq!(in_keyspace(server, "logs").set("k", "plain"), "STORED");
    rows(server, "CREATE INDEX by_n ON logs.app.errors (errors.n)");
    rows(
        server,
        "CREATE MATERIALIZED VIEW sums AS SELECT SUM(n) AS n FROM logs.app.errors",
    );
    run_all(
        server,
        &[
            "bucket set logs --quota 10000 --max-ttl 30d",
            "collection set logs:_default:_default --max-ttl none",
        ],
    );
}

/// It leaves what it found.
fn assert_settings_hold(server: &Tallyd) {
    for (keyspace, ttl) in [
        ("logs", -1),
        ("logs:_default:brief", 3600),
        ("logs:app:errors", 2_592_000),
    ] {
        let mut telnet = in_keyspace(server, keyspace);
        assert_eq!(telnet.set("probe", "1"), "STORED");
        let left: i64 = telnet.ask("mg probe t")["HD t".len()..].parse().unwrap();
        assert!((ttl - 30..=ttl).contains(&left), "{keyspace}: {left}");
        assert_eq!(telnet.ask("delete probe"), "DELETED");
    }
    // Each fits in the quota by itself.
    let (mut first, mut second) = (
        in_keyspace(server, "logs"),
        in_keyspace(server, "logs:_default:brief"),
    );
    let large = "x".repeat(6000);
    assert_eq!(first.set("large", &large), "STORED");
    eventually("the quota is shared", || {
        second.ask("delete large");
        second.set("large", &large) == OVER_QUOTA
    });
    assert_eq!(first.ask("delete large"), "DELETED");
    eventually("the room is shared", || {
        second.set("large", &large) == "STORED"
    });
    assert_eq!(second.ask("flush_all"), "OK");

    let query = "SELECT RAW n FROM logs.app.errors WHERE n > 18 ORDER BY n";
    assert_eq!(rows(server, query), json!([19, 20]));
    assert!((rows(server, &format!("EXPLAIN {query}")).to_string()).contains("by_n"));
    assert_eq!(rows(server, "SELECT RAW n FROM sums"), json!([210]));
}

#[test]
fn ids_and_settings_outlast_a_restart_and_a_checkpoint() {
    let folder = TempDir::new().unwrap();
    let mut server = Tallyd::start_in(folder.path(), &[]);
    fill(&server);
    let before = (manifest(&server), dump(&server, ""));
    for step in ["bucket list", "compact"] {
        run_all(&server, &[step]);
        drop(server);
        server = Tallyd::start_in(folder.path(), &[]);
        assert_eq!((manifest(&server), dump(&server, "")), before);
        assert_settings_hold(&server);
    }
    run_all(&server, &["bucket drop logs", "compact"]);
    drop(server);
    let server = Tallyd::start_in(folder.path(), &[]);
    run_all(&server, &["bucket create logs", "scope create logs:app"]);
    // Eight changes had the numbers from 8.
    assert_eq!(before.0["uid"], "f");
    assert_eq!(manifest(&server)["scopes"][1]["uid"], "10");
}

#[test]
fn a_dump_carries_them_whole_or_in_part() {
    let (source, target) = (Tallyd::start(&[]), Tallyd::start(&[]));
    fill(&source);
    let whole = run(&source, "dump", "").out;
    run(&target, "restore", &whole).expect(0, &["indexes: 1 created", "views: 1 created"]);
    assert_eq!(dump(&target, ""), dump(&source, ""));
    assert_settings_hold(&target);
    run(&target, "restore --bucket logs:app", &whole)
        .expect(1, &["data in the collection logs:app:errors"]);
    run(&target, "restore --bucket logs:other", &whole)
        .expect(1, &["the dump has no scope logs:other"]);
    run(&target, "dump --bucket logs:app:other", "").expect(1, &["no such collection"]);

    // A view's name is the server's, so a copy beside the original could not have it.
    rows(&source, "DROP VIEW sums");
    let part = run(&source, "dump --bucket logs:app:errors", "").out;
    assert!(!part.contains("plain") && !part.contains("quota"), "{part}");
    for (chosen, keyspace) in [
        ("copy", "copy.app.errors"),
        ("logs:old:failures", "logs.old.failures"),
        ("flat:_default:_default", "flat"),
    ] {
        run(&source, &format!("restore --bucket {chosen}"), &part)
            .expect(0, &["indexes: 1 created"]);
        let query = format!("SELECT RAW COUNT(*) FROM {keyspace} WHERE n > 5");
        assert_eq!(rows(&source, &query), json!([15]));
        assert!((rows(&source, &format!("EXPLAIN {query}")).to_string()).contains("by_n"));
        let again = format!("restore --merge --bucket {chosen}");
        run(&source, &again, &part).expect(0, &["indexes: 1 already there"]);
    }
}

#[test]
fn the_subcommands_and_pages_show_them() {
    let server = Tallyd::start(&[]);
    fill(&server);
    let out = |command| run(&server, command, "").expect(0, &[]).to_owned();
    assert_eq!(
        out("scope list logs"),
        "logs:_default\nlogs:app\nlogs:empty\n"
    );
    assert_eq!(out("collection list logs:app"), "logs:app:errors\n");
    assert_eq!(out("collection list logs:empty"), "");
    run(&server, "collection list logs:absent", "").expect(1, &["there is no scope logs:absent"]);
    let table = out("collection list --long logs:app");
    let row = Vec::from_iter(table.lines().nth(1).unwrap().split_whitespace());
    assert_eq!(
        (row[0], row[1], row[row.len() - 1]),
        ("logs:app:errors", "21", "30d")
    );
    assert!(out("types --bucket logs:app:errors").contains("20"));

    let page = |path: &str| Response::get(&server, path, &[]);
    let metrics = page("/metrics").body;
    for sample in [
        r#"tallyd_bucket_items{bucket="logs"} 22"#,
        r#"tallyd_collection_items{bucket="logs",scope="app",collection="errors"} 21"#,
    ] {
        assert!(metrics.contains(sample), "{metrics}");
    }
    assert!(page("/status").body.contains("logs:_default:brief"));
    assert!(
        page("/keys?bucket=logs:app:errors")
            .body
            .contains("::counter")
    );
    assert_eq!(page("/keys?bucket=logs:app:absent").status, 400);
    let statement = "statement=SELECT+SUM(n)*1000+FROM+errors";
    assert!(
        page(&format!("/query?bucket=logs:app:errors&{statement}"))
            .body
            .contains("210000")
    );
    let post = |keyspace| {
        let path = format!("/api/events?type=Posted&bucket={keyspace}");
        Response::post(&server, &path, &["Content-Type: application/json"], b"{}").status
    };
    assert_eq!(
        [post("logs:_default:brief"), post("logs:app:absent")],
        [200, 404]
    );

    let retention = run(&server, "bucket set logs --retention 30d", "");
    retention.expect(0, &["This removes 20 events"]);
    run(&server, "scope drop logs:_default", "").expect(1, &["cannot be dropped"]);
    run(&server, "collection drop logs:_default:brief", "").expect(0, &["with its 2 items"]);
    run(&server, "bucket flush logs", "").expect(0, &["This removes the"]);
    assert_eq!(in_keyspace(&server, "logs").get("k"), None);
    assert!(
        server
            .log()
            .contains("the collection logs:app:gone was dropped")
    );
}

#[test]
fn a_role_in_one_collection_opens_no_other() {
    let admin = [("TALLYD_USER", "root"), ("TALLYD_PASSWORD", "a password")];
    let server = Tallyd::start_with(&["--bucket", "b:s:mine,b:s:other,b:hidden"], &admin);
    let add = run_at(
        server.address,
        "user add ann --role writer:b:s:mine",
        &admin,
        "her password\n",
    );
    add.expect(0, &[]);

    // The scope has the id 8, and its collections 9 and 10.
    let set = |id: u8| {
        Packet::request("set", [id, b'k'])
            .extra(0)
            .extra(0)
            .value("v")
    };
    let scan = |id: &str| {
        let range = json!({ "start": "YQ==", "end": "eg==" });
        Packet::request("0xda", "").value(json!({ "collection": id, "range": range }).to_string())
    };
    let exchanges = [
        (Packet::request("hello", "").value([0, 0x12]), 0),
        (
            Packet::request("sasl_auth", "PLAIN").value("\0ann\0her password"),
            0,
        ),
        (Packet::request("select", "b"), 0),
        (set(9), 0),
        (set(10), NO_ACCESS),
        (Packet::request("get", "\x09k"), 0),
        (Packet::request("get", "\0k"), NO_ACCESS),
        (scan("a"), NO_ACCESS),
        (Packet::request("0xbb", "").value("s.other"), NO_ACCESS),
        (Packet::request("0xba", ""), 0),
    ];
    let mut stream = server.connect();
    stream
        .write_all(&exchanges.each_ref().map(|it| it.0.encode()).concat())
        .unwrap();
    let [.., manifest] = exchanges.map(|(request, status)| {
        let reply = Packet::read_reply(&mut stream).unwrap();
        assert_eq!(reply.status, status, "{request:?}");
        String::from_utf8_lossy(&reply.value).into_owned()
    });
    assert_eq!(
        ["mine", "other", "hidden"].map(|it| manifest.contains(it)),
        [true, false, false]
    );

    let ann = [("TALLYD_USER", "ann"), ("TALLYD_PASSWORD", "her password")];
    let as_ann = |command| run_at(server.address, command, &ann, "");
    assert_eq!(as_ann("collection list").expect(0, &[]), "b:s:mine\n");
    let insert = "INSERT INTO b VALUES ('in the default collection', 1)";
    run_at(server.address, "query", &admin, insert).expect(0, &[]);
    for (command, name) in [("collection list -l", "b:s:mine"), ("bucket list -l", "b")] {
        let table = as_ann(command).out;
        let rows = table
            .lines()
            .skip(1)
            .map(|it| Vec::from_iter(it.split_whitespace().take(2)));
        assert_eq!(Vec::from_iter(rows), [[name, "1"]]);
    }
    let dumped = as_ann("dump");
    assert!(
        dumped
            .expect(0, &[])
            .contains(r#"{"bucket":"b:s:mine","key":"k","value":"v"}"#)
    );
    assert_ne!(as_ann("collection drop b:s:mine").code, 0);
}

#[test]
#[ignore = "slow"]
fn a_cluster_takes_them_over_from_its_founder() {
    let mut cluster = Cluster::planned(3, &["--groups", "2"]);
    let single = cluster.start_alone(0);
    fill(&single);
    let before = (manifest(&single), dump(&single, ""));
    drop(single);
    cluster.found();
    // The others have their copies from snapshots.
    cluster.kill(0);
    let node = cluster.node(1);
    eventually("another node leads", || run(node, "dump", "").code == 0);
    assert_eq!((manifest(node), dump(node, "")), before);
    assert_settings_hold(node);
    run_all(node, &["scope create logs:later"]);
    assert_eq!(manifest(cluster.node(2))["scopes"][3]["uid"], "10");

    let mut command = cluster.command(0);
    cluster.start_with(0, command.args(["--bucket", "logs:app:errors,new:s:c"]));
    eventually("--bucket has made what was absent", || {
        (cluster.telnet(1).list("collection")).contains(&"COLLECTION new:s:c".into())
    });
}
