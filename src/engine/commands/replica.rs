//! What a cluster needs besides the commands of a client: keyspaces that hold copies, and running a
//! command on terms that are the same for every copy.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::handle::Handle;
use super::views::KeptRows;
use crate::engine::catalog::{Bucket, ColdFiles, Usage};
use crate::engine::commit::{KeyspaceWriter, catch_up};
use crate::engine::derived::{Index, View};
use crate::engine::maintenance::Checkpointer;
use crate::model::{Attempt, Expiry, ItemView, Key, Refusal, Retention, Selection, Stamp};
use crate::storage::cold::{Scan, Values};

/// A bucket of this engine, under whatever name.
#[derive(Clone)]
pub struct Keyspace(pub(super) Arc<Bucket>);

/// All that a replicated command's effect depends on, besides itself and its keyspace.
#[derive(Clone, Copy)]
pub struct Terms {
    pub stamp: Stamp,
    pub max_value: usize,
    /// The bytes of keys and values that it may add.
    pub room: i64,
}

/// What a keyspace held at one moment, besides what follows from that.
pub struct Captured {
    /// `None` if it was empty.
    pub items: Option<Scan>,
    pub kept: Vec<KeptRows>,
}

pub struct Replica<'a>(pub &'a mut Handle);

impl PartialEq for Keyspace {
    fn eq(&self, other: &Keyspace) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Keyspace {
    pub fn name(&self) -> Arc<str> {
        self.0.name()
    }

    pub fn usage(&self) -> Usage {
        self.0.usage()
    }

    pub fn indexes(&self) -> Vec<Arc<Index>> {
        self.0.indexes.all()
    }

    pub fn views(&self) -> Vec<Arc<View>> {
        self.0.views.all()
    }

    pub fn flush_time(&self) -> Expiry {
        self.0.flush_time()
    }

    pub fn set_max_ttl(&self, seconds: Option<NonZeroU32>) {
        self.0.set_max_ttl(seconds);
    }

    pub fn is_dropped(&self) -> bool {
        self.0.is_dropped()
    }

    /// Locks an item again, as it was before a restart or on another node.
    pub fn restore_lock(&self, key: Key, cas: u64, end: u32) {
        self.0.locks_end.fetch_max(end, Relaxed);
        let now = self.0.time(u32::MAX);
        self.0.lock(key.partition()).locks.add(cas, end, now);
    }
}

impl Replica<'_> {
    pub fn keyspaces(&self) -> Vec<Keyspace> {
        let buckets = self.0.engine.catalog.all();
        buckets.iter().cloned().map(Keyspace).collect()
    }

    /// Makes it if there is none of that name.
    pub fn keyspace(&mut self, name: &str) -> Attempt<Keyspace> {
        let Handle { engine, caller, .. } = &mut *self.0;
        let mut buckets = engine.catalog.write();
        if buckets.any_named(name.as_bytes()).is_none() {
            let number = buckets.last_keyspace + 1;
            KeyspaceWriter { engine, caller }.define(&mut buckets, number, name)?;
        }
        Ok(Keyspace(
            buckets.any_named(name.as_bytes()).expect("just made"),
        ))
    }

    /// The default bucket is only emptied.
    pub fn drop_keyspace(&mut self, Keyspace(bucket): &Keyspace) -> Attempt<()> {
        let Handle { engine, caller, .. } = &mut *self.0;
        let mut writer = KeyspaceWriter { engine, caller };
        if bucket.keyspace == 0 {
            return writer.flush(bucket, None);
        }
        let mut buckets = engine.catalog.write();
        match bucket.is_dropped() {
            true => Ok(()),
            false => writer.drop_bucket(&mut buckets, bucket),
        }
    }

    /// Empties it at `time`, or now if that is `None`, in place of any delayed flush.
    pub fn flush(&mut self, keyspace: &Keyspace, time: Option<Expiry>) -> Attempt<()> {
        let Handle { engine, caller, .. } = &mut *self.0;
        KeyspaceWriter { engine, caller }.flush(&keyspace.0, time)
    }

    /// Moves a copy's time on, and carries out a delayed flush that has come due.
    pub fn advance(&mut self, Keyspace(bucket): &Keyspace, now: u32) {
        bucket.set_time_limit(now);
        self.0.caller.now = now;
        catch_up(&self.0.engine, bucket, &mut self.0.caller);
    }

    /// From here on nothing more lapses in the handle's keyspace, and the handle has its time.
    pub fn stop_time(&mut self) {
        loop {
            self.0.read_clock();
            self.0.bucket.set_time_limit(self.0.now());
            // Otherwise a sweep may have begun with a later time.
            if self.0.engine.now() == self.0.now() {
                return;
            }
        }
    }

    /// The commands that follow run in the keyspace, as of `now`.
    #[inline]
    pub fn enter(&mut self, Keyspace(bucket): &Keyspace, now: u32) {
        if !Arc::ptr_eq(&self.0.bucket, bucket) {
            self.0.bucket = bucket.clone();
        }
        self.0.caller.now = now;
        self.0.caller.barrier.look_at_log();
    }

    #[inline]
    pub fn set_terms(&mut self, terms: Terms) {
        self.0.caller.given_stamp = Some(terms.stamp);
        (self.0.max_value, self.0.caller.room) = (terms.max_value, terms.room);
    }

    pub fn count_events(&mut self, counts: bool) {
        self.0.caller.counts_events = counts;
    }

    /// What the last command has left of [`Terms::room`].
    #[inline]
    pub fn room(&self) -> i64 {
        self.0.caller.room
    }

    /// No change on this node has had a stamp above it.
    pub fn last_stamp(&self) -> Stamp {
        self.0.caller.last_stamp
    }

    pub fn put_as_is(&mut self, item: ItemView) -> Attempt<()> {
        let key = Key::new(item.key).ok_or(Refusal::NotStored)?;
        self.0.update(key, |entry| entry.put_as_is(item).map(drop))
    }

    /// Stores or removes a note on a copy's progress, which has to follow the changes that it
    /// describes at once.
    pub fn note(&mut self, key: Key, value: Option<&[u8]>) -> Result<(), Refusal> {
        let noted = self.0.force(key, |entry| match value {
            Some(value) => entry.put(value, Default::default(), None),
            None => entry.remove(),
        });
        noted.map(drop)
    }

    /// The copy has no period of its own, so its horizon moves only when its group's does.
    pub fn set_horizon(&mut self, keyspace: &Keyspace, horizon: u32) -> Attempt<()> {
        let Handle { engine, caller, .. } = &mut *self.0;
        let period = None;
        KeyspaceWriter { engine, caller }
            .change_retention(&keyspace.0, |_| Retention { period, horizon })
    }

    /// Marks the item with this CAS as being refreshed by some client.
    pub fn restore_lease(&mut self, key: Key, cas: u64) -> Attempt<()> {
        self.0.update(key, |entry| {
            if let Some(item) = entry.item().filter(|item| item.cas() == cas) {
                item.set_leased(true);
                entry.may_pass_limit = true;
                entry.page_in();
            }
            Ok(())
        })
    }

    /// Makes a checkpoint, and opens the parts as they all were at its one moment. Fails
    /// with [`Refusal::Interrupted`] if one was flushed or dropped meanwhile.
    pub fn capture(&self, parts: &[(Keyspace, Selection)]) -> Result<Vec<Captured>, Refusal> {
        let generations = || Vec::from_iter(parts.iter().map(|(it, _)| it.0.cold.generation()));
        let before = generations();
        let open = |(Keyspace(bucket), selection): &(Keyspace, Selection)| {
            let scan = |files: Arc<ColdFiles>| files.store.scan(selection.clone(), Values::Wanted);
            Captured {
                items: bucket.cold.files().map(scan),
                kept: KeptRows::of(bucket),
            }
        };
        let checkpointer = Checkpointer::new(&self.0.engine).expect("a cluster has a disk");
        let scans = checkpointer.run_then(|| parts.iter().map(open).collect())?;
        let is_whole = generations() == before && !parts.iter().any(|(it, _)| it.is_dropped());
        is_whole.then_some(scans).ok_or(Refusal::Interrupted)
    }
}
