//! Making a single node's buckets the first copies of a cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::machine::Machine;
use super::notes::{Note, Progress};
use super::shelf::Shelf;
use super::transfer::{Begun, Staging};
use crate::cluster::catalog::{
    BucketId, BucketSpec, Catalog, CopyId, GroupId, IndexSpec, Schema, ViewSpec,
};
use crate::cluster::command::{append, take};
use crate::engine::{Admin, Engine, Handle, Keyspace, Replica, Scan, Views};
use crate::model::totals::{Groups, Rows};
use crate::model::{DEFAULT_BUCKET, Expiry, ItemView, Key, Refusal, SOURCES, is_copy_name};

/// The buckets that an engine has from its time as a single node.
pub struct Founder {
    handle: Handle,
    buckets: Vec<Keyspace>,
    /// A cluster has its own, so what a single node remembered of sources is not carried over.
    sources: Option<Keyspace>,
}

impl Founder {
    pub fn new(engine: &Arc<Engine>) -> Founder {
        let mut handle = Handle::new(engine.clone());
        let mut buckets = Replica(&mut handle).keyspaces();
        buckets.retain(|bucket| !is_copy_name(&bucket.name()));
        let sources = buckets.extract_if(.., |it| *it.name() == *SOURCES).next();
        Founder {
            handle,
            buckets,
            sources,
        }
    }

    pub fn has_data(&self) -> bool {
        !self.handle.engine().manifests().is_empty()
            || self.buckets.iter().any(|bucket| {
                let usage = bucket.usage();
                *bucket.name() != *DEFAULT_BUCKET
                    || usage.data_bytes > 0
                    || usage.quota.is_some()
                    || usage.retention.period.is_some()
                    || !bucket.indexes().is_empty()
                    || !bucket.views().is_empty()
            })
    }

    pub fn schema(&self) -> Schema {
        let describe = |(id, bucket): (u64, &Keyspace)| BucketSpec {
            id,
            name: bucket.name().to_string(),
            quota: bucket.usage().quota,
            retention: bucket.usage().retention,
            flushed_in: 0,
            delayed_flush: Some((1, bucket.flush_time())).filter(|(_, due)| *due != Expiry::NEVER),
            indexes: Vec::from_iter(bucket.indexes().iter().map(|index| IndexSpec {
                name: index.name.clone(),
                definition: index.definition.clone(),
                defined_in: 1,
            })),
            views: Vec::from_iter(bucket.views().iter().map(|view| ViewSpec {
                id: view.id,
                name: view.name.clone(),
                definition: view.definition.clone(),
                keeps_lapsed: view.keeps_lapsed(),
                defined_in: 1,
            })),
        };
        let buckets = (0..).zip(&self.buckets).map(describe).collect();
        Schema {
            version: 1,
            buckets,
            manifests: self.handle.engine().manifests(),
        }
    }

    /// Blocks. Deals the items out to new copies of `groups`, each with its owner and its first
    /// position, unless `copies` has them all.
    ///
    /// After a crash all are made again. The kept rows of a view are of one moment, and a copy made
    /// at a later one would lack the items that have lapsed between.
    pub fn deal(
        &mut self,
        shelf: &Arc<Shelf>,
        catalog: &Catalog,
        groups: Vec<(GroupId, CopyId, Bytes)>,
        copies: &mut BTreeMap<GroupId, Machine>,
    ) -> Result<(), Refusal> {
        if groups.iter().all(|it| copies.contains_key(&it.0)) {
            return Ok(());
        }
        tracing::info!("dealing this node's data out to the cluster's groups");
        let mut stagings = Vec::from_iter(groups.iter().map(|it| Staging::new(shelf, it.0)));
        for spec in &catalog.schema.buckets {
            if self.handle.select(spec.name.as_bytes()).is_err() {
                continue;
            }
            let (mut scan, mut found) = (Scan::items_and_tombstones(), Vec::new());
            while !scan.is_done() {
                found.clear();
                (self.handle)
                    .blocking(|handle| scan.step(handle, |it| append(&it.item, &mut found)))?;
                let mut found = &found[..];
                while let Some(item) = take::<ItemView>(&mut found) {
                    let group =
                        catalog.group_of(Key::new(item.key).expect("a stored key").partition());
                    if let Ok(place) = groups.binary_search_by_key(&group, |it| it.0) {
                        stagings[place].put(spec.id, item)?;
                    }
                }
                shelf.log().write_if_much_is_queued();
            }
            // Any one group can have the kept rows.
            let keeper = groups
                .iter()
                .position(|it| it.0 == catalog.data_groups().start);
            self.deal_views(spec.id, &mut stagings, keeper)?;
        }
        let stamp = Replica(&mut self.handle).last_stamp();
        for ((group, owner, position), mut staging) in groups.into_iter().zip(stagings) {
            let progress = Progress {
                owner,
                position,
                time: 0,
                stamp,
            };
            staging.notes = vec![
                Note::Progress(progress),
                Note::Schema(catalog.schema.clone()),
            ];
            let mut machine = Machine::empty(shelf, group, owner);
            staging.install(&mut machine)?;
            if let Some(mut earlier) = copies.insert(group, machine) {
                earlier.delete();
            }
        }
        Ok(())
    }

    /// What has lapsed by now is in the kept rows, so the copies keep only what lapses later.
    fn deal_views(
        &mut self,
        bucket: BucketId,
        stagings: &mut [Staging],
        keeper: Option<usize>,
    ) -> Result<(), Refusal> {
        Replica(&mut self.handle).stop_time();
        for view in self.handle.views() {
            let begun = Begun::of(&view, Views(&mut self.handle).present());
            (stagings.iter_mut())
                .try_for_each(|it| it.keep(bucket, &begun, &Groups::default().encode()))?;
            let mut rest = Groups::all();
            while let Some(keeper) = keeper.filter(|_| !rest.is_empty()) {
                let read = |handle: &mut Handle| Views(handle).read(view.id, &rest, Rows::Kept);
                let groups = self.handle.blocking(read)?.unwrap_or_default();
                stagings[keeper].keep(bucket, &begun, &groups.encode())?;
                groups.take_off(&mut rest);
            }
        }
        Ok(())
    }

    /// Blocks. Once the copies hold everything, the buckets themselves go.
    pub fn clear(mut self) -> Result<(), Refusal> {
        for bucket in self.buckets.iter().chain(&self.sources) {
            self.handle
                .blocking(|handle| Replica(handle).drop_keyspace(bucket))?;
        }
        (self.handle).blocking(|handle| Admin(handle).clear_manifests())?;
        for index in self.handle_of_default().indexes() {
            (self.handle).blocking(|handle| Admin(handle).drop_index(&index.name))?;
        }
        for view in self.handle.views() {
            (self.handle).blocking(|handle| Views(handle).drop(view.id))?;
        }
        (self.handle).blocking(|handle| Admin(handle).set_retention(DEFAULT_BUCKET, None))?;
        (self.handle).blocking(|handle| Admin(handle).set_quota(DEFAULT_BUCKET, None))
    }

    fn handle_of_default(&mut self) -> &Handle {
        (self.handle.select(DEFAULT_BUCKET.as_bytes())).expect("it is never dropped");
        &self.handle
    }
}
