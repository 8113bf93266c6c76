//! The cold files: what is stored in them, what their entries decode to, and a tree's manifest.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use tallyd::cluster::command::{decode, encode};
use tallyd::model::{Attributes, Expiry, ItemView, Key, Selection};
use tallyd::storage::cold::{
    self, Changes, ColdError, ColdStore, ExpiryCursor, LsmTrees, Reader, Summary, Trees, Values,
    Walk,
};
use tempfile::TempDir;

use super::shared::{DOCUMENT, NOW, byte};
use crate::cold::fake_trees::{FakeTrees, TreesState};

const NAME: &str = "1";

/// Each is encoded, under its key.
type Items = BTreeMap<Vec<u8>, Vec<u8>>;

fn trees(state: TreesState) -> FakeTrees {
    FakeTrees::new(state, Arc::new(|_| Ok(())))
}

/// Reads items as a snapshot sends them. Flags under 100 repeat a value, so that it can be large.
fn items_in(mut input: &[u8]) -> Items {
    let mut items = Items::new();
    while let Ok((item, rest)) = postcard::take_from_bytes::<ItemView>(input)
        && Key::new(item.key).is_some()
    {
        let value = &item.value.repeat(1 + item.attributes.flags as usize % 100);
        items.insert(item.key.into(), encode(&ItemView { value, ..item }));
        input = rest;
    }
    items
}

fn checkpoint(store: &ColdStore, items: &Items) -> Result<(), ColdError> {
    let mut changes = Changes::default();
    items.keys().for_each(|key| changes.add(key));
    let mut fetch = |keys: &[&[u8]], answer: &mut dyn FnMut(Option<ItemView>)| {
        keys.iter()
            .for_each(|&key| answer(Some(decode(&items[key]))));
        Ok(())
    };
    store.checkpoint(changes, &mut fetch, [], summary())
}

fn summary() -> Summary {
    Summary {
        segment: 3,
        complete_indexes: vec![(1, 300)],
        ..Summary::default()
    }
}

/// A scan and a read by key must agree on each.
fn read_all(store: &ColdStore) -> Result<Items, ColdError> {
    let (mut scan, mut reader) = (
        store.scan(Selection::All, Values::Wanted),
        Reader::default(),
    );
    let mut items = Items::new();
    while let Some((item, _)) = scan.next()? {
        assert_eq!(reader.get(store, item.key)?, Some(item));
        assert_eq!(items.insert(item.key.into(), encode(&item)), None);
    }
    Ok(items)
}

/// Any items read back as they were stored, and the expiry notes name those that have expired.
pub fn check_items(input: &[u8]) -> bool {
    let (store, items) = (
        ColdStore::create(&trees(Default::default()), NAME).unwrap(),
        items_in(input),
    );
    for half in [0, 1] {
        checkpoint(
            &store,
            &items.clone().into_iter().skip(half).step_by(2).collect(),
        )
        .unwrap();
    }
    assert_eq!(read_all(&store).unwrap(), items);
    let mut expired = store
        .expired(NOW, &mut ExpiryCursor::default(), usize::MAX)
        .unwrap();
    expired.sort();
    let all = items.values().map(|item| decode::<ItemView>(item));
    let due = all.filter(|item| item.attributes.expiry.has_passed(NOW));
    assert_eq!(expired, Vec::from_iter(due.map(|item| item.key.into())));
    !items.is_empty()
}

fn item(key: &str, flags: u32, expiry: Expiry) -> Vec<u8> {
    encode(&ItemView {
        key: key.as_bytes(),
        value: DOCUMENT.as_bytes(),
        xattrs: if flags > 0 { b"{\"_a\":1}" } else { b"" },
        attributes: Attributes {
            cas: key.len() as u64,
            flags,
            expiry,
            ..Attributes::default()
        },
    })
}

/// Plain items, a plain run, a compressed one, and one with an event that is kept apart.
pub fn items() -> Vec<Vec<u8>> {
    let (never, due) = (Expiry::NEVER, Expiry(NOW));
    let event =
        |number: u64, flags, expiry| item(&format!("A::2025010100::{number}"), flags, expiry);
    vec![
        [
            item("k", 100, due),
            item("A::2025010100::counter", 0, never),
        ]
        .concat(),
        [event(1, 0, never), event(2, 0, never), event(63, 100, due)].concat(),
        [event(64, 9, never), event(65, 9, due)].concat(),
        [event(u64::MAX, 99, due), event(u64::MAX - 1, 0, never)].concat(),
    ]
}

/// A store, and the keys and values of its tree.
fn sound_tree() -> (TreesState, Vec<(cold::Bytes, cold::Bytes)>) {
    let trees = trees(Default::default());
    let store = ColdStore::create(&trees, NAME).unwrap();
    checkpoint(&store, &items_in(&items()[..3].concat())).unwrap();
    let entries = trees
        .open(NAME)
        .unwrap()
        .snapshot()
        .range(vec![0]..vec![u8::MAX], Walk::Forwards);
    (trees.state(), entries.map(Result::unwrap).collect())
}

pub fn entries() -> Vec<Vec<u8>> {
    let entries = (0..).zip(sound_tree().1);
    entries
        .map(|(place, (_, value))| [&[place], &value[..]].concat())
        .collect()
}

/// With any bytes as an item, a run or the summary, a read fails or gives items that a checkpoint
/// of their neighbour then keeps. The input is a byte that picks the entry, and its value.
pub fn of_entries() -> impl FnMut(&[u8]) -> bool {
    let (state, entries) = sound_tree();
    let neighbours = [3, 66].map(|it| item(&format!("A::2025010100::{it}"), 0, Expiry::NEVER));
    let neighbours = items_in(&neighbours.concat());
    move |mut input| {
        let (trees, (key, _)) = (
            trees(state.clone()),
            &entries[usize::from(byte(&mut input)) % entries.len()],
        );
        let tree = trees.open(NAME).unwrap();
        let mut ingestion = tree.ingest();
        ingestion.write(key, Some(input), None).unwrap();
        ingestion.commit().unwrap();
        let read = || {
            let store = ColdStore::open(&trees, NAME)?;
            store.expired(NOW, &mut ExpiryCursor::default(), usize::MAX)?;
            let mut items = read_all(&store)?;
            checkpoint(&store, &neighbours)?;
            items.extend(neighbours.clone());
            assert_eq!(read_all(&store).unwrap(), items);
            Ok::<_, ColdError>(())
        };
        read().is_ok()
    }
}

fn on_disk(folder: &TempDir) -> LsmTrees {
    LsmTrees::new(folder.path(), 1 << 20, 1 << 30)
}

/// A folder with a store of two layers, and its manifest without the checksum.
fn sound_folder() -> (TempDir, Vec<u8>) {
    let folder = tempfile::tempdir().unwrap();
    let store = ColdStore::create(&on_disk(&folder), NAME).unwrap();
    for items in &items()[..2] {
        checkpoint(&store, &items_in(items)).unwrap();
    }
    let manifest = fs::read(folder.path().join("cold-1/manifest")).unwrap();
    (folder, manifest.split_last_chunk::<4>().unwrap().0.into())
}

pub fn manifests() -> Vec<Vec<u8>> {
    vec![sound_folder().1]
}

/// Any manifest with a right checksum is refused, or leads to no summary but the one that was stored.
pub fn of_manifests() -> impl FnMut(&[u8]) -> bool {
    let (folder, _) = sound_folder();
    move |input| {
        let manifest = [input, &crc32fast::hash(input).to_le_bytes()].concat();
        fs::write(folder.path().join("cold-1/manifest"), manifest).unwrap();
        cold::check(&on_disk(&folder), NAME);
        let found = cold::peek(&on_disk(&folder), NAME).ok().map(|it| it.0);
        assert!(
            found
                .iter()
                .all(|it| [summary(), Summary::default()].contains(it))
        );
        found == Some(summary())
    }
}
