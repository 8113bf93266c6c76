//! Opening the folders that release 0.1.0 wrote, with a crash at each step and no free space.

use std::fs;
use std::path::Path;

use tallyd::engine::Handle;
use tallyd::model::{Key, Store};
use tallyd::storage::log::{Disk, Fsync};

use super::fake_disk::{FakeDisk, Faults, Image};
use super::recovered;
use super::workload::{START, items_in, recover};

const FIXTURES: [&str; 3] = ["format-1", "format-1-buckets", "format-1-indexes"];

fn image_of(fixture: &str) -> Image {
    let disk = FakeDisk::new(Image::default(), Faults::default());
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("proto-tests/durability");
    for entry in fs::read_dir(root.join(fixture))
        .unwrap()
        .map(Result::unwrap)
    {
        let file = disk.create(entry.file_name().to_str().unwrap()).unwrap();
        file.write(0, &fs::read(entry.path()).unwrap()).unwrap();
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
