//! Stores batches of events in memcached: one increment for each series reserves a range of
//! numbers, then one `add` for each event uses them.

use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::error::Error;
use super::lifetime::{Expiries, ExpiryPolicy, MAX_ATTEMPTS};
use super::outcome::Outcome;
use crate::client::{BinaryClient, ConnectOptions, Pipeline};
use crate::model::event_key::Keys;
use crate::model::{EventBatch, parse_counter};
use crate::protocol::binary::wire::Status;

/// How long a counter that passed its checks goes without them. This also bounds the set of them.
const RECHECK_PERIOD: Duration = Duration::from_secs(1);
/// The most numbers looked at in one step of moving a counter past its old events.
const MAX_LOOKAHEAD: u64 = 4096;

/// Its position, and its JSON.
type Event<'a> = (u64, &'a [u8]);

/// The events of one series that are still to be stored, in input order.
struct Pending<'a> {
    keys: Keys,
    events: Vec<Event<'a>>,
    /// The numbers reserved in this round, in rising order.
    numbers: Vec<u64>,
    /// Rounds in which the counter gave no numbers.
    failures: usize,
    /// How many numbers turned out to hold an event already.
    taken_numbers: u64,
}

pub(super) struct TwoSteps {
    client: BinaryClient,
    expiry_policy: ExpiryPolicy,
    /// Counters that lately had the right expiry and handed out only unused numbers.
    checked_counters: HashSet<String>,
    checked_since: Instant,
}

impl TwoSteps {
    pub fn new(
        client: BinaryClient,
        options: &ConnectOptions,
        ttl: Option<Duration>,
    ) -> Result<TwoSteps, Error> {
        Ok(TwoSteps {
            client,
            expiry_policy: ExpiryPolicy::new(options, ttl)?,
            checked_counters: HashSet::default(),
            checked_since: Instant::now(),
        })
    }

    /// After a pause, finds out whether the server is still there. A batch cannot be sent twice.
    pub fn check_connection(&mut self) -> Result<(), Error> {
        if self.checked_since.elapsed() > RECHECK_PERIOD {
            self.client.server_time()?;
        }
        Ok(())
    }

    pub fn store(&mut self, batch: &EventBatch, outcome: &mut Outcome<u64>) -> Result<(), Error> {
        if self.checked_since.elapsed() > RECHECK_PERIOD {
            self.checked_counters.clear();
            self.checked_since = Instant::now();
        }
        let mut pending = Vec::from_iter(batch.series().map(|(keys, events)| Pending {
            keys,
            events: events.collect(),
            numbers: Vec::new(),
            failures: 0,
            taken_numbers: 0,
        }));
        while !pending.is_empty() {
            self.round(&mut pending, outcome)?;
            pending.retain(|series| !series.events.is_empty());
        }
        Ok(())
    }

    /// Events whose numbers turn out to be taken stay pending for another round.
    fn round(&mut self, pending: &mut [Pending], outcome: &mut Outcome<u64>) -> Result<(), Error> {
        let expiries = self.expiry_policy.expiries(&mut self.client)?;
        self.reserve_numbers(pending, expiries, outcome)?;
        // This comes first, so that a writer that dies leaves none that outlives its counter.
        self.extend_counters(pending, expiries)?;
        if let Some(series) = pending.iter().find(|series| series.failures > MAX_ATTEMPTS) {
            return Err(Error::Contended(series.keys.counter().into()));
        }
        self.drop_taken_numbers(pending)?;
        self.add_events(pending, expiries, outcome)
    }

    fn reserve_numbers(
        &mut self,
        pending: &mut [Pending],
        expiries: Expiries,
        outcome: &mut Outcome<u64>,
    ) -> Result<(), Error> {
        let mut pipeline = Pipeline::default();
        for series in pending.iter() {
            pipeline.increment(
                series.keys.counter(),
                series.events.len() as u64,
                expiries.counter,
            );
        }
        for (series, reply) in pending.iter_mut().zip(self.client.run(pipeline)?) {
            let (key, reply) = (series.keys.counter(), reply.unwrap_or_default());
            let wanted = series.events.len() as u64;
            outcome.numbers_in_doubt += reply.resends * wanted;
            series.numbers.clear();
            match reply.number() {
                Some(last) if last >= wanted => series.numbers.extend(last - wanted + 1..=last),
                Some(_) => {
                    let cause =
                        |(position, _): Event| (position, format!("{key} wrapped past 2^64"));
                    outcome.refused.extend(series.events.drain(..).map(cause));
                }
                // When two writers create a counter at once, memcached tells one of them this.
                None if reply.is(Status::NotStored) => series.failures += 1,
                None => {
                    for event in series.events.drain(..) {
                        outcome.refuse([event.0], &reply, key);
                    }
                }
            }
            if series.numbers.first() == Some(&1) {
                self.checked_counters.remove(key);
            }
        }
        Ok(())
    }

    fn extend_counters(
        &mut self,
        pending: &mut [Pending],
        expiries: Expiries,
    ) -> Result<(), Error> {
        let expiring = matches!(self.expiry_policy, ExpiryPolicy::For { .. });
        let numbered = pending.iter().filter(|series| !series.numbers.is_empty());
        let counters = numbered
            .map(|series| series.keys.counter())
            .filter(|&key| expiring || !self.checked_counters.contains(key))
            .collect();
        let gone = self
            .expiry_policy
            .extend(&mut self.client, counters, expiries)?;
        let gone: HashSet<String> = gone.into_iter().map(String::from).collect();
        for series in pending {
            // No reader would look for numbers from a counter that has since expired.
            if gone.contains(series.keys.counter()) {
                series.numbers.clear();
                series.failures += 1;
            }
        }
        Ok(())
    }

    /// A counter that was evicted restarts among its old events. `add` alone would keep those
    /// safe, but the refused events would be numbered after later ones in their batch.
    fn drop_taken_numbers(&mut self, pending: &mut [Pending]) -> Result<(), Error> {
        let mut unchecked: Vec<_> = pending
            .iter_mut()
            .filter(|series| {
                !series.numbers.is_empty() && !self.checked_counters.contains(series.keys.counter())
            })
            .collect();
        let mut pipeline = Pipeline::default();
        for series in &unchecked {
            for &number in &series.numbers {
                pipeline.get(series.keys.event(number));
            }
        }
        let mut taken = HashSet::default();
        self.client.stream(pipeline, |index, reply| {
            taken.extend(reply.is(Status::Success).then_some(index));
        })?;
        let mut is_free = (0..).map(|index| !taken.contains(&index));
        for series in &mut unchecked {
            series.numbers.retain(|_| is_free.next() == Some(true));
            series.taken_numbers += (series.events.len() - series.numbers.len()) as u64;
            if series.numbers.len() == series.events.len() {
                self.checked_counters.insert(series.keys.counter().into());
            } else if series.numbers.is_empty() {
                self.skip_old_events(series)?;
            }
        }
        Ok(())
    }

    /// Moves a counter past the events just above it, in steps that double. A lone event would
    /// otherwise need a round for each of them.
    fn skip_old_events(&mut self, series: &mut Pending) -> Result<(), Error> {
        let Some((last, cas)) = self.read_counter(series.keys.counter())? else {
            return Ok(());
        };
        let mut ahead = Pipeline::default();
        for number in (last..=u64::MAX)
            .skip(1)
            .take(series.taken_numbers.min(MAX_LOOKAHEAD) as usize)
        {
            ahead.get(series.keys.event(number));
        }
        let mut taken = 0;
        self.client.stream(ahead, |index, reply| {
            taken += u64::from(index as u64 == taken && reply.is(Status::Success));
        })?;
        series.taken_numbers += taken;
        // If another writer has moved the counter, adding to it could pass over free numbers.
        let mut write = Pipeline::default();
        write.increment_if_unchanged(series.keys.counter(), taken, cas);
        self.client.run(write)?;
        Ok(())
    }

    fn add_events(
        &mut self,
        pending: &mut [Pending],
        expiries: Expiries,
        outcome: &mut Outcome<u64>,
    ) -> Result<(), Error> {
        let mut pipeline = Pipeline::default();
        for series in pending.iter() {
            for (&number, event) in series.numbers.iter().zip(&series.events) {
                pipeline.add(&series.keys.event(number), event.1, expiries.event);
            }
        }
        let mut replies = self.client.run_adds(pipeline)?.into_iter();
        for series in pending {
            let mut again = Vec::new();
            let mut unused: Option<(u64, u64)> = None;
            let sent = series.events.drain(..series.numbers.len());
            for ((event, &number), reply) in sent.zip(&series.numbers).zip(&mut replies) {
                match reply {
                    None => outcome.stored += 1,
                    Some(reply) if reply.is(Status::Exists) || reply.is(Status::NotStored) => {
                        self.checked_counters.remove(series.keys.counter());
                        again.push(event);
                    }
                    Some(reply) => {
                        outcome.refuse([event.0], &reply, &series.keys.event(number));
                        let adjoining = unused.filter(|&(_, last)| last + 1 == number);
                        unused = Some((adjoining.map_or(number, |(first, _)| first), number));
                    }
                }
            }
            series.events.splice(..0, again);
            if let Some((first, last)) = unused {
                self.return_numbers(series.keys.counter(), first, last)?;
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
