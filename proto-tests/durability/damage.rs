//! Spoiled folders, through the real start, `tallyd check` and `tallyd check --repair`.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use memchr::memmem;

use super::client::{Client, numbered, set};
use super::folder::{Folder, stop};
use super::{noise, unix_time};
use crate::support::{Packet, Tallyd, Telnet, eventually};

const COUNT: usize = 20;
const LEN: usize = 200;
/// Where a segment's header holds the format version: see `docs/format.md`.
const VERSION_OFFSET: u64 = 8;

/// `COUNT` writes, each synced before the next, from a server that meets `end`.
fn written(end: fn(Tallyd)) -> Folder {
    let folder = Folder::new();
    let server = folder.start(&[]);
    let mut client = Client::to(&server);
    for number in 0..COUNT {
        client.ok(numbered(number, LEN));
    }
    end(server);
    folder
}

/// The segment that holds a numbered value, and the value's offset in it.
fn locate(folder: &Folder, number: usize) -> (PathBuf, u64) {
    let find = |file| {
        let offset = memmem::find(&fs::read(&file).unwrap(), &noise(number, LEN))?;
        Some((file, offset as u64))
    };
    folder.segments().into_iter().find_map(find).unwrap()
}

fn open(file: &Path) -> File {
    File::options().write(true).open(file).unwrap()
}

fn overwrite(file: &Path, offset: u64, bytes: &[u8]) {
    open(file).write_all_at(bytes, offset).unwrap();
}

fn name(file: &Path) -> &str {
    file.file_name().unwrap().to_str().unwrap()
}

/// The start and the check both fail, name `file` and change nothing. Returns the start's words.
#[track_caller]
fn expect_refused(folder: &Folder, file: &Path) -> String {
    let before = folder.contents();
    let refusal = folder.refusal(&[]);
    assert!(refusal.contains(name(file)), "{refusal}");
    let (sound, report) = folder.check(&[]);
    assert!(!sound && report.contains(name(file)), "{report}");
    assert!(folder.contents() == before, "the folder was changed");
    refusal
}

/// Repairs the fault in `file`, and returns a server on the result that has taken a write.
#[track_caller]
fn repair(folder: &Folder, file: &Path) -> Tallyd {
    let refusal = expect_refused(folder, file);
    assert!(refusal.contains("check --repair"), "{refusal}");

    let original = fs::read(file).ok();
    let (repaired, report) = folder.check(&["--repair"]);
    assert!(repaired && report.contains(name(file)), "{report}");
    assert!(report.to_lowercase().contains("lost"), "{report}");
    let after = folder.contents();
    let is_kept = |original| after.values().any(|bytes| bytes == original);
    assert!(
        original.as_ref().is_none_or(is_kept),
        "the original is gone"
    );

    folder.expect_sound();
    Client::to(&folder.start(&[])).ok(set("later", "kept"));
    let server = folder.start(&[]);
    assert_eq!(Client::to(&server).text("later").unwrap(), "kept");
    server
}

#[test]
fn a_torn_tail_is_set_aside_logged_and_cleared() {
    let folder = written(drop);
    // As if the power failed during the last write, before its end reached the disk.
    let (file, offset) = locate(&folder, COUNT - 1);
    overwrite(&file, offset + 100, &[0; 1000]);
    let before = folder.contents();
    folder.expect_sound();
    assert!(folder.contents() == before, "the check changed the folder");

    let server = folder.start(&[]);
    let log = server.log();
    assert!(log.contains("torn") && log.contains(name(&file)), "{log}");
    let mut client = Client::to(&server);
    client.expect_numbered(0..COUNT - 1, LEN);
    assert!(!client.has_numbered(COUNT - 1, LEN));
    client.ok(set("later", "kept"));
    drop(server);

    let remnant = &noise(COUNT - 1, LEN)[..100];
    let mut holders = folder.contents();
    holders.retain(|_, bytes| memmem::find(bytes, remnant).is_some());
    assert!(holders.len() == 1 && !holders.contains_key(&file));

    let server = folder.start(&[]);
    assert!(!server.log().contains("torn"), "{}", server.log());
    assert_eq!(Client::to(&server).text("later").unwrap(), "kept");
}

#[test]
fn damage_to_a_synced_write_stops_the_start_and_a_repair_loses_only_that_write() {
    // After a clean stop, even the last write is known to have been synced.
    for (end, damaged) in [(drop as fn(_), 5), (stop, 5), (stop, COUNT - 1)] {
        let folder = written(end);
        let (file, offset) = locate(&folder, damaged);
        overwrite(&file, offset + 100, b"rot");

        let refusal = folder.refusal(&[]);
        let mut numbers = refusal
            .split([' ', ':', ',', '\n'])
            .flat_map(str::parse::<u64>);
        let near = offset - LEN as u64..=offset;
        assert!(numbers.any(|n| near.contains(&n)), "{offset}: {refusal}");

        let server = repair(&folder, &file);
        let mut client = Client::to(&server);
        client.expect_numbered((0..COUNT).filter(|&n| n != damaged), LEN);
        assert!(!client.has_numbered(damaged, LEN));
    }
}

#[test]
fn a_file_cut_short_after_a_clean_stop_is_no_torn_tail() {
    let folder = written(stop);
    let (file, offset) = locate(&folder, 10);
    open(&file).set_len(offset).unwrap();
    Client::to(&repair(&folder, &file)).expect_numbered(0..10, LEN);
}

#[test]
fn a_damaged_header_stops_the_start_and_a_repair_saves_the_records() {
    let folder = written(stop);
    let (file, _) = locate(&folder, 0);
    overwrite(&file, 0, b"rot");
    Client::to(&repair(&folder, &file)).expect_numbered(0..COUNT, LEN);
}

#[test]
fn a_folder_that_has_lost_its_only_segment_does_not_start_empty() {
    for end in [drop, stop] {
        let folder = written(end);
        let (file, _) = locate(&folder, 0);
        fs::remove_file(&file).unwrap();
        expect_refused(&folder, &file);
    }
}

#[test]
fn a_missing_manifest_stops_the_start_and_a_repair_saves_the_records() {
    let folder = written(stop);
    let highest_cas = Client::to(&folder.start(&[])).ok(set("last", "")).cas;
    let manifest = folder.path.join("manifest");
    fs::remove_file(&manifest).unwrap();
    let server = repair(&folder, &manifest);
    Client::to(&server).expect_numbered(0..COUNT, LEN);
    assert!(Client::to(&server).ok(set("last", "")).cas > highest_cas);
}

#[test]
fn a_newer_format_is_neither_opened_nor_repaired() {
    let folder = written(stop);
    let (file, _) = locate(&folder, 0);
    overwrite(&file, VERSION_OFFSET, &[3]);
    let refusal = expect_refused(&folder, &file);
    assert!(refusal.contains("newer"), "{refusal}");

    let before = folder.contents();
    let (repaired, report) = folder.check(&["--repair"]);
    assert!(!repaired && report.contains("newer"), "{report}");
    assert!(folder.contents() == before, "the folder was changed");
}

#[test]
fn repairing_a_sound_folder_changes_nothing() {
    let folder = written(stop);
    let before = folder.contents();
    let (sound, report) = folder.check(&["--repair"]);
    assert!(sound, "{report}");
    assert!(folder.contents() == before, "the folder was changed");
}

#[test]
fn a_repair_does_not_let_a_delayed_flush_run_twice() {
    let folder = Folder::new();
    let server = folder.start(&[]);
    let mut client = Client::to(&server);
    client.ok(Packet::request("flush", "").extra(1));
    let due = unix_time() + 1;
    eventually("the flush is due", || unix_time() >= due);
    client.ok(Packet::request("noop", ""));
    client.ok(numbered(0, LEN));
    stop(server);

    // The record of the flush itself: 23 bytes of kind 3, with no fields or key, in keyspace 0.
    let (file, _) = locate(&folder, 0);
    let flush = [23, 0, 0, 0, 3, 0, 0, 0, 0, 0, 0];
    let offset = memmem::rfind(&fs::read(&file).unwrap(), &flush).unwrap();
    overwrite(&file, offset as u64, b"rot");
    let (_, report) = Folder::copy_of(&folder.path).check(&["--repair"]);
    assert!(report.contains("delayed flush"), "{report}");
    Client::to(&repair(&folder, &file)).expect_numbered(0..1, LEN);
}

#[test]
fn a_repair_raises_counters_to_their_highest_surviving_events() {
    let folder = Folder::new();
    let server = folder.start(&[]);
    let mut client = Client::to(&server);
    let writes = [
        ("Behind::2015062216::counter", "1"),
        ("Behind::2015062216::counter", "777777"),
        ("Behind::2015062216::5", "{}"),
        ("Absent::2015062216::counter", "888888"),
        ("Absent::2015062216::12", "{}"),
        ("Ahead::2015062216::counter", "9"),
        ("Ahead::2015062216::3", "{}"),
    ];
    writes
        .iter()
        .for_each(|(key, value)| drop(client.ok(set(key, *value))));
    stop(server);
    let file = &folder.segments()[0];
    for lost in ["777777", "888888"] {
        let offset = memmem::find(&fs::read(file).unwrap(), lost.as_bytes()).unwrap();
        overwrite(file, offset as u64, b"rot");
    }
    let server = repair(&folder, file);
    for (name, count) in [("Behind", "5"), ("Absent", "12"), ("Ahead", "9")] {
        let counter = Client::to(&server).text(&format!("{name}::2015062216::counter"));
        assert_eq!(counter.unwrap(), count, "{name}");
    }
}

#[test]
fn a_repair_saves_the_records_from_another_folders_manifest() {
    let (folder, other) = (written(stop), written(stop));
    fs::copy(other.path.join("manifest"), folder.path.join("manifest")).unwrap();
    expect_refused(&folder, &locate(&folder, 0).0);
    let (repaired, report) = folder.check(&["--repair"]);
    assert!(repaired && report.contains("the manifest"), "{report}");
    Client::to(&folder.start(&[])).expect_numbered(0..COUNT, LEN);
}

#[test]
fn a_bucket_whose_drop_is_lost_does_not_hide_its_successor() {
    let folder = Folder::new();
    let server = folder.start(&["--bucket", "shop"]);
    let mut telnet = Telnet::to(&server);
    assert_eq!(telnet.ask("bucket shop"), "OK");
    assert_eq!(telnet.set("k", "old"), "STORED");
    for request in ["bucket drop shop", "bucket create shop", "bucket shop"] {
        assert_eq!(telnet.ask(request), "OK");
    }
    assert_eq!(telnet.set("k", "new"), "STORED");
    stop(server);

    // The record of the drop: 23 bytes of kind 6, with no fields or key, in keyspace 1.
    let (file, drop) = (&folder.segments()[0], [23, 0, 0, 0, 6, 0, 0, 1, 0, 0, 0]);
    let offset = memmem::rfind(&fs::read(file).unwrap(), &drop).unwrap();
    overwrite(file, offset as u64, b"rot");
    let server = repair(&folder, file);
    let mut telnet = Telnet::to(&server);
    for (bucket, value) in [("shop", "new"), ("recovered-1", "old")] {
        assert_eq!(telnet.ask(&format!("bucket {bucket}")), "OK");
        assert_eq!(telnet.get("k").unwrap(), value);
    }
}

#[test]
fn an_intact_record_that_this_release_never_writes_stops_the_start() {
    for (kind, keyspace) in [(31, 0), (5, 0), (6, 0), (1, u32::MAX)] {
        let folder = written(stop);
        let (file, value) = locate(&folder, 0);
        let mut bytes = fs::read(&file).unwrap();
        let marker = u32::from_le_bytes(bytes[16..20].try_into().unwrap());
        let record = &mut bytes[value as usize - "k0".len() - 23..value as usize + LEN];
        record[8] = kind;
        record[11..15].copy_from_slice(&keyspace.to_le_bytes());
        let mut checksum = crc32fast::Hasher::new_with_initial(marker);
        checksum.update(&record[4..]);
        record[..4].copy_from_slice(&checksum.finalize().to_le_bytes());
        fs::write(&file, bytes).unwrap();
        let refusal = expect_refused(&folder, &file);
        assert!(refusal.contains("newer"), "{refusal}");
    }
}
