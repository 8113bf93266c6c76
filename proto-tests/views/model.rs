//! A view equals its query, run on a list of what the bucket should hold, after any sequence of
//! writes, lapses, flushes, checkpoints and crashes. `VIEW_SEEDS` asks for more of them.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use fastrand::Rng;
use serde_json::json;
use tallyd::engine::{
    Admin, Checkpointer, ColdKeeper, Config, Engine, Handle, Maintenance, ManualClock,
};
use tallyd::protocol::{Service, Settings};
use tallyd::query::{QueryRequest, Value, compile_definition};
use tempfile::TempDir;

use crate::queries::database;
use crate::support::{Pipe, page_out, storage_in};

/// 2025-01-01T00:00:00Z.
const START: u32 = 1_735_689_600;
const HOUR: u32 = 3600;
/// Each with whether it keeps what lapses.
const VIEWS: [(&str, bool); 4] = [
    (
        "SELECT d.g, COUNT(*) n, SUM(d.x) s, AVG(d.x) a, MIN(d.x) l, MAX(d.x) h, APPROX_PERCENTILE(d.x, 0.9) p FROM {} d WHERE d.g IS NOT MISSING GROUP BY d.g",
        false,
    ),
    (
        "SELECT d.g, COUNT(d.x) n, SUM(d.x) s, MIN(d.x) l, MAX(d.x) h FROM {} d WHERE d.g < {} GROUP BY d.g",
        true,
    ),
    (
        "SELECT t, MAX(d.x) FILTER (WHERE d.g = 1) h FROM {} d UNNEST d.tags t GROUP BY t HAVING COUNT(*) > 1",
        true,
    ),
    ("SELECT COUNT(*) n, MIN(d.g) l FROM {} d", false),
];

struct World {
    folder: Option<TempDir>,
    clock: Arc<ManualClock>,
    engine: Option<Arc<Engine>>,
    now: u32,
    has_retention: bool,
    horizon: u32,
    /// Each with its hour, if it is an event, and its expiry.
    items: BTreeMap<String, (Value, Option<u32>, u32)>,
    /// For each view, what has lapsed since it was made.
    lapsed: [Vec<Value>; 4],
}

fn over(query: &str, source: &str) -> String {
    query.replacen("{}", source, 1)
}

fn any_document(random: &mut Rng) -> serde_json::Value {
    let x = match random.u8(..8) {
        0 => json!(null),
        1 => json!(random.char('a'..='e')),
        2 => json!([random.u8(..2)]),
        3 | 4 => json!(random.f64() * 10f64.powi(random.i32(-20..20))),
        _ => json!(random.i64(-5..5) << (20 * random.u8(..4))),
    };
    let g = match random.u8(..60) {
        // No view can store such a key, so the first is then read by running its query.
        0 => json!({ "long": "x".repeat(9000) }),
        1..20 => json!(random.char('p'..='r')),
        _ => json!(random.u8(..3)),
    };
    json!({ "g": g, "x": x, "tags": Vec::from_iter((0..random.u8(..3)).map(|_| random.u8(..4))) })
}

impl World {
    fn engine(&self) -> &Arc<Engine> {
        self.engine.as_ref().unwrap()
    }

    /// With no last checkpoint, as after a crash.
    fn start(&mut self) {
        let (config, clock) = (Config::store(), self.clock.clone());
        // A server would have done this before it answered the last write.
        let old = self.engine.take();
        (old.as_ref().and_then(|old| old.log())).inspect(|log| log.write().unwrap());
        drop(old);
        self.engine = Some(match &self.folder {
            Some(folder) => Engine::recover(
                config.clone(),
                clock,
                storage_in(folder.path(), &config),
                compile_definition,
            )
            .unwrap(),
            None => Engine::new(config, clock),
        });
    }

    fn text(&self, request: &str) -> String {
        let service = Service::new(self.engine().clone(), Settings::default());
        String::from_utf8(Pipe::new(&service).send(format!("{request}\r\n").as_bytes())).unwrap()
    }

    fn rows(&self, statement: &str, documents: Vec<Value>) -> Vec<Value> {
        let mut request = QueryRequest::new(statement);
        request.positional.push(documents.into());
        let (mut rows, outcome) = database::run(self.engine(), &request);
        assert_eq!(outcome.result, Ok(()), "{statement}");
        rows.sort();
        rows
    }

    fn create(&mut self, view: usize) {
        let (query, keeps) = (over(VIEWS[view].0, "default"), VIEWS[view].1);
        self.rows(
            &format!("DROP MATERIALIZED VIEW IF EXISTS v{view}"),
            Vec::new(),
        );
        self.rows(
            &format!(
                "CREATE MATERIALIZED VIEW v{view} WITH {{'keep_expired': {keeps}}} AS {query}"
            ),
            Vec::new(),
        );
        self.lapsed[view].clear();
    }

    fn lapse(&mut self) {
        if self.has_retention {
            self.horizon = self.horizon.max((self.now - HOUR) / HOUR * HOUR);
        }
        self.items.retain(|_, (value, hour, expiry)| {
            let stays = *expiry > self.now && hour.is_none_or(|hour| hour >= self.horizon);
            self.lapsed
                .iter_mut()
                .filter(|_| !stays)
                .for_each(|lapsed| lapsed.push(value.clone()));
            stays
        });
    }

    fn step(&mut self, random: &mut Rng) {
        let hour = random
            .bool()
            .then(|| (self.now / HOUR - random.u32(..2)) * HOUR);
        let spelled = |hour: u32| {
            jiff::Timestamp::from_second(hour.into())
                .unwrap()
                .strftime("%Y%m%d%H")
                .to_string()
        };
        let key = format!(
            "E::{}::{}",
            hour.map_or("any".into(), spelled),
            random.u8(1..12)
        );
        let ttl = random.choice([0, 0, 5, 100, 5000]).unwrap();
        let expiry = if ttl == 0 { u32::MAX } else { self.now + ttl };
        let action = random.u8(..100);
        println!("at {}: action {action}, {key}, ttl {ttl}", self.now);
        match action {
            ..50 => {
                let text = any_document(random).to_string();
                assert_eq!(
                    self.text(&format!("set {key} 0 {ttl} {}\r\n{text}", text.len())),
                    "STORED\r\n"
                );
                self.items.insert(
                    key,
                    (Value::from_json(text.as_bytes()).unwrap(), hour, expiry),
                );
            }
            50..60 => assert_eq!(
                self.text(&format!("delete {key}")) == "DELETED\r\n",
                self.items.remove(&key).is_some()
            ),
            60..65 => {
                self.text(&format!("touch {key} {ttl}"));
                self.items.entry(key).and_modify(|item| item.2 = expiry);
            }
            65..75 => {
                let seconds = random.choice([1, 5, 100, 2000]).unwrap();
                self.clock.advance(seconds);
                self.now += seconds;
                self.lapse();
            }
            75..77 => {
                let retain = |handle: &mut Handle| {
                    Admin(handle).set_retention("default", NonZeroU32::new(HOUR))
                };
                Handle::new(self.engine().clone()).blocking(retain).unwrap();
                self.has_retention = true;
                self.lapse();
            }
            77 => {
                self.text("flush_all");
                (self.items, self.lapsed) = Default::default();
            }
            78..81 => self.create(random.usize(..VIEWS.len())),
            81..85 => Maintenance(self.engine()).tidy(),
            _ if self.folder.is_none() => {}
            85..89 => Checkpointer::new(self.engine()).unwrap().run().unwrap(),
            89..92 => page_out(self.engine()),
            92..96 => {
                let mut keeper = ColdKeeper::new(self.engine());
                while keeper.step().unwrap() {}
            }
            _ => self.start(),
        }
    }

    fn check(&self, context: &str) {
        for (view, (query, keeps)) in VIEWS.into_iter().enumerate() {
            let live = self.items.values().map(|item| &item.0);
            let documents = live
                .chain(self.lapsed[view].iter().filter(|_| keeps))
                .cloned()
                .collect();
            let read = self.rows(&format!("SELECT v.* FROM v{view} v"), Vec::new());
            let expected = self.rows(&over(query, "$1"), documents);
            let [shown, wanted] =
                [&read, &expected].map(|rows| Value::from(rows.clone()).to_string());
            assert!(
                read == expected,
                "view {view}, {context}:\n{shown}\n{wanted}"
            );
        }
    }
}

#[test]
fn a_view_equals_its_query_whatever_happens() {
    for seed in crate::support::counted_seeds("VIEW_SEEDS", 3) {
        let mut world = World {
            folder: (seed % 3 > 0).then(|| TempDir::new().unwrap()),
            clock: Arc::new(ManualClock::new(START)),
            engine: None,
            now: START,
            has_retention: false,
            horizon: 0,
            items: BTreeMap::new(),
            lapsed: Default::default(),
        };
        world.start();
        (0..VIEWS.len()).for_each(|view| world.create(view));
        let mut random = Rng::with_seed(seed);
        for step in 0..250 {
            world.step(&mut random);
            // A read applies what is due, so some lapses must be left to the other ways.
            if random.u8(..6) == 0 {
                world.check(&format!("seed {seed}, step {step}"));
            }
        }
    }
}
