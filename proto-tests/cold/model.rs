//! Random checkpoints, merges and restarts, with every kind of read compared to plain maps.

use std::collections::BTreeSet;
use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use tallyd::model::{Attributes, Expiry, Selection};
use tallyd::storage::cold::{ColdStore, ExpiryCursor, Reader, Summary, Trees, Values};

use super::fake_trees::{FakeTrees, Hook, Operation, TreesState};
use super::reference::*;

/// One series is the start of another, and one holds a NUL.
const SERIES: [&str; 5] = ["a", "a::2015062216::1", "ab", "b\0", ""];
const LAST_EXPIRY: u32 = 40;

struct Model {
    rng: Rng,
    items: Items,
    entries: BTreeSet<(u64, Vec<u8>)>,
    summary: Summary,
    /// It outlives checkpoints and restarts, so a run that it keeps too long will show.
    reader: Reader,
}

impl Model {
    fn new(seed: u64) -> Model {
        println!("seed {seed}");
        Model {
            rng: Rng::with_seed(seed),
            items: Items::new(),
            entries: BTreeSet::new(),
            summary: Summary::default(),
            reader: Reader::default(),
        }
    }

    fn key(&mut self) -> Vec<u8> {
        let series = self.rng.choice(SERIES).unwrap();
        match self.rng.u8(..16) {
            0 => format!("{series}::2015062216::counter").into(),
            1 => format!("{series}::2015062216::0{}", self.rng.u8(..20)).into(),
            2..6 => format!("user::{}", self.rng.u16(..500)).into(),
            6 => event(series, u64::MAX - self.rng.u64(..70)),
            7 => event(series, self.rng.u64(..) >> self.rng.u8(..64)),
            _ => event(series, self.rng.u64(..150 + 20 * self.summary.segment)),
        }
    }

    /// Near a key: cut short, or with an odd byte added.
    fn bound(&mut self) -> Vec<u8> {
        let mut bound = self.key();
        bound.truncate(
            bound
                .len()
                .saturating_sub(self.rng.choice([0, 0, 1, 2, 3, 9, 30]).unwrap()),
        );
        bound.extend(
            self.rng
                .choice([0, b'/', b'0', b'9', b':', 0xff])
                .filter(|_| self.rng.bool()),
        );
        bound
    }

    fn item(&mut self) -> Item {
        let rng = &mut self.rng;
        let len = match rng.u8(..100) {
            0 => rng.usize(4000..4200),
            1 => rng.usize(..40_000),
            _ => rng.usize(..200),
        };
        let mut item = Item::random(rng, len);
        item.xattrs = vec![7; rng.choice([0, 0, 0, 30]).unwrap()];
        item.attributes = Attributes {
            cas: rng.choice([0, 5, u64::MAX, rng.clone().u64(..)]).unwrap(),
            flags: rng.choice([0, 0, 0, 1, u32::MAX]).unwrap(),
            expiry: match rng.u8(..8) {
                0 => Expiry(rng.u32(..=LAST_EXPIRY)),
                _ => Expiry::NEVER,
            },
            stale: rng.u8(..9) == 0,
            deleted: rng.u8(..9) == 0,
        };
        item
    }

    /// The model follows only if the checkpoint succeeds.
    fn write(&mut self, store: &ColdStore) -> bool {
        let mut writes = Writes::new();
        for _ in 0..self.rng.choice([0, 3, 100, 400]).unwrap() {
            let item = (self.rng.u8(..4) > 0).then(|| self.item());
            writes.insert(self.key(), item);
        }
        if self.rng.u8(..3) == 0 {
            let due = self.expired(self.rng.clone().u32(..=LAST_EXPIRY));
            writes.extend(due.into_iter().map(|key| (key, None)));
        }
        let mut index_writes = IndexWrites::new();
        for _ in 0..self.rng.u8(..60) {
            let entry =
                vec![self.rng.u8(..); self.rng.choice([0, 1, 2, 2, 2, 2, 2, 8200]).unwrap()];
            index_writes.insert((self.rng.u64(..3), entry), self.rng.u8(..3) > 0);
        }
        let summary = Summary {
            segment: self.summary.segment + 1,
            items: self.rng.u64(..),
            data_bytes: self.rng.u64(..),
            complete_indexes: (0..self.rng.u64(..3)).map(|id| (id, id + 7)).collect(),
            needs_recount: self.rng.bool(),
        };
        let version = store.version();
        if checkpoint(store, &writes, &index_writes, summary.clone()).is_err() {
            return false;
        }
        assert!(store.version() > version);
        self.summary = summary;
        for (key, item) in writes {
            assert!(item.is_none() || store.may_hold(&key));
            match item {
                Some(item) => self.items.insert(key, item),
                None => self.items.remove(&key),
            };
        }
        for (entry, is_present) in index_writes {
            match is_present {
                true => self.entries.insert(entry),
                false => self.entries.remove(&entry),
            };
        }
        true
    }

    fn expired(&self, now: u32) -> Vec<Vec<u8>> {
        let due = self
            .items
            .iter()
            .filter(|(_, item)| item.attributes.expiry.0 <= now);
        due.map(|(key, _)| key.clone()).collect()
    }

    fn compare(&mut self, store: &ColdStore) {
        assert_eq!(store.summary(), self.summary);
        for _ in 0..40 {
            let key = self.key();
            let expected = self.items.get(&key);
            assert!(expected.is_none() || store.may_hold(&key));
            let found = get(&mut self.reader, store, &key).unwrap();
            assert_eq!(found.as_ref(), expected, "{}", key.escape_ascii());
        }
        self.compare_scan(store, Selection::Counters, |key| {
            key.ends_with(b"::counter")
        });
        for _ in 0..5 {
            let (start, end) = (self.bound(), (self.rng.u8(..8) > 0).then(|| self.bound()));
            let selection = Selection::Range(start.clone(), end.clone());
            self.compare_scan(store, selection, |key| {
                *key >= start && end.as_ref().is_none_or(|end| key < end)
            });
        }
        self.compare_index(store);
        self.compare_expiry(store);
    }

    fn compare_scan(
        &mut self,
        store: &ColdStore,
        selection: Selection,
        admits: impl Fn(&Vec<u8>) -> bool,
    ) {
        let values = self
            .rng
            .choice([Values::Wanted, Values::NotWanted])
            .unwrap();
        let mut scan = store.scan(selection.clone(), values);
        let mut keys = Vec::new();
        while let Some((found, value_len)) = scan.next().unwrap() {
            let expected = &self.items[found.key];
            assert_eq!(found.attributes, expected.attributes);
            if values == Values::Wanted {
                assert!(found.value == expected.value && found.xattrs == expected.xattrs);
            }
            keys.push(found.key.to_vec());
            assert_eq!(value_len, expected.value.len());
        }
        keys.sort();
        assert!(
            keys.iter().eq(self.items.keys().filter(|key| admits(key))),
            "{selection:?}"
        );
    }

    fn compare_index(&mut self, store: &ColdStore) {
        let rng = &mut self.rng;
        let (id, backwards, count) = (rng.u64(..3), rng.bool(), rng.usize(..40));
        let range = vec![rng.u8(..); rng.usize(..2)]..vec![rng.u8(..); 2];
        let within = self
            .entries
            .iter()
            .filter(|(of, entry)| *of == id && range.contains(entry));
        let mut expected: Vec<Box<[u8]>> = within.map(|(_, entry)| entry[..].into()).collect();
        if backwards {
            expected.reverse();
        }
        expected.truncate(count);
        assert!(store.index_entries(id, &range, backwards, count).unwrap() == expected);
    }

    fn compare_expiry(&mut self, store: &ColdStore) {
        let first = self.items.values().map(|item| item.attributes.expiry).min();
        assert_eq!(store.next_expiry(), first.unwrap_or(Expiry::NEVER));
        let (now, limit) = (self.rng.u32(..=LAST_EXPIRY), self.rng.usize(1..30));
        let (mut cursor, mut keys) = (ExpiryCursor::default(), Vec::new());
        loop {
            let more = store.expired(now, &mut cursor, limit).unwrap();
            assert!(more.len() <= limit);
            keys.extend(more.iter().map(|key| key.to_vec()));
            if more.len() < limit {
                break;
            }
        }
        keys.sort();
        assert_eq!(keys, self.expired(now));
    }
}

#[test]
fn real_files_agree_with_the_model() {
    for seed in 0..2 {
        let folder = tempfile::tempdir().unwrap();
        let mut model = Model::new(seed);
        let mut store = ColdStore::create(&trees_in(folder.path()), NAME).unwrap();
        for _ in 0..25 {
            let (early_scan, early_items) = (
                store.scan(Selection::All, Values::Wanted),
                model.items.clone(),
            );
            assert!(model.write(&store));
            // Merges are left unfinished, so that reads and restarts meet them half done.
            for _ in 0..model.rng.u8(..8) {
                store.merge_step().unwrap();
            }
            assert!(drain(early_scan).unwrap() == early_items);
            match model.rng.u8(..20) {
                0..4 => {
                    drop(store);
                    store = ColdStore::open(&trees_in(folder.path()), NAME).unwrap();
                }
                4 => store
                    .merge_all(&mut |_, _| ControlFlow::Continue(()))
                    .unwrap(),
                _ => {}
            }
            model.compare(&store);
        }
    }
}

#[test]
fn a_failed_checkpoint_changes_nothing() {
    let operations_left = Arc::new(Mutex::new(None::<u32>));
    let left = operations_left.clone();
    let hook: Hook = Arc::new(move |operation| match &mut *left.lock() {
        Some(left) if *left == 0 || operation == Operation::Commit => {
            Err(io::ErrorKind::StorageFull.into())
        }
        Some(left) => {
            *left -= 1;
            Ok(())
        }
        None => Ok(()),
    });
    let trees = FakeTrees::new(TreesState::default(), hook.clone());
    let store = ColdStore::create(&trees, NAME).unwrap();
    let mut model = Model::new(7);
    for _ in 0..20 {
        *operations_left.lock() = Some(model.rng.u32(..400));
        assert!(!model.write(&store));
        *operations_left.lock() = None;
        model.compare(&store);
        assert!(model.write(&store));
        let restarted = FakeTrees::new(trees.state(), hook.clone());
        assert_eq!(restarted.list().unwrap(), [NAME]);
        model.compare(&ColdStore::open(&restarted, NAME).unwrap());
    }
}
