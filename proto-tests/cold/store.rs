//! What the model cannot see: what a read costs, races, and the life of a store's folder.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use fastrand::Rng;
use parking_lot::Mutex;
use tallyd::model::{Expiry, Selection};
use tallyd::storage::cold::{ColdStore, ExpiryCursor, Reader, Trees, Values};

use super::fake_trees::{FakeTrees, Operation, TreesState};
use super::reference::*;

fn events(series: &str, numbers: impl IntoIterator<Item = u64>) -> Items {
    numbers
        .into_iter()
        .map(|number| (event(series, number), Item::default()))
        .collect()
}

fn watched_store(watch: impl Fn(Operation) + Send + Sync + 'static) -> ColdStore {
    let hook = Arc::new(move |operation| {
        watch(operation);
        Ok(())
    });
    ColdStore::create(&FakeTrees::new(TreesState::default(), hook), NAME).unwrap()
}

/// A store, and how many entries it has read.
fn counting_store() -> (ColdStore, Arc<AtomicUsize>) {
    let reads = Arc::new(AtomicUsize::new(0));
    let counter = reads.clone();
    let count =
        move |operation| _ = counter.fetch_add((operation == Operation::Read).into(), SeqCst);
    (watched_store(count), reads)
}

#[test]
fn one_miss_shows_that_higher_events_are_absent() {
    let store = watched_store(drop);
    put(&store, &events("a", 1..=100));
    for series in ["a", "b"] {
        assert!(store.may_hold(&event(series, 500)));
        assert_eq!(
            get(&mut Reader::default(), &store, &event(series, 500)).unwrap(),
            None
        );
    }
    assert!(store.may_hold(&event("a", 100)) && !store.may_hold(&event("a", 101)));
    assert!(!store.may_hold(&event("b", 0)));
    put(&store, &events("a", [7, 200]));
    assert!(store.may_hold(&event("a", 200)) && !store.may_hold(&event("a", 201)));
}

#[test]
fn a_miss_that_overlaps_a_checkpoint_does_not_hide_its_events() {
    type Interruption = Box<dyn FnOnce() + Send>;
    for during in [Operation::Read, Operation::Commit] {
        let pending = Arc::new(Mutex::new(None::<Interruption>));
        let next = pending.clone();
        let store = Arc::new(watched_store(move |operation| {
            let interruption = next.lock().take_if(|_| operation == during);
            interruption.into_iter().for_each(|run| run());
        }));
        let (reading, writing) = (store.clone(), store.clone());
        let miss: Interruption =
            Box::new(move || _ = Reader::default().get(&reading, &event("a", 9)));
        let write: Interruption = Box::new(move || put(&writing, &events("a", [1])));
        let (outer, inner) = if during == Operation::Read {
            (miss, write)
        } else {
            (write, miss)
        };
        *pending.lock() = Some(inner);
        outer();
        assert!(pending.lock().is_none());
        assert!(store.may_hold(&event("a", 1)), "{during:?}");
    }
}

#[test]
fn neighbours_share_a_read_but_stores_do_not() {
    let ((store, reads), other) = (counting_store(), watched_store(drop));
    put(&store, &events("a", 0..128));
    put(&other, &events("b", 0..128));
    reads.store(0, SeqCst);
    let mut reader = Reader::default();
    assert!((0..128).all(|number| reader.get(&store, &event("a", number)).unwrap().is_some()));
    assert_eq!(reads.load(SeqCst), 2);
    assert_eq!(get(&mut reader, &other, &event("a", 127)).unwrap(), None);
}

#[test]
fn a_prefix_inside_a_number_reads_only_its_runs() {
    let (store, reads) = counting_store();
    put(&store, &events("a", 0..20_000));
    (0..200).for_each(|series| put(&store, &events(&format!("a{series}"), [123])));
    reads.store(0, SeqCst);
    let prefix = Selection::Range(event("a", 123), Some(event("a", 124)));
    let expected = events(
        "a",
        [123].into_iter().chain(1230..1240).chain(12_300..12_400),
    );
    assert_eq!(drain(store.scan(prefix, Values::Wanted)).unwrap(), expected);
    // Four runs, and the end of each of about twenty ranges.
    assert!(reads.load(SeqCst) < 30, "{reads:?}");
}

#[test]
fn overwriting_an_expiry_leaves_nothing_behind() {
    let store = watched_store(drop);
    let sizes = (1000..1005).map(|time| {
        let mut item = Item::default();
        item.attributes.expiry = Expiry(time);
        put(
            &store,
            &[(b"k".into(), item.clone()), (event("a", 1), item)].into(),
        );
        store.disk_bytes()
    });
    let sizes: Vec<_> = sizes.collect();
    assert_eq!(sizes, [sizes[0]; 5]);
}

#[test]
fn a_cursor_finds_what_expires_behind_it() {
    let store = watched_store(drop);
    let expiring = |key: Vec<u8>, time| {
        let mut item = Item::default();
        item.attributes.expiry = Expiry(time);
        (key, item)
    };
    put(
        &store,
        &[expiring(event("a", 1), 10), expiring(event("a", 2), 30)].into(),
    );
    let mut cursor = ExpiryCursor::default();
    let mut expired = |now| store.expired(now, &mut cursor, 10).unwrap();
    assert_eq!(expired(20), [event("a", 1).into()]);
    assert_eq!(expired(21), []);
    assert!(expired(30).contains(&event("a", 2).into()));
    put(&store, &[expiring(b"late".into(), 5)].into());
    assert!(expired(30).contains(&b"late"[..].into()));
}

#[test]
fn values_too_large_for_one_fetch_all_arrive() {
    let store = watched_store(drop);
    let large = |key: Vec<u8>| {
        let value = key.repeat((3 << 20) / key.len());
        (
            key,
            Item {
                value,
                ..Item::default()
            },
        )
    };
    let keys = (0..4).flat_map(|number| [event("a", number), format!("k{number}").into()]);
    let items = keys.map(large).collect();
    put(&store, &items);
    assert!(everything(&store).unwrap() == items);
}

#[test]
fn a_removed_store_goes_with_its_last_reader() {
    let folder = tempfile::tempdir().unwrap();
    let trees = trees_in(folder.path());
    let store = ColdStore::create(&trees, NAME).unwrap();
    let items = [(b"k".into(), Item::random(&mut Rng::with_seed(1), 100))].into();
    put(&store, &items);
    assert_eq!(trees.list().unwrap(), [NAME]);
    assert!(ColdStore::open(&trees, NAME).is_err(), "it is already open");
    let scan = store.scan(Selection::All, Values::Wanted);
    trees.remove(NAME).unwrap();
    drop(store);
    assert!(trees.list().unwrap().is_empty());
    assert_eq!(drain(scan).unwrap(), items);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_restart_clears_what_a_crash_left() {
    let folder = tempfile::tempdir().unwrap();
    let trees = trees_in(folder.path());
    for name in [NAME, "half-removed"] {
        put(
            &ColdStore::create(&trees, name).unwrap(),
            &events("a", 0..10),
        );
    }
    let (before, path) = (files(folder.path()), |name| folder.path().join(name));
    fs::write(
        before[0].with_file_name("0000000008-0000000009.table"),
        "torn",
    )
    .unwrap();
    fs::rename(
        path("cold-half-removed/manifest"),
        path("cold-half-removed/removed"),
    )
    .unwrap();
    fs::create_dir(path("cold-half-made")).unwrap();

    assert_eq!(trees.list().unwrap(), [NAME]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    assert_eq!(
        everything(&ColdStore::open(&trees, NAME).unwrap()).unwrap(),
        events("a", 0..10)
    );
    assert_eq!(files(folder.path()), before);
}
