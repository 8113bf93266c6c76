//! An engine on real files must answer as one that has no disk, whatever checkpoints, merges and
//! restarts come between the commands. A failure names its seed, and `COLD_SEED=n` runs it alone.

use std::collections::HashSet;
use std::fmt::Debug;
use std::sync::Arc;
use std::thread;

use fastrand::Rng;
use tallyd::engine::{Admin, Checkpointer, Config, Engine, Maintenance, ManualClock, Merger, Scan};
use tallyd::model::{Key, Selection, Store, Ttl};
use tallyd::query::compile_definition;
use tempfile::TempDir;

use super::commands::{self, LONGEST_HOLD};
use super::side::{Items, Side};
use crate::support::storage_in;

const SEEDS: u64 = 3;
const STEPS: usize = 600;
const START: u32 = 1_735_689_600;
/// Room for a few items, for a good part of them, and for all.
const MEMORY_LIMITS: [usize; 3] = [30 << 10, 200 << 10, 64 << 20];
const STATEMENTS: [&str; 11] = [
    "CREATE INDEX by_n ON BUCKET (n)",
    "CREATE INDEX by_tag ON BUCKET (DISTINCT tags) WHERE n > 3",
    "DROP INDEX by_n ON BUCKET",
    "SELECT RAW META().id FROM BUCKET WHERE n BETWEEN 3 AND 9 ORDER BY META().id",
    "SELECT RAW n FROM BUCKET ORDER BY n DESC LIMIT 40",
    "SELECT RAW META().id FROM BUCKET WHERE n > 3 AND 1 IN tags ORDER BY META().id",
    "SELECT COUNT(*), SUM(n), SUM(LENGTH(padding)), MAX(META().expiration) FROM BUCKET",
    "SELECT RAW n FROM BUCKET WHERE META().id LIKE 'A::2025010100::1%' ORDER BY META().id",
    "SELECT RAW COUNT(*) FROM BUCKET WHERE META().id > 'A::2025010101::64'",
    "UPDATE BUCKET SET n = n + 1 WHERE n = 7",
    "DELETE FROM BUCKET WHERE n = 12 AND META().id < 'B'",
];

#[test]
fn an_engine_with_a_disk_answers_as_one_without() {
    let chosen = std::env::var("COLD_SEED").map(|seed| seed.parse().unwrap());
    for seed in chosen.map_or(0..=SEEDS - 1, |seed| seed..=seed) {
        let mut trial = Trial::new(seed);
        while trial.step < STEPS {
            trial.take_step();
        }
        trial.restart();
        trial.compare_everything();
    }
}

struct Trial {
    seed: u64,
    step: usize,
    random: Rng,
    clock: Arc<ManualClock>,
    bucket: &'static str,
    reference: Side,
    tested: Side,
    folder: TempDir,
}

fn recover(folder: &TempDir, clock: &Arc<ManualClock>, memory_limit: usize) -> Side {
    let config = Config {
        memory_limit,
        ..Config::store()
    };
    let storage = storage_in(folder.path(), &config);
    Side::new(Engine::recover(config, clock.clone(), storage, compile_definition).unwrap())
}

impl Trial {
    fn new(seed: u64) -> Trial {
        let (clock, folder) = (Arc::new(ManualClock::new(START)), TempDir::new().unwrap());
        Trial {
            seed,
            step: 0,
            random: Rng::with_seed(seed),
            bucket: "default",
            reference: Side::new(Engine::new(Config::store(), clock.clone())),
            tested: recover(&folder, &clock, MEMORY_LIMITS[seed as usize % 3]),
            clock,
            folder,
        }
    }

    /// Each side is given the same random numbers.
    #[track_caller]
    fn both<T: PartialEq + Debug>(&mut self, act: impl Fn(&mut Side, &mut Rng) -> T) -> T {
        let random = self.random.fork();
        let [expected, actual] = [&mut self.reference, &mut self.tested].map(|side| {
            side.handle.tick();
            act(side, &mut random.clone())
        });
        assert_eq!(actual, expected, "seed {}, step {}", self.seed, self.step);
        actual
    }

    fn take_step(&mut self) {
        self.step += 1;
        match self.random.u16(..400) {
            0 => self.flush(),
            1 | 2 => self.change_bucket(),
            3..=5 => self.restart(),
            6 | 7 => self.meet_a_quota(),
            8..=10 => self.compare_everything(),
            11..=14 => self.scan_beside_writes(),
            15..=20 => self.write_neighbours(),
            21..=34 => self.query(),
            35..=42 => self.clock.advance(self.random.u32(1..15)),
            43..=62 => self.maintain(),
            63..=66 => self.act_during_checkpoints(),
            _ => _ = self.command(),
        }
    }

    /// Returns its key.
    fn command(&mut self) -> String {
        let key = commands::key(&mut self.random);
        self.both(|side, random| (&key, commands::run(side, &key, random)));
        // A look removes an expired item, which should also be left for others to meet.
        if self.random.u8(..4) > 0 {
            self.both(|side, _| (&key, side.look(&key)));
        }
        key
    }

    fn write_neighbours(&mut self) {
        self.both(|side, random| {
            let (first, ttl) = (random.u8(..100), Ttl(random.choice([0, 40]).unwrap()));
            let write = |number| {
                let (key, value) = (format!("A::2025010100::{number}"), commands::value(random));
                let store = Store {
                    value: value.as_bytes(),
                    ttl,
                    ..Store::default()
                };
                let key = Key::new(key.as_bytes()).unwrap();
                side.handle.blocking(|h| h.store(key, store)).map(drop)
            };
            Vec::from_iter((first..first + 40).map(write))
        });
    }

    fn query(&mut self) {
        let statement = self.random.choice(STATEMENTS).unwrap();
        if !statement.starts_with("SELECT") {
            // How far a statement gets before it meets a lock depends on the order of its scan.
            self.clock.advance(11);
        }
        let statement = statement.replace("BUCKET", self.bucket);
        self.both(|side, _| (&statement, side.query(&statement)));
    }

    fn flush(&mut self) {
        let delay = Ttl(self.random.choice([0, 5]).unwrap());
        (self.both(|side, _| side.handle.blocking(|handle| handle.flush(delay)))).unwrap();
    }

    fn change_bucket(&mut self) {
        if self.random.bool() {
            let _ = self.both(|side, _| side.handle.blocking(|h| Admin(h).drop_bucket("other")));
        }
        let _ = self.both(|side, _| side.handle.blocking(|h| Admin(h).create_bucket("other")));
        self.bucket = self.random.choice(["default", "other"]).unwrap();
        self.select_bucket();
    }

    fn select_bucket(&mut self) {
        let name = self.bucket.as_bytes();
        self.both(|side, _| side.handle.select(name)).unwrap();
    }

    /// Expired items count until they are removed, so a near quota lasts only while the clock stands.
    fn meet_a_quota(&mut self) {
        let bucket = self.bucket;
        self.both(|side, _| side.totals());
        let near = self.reference.handle.usage().data_bytes as u64 + self.random.u64(1..200);
        for quota in [Some(near), self.random.bool().then_some(1 << 40)] {
            let set = |side: &mut Side| side.handle.blocking(|h| Admin(h).set_quota(bucket, quota));
            self.both(|side, _| set(side)).unwrap();
            (0..10).for_each(|_| _ = self.command());
        }
    }

    fn maintain(&mut self) {
        let engine = &self.tested.engine;
        match self.random.u8(..8) {
            0 => self.tested.settle(),
            1 => Maintenance(engine).tidy(),
            4 => Maintenance(engine).page_out_everything(),
            2 | 3 => {
                if self.random.bool() {
                    engine.request_compaction();
                }
                while Merger::new(engine).unwrap().step(&|| true).unwrap() {}
            }
            _ => Checkpointer::new(engine).unwrap().run().unwrap(),
        }
    }

    /// The seed does not fix how these interleave, but no answer may depend on that.
    fn act_during_checkpoints(&mut self) {
        let engine = self.tested.engine.clone();
        let checkpoints = thread::spawn(move || {
            for _ in 0..2 {
                Checkpointer::new(&engine).unwrap().run().unwrap();
                Maintenance(&engine).page_out_everything();
            }
        });
        for _ in 0..30 {
            match self.random.u8(..100) {
                0 => self.flush(),
                1 => self.change_bucket(),
                2..=6 => self.query(),
                7..=12 => _ = self.both(|side, _| side.items(&Selection::prefix(b"A"))),
                _ => _ = self.command(),
            }
        }
        checkpoints.join().unwrap();
    }

    /// As after a kill, with a memory limit that may differ.
    fn restart(&mut self) {
        self.clock.advance(LONGEST_HOLD);
        self.tested.engine.log().unwrap().write().unwrap();
        let stand_in = Side::new(self.reference.engine.clone());
        let cas = { std::mem::replace(&mut self.tested, stand_in) }.cas;
        let memory_limit = self.random.choice(MEMORY_LIMITS).unwrap();
        self.tested = recover(&self.folder, &self.clock, memory_limit);
        self.tested.cas = cas;
        self.select_bucket();
    }

    fn selection(&mut self) -> Selection {
        let mut bound = || {
            let key = commands::key(&mut self.random).into_bytes();
            key[..key.len() - self.random.usize(..4)].to_vec()
        };
        let (one, other) = (bound(), bound());
        match self.random.u8(..5) {
            0 | 1 => Selection::All,
            2 => Selection::Counters,
            3 => Selection::prefix(&one),
            _ => Selection::Range(one.clone().min(other.clone()), Some(one.max(other))),
        }
    }

    fn compare_everything(&mut self) {
        let selection = self.selection();
        self.both(|side, _| side.items(&Selection::All));
        self.both(|side, _| side.items_by_partition(&selection));
        self.both(|side, _| side.totals());
    }

    /// It must give each item that is left alone meanwhile, and no other but those that are written.
    fn scan_beside_writes(&mut self) {
        let selection = self.selection();
        let mut expected = self.both(|side, _| side.items(&selection));
        let (mut scan, mut found) = (Scan::items(selection), Items::new());
        let (mut written, mut steps) = (HashSet::new(), 0);
        while !scan.is_done() {
            self.tested.step(&mut scan, &mut found);
            steps += 1;
            // A scan of the tables takes a step for each partition.
            if steps < 5 || steps % 200 == 0 {
                written.extend((0..4).map(|_| self.command()));
                self.maintain();
            }
        }
        for items in [&mut expected, &mut found] {
            items.retain(|key, _| !written.contains(key) && !key.starts_with("lease"));
        }
        assert_eq!(found, expected, "seed {}, step {}", self.seed, self.step);
    }
}
