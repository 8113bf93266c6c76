//! Keeps a counter in memcached alive for as long as the events it numbers.
//!
//! Every change to a counter's expiry is confirmed by a write that compares and changes its CAS.
//! A writer that decided from an older reading therefore fails and reads again, and no race
//! shortens an expiry.

use std::time::{Duration, Instant};

use super::error::Error;
use crate::client::{BinaryClient, ConnectOptions, MetaClient, Pipeline};

/// How far a reading of the server's one-second clock may be off, in seconds.
const CLOCK_ERROR: u64 = 2;
/// How often a counter may change between a reading and the write before the writer gives up.
pub(super) const MAX_ATTEMPTS: usize = 10_000;
const NEVER: u32 = 0;

/// Absolute expiries for the events of one batch and for their counters.
#[derive(Clone, Copy)]
pub(super) struct Expiries {
    pub event: u32,
    pub counter: u32,
    counted_at: Instant,
}

/// How long events live after they are stored.
pub(super) enum ExpiryPolicy {
    Forever,
    For { seconds: u64, meta: Box<MetaClient> },
}

impl ExpiryPolicy {
    pub fn new(options: &ConnectOptions, ttl: Option<Duration>) -> Result<ExpiryPolicy, Error> {
        Ok(match ttl {
            None => ExpiryPolicy::Forever,
            Some(ttl) => ExpiryPolicy::For {
                seconds: ttl.as_secs(),
                meta: Box::new(MetaClient::connect(options)?),
            },
        })
    }

    /// Counts from the server's clock. If the client's were slow, events could expire on arrival.
    pub fn expiries(&self, client: &mut BinaryClient) -> Result<Expiries, Error> {
        let ExpiryPolicy::For { seconds, .. } = *self else {
            return Ok(Expiries {
                event: NEVER,
                counter: NEVER,
                counted_at: Instant::now(),
            });
        };
        let now = client.server_time()?.ok_or(Error::NoServerTime)?;
        let event = now.saturating_add(seconds);
        // The margin saves extending a busy counter with every batch.
        let margin = 2 * CLOCK_ERROR + (seconds / 16).min(3600);
        let counter = i32::try_from(event.saturating_add(margin));
        Ok(Expiries {
            counter: counter.map_err(|_| Error::ExpiryTooLate)? as u32,
            event: event as u32,
            counted_at: Instant::now(),
        })
    }

    /// Makes the counters outlive events stored with `expiries`. Returns those that have gone.
    pub fn extend<'k>(
        &mut self,
        client: &mut BinaryClient,
        mut counters: Vec<&'k str>,
        expiries: Expiries,
    ) -> Result<Vec<&'k str>, Error> {
        let mut gone = Vec::new();
        for _ in 0..MAX_ATTEMPTS {
            counters = match self {
                ExpiryPolicy::Forever => make_permanent(client, &counters, &mut gone)?,
                ExpiryPolicy::For { seconds, meta } => {
                    let elapsed = expiries.counted_at.elapsed().as_secs();
                    let enough = (*seconds + CLOCK_ERROR).saturating_sub(elapsed);
                    prolong(meta, &counters, enough, expiries.counter, &mut gone)?
                }
            };
            if counters.is_empty() {
                return Ok(gone);
            }
        }
        Err(Error::Contended(counters[0].into()))
    }
}

/// Gives `expiry` to the counters with less than `enough` seconds left, and returns them to be
/// read again: memcached 1.6.18 at times confirms the write but keeps the old expiry.
fn prolong<'k>(
    meta: &mut MetaClient,
    counters: &[&'k str],
    enough: u64,
    expiry: u32,
    gone: &mut Vec<&'k str>,
) -> Result<Vec<&'k str>, Error> {
    let mut short = Vec::new();
    for (&key, lifetime) in counters.iter().zip(meta.lifetimes(counters)?) {
        match lifetime.map(|found| (found.seconds_left, found.cas)) {
            None => gone.push(key),
            Some((Some(left), cas)) if left < enough => short.push((key, cas)),
            Some(_) => {}
        }
    }
    meta.set_counter_expiry(&short, expiry)?;
    Ok(short.into_iter().map(|(key, _)| key).collect())
}

/// Removes the counters' expiry. That cannot shorten a life, so none is read first. Returns the
/// counters that changed before the touch was confirmed.
fn make_permanent<'k>(
    client: &mut BinaryClient,
    counters: &[&'k str],
    gone: &mut Vec<&'k str>,
) -> Result<Vec<&'k str>, Error> {
    let mut touches = Pipeline::default();
    for key in counters {
        touches.get_and_touch(key, NEVER);
    }
    let mut touched = Vec::new();
    let mut confirmations = Pipeline::default();
    for (&key, reply) in counters.iter().zip(client.run(touches)?) {
        match reply {
            None => gone.push(key),
            Some(reply) => {
                confirmations.decrement_if_unchanged(key, 0, reply.cas);
                touched.push(key);
            }
        }
    }
    let outcomes = touched.into_iter().zip(client.run(confirmations)?);
    Ok(outcomes
        .filter_map(|(key, refusal)| refusal.map(|_| key))
        .collect())
}
