//! The commands about scopes and collections.

use std::num::NonZeroU32;
use std::sync::Arc;

use super::audit::of_manifest;
use super::database::manifests_of;
use super::routing::Routing;
use super::state::Handle;
use super::window::{Chosen, NO_BUCKET};
use crate::cluster::catalog::SchemaChange;
use crate::engine::Admin;
use crate::model::{
    Attempt, CollectionId, DEFAULT_COLLECTION_ID, ManifestChange, Manifests, Refusal, bucket_of,
};

impl Handle {
    pub fn change_manifest(&mut self, change: &ManifestChange) -> Attempt<()> {
        let outcome = match self.routing {
            _ if change.drops() && !self.engine().config().flush_enabled => {
                Err(Refusal::DropDisabled.into())
            }
            None => Admin(&mut self.local).change_manifest(change),
            Some(_) => self.change(SchemaChange::Manifest(change.clone())),
        };
        self.recorded(outcome, of_manifest(change))
    }

    /// What is written to the bucket from now on expires within `seconds`, unless its collection has
    /// a limit of its own.
    pub fn set_max_ttl(&mut self, bucket: &str, seconds: Option<NonZeroU32>) -> Attempt<()> {
        self.change_manifest(&ManifestChange::SetBucketTtl(bucket.into(), seconds))
    }

    /// Of all buckets.
    pub fn manifests(&mut self) -> Attempt<Arc<Manifests>> {
        self.await_catalog()?;
        Ok(match self.routing {
            None => self.local.manifests(),
            Some(_) => self.known_manifests(),
        })
    }

    /// As this node last heard of them.
    pub fn known_manifests(&self) -> Arc<Manifests> {
        manifests_of(self.engine(), self.member().map(Arc::as_ref))
    }

    /// The limit in force in its keyspace, in seconds.
    pub fn max_ttl(&self) -> Option<NonZeroU32> {
        match self.routing {
            None => self.local.max_ttl(),
            Some(_) => self.known_manifests().max_ttl(self.bucket_name()),
        }
    }

    /// Moves to another collection of its bucket, or stays if there is none with that id.
    #[inline]
    pub fn enter_collection(&mut self, id: CollectionId) -> Attempt<()> {
        self.move_to_collection(id)?;
        if self.rights_are_for != Some(id) {
            self.review_rights();
            self.rights_are_for = Some(id);
        }
        Ok(())
    }

    #[inline]
    fn move_to_collection(&mut self, id: CollectionId) -> Attempt<()> {
        let Some(routing) = &mut self.routing else {
            return Ok(self.local.enter_collection(id)?);
        };
        if routing.collection == Some(id) || routing.enter(id).is_ok() {
            return Ok(());
        }
        // Only a catalog that is current can deny it.
        self.await_catalog()?;
        Ok(self.routing.as_mut().expect("as before").enter(id)?)
    }
}

impl Routing {
    fn enter(&mut self, id: CollectionId) -> Result<(), Refusal> {
        let (catalog, bucket) = (self.member.catalog(), bucket_of(&self.chosen.name));
        let name = match id {
            DEFAULT_COLLECTION_ID => bucket.to_owned(),
            _ => {
                let mut all = catalog.schema.manifests.of(bucket).collections(bucket);
                let found = all.find(|(_, collection)| collection.id == id);
                found.ok_or(Refusal::NoSuchCollection)?.0.to_string()
            }
        };
        let spec = catalog.schema.named(name.as_bytes());
        // A node that has yet to hear of the bucket must not take it for dropped.
        if spec.is_none() && self.member.check_lease().is_err() {
            return Err(Refusal::NoSuchBucket);
        }
        self.chosen = Chosen {
            name: name.into(),
            id: Some(spec.map_or(NO_BUCKET, |it| it.id)),
        };
        self.collection = Some(id);
        Ok(())
    }
}
