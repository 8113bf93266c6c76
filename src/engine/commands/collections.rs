//! Commands that change several keyspaces at once: a bucket's, which cover its collections, and
//! those about scopes and collections.

use std::num::NonZeroU32;
use std::sync::Arc;

use super::admin::Admin;
use super::handle::Handle;
use crate::engine::catalog::{Bucket, Buckets};
use crate::engine::commit::KeyspaceWriter;
use crate::engine::stats::Stat;
use crate::model::{Attempt, DEFAULT_BUCKET, ManifestChange, Manifests, Refusal};

impl Admin<'_> {
    /// Clients that are in the bucket find it empty, and their writes are refused.
    pub fn drop_bucket(&mut self, name: &str) -> Attempt<()> {
        if name == DEFAULT_BUCKET {
            return Err(Refusal::DefaultBucket.into());
        }
        if !self.0.engine.config.flush_enabled {
            return Err(Refusal::DropDisabled.into());
        }
        self.as_one_change(|writer, buckets| {
            for keyspace in buckets.keyspaces_of(name)? {
                writer.drop_bucket(buckets, &keyspace)?;
                writer.must_finish();
            }
            let mut manifests = Manifests::clone(&buckets.manifests());
            manifests.forget(name);
            writer.set_manifests(buckets, manifests)
        })
    }

    pub fn flush_bucket(&mut self, name: &str) -> Attempt<()> {
        if !self.0.engine.config.flush_enabled {
            return Err(Refusal::FlushDisabled.into());
        }
        let now = self.0.now();
        self.in_each_collection(name, |writer, keyspace| {
            writer.flush(keyspace, None)?;
            writer.change_retention(keyspace, |old| old.after_flush(now))
        })?;
        self.0.note(Stat::CmdFlush);
        Ok(())
    }

    /// Writes that would take the bucket past `bytes` of keys and values are refused from now on.
    pub fn set_quota(&mut self, name: &str, bytes: Option<u64>) -> Attempt<()> {
        self.in_each_collection(name, |writer, keyspace| writer.set_quota(keyspace, bytes))
    }

    /// The events of hours that are older than `period` seconds go, from now on.
    pub fn set_retention(&mut self, name: &str, period: Option<NonZeroU32>) -> Attempt<()> {
        let now = self.0.now();
        self.in_each_collection(name, |writer, keyspace| {
            writer.change_retention(keyspace, |old| old.with_period(period, now))
        })
    }

    pub fn change_manifest(&mut self, change: &ManifestChange) -> Attempt<()> {
        self.as_one_change(|writer, buckets| {
            let keyspaces = buckets.keyspaces_of(change.path().bucket)?;
            let new = buckets.manifests().after(change)?;
            let is_gone = |it: &&Arc<Bucket>| new.collection(&it.name()).is_err();
            let gone = Vec::from_iter(keyspaces.iter().filter(is_gone));
            if let ManifestChange::CreateCollection(name, _) = change {
                if buckets.is_full() {
                    return Err(Refusal::TooManyCollections.into());
                }
                add_collection(writer, buckets, &keyspaces[0], name)?;
            }
            for keyspace in gone {
                writer.drop_bucket(buckets, keyspace)?;
                writer.must_finish();
            }
            writer.set_manifests(buckets, new)
        })
    }

    /// For a node that has given its buckets to a cluster.
    pub fn clear_manifests(&mut self) -> Attempt<()> {
        self.as_one_change(|writer, buckets| writer.set_manifests(buckets, Manifests::default()))
    }

    fn in_each_collection(
        &mut self,
        bucket: &str,
        change: impl Fn(&mut KeyspaceWriter, &Bucket) -> Attempt<()>,
    ) -> Attempt<()> {
        self.as_one_change(|writer, buckets| {
            for keyspace in buckets.keyspaces_of(bucket)? {
                change(writer, &keyspace)?;
                writer.must_finish();
            }
            Ok(())
        })
    }

    /// All that `work` logs is in one batch, so a crash keeps the whole of it or none.
    fn as_one_change<T>(
        &mut self,
        work: impl FnOnce(&mut KeyspaceWriter, &mut Buckets) -> Attempt<T>,
    ) -> Attempt<T> {
        let may_wait = self.0.may_wait();
        let Handle { engine, caller, .. } = &mut *self.0;
        let section = engine.log().map(|log| log.section_for(may_wait));
        let _atomic = section.transpose()?;
        let mut buckets = engine.catalog.write();
        caller.barrier.depend_on(buckets.last_change);
        let outcome = work(&mut KeyspaceWriter { engine, caller }, &mut buckets);
        caller.overdraws = false;
        outcome
    }
}

/// It takes on the settings that each of a bucket's keyspaces has.
fn add_collection(
    writer: &mut KeyspaceWriter,
    buckets: &mut Buckets,
    default: &Bucket,
    name: &str,
) -> Attempt<()> {
    let number = buckets.last_keyspace + 1;
    writer.define(buckets, number, name)?;
    writer.must_finish();
    let keyspace = buckets.with_keyspace(number).expect("just made");
    if let quota @ Some(_) = default.quota.limit() {
        writer.set_quota(&keyspace, quota)?;
    }
    writer.change_retention(&keyspace, |_| default.retention())
}
