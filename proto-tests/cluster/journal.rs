//! The journal's reads and wake-ups, and what it does about damage and a full disk.

use std::io::ErrorKind;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use tallyd::storage::journal::{Journal, StreamId};
use tallyd::storage::log::{self, Disk, Folder, Fsync, is_out_of_space};

use crate::crash::fake_disk::{FakeDisk, Faults, Image};

const STREAM: StreamId = (3, 1);
const IDLE: StreamId = (4, 1);

fn payload(index: u64) -> Bytes {
    format!("entry {index:0194}").into()
}

fn open(disk: &FakeDisk) -> std::io::Result<Journal> {
    Journal::open(Arc::new(disk.clone()))
}

fn copy(disk: &FakeDisk) -> FakeDisk {
    FakeDisk::new(disk.state().image.clone(), Faults::default())
}

/// Entries `0..count`, each flushed alone. A segment takes about 15.
fn filled(count: u64) -> (FakeDisk, Journal) {
    let disk = FakeDisk::new(Image::default(), Faults::default());
    let journal = open(&disk).unwrap();
    assert!(disk.list().unwrap().is_empty());
    journal.set_vote(IDLE, "vote".into());
    for index in 0..count {
        journal.append(STREAM, index, payload(index));
        journal.flush().unwrap();
    }
    (disk, journal)
}

/// Changes a byte of an entry, and returns the name of its file.
fn rot(disk: &FakeDisk, index: u64) -> String {
    let holds_it = |name: &String| {
        let file = disk.open(name).unwrap();
        let mut bytes = vec![0; file.size().unwrap() as usize];
        file.read(0, &mut bytes).unwrap();
        let found = memchr::memmem::find(&bytes, &payload(index));
        found.is_some_and(|offset| file.write(offset as u64, b"E").is_ok())
    };
    disk.list().unwrap().into_iter().find(holds_it).unwrap()
}

fn expect_refusal(disk: &FakeDisk, name: &str) {
    let refusal = open(disk).err().expect("it opened").to_string();
    assert!(refusal.contains(name), "{refusal}");
}

#[test]
fn reads_come_from_memory_or_disk_and_stop_at_the_limit() {
    let (_, journal) = filled(40);
    let expected = |range: std::ops::Range<u64>| range.map(payload).collect::<Vec<_>>();
    assert_eq!(journal.cached(STREAM, 0..40, usize::MAX), None);
    assert_eq!(journal.cached(STREAM, 38..99, 1000), Some(expected(38..40)));
    assert_eq!(journal.cached((9, 9), 0..9, 1000), Some(Vec::new()));
    assert_eq!(journal.read(STREAM, 5..40, 0).unwrap(), expected(5..6));
    assert_eq!(journal.read(STREAM, 5..40, 600).unwrap(), expected(5..8));

    (40..43).for_each(|index| journal.append(STREAM, index, payload(index)));
    journal.truncate_from(STREAM, 42);
    assert_eq!(journal.unsynced_bytes(), 400);
    journal.flush().unwrap();
    assert_eq!((journal.unsynced_bytes(), journal.flushes()), (0, 41));
}

#[test]
fn purging_what_is_in_the_way_shrinks_it_and_keeps_old_votes() {
    let (disk, journal) = filled(200);
    assert!(journal.disk_bytes() > 40_000);
    assert_eq!(journal.in_the_way_of(journal.disk_bytes()), []);
    let [(STREAM, through)] = journal.in_the_way_of(20_000)[..] else {
        panic!("one stream has entries");
    };
    journal.purge(STREAM, through, "note".into());
    journal.flush().unwrap();
    assert!((14_000..21_000).contains(&journal.disk_bytes()));
    let reopened = open(&copy(&disk)).unwrap();
    assert_eq!(reopened.state(STREAM).entries, through + 1..200);
    assert_eq!(reopened.vote(IDLE).unwrap(), "vote");
}

#[test]
fn damage_to_any_synced_entry_is_refused_by_name() {
    let (disk, journal) = filled(40);
    for index in 0..40 {
        let disk = copy(&disk);
        expect_refusal(&disk, &rot(&disk, index));
    }
    let name = rot(&disk, 3);
    let error = journal.read(STREAM, 0..9, usize::MAX).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidData);
    assert!(error.to_string().contains(&name), "{error}");
}

#[test]
fn any_missing_or_shortened_file_is_refused_by_name() {
    let (disk, _) = filled(40);
    // A start notes how long the last segment is.
    open(&disk).unwrap();
    let names = disk.list().unwrap();
    assert!(names.len() > 3);
    for name in names {
        let (missing, shortened) = (copy(&disk), copy(&disk));
        missing.remove(&name).unwrap();
        expect_refusal(&missing, &name);
        shortened.open(&name).unwrap().truncate(40).unwrap();
        expect_refusal(&shortened, &name);
    }
}

#[test]
fn a_purge_frees_a_full_disk_even_behind_entries_that_do_not_fit() {
    // With the entries in older segments, and with all in the newest.
    for count in [60, 13] {
        let (disk, journal) = filled(count);
        let used = disk.state().image.used();
        disk.state().faults.taken = FakeDisk::CAPACITY - used;
        (count..count + 5).for_each(|index| journal.append(STREAM, index, payload(index)));
        let (sender, synced) = mpsc::channel();
        journal.when_synced(Box::new(move |outcome| sender.send(outcome).unwrap()));
        for _ in 0..50 {
            journal.set_vote(STREAM, "again".into());
            assert!(is_out_of_space(&journal.flush().unwrap_err()));
        }
        assert!(journal.is_waiting() && !journal.has_failed() && synced.try_recv().is_err());

        journal.purge(STREAM, count - 1, "note".into());
        journal.flush().unwrap();
        synced.try_recv().unwrap().unwrap();
        let reopened = open(&copy(&disk)).unwrap();
        assert_eq!(reopened.state(STREAM).entries, count..count + 5);
        assert_eq!(reopened.vote(IDLE).unwrap(), "vote");
    }
}

#[test]
fn a_failed_sync_is_final() {
    let (disk, journal) = filled(1);
    disk.state().faults.syncs_before_failure = Some(0);
    for index in 1..3 {
        journal.append(STREAM, index, payload(index));
        let (sender, synced) = mpsc::channel();
        journal.when_synced(Box::new(move |outcome| sender.send(outcome).unwrap()));
        assert!(journal.flush().is_err() && journal.has_failed());
        assert!(synced.try_recv().unwrap().is_err());
    }
}

#[test]
fn waiters_wake_for_work_and_only_then() {
    let (_, journal) = filled(1);
    assert!(journal.has_work().now_or_never().is_none() && !journal.is_waiting());
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    std::thread::scope(|scope| {
        scope.spawn(|| runtime.unwrap().block_on(journal.has_work()));
        std::thread::sleep(Duration::from_millis(20));
        journal.set_vote(STREAM, "vote".into());
    });
    assert!(journal.has_work().now_or_never().is_some() && journal.is_waiting());
}

#[test]
fn a_flush_of_several_batches_and_segments_survives_on_a_real_disk() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Journal::open(Arc::new(Folder::create(folder.path()).unwrap())).unwrap();
    let large = |index: u64| Bytes::from(vec![index as u8; 3 << 20]);
    let journal = open();
    for indexes in [0..6, 6..7] {
        indexes.for_each(|index| journal.append(STREAM, index, large(index)));
        journal.flush().unwrap();
    }
    drop(journal);
    assert!(folder.path().join("raft-0000000002").exists());
    let found = open().read(STREAM, 0..9, usize::MAX).unwrap();
    assert!(found.into_iter().eq((0..7).map(large)));
}

#[test]
fn the_engines_log_and_its_repair_leave_the_clusters_files_alone() {
    let (disk, journal) = filled(20);
    disk.create("cluster").unwrap().write(0, b"id").unwrap();
    crate::crash::workload::recover(&disk, 1, Fsync::Always).unwrap();
    log::survey(&disk, |_, _| Ok(())).unwrap();
    disk.remove("manifest").unwrap();
    log::repair(&disk, 0).unwrap();
    assert_eq!(disk.open("cluster").unwrap().size().unwrap(), 2);
    assert_eq!(open(&disk).unwrap().state(STREAM), journal.state(STREAM));
}
