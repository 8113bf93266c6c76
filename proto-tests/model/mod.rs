//! Random commands, each in a random protocol, must have the outcomes that a simple model gives.
//! A failure names its seed, and `MODEL_SEED=n` runs that seed alone.

mod dialects;
mod reference;

use std::collections::HashMap;
use std::sync::Arc;

use fastrand::Rng;
use tallyd::engine::{Config, Engine, Maintenance, ManualClock};
use tallyd::protocol::{Service, Settings};

use crate::support::{Pipe, Trio};
use reference::{Command, Mode, Model};

const SEEDS: u64 = 24;
const STEPS: usize = 3000;
const START: u32 = 1_735_689_600;

#[test]
fn a_store_agrees_with_the_model() {
    seeds().for_each(|seed| Trial::alone(seed, Config::store()).run(STEPS));
}

#[test]
fn a_cache_with_room_agrees_with_the_model() {
    seeds().for_each(|seed| Trial::alone(seed, Config::cache()).run(STEPS));
}

#[test]
fn a_cluster_agrees_with_the_model() {
    let (seed, clock) = (
        seeds().take(2).last().unwrap(),
        Arc::new(ManualClock::new(START)),
    );
    let trio = Trio::found(&Config::store(), &clock);
    let services = [0, 1].map(|node| trio.nodes[node].service());
    Trial::new(seed, clock, services).run(STEPS / 5);
}

fn seeds() -> impl Iterator<Item = u64> {
    let chosen = std::env::var("MODEL_SEED").map(|seed| seed.parse().unwrap());
    chosen.map_or(0..=SEEDS - 1, |seed| seed..=seed)
}

struct Trial {
    seed: u64,
    rng: Rng,
    keys: Vec<String>,
    model: Model,
    /// The last CAS of each key, kept after the key is gone.
    last_cas: HashMap<String, u64>,
    clock: Arc<ManualClock>,
    engine: Arc<Engine>,
    binary: Pipe,
    text: Pipe,
}

impl Trial {
    fn alone(seed: u64, config: Config) -> Trial {
        let clock = Arc::new(ManualClock::new(START));
        let service = Service::new(Engine::new(config, clock.clone()), Settings::default());
        Trial::new(seed, clock, [&service; 2])
    }

    fn new(seed: u64, clock: Arc<ManualClock>, [binary, text]: [&Arc<Service>; 2]) -> Trial {
        let mut rng = Rng::with_seed(seed);
        // Few keys make commands meet; many make keys share a table.
        let key_count = [2, 16, 400][(seed % 3) as usize];
        let key = |index| format!("{index}{}", "k".repeat(rng.usize(..=247)));
        Trial {
            seed,
            keys: (0..key_count).map(key).collect(),
            rng,
            model: Model {
                now: START,
                items: HashMap::new(),
            },
            last_cas: HashMap::new(),
            clock,
            engine: text.engine.clone(),
            binary: Pipe::new(binary),
            text: Pipe::new(text),
        }
    }

    fn run(mut self, steps: usize) {
        // The harness shows this only on a failure.
        println!("seed {}", self.seed);
        for step in 0..steps {
            match self.rng.u8(..200) {
                0..10 => {
                    let seconds = self.rng.u32(1..=3);
                    self.clock.advance(seconds);
                    self.model.advance(seconds);
                }
                10 => _ = Maintenance(&self.engine).sweep(),
                _ => self.compare_one_command(step),
            }
        }
        for key in self.keys.clone() {
            self.compare_item(&key, "the end");
        }
    }

    fn compare_one_command(&mut self, step: usize) {
        let key = self.rng.choice(&self.keys).unwrap().clone();
        let command = self.command(&key);
        let (dialect, outcome) = match self.rng.u8(..3) {
            0 => ("binary", dialects::binary(&mut self.binary, &key, &command)),
            1 => ("text", dialects::text(&mut self.text, &key, &command)),
            _ => ("meta", dialects::meta(&mut self.text, &key, &command)),
        };
        let place = format!("step {step}, {dialect} {command:?}");
        assert_eq!(outcome, self.model.run(&key, &command), "at {place}");
        // Dead items are left unread, so that the next command has to notice that they are dead.
        if self.model.items.contains_key(&key) {
            self.compare_item(&key, &place);
        }
    }

    fn compare_item(&mut self, key: &str, place: &str) {
        let reply = dialects::ask(&mut self.text, &format!("mg {key} v f t c"));
        let Some(item) = self.model.items.get_mut(key) else {
            return assert_eq!(reply, "EN\r\n", "after {place}");
        };
        let cas = *item.cas.get_or_insert_with(|| {
            let word = reply.split_whitespace().find_map(|w| w.strip_prefix('c'));
            let cas = word.unwrap_or_else(|| panic!("{reply:?} after {place}"));
            let cas = cas.parse().unwrap();
            let before = self.last_cas.insert(key.into(), cas).unwrap_or(0);
            assert!(cas > before, "the CAS did not grow after {place}");
            cas
        });
        let ttl = item.expires.map_or(-1, |t| i64::from(t - self.model.now));
        let (value, len, flags) = (&item.value, item.value.len(), item.flags);
        let expected = format!("VA {len} f{flags} t{ttl} c{cas}\r\n{value}\r\n");
        assert_eq!(reply, expected, "after {place}");
    }

    fn command(&mut self, key: &str) -> Command {
        use Mode::*;
        let (value, expiry) = (self.value(), self.expiry());
        let (delta, initial) = (self.number(), self.number());
        let rng = &mut self.rng;
        let flags = rng.choice([0, 1, u32::MAX]).unwrap();
        let cas = self.last_cas.get(key).map_or(1, |cas| cas + rng.u64(..2));
        match rng.u16(..1000) {
            0 => Command::Flush,
            1..150 => Command::Get,
            150..200 => Command::GetAndTouch { expiry },
            200..250 => Command::Touch { expiry },
            250..350 => Command::Swap {
                cas,
                value,
                flags,
                expiry,
            },
            350..430 => Command::Delete {
                cas: rng.bool().then_some(cas),
            },
            430..650 => Command::Count {
                up: rng.bool(),
                delta,
                create: rng.bool().then_some((initial, expiry)),
            },
            _ => {
                let mode = rng.choice([Set, Add, Replace, Append, Prepend]).unwrap();
                Command::Store {
                    mode,
                    value,
                    flags,
                    expiry,
                }
            }
        }
    }

    fn value(&mut self) -> String {
        match self.rng.u8(..8) {
            0 => String::new(),
            1 => "x".repeat(self.rng.usize(..5000)),
            2 | 3 => (0..self.rng.u8(..)).map(|_| self.rng.lowercase()).collect(),
            _ => self.number().to_string(),
        }
    }

    /// Mostly numbers that are about to gain a digit, lose one or wrap.
    fn number(&mut self) -> u64 {
        let edge = self.rng.choice([0u64, 10, 100, 1 << 32, 1 << 63]).unwrap();
        edge.wrapping_add_signed(self.rng.i64(-2..=2))
    }

    fn expiry(&mut self) -> u32 {
        match self.rng.u8(..6) {
            0 | 1 => self.rng.u32(1..=8),
            2 => self.model.now - 2 + self.rng.u32(..60),
            _ => 0,
        }
    }
}
