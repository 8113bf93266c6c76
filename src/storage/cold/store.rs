//! One keyspace's items, index entries and summary.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;

use super::ceilings::Ceilings;
use super::changes::Changes;
use super::checkpoint::Checkpoint;
use super::derived::{Derived, DerivedChange};
use super::error::Result;
use super::expiry::ExpiryCursor;
use super::fetch::{Fetch, Fetcher};
use super::layout::{self, EVENTS, INDEXES, Place, index_key};
use super::run::Values;
use super::scan::Scan;
use super::summary::{self, Summary, TellingDigits};
use super::tree::{Progress, Tree, Trees, Walk};
use crate::model::{Expiry, Selection};

pub struct ColdStore {
    pub(super) tree: Arc<dyn Tree>,
    pub(super) ceilings: Ceilings,
    /// A reader keeps a clone, so that no other store can have the same address.
    pub(super) identity: Arc<()>,
    summary: Mutex<Summary>,
    next_expiry: AtomicU32,
    checkpointing: Mutex<()>,
}

impl ColdStore {
    pub fn open(trees: &dyn Trees, name: &str) -> Result<ColdStore> {
        ColdStore::on(trees.open(name)?)
    }

    /// Until its first checkpoint, the store has the default summary.
    pub fn create(trees: &dyn Trees, name: &str) -> Result<ColdStore> {
        ColdStore::on(trees.create(name)?)
    }

    fn on(tree: Arc<dyn Tree>) -> Result<ColdStore> {
        let (summary, next_expiry) = summary::read(&*tree.snapshot())?;
        Ok(ColdStore {
            tree,
            ceilings: Ceilings::new(),
            identity: Arc::new(()),
            summary: Mutex::new(summary),
            next_expiry: AtomicU32::new(next_expiry.0),
            checkpointing: Mutex::new(()),
        })
    }

    pub fn summary(&self) -> Summary {
        self.summary.lock().clone()
    }

    /// Grows after a checkpoint has become visible and before it returns. It may also grow when
    /// one fails.
    #[inline]
    pub fn version(&self) -> u64 {
        self.ceilings.epoch() / 2
    }

    pub fn disk_bytes(&self) -> u64 {
        self.tree.disk_bytes()
    }

    /// The free disk space that merging it needs.
    pub fn merge_room(&self, trees: &dyn Trees) -> u64 {
        (trees.room_needed() + self.tree.room_for_large_entries()).min(self.disk_bytes())
    }

    /// By checkpoints and merges since the store was opened.
    pub fn bytes_written(&self) -> u64 {
        self.tree.bytes_written()
    }

    /// False only if the key is not stored. It neither does nor waits for I/O.
    #[inline]
    pub fn may_hold(&self, key: &[u8]) -> bool {
        let known = layout::event_of(key).and_then(|(series, n)| self.ceilings.admit(series, n));
        known.unwrap_or(true)
    }

    /// It does no I/O until it is read.
    pub fn scan(&self, selection: Selection, values: Values) -> Scan {
        Scan::new(self.tree.snapshot(), selection, values)
    }

    /// The series that follows `last` among those with stored events, in an order of its own.
    pub fn series_after(&self, last: &[u8]) -> Result<Option<Vec<u8>>> {
        let range = layout::series_range(last).end..layout::sections(EVENTS, EVENTS).end;
        let first = self.tree.snapshot().range(range, Walk::Forwards).next();
        Ok(first
            .transpose()?
            .and_then(|(key, _)| match Place::of(&key)? {
                Place::Apart(run, _) | Place::Run(run) => Some(run.series.to_vec()),
                Place::Item(_) => None,
            }))
    }

    /// The first `count` entries in the range, or the last ones, last first.
    pub fn index_entries(
        &self,
        id: u64,
        range: &Range<Vec<u8>>,
        backwards: bool,
        count: usize,
    ) -> Result<Vec<Box<[u8]>>> {
        let walk = if backwards {
            Walk::Backwards
        } else {
            Walk::Forwards
        };
        let entries = self.derived().range(id, range, walk).take(count);
        entries.map(|entry| Ok(entry?.0)).collect()
    }

    pub fn derived(&self) -> Derived {
        Derived(self.tree.snapshot())
    }

    /// Lets merges drop the entries of all other indexes and views. An id must be named here before its
    /// entries are written, and one that was dropped must not be used again.
    pub fn keep_indexes(&self, ids: impl IntoIterator<Item = u64>) {
        let mut ids: Vec<_> = ids.into_iter().collect();
        ids.sort_unstable();
        let section = layout::sections(INDEXES, INDEXES);
        let (mut others, mut start) = (Vec::new(), section.start);
        for id in ids {
            others.push(start..index_key(id, &[]));
            start = id
                .checked_add(1)
                .map_or(section.end.clone(), |next| index_key(next, &[]));
        }
        others.push(start..section.end);
        self.tree.discard(others);
    }

    /// Stores the changed items, the changes to indexes and views, and the summary, atomically and durably. After
    /// an error the store reads as before, though a restart may find the whole checkpoint.
    ///
    /// `derived` ascends by id and key, with no repeats.
    pub fn checkpoint<'a>(
        &self,
        changes: Changes,
        fetch: &mut Fetch,
        derived: impl IntoIterator<Item = DerivedChange<'a>>,
        summary: Summary,
    ) -> Result<()> {
        let _checkpointing = self.checkpointing.lock();
        let before = self.tree.snapshot();
        let mut ingestion = self.tree.ingest();
        let mut fetcher = Fetcher::new(fetch);
        let mut checkpoint = Checkpoint::new(&*before, &mut *ingestion);
        checkpoint.write_items(&changes.items(), &mut fetcher)?;
        let runs = changes.runs();
        checkpoint.write_runs(&runs, &mut fetcher)?;
        let next_expiry = checkpoint.write_expiries(self.next_expiry())?;
        for change in derived {
            ingestion.write(
                &index_key(change.id, change.key),
                change.value,
                change.old_len,
            )?;
        }
        let digits = TellingDigits::with(&*before, runs.iter().map(|(id, _)| id.series))?;
        summary::write(&mut *ingestion, &summary, next_expiry, digits)?;

        // Highest first, so that each series is raised once.
        let highest = runs.iter().rev();
        let highest = highest.map(|(id, changed)| (id.series, id.event(changed.ilog2() as u8)));
        self.ceilings.raise(highest, || {
            ingestion.commit()?;
            self.next_expiry.store(next_expiry.0, SeqCst);
            *self.summary.lock() = summary;
            Ok(())
        })
    }

    /// The first expiry of any stored item. It does no I/O.
    pub fn next_expiry(&self) -> Expiry {
        Expiry(self.next_expiry.load(SeqCst))
    }

    /// Up to `limit` more keys of stored items whose expiry has passed. Fewer mean that the cursor
    /// has caught up. It then starts over once something may have expired behind it, so a key can
    /// come again until a checkpoint has deleted it.
    pub fn expired(
        &self,
        now: u32,
        cursor: &mut ExpiryCursor,
        limit: usize,
    ) -> Result<Vec<Box<[u8]>>> {
        let known = (self.version(), self.next_expiry());
        cursor.advance(&*self.tree.snapshot(), known, now, limit)
    }

    /// Does a bounded amount of merging, if any is due, and says whether more is.
    pub fn merge_step(&self) -> Result<bool> {
        self.tree.merge_step()
    }

    /// Whether checkpoints should wait for merges.
    pub fn is_behind(&self) -> bool {
        self.tree.is_behind()
    }

    /// Rewrites everything in its smallest form, with no more spare room than a merge step needs.
    /// If it is stopped, later merge steps finish the work.
    pub fn merge_all(&self, progress: &mut Progress) -> Result<()> {
        self.tree.merge_all(progress)
    }
}
