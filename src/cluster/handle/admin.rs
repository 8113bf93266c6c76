//! The commands about whole buckets. On a cluster they change its catalog.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::audit::{derived, setting};
use super::database::{by_bucket, by_keyspace, listed_for};
use super::routing::Routing;
use super::state::Handle;
use crate::cluster::catalog::{Change, IndexSpec, SchemaChange};
use crate::cluster::command::decode;
use crate::cluster::member::IndexSize;
use crate::cluster::net::Walk;
use crate::engine::{Admin, BucketNews, Extractor, Index, Stat, Usage};
use crate::model::{
    Attempt, DEFAULT_BUCKET, ManifestChange, Refusal, Retention, Ttl, bucket_of, check_bucket_name,
};

const BUILD_CHECK: Duration = Duration::from_millis(20);

#[derive(Clone, Serialize, Deserialize)]
pub struct IndexInfo {
    pub name: String,
    pub definition: String,
    /// It is built, on every node that is up.
    pub is_ready: bool,
    /// On a cluster, each copy has its own.
    #[serde(skip)]
    pub local: Option<Arc<Index>>,
}

impl IndexInfo {
    fn of(index: Arc<Index>) -> IndexInfo {
        IndexInfo {
            name: index.name.clone(),
            definition: index.definition.clone(),
            is_ready: index.is_ready(),
            local: Some(index),
        }
    }
}

impl Handle {
    /// Empties the collection that it is in, and no other.
    pub fn flush(&mut self, delay: Ttl) -> Attempt<()> {
        let (outcome, due) = (self.order_flush(delay), delay.expiry(self.now()));
        let change = match delay == Ttl(0) || due.has_passed(self.now()) {
            true => BucketNews::Flushed.about(self.bucket_name()),
            false => BucketNews::FlushDue(due).about(self.bucket_name()) + ", as ordered",
        };
        self.recorded(outcome, change)
    }

    fn order_flush(&mut self, delay: Ttl) -> Attempt<()> {
        self.check_flushing(bucket_of(self.bucket_name()))?;
        let Some(routing) = &self.routing else {
            return self.local.flush(delay);
        };
        self.check_may_block()?;
        self.note(Stat::CmdFlush);
        match () {
            () if delay.is_overlong_duration() => Err(Refusal::OverlongDuration.into()),
            () if !self.engine().config().flush_enabled => Err(Refusal::FlushDisabled.into()),
            () => self.change(SchemaChange::Flush(routing.bucket_id()?, delay)),
        }
    }

    /// Empties all of the bucket's collections.
    pub fn flush_bucket(&mut self, name: &str) -> Attempt<()> {
        self.check_flushing(name)?;
        let outcome = match self.routing {
            None => Admin(&mut self.local).flush_bucket(name),
            Some(_) if !self.engine().config().flush_enabled => Err(Refusal::FlushDisabled.into()),
            Some(_) => (self.change(SchemaChange::FlushBucket(name.into())))
                .inspect(|()| self.note(Stat::CmdFlush)),
        };
        self.recorded(outcome, BucketNews::Flushed.about(name))
    }

    fn check_flushing(&self, bucket: &str) -> Attempt<()> {
        self.await_catalog()?;
        match self.known_manifests().of(bucket).allows_flush {
            true => Ok(()),
            false => Err(Refusal::FlushingOff.into()),
        }
    }

    /// A delayed flush that is already set still happens.
    pub fn allow_flush(&mut self, bucket: &str, is_allowed: bool) -> Attempt<()> {
        self.change_manifest(&ManifestChange::AllowFlush(bucket.into(), is_allowed))
    }

    pub fn create_bucket(&mut self, name: &str) -> Attempt<()> {
        check_bucket_name(name)?;
        let outcome = match self.routing {
            None => Admin(&mut self.local).create_bucket(name),
            Some(_) => self.change(SchemaChange::CreateBucket(name.into())),
        };
        self.recorded(outcome, BucketNews::Created.about(name))
    }

    pub fn drop_bucket(&mut self, name: &str) -> Attempt<()> {
        let outcome = match self.routing {
            None => Admin(&mut self.local).drop_bucket(name),
            Some(_) if name != DEFAULT_BUCKET && !self.engine().config().flush_enabled => {
                Err(Refusal::DropDisabled.into())
            }
            Some(_) => self.change(SchemaChange::DropBucket(name.into())),
        };
        self.recorded(outcome, BucketNews::Dropped.about(name))
    }

    pub fn set_quota(&mut self, name: &str, bytes: Option<u64>) -> Attempt<()> {
        let outcome = match self.routing {
            None => Admin(&mut self.local).set_quota(name, bytes),
            Some(_) => self.change(SchemaChange::SetQuota(name.into(), bytes)),
        };
        self.recorded(outcome, setting("quota", name, bytes))
    }

    /// `period` is in seconds.
    pub fn set_retention(&mut self, name: &str, period: Option<NonZeroU32>) -> Attempt<()> {
        let outcome = match self.routing {
            _ if period.is_some() && !self.engine().config().flush_enabled => {
                Err(Refusal::RetentionDisabled.into())
            }
            None => Admin(&mut self.local).set_retention(name, period),
            Some(_) => self.change(SchemaChange::SetRetention(name.into(), period)),
        };
        self.recorded(outcome, setting("retention", name, period))
    }

    /// Returns once it is built. If `may_go_on` fails first, it is dropped. Not for a network thread.
    pub fn create_index<E: From<Refusal>>(
        &mut self,
        (name, definition): (&str, &str),
        extractor: Box<dyn Extractor>,
        may_go_on: impl FnMut() -> Result<(), E>,
    ) -> Result<(), E> {
        let news = derived(("index", name), self.bucket_name(), "created");
        let Some(bucket) = self.bucket_in_cluster()? else {
            let created =
                Admin(&mut self.local).create_index((name, definition), extractor, may_go_on);
            return created.inspect(|()| self.record(news));
        };
        let change = SchemaChange::CreateIndex {
            bucket,
            name: name.into(),
            definition: definition.into(),
        };
        self.blocking(|handle| handle.recorded(handle.change(change.clone()), &news))?;
        let is_built = |handle: &Handle| {
            let index = handle
                .indexes()
                .into_iter()
                .find(|index| index.name == name);
            Ok(index.ok_or(Refusal::NoSuchIndex)?.is_ready)
        };
        self.await_build(is_built, may_go_on, |handle| handle.drop_index(name))
    }

    pub(super) fn await_build<E: From<Refusal>>(
        &mut self,
        is_built: impl Fn(&Handle) -> Result<bool, Refusal>,
        mut may_go_on: impl FnMut() -> Result<(), E>,
        call_off: impl Fn(&mut Handle) -> Attempt<()>,
    ) -> Result<(), E> {
        while !is_built(self)? {
            may_go_on().inspect_err(|_| _ = self.blocking(&call_off))?;
            std::thread::sleep(BUILD_CHECK);
        }
        Ok(())
    }

    pub fn drop_index(&mut self, name: &str) -> Attempt<()> {
        let outcome = match &self.routing {
            None => Admin(&mut self.local).drop_index(name),
            Some(routing) => {
                self.change(SchemaChange::DropIndex(routing.bucket_id()?, name.into()))
            }
        };
        self.recorded(
            outcome,
            derived(("index", name), self.bucket_name(), "dropped"),
        )
    }

    pub(super) fn change(&self, change: SchemaChange) -> Attempt<()> {
        let member = self.member().expect("only a cluster has a schema");
        self.wait_for(member.change(Change::Schema(change)))
    }

    /// The bucket's indexes, including any that are not yet built.
    pub fn indexes(&self) -> Vec<IndexInfo> {
        let Some(Routing { member, chosen, .. }) = self.routing.as_deref() else {
            return self
                .local
                .indexes()
                .into_iter()
                .map(IndexInfo::of)
                .collect();
        };
        let catalog = member.catalog();
        let Ok(bucket) = chosen.find(&catalog) else {
            return Vec::new();
        };
        let describe = |spec: &IndexSpec| IndexInfo {
            name: spec.name.clone(),
            definition: spec.definition.clone(),
            is_ready: member.is_built(spec.defined_in),
            local: None,
        };
        bucket.indexes.iter().map(describe).collect()
    }

    /// As [`Handle::indexes`]. A cluster adds up the copies that lead.
    pub fn indexes_with_sizes(&self) -> Attempt<Vec<(IndexInfo, IndexSize)>> {
        let nothing = |index: IndexInfo| {
            let size = IndexSize {
                is_built: index.is_ready,
                ..IndexSize::default()
            };
            (index, size)
        };
        let mut sums = Vec::from_iter(self.indexes().into_iter().map(nothing));
        if sums.is_empty() {
            return Ok(sums);
        }
        let mut add = |mut parts: BTreeMap<String, IndexSize>| {
            for (index, sum) in &mut sums {
                let part = parts.remove(&index.name).unwrap_or_default();
                sum.entries += part.entries;
                sum.memory += part.memory;
                sum.is_built &= part.is_built;
            }
        };
        match self.walk(|| Walk::IndexSizes)? {
            Some(pages) => pages.one_of_each(|page| add(decode(page)))?,
            None => add(IndexSize::of_each(&self.local)),
        }
        Ok(sums)
    }

    /// Takes about `count` entries off one end of `span`, of an index on this node.
    pub fn take_from_index(
        &mut self,
        index: &Index,
        span: &mut Range<Vec<u8>>,
        backwards: bool,
        count: usize,
    ) -> Result<Vec<Vec<u8>>, Refusal> {
        self.local.take_from_index(index, span, backwards, count)
    }

    /// The most bytes of keys and values that the bucket may hold.
    pub fn quota(&self) -> Option<u64> {
        match &self.routing {
            None => self.local.quota(),
            Some(routing) => routing.chosen.find(&routing.member.catalog()).ok()?.quota,
        }
    }

    pub fn retention(&self) -> Retention {
        let Some(routing) = &self.routing else {
            return self.local.retention();
        };
        (routing.chosen.find(&routing.member.catalog()))
            .map_or_else(|_| Retention::default(), |it| it.retention)
    }

    /// Of every bucket with its collections, in alphabetical order.
    pub fn usage_by_bucket(&self) -> Attempt<Vec<(String, Usage)>> {
        Ok(by_bucket(
            self.usage_by_keyspace()?,
            &self.known_manifests(),
        ))
    }

    /// In alphabetical order. A cluster counts one copy of each item.
    pub fn usage_by_keyspace(&self) -> Attempt<Vec<(String, Usage)>> {
        let Some(member) = self.member() else {
            return Ok(self.database().usage_here());
        };
        self.await_catalog()?;
        let usage = by_keyspace(member, self.wait_for(member.usage())?);
        Ok(listed_for(&self.actor, usage))
    }
}
