//! Merges: the room that they need, the space that they give back, and their failures.

use std::fs;
use std::ops::ControlFlow;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use fastrand::Rng;
use tallyd::storage::cold::{ColdStore, Reader, Summary, Trees};
use tempfile::TempDir;

use super::reference::*;

fn new_store() -> (TempDir, ColdStore) {
    let folder = tempfile::tempdir().unwrap();
    let store = ColdStore::create(&trees_in(folder.path()), NAME).unwrap();
    (folder, store)
}

/// About 1,000 bytes each.
fn random_items(seed: u64, count: u64) -> Items {
    let mut rng = Rng::with_seed(seed);
    let key = |n| {
        if n % 4 == 0 {
            format!("user::{n}").into()
        } else {
            event("a", n)
        }
    };
    (0..count)
        .map(|n| (key(n), Item::random(&mut rng, 1000)))
        .collect()
}

#[test]
fn deletes_give_space_back_in_small_steps() {
    let (folder, store) = new_store();
    let mut items = random_items(1, 3000);
    put(&store, &items);
    let mut rng = Rng::with_seed(2);
    let deleted: Items;
    (deleted, items) = items.into_iter().partition(|_| rng.u8(..10) > 0);
    delete(&store, deleted.keys());

    let (full, room) = (
        bytes_in(folder.path()),
        trees_in(folder.path()).room_needed(),
    );
    assert!(room < full / 4);
    let mut is_due = true;
    while is_due {
        let (size, written) = (bytes_in(folder.path()), store.bytes_written());
        is_due = store.merge_step().unwrap();
        assert!(size + (store.bytes_written() - written) <= full + room);
    }
    assert!(bytes_in(folder.path()) < full / 4);
    assert!(everything(&store).unwrap() == items);
}

#[test]
fn a_full_merge_reports_progress_and_leaves_no_garbage() {
    let (folder, store) = new_store();
    put(&store, &random_items(1, 1000));
    let once = bytes_in(folder.path());
    put(&store, &random_items(2, 1000));
    let mut reports = Vec::new();
    let mut note = |done, total| {
        reports.push((done, total));
        ControlFlow::Continue(())
    };
    store.merge_all(&mut note).unwrap();
    let (done, total) = reports[reports.len() - 1];
    assert!(reports.len() > 3 && reports.is_sorted() && done == total);
    assert!(bytes_in(folder.path()) < once + once / 20);
    assert!(everything(&store).unwrap() == random_items(2, 1000));
}

#[test]
fn the_entries_of_a_dropped_index_go() {
    let (folder, store) = new_store();
    let mut rng = Rng::with_seed(1);
    let entries = (0..3000).map(|n| ((n % 3, Item::random(&mut rng, 300).value), true));
    checkpoint(
        &store,
        &Writes::new(),
        &entries.collect(),
        Summary::default(),
    )
    .unwrap();
    let full = bytes_in(folder.path());
    let count = |id| {
        store
            .index_entries(id, &(vec![]..vec![0xff; 301]), false, 9999)
            .unwrap()
            .len()
    };
    store.keep_indexes([1]);
    while store.merge_step().unwrap() {}
    assert!(bytes_in(folder.path()) < full / 2);
    store
        .merge_all(&mut |_, _| ControlFlow::Continue(()))
        .unwrap();
    assert_eq!([0, 1, 2].map(count), [0, 1000, 0]);
}

#[test]
fn a_store_is_behind_until_it_is_merged() {
    let (_folder, store) = new_store();
    assert!(!store.is_behind());
    (0..40).for_each(|seed| put(&store, &random_items(seed, 2)));
    assert!(store.is_behind());
    while store.merge_step().unwrap() {}
    assert!(!store.is_behind());
}

#[test]
fn failed_writes_leave_no_files_and_can_be_retried() {
    let (folder, store) = new_store();
    put(&store, &random_items(1, 200));
    put(&store, &random_items(2, 200));
    // The tables can be written, but the manifest that would publish them cannot.
    let obstacle = files(folder.path())[0].with_file_name("manifest.next");
    fs::create_dir(&obstacle).unwrap();
    let before = files(folder.path());
    let writes = random_items(3, 200)
        .into_iter()
        .map(|(key, item)| (key, Some(item)))
        .collect();
    let write = || checkpoint(&store, &writes, &IndexWrites::new(), Summary::default());
    assert!(write().is_err() && store.merge_step().is_err());
    assert_eq!(files(folder.path()), before);
    assert!(everything(&store).unwrap() == random_items(2, 200));

    fs::remove_dir(obstacle).unwrap();
    write().unwrap();
    while store.merge_step().unwrap() {}
    assert!(everything(&store).unwrap() == random_items(3, 200));
}

#[test]
fn reads_and_checkpoints_run_beside_merges() {
    let (_folder, store) = new_store();
    let is_done = AtomicBool::new(false);
    put(&store, &random_items(0, 150));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(SeqCst) {
                store.merge_step().unwrap();
                assert_eq!(everything(&store).unwrap().len(), 150);
            }
        });
        let writer = scope.spawn(|| {
            let mut reader = Reader::default();
            for seed in 1..15 {
                let items = random_items(seed, 150);
                put(&store, &items);
                for (key, item) in items {
                    assert!(get(&mut reader, &store, &key).unwrap() == Some(item));
                }
            }
        });
        let outcome = writer.join();
        is_done.store(true, SeqCst);
        outcome.unwrap();
    });
}
