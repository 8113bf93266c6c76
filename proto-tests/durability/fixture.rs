//! A folder written by tallyd 0.1.0, which every later version must open.
//!
//! It is never regenerated: a new format gets a folder of its own beside it. [`WRITES`] made it,
//! sent in order to a fresh server that was then stopped with SIGTERM.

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

#[test]
fn the_committed_folder_opens() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folder = Folder::copy_of(&root.join("proto-tests/durability/format-1"));
    folder.expect_sound();
    expect_contents(&folder);
}

#[test]
fn the_same_writes_give_the_same_contents_today() {
    let folder = Folder::new();
    let server = folder.start(&[]);
    let mut client = Telnet::to(&server);
    for (request, reply) in WRITES {
        assert_eq!(client.ask(request), *reply, "{request}");
    }
    stop(server);
    expect_contents(&folder);
}
