//! Loads items in batches. It only adds keys and raises counters, so it can be run again.

use std::mem;

use super::counters::{self, ImpliedCounters, is_counter};
use super::error::Error;
use super::item::Item;
use crate::client::{
    BinaryClient, Buckets, ConnectOptions, ItemReader, Listing, Pipeline, with_failover,
};
use crate::protocol::binary::wire::Status;

/// The size of keys and values at which a batch is sent.
const BATCH_BYTES: usize = 256 * 1024;

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub restored: u64,
    /// Items whose key the server already had.
    pub kept: u64,
    pub expired: u64,
    pub too_large: u64,
    /// Writes to counters that were needed for events, beyond what the counters' own lines gave.
    pub raised_for_events: u64,
}

pub struct Restorer {
    options: ConnectOptions,
    client: BinaryClient,
    reader: ItemReader,
    implied_counters: ImpliedCounters,
    batch: Vec<Item>,
    batch_bytes: usize,
    totals: Totals,
    has_sent: bool,
    on_too_large: Box<dyn Fn(Error)>,
}

impl Restorer {
    /// An item that is too large goes to `on_too_large`. Any other refusal ends the restore.
    pub fn connect(
        options: &ConnectOptions,
        on_too_large: impl Fn(Error) + 'static,
    ) -> Result<Restorer, Error> {
        Ok(Restorer {
            options: options.clone(),
            reader: ItemReader::connect(options)?,
            client: BinaryClient::connect(options)?,
            implied_counters: ImpliedCounters::default(),
            batch: Vec::new(),
            batch_bytes: 0,
            totals: Totals::default(),
            has_sent: false,
            on_too_large: Box::new(on_too_large),
        })
    }

    /// Those of `buckets` that the server has, and the others.
    pub fn split_by_presence<'a>(
        &self,
        buckets: impl Iterator<Item = &'a String>,
    ) -> Result<(Vec<&'a String>, Vec<&'a String>), Error> {
        let present = Buckets::connect(&self.options)?.list()?;
        Ok(buckets.partition(|name| present.contains(name)))
    }

    pub fn create_buckets(&self, names: &[&String]) -> Result<(), Error> {
        let mut buckets = Buckets::connect(&self.options)?;
        Ok(names
            .iter()
            .try_for_each(|name| buckets.create_if_absent(name))?)
    }

    pub fn has_items(&mut self, bucket: &str) -> Result<bool, Error> {
        let options = self.options.in_bucket(bucket);
        let first_keys = || Listing::start(&options)?.next_keys();
        // The count covers every bucket, and items that have expired but are not yet removed.
        Ok(self.reader.item_count()? > 0 && with_failover(&options, first_keys)?.is_some())
    }

    /// How many items the server has evicted. A cache reports no error when it evicts.
    pub fn server_evictions(&mut self) -> Result<u64, Error> {
        Ok(self.reader.stat("evictions")?)
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }

    /// Whether any item may have reached a server, answered or not.
    pub fn has_sent(&self) -> bool {
        self.has_sent
    }

    /// Queues an item, and sends the batch if it is full.
    pub fn push(&mut self, bucket: &str, item: Item) -> Result<(), Error> {
        if bucket != self.options.bucket {
            self.enter(bucket)?;
        }
        if item.expires.is_some_and(|time| time <= self.reader.now()) {
            self.totals.expired += 1;
            return Ok(());
        }
        self.batch_bytes += item.key.len() + item.value.len();
        self.batch.push(item);
        if self.batch_bytes >= BATCH_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    /// Sends what is queued. The server has answered for the counters before any event is sent.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.batch_bytes = 0;
        self.has_sent |= !self.batch.is_empty();
        let (dumped, others): (Vec<_>, Vec<_>) =
            mem::take(&mut self.batch).into_iter().partition(is_counter);
        let written = counters::raise(&mut self.reader, &mut self.client, &dumped)?;
        self.totals.restored += written;
        self.totals.kept += dumped.len() as u64 - written;
        let implied = self.implied_counters.counters_for(&others);
        self.totals.raised_for_events +=
            counters::raise(&mut self.reader, &mut self.client, &implied)?;
        self.add(&others)
    }

    fn enter(&mut self, bucket: &str) -> Result<(), Error> {
        self.flush()?;
        (self.options, self.implied_counters) =
            (self.options.in_bucket(bucket), ImpliedCounters::default());
        self.reader.select(bucket)?;
        Ok(self.client.select(bucket)?)
    }

    fn add(&mut self, items: &[Item]) -> Result<(), Error> {
        let mut pipeline = Pipeline::default();
        for item in items {
            pipeline.add_item(&item.key, &item.value, item.flags, item.expires);
        }
        let mut outcome = Ok(());
        for (item, reply) in items.iter().zip(self.client.run_adds(pipeline)?) {
            match reply {
                None => self.totals.restored += 1,
                Some(reply) if reply.is(Status::Exists) => self.totals.kept += 1,
                Some(reply) if reply.is(Status::TooLarge) => {
                    self.totals.too_large += 1;
                    (self.on_too_large)(Error::refused(&item.key, reply.refusal()));
                }
                Some(reply) => {
                    outcome = outcome.and(Err(Error::refused(&item.key, reply.refusal())))
                }
            }
        }
        outcome
    }
}
