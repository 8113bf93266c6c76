//! The hit ratio of `tallyd --cache` beside memcached's, at the same resident memory.
//!
//! One connection replays one trace, so both servers see the same gets in the same order.

use std::iter;
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;

use anyhow::{Context, Result};
use fastrand::Rng;

use crate::contenders::{Installed, MEMCACHED, TALLYD_CACHE};
use crate::dialect::Dialect;
use crate::events::{EVENT_LEN, Event, Events, MAX_VALUE_LEN};
use crate::load::{Load, Operation};
use crate::options::Options;
use crate::server::{Cores, Server};

pub const MIXES: &[Mix] = &[
    Mix {
        name: "zipf-small",
        value_lens: EVENT_LEN..=EVENT_LEN,
    },
    Mix {
        name: "zipf-mixed",
        value_lens: 64..=MAX_VALUE_LEN,
    },
];

const KEYS: NonZeroUsize = NonZeroUsize::new(2_000_000).unwrap();
const EXPONENT: f64 = 0.99;
const SEED: u64 = 11211;
const KEYS_PER_GET: usize = 100;
/// Runs allowed for finding the `-m` that gives tallyd the resident memory of memcached.
const MAX_FITTING_RUNS: usize = 4;
pub const MEBIBYTE: f64 = (1 << 20) as f64;

pub struct Mix {
    pub name: &'static str,
    value_lens: RangeInclusive<usize>,
}

impl Mix {
    /// Fixed for a key, unrelated to its popularity, and spread evenly on a log scale.
    fn value_len(&self, rank: usize) -> usize {
        let least = *self.value_lens.start() as f64;
        let most = *self.value_lens.end() as f64;
        (least * (most / least).powf(Rng::with_seed(rank as u64).f64())) as usize
    }
}

pub struct Outcome {
    pub mix: &'static str,
    pub contender: &'static str,
    pub megabytes: u64,
    pub resident_bytes: u64,
    pub hit_ratio: f64,
}

pub struct Comparison {
    pub tallyd: Option<Outcome>,
    pub memcached: Option<Outcome>,
}

pub fn compare(
    contenders: &[Installed],
    cores: Cores,
    options: &Options,
) -> Result<Vec<Comparison>> {
    let find = |name| contenders.iter().find(|contender| contender.name() == name);
    let mut comparisons = Vec::new();
    for mix in MIXES.iter().filter(|mix| options.runs(mix.name)) {
        eprintln!("{}", mix.name);
        let replay = Replay::new(mix, options.zipf_gets.get(), cores);
        let memcached = find(MEMCACHED)
            .map(|memcached| replay.run(memcached, options.zipf_megabytes))
            .transpose()?;
        let tallyd = find(TALLYD_CACHE)
            .map(|tallyd| match &memcached {
                Some(peer) => replay.run_in_memory_of(peer, tallyd),
                None => replay.run(tallyd, options.zipf_megabytes),
            })
            .transpose()?;
        comparisons.push(Comparison { tallyd, memcached });
    }
    Ok(comparisons)
}

struct Replay {
    mix: &'static Mix,
    events: Events,
    /// The rank of each key asked for; 0 is the most popular.
    trace: Vec<usize>,
    cores: Cores,
}

impl Replay {
    fn new(mix: &'static Mix, gets: usize, cores: Cores) -> Self {
        let mut total = 0.0;
        let cumulative_weights: Vec<f64> = (1..=KEYS.get())
            .map(|rank| {
                total += (rank as f64).powf(-EXPONENT);
                total
            })
            .collect();
        let mut rng = Rng::with_seed(SEED);
        let trace = iter::repeat_with(|| rng.f64() * total)
            .map(|point| cumulative_weights.partition_point(|&weight| weight < point))
            .take(gets)
            .collect();
        Self {
            mix,
            events: Events::new(KEYS),
            trace,
            cores,
        }
    }

    /// `-m` leaves out different things in each server, so this moves it until the contender's
    /// resident memory is within a mebibyte under the peer's. Failing that, it returns the
    /// nearest run, one under the peer's memory if there was any.
    fn run_in_memory_of(&self, peer: &Outcome, contender: &Installed) -> Result<Outcome> {
        let mut outcomes: Vec<Outcome> = Vec::new();
        let mut megabytes = peer.megabytes;
        while outcomes.len() < MAX_FITTING_RUNS
            && outcomes.iter().all(|tried| tried.megabytes != megabytes)
        {
            let outcome = self.run(contender, megabytes)?;
            let room = (peer.resident_bytes as f64 - outcome.resident_bytes as f64) / MEBIBYTE;
            megabytes = megabytes.saturating_add_signed(room.floor() as i64).max(1);
            outcomes.push(outcome);
        }
        let nearest = outcomes.into_iter().min_by_key(|outcome| {
            let over = outcome.resident_bytes > peer.resident_bytes;
            (over, outcome.resident_bytes.abs_diff(peer.resident_bytes))
        });
        Ok(nearest.expect("the loop runs at least once"))
    }

    fn run(&self, contender: &Installed, megabytes: u64) -> Result<Outcome> {
        let server = Server::start(contender, megabytes, self.cores)?;
        let load = Load {
            dialect: Dialect::Text,
            connections: 1,
            operation: Operation::ReadThrough,
            time_limit: None,
        };
        let play = |ranks: &[usize]| {
            let mut gets = ranks.chunks(KEYS_PER_GET);
            load.run(&server, |_, chosen| {
                let ranks = gets.next().unwrap_or_default();
                chosen.extend(ranks.iter().map(|&rank| self.event(rank)));
            })
            .with_context(|| format!("running {} on {}", self.mix.name, contender.name()))
        };
        let (warm_up, measured) = self.trace.split_at(self.trace.len() / 2);
        play(warm_up)?;
        let sample = play(measured)?;
        Ok(Outcome {
            mix: self.mix.name,
            contender: contender.name(),
            megabytes,
            resident_bytes: server.resident_bytes()?,
            hit_ratio: 1.0 - sample.misses as f64 / sample.events as f64,
        })
    }

    fn event(&self, rank: usize) -> Event {
        Event {
            value_len: self.mix.value_len(rank),
            ..self.events.nth(rank)
        }
    }
}
