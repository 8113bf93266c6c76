//! Random commands and background steps on a fake disk, beside a model of what should be stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use tallyd::engine::{Admin, Compactor, Config, Cursor, Engine, Extractor, Handle, ManualClock};
use tallyd::model::{
    Attempt, Attributes, Count, DEFAULT_BUCKET, Expiry, Fetch, Key, Refusal, Step, Store,
    StoreMode, Ttl,
};
use tallyd::storage::log::{Fsync, Log, Lsn, OpenError};

use super::fake_disk::{FakeDisk, Faults, Image};

pub const START: u32 = 1_700_000_000;
const KEYS: u32 = 24;

/// Created and dropped at random. The first is written to, and the second stays empty.
const BUCKETS: [&str; 2] = ["busy", "idle"];

/// The items of each bucket, and the definitions of its indexes.
pub type Items = BTreeMap<String, (BucketItems, BTreeSet<String>)>;
type BucketItems = BTreeMap<Vec<u8>, (Vec<u8>, Attributes)>;

#[derive(Clone)]
pub struct Model(BTreeMap<String, Bucket>);

#[derive(Clone, Default)]
struct Bucket {
    items: BucketItems,
    flush_at: Expiry,
    indexes: BTreeSet<String>,
}

impl Bucket {
    fn empty(&mut self) {
        (self.items, self.flush_at) = Default::default();
    }
}

struct ByFirstByte;

impl Extractor for ByFirstByte {
    fn sort_keys(&self, _: &[u8], value: &[u8]) -> Vec<Vec<u8>> {
        value.first().map(|&byte| vec![byte]).into_iter().collect()
    }
}

impl Default for Model {
    fn default() -> Model {
        Model([(DEFAULT_BUCKET.into(), Bucket::default())].into())
    }
}

impl Model {
    pub fn items_at(&self, now: u32) -> Items {
        let live = |(name, bucket): (String, Bucket)| {
            let Bucket {
                mut items,
                flush_at,
                indexes,
            } = bucket;
            items.retain(|_, (_, a)| !a.expiry.min(flush_at).has_passed(now));
            (name, (items, indexes))
        };
        self.0.clone().into_iter().map(live).collect()
    }
}

/// The disk after one step, and what had been promised by then.
pub struct Moment {
    pub image: Image,
    pub now: u32,
    pub synced: Lsn,
    pub safe: Lsn,
}

pub fn recover(disk: &FakeDisk, now: u32, fsync: Fsync) -> Result<Arc<Engine>, OpenError> {
    let clock = Arc::new(ManualClock::new(now));
    Engine::recover(Config::store(), clock, Arc::new(disk.clone()), fsync)
}

pub fn items_in(engine: &Arc<Engine>) -> Items {
    let mut handle = Handle::new(engine.clone());
    let read = |name: String| {
        handle.select(name.as_bytes()).unwrap();
        let definitions = handle
            .indexes()
            .iter()
            .map(|index| index.definition.clone())
            .collect();
        (name, (items_in_bucket(&mut handle), definitions))
    };
    engine.bucket_names().into_iter().map(read).collect()
}

fn items_in_bucket(handle: &mut Handle) -> BucketItems {
    let mut items = BucketItems::new();
    let mut cursor = Some(Cursor::default());
    while let Some(from) = cursor {
        cursor = handle.scan(from, |item, _| {
            items.insert(
                item.key().to_vec(),
                (item.value().to_vec(), item.attributes()),
            );
        });
    }
    items
}

pub struct Workload {
    pub disk: FakeDisk,
    pub engine: Arc<Engine>,
    pub random: Rng,
    /// The model after each change, with the record that must be safe before it is answered.
    pub history: Vec<(Lsn, Model)>,
    pub highest_cas: u64,
    moments: Arc<Mutex<Vec<Moment>>>,
    clock: Arc<ManualClock>,
    handle: Handle,
    compactor: Compactor,
}

impl Workload {
    pub fn new(seed: u64, fsync: Fsync, faults: Faults) -> Workload {
        let disk = FakeDisk::new(Image::default(), faults);
        let clock = Arc::new(ManualClock::new(START));
        let engine = Engine::recover(
            Config::store(),
            clock.clone(),
            Arc::new(disk.clone()),
            fsync,
        );
        let engine = engine.unwrap();
        let moments = Arc::new(Mutex::new(Vec::new()));
        let (seen, observed) = (moments.clone(), Arc::downgrade(&engine));
        disk.state().observer = Box::new(move |image| {
            let engine = observed.upgrade().unwrap();
            let log = engine.log().unwrap();
            seen.lock().unwrap().push(Moment {
                image: image.clone(),
                now: engine.now(),
                synced: log.synced(),
                safe: log.safe(),
            });
        });
        Workload {
            random: Rng::with_seed(seed),
            history: vec![(0, Model::default())],
            highest_cas: 0,
            handle: Handle::new(engine.clone()),
            compactor: Compactor::new(engine.clone()),
            disk,
            engine,
            moments,
            clock,
        }
    }

    pub fn log(&self) -> &Log {
        self.engine.log().unwrap()
    }

    pub fn take_moments(&self) -> Vec<Moment> {
        std::mem::take(&mut self.moments.lock().unwrap())
    }

    /// Errors are the log's own business: what matters is what it then calls safe.
    pub fn step(&mut self) {
        match self.random.u32(..100) {
            0..40 => drop(self.command()),
            40..57 => drop(self.command_in(BUCKETS[0])),
            57..58 => drop(self.create_or_drop_an_index()),
            58..60 => drop(self.create_or_drop_a_bucket()),
            60..75 => drop(self.log().write()),
            75..77 => drop(self.log().sync()),
            77..79 => drop(self.log().tick()),
            79..81 => self.clock.advance(1),
            _ => drop(self.compactor.step()),
        }
    }

    /// Lets the background work run until it has nothing left to do.
    pub fn catch_up(&mut self) {
        self.log().write().unwrap();
        let ends = (0..10_000).any(|_| !self.compactor.step().unwrap_or(false));
        assert!(ends, "compaction goes on for ever");
        self.log().write().unwrap();
        self.take_moments();
    }

    fn create_or_drop_a_bucket(&mut self) -> Attempt<()> {
        let name = *self.random.choice(&BUCKETS).unwrap();
        self.record(|handle, model| {
            if model.0.remove(name).is_some() {
                return Admin(handle).drop_bucket(name);
            }
            model.0.insert(name.into(), Bucket::default());
            Admin(handle).create_bucket(name)
        })
    }

    fn create_or_drop_an_index(&mut self) -> Attempt<()> {
        // Creating waits for a busy log, and here no other thread would come to write it.
        self.log().write().map_err(|_| Refusal::DiskFailed)?;
        let bucket = *self.random.choice(&[DEFAULT_BUCKET, BUCKETS[0]]).unwrap();
        let name = *self.random.choice(&["one", "two"]).unwrap();
        let mut builder = Handle::new(self.engine.clone());
        builder.select(bucket.as_bytes())?;
        let (_, mut model) = self.history.last().unwrap().clone();
        let (indexes, definition) = (
            &mut model.0.get_mut(bucket).unwrap().indexes,
            format!("index {name}"),
        );
        if indexes.remove(&definition) {
            Admin(&mut builder).drop_index(name)?;
        } else {
            Admin(&mut builder).create_index((name, &definition), Box::new(ByFirstByte), || {
                Ok::<_, Refusal>(())
            })?;
            indexes.insert(definition);
        }
        self.history
            .push((builder.barrier().awaited().unwrap(), model));
        Ok(())
    }

    fn command_in(&mut self, bucket: &str) -> Attempt<()> {
        self.handle.select(bucket.as_bytes())?;
        let outcome = self.command();
        self.handle.select(DEFAULT_BUCKET.as_bytes())?;
        outcome
    }

    fn command(&mut self) -> Attempt<()> {
        // Low numbers come up far more often, so the other keys stay in old segments.
        let most = self.random.u32(1..=KEYS);
        let name = format!("key{}", self.random.u32(..most));
        let ttl = Ttl(*self.random.choice(&[0, 0, 0, 0, 2, 10, 100, -1]).unwrap());
        match self.random.u32(..200) {
            0..2 => self.flush(Ttl(0)),
            2..5 => self.flush(Ttl(ttl.0 + 8)),
            5..25 => self.delete(&name),
            25..50 => self.touch(&name, ttl),
            50..90 => self.increment(),
            90..110 => self.extend(&name),
            _ => {
                let len = self.random.usize(..200);
                self.set(&name, len, ttl)
            }
        }
    }

    pub fn set(&mut self, name: &str, len: usize, ttl: Ttl) -> Attempt<()> {
        let value: Vec<_> = (0..len).map(|_| self.random.u8(..)).collect();
        let store = Store {
            value: &value,
            flags: self.random.u32(..3),
            ttl,
            ..Store::default()
        };
        self.change(name, |handle, key, model| {
            let attributes = Attributes {
                cas: handle.store(key, store)?.change.cas,
                flags: store.flags,
                expiry: ttl.expiry(handle.now()),
                ..Attributes::default()
            };
            model.items.insert(name.into(), (value.clone(), attributes));
            Ok(())
        })
    }

    pub fn delete(&mut self, name: &str) -> Attempt<()> {
        self.change(name, |handle, key, model| {
            handle.delete(key, None)?;
            model.items.remove(name.as_bytes()).unwrap();
            Ok(())
        })
    }

    fn touch(&mut self, name: &str, ttl: Ttl) -> Attempt<()> {
        let fetch = Fetch {
            touch: Some(ttl),
            ..Fetch::default()
        };
        self.change(name, |handle, key, model| {
            handle.fetch(key, fetch, |_, _| ())?;
            model.items.get_mut(name.as_bytes()).unwrap().1.expiry = ttl.expiry(handle.now());
            Ok(())
        })
    }

    fn extend(&mut self, name: &str) -> Attempt<()> {
        let (byte, appends) = (self.random.u8(..), self.random.bool());
        let store = Store {
            mode: if appends {
                StoreMode::Append
            } else {
                StoreMode::Prepend
            },
            value: &[byte],
            ..Store::default()
        };
        self.change(name, |handle, key, model| {
            let cas = handle.store(key, store)?.change.cas;
            let (value, attributes) = model.items.get_mut(name.as_bytes()).unwrap();
            value.insert(if appends { value.len() } else { 0 }, byte);
            attributes.cas = cas;
            Ok(())
        })
    }

    fn increment(&mut self) -> Attempt<()> {
        let count = Count {
            create: Some((1, Ttl(0))),
            ..Count::by(Step::Up(1))
        };
        self.change("counter", |handle, key, model| {
            let counted = handle.count(key, count)?;
            let attributes = Attributes {
                cas: counted.change.cas,
                ..Attributes::default()
            };
            let digits = counted.number.to_string().into_bytes();
            model.items.insert("counter".into(), (digits, attributes));
            Ok(())
        })
    }

    fn flush(&mut self, delay: Ttl) -> Attempt<()> {
        self.change("unused", |handle, _, model| {
            handle.flush(delay)?;
            match delay {
                Ttl(0) => model.empty(),
                delay => model.flush_at = delay.expiry(handle.now()),
            }
            Ok(())
        })
    }

    fn change(
        &mut self,
        name: &str,
        change: impl FnOnce(&mut Handle, Key, &mut Bucket) -> Attempt<()>,
    ) -> Attempt<()> {
        self.record(|handle, model| {
            let bucket = model.0.get_mut(handle.bucket_name()).unwrap();
            if bucket.flush_at.has_passed(handle.now()) {
                bucket.empty();
            }
            change(handle, Key::new(name.as_bytes()).unwrap(), bucket)
        })
    }

    /// Adds the changed model to the history, unless the change is refused.
    fn record(
        &mut self,
        change: impl FnOnce(&mut Handle, &mut Model) -> Attempt<()>,
    ) -> Attempt<()> {
        self.handle.tick();
        let (last_lsn, mut model) = self.history.last().unwrap().clone();
        change(&mut self.handle, &mut model)?;
        let items = model.0.values().flat_map(|bucket| bucket.items.values());
        let cas_values = items.map(|(_, attributes)| attributes.cas);
        self.highest_cas = cas_values.fold(self.highest_cas, u64::max);
        (self.history).push((self.handle.barrier().awaited().unwrap_or(last_lsn), model));
        Ok(())
    }
}
