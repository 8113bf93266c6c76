//! Sorting a request's records into their series, and storing them a batch at a time.

use std::fmt::Display;
use std::time::UNIX_EPOCH;

use axum::http::HeaderMap;
use jiff::Timestamp;

use super::draft::{Sink, Written};
use super::msgpack;
use super::order::{Format, Order};
use super::otlp;
use super::report::{MAX_NAMED, Report};
use super::retries::{KEY_HEADER, fingerprint, first_attempt};
use crate::cluster::{Database, Handle};
use crate::events::input::{Classifier, Position, Splitter};
use crate::model::{EventBatch, Refusal};
use crate::node::http::events::problem::Problem;
use crate::query::Budget;

/// The splitter copies what it is fed, so it is fed this much at a time.
const PIECE: usize = 32 << 10;
/// A longer one is paid for when it is met.
const LONG_RECORD: usize = 128 << 10;
/// A batch is stored once it may take this much memory.
const BATCH_WEIGHT: usize = 4 << 20;
/// What an event takes besides its bytes, if it has a series to itself.
const EVENT_WEIGHT: usize = 512;
/// Of a record that is rejected and named.
const REJECTION_WEIGHT: usize = 256;

/// Blocks until all that it reports as stored is safe. `budget` pays for the capacity of `body`.
pub fn store(
    database: &Database,
    order: &Order,
    headers: &HeaderMap,
    body: Vec<u8>,
    budget: &Budget,
) -> Result<Report, Problem> {
    let mut handle = Handle::new(database);
    handle.blocking(|handle| handle.select(order.bucket.as_bytes()))?;
    let now = Timestamp::try_from(UNIX_EPOCH + database.engine.since_epoch()).unwrap_or_default();

    // A budget would return this memory to the system each time, for the next request to fault in.
    let mut for_batches = database.engine.reserve().empty_grant();
    let needed = memory_needed(order.format, &body, now, budget)?;
    (for_batches.grow_for_statement(needed, 0)).map_err(|_| Refusal::ReserveExhausted)?;

    let (source, now) = match headers.get(KEY_HEADER) {
        Some(key) => first_attempt(&mut handle, key.as_bytes(), fingerprint(order, &body), now)?,
        None => (None, now),
    };
    let mut storing = Storing {
        handle,
        budget,
        classifier: &order.classifier,
        now,
        batch: EventBatch::new(source),
        batched: Vec::new(),
        weight: 0,
        records: 0,
        report: Report::default(),
    };
    let added = match order.format {
        Format::Json => storing.add_json(body),
        format => transcode(format, &body, now, budget, &mut |record| {
            storing.add(None, record)
        }),
    };
    storing.report.setback = added.and_then(|()| storing.flush()).err();
    storing.handle.barrier().wait()?;
    Ok(storing.report)
}

/// Besides the body. Finding this out also finds a body that cannot be decoded, before any of it is stored.
fn memory_needed(
    format: Format,
    body: &[u8],
    now: Timestamp,
    budget: &Budget,
) -> Result<usize, Problem> {
    let (mut len, mut records) = (0, 0);
    match format {
        Format::Json => {
            (len, records) = (body.len(), memchr::memchr2_iter(b'{', b'\n', body).count())
        }
        _ => transcode(format, body, now, budget, &mut |record| {
            (len, records) = (len + record.map_or(0, <[u8]>::len), records + 1);
            Ok(())
        })?,
    }
    let batch = (2 * len + records * EVENT_WEIGHT).min(BATCH_WEIGHT + MAX_NAMED * REJECTION_WEIGHT);
    Ok(batch + 4 * len.min(LONG_RECORD))
}

fn transcode(format: Format, body: &[u8], now: Timestamp, budget: &Budget, sink: Sink) -> Written {
    match format {
        Format::Otlp(encoding) => otlp::each_record(encoding, body, now, budget, sink),
        _ => msgpack::each_record(body, budget, sink),
    }
}

struct Storing<'a> {
    handle: Handle,
    budget: &'a Budget,
    classifier: &'a Classifier,
    now: Timestamp,
    batch: EventBatch,
    /// The number of each record in the batch, and its place in the text.
    batched: Vec<(u64, Option<Position>)>,
    weight: usize,
    records: u64,
    report: Report,
}

impl Storing<'_> {
    fn add_json(&mut self, body: Vec<u8>) -> Written {
        let (mut splitter, mut rest, mut pending) = (Splitter::default(), &body[..], 0);
        while !rest.is_empty() && pending < LONG_RECORD {
            let (piece, before) = (&rest[..rest.len().min(PIECE)], self.records);
            rest = &rest[piece.len()..];
            splitter.feed(piece);
            self.add_all_of(&mut splitter)?;
            pending = if self.records == before {
                pending + PIECE
            } else {
                0
            };
        }
        // A long record would not fit beside the body, so the splitter's copy takes its place.
        if !rest.is_empty() {
            self.budget.make_room(rest.len())?;
            splitter.feed(rest);
        }
        drop(body);
        splitter.feed(&[]);
        self.add_all_of(&mut splitter)
    }

    fn add_all_of(&mut self, splitter: &mut Splitter) -> Written {
        while let Some((position, record)) = splitter.next_record() {
            self.add(Some(position), record)?;
        }
        Ok(())
    }

    #[inline]
    fn add(&mut self, position: Option<Position>, record: Result<&[u8], impl Display>) -> Written {
        self.records += 1;
        match record.map(|json| (json, self.classifier.series(json, self.now))) {
            Ok((json, Ok(series))) => {
                if json.len() > LONG_RECORD {
                    self.budget.make_room(json.len())?;
                }
                self.batch.push(&series, json, self.records);
                self.batched.push((self.records, position));
                // A series' bytes grow by doubling.
                self.weight += 2 * json.len() + EVENT_WEIGHT;
            }
            Ok((_, Err(cause))) => self.report.reject(self.records, position, &cause),
            Err(cause) => self.report.reject(self.records, position, &cause),
        }
        match self.weight >= BATCH_WEIGHT {
            true => self.flush(),
            false => Ok(()),
        }
    }

    /// Fails if an event was refused that might be taken later.
    fn flush(&mut self) -> Written {
        self.handle.read_clock();
        let refused = self.handle.append_all(&self.batch);
        self.report.stored += (self.batched.len() - refused.len()) as u64;
        let mut outcome = Ok(());
        for (record, refusal) in refused {
            if is_final(refusal) {
                let place = self.batched.partition_point(|&(number, _)| number < record);
                self.report.reject(record, self.batched[place].1, &refusal);
            } else {
                outcome = outcome.and(Err(refusal));
            }
        }
        (self.batch, self.weight) = (EventBatch::new(self.batch.source), 0);
        self.batched.clear();
        Ok(outcome?)
    }
}

/// Whether it is the event that is refused, so that sending it again would not help.
fn is_final(refusal: Refusal) -> bool {
    use Refusal::*;
    matches!(
        refusal,
        TooLarge | PastRetention | LongType | NotANumber | NumbersUsedUp
    )
}
