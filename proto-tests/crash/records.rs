//! What goes into the log for a change, and what a restart makes of it.

use tallyd::engine::{Admin, Handle};
use tallyd::model::{
    Attributes, Fetch, ItemChange, ItemView, Key, Mutation, Stamp, Store, StoreMode, Ttl,
};
use tallyd::storage::log::{Burden, Fsync, Priority, Record, survey};

use super::fake_disk::{FakeDisk, Faults, Image};
use super::workload::{START, Workload, items_in, recover};

const NANOS: u64 = 1_000_000_000;

fn key() -> Key<'static> {
    Key::new(b"k").unwrap()
}

fn set(handle: &mut Handle, store: Store) -> u64 {
    handle
        .blocking(|handle| handle.store(key(), store))
        .unwrap()
        .change
        .cas
}

#[test]
fn a_cas_is_the_time_or_one_more_than_the_last() {
    let disk = FakeDisk::new(Image::default(), Faults::default());
    let start = |now| Handle::new(recover(&disk, now, Fsync::Always).unwrap());
    let (mut handle, time) = (start(START), u64::from(START) * NANOS);
    assert_eq!(set(&mut handle, Store::default()), time);
    assert_eq!(set(&mut handle, Store::default()), time + 1);
    let chosen = Store {
        new_cas: Some(2 * time),
        ..Store::default()
    };
    assert_eq!(set(&mut handle, chosen), 2 * time);
    handle.barrier().wait().unwrap();

    let after_a_step_back = set(&mut start(START - 100), Store::default());
    assert!((time + 3..time + 100 * NANOS).contains(&after_a_step_back));
    assert_eq!(
        set(&mut start(START + 500), Store::default()),
        time + 500 * NANOS
    );
}

#[test]
fn a_set_that_has_already_expired_has_a_stamp_of_its_own() {
    let mut handle = Handle::new(Workload::new(0, Fsync::Always, Faults::default()).engine);
    let first = set(&mut handle, Store::default());
    let expired = Store {
        ttl: Ttl(-1),
        ..Store::default()
    };
    let stored = handle.store(Key::new(b"other").unwrap(), expired).unwrap();
    assert_eq!(stored.change.stamp, Stamp(first + 1));
}

#[test]
fn a_touch_or_an_append_logs_only_what_changed() {
    let workload = Workload::new(0, Fsync::Always, Faults::default());
    let mut handle = Handle::new(workload.engine.clone());
    let store = |mode, value| Store {
        mode,
        value,
        ..Store::default()
    };
    set(&mut handle, store(StoreMode::Set, &[b'x'; 1000]));
    let before = workload.log().space().used();
    set(&mut handle, store(StoreMode::Append, b">"));
    set(&mut handle, store(StoreMode::Prepend, b"<"));
    let touch = Fetch {
        touch: Some(Ttl(100)),
        ..Fetch::default()
    };
    handle
        .blocking(|handle| handle.fetch(key(), touch, |_, _| ()))
        .unwrap();
    assert!(workload.log().space().used() - before < 200);
}

#[test]
fn extended_attributes_and_tombstones_come_back() {
    let workload = Workload::new(0, Fsync::Always, Faults::default());
    let put = |key, value, deleted| {
        let attributes = Attributes {
            cas: 7,
            flags: 9,
            deleted,
            ..Attributes::default()
        };
        let content = ItemView {
            key,
            value,
            xattrs: b"attributes",
            attributes,
        };
        Record::new(0, Stamp(1), Mutation::Item(ItemChange::Put(content)))
    };
    let records = [put(b"k", b"value", false), put(b"gone", b"", true)];
    for record in records {
        (workload.log())
            .append(&record.encode(), Priority::Overdraft, Burden::default())
            .unwrap();
    }
    workload.log().write().unwrap();

    let disk = FakeDisk::new(workload.disk.state().image.clone(), Faults::default());
    let mut was_found = false;
    survey(&disk, |batch, _| {
        was_found |= batch.eq(records);
        Ok(())
    })
    .unwrap();
    assert!(was_found);
    let engine = recover(&disk, START, Fsync::Always).unwrap();
    assert_eq!(
        (engine.usage().items, items_in(&engine)["default"].0.len()),
        (1, 1)
    );
    let parts = Handle::new(engine).inspect(key(), |item, _| {
        (item.value().to_vec(), item.flags(), item.xattrs().to_vec())
    });
    assert_eq!(parts, Ok(Some((b"value".into(), 9, b"attributes".into()))));
}

#[test]
fn a_dropped_buckets_number_is_not_given_out_again() {
    let mut workload = Workload::new(0, Fsync::Always, Faults::default());
    let mut handle = Handle::new(workload.engine.clone());
    Admin(&mut handle).create_bucket("first").unwrap();
    Admin(&mut handle).drop_bucket("first").unwrap();
    for _ in 0..3 {
        workload.blocking(|w| w.set("k", 200, Ttl(0))).unwrap();
        workload.catch_up();
    }
    let disk = FakeDisk::new(workload.disk.state().image.clone(), Faults::default());
    let mut handle = Handle::new(recover(&disk, START, Fsync::Always).unwrap());
    Admin(&mut handle).create_bucket("second").unwrap();
    handle.barrier().wait().unwrap();
    let mut last = 0;
    survey(&disk, |batch, _| {
        last = batch.last().map_or(last, |record| record.keyspace);
        Ok(())
    })
    .unwrap();
    assert_eq!(last, 2);
}
