//! What each command does with attributes: the same in memory, on disk and on a cluster.

use std::sync::Arc;

use serde_json::{Value, json};
use tallyd::engine::{Config, ManualClock};

use super::*;
use crate::queries::database::Database;
use crate::support::Trio;

const MAX_VALUE: usize = 200_000;
const THREE_DAYS: u32 = 3 * 86_400;

fn config() -> Config {
    Config {
        max_value: MAX_VALUE,
        ..Config::store()
    }
}

fn check_all(server: &Server, clock: &ManualClock) {
    writes_keep_them(server);
    deletes_keep_only_the_systems(server);
    tombstones_are_staged_and_replaced(server);
    macros_and_virtual_attributes(server);
    they_count_towards_the_largest_value(server);
    time_passes(server, clock);
}

#[test]
fn in_memory() {
    let database = Database::new(config());
    let server = Server::Engine(database.engine.clone());
    check_all(&server, &database.clock);
    bad_requests_change_nothing(&server);
}

#[test]
fn on_disk() {
    let database = Database::cold_with(config());
    check_all(&Server::Engine(database.engine.clone()), &database.clock);
}

#[test]
fn on_a_cluster() {
    let clock = Arc::new(ManualClock::new(1_735_689_600));
    let trio = Trio::found(&config(), &clock);
    check_all(&Server::At(trio.nodes[0].addresses()[0]), &clock);
}

fn writes_keep_them(server: &Server) {
    // An event is stored in a run, and any other key by itself.
    for key in ["kept", "Kept::2025010100::1"] {
        let specs = [put("a.b", "[1]"), put("_s", "2"), set_value("\0")];
        server.expect(0, mutation(key, INSERT, &specs));
        let writes = [
            store("replace", key, "{}"),
            mutation(key, 0, &[(0xc8, 0, "n", "1")]),
            store("set", key, "1"),
            Packet::request("append", key).value("0"),
            Packet::request("prepend", key).value("2"),
            (Packet::request("incr", key).wide_extra(1).wide_extra(0)).extra(0),
            Packet::request("touch", key).extra(1000),
        ];
        for write in writes {
            let name = write.name();
            server.expect(0, write);
            assert_eq!(server.xattrs(key, &["a.b", "_s"]), "0: [1] 2", "{name}");
        }
        assert_eq!(server.ask(Packet::request("get", key)).value, b"211");
    }
}

fn deletes_keep_only_the_systems(server: &Server) {
    let removals = [
        Packet::request("delete", "gone"),
        mutation("gone", 0, &[(0x04, 0, "", "")]),
    ];
    for removal in removals {
        let specs = [put("user", "1"), put("_s", "{\"a\": 2}")];
        server.expect(0, mutation("gone", INSERT, &specs));
        server.expect(0, removal);
        let paths = ["user", "_s", "$document.deleted", "$document.exptime"];
        assert_eq!(server.xattrs("gone", &paths), "d3: c0 {\"a\": 2} true 0");
        server.expect(1, look_up("gone", 0, &[(0xc5, XATTR, "_s")]));
        server.expect(1, mutation("gone", 0, &[put("_s", "3")]));
        for name in ["get", "exists", "delete", "lock"] {
            server.expect(1, Packet::request(name, "gone"));
        }
        server.expect(1, store("replace", "gone", "1"));
    }
    server.expect(0, store("set", "gone", "1"));
    assert_eq!(server.xattrs("gone", &["$XTOC"]), "0: []");
    server.expect(0, mutation("gone", 0, &[put("user", "1")]));
    server.expect(0, Packet::request("delete", "gone"));
    assert_eq!(server.xattrs("gone", &["$XTOC"]), "absent");
}

/// As a transaction inserts a key.
fn tombstones_are_staged_and_replaced(server: &Server) {
    let change = |flags, spec| mutation("new", flags | ACCESS_DELETED, &[spec]);
    let first = server.bury("new", &[put("txn.id", "1")]);
    server.expect(2, change(INSERT | AS_DELETED, put("txn.id", "2")));
    server.expect(2, change(AS_DELETED, put("txn.id", "2")).cas(first + 1));
    server.expect(0xd7, change(0, set_value("1")));
    let taken = server.expect(0xcd, change(AS_DELETED, put("txn.id", "2")).cas(first));
    assert!(taken.cas > first);
    let specs = [(0xc5, XATTR, "txn.id"), (0x00, 0, "")];
    let read = server.expect(0xd3, look_up("new", ACCESS_DELETED, &specs));
    assert_eq!(answers(&read), ["2", "c0"]);
    assert_eq!(read.cas, taken.cas);

    server.expect(0xcd, change(0, remove("txn")).cas(taken.cas));
    assert_eq!(server.xattrs("new", &["txn"]), "absent");
    server.expect(2, change(AS_DELETED, put("txn.id", "3")).cas(taken.cas));

    server.bury("new", &[put("txn.id", "4")]);
    server.expect(0, store("add", "new", "{}"));
    assert_eq!(server.xattrs("new", &["txn"]), "cc: c0");
}

fn macros_and_virtual_attributes(server: &Server) {
    let expand = |path, name| (0xc8, XATTR | MACRO, path, name);
    // The second is worked on as a large document.
    for padding in [String::from("0"), "1".repeat(100_000)] {
        let set = Packet::request("set", "m").extra(7).extra(0).value("[]");
        let old = server.expect(0, set).cas;
        let specs = [
            put("padding", &padding),
            expand("cas", "\"${Mutation.CAS}\""),
            expand("seqno", "\"${Mutation.seqno}\""),
            expand("crc", "\"${Mutation.value_crc32c}\""),
            expand("old", "\"${$document.CAS}\""),
            put("plain", "\"${Mutation.CAS}\""),
            set_value("123456789"),
        ];
        let cas = server.expect(0, mutation("m", 0, &specs)).cas;
        let (swapped, paths) = (cas.swap_bytes(), ["cas", "seqno", "crc", "old", "plain"]);
        // The checksum is CRC-32C's published check value.
        let expected = format!(
            r#"0: "0x{swapped:016x}" "0x{cas:016x}" "0xe3069283" "0x{old:016x}" "${{Mutation.CAS}}""#
        );
        assert_eq!(server.xattrs("m", &paths), expected);
        let document = server.xattrs("m", &["$document"]);
        let expected = json!({
            "CAS": format!("0x{cas:016x}"),
            "seqno": format!("0x{cas:016x}"),
            "revid": cas.to_string(),
            "last_modified": "1735689600",
            "datatype": ["json", "xattr"],
            "deleted": false,
            "exptime": 0,
            "flags": 7,
            "value_bytes": 9,
            "value_crc32c": "0xe3069283",
        });
        assert_eq!(document[3..].parse::<Value>().unwrap(), expected);
    }
    let names = r#"0: ["padding","cas","seqno","crc","old","plain"]"#;
    assert_eq!(server.xattrs("m", &["$XTOC"]), names);

    let specs = [
        (0xc8, XATTR | BINARY, "b", "\0\x01"),
        (0xcf, XATTR, "n", "2"),
        set_value("{}"),
        (0xcf, 0, "n", "3"),
    ];
    let counted = server.expect(0, mutation("m", 0, &specs)).value;
    assert_eq!(counted, b"\x01\0\0\0\0\0\x012\x03\0\0\0\0\0\x013");
    let specs = [(0xc5, XATTR | BINARY, "b"), (0xc5, XATTR, "b")];
    let both = ["\0\x01", "\"cb-content-base64-encoded:AAE=\""];
    assert_eq!(answers(&server.ask(look_up("m", 0, &specs))), both);
}

fn they_count_towards_the_largest_value(server: &Server) {
    let half = "1".repeat(MAX_VALUE / 2);
    server.expect(0, mutation("big", UPSERT, &[put("a", &half)]));
    server.expect(3, mutation("big", 0, &[put("b", &half)]));
    server.expect(3, mutation("big", 0, &[set_value(&half)]));
    server.expect(3, store("set", "big", &half));
    server.expect(5, Packet::request("append", "big").value(&*half));
    assert_eq!(server.xattrs("big", &["a", "b"]), format!("cc: {half} c0"));
    assert_eq!(server.ask(Packet::request("get", "big")).value, b"{}");
}

fn time_passes(server: &Server, clock: &ManualClock) {
    server.bury("old", &[put("a", "1")]);
    server.expect(0, mutation("brief", UPSERT, &[put("_s", "1")]));
    server.expect(0, Packet::request("touch", "brief").extra(10));
    clock.advance(THREE_DAYS - 1);
    // Nothing has been written since, and a transaction's age is told by this.
    let now = format!("\"{}\"", 1_735_689_600 + THREE_DAYS - 1);
    let paths = ["a", "$vbucket.HLC.now"];
    assert_eq!(server.xattrs("old", &paths), format!("cd: 1 {now}"));
    assert_eq!(server.xattrs("brief", &["_s"]), "absent");
    clock.advance(1);
    assert_eq!(server.xattrs("old", &["a"]), "absent");
}

fn bad_requests_change_nothing(server: &Server) {
    let cas = server.expect(0, store("set", "k", "{}")).cas;
    let refusals: [(u16, &[Spec]); 12] = [
        (0x87, &[put("sixteen_letters_", "1")]),
        (0x87, &[put("#a", "1")]),
        (0x87, &[put("_", "1")]),
        (0x87, &[put("[0]", "1")]),
        (0x87, &[put("", "1")]),
        (0x87, &[(0x01, XATTR, "", "{\"$document\":1}")]),
        (0xd4, &[(0xc8, 0, "a", "1"), put("a", "1")]),
        (0xce, &[(0xc8, MACRO, "a", "\"${Mutation.CAS}\"")]),
        (0xd0, &[(0xc8, XATTR | MACRO, "a", "\"${Mutation.x}\"")]),
        (0x04, &[(0xce, XATTR | MACRO, "a", "\"${Mutation.CAS}\"")]),
        (0xd2, &[put("$document.flags", "1")]),
        (0xcb, &[(0x04, XATTR, "a", "")]),
    ];
    for (status, specs) in refusals {
        server.expect(status, mutation("k", 0, specs));
    }
    let unknown = (0xc8, XATTR | MACRO, "b", "\"${$document.x}\"");
    let failures: [(&[u8], &[Spec]); 4] = [
        (b"\x01\0\xc5", &[put("a", "1"), put("b", "{")]),
        (b"\x01\0\xd5", &[put("a", "1"), unknown]),
        (b"\x01\0\xc0", &[put("a", "1"), (0xc9, 0, "b", "")]),
        (b"\x00\0\xc0", &[remove("a"), (0xc9, 0, "b", "")]),
    ];
    for (failure, specs) in failures {
        assert_eq!(server.expect(0xcc, mutation("k", 0, specs)).value, failure);
    }
    let unchanged = format!("cc: [] \"0x{cas:016x}\" d1");
    assert_eq!(
        server.xattrs("k", &["$XTOC", "$document.CAS", "$other"]),
        unchanged
    );
    server.expect(0, mutation("k", 0, &[put("fifteen_letters", "1")]));
}
