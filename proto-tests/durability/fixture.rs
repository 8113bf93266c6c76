//! Folders written by tallyd 0.1.0, which every later version must open.
//!
//! They are never regenerated: a new format gets a folder of its own. [`WRITES`] and
//! [`BUCKET_WRITES`] made them, each sent to a fresh server that was then stopped with SIGTERM.

use std::path::Path;

use super::folder::{Folder, stop};
use crate::support::Telnet;

const WRITES: &[(&str, &str)] = &[
    ("set flushed 0 0 1\r\nx", "STORED"),
    ("flush_all", "OK"),
    ("ma RouterError::2015062216::counter N0 J292", "HD"),
    ("incr RouterError::2015062216::counter 1", "293"),
    (
        "add RouterError::2015062216::293 0 0 10\r\n{\"port\":7}",
        "STORED",
    ),
    ("set flagged 4294967295 4000000000 1\r\nb", "STORED"),
    ("append flagged 0 0 1\r\nc", "STORED"),
    ("set touched 0 3600 0\r\n", "STORED"),
    ("touch touched 4100000000", "TOUCHED"),
    ("set deleted 0 0 1\r\nx", "STORED"),
    ("delete deleted", "DELETED"),
    ("ms chosen-cas 1 E12345\r\nc", "HD"),
    ("set stale 0 0 1\r\ns", "STORED"),
    ("md stale I", "HD"),
    ("flush_all 4200000000", "OK"),
];

const BUCKET_WRITES: &[(&str, &str)] = &[
    ("set k 0 0 7\r\ndefault", "STORED"),
    ("bucket create again", "OK"),
    ("bucket create dropped", "OK"),
    ("bucket create empty", "OK"),
    ("bucket create flushed", "OK"),
    ("bucket dropped", "OK"),
    ("set k 0 0 1\r\nx", "STORED"),
    ("bucket flushed", "OK"),
    ("set k 0 0 1\r\nx", "STORED"),
    ("flush_all", "OK"),
    ("bucket again", "OK"),
    ("set old 0 0 1\r\nx", "STORED"),
    ("bucket drop dropped", "OK"),
    ("bucket drop again", "OK"),
    ("bucket create again", "OK"),
    ("bucket again", "OK"),
    ("set k 0 0 5\r\nagain", "STORED"),
];

fn expect_buckets(folder: &Folder) {
    let server = folder.start(&[]);
    let mut client = Telnet::to(&server);
    let names = ["again", "default selected", "empty", "flushed"];
    assert_eq!(
        client.list("bucket"),
        names.map(|name| format!("BUCKET {name}"))
    );
    assert_eq!(client.stat("curr_items"), 2);
    assert_eq!(client.get("k").unwrap(), "default");
    assert_eq!(client.ask("bucket again"), "OK");
    assert_eq!(client.get("k").unwrap(), "again");
}

fn expect_contents(folder: &Folder) {
    let server = folder.start(&[]);
    let mut client = Telnet::to(&server);
    assert_eq!(client.list("keys").len(), 6);
    let counter = client.get("RouterError::2015062216::counter");
    assert_eq!(counter.unwrap(), "293");
    let event = client.get("RouterError::2015062216::293");
    assert_eq!(event.unwrap(), r#"{"port":7}"#);
    assert_eq!(
        client.list("get flagged"),
        ["VALUE flagged 4294967295 2", "bc"]
    );
    assert_eq!(client.list("get touched"), ["VALUE touched 0 0", ""]);
    assert_eq!(client.ask("mg chosen-cas c"), "HD c12345");
    assert_eq!(client.ask("mg stale"), "HD X W");
    let dump = client.list("lru_crawler metadump all").join("\n");
    assert!(dump.contains("key=flagged exp=4000000000 "), "{dump}");
    assert!(dump.contains("key=touched exp=4100000000 "), "{dump}");

    assert_eq!(client.ask("incr RouterError::2015062216::counter 1"), "294");
    drop(server);
    let counter = Telnet::to(&folder.start(&[])).get("RouterError::2015062216::counter");
    assert_eq!(counter.unwrap(), "294");
}

pub fn committed(name: &str) -> Folder {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folder = Folder::copy_of(&root.join("proto-tests/durability").join(name));
    folder.expect_sound();
    folder
}

fn written_today(writes: &[(&str, &str)]) -> Folder {
    let folder = Folder::new();
    let server = folder.start(&[]);
    let mut client = Telnet::to(&server);
    for (request, reply) in writes {
        assert_eq!(client.ask(request), *reply, "{request}");
    }
    stop(server);
    folder
}

#[test]
fn the_committed_folders_open() {
    expect_contents(&committed("format-1"));
    expect_buckets(&committed("format-1-buckets"));
}

#[test]
fn the_same_writes_give_the_same_contents_today() {
    expect_contents(&written_today(WRITES));
    expect_buckets(&written_today(BUCKET_WRITES));
}
