//! What a start does with its folder, and when it refuses one.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

use super::MIB;
use super::client::{Client, numbered, set};
use super::folder::{Folder, stop};
use crate::support::{Packet, Tallyd, tallyd};

const OUT_OF_MEMORY: u16 = 0x82;

#[test]
fn the_default_folder_is_private_and_its_full_path_is_logged() {
    let home = TempDir::new().unwrap();
    let server = Tallyd::start_in(home.path(), &[]);
    Client::to(&server).ok(set("key", "kept"));

    let folder = home.path().canonicalize().unwrap().join("tallyd-data");
    let log = server.log();
    assert!(log.contains(folder.to_str().unwrap()), "{log}");
    stop(server);
    let files = fs::read_dir(&folder).unwrap().map(|e| e.unwrap().path());
    for path in files.chain([folder]) {
        let mode = path.metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{path:?} has mode {mode:o}");
    }

    let check = tallyd().current_dir(&home).arg("check").output().unwrap();
    assert!(check.status.success(), "{check:?}");
    let server = Tallyd::start_in(home.path(), &[]);
    assert_eq!(Client::to(&server).text("key").unwrap(), "kept");
}

#[test]
fn a_cache_touches_no_disk() {
    let home = TempDir::new().unwrap();
    let server = Tallyd::start_in(home.path(), &["--cache"]);
    Client::to(&server).ok(set("key", "forgotten"));
    stop(server);
    assert_eq!(fs::read_dir(&home).unwrap().count(), 0);
}

#[test]
fn a_second_process_is_refused_and_disturbs_nothing() {
    let folder = Folder::new();
    let first = folder.start(&[]);
    Client::to(&first).ok(numbered(0, 10));

    let refusal = folder.refusal(&[]);
    assert!(refusal.contains(folder.path.to_str().unwrap()), "{refusal}");
    assert!(refusal.contains("in use"), "{refusal}");
    let (repaired, report) = folder.check(&["--repair"]);
    assert!(!repaired && report.contains("in use"), "{report}");

    Client::to(&first).ok(numbered(1, 10));
    drop(first);
    Client::to(&folder.start(&[])).expect_numbered(0..2, 10);
}

#[test]
fn a_lock_on_the_lock_file_alone_keeps_a_server_out() {
    let folder = Folder::new();
    stop(folder.start(&[]));
    // All that another host would see of this one over NFS.
    let lock = fs::File::open(folder.path.join("lock")).unwrap();
    lock.try_lock().unwrap();
    assert!(folder.refusal(&[]).contains("in use"));
}

#[test]
fn a_file_in_place_of_the_folder_is_named_and_left_alone() {
    let folder = Folder::new();
    fs::write(&folder.path, "notes").unwrap();
    let refusal = folder.refusal(&[]);
    assert!(refusal.contains(folder.path.to_str().unwrap()), "{refusal}");
    assert_eq!(fs::read(&folder.path).unwrap(), b"notes");
}

#[test]
fn checking_a_mistyped_path_fails_and_creates_nothing() {
    let folder = Folder::new();
    for flags in [&[][..], &["--repair"]] {
        let (sound, report) = folder.check(flags);
        assert!(
            !sound && report.contains(folder.path.to_str().unwrap()),
            "{report}"
        );
        assert!(!folder.path.exists());
    }
}

#[test]
fn a_full_store_reopens_under_the_same_limit() {
    const LIMIT: &[&str] = &["-m", "4", "--fsync", "everysec"];
    const LENS: [usize; 2] = [30_000, 300];
    let folder = Folder::new();
    let server = folder.start(LIMIT);
    let mut client = Client::to(&server);
    // The log then holds more than the memory ever did, and in items of two sizes.
    let (large, _) = client.fill(0, LENS[0], 4 * MIB);
    client.quietly((0..large / 2).map(|n| Packet::request("deleteq", format!("k{n}"))));
    let (small, refusal) = client.fill(large, LENS[1], 4 * MIB);
    assert_eq!(refusal.status, OUT_OF_MEMORY);
    drop(server);

    let server = folder.start(LIMIT);
    let mut client = Client::to(&server);
    client.expect_numbered(large / 2..large, LENS[0]);
    client.expect_numbered(large..small, LENS[1]);
    assert!(
        !client.has_numbered(small, LENS[1]),
        "a refused write is back"
    );
}

#[test]
fn a_smaller_limit_stops_the_start_with_the_size_needed() {
    const LEN: usize = 50_000;
    let folder = Folder::new();
    let server = folder.start(&["-m", "8"]);
    let (stored, _) = Client::to(&server).fill(0, LEN, 8 * MIB);
    stop(server);

    let refusal = folder.refusal(&["-m", "2"]);
    let (_, advice) = refusal.rsplit_once("-m ").expect(&refusal);
    let needed: String = advice.chars().take_while(char::is_ascii_digit).collect();
    assert!(["7", "8", "9"].contains(&needed.as_str()), "{refusal}");
    Client::to(&folder.start(&["-m", &needed])).expect_numbered(0..stored, LEN);
}

#[test]
fn a_smaller_limit_opens_what_is_left_after_deletes() {
    const LEN: usize = 50_000;
    let folder = Folder::new();
    let server = folder.start(&["-m", "8"]);
    let mut client = Client::to(&server);
    let (stored, _) = client.fill(0, LEN, 8 * MIB);
    client.quietly((10..stored).map(|n| Packet::request("deleteq", format!("k{n}"))));
    stop(server);
    Client::to(&folder.start(&["-m", "2"])).expect_numbered(0..10, LEN);
}

#[test]
fn a_smaller_largest_value_drops_nothing() {
    let folder = Folder::new();
    Client::to(&folder.start(&[])).ok(numbered(0, 100_000));
    Client::to(&folder.start(&["-I", "1k"])).expect_numbered([0], 100_000);
}
