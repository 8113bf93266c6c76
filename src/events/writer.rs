//! Stores batches of events, and outlasts the server's restarts.
//!
//! tallyd numbers and stores a series' events in one command, which can be sent again. Any other
//! server gets an increment and then the adds.

use std::thread;
use std::time::{Duration, Instant};

use super::error::Error;
use super::outcome::Outcome;
use super::two_steps::TwoSteps;
use crate::client::{self, BinaryClient, ConnectOptions, Pipeline, Reply};
use crate::model::event_key::{Keys, Series};
use crate::model::{EventBatch, Events, Progress, Source};
use crate::protocol::binary::wire::Status;

/// Between tries to reach a server that has failed: at first, and at most.
const RESTS: [Duration; 2] = [Duration::from_millis(20), Duration::from_millis(500)];

/// Events to store, each with a tag by which a refusal names it.
pub struct Batch<T> {
    events: EventBatch,
    tags: Vec<(u64, T)>,
}

impl<T> Batch<T> {
    pub fn new(source: Source) -> Batch<T> {
        Batch {
            events: EventBatch::new(Some(source)),
            tags: Vec::new(),
        }
    }

    /// Positions start above 0, and rise through all the batches of a source. tallyd passes over an
    /// event unless its position is above the last that it has stored for that source and series.
    #[inline]
    pub fn push(&mut self, series: &Series, json: &[u8], position: u64, tag: T) {
        self.events.push(series, json, position);
        self.tags.push((position, tag));
    }

    pub fn bytes(&self) -> usize {
        self.events.bytes()
    }
}

/// Told of a server that has failed, before each new try to reach it.
pub struct Outage<'a> {
    pub cause: &'a client::Error,
    /// Zero the first time.
    pub lasted: Duration,
}

pub struct Writer {
    options: ConnectOptions,
    ttl: Option<Duration>,
    method: Method,
    is_patient: Box<dyn FnMut(Outage) -> bool + Send>,
}

enum Method {
    OneStep(BinaryClient),
    TwoSteps(TwoSteps),
}

impl Writer {
    /// With a `ttl`, events expire that long after they are stored.
    pub fn connect(options: &ConnectOptions, ttl: Option<Duration>) -> Result<Writer, Error> {
        Ok(Writer {
            method: Method::connect(options, ttl)?,
            options: options.clone(),
            ttl,
            is_patient: Box::new(|_| false),
        })
    }

    /// When the server fails, it goes on trying for as long as `is_patient` says so.
    pub fn wait_while(&mut self, is_patient: impl FnMut(Outage) -> bool + Send + 'static) {
        self.is_patient = Box::new(is_patient);
    }

    pub fn store<T: Copy>(&mut self, Batch { events, tags }: Batch<T>) -> Outcome<T> {
        let mut outcome = Outcome::new();
        outcome.error = self.store_events(&events, &mut outcome).err();
        outcome.tagged(|position| tags[tags.partition_point(|tag| tag.0 < position)].1)
    }

    fn store_events(
        &mut self,
        batch: &EventBatch,
        outcome: &mut Outcome<u64>,
    ) -> Result<(), Error> {
        let seconds = (self.ttl).map_or(0, |ttl| ttl.as_secs().try_into().unwrap_or(u32::MAX));
        self.patiently(|method| match method {
            Method::OneStep(client) => {
                *outcome = Outcome::new();
                append(client, batch, seconds, outcome)
            }
            Method::TwoSteps(writer) => writer.check_connection(),
        })?;
        match &mut self.method {
            Method::OneStep(_) => Ok(()),
            Method::TwoSteps(writer) => writer.store(batch, outcome),
        }
    }

    /// Runs `work`, and again on a new connection each time the server fails.
    fn patiently(
        &mut self,
        mut work: impl FnMut(&mut Method) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (mut tried, mut began, mut rest) = (work(&mut self.method), None, RESTS[0]);
        while let Err(Error::Client(cause)) = &tried
            && cause.fault.is_server_failure()
        {
            let lasted = began.map_or(Duration::ZERO, |began: Instant| began.elapsed());
            began.get_or_insert_with(Instant::now);
            if !(self.is_patient)(Outage { cause, lasted }) {
                break;
            }
            thread::sleep(rest);
            rest = RESTS[1].min(2 * rest);
            tried = Method::connect(&self.options, self.ttl).and_then(|method| {
                self.method = method;
                work(&mut self.method)
            });
        }
        tried
    }
}

impl Method {
    fn connect(options: &ConnectOptions, ttl: Option<Duration>) -> Result<Method, Error> {
        let mut client = BinaryClient::connect(options)?;
        Ok(match client.can_append()? {
            true => Method::OneStep(client),
            false => Method::TwoSteps(TwoSteps::new(client, options, ttl)?),
        })
    }
}

fn append(
    client: &mut BinaryClient,
    batch: &EventBatch,
    seconds: u32,
    outcome: &mut Outcome<u64>,
) -> Result<(), Error> {
    let round = |commands: &[(&Keys, Events)]| {
        let mut pipeline = Pipeline::default();
        for (keys, events) in commands {
            pipeline.append_events(&keys.next(), *events, seconds, batch.source);
        }
        let progress = |reply: Reply| match reply.number() {
            Some(count @ 1..) => Progress::Stored(count as usize),
            _ if reply.is(Status::TooLarge) => Progress::FirstRefused(reply),
            _ => Progress::AllRefused(reply),
        };
        Ok(client
            .run_resendable(pipeline)?
            .into_iter()
            .map(progress)
            .collect())
    };
    batch.store(round, |keys, events, refusal| match refusal {
        None => outcome.stored += events.count() as u64,
        Some(reply) => outcome.refuse(events.map(|(position, _)| position), &reply, &keys.next()),
    })
}
