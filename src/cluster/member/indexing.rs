//! Giving each copy the indexes that the schema names, and building its views.
//!
//! They follow from the items and decide no outcome, so each node builds its own, beside the writes.
//! A query reads a copy whole while that lacks an index.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::sleep;

use super::state::Member;
use crate::cluster::catalog::{BucketId, IndexSpec};
use crate::cluster::copy::Published;
use crate::engine::{Admin, Handle, Index, Keyspace, Replica, Views};
use crate::model::Refusal;

const REST_AFTER_FAILURE: Duration = Duration::from_secs(5);

fn is_same(spec: &IndexSpec, index: &Index) -> bool {
    spec.name == index.name && spec.definition == index.definition
}

impl Member {
    pub(super) async fn keep_indexes(self: Arc<Member>) {
        loop {
            self.pulse.notified().await;
            let catalog = self.catalog();
            let groups = self.groups();
            let lacks_schema = |it: &Published| (1..catalog.schema.version).contains(&it.schema());
            let mut is_done = !groups.iter().any(|group| lacks_schema(&group.published));
            for (bucket, keyspace) in groups.iter().flat_map(|group| group.published.keyspaces()) {
                let Some(specs) = catalog.schema.bucket(bucket).map(|it| it.indexes.clone()) else {
                    continue;
                };
                let built = keyspace.indexes();
                if specs.len() == built.len()
                    && keyspace.views().iter().all(|view| view.is_ready())
                    && specs
                        .iter()
                        .all(|it| built.iter().any(|index| is_same(it, index)))
                {
                    continue;
                }
                let member = self.clone();
                match self
                    .on
                    .host
                    .blocking(move || member.match_indexes(bucket, &keyspace, &specs))
                    .await
                {
                    Ok(()) => {}
                    Err(Refusal::Interrupted | Refusal::NoSuchIndex | Refusal::NoSuchView) => {
                        is_done = false
                    }
                    Err(cause) => {
                        tracing::warn!("cannot build an index or a view yet: {cause}");
                        is_done = false;
                        sleep(REST_AFTER_FAILURE).await;
                    }
                }
            }
            if is_done
                && self.indexed.swap(catalog.schema.version, Relaxed) != catalog.schema.version
            {
                self.report_wanted.notify_one();
            }
        }
    }

    fn match_indexes(
        &self,
        bucket: BucketId,
        keyspace: &Keyspace,
        specs: &[IndexSpec],
    ) -> Result<(), Refusal> {
        let mut handle = Handle::new(self.on.engine.clone());
        Replica(&mut handle).enter(keyspace, 0);
        let built = keyspace.indexes();
        for index in built
            .iter()
            .filter(|index| !specs.iter().any(|spec| is_same(spec, index)))
        {
            handle.blocking(|handle| Admin(handle).drop_index(&index.name))?;
        }
        for spec in specs
            .iter()
            .filter(|spec| !built.iter().any(|index| is_same(spec, index)))
        {
            let extractor = (self.on.engine)
                .extractor(&spec.definition)
                .map_err(|_| Refusal::TooOld)?;
            let may_go_on = || {
                let is_named = (self.catalog().schema.bucket(bucket))
                    .is_some_and(|it| it.indexes.contains(spec));
                let is_wanted =
                    is_named && !keyspace.is_dropped() && !self.is_stopping.load(Relaxed);
                is_wanted.then_some(()).ok_or(Refusal::Interrupted)
            };
            Admin(&mut handle).create_index(
                (&spec.name, &spec.definition),
                extractor,
                may_go_on,
            )?;
        }
        for view in keyspace.views().iter().filter(|view| !view.is_ready()) {
            let is_wanted = || !keyspace.is_dropped() && !self.is_stopping.load(Relaxed);
            Views(&mut handle).build(view, || {
                is_wanted().then_some(()).ok_or(Refusal::Interrupted)
            })?;
        }
        Ok(())
    }

    /// Whether every node that is up has built the indexes and views of that version of the schema.
    pub fn is_built(&self, version: u64) -> bool {
        let (catalog, reports) = (self.catalog(), self.peers.reports());
        let mut of_members = reports
            .iter()
            .filter(|(node, _)| catalog.nodes.contains_key(node));
        of_members.all(|(_, (_, report))| report.indexed >= version)
    }
}
