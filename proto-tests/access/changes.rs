//! A change to a user reaches what is open, and each change to the catalog is logged.

use std::io::{BufRead, BufReader};

use super::walk::commands::connect_as;
use super::*;
use crate::support::{Cluster, refusal_of};

const DENIED: &str = "CLIENT_ERROR access denied: this needs the role reader";

fn set_roles(admin: &mut Telnet, name: &str, roles: &[&str]) {
    let change = json!({ "set": { "name": name, "roles": roles } });
    assert_eq!(admin.ask(&format!("user {change}")), "OK");
}

#[test]
fn open_connections_scans_and_followers_lose_what_their_user_does() {
    let server = Tallyd::start_with(&[], &APP);
    let mut admin = logged_in(&server);
    admin.set("k", "v");
    add_user(&mut admin, "ann", &["reader:default"]);
    let (mut text, mut binary) = (
        log_in(&server, "ann"),
        connect_as(&server, "ann", "default", true),
    );

    // A refused write leaves the connection in step, and its value is not run as commands.
    text.send("set k 0 0 7 noreply\r\nget k\r\n\r\n");
    assert!(text.set("k", "quit\r\n").contains("needs the role writer"));
    assert_eq!(text.get("k").unwrap(), "v");

    let range = r#"{"range":{"start":"AA==","end":"/w=="}}"#;
    let mut create = Packet::request("0xda", "").value(range);
    create.status = tallyd::model::Key::new(b"k").unwrap().partition() as u16;
    let mut resume = Packet::request("0xdb", "");
    resume.extras = [call(&mut binary, create).value, vec![0; 12]].concat();

    let mut follower = connect(server.http_address());
    let request = format!(
        "GET /api/tail HTTP/1.0\r\n{}\r\n\r\n",
        basic("ann", PASSWORD)
    );
    follower.write_all(request.as_bytes()).unwrap();
    let mut followed = BufReader::new(follower).lines().map(Result::unwrap);
    assert!(followed.next().unwrap().contains("200"));
    admin.set("E::2015062216::1", "before");
    assert!(followed.any(|line| line.contains("before")));

    set_roles(&mut admin, "ann", &["reader:other"]);
    admin.set("E::2015062216::2", "after");
    let rest = String::from_iter(followed);
    assert!(
        rest.contains("access denied") && !rest.contains("after"),
        "{rest}"
    );
    assert_eq!(text.ask("get k"), DENIED);
    assert_eq!(call(&mut binary, resume).status, 0x24);

    set_roles(&mut admin, "ann", &["writer:default"]);
    assert_eq!(text.set("k", "w"), "STORED");
    assert_eq!(call(&mut binary, Packet::request("get", "\0k")).value, b"w");
    let metrics = ask_as(&server, ("app", PASSWORD), "GET /metrics", "").body;
    assert!(
        metrics.contains("errors_total{cause=\"access_denied\"} 5\n"),
        "{metrics}"
    );

    // The same password keeps them, and a new one ends them.
    let put = |body| {
        ask_as(
            &server,
            ("app", PASSWORD),
            "PUT /settings/rbac/users/local/ann",
            body,
        )
    };
    assert_eq!(
        put("roles=reader[default]&password=open:sesame+now").status,
        200
    );
    assert_eq!(text.get("k").unwrap(), "w");
    assert_eq!(put("roles=reader[default]&password=another").status, 200);
    assert_eq!(text.ask("get k"), NO_LOGIN);
    assert_eq!(
        call(&mut binary, Packet::request("get", "\0k")).status,
        AUTH_ERROR
    );
}

/// Makes each kind of change as `root`, and finds it in the log.
fn check_audit(server: &Tallyd) {
    let mut root = log_in(server, "root");
    for (command, news) in [
        ("bucket create b", "the bucket b was created"),
        (
            "bucket quota b 9000",
            "the quota of the bucket b was set to 9000",
        ),
        (
            "bucket retention b 7200",
            "the retention of the bucket b was set to 7200",
        ),
        (
            "bucket maxttl b none",
            "the max TTL of the bucket b was set to none",
        ),
        ("scope create b:s", "the scope b:s was created"),
        (
            "CREATE COLLECTION b.s.c",
            "the collection b:s:c was created",
        ),
        (
            "CREATE INDEX i ON b (n)",
            r#"the index "i" on b was created"#,
        ),
        ("DROP INDEX i ON b", r#"the index "i" on b was dropped"#),
        (
            "CREATE MATERIALIZED VIEW v AS SELECT COUNT(*) AS c FROM b",
            r#"the view "v" on b was created"#,
        ),
        (
            "DROP MATERIALIZED VIEW v",
            r#"the view "v" on b was dropped"#,
        ),
        ("bucket flush b", "the bucket b was flushed"),
        ("/api/buckets/b", "the bucket b was dropped"),
        (
            r#"user {"set":{"name":"root","roles":["admin"]}}"#,
            r#"the user "root" was given the roles [admin]"#,
        ),
    ] {
        let answer = match command.as_bytes()[0] {
            b'/' => ask_as(server, ("root", PASSWORD), &format!("DELETE {command}"), "").body,
            b'A'..=b'Z' => query_as(server, "root", command),
            _ => root.ask(command),
        };
        let line = format!(r#"{news} by "root" from 127.0.0.1"#);
        eventually(&format!("{line} ({answer})"), || {
            server.log().contains(&line)
        });
    }
    assert!(!server.log().contains("scram"));
}

#[test]
fn each_change_to_the_catalog_is_logged_with_who_made_it() {
    let server = Tallyd::start(&[]);
    assert_eq!(add_user(&mut Telnet::to(&server), "root", &["admin"]), "OK");
    check_audit(&server);
    let first = r#"the user "root" was added with the roles [admin] by a client with no login"#;
    assert!(server.log().contains(first));
}

#[test]
#[ignore = "slow"]
fn a_cluster_shares_its_founders_users_and_no_node_serves_by_old_ones() {
    let mut cluster = Cluster::planned(4, &["--groups", "1"]);
    let alone = cluster.start_alone(0);
    assert_eq!(add_user(&mut Telnet::to(&alone), "root", &["admin"]), "OK");
    for name in ["ann", "bob"] {
        assert_eq!(
            add_user(&mut log_in(&alone, "root"), name, &["reader:*"]),
            "OK"
        );
    }
    drop(alone);
    (0..3).for_each(|node| cluster.start(node));
    let await_settling = |cluster: &Cluster| {
        for node in cluster.running() {
            cluster.await_log(node, "serving in the cluster");
            let mut root = log_in(cluster.node(node), "root");
            eventually("it settles", || {
                root.ask("cluster").contains(r#""is_settled":true"#)
            });
        }
    };
    await_settling(&cluster);
    assert!(!cluster.folder(0).join("users").exists());
    let mut root = log_in(cluster.node(1), "root");
    assert_eq!(root.set("k", "v"), "STORED");
    check_audit(cluster.node(1));

    // The answer to a change means that it is in force on every node.
    let mut ann = log_in(cluster.node(2), "ann");
    assert_eq!(ann.get("k").unwrap(), "v");
    set_roles(&mut root, "ann", &["monitor"]);
    assert_eq!(ann.ask("get k"), DENIED);
    assert!(
        root.ask(r#"user {"drop":"root"}"#)
            .contains("leave no admin")
    );

    // One node misses the drop of a user, and a new one has yet to hear of any.
    cluster.terminate(2);
    assert_eq!(root.ask(r#"user {"drop":"bob"}"#), "OK");
    (0..2).for_each(|node| cluster.signal(node, Signal::SIGSTOP));
    (2..4).for_each(|node| cluster.start(node));
    let mut early = [log_in(cluster.node(2), "bob"), cluster.telnet(3)];
    early.iter_mut().for_each(|it| it.send("get k\r\n"));
    (0..2).for_each(|node| cluster.signal(node, Signal::SIGCONT));
    for answer in early.iter_mut().map(Telnet::line) {
        assert!(
            answer == NO_LOGIN || answer.contains("no majority"),
            "{answer}"
        );
    }
    await_settling(&cluster);
    for mut telnet in early {
        assert_eq!(telnet.ask("get k"), NO_LOGIN);
    }
    let address = cluster.address(3);
    assert_eq!(root.ask(&format!("cluster remove {address}")), "OK");
    cluster.await_log(1, &format!(r#"the node {address} was removed by "root""#));
}

#[test]
#[ignore = "slow"]
fn an_exposed_node_joins_a_cluster_only_if_that_has_users() {
    let mut cluster = Cluster::founded(&["--groups", "1"]);
    let mut exposed = cluster.command(3);
    exposed.args(["--http-address", "0.0.0.0:0"]);
    assert!(refusal_of(&mut exposed).contains("with no users"));
    assert_eq!(cluster.status(0).nodes.len(), 3);
    assert_eq!(add_user(&mut cluster.telnet(0), "root", &["admin"]), "OK");
    cluster.start_with(3, &mut exposed);
    assert_eq!(cluster.telnet(3).ask("stats"), NO_LOGIN);
    cluster.await_log(3, "serving in the cluster");
    assert_eq!(log_in(cluster.node(3), "root").set("k", "v"), "STORED");
}
