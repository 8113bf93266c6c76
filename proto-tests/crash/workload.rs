//! Random commands and background steps on a fake disk, beside a model of what should be stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use tallyd::engine::{
    Admin, Checkpointer, ColdKeeper, Config, Engine, Extractor, Handle, Maintenance, ManualClock,
    Merger, Scan, Scanned, SortKeys,
};
use tallyd::model::{
    Attempt, Attributes, Count, DEFAULT_BUCKET, Expiry, Fetch, Halt, Key, Refusal, Selection, Step,
    Store, StoreMode, Ticket, Ttl,
};
use tallyd::storage::log::{Fsync, Log, Lsn, OpenError};
use tallyd::storage::stripes::on_stripe;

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
    fn sort_keys(&self, _: &[u8], value: &[u8]) -> SortKeys {
        value.get(..1).map(Into::into).into_iter().collect()
    }

    fn is_indifferent(&self, old: &[u8], new: &[u8]) -> bool {
        old.first() == new.first()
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
    open(disk, clock, fsync)
}

/// With so little memory that most items are only in the cold files.
fn open(disk: &FakeDisk, clock: Arc<ManualClock>, fsync: Fsync) -> Result<Arc<Engine>, OpenError> {
    let config = Config {
        memory_limit: 6 << 10,
        ..Config::store()
    };
    Engine::recover(config, clock, disk.storage(fsync), |_, _| {
        Ok(tallyd::engine::Derivation::Index(Box::new(ByFirstByte)))
    })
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
        let items = items_in_bucket(&mut handle);
        check_derived_data(&mut handle, &items);
        (name, (items, definitions))
    };
    engine.keyspace_names().into_iter().map(read).collect()
}

fn items_in_bucket(handle: &mut Handle) -> BucketItems {
    let mut items = BucketItems::new();
    let mut scan = Scan::items(Selection::All);
    while !scan.is_done() {
        let mut add = |Scanned { item, .. }: Scanned| {
            let earlier = items.insert(item.key.to_vec(), (item.value.to_vec(), item.attributes));
            assert!(earlier.is_none(), "a scan met a key twice");
        };
        handle
            .blocking(|handle| scan.step(handle, &mut add))
            .unwrap();
    }
    items
}

/// The totals and the indexes must say what the items do, once the expired ones are gone.
fn check_derived_data(handle: &mut Handle, items: &BucketItems) {
    for number in 0..KEYS {
        let name = format!("key{number}");
        let key = Key::new(name.as_bytes()).unwrap();
        let found = handle
            .blocking(|handle| handle.inspect(key, |item, _| item.cas()))
            .unwrap();
        assert_eq!(found, items.get(key.bytes()).map(|item| item.1.cas));
    }
    let usage = handle.usage();
    if items
        .keys()
        .all(|key| key.starts_with(b"key") || key == b"counter")
    {
        let bytes = items
            .iter()
            .map(|(key, (value, _))| key.len() + value.len());
        assert_eq!((usage.items, usage.data_bytes), (items.len(), bytes.sum()));
    }
    let indexed = items
        .iter()
        .filter_map(|(key, (value, _))| Some((*value.first()?, key.clone())));
    let indexed: Vec<_> = BTreeSet::from_iter(indexed)
        .into_iter()
        .map(|(_, key)| key)
        .collect();
    for index in handle.indexes() {
        let (mut span, mut keys) = (Vec::new()..vec![u8::MAX; 4], Vec::new());
        while !span.is_empty() {
            keys.extend(handle.take_from_index(&index, &mut span, false, 3).unwrap());
        }
        assert_eq!(index.entry_count(), keys.len());
        let [found, expected] = [&keys, &indexed].map(BTreeSet::from_iter);
        assert_eq!((keys.len(), found), (indexed.len(), expected));
    }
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
}

impl Workload {
    pub fn new(seed: u64, fsync: Fsync, faults: Faults) -> Workload {
        let disk = FakeDisk::new(Image::default(), faults);
        let clock = Arc::new(ManualClock::new(START));
        let engine = open(&disk, clock.clone(), fsync).unwrap();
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
        // Changes come from several workers, whose lanes in the log must keep each key's order.
        let worker = self.history.len() / 2 % 3;
        match self.random.u32(..100) {
            0..40 => drop(on_stripe(worker, || self.command())),
            40..57 => drop(on_stripe(worker, || self.command_in(BUCKETS[0]))),
            57..58 => drop(self.create_or_drop_an_index()),
            58..60 => drop(self.create_or_drop_a_bucket()),
            60..75 => drop(self.log().write()),
            75..77 => drop(self.log().sync()),
            77..79 => drop(self.log().tick()),
            79..81 => self.clock.advance(1),
            81..83 => drop(Checkpointer::new(&self.engine).unwrap().run()),
            83..85 => drop(Merger::new(&self.engine).unwrap().step(&|| true)),
            85..88 => drop(ColdKeeper::new(&self.engine).step()),
            88..90 => Maintenance(&self.engine).tidy(),
            _ => drop(Checkpointer::new(&self.engine).unwrap().step()),
        }
    }

    /// Lets the background work run until it has nothing left to do.
    pub fn catch_up(&mut self) {
        self.log().write().unwrap();
        let _ = Checkpointer::new(&self.engine).unwrap().run();
        self.log().write().unwrap();
        self.take_moments();
    }

    /// Runs a command again after each wait, having done the work that it waited for.
    pub fn blocking(
        &mut self,
        command: impl Fn(&mut Workload) -> Attempt<()>,
    ) -> Result<(), Refusal> {
        loop {
            match command(self).map_err(Halt::refusal) {
                Ok(()) => return Ok(()),
                Err(Ok(refusal)) => return Err(refusal),
                Err(Err(ticket)) => self.handle.wait_on(ticket),
            }
        }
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
        self.handle.wait_on(Ticket::Disk);
        let (last_lsn, mut model) = self.history.last().unwrap().clone();
        change(&mut self.handle, &mut model)?;
        let items = model.0.values().flat_map(|bucket| bucket.items.values());
        let cas_values = items.map(|(_, attributes)| attributes.cas);
        self.highest_cas = cas_values.fold(self.highest_cas, u64::max);
        (self.history).push((self.handle.barrier().awaited().unwrap_or(last_lsn), model));
        Ok(())
    }
}
