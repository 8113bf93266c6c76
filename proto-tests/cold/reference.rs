//! What a store should hold, as plain maps, and ways to write to a store and read it back.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use tallyd::model::{Attributes, ItemView, Selection};
use tallyd::storage::cold::{
    Changes, ColdError, ColdStore, DerivedChange, LsmTrees, Reader, Scan, Summary, Values,
};

pub const NAME: &str = "0-1";

pub type Items = BTreeMap<Vec<u8>, Item>;
/// `None` deletes the key.
pub type Writes = BTreeMap<Vec<u8>, Option<Item>>;
pub type IndexWrites = BTreeMap<(u64, Vec<u8>), bool>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Item {
    pub value: Vec<u8>,
    pub xattrs: Vec<u8>,
    pub attributes: Attributes,
}

impl Item {
    /// Its value does not compress.
    pub fn random(rng: &mut Rng, len: usize) -> Item {
        let mut item = Item {
            value: vec![0; len],
            ..Item::default()
        };
        rng.fill(&mut item.value);
        item
    }

    fn of(view: ItemView) -> Item {
        Item {
            value: view.value.into(),
            xattrs: view.xattrs.into(),
            attributes: view.attributes,
        }
    }

    fn view<'a>(&'a self, key: &'a [u8]) -> ItemView<'a> {
        ItemView {
            key,
            value: &self.value,
            xattrs: &self.xattrs,
            attributes: self.attributes,
        }
    }
}

/// They are sized for a small disk, so that little data makes many tables.
pub fn trees_in(folder: &Path) -> LsmTrees {
    LsmTrees::new(folder, 1 << 20, 8 << 20)
}

pub fn event(series: &str, number: u64) -> Vec<u8> {
    format!("{series}::2015062216::{number}").into()
}

pub fn checkpoint(
    store: &ColdStore,
    writes: &Writes,
    index_writes: &IndexWrites,
    summary: Summary,
) -> Result<(), ColdError> {
    let mut changes = Changes::default();
    writes
        .keys()
        .rev()
        .chain(writes.keys().take(3))
        .for_each(|key| changes.add(key));
    let index_changes = index_writes
        .iter()
        .map(|((id, entry), &is_present)| DerivedChange::of_entry(*id, entry, is_present));
    store.checkpoint(
        changes,
        &mut |keys, answer| {
            assert!(keys.len() <= 64);
            for &key in keys {
                answer(writes[key].as_ref().map(|item| item.view(key)));
            }
            Ok(())
        },
        index_changes,
        summary,
    )
}

fn write(store: &ColdStore, writes: Writes) {
    checkpoint(store, &writes, &IndexWrites::new(), Summary::default()).unwrap();
}

pub fn put(store: &ColdStore, items: &Items) {
    let writes = items
        .iter()
        .map(|(key, item)| (key.clone(), Some(item.clone())));
    write(store, writes.collect());
}

pub fn delete<'a>(store: &ColdStore, keys: impl Iterator<Item = &'a Vec<u8>>) {
    write(store, keys.map(|key| (key.clone(), None)).collect());
}

pub fn get(reader: &mut Reader, store: &ColdStore, key: &[u8]) -> Result<Option<Item>, ColdError> {
    Ok(reader.get(store, key)?.map(Item::of))
}

pub fn drain(mut scan: Scan) -> Result<Items, ColdError> {
    let mut items = Items::new();
    while let Some((view, _)) = scan.next()? {
        let earlier = items.insert(view.key.into(), Item::of(view));
        assert_eq!(earlier, None, "{} came twice", view.key.escape_ascii());
    }
    Ok(items)
}

pub fn everything(store: &ColdStore) -> Result<Items, ColdError> {
    drain(store.scan(Selection::All, Values::Wanted))
}

/// The files of the store called [`NAME`].
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder.join(format!("cold-{NAME}"))).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

pub fn bytes_in(folder: &Path) -> u64 {
    files(folder)
        .iter()
        .map(|file| file.metadata().unwrap().len())
        .sum()
}
