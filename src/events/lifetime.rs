//! Keeps a counter alive for as long as the events it numbers.
//!
//! Every change to a counter's expiry is confirmed by a write that compares and changes its CAS.
//! A writer that decided from an older reading therefore fails and reads again, and no race
//! shortens an expiry.

use std::time::Duration;

use super::Error;
use crate::client::{Client, ConnectOptions, MetaClient, Pipeline};

/// How far a reading of the server's one-second clock may be off, in seconds.
const CLOCK_ERROR: u64 = 2;
/// How often a counter may change between a reading and the write before the writer gives up.
pub(super) const MAX_ATTEMPTS: usize = 10_000;
const NEVER: u32 = 0;

/// Absolute expiries for the events of one batch and for their counters.
#[derive(Clone, Copy, Default)]
pub(super) struct Expiries {
    pub event: u32,
    pub counter: u32,
}

pub(super) enum Retention {
    Forever,
    For { seconds: u64, meta: MetaClient },
}

impl Retention {
    pub fn new(options: &ConnectOptions, ttl: Option<Duration>) -> Result<Retention, Error> {
        Ok(match ttl {
            None => Retention::Forever,
            Some(ttl) => Retention::For {
                seconds: ttl.as_secs(),
                meta: MetaClient::connect(options)?,
            },
        })
    }

    /// Counts from the server's clock: by a client's slow one, events could be born expired.
    pub fn expiries(&self, client: &mut Client) -> Result<Expiries, Error> {
        let Retention::For { seconds, .. } = *self else {
            return Ok(Expiries::default());
        };
        let now = client.server_time()?.ok_or(Error::NoServerTime)?;
        let event = now.saturating_add(seconds);
        // The margin saves extending a busy counter with every batch.
        let margin = 2 * CLOCK_ERROR + (seconds / 16).min(3600);
        let counter = i32::try_from(event.saturating_add(margin));
        Ok(Expiries {
            counter: counter.map_err(|_| Error::ExpiryTooLate)? as u32,
            event: event as u32,
        })
    }

    /// Makes the counters outlive events stored with `expiries`. Returns those that have gone.
    pub fn extend<'k>(
        &mut self,
        client: &mut Client,
        mut counters: Vec<&'k str>,
        expiries: Expiries,
    ) -> Result<Vec<&'k str>, Error> {
        let mut gone = Vec::new();
        for _ in 0..MAX_ATTEMPTS {
            let mut short = Vec::new();
            let extended = match self {
                Retention::For { seconds, meta } => {
                    let enough = *seconds + CLOCK_ERROR;
                    for (&key, lifetime) in counters.iter().zip(meta.lifetimes(&counters)?) {
                        match lifetime.map(|found| (found.seconds_left, found.cas)) {
                            None => gone.push(key),
                            Some((Some(left), cas)) if left < enough => short.push((key, cas)),
                            Some(_) => {}
                        }
                    }
                    meta.set_counter_expiries(&short, expiries.counter)?
                }
                // Nothing is longer than forever, so there is no expiry to read first.
                Retention::Forever => {
                    let mut touches = Pipeline::default();
                    for key in &counters {
                        touches.get_and_touch(key, NEVER);
                    }
                    let mut confirmations = Pipeline::default();
                    for (&key, reply) in counters.iter().zip(client.run(touches)?) {
                        let Some(reply) = reply else {
                            gone.push(key);
                            continue;
                        };
                        confirmations.decrement_if_unchanged(key, 0, reply.cas);
                        short.push((key, reply.cas));
                    }
                    let refusals = client.run(confirmations)?;
                    refusals.iter().map(Option::is_none).collect()
                }
            };
            let outcomes = short.into_iter().zip(extended);
            counters = outcomes
                .filter_map(|((key, _), extended)| (!extended).then_some(key))
                .collect();
            if counters.is_empty() {
                return Ok(gone);
            }
        }
        Err(Error::Contended(counters[0].into()))
    }
}
