//! Spoiled cold files, through the real server, `tallyd check` and `tallyd check --repair`.

use std::fs;
use std::path::{Path, PathBuf};

use memchr::memmem;
use serde_json::json;

use super::client::{Client, OK, incr, numbered, set, store};
use super::folder::{Folder, stop};
use super::indexes::rows;
use super::noise;
use crate::query_service::post;
use crate::support::{Packet, Response, Tallyd, Telnet, tallyd};

const COUNTER: &str = "Login::2015062216::counter";
const EVENTS: usize = 300;
/// Each has a block to itself.
const DOCUMENTS: usize = 4;
const LEN: usize = 40_000;

fn run(server: &Tallyd, words: &[&str]) -> (bool, String) {
    let mut command = tallyd();
    let address = server.address.to_string();
    let output = command.args(words).args(["--server", &address]).output();
    let output = output.unwrap();
    let printed = String::from_utf8_lossy(&output.stderr);
    (output.status.success(), printed.into())
}

fn compact_and_stop(server: Tallyd) {
    let (has_succeeded, printed) = run(&server, &["compact"]);
    assert!(has_succeeded, "{printed}");
    stop(server);
}

/// A counter, its events, some documents and an index, all in one table and none in the log.
fn checkpointed() -> Folder {
    let folder = Folder::new();
    let server = folder.start(&[]);
    rows(&server, "CREATE INDEX by_n ON default (n)");
    let mut client = Client::to(&server);
    client.quietly((1..=EVENTS).map(|n| {
        let event = json!({ "n": n }).to_string();
        store("addq", &format!("Login::2015062216::{n}"), 0, 0, event)
    }));
    client.ok(set(COUNTER, EVENTS.to_string()));
    (0..DOCUMENTS).for_each(|n| drop(client.ok(numbered(n, LEN))));
    compact_and_stop(server);
    folder
}

fn table(folder: &Folder) -> PathBuf {
    let mut files = folder.files();
    files.retain(|file| file.extension().is_some_and(|end| end == "table"));
    assert_eq!(files.len(), 1, "{files:?}");
    files.remove(0)
}

fn tree(folder: &Folder) -> PathBuf {
    table(folder).parent().unwrap().into()
}

fn flip_a_bit_in(file: &Path, wanted: &[u8]) {
    let mut bytes = fs::read(file).unwrap();
    let offset = memmem::find(&bytes, wanted).unwrap();
    bytes[offset] ^= 4;
    fs::write(file, bytes).unwrap();
}

/// The check must say `words` and change nothing. Returns a server on the repaired folder, on which
/// the counts and any index agree with the items and a write has lasted.
#[track_caller]
fn repair(folder: &Folder, words: &str) -> Tallyd {
    let before = folder.contents();
    let (is_sound, report) = folder.check(&[]);
    assert!(!is_sound && report.contains(words), "{report}");
    assert!(folder.contents() == before, "the check changed the folder");
    let (is_repaired, report) = folder.check(&["--repair"]);
    assert!(is_repaired && report.contains("lost"), "{report}");
    assert!(!folder.path.join("repaired").exists(), "{report}");
    folder.expect_sound();

    Client::to(&folder.start(&[])).ok(set("later", "kept"));
    let server = folder.start(&[]);
    assert_eq!(Client::to(&server).text("later").unwrap(), "kept");
    assert_eq!(Response::get(&server, "/health", &[]).status, 200);
    let keys = rows(&server, "SELECT RAW META().id FROM default");
    let count = Telnet::to(&server).stat("curr_items");
    assert_eq!(count, keys.as_array().unwrap().len() as u64);
    let [indexed, scanned] = ["n", "n + 0"].map(|n| {
        let statement = format!("SELECT RAW COUNT(*) FROM default WHERE {n} > 0");
        rows(&server, &statement)
    });
    assert_eq!(indexed, scanned);
    server
}

#[track_caller]
fn refuse_and_repair(folder: &Folder, words: &str) -> Tallyd {
    let refusal = folder.refusal(&[]);
    assert!(refusal.contains(words), "{refusal}");
    assert!(refusal.contains("check --repair"), "{refusal}");
    repair(folder, words)
}

#[track_caller]
fn expect_everything(server: &Tallyd) {
    let mut client = Client::to(server);
    client.expect_numbered(0..DOCUMENTS, LEN);
    assert_eq!(client.ok(incr(COUNTER)).number(), EVENTS as u64 + 1);
    let events = rows(server, "SELECT RAW COUNT(*) FROM default WHERE n > 0");
    assert_eq!(events, json!([EVENTS]));
}

#[test]
fn a_flipped_bit_is_an_error_that_names_the_file_and_never_a_miss() {
    let folder = checkpointed();
    let table = table(&folder);
    flip_a_bit_in(&table, b"Login::");
    let (server, file) = (folder.start(&[]), table.to_str().unwrap());

    let mut client = Client::to(&server);
    let get = Packet::request("get", COUNTER);
    for request in [get, incr(COUNTER), store("add", COUNTER, 0, 0, "0")] {
        let reply = client.call(request);
        let message = String::from_utf8_lossy(&reply.value);
        assert!(reply.status != OK && message.contains(file), "{message}");
    }
    for request in ["get", "mg", "ma", "keys"] {
        let reply = Telnet::to(&server).ask(&format!("{request} {COUNTER}"));
        let is_error = reply.starts_with("SERVER_ERROR");
        assert!(is_error && reply.contains(file), "{request}: {reply}");
    }
    let statement = "SELECT RAW META().id FROM default";
    let (_, reply) = post(&server, json!({ "statement": statement }));
    assert!(reply["errors"].to_string().contains(file), "{reply}");
    let dump = folder.path.with_file_name("dump");
    let (has_succeeded, printed) = run(&server, &["dump", dump.to_str().unwrap()]);
    assert!(!has_succeeded && printed.contains(file), "{printed}");
    let health = Response::get(&server, "/health", &[]);
    assert!(health.status == 503 && health.body.contains(file));
    client.expect_numbered(0..DOCUMENTS, LEN);
    stop(server);

    let original = fs::read(&table).unwrap();
    expect_everything(&repair(&folder, file));
    assert!(folder.contents().values().any(|kept| *kept == original));
}

#[test]
fn a_repair_loses_only_the_damaged_block() {
    let folder = checkpointed();
    let table = table(&folder);
    flip_a_bit_in(&table, &noise(1, LEN)[1000..1020]);
    let server = repair(&folder, table.to_str().unwrap());
    let mut client = Client::to(&server);
    client.expect_numbered([0, 2, 3], LEN);
    assert!(!client.has_numbered(1, LEN));
}

#[test]
fn a_table_that_is_missing_or_cut_short_stops_the_start() {
    let folder = checkpointed();
    let file = table(&folder);
    let bytes = fs::read(&file).unwrap();
    fs::write(&file, &bytes[..LEN * 5 / 2]).unwrap();
    Client::to(&refuse_and_repair(&folder, file.to_str().unwrap())).expect_numbered(0..2, LEN);

    let folder = checkpointed();
    let file = table(&folder);
    fs::remove_file(&file).unwrap();
    refuse_and_repair(&folder, file.to_str().unwrap());
}

#[test]
fn a_trees_manifest_is_rebuilt_from_its_tables() {
    let folder = checkpointed();
    let manifest = tree(&folder).join("manifest");
    fs::remove_file(&manifest).unwrap();
    expect_everything(&refuse_and_repair(&folder, manifest.to_str().unwrap()));
}

#[test]
fn cold_files_that_are_gone_do_not_pass_for_an_empty_bucket() {
    let folder = checkpointed();
    fs::remove_dir_all(tree(&folder)).unwrap();
    refuse_and_repair(&folder, "cold-0-* is missing");
}

#[test]
fn cold_files_from_an_older_backup_are_noticed() {
    let folder = checkpointed();
    let (tree, mut backup) = (tree(&folder), folder.contents());
    backup.retain(|file, _| file.starts_with(&tree));
    let server = folder.start(&[]);
    Client::to(&server).ok(set("newer", ""));
    compact_and_stop(server);
    fs::remove_dir_all(&tree).unwrap();
    fs::create_dir(&tree).unwrap();
    (backup.iter()).for_each(|(file, bytes)| fs::write(file, bytes).unwrap());
    expect_everything(&refuse_and_repair(&folder, "older than the log"));
}

#[test]
fn cold_files_outlive_a_lost_log() {
    let folder = checkpointed();
    for file in [folder.segments(), vec![folder.path.join("manifest")]].concat() {
        fs::remove_file(file).unwrap();
    }
    expect_everything(&refuse_and_repair(&folder, ".log is missing"));
}
