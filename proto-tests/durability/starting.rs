//! What a start does with its folder, and when it refuses one.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

use super::MIB;
use super::client::{Client, numbered, set};
use super::folder::{Folder, stop};
use crate::support::{Packet, Tallyd, tallyd};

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
fn a_store_many_times_its_memory_reopens_under_the_same_limit_or_a_smaller_one() {
    const LENS: [usize; 2] = [30_000, 300];
    const LARGE: usize = 400;
    const ALL: usize = LARGE + 3000;
    let folder = Folder::new();
    let server = folder.start(&["-m", "4", "--fsync", "everysec"]);
    let mut client = Client::to(&server);
    (0..LARGE).for_each(|n| drop(client.ok(numbered(n, LENS[0]))));
    client.quietly((0..LARGE / 2).map(|n| Packet::request("deleteq", format!("k{n}"))));
    (LARGE..ALL).for_each(|n| drop(client.ok(numbered(n, LENS[1]))));
    drop(server);

    for limit in ["4", "1"] {
        let server = folder.start(&["-m", limit]);
        let mut client = Client::to(&server);
        client.expect_numbered(LARGE / 2..LARGE, LENS[0]);
        client.expect_numbered(LARGE..ALL, LENS[1]);
        assert!(!(0..LARGE / 2).any(|n| client.has_numbered(n, LENS[0])));
    }
}

#[test]
fn a_value_larger_than_the_memory_is_stored() {
    let folder = Folder::new();
    let server = folder.start(&["-m", "1"]);
    let mut client = Client::to(&server);
    (0..3).for_each(|n| drop(client.ok(numbered(n, 3 * MIB))));
    client.expect_numbered(0..3, 3 * MIB);
}

#[test]
fn a_smaller_largest_value_drops_nothing() {
    let folder = Folder::new();
    Client::to(&folder.start(&[])).ok(numbered(0, 100_000));
    Client::to(&folder.start(&["-I", "1k"])).expect_numbered([0], 100_000);
}
