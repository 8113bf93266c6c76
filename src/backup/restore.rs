//! Loads items in batches. It only adds keys and raises counters, so it can be run again.

use std::collections::BTreeMap;
use std::mem;

use super::counters::{self, ImpliedCounters, is_counter};
use super::error::Error;
use super::item::{Entry, Item};
use super::kept::KeptRestorer;
use super::xattrs;
use crate::client::{
    BinaryClient, Buckets, ConnectOptions, ItemReader, Listing, Pipeline, Reply, with_failover,
};
use crate::model::Retention;
use crate::model::event_key::split_next_key;
use crate::protocol::binary::wire::Status;

/// The size of keys and values at which a batch is sent.
const BATCH_BYTES: usize = 256 * 1024;
/// An hour that goes within this many seconds is left out, as it could go before its batch is sent.
const RETENTION_MARGIN: u32 = 60;

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub restored: u64,
    /// Items whose key the server already had.
    pub kept: u64,
    /// Or past the bucket's retention.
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
    /// Of the bucket that is being loaded, once that has been asked for.
    retention: Option<Retention>,
    batch: Vec<Item>,
    batch_bytes: usize,
    totals: Totals,
    has_sent: bool,
    on_too_large: Box<dyn Fn(Error)>,
    /// By the bucket that is loaded.
    pub kept: BTreeMap<String, KeptRestorer>,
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
            retention: None,
            batch: Vec::new(),
            batch_bytes: 0,
            totals: Totals::default(),
            has_sent: false,
            on_too_large: Box::new(on_too_large),
            kept: BTreeMap::new(),
        })
    }

    /// Those of `buckets` that the server has, and the others.
    pub fn split_by_presence<'a>(
        &self,
        buckets: impl Iterator<Item = &'a String>,
    ) -> Result<(Vec<&'a String>, Vec<&'a String>), Error> {
        let present = Buckets::connect(&self.options)?.keyspaces()?;
        Ok(buckets.partition(|name| present.contains(name)))
    }

    /// Each is the path of a bucket, a scope or a collection.
    pub fn create<'a>(&self, mut paths: impl Iterator<Item = &'a String>) -> Result<(), Error> {
        let mut buckets = Buckets::connect(&self.options)?;
        Ok(paths.try_for_each(|path| buckets.create_all_of(path))?)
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

    /// Gives the views their kept rows, once every item has been sent.
    pub fn restore_kept_rows(&mut self) -> Result<(), Error> {
        mem::take(&mut self.kept)
            .into_values()
            .try_for_each(KeptRestorer::finish)
    }

    /// Queues an entry, and sends the batch if it is full.
    pub fn push(&mut self, bucket: &str, entry: Entry) -> Result<(), Error> {
        let item = match (entry, self.kept.get_mut(bucket)) {
            (Entry::Item(item), _) => item,
            (Entry::Kept(view, page), kept) => {
                return kept.map_or(Ok(()), |it| it.note_page(&view, page));
            }
        };
        if bucket != self.options.bucket {
            self.enter(bucket)?;
        }
        let retention = match self.retention {
            Some(known) => known,
            None => {
                let usage = Buckets::connect(&self.options)?.usage_of(bucket)?;
                *(self.retention).insert(usage.map(|it| it.retention()).unwrap_or_default())
            }
        };
        let now = self.reader.now();
        let has_lapsed = item.expires.is_some_and(|time| time <= now)
            || (retention.as_of(now + RETENTION_MARGIN)).has_removed(&item.key);
        if let Some(kept) = self.kept.get_mut(bucket).filter(|_| !item.is_tombstone) {
            kept.note_item(&item, !has_lapsed, now)?;
        }
        if has_lapsed {
            self.totals.expired += 1;
            return Ok(());
        }
        self.batch_bytes += item.key.len() + item.value.len() + item.xattrs.len();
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
        let dumped = self.add_counters_with_xattrs(dumped)?;
        let written = counters::raise(&mut self.reader, &mut self.client, &dumped)?;
        self.totals.restored += written;
        self.totals.kept += dumped.len() as u64 - written;
        let implied = self.implied_counters.counters_for(&others);
        self.totals.raised_for_events +=
            counters::raise(&mut self.reader, &mut self.client, &implied)?;
        self.add(others)
    }

    /// Returns the counters that are still to be raised, which keeps whatever attributes they have.
    fn add_counters_with_xattrs(&mut self, mut counters: Vec<Item>) -> Result<Vec<Item>, Error> {
        let with_xattrs = Vec::from_iter(counters.extract_if(.., |it| !it.xattrs.is_empty()));
        let replies = self.add_with_xattrs(&with_xattrs)?;
        for (counter, refusal) in with_xattrs.into_iter().zip(replies) {
            match refusal {
                Some(reply) if reply.is(Status::Exists) => counters.push(counter),
                refusal => self.count_added(&counter, refusal)?,
            }
        }
        Ok(counters)
    }

    /// Returns the refusal of each, if there is one.
    fn add_with_xattrs(&mut self, items: &[Item]) -> Result<Vec<Option<Reply>>, Error> {
        let mut pipeline = Pipeline::default();
        items.iter().for_each(|it| xattrs::add(&mut pipeline, it));
        let is_refusal = |it: &Reply| !it.is(Status::Success) && !it.is(Status::SuccessOnTombstone);
        let replies = self.client.run(pipeline)?.into_iter();
        Ok(replies.map(|reply| reply.filter(is_refusal)).collect())
    }

    fn enter(&mut self, bucket: &str) -> Result<(), Error> {
        self.flush()?;
        (self.options, self.implied_counters) =
            (self.options.in_bucket(bucket), ImpliedCounters::default());
        self.retention = None;
        self.reader.select(bucket)?;
        Ok(self.client.select(bucket)?)
    }

    fn has(&mut self, key: &[u8]) -> Result<bool, Error> {
        let mut read = Pipeline::default();
        read.get(key);
        Ok(self.client.run(read)?[0].is_some())
    }

    fn add(&mut self, mut items: Vec<Item>) -> Result<(), Error> {
        let with_xattrs = Vec::from_iter(items.extract_if(.., |it| !it.xattrs.is_empty()));
        let mut pipeline = Pipeline::default();
        let mut sent = Vec::new();
        for item in &items {
            let Item {
                key,
                value,
                flags,
                expires,
                ..
            } = item;
            match split_next_key(key) {
                None => pipeline.add_item(key, value, *flags, *expires),
                Some(_) if self.has(key)? => {
                    self.totals.kept += 1;
                    continue;
                }
                // An add would make an event of it.
                Some(_) => pipeline.set_if_unchanged(key, value, *flags, *expires, 0),
            }
            sent.push(item);
        }
        let mut refusals = self.client.run_adds(pipeline)?;
        refusals.extend(self.add_with_xattrs(&with_xattrs)?);
        let mut outcome = Ok(());
        for (item, refusal) in sent.into_iter().chain(&with_xattrs).zip(refusals) {
            outcome = outcome.and(self.count_added(item, refusal));
        }
        outcome
    }

    fn count_added(&mut self, item: &Item, refusal: Option<Reply>) -> Result<(), Error> {
        match refusal {
            None => self.totals.restored += 1,
            Some(reply) if reply.is(Status::Exists) => self.totals.kept += 1,
            Some(reply) if reply.is(Status::TooLarge) => {
                self.totals.too_large += 1;
                (self.on_too_large)(Error::refused(&item.key, reply.refusal()));
            }
            Some(reply) => return Err(Error::refused(&item.key, reply.refusal())),
        }
        Ok(())
    }
}
