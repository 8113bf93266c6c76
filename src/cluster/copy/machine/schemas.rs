//! Taking on a new schema: making, flushing and dropping the copy's keyspaces.

use std::collections::BTreeMap;

use super::state::{Machine, limit_ttls};
use crate::cluster::catalog::{BucketSpec, Schema};
use crate::cluster::copy::notes::Note;
use crate::engine::{Handle, Replica, Views};
use crate::model::Attempt;

impl Machine {
    /// Each step can be taken again, as nothing is written between them.
    pub(super) fn adopt(&mut self, schema: &Schema) -> Attempt<()> {
        if schema.version <= self.schema.version {
            return Ok(());
        }
        let (mut keyspaces, now) = (BTreeMap::new(), self.progress.now());
        for id in schema.keyspace_ids() {
            keyspaces.insert(id, self.shelf.keyspace(&mut self.commands, self.set, id)?);
        }
        for new in &schema.buckets {
            let keyspace = &keyspaces[&new.id];
            let (mut replica, old) = (Replica(&mut self.commands), self.schema.bucket(new.id));
            if old.is_some_and(|old| old.flushed_in < new.flushed_in) {
                replica.flush(keyspace, None)?;
            }
            if let Some((_, due)) = new.delayed_flush
                && old.is_none_or(|old| old.delayed_flush < new.delayed_flush)
            {
                replica.flush(keyspace, Some(due))?;
            }
            replica.enter(keyspace, now);
            match_views(&mut self.commands, new)?;
            Replica(&mut self.commands).set_horizon(keyspace, new.retention.horizon)?;
        }
        (keyspaces.values())
            .for_each(|keyspace| Replica(&mut self.commands).advance(keyspace, now));
        for (bucket, keyspace) in self.published.keyspaces() {
            if !keyspaces.contains_key(&bucket) {
                Replica(&mut self.commands).drop_keyspace(&keyspace)?;
            }
        }
        limit_ttls(schema, &keyspaces);
        self.post.remember_flushes(&self.schema, schema, now);
        (*self.published.keyspaces.write(), self.schema) = (keyspaces, schema.clone());
        self.note(Note::Schema(schema.clone()));
        Ok(())
    }
}

/// Every copy begins a view at the same point in its log, so they all keep the same lapsed items.
/// Each builds the live rows later, in its own time.
fn match_views(handle: &mut Handle, bucket: &BucketSpec) -> Attempt<()> {
    for view in handle.views() {
        if !bucket.views.iter().any(|spec| spec.id == view.id) {
            Views(handle).drop(view.id)?;
        }
    }
    (bucket.views.iter())
        .try_for_each(|it| Views(handle).define(it.id, (&it.name, &it.definition), None))
}
