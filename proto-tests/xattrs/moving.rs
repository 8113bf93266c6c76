//! Attributes and tombstones go wherever the data goes.

use tempfile::TempDir;

use super::*;
use crate::events::run;
use crate::support::{Cluster, Tallyd, Telnet, eventually};

const ITEMS: [&str; 4] = ["a", "a b", "T::2025010100::1", "T::2025010100::counter"];
const TOMBSTONES: [&str; 2] = ["gone", "T::2025010100::2"];

fn fill(server: &Tallyd) {
    let server = Server::At(server.address);
    for key in ITEMS {
        let set = Packet::request("set", key).extra(7).extra(4_000_000_000);
        server.expect(0, mutation(key, INSERT, &[put("x", "\"é\x7f\"")]));
        server.expect(0, set.value("1"));
    }
    for key in TOMBSTONES {
        server.bury(key, &[put("txn.id", "[1.0, 2]")]);
    }
}

#[track_caller]
fn assert_is_filled(server: &Tallyd) {
    assert_eq!(Telnet::to(server).list("keys").len(), ITEMS.len());
    let server = Server::At(server.address);
    for key in ITEMS {
        let found = server.xattrs(key, &["x", "$document.flags", "$document.exptime"]);
        assert_eq!(found, "0: \"é\x7f\" 7 4000000000", "{key}");
        assert_eq!(server.ask(Packet::request("get", key)).value, b"1");
    }
    for key in TOMBSTONES {
        assert_eq!(server.xattrs(key, &["txn.id"]), "cd: [1.0, 2]", "{key}");
    }
}

#[track_caller]
fn assert_a_dump_holds_all(source: &Tallyd) {
    let (dump, target) = (run(source, "dump", ""), Tallyd::start(&[]));
    let dump = dump.expect(0, &[]);
    let line = r#"{"key":"gone","value":"","xattrs":"{\"txn\":{\"id\":[1.0, 2]}}","deleted":true}"#;
    assert!(dump.contains(line), "{dump}");
    run(&target, "restore", dump).expect(0, &["6 restored"]);
    run(&target, "restore --merge", dump).expect(0, &["0 restored"]);
    assert_is_filled(&target);
}

#[test]
fn through_the_log_the_cold_files_and_a_dump() {
    let folder = TempDir::new().unwrap();
    let start = || Tallyd::start_in(folder.path(), &[]);
    fill(&start());
    let server = start();
    assert_is_filled(&server);
    let bytes = Telnet::to(&server).stat("data_bytes");
    run(&server, "compact", "").expect(0, &[]);
    drop(server);
    let server = start();
    assert_eq!(Telnet::to(&server).stat("data_bytes"), bytes);
    assert_a_dump_holds_all(&server);
    assert_is_filled(&server);
}

#[test]
fn the_largest_item_is_restored() {
    let [source, target] = [(); 2].map(|()| Tallyd::start(&["--cache", "-I", "64k"]));
    let (server, value) = (
        Server::At(source.address),
        "1".repeat((64 << 10) - r#"{"a":1}"#.len()),
    );
    server.expect(0, mutation("big", INSERT, &[put("a", "1")]));
    server.expect(0, store("set", "big", &value));
    run(&target, "restore", run(&source, "dump", "").expect(0, &[])).expect(0, &["1 restored"]);
}

/// The founder sends the others its copies as snapshots.
#[test]
fn from_a_single_node_to_the_rest_of_its_cluster() {
    let mut cluster = Cluster::planned(3, &["--groups", "1"]);
    fill(&cluster.start_alone(0));
    cluster.found();
    let stamped = [(0xc8, XATTR | MACRO, "cas", "\"${Mutation.CAS}\"")];
    let mut stamp = mutation(ITEMS[0], 0, &stamped);
    stamp.frames.push(0x50);
    let cas = Server::At(cluster.node(0).address).expect(0, stamp).cas;
    let on_own_copy = || look_up(ITEMS[0], 0x20, &[(0xc5, XATTR, "cas")]);
    for node in 0..3 {
        let server = Server::At(cluster.node(node).address);
        eventually("each copy has the same macro", || {
            answers(&server.ask(on_own_copy())) == [format!("\"{:#018x}\"", cas.swap_bytes())]
        });
    }
    cluster.kill(0);
    assert_is_filled(cluster.node(1));
    assert_a_dump_holds_all(cluster.node(2));
}
