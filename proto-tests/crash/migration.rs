//! Opening the folders that release 0.1.0 wrote, with a crash at each step and no free space.

use std::fs;
use std::path::Path;

use tallyd::engine::{Checkpointer, Handle};
use tallyd::model::{Key, Store};
use tallyd::storage::log::{Disk, Fsync};

use super::fake_disk::{FakeDisk, Faults, Image};
use super::recovered;
use super::workload::{START, items_in, recover};
use crate::cold::fake_trees::Operation;

const FIXTURES: [&str; 3] = ["format-1", "format-1-buckets", "format-1-indexes"];

fn image_of(fixture: &str) -> Image {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("proto-tests/durability");
    let entries = fs::read_dir(root.join(fixture))
        .unwrap()
        .map(Result::unwrap);
    image_with(entries.map(|entry| {
        let name = entry.file_name().into_string().unwrap();
        (name, fs::read(entry.path()).unwrap())
    }))
}

fn image_with(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Image {
    let disk = FakeDisk::new(Image::default(), Faults::default());
    for (name, bytes) in files {
        let file = disk.create(&name).unwrap();
        file.write(0, &bytes).unwrap();
        file.sync().unwrap();
    }
    disk.sync().unwrap();
    disk.state().image.clone()
}

#[test]
fn a_crash_at_any_step_of_a_migration_on_a_full_disk_loses_nothing() {
    let mut random = fastrand::Rng::with_seed(0);
    for image in FIXTURES.map(image_of) {
        let (whole, _) = recovered(image.clone(), START, Faults::default()).unwrap();
        assert!(whole.values().any(|(items, _)| !items.is_empty()));
        let full = Faults {
            taken: FakeDisk::CAPACITY - image.used(),
            ..Faults::default()
        };
        let (items, steps) = recovered(image, START, full).unwrap();
        assert!(items == whole);
        for step in steps.iter().cycle().take(4 * steps.len()) {
            let (items, _) = recovered(step.after_power_cut(&mut random), START, full).unwrap();
            assert!(items == whole);
        }
    }
}

#[test]
fn a_cas_after_a_migration_is_above_all_before_even_if_the_clock_is_behind() {
    let disk = FakeDisk::new(image_of("format-1"), Faults::default());
    let engine = recover(&disk, START - 86_400, Fsync::Always).unwrap();
    let items = items_in(&engine).remove("default").unwrap().0;
    let highest = items.values().map(|(_, attributes)| attributes.cas).max();
    let stored = Handle::new(engine).store(Key::new(b"k").unwrap(), Store::default());
    assert!(Some(stored.unwrap().change.cas) > highest);
}

/// A log in format 1, written from `docs/format.md`. Its first segment alone names the bucket and
/// the index, and each has a flush of the default bucket and then some new items in both.
fn long_log(segments: u64, items_each: u64) -> Image {
    const MARKER: u64 = 0x0123_4567_89ab_cdef;
    let header = |magic: &[u8], fields: &[u64]| {
        let mut bytes = [magic, &1u32.to_le_bytes()].concat();
        bytes.extend(fields.iter().flat_map(|field| field.to_le_bytes()));
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    };
    let mut sequence = 0u64;
    let mut record = |kind: u8, keyspace: u32, key: &str, value: &str| {
        sequence += 1;
        let rest = [
            &[kind, key.len() as u8][..],
            &(value.len() as u32).to_le_bytes(),
            &keyspace.to_le_bytes(),
            &sequence.to_le_bytes().repeat(2),
            &[0, 0, 0, 0, 255, 255, 255, 255],
            key.as_bytes(),
            value.as_bytes(),
        ]
        .concat();
        let mut checksum = crc32fast::Hasher::new_with_initial(MARKER as u32);
        checksum.update(&rest);
        [&checksum.finalize().to_le_bytes()[..], &rest].concat()
    };
    let manifest = header(b"tallyman", &[MARKER, 1, segments, 32, 1]);
    let mut files = vec![(
        "manifest".to_owned(),
        [&manifest[..], &vec![0; 4096]].concat(),
    )];
    for number in 1..=segments {
        let mut records = record(3, 0, "", "");
        if number == 1 {
            records.extend(record(5, 1, "", "shop"));
            records.extend(record(7, 1, "", "one\0index one"));
        }
        records.extend(record(
            1,
            0,
            &format!("key{number}"),
            "flushed but for the last",
        ));
        for item in 0..items_each {
            records.extend(record(
                1,
                1,
                &format!("key{number}-{item}"),
                &"x".repeat(1000),
            ));
        }
        let mut file = header(b"tallyseg", &[MARKER, number]);
        let offset = (file.len() as u64).to_le_bytes();
        let (len, closes) = (records.len() as u32, u32::from(number < segments));
        let batch = [
            &MARKER.to_le_bytes()[..],
            &offset,
            &len.to_le_bytes(),
            &closes.to_le_bytes(),
        ]
        .concat();
        let checksum = crc32fast::hash(&[&batch[..], &number.to_le_bytes(), &offset].concat());
        file.extend([&batch[..], &checksum.to_le_bytes(), &records].concat());
        files.push((format!("segment-{number:010}.log"), file));
    }
    image_with(files)
}

#[test]
fn a_log_is_migrated_on_a_disk_that_has_no_room_for_a_second_copy() {
    let (segments, items_each) = (12, 6);
    let image = long_log(segments, items_each);
    let faults = Faults {
        taken: FakeDisk::CAPACITY - image.used() * 3 / 2,
        ..Faults::default()
    };
    let (whole, steps) = recovered(image.clone(), START, faults).unwrap();
    let (shop, indexes) = &whole["shop"];
    assert_eq!(
        (shop.len() as u64, indexes.len()),
        (segments * items_each, 1)
    );
    assert_eq!(Vec::from_iter(whole["default"].0.keys()), [b"key12"]);

    // A start whose checkpoints failed has left empty trees, with the names that the next will want.
    let failing = Some(Operation::Commit);
    let disk = FakeDisk::new(image, Faults { failing, ..faults });
    drop(recover(&disk, START, Fsync::Always));
    let disk = FakeDisk::new(disk.state().image.clone(), faults);
    let engine = recover(&disk, START, Fsync::Always).unwrap();
    assert_eq!(Checkpointer::new(&engine).unwrap().run(), Ok(()));
    assert_eq!(engine.check_writable(), Ok(()));

    let mut random = fastrand::Rng::with_seed(0);
    for step in steps.iter().step_by(19) {
        let (items, _) = recovered(step.after_power_cut(&mut random), START, faults).unwrap();
        assert!(items == whole);
    }
}
