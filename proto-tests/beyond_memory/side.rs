//! One of the two engines that the model test compares.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tallyd::engine::{Checkpointer, ColdKeeper, Engine, Handle, Maintenance, Scan};
use tallyd::model::{Halt, ItemView, Key, PARTITIONS, Selection};
use tallyd::query::QueryRequest;

use crate::queries::database;

/// Each key's item, as [`describe`] gives it.
pub type Items = BTreeMap<String, String>;

pub struct Side {
    pub engine: Arc<Engine>,
    pub handle: Handle,
    /// The last that was seen for each key. The two engines choose different ones.
    pub cas: HashMap<String, u64>,
}

pub fn describe(item: ItemView) -> String {
    let (value, attributes) = (item.value, item.attributes);
    let content = (
        value.len(),
        crc32fast::hash(value),
        item.xattrs.escape_ascii().to_string(),
    );
    let attributes = (attributes.flags, attributes.expiry, attributes.stale);
    format!("{content:?} {attributes:?}")
}

impl Side {
    pub fn new(engine: Arc<Engine>) -> Side {
        Side {
            handle: Handle::new(engine.clone()),
            cas: HashMap::new(),
            engine,
        }
    }

    /// Takes one step, and fails if it meets a key again.
    pub fn step(&mut self, scan: &mut Scan, items: &mut Items) {
        let mut add = |item: ItemView| {
            let key = String::from_utf8(item.key.into()).unwrap();
            assert_eq!(items.insert(key.clone(), describe(item)), None, "{key}");
        };
        (self.handle)
            .blocking(|handle| scan.step(handle, |found| add(found.item)))
            .unwrap();
    }

    pub fn items(&mut self, selection: &Selection) -> Items {
        let (mut scan, mut items) = (Scan::items(selection.clone()), Items::new());
        while !scan.is_done() {
            self.step(&mut scan, &mut items);
        }
        items
    }

    /// As Couchbase's clients scan.
    pub fn items_by_partition(&mut self, selection: &Selection) -> Items {
        let (handle, mut items) = (&mut self.handle, Items::new());
        for partition in 0..PARTITIONS {
            let keys = handle.blocking(|handle| handle.keys_in_partition(selection, partition));
            let mut keys = keys.unwrap();
            while let Some(key) = keys.peek() {
                let look = |handle: &mut Handle| handle.inspect(key, |i, _| describe(i.view()));
                if let Some(item) = handle.blocking(look).unwrap() {
                    let key = String::from_utf8(key.bytes().into()).unwrap();
                    assert_eq!(items.insert(key, item), None);
                }
                keys.advance();
            }
        }
        items
    }

    /// The item, and whether its CAS is the one that was last seen.
    pub fn look(&mut self, name: &str) -> Option<(String, bool)> {
        let key = Key::new(name.as_bytes()).unwrap();
        let look = |handle: &mut Handle| {
            handle.inspect(key, |item, cas| (describe(item.view()), item.cas(), cas))
        };
        let (item, cas, reported) = self.handle.blocking(look).unwrap()?;
        let is_same = self.cas.insert(name.into(), cas) == Some(cas);
        Some((format!("{item} locked: {}", cas != reported), is_same))
    }

    pub fn query(&self, statement: &str) -> String {
        let (rows, outcome) = database::run(&self.engine, &QueryRequest::new(statement));
        let rows = Vec::from_iter(rows.iter().map(|row| row.to_string()));
        format!("{rows:?} {} {:?}", outcome.mutations, outcome.result)
    }

    /// Removes all that has expired, and loads the buckets that fit in memory.
    pub fn settle(&self) {
        Maintenance(&self.engine).sweep();
        if let Some(checkpointer) = Checkpointer::new(&self.engine) {
            let mut keeper = ColdKeeper::new(&self.engine);
            loop {
                match keeper.step() {
                    Ok(true) => {}
                    Ok(false) => break,
                    Err(Halt::Waits(_)) => checkpointer.run().unwrap(),
                    Err(Halt::Refused(refusal)) => panic!("{refusal}"),
                }
            }
        }
    }

    /// The items and bytes of each bucket, and the entries of each index.
    pub fn totals(&self) -> String {
        self.settle();
        let buckets = self.engine.usage_by_keyspace().into_iter();
        let buckets = Vec::from_iter(buckets.map(|(name, u)| (name, u.items, u.data_bytes)));
        let entries = self.query("SELECT id, entries FROM system:indexes ORDER BY id");
        format!("{buckets:?} {entries} {:?}", self.handle.quota())
    }
}
