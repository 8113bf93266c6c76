//! Damage is an error that names its file, and a repair saves the rest.

use std::fs;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use tallyd::model::Expiry;
use tallyd::storage::cold::{self, ColdError, ColdStore, ExpiryCursor, Reader, Summary};
use tempfile::TempDir;

use super::reference::*;

/// A store of two checkpoints, the second of which changes and deletes some of the first.
struct Fixture {
    folder: TempDir,
    older: Items,
    items: Items,
}

fn summary() -> Summary {
    Summary {
        segment: 9,
        complete_indexes: vec![(1, 1)],
        ..Summary::default()
    }
}

impl Fixture {
    fn new() -> Fixture {
        let folder = tempfile::tempdir().unwrap();
        let store = ColdStore::create(&trees_in(folder.path()), NAME).unwrap();
        let mut rng = Rng::with_seed(1);
        let mut item = |cas| {
            let len = if rng.u8(..20) == 0 { 5000 } else { 200 };
            let mut item = Item::random(&mut rng, len);
            (item.attributes.cas, item.attributes.expiry) = (cas, Expiry(rng.u32(1..100)));
            item
        };
        let keys = (0..40).flat_map(|n| {
            [
                event("a", n * 8),
                format!("user::{n}").into(),
                format!("{n}::counter").into(),
            ]
        });
        let older: Items = keys.map(|key| (key, item(1))).collect();
        put(&store, &older);
        let changed = older.keys().step_by(3).enumerate();
        let writes: Writes = changed
            .map(|(n, key)| (key.clone(), (n % 4 > 0).then(|| item(2))))
            .collect();
        checkpoint(&store, &writes, &[((1, vec![5]), true)].into(), summary()).unwrap();
        let mut items = older.clone();
        items.retain(|key, _| !writes.contains_key(key));
        items.extend(
            writes
                .into_iter()
                .filter_map(|(key, item)| Some((key, item?))),
        );
        Fixture {
            folder,
            older,
            items,
        }
    }

    fn path(&self) -> &Path {
        self.folder.path()
    }

    fn copy(&self) -> Fixture {
        let folder = tempfile::tempdir().unwrap();
        for file in files(self.path()) {
            let copy = folder.path().join(file.strip_prefix(self.path()).unwrap());
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::copy(file, copy).unwrap();
        }
        Fixture {
            folder,
            older: self.older.clone(),
            items: self.items.clone(),
        }
    }

    /// Whatever is read must be right, and every error must name the file.
    fn assert_noticed(&self, file: &Path) {
        let trees = trees_in(self.path());
        let names_file = |error: ColdError| {
            assert!(error.is_damage(), "{error}");
            assert!(
                error.to_string().contains(file.to_str().unwrap()),
                "{error}"
            );
        };
        let problems = cold::check(&trees, NAME);
        assert_eq!(problems.len(), 1);
        problems.into_iter().for_each(names_file);
        let store = match ColdStore::open(&trees, NAME) {
            Ok(store) => store,
            Err(error) => return names_file(error),
        };
        assert_eq!(store.summary(), summary());
        let mut reader = Reader::default();
        for key in self.older.keys().step_by(5) {
            let is_right = |found: Option<_>| assert!(found.as_ref() == self.items.get(key));
            get(&mut reader, &store, key).map_or_else(names_file, is_right);
        }
        everything(&store).map_or_else(names_file, |items| assert!(items == self.items));
    }

    /// Repairs the store, checks that it agrees with itself, and returns its items and the report.
    fn repair(&self) -> (Items, cold::Repair) {
        let trees = trees_in(self.path());
        let repair = cold::repair(&trees, NAME).unwrap();
        assert!(cold::check(&trees, NAME).is_empty());
        let store = ColdStore::open(&trees, NAME).unwrap();
        let items = everything(&store).unwrap();
        let entries = store
            .index_entries(1, &(vec![]..vec![9]), false, 9)
            .unwrap();
        if repair.losses.is_empty() {
            assert!(items == self.items && store.summary() == summary() && entries.len() == 1);
        } else {
            assert!(store.summary().needs_recount && store.summary().complete_indexes.is_empty());
            assert!(entries.is_empty());
        }
        let mut reader = Reader::default();
        for (key, older) in &self.older {
            let found = get(&mut reader, &store, key).unwrap();
            assert!(found.as_ref() == items.get(key));
            assert!(
                found.is_none_or(|found| found == *older || Some(&found) == self.items.get(key))
            );
        }
        let mut expired = store
            .expired(100, &mut ExpiryCursor::default(), 999)
            .unwrap();
        expired.sort();
        assert!(expired.iter().map(|key| &key[..]).eq(items.keys()));
        (items, repair)
    }

    fn manifest(&self) -> PathBuf {
        self.path().join(format!("cold-{NAME}/manifest"))
    }
}

fn flip(file: &Path, bit: usize) {
    let mut bytes = fs::read(file).unwrap();
    bytes[bit / 8] ^= 1 << (bit % 8);
    fs::write(file, bytes).unwrap();
}

fn bits_in(file: &Path) -> usize {
    8 * file.metadata().unwrap().len() as usize
}

#[test]
fn a_flipped_bit_is_never_a_wrong_answer() {
    let (fixture, mut rng) = (Fixture::new(), Rng::with_seed(1));
    for file in files(fixture.path()) {
        let bits = bits_in(&file);
        // A table's index, filter and description are in its last bytes.
        for from in [
            0,
            bits.saturating_sub(8 * 1800),
            bits.saturating_sub(8 * 250),
        ]
        .repeat(15)
        {
            let bit = rng.usize(from..bits);
            println!("bit {bit} of {}", file.display());
            flip(&file, bit);
            fixture.assert_noticed(&file);
            flip(&file, bit);
        }
    }
}

#[test]
fn a_wrong_count_of_sections_is_not_allocated_for() {
    let fixture = Fixture::new();
    let table = &files(fixture.path())[0];
    let list = memchr::memmem::rfind(&fs::read(table).unwrap(), b"TOC!").unwrap();
    for bit in 8 * (list + 4)..8 * (list + 8) {
        flip(table, bit);
        fixture.assert_noticed(table);
        flip(table, bit);
    }
}

#[test]
fn a_missing_or_short_file_stops_the_opening_and_is_repaired() {
    let original = Fixture::new();
    for at in 0..files(original.path()).len() {
        for is_missing in [true, false] {
            let fixture = original.copy();
            let file = &files(fixture.path())[at];
            match is_missing {
                true => fs::remove_file(file).unwrap(),
                false => fs::write(file, &fs::read(file).unwrap()[..bits_in(file) / 16]).unwrap(),
            }
            assert!(ColdStore::open(&trees_in(fixture.path()), NAME).is_err());
            fixture.assert_noticed(file);
            let (_, repair) = fixture.repair();
            assert!(
                !is_missing
                    || repair.losses[0]
                        .to_string()
                        .contains(file.to_str().unwrap())
            );
        }
    }
}

#[test]
fn a_repair_loses_only_the_damaged_block_and_keeps_the_original() {
    let (original, mut rng) = (Fixture::new(), Rng::with_seed(2));
    for _ in 0..20 {
        let fixture = original.copy();
        let file = rng.choice(files(fixture.path())).unwrap();
        flip(&file, rng.usize(..bits_in(&file)));
        let damaged = fs::read(&file).unwrap();
        let (items, repair) = fixture.repair();
        assert!(fs::read(&repair.originals[0]).unwrap() == damaged);
        let lost = fixture
            .items
            .iter()
            .filter(|(key, item)| items.get(*key) != Some(item));
        // A block of 8 KiB holds about 40 of these items.
        assert!(lost.count() <= 45 && repair.losses.len() <= 1);
    }
}

#[test]
fn a_loss_is_reported_in_the_users_keys() {
    let fixture = Fixture::new();
    flip(&files(fixture.path())[0], 8 * 100);
    let report = fixture.repair().1.losses[0].to_string();
    assert!(
        report.contains("between counter 0::counter and "),
        "{report}"
    );
    assert!(
        report.contains("An older value or a deleted item may be back"),
        "{report}"
    );
}

#[test]
fn the_tables_alone_say_which_is_newer() {
    let fixture = Fixture::new();
    flip(&fixture.manifest(), 100);
    assert!(fixture.repair().0 == fixture.items);
}

#[test]
fn a_sound_store_needs_no_repair() {
    let (_, repair) = Fixture::new().repair();
    assert!(repair.losses.is_empty() && repair.originals.is_empty());
}
