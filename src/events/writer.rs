//! Stores batches of events: one increment for each series reserves a run of numbers, then one
//! `add` for each event uses them.

use std::ops::Range;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use super::Error;
use super::lifetime::{Expiries, MAX_ATTEMPTS, Retention};
use crate::client::{Client, ConnectOptions, Pipeline, Reply};
use crate::engine::parse_counter;
use crate::model::event_key::{Keys, Series};
use crate::protocol::binary::wire::Status;

/// How long a counter that was found in order goes unchecked. This also bounds the set of them.
const TRUST_PERIOD: Duration = Duration::from_secs(1);
/// The most numbers looked at in one step of moving a counter past its old events.
const MAX_LOOKAHEAD: u64 = 4096;

/// Events to store, each with a tag by which a refusal names it.
pub struct Batch<T> {
    json: Vec<u8>,
    series: HashMap<Series, Vec<Event<T>>>,
}

struct Event<T> {
    json: Range<usize>,
    tag: T,
}

impl<T> Default for Batch<T> {
    fn default() -> Self {
        Batch {
            json: Vec::new(),
            series: HashMap::default(),
        }
    }
}

impl<T> Batch<T> {
    pub fn push(&mut self, series: Series, json: &[u8], tag: T) {
        let start = self.json.len();
        self.json.extend_from_slice(json);
        let json = start..self.json.len();
        self.series
            .entry(series)
            .or_default()
            .push(Event { json, tag });
    }

    pub fn bytes(&self) -> usize {
        self.json.len()
    }
}

/// What became of a batch. An event in neither `stored` nor `refused` has an unknown fate.
pub struct Outcome<T> {
    pub stored: u64,
    pub refused: Vec<(T, String)>,
    pub server_full: bool,
    /// The failure that cut the batch short.
    pub error: Option<Error>,
}

impl<T: Copy> Outcome<T> {
    fn refuse(&mut self, event: &Event<T>, reply: &Reply, key: &str) {
        self.server_full |= reply.is(Status::OutOfMemory);
        let cause = format!("cannot write {key}: {}", reply.refusal());
        self.refused.push((event.tag, cause));
    }
}

/// The events of one series that are still to be stored, in input order.
struct Run<T> {
    keys: Keys,
    events: Vec<Event<T>>,
    /// The numbers reserved in this round, in rising order.
    numbers: Vec<u64>,
    /// Rounds in which the counter gave no numbers.
    failures: usize,
    /// Numbers that turned out to be taken.
    passed: u64,
}

pub struct Writer {
    client: Client,
    retention: Retention,
    /// Counters that lately had the right expiry and handed out only unused numbers.
    trusted: HashSet<String>,
    trusted_since: Instant,
}

impl Writer {
    /// With a `ttl`, events expire that long after they are stored.
    pub fn connect(options: &ConnectOptions, ttl: Option<Duration>) -> Result<Writer, Error> {
        Ok(Writer {
            client: Client::connect(options)?,
            retention: Retention::new(options, ttl)?,
            trusted: HashSet::default(),
            trusted_since: Instant::now(),
        })
    }

    pub fn store<T: Copy>(&mut self, batch: Batch<T>) -> Outcome<T> {
        if self.trusted_since.elapsed() > TRUST_PERIOD {
            self.trusted.clear();
            self.trusted_since = Instant::now();
        }
        let runs = batch.series.into_iter().map(|(series, events)| Run {
            keys: series.keys(),
            events,
            numbers: Vec::new(),
            failures: 0,
            passed: 0,
        });
        let mut runs: Vec<_> = runs.collect();
        let mut outcome = Outcome {
            stored: 0,
            refused: Vec::new(),
            server_full: false,
            error: None,
        };
        while !runs.is_empty() && outcome.error.is_none() {
            outcome.error = self.round(&mut runs, &batch.json, &mut outcome).err();
            runs.retain(|run| !run.events.is_empty());
        }
        outcome
    }

    /// Events whose numbers turn out to be taken stay in their runs for another round.
    fn round<T: Copy>(
        &mut self,
        runs: &mut [Run<T>],
        json: &[u8],
        outcome: &mut Outcome<T>,
    ) -> Result<(), Error> {
        let expiries = self.retention.expiries(&mut self.client)?;
        self.reserve_numbers(runs, expiries, outcome)?;
        // Before any event exists, so that a writer that dies leaves none to outlive its counter.
        self.extend_counters(runs, expiries)?;
        if let Some(run) = runs.iter().find(|run| run.failures > MAX_ATTEMPTS) {
            return Err(Error::Contended(run.keys.counter().into()));
        }
        self.drop_taken_numbers(runs)?;
        self.add_events(runs, json, expiries, outcome)
    }

    fn reserve_numbers<T: Copy>(
        &mut self,
        runs: &mut [Run<T>],
        expiries: Expiries,
        outcome: &mut Outcome<T>,
    ) -> Result<(), Error> {
        let mut pipeline = Pipeline::default();
        for run in runs.iter() {
            pipeline.increment(
                run.keys.counter(),
                run.events.len() as u64,
                expiries.counter,
            );
        }
        for (run, reply) in runs.iter_mut().zip(self.client.run(pipeline)?) {
            let (key, reply) = (run.keys.counter(), reply.unwrap_or_default());
            let wanted = run.events.len() as u64;
            run.numbers.clear();
            match reply.number() {
                Some(last) if last >= wanted => run.numbers.extend(last - wanted + 1..=last),
                Some(_) => {
                    let cause = |event: Event<T>| (event.tag, format!("{key} wrapped past 2^64"));
                    outcome.refused.extend(run.events.drain(..).map(cause));
                }
                // memcached's answer to the loser when two writers create a counter at once.
                None if reply.is(Status::NotStored) => run.failures += 1,
                None => {
                    for event in run.events.drain(..) {
                        outcome.refuse(&event, &reply, key);
                    }
                }
            }
            if run.numbers.first() == Some(&1) {
                self.trusted.remove(key);
            }
        }
        Ok(())
    }

    fn extend_counters<T>(&mut self, runs: &mut [Run<T>], expiries: Expiries) -> Result<(), Error> {
        let expiring = matches!(self.retention, Retention::For { .. });
        let numbered = runs.iter().filter(|run| !run.numbers.is_empty());
        let counters = numbered
            .map(|run| run.keys.counter())
            .filter(|&key| expiring || !self.trusted.contains(key))
            .collect();
        let gone = self
            .retention
            .extend(&mut self.client, counters, expiries)?;
        let gone: HashSet<String> = gone.into_iter().map(String::from).collect();
        for run in runs {
            // No reader would look for numbers from a counter that has since expired.
            if gone.contains(run.keys.counter()) {
                run.numbers.clear();
                run.failures += 1;
            }
        }
        Ok(())
    }

    /// A counter that was evicted restarts among its old events. `add` alone would keep those
    /// safe, but the refused events would be numbered after later ones in their batch.
    fn drop_taken_numbers<T>(&mut self, runs: &mut [Run<T>]) -> Result<(), Error> {
        let mut doubtful: Vec<_> = runs
            .iter_mut()
            .filter(|run| !run.numbers.is_empty() && !self.trusted.contains(run.keys.counter()))
            .collect();
        let mut pipeline = Pipeline::default();
        for run in &doubtful {
            for &number in &run.numbers {
                pipeline.get(run.keys.event(number));
            }
        }
        let mut taken = HashSet::default();
        self.client.stream(pipeline, |index, reply| {
            taken.extend(reply.is(Status::Success).then_some(index));
        })?;
        let mut is_free = (0..).map(|index| !taken.contains(&index));
        for run in &mut doubtful {
            run.numbers.retain(|_| is_free.next() == Some(true));
            run.passed += (run.events.len() - run.numbers.len()) as u64;
            if run.numbers.len() == run.events.len() {
                self.trusted.insert(run.keys.counter().into());
            } else if run.numbers.is_empty() {
                self.skip_old_events(run)?;
            }
        }
        Ok(())
    }

    /// Moves a counter past the events just above it, in steps that double. A lone event would
    /// otherwise need a round for each of them.
    fn skip_old_events<T>(&mut self, run: &mut Run<T>) -> Result<(), Error> {
        let Some((last, cas)) = self.read_counter(run.keys.counter())? else {
            return Ok(());
        };
        let mut ahead = Pipeline::default();
        for number in (last..=u64::MAX)
            .skip(1)
            .take(run.passed.min(MAX_LOOKAHEAD) as usize)
        {
            ahead.get(run.keys.event(number));
        }
        let mut taken = 0;
        self.client.stream(ahead, |index, reply| {
            taken += u64::from(index as u64 == taken && reply.is(Status::Success));
        })?;
        run.passed += taken;
        // If another writer has moved the counter, adding to it could pass over free numbers.
        let mut write = Pipeline::default();
        write.increment_if_unchanged(run.keys.counter(), taken, cas);
        self.client.run(write)?;
        Ok(())
    }

    fn add_events<T: Copy>(
        &mut self,
        runs: &mut [Run<T>],
        json: &[u8],
        expiries: Expiries,
        outcome: &mut Outcome<T>,
    ) -> Result<(), Error> {
        let mut pipeline = Pipeline::default();
        for run in runs.iter() {
            for (&number, event) in run.numbers.iter().zip(&run.events) {
                pipeline.add(
                    &run.keys.event(number),
                    &json[event.json.clone()],
                    expiries.event,
                );
            }
        }
        let mut replies = self.client.run(pipeline)?.into_iter();
        for run in runs {
            let mut again = Vec::new();
            let mut unused: Option<(u64, u64)> = None;
            let sent = run.events.drain(..run.numbers.len());
            for ((event, &number), reply) in sent.zip(&run.numbers).zip(&mut replies) {
                match reply {
                    None => outcome.stored += 1,
                    Some(reply) if reply.is(Status::Exists) || reply.is(Status::NotStored) => {
                        self.trusted.remove(run.keys.counter());
                        again.push(event);
                    }
                    Some(reply) => {
                        outcome.refuse(&event, &reply, &run.keys.event(number));
                        let adjoining = unused.filter(|&(_, last)| last + 1 == number);
                        unused = Some((adjoining.map_or(number, |(first, _)| first), number));
                    }
                }
            }
            run.events.splice(..0, again);
            if let Some((first, last)) = unused {
                self.return_numbers(run.keys.counter(), first, last)?;
            }
        }
        Ok(())
    }

    /// Keeps refused events out of the count, if no later number has been handed out.
    fn return_numbers(&mut self, counter: &str, first: u64, last: u64) -> Result<(), Error> {
        if let Some((number, cas)) = self.read_counter(counter)?
            && number == last
        {
            let mut write = Pipeline::default();
            write.decrement_if_unchanged(counter, last - first + 1, cas);
            self.client.run(write)?;
        }
        Ok(())
    }

    /// A counter's number and CAS, if it has both.
    fn read_counter(&mut self, counter: &str) -> Result<Option<(u64, u64)>, Error> {
        let mut read = Pipeline::default();
        read.get(counter);
        let reply = self.client.run(read)?.pop().flatten();
        let reply = reply.filter(|reply| reply.cas != 0);
        Ok(reply.and_then(|reply| Some((parse_counter(&reply.value)?, reply.cas))))
    }
}
