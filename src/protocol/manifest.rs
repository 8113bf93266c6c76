//! A bucket's scopes and collections, as Couchbase's clients are told of them on either port.

use serde_json::{Value, json};

use crate::model::{KeyspacePath, Manifest};

/// It has the scopes and collections whose paths `is_shown` passes.
pub fn to_json(
    bucket: &str,
    manifest: &Manifest,
    is_shown: impl Fn(KeyspacePath) -> bool,
) -> Value {
    let hex = |number: u32| format!("{number:x}");
    let scopes = (manifest.scopes.iter())
        .filter(|(scope, _)| is_shown(KeyspacePath::of_scope(bucket, scope)))
        .map(|(scope, inside)| {
            let collections = (inside.collections.iter())
                .filter(|(name, _)| is_shown(KeyspacePath::of_collection(bucket, scope, name)))
                .map(|(name, it)| {
                    json!({ "name": name, "uid": hex(it.id), "maxTTL": it.max_ttl, "history": false })
                });
            let collections = Value::from_iter(collections);
            json!({ "name": scope, "uid": hex(inside.id), "collections": collections })
        });
    json!({ "uid": hex(manifest.uid), "scopes": Value::from_iter(scopes) })
}
