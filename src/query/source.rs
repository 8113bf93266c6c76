//! Where queries read and write. No other file here calls the engine.
//!
//! Every call blocks until it has its answer, so these are for a statement's own thread.

use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use jiff::Timestamp;
use serde::Deserialize;

use super::error::{Error, Result};
pub use crate::cluster::command::encode;
use crate::cluster::{self, Database, Gathering, Handle, Written};
pub use crate::cluster::{IndexInfo, IndexSize, Job, Piece, Records, ViewInfo, Write};
use crate::engine;
pub use crate::engine::{
    Engine, Extractor, Index, MAX_PREFETCH, Pace, Shares, SortKeys, Summarizer,
};
use crate::model::access::Right;
use crate::model::json::Outline;
use crate::model::totals::{Groups, Rows};
use crate::model::{Attributes, Key, KeyspacePath, ManifestChange, Manifests, Refusal, Selection};
use crate::storage::memory::{Item, ItemHint};

/// A scan leaves out a longer value, to be fetched by itself, so that a piece stays small.
const MAX_VALUE_IN_PIECE: usize = 16 << 10;
/// It also leaves out every value that would take a piece past this.
const MAX_PIECE: usize = 256 << 10;
/// On a cluster, this many keys are fetched in one trip.
const KEYS_PER_TRIP: usize = 512;

/// All the buckets.
#[derive(Clone)]
pub struct Source(Database);

/// One statement's use of one bucket.
pub struct Bucket(Handle);

/// A pass over a bucket. Documents are copied out under a partition's lock a few hundred at a time,
/// so that they can be parsed after it is released.
pub struct Scan {
    items: cluster::Scan,
    bytes: Vec<u8>,
    copied: Vec<Copied>,
    upcoming: Vec<ItemHint>,
    /// Whether each piece is given from its last document to its first.
    pub is_backwards: bool,
}

struct Copied {
    key: Range<usize>,
    /// Where the padding after the value ends, unless it was left out.
    end: Option<usize>,
    attributes: Attributes,
}

pub struct Scanned<'a> {
    pub key: &'a [u8],
    /// The value and then [`Outline::PADDING`]. `None` if it must be fetched.
    pub padded: Option<&'a [u8]>,
    pub attributes: Attributes,
}

impl Source {
    pub fn new(engine: &Arc<Engine>) -> Source {
        Source(engine.clone().into())
    }

    pub fn of(database: &Database) -> Source {
        Source(database.clone())
    }

    pub(super) fn database(&self) -> &Database {
        &self.0
    }

    pub(super) fn now(&self) -> Timestamp {
        Timestamp::try_from(UNIX_EPOCH + self.0.engine.since_epoch()).unwrap_or_default()
    }

    pub(super) fn scratch(&self) -> Option<&Arc<engine::Scratch>> {
        self.0.engine.scratch()
    }

    pub(super) fn has_log(&self) -> bool {
        self.0.engine.log().is_some()
    }

    /// Those of the buckets and of their named collections.
    pub(super) fn keyspace_names(&self) -> Vec<String> {
        self.0.keyspace_names()
    }

    pub(super) fn manifests(&self) -> Result<Arc<Manifests>> {
        Ok(Handle::new(&self.0).blocking(|handle| handle.manifests())?)
    }

    /// Returns once its outcome is safe in the log.
    pub(super) fn change_manifest(&self, change: &ManifestChange) -> Result<(), Refusal> {
        let mut handle = Handle::new(&self.0);
        let outcome = handle.blocking(|handle| handle.change_manifest(change));
        handle.barrier().wait().and(outcome)
    }

    pub(super) fn bucket(&self, name: &str) -> Result<Option<Bucket>> {
        // A view's rights are those of its bucket.
        if !self.0.actor.has_in(Right::Enter, name) && self.view(name).is_some() {
            return Ok(None);
        }
        let mut handle = Handle::new(&self.0);
        match handle.blocking(|handle| handle.select(name.as_bytes())) {
            Err(Refusal::NoSuchBucket | Refusal::NoSuchCollection) => Ok(None),
            Err(refusal @ Refusal::Forbidden(_)) => Err(Error::forbidden(refusal, name)),
            selected => Ok(selected.map(|()| Some(Bucket(handle)))?),
        }
    }

    /// Those whose indexes may be told of.
    pub(super) fn buckets(&self) -> Result<Vec<Bucket>> {
        let names = self.keyspace_names().into_iter();
        names
            .filter(|name| {
                [Right::Read, Right::Index]
                    .iter()
                    .any(|&it| self.0.actor.has_in(it, name))
            })
            .filter_map(|name| self.bucket(&name).transpose())
            .collect()
    }

    /// Must come before the views are told of, unless a bucket has just been looked up.
    pub(super) fn await_catalog(&self) -> Result<()> {
        Ok(Handle::new(&self.0).blocking(|handle| handle.await_catalog())?)
    }

    pub(super) fn views(&self) -> Vec<ViewInfo> {
        self.0.views()
    }

    pub(super) fn view(&self, name: &str) -> Option<ViewInfo> {
        self.views().into_iter().find(|view| view.name == name)
    }

    /// Blocks until every change so far is safe in the log.
    pub(super) fn wait_until_safe(&self) -> Result<()> {
        let mut any = Bucket(Handle::new(&self.0));
        any.depend_on_everything();
        any.wait_until_safe(false)
    }
}

/// One copy's part of a bucket.
impl From<engine::Handle> for Bucket {
    fn from(handle: engine::Handle) -> Bucket {
        Bucket(handle.into())
    }
}

impl Bucket {
    /// Whether its documents are in parts, on a cluster's nodes.
    pub fn is_spread(&self) -> bool {
        self.0.member().is_some()
    }

    /// For the thread that has a fork of its scan. Not if it is spread.
    pub fn fork(&self) -> Bucket {
        self.0.fork().into()
    }

    pub fn engine(&self) -> Arc<Engine> {
        self.0.shared_engine()
    }

    /// Has each part of a bucket that is spread run `order`.
    pub fn gather(&mut self, order: Vec<u8>) -> Result<Gathering> {
        let order = Bytes::from(order);
        Ok(self.0.blocking(|handle| handle.gather(&order))?)
    }

    pub fn name(&self) -> &str {
        self.0.bucket_name()
    }

    /// In seconds.
    pub fn max_ttl(&self) -> Option<NonZeroU32> {
        self.0.max_ttl()
    }

    pub fn check_not_dropped(&self) -> Result<()> {
        Ok(self.0.check_bucket()?)
    }

    /// For an answer that could reveal any change so far, such as the absence of an index entry.
    pub fn depend_on_everything(&mut self) {
        self.0.barrier().depend_on_everything();
    }

    /// Blocks until all that has been read or written is safe in the log.
    pub fn wait_until_safe(&mut self, must_sync: bool) -> Result<()> {
        if must_sync {
            self.0.barrier().require_sync();
        }
        Ok(self.0.barrier().wait()?)
    }

    /// Shows `look` a document's value and attributes, under a lock. `None` if there is none.
    pub fn inspect<T>(
        &mut self,
        key: Key,
        mut look: impl FnMut(&[u8], Attributes) -> T,
    ) -> Result<Option<T>> {
        let mut look = |item: &Item, cas| look(item.value(), attributes(item, cas));
        Ok(self.0.blocking(|handle| handle.inspect(key, &mut look))?)
    }

    /// The most keys that [`Bucket::prefetch`] takes.
    pub fn prefetch_len(&self) -> usize {
        match self.is_spread() {
            true => KEYS_PER_TRIP,
            false => MAX_PREFETCH,
        }
    }

    /// Hints that these keys will be read next.
    pub fn prefetch(&mut self, keys: &[impl AsRef<[u8]>]) {
        let keys = Vec::from_iter(keys.iter().filter_map(|key| Key::new(key.as_ref())));
        self.0.prefetch(keys.into_iter());
    }

    /// Replaces the piece that `scan` holds with the next. Returns false after the last.
    pub fn next_piece(&mut self, scan: &mut Scan) -> Result<bool> {
        let Scan {
            items,
            bytes,
            copied,
            upcoming,
            is_backwards,
        } = scan;
        if items.is_done() {
            return Ok(false);
        }
        bytes.clear();
        copied.clear();
        upcoming.clear();
        let mut copy = |engine::Scanned {
                            item, value_len, ..
                        }: engine::Scanned| {
            let key = bytes.len()..bytes.len() + item.key.len();
            bytes.extend_from_slice(item.key);
            let len = item.value.len();
            let end =
                (len == value_len && len <= MAX_VALUE_IN_PIECE && bytes.len() + len <= MAX_PIECE)
                    .then(|| {
                        bytes.extend_from_slice(item.value);
                        bytes.extend_from_slice(&Outline::PADDING);
                        bytes.len()
                    });
            copied.push(Copied {
                key,
                end,
                attributes: item.attributes,
            });
        };
        self.0.blocking(|handle| items.step(handle, &mut copy))?;
        if *is_backwards {
            copied.reverse();
        }
        items.foresee(&self.0, upcoming);
        Ok(true)
    }

    /// Takes about `count` entries off one end of `span`, and returns their documents' keys. None
    /// means that the span has no more.
    pub fn take_from_index(
        &mut self,
        index: &Index,
        span: &mut Range<Vec<u8>>,
        backwards: bool,
        count: usize,
    ) -> Result<Vec<Vec<u8>>> {
        Ok(self.0.take_from_index(index, span, backwards, count)?)
    }

    /// Appends each write's new CAS, or its refusal, to `outcomes`.
    pub fn write_all<'a>(
        &mut self,
        writes: impl Iterator<Item = (Key<'a>, Write<'a>)> + Clone,
        outcomes: &mut Vec<Result<Written, Refusal>>,
    ) {
        self.0.read_clock();
        self.0.write_all(writes, outcomes);
    }

    /// When it last wrote, in Unix seconds.
    pub fn now(&self) -> u32 {
        self.0.now()
    }

    pub fn indexes_with_sizes(&mut self) -> Result<Vec<(IndexInfo, IndexSize)>> {
        Ok(self.0.blocking(|handle| handle.indexes_with_sizes())?)
    }

    /// Including any that are not yet built.
    pub fn indexes(&self) -> Vec<IndexInfo> {
        self.0.indexes()
    }

    /// `may_go_on` is asked now and then while the index is built.
    pub fn create_index(
        &mut self,
        name: &str,
        definition: &str,
        extractor: Box<dyn Extractor>,
        may_go_on: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        self.0
            .create_index((name, definition), extractor, may_go_on)
    }

    /// `may_go_on` is asked now and then while the view is built.
    pub fn create_view(
        &mut self,
        named: (&str, &str),
        summarizer: Box<dyn Summarizer>,
        may_go_on: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        self.0.create_view(named, summarizer, may_go_on)
    }

    /// Returns whether it was there.
    pub fn drop_view(&mut self, id: u64) -> Result<bool> {
        match self.0.blocking(|handle| handle.drop_view(id)) {
            Err(Refusal::NoSuchView) => Ok(false),
            dropped => Ok(dropped.map(|()| true)?),
        }
    }

    /// The first groups in `span`. `None` if all rows are wanted, and must be worked out.
    pub fn read_view(
        &mut self,
        id: u64,
        span: &Range<Vec<u8>>,
        rows: Rows,
    ) -> Result<Option<Groups>> {
        Ok(self.0.blocking(|handle| handle.read_view(id, span, rows))?)
    }

    /// Those that wait for `BUILD INDEX`. One that is being built is among [`Bucket::indexes`] instead.
    pub fn deferred_indexes(&self) -> Vec<IndexInfo> {
        let (all, begun) = (self.0.known_manifests(), self.indexes());
        (all.deferred_indexes(self.name()))
            .filter(|(name, _)| begun.iter().all(|index| index.name != *name))
            .map(|(name, definition)| IndexInfo {
                name: name.into(),
                definition: definition.into(),
                is_ready: false,
                local: None,
            })
            .collect()
    }

    pub fn defer_index(&mut self, name: &str, definition: &str) -> Result<(), Refusal> {
        let change = ManifestChange::DeferIndex(self.path(), name.into(), definition.into());
        self.0.blocking(|handle| handle.change_manifest(&change))
    }

    /// Returns whether it was deferred.
    pub fn forget_deferred(&mut self, name: &str) -> Result<bool, Refusal> {
        // So that a built index can be dropped with no room for a new manifest.
        let all = self.0.known_manifests();
        if all
            .deferred_indexes(self.name())
            .all(|(other, _)| other != name)
        {
            return Ok(false);
        }
        let change = ManifestChange::ForgetDeferred(self.path(), name.into());
        match self.0.blocking(|handle| handle.change_manifest(&change)) {
            Err(Refusal::NoSuchIndex) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    fn path(&self) -> String {
        KeyspacePath::of_keyspace(self.name()).to_string()
    }

    pub fn drop_index(&mut self, name: &str) -> Result<(), Refusal> {
        self.0.blocking(|handle| handle.drop_index(name))
    }
}

impl Scan {
    pub fn new(selection: Selection) -> Scan {
        Scan::of(cluster::Scan::items(selection))
    }

    /// Each document that is yet to be read goes to just one of the two.
    pub fn fork(&self) -> Scan {
        Scan::of(self.items.fork())
    }

    fn of(items: cluster::Scan) -> Scan {
        Scan {
            items,
            bytes: Vec::new(),
            copied: Vec::new(),
            upcoming: Vec::new(),
            is_backwards: false,
        }
    }

    pub fn is_done(&self) -> bool {
        self.items.is_done()
    }

    /// The memory that it holds, which never shrinks.
    pub fn footprint(&self) -> usize {
        self.bytes.capacity() + self.copied.capacity() * size_of::<Copied>()
    }

    /// The documents of the piece in hand.
    #[inline]
    pub fn piece(&mut self) -> impl ExactSizeIterator<Item = Scanned<'_>> {
        let (usual_len, upcoming) = (
            self.bytes.len() / self.copied.len().max(1),
            &mut self.upcoming,
        );
        let bytes = &self.bytes[..];
        self.copied.iter().map(move |copied| {
            // The next piece's cache misses are hidden behind this one's parsing.
            upcoming.pop().inspect(|hint| {
                hint.prefetch_for(usual_len.saturating_sub(Outline::PADDING.len()))
            });
            Scanned {
                key: &bytes[copied.key.clone()],
                padded: copied.end.map(|end| &bytes[copied.key.end..end]),
                attributes: copied.attributes,
            }
        })
    }
}

/// Takes the next value off what another node has encoded, which may be of a later release.
pub fn decode_next<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Result<T> {
    let value;
    (value, *bytes) = postcard::take_from_bytes(bytes).map_err(|_| Refusal::TooOld)?;
    Ok(value)
}

/// `cas` is the one that a reader may see, which is not the item's own while it is locked.
#[inline]
fn attributes(item: &Item, cas: u64) -> Attributes {
    Attributes {
        cas,
        ..item.attributes()
    }
}
