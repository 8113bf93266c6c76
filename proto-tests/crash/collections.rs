//! What a start makes of the collections in a log.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::thread;

use tallyd::engine::{Admin, Checkpointer, Engine, Handle};
use tallyd::model::{
    Attempt, Key, KeyspaceChange, ManifestChange, Manifests, MaxTtl, Mutation, Stamp, Store,
};
use tallyd::storage::log::{Burden, Fsync, Priority, Record};

use super::fake_disk::{FakeDisk, Faults, Image};
use super::workload::{START, recover};

const COLLECTIONS: usize = 6;

type Change = fn(&mut Admin) -> Attempt<()>;

fn create(path: &str) -> ManifestChange {
    ManifestChange::CreateCollection(path.into(), MaxTtl::OfBucket)
}

fn state(engine: &Engine) -> String {
    let usage = engine.usage_by_keyspace().into_iter();
    let usage = usage.map(|(name, it)| (name, it.items, it.quota, it.retention, it.max_ttl));
    format!("{:?} {:?}", Vec::from_iter(usage), engine.manifests())
}

/// A bucket with every setting, and an item in each of its collections.
fn fill(engine: &Arc<Engine>) {
    let mut handle = Handle::new(engine.clone());
    let settings: [Change; 5] = [
        |it| it.create_bucket("b"),
        |it| it.change_manifest(&ManifestChange::CreateScope("b:s".into())),
        |it| {
            it.change_manifest(&ManifestChange::SetBucketTtl(
                "b".into(),
                NonZeroU32::new(99),
            ))
        },
        |it| it.set_quota("b", Some(1000)),
        |it| it.set_retention("b", NonZeroU32::new(7200)),
    ];
    for change in settings {
        handle.blocking(|it| change(&mut Admin(it))).unwrap();
    }
    for path in (0..COLLECTIONS).map(|n| format!("b:s:c{n}")) {
        (handle.blocking(|it| Admin(it).change_manifest(&create(&path)))).unwrap();
        handle.select(path.as_bytes()).unwrap();
        (handle.blocking(|it| it.store(Key::new(b"k").unwrap(), Store::default()))).unwrap();
    }
}

#[test]
fn a_change_to_several_survives_a_crash_whole_or_not_at_all() {
    let changes: [Change; 5] = [
        |it| it.change_manifest(&create("b:s:new")),
        |it| it.set_quota("b", Some(2000)),
        |it| it.flush_bucket("b"),
        |it| it.change_manifest(&ManifestChange::DropScope("b:s".into())),
        |it| it.drop_bucket("b"),
    ];
    let disk = FakeDisk::new(Image::default(), Faults::default());
    let engine = recover(&disk, START, Fsync::Always).unwrap();
    fill(&engine);
    Checkpointer::new(&engine).unwrap().run().unwrap();
    for (number, change) in changes.into_iter().enumerate() {
        let (before, mut handle, mut images) =
            (state(&engine), Handle::new(engine.clone()), vec![]);
        let log = engine.log().unwrap();
        thread::scope(|scope| {
            let changing = scope.spawn(|| handle.blocking(|it| change(&mut Admin(it))).unwrap());
            let (mut is_last, mut written) = (false, None);
            while !is_last {
                is_last = changing.is_finished();
                log.write().unwrap();
                if written.replace(log.safe()) != Some(log.safe()) {
                    images.push(disk.state().image.clone());
                }
            }
        });
        let restart = |image| {
            let disk = FakeDisk::new(image, Faults::default());
            state(&recover(&disk, START, Fsync::Always).unwrap())
        };
        let (after, found) = (
            state(&engine),
            Vec::from_iter(images.into_iter().map(restart)),
        );
        assert_ne!(after, before);
        assert_eq!(found.last(), Some(&after), "change {number}");
        for state in found {
            assert!(
                state == before || state == after,
                "change {number}: {state}"
            );
        }
    }
}

#[test]
fn a_collection_that_the_manifests_have_lost_keeps_its_items_as_a_bucket() {
    let disk = FakeDisk::new(Image::default(), Faults::default());
    let engine = recover(&disk, START, Fsync::Always).unwrap();
    fill(&engine);
    let (log, none) = (engine.log().unwrap(), Manifests::default().encode());
    let loss = Record::new(
        0,
        Stamp(1),
        Mutation::Keyspace(KeyspaceChange::Manifests(&none)),
    );
    (log.append(&loss.encode(), Priority::Overdraft, Burden::default())).unwrap();
    log.write().unwrap();

    let disk = FakeDisk::new(disk.state().image.clone(), Faults::default());
    let restarted = recover(&disk, START, Fsync::Always).unwrap();
    let mut found = restarted.usage_by_keyspace();
    found.retain(|(name, usage)| name.starts_with("recovered-") && usage.items == 1);
    assert_eq!(found.len(), COLLECTIONS);
}
