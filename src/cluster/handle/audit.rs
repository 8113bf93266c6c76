//! Logging each change to the catalog, with who made it. The node that takes the request does so.

use std::fmt::Display;

use super::state::Handle;
use crate::engine::BucketNews;
use crate::model::{Attempt, Halt, KeyspacePath, ManifestChange, Refusal};

impl Handle {
    /// `change` is a sentence in the passive, such as "the bucket logs was dropped".
    pub fn record(&self, change: impl Display) {
        tracing::info!(target: "tallyd::audit", "{change} by {}", self.actor);
    }

    /// Records `change` if `outcome` says that it was made, or may have been.
    pub fn recorded(&self, outcome: Attempt<()>, change: impl Display) -> Attempt<()> {
        match outcome {
            Ok(()) => self.record(change),
            Err(Halt::Refused(Refusal::OutcomeUnknown)) => {
                self.record(format_args!("it is unknown whether {change}"))
            }
            Err(_) => {}
        }
        outcome
    }
}

/// `path` is that of a bucket or a collection.
pub(super) fn setting(name: &str, path: &str, value: Option<impl Display>) -> String {
    let value = value.map_or("none".to_owned(), |value| value.to_string());
    let kind = KeyspacePath::split(path).kind();
    format!("the {name} of the {kind} {path} was set to {value}")
}

/// `kind` is such as "index" or "view". A name can be any text, so it is quoted.
pub(super) fn derived((kind, name): (&str, &str), keyspace: &str, verb: &str) -> String {
    format!("the {kind} {name:?} on {keyspace} was {verb}")
}

pub(super) fn of_manifest(change: &ManifestChange) -> String {
    use ManifestChange::*;
    match change {
        CreateScope(path) | CreateCollection(path, _) => BucketNews::Created.about(path),
        DropScope(path) | DropCollection(path) => BucketNews::Dropped.about(path),
        SetCollectionTtl(path, seconds) => setting("max TTL", path, Some(seconds)),
        SetBucketTtl(name, seconds) => setting("max TTL", name, *seconds),
        AllowFlush(name, is_allowed) => setting(
            "flushing",
            name,
            Some(if *is_allowed { "on" } else { "off" }),
        ),
        DeferIndex(path, name, _) => derived(("index", name), path, "defined for a later build"),
        ForgetDeferred(path, name) => derived(("deferred index", name), path, "built or dropped"),
    }
}
