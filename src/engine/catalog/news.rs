//! What the server's log says of a bucket, in the same words on one node and in a cluster.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::model::{Expiry, KeyspacePath, Manifests};

#[derive(Clone, Copy)]
pub enum BucketNews {
    Created,
    Dropped,
    Flushed,
    FlushDue(Expiry),
}

impl BucketNews {
    /// `name` is a bucket's, or the path of a scope or a collection.
    pub fn about(self, name: &str) -> String {
        let kind = KeyspacePath::split(name).kind();
        match self {
            BucketNews::Created => format!("the {kind} {name} was created"),
            BucketNews::Dropped => format!("the {kind} {name} was dropped"),
            BucketNews::Flushed => format!("the {kind} {name} was flushed"),
            BucketNews::FlushDue(time) => {
                let time = Timestamp::from_second(time.0.into()).expect("32 bits end in 2106");
                format!("the {kind} {name} will be flushed at {time}")
            }
        }
    }

    /// For each node of a cluster, which does not know who made the change.
    pub fn announce(self, name: &str) {
        tracing::info!("{}", self.about(name));
    }

    /// Of the scopes and collections that have come and gone.
    pub fn announce_manifests(old: &Manifests, new: &Manifests) {
        let [old, new] = [old, new].map(|all| {
            let scopes = all.scope_paths().map(|path| path.to_string());
            BTreeSet::from_iter(scopes.chain(all.keyspace_names()))
        });
        (old.difference(&new)).for_each(|path| BucketNews::Dropped.announce(path));
        (new.difference(&old)).for_each(|path| BucketNews::Created.announce(path));
    }
}
