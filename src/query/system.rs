//! The `system:` keyspaces.

use super::source::{IndexInfo, IndexSize, Source, ViewInfo};
use super::value::Object;
use super::{Code, Error, Result, Value, syntax};
use crate::model::access::Right;
use crate::model::{DEFAULT_NAME, KeyspacePath, is_named_collection};

pub fn rows(source: &Source, keyspace: &str) -> Result<Value> {
    match keyspace {
        "keyspaces" | "all_keyspaces" | "buckets" => {
            let names = source.keyspace_names();
            let is_wanted = |name: &&String| keyspace != "buckets" || !is_named_collection(name);
            let paths = names
                .iter()
                .filter(is_wanted)
                .map(|it| KeyspacePath::split(it));
            Ok(paths.map(path_row).collect())
        }
        "scopes" | "all_scopes" => {
            let (all, names) = (source.manifests()?, source.keyspace_names());
            let buckets = names.iter().filter(|name| !is_named_collection(name));
            let is_wanted =
                |it: &KeyspacePath| keyspace != "scopes" || it.scope != Some(DEFAULT_NAME);
            let paths = buckets.flat_map(|bucket| all.of(bucket).scope_paths(bucket));
            let paths = paths.filter(|&path| source.database().actor.knows_of(path));
            Ok(paths.filter(is_wanted).map(path_row).collect())
        }
        "dual" => Ok(vec![Value::Null].into()),
        "indexes" | "all_indexes" => {
            let mut rows = Vec::new();
            for mut bucket in source.buckets()? {
                for (index, size) in bucket.indexes_with_sizes()? {
                    let state = if size.is_built { "online" } else { "building" };
                    // A partial index's size tells how many documents meet its condition.
                    let size = match source.database().actor.has_in(Right::Read, bucket.name()) {
                        true => size,
                        false => IndexSize::default(),
                    };
                    rows.push(index_row(bucket.name(), &index, state, size)?);
                }
                for index in bucket.deferred_indexes() {
                    rows.push(index_row(
                        bucket.name(),
                        &index,
                        "deferred",
                        IndexSize::default(),
                    )?);
                }
            }
            source.wait_until_safe()?;
            Ok(rows.into())
        }
        "views" => {
            source.await_catalog()?;
            let rows = source.views().iter().map(view_row).collect();
            source.wait_until_safe().map(|()| rows)
        }
        other => Err(Error::new(
            Code::NoSuchKeyspace,
            format!("Keyspace not found: system:{other} is not supported"),
        )),
    }
}

/// Of a bucket, a scope or a collection.
fn path_row(path: KeyspacePath) -> Value {
    let name = path.collection.or(path.scope).unwrap_or(path.bucket);
    let dotted = format!("default:{}", path.to_string().replace(':', "."));
    let members = [
        ("id", Some(name)),
        ("name", Some(name)),
        ("bucket", path.scope.and(Some(path.bucket))),
        ("scope", path.collection.and(path.scope)),
        ("path", Some(&dotted)),
        ("namespace", Some("default")),
        ("namespace_id", Some("default")),
    ];
    Object::from_iter(members.map(|(name, text)| (name, or_missing(text)))).into()
}

/// The members that say where an index or a view is. One in a default collection names only its bucket.
fn place(keyspace: &str) -> [(&'static str, Value); 3] {
    let path = KeyspacePath::split(keyspace);
    [
        ("bucket_id", or_missing(path.scope.and(Some(path.bucket)))),
        ("scope_id", or_missing(path.scope)),
        ("keyspace_id", path.collection.unwrap_or(path.bucket).into()),
    ]
}

fn or_missing(text: Option<&str>) -> Value {
    text.map_or(Value::Missing, Value::from)
}

fn view_row(view: &ViewInfo) -> Value {
    let state = if view.is_ready { "online" } else { "building" };
    let members = [
        ("name", &*view.name),
        ("definition", &view.definition),
        ("state", state),
    ];
    let members = members.into_iter().map(|(name, text)| (name, text.into()));
    let members = members.chain(place(&view.bucket));
    Object::from_iter(members.chain([("keep_expired", view.keeps_lapsed.into())])).into()
}

fn index_row(bucket: &str, index: &IndexInfo, state: &str, size: IndexSize) -> Result<Value> {
    let create = syntax::parse_index(&index.definition)?;
    let keys = create
        .keys
        .iter()
        .filter(|_| !create.is_primary)
        .map(|key| key.text.clone().into());
    let [bucket_id, scope_id, keyspace_id] = place(bucket);
    Ok(Value::from(Object::from_iter([
        ("id", format!("{bucket}/{}", index.name).into()),
        ("name", index.name.as_str().into()),
        ("namespace_id", "default".into()),
        bucket_id,
        scope_id,
        keyspace_id,
        ("index_key", keys.collect()),
        (
            "condition",
            create
                .condition
                .map_or(Value::Missing, |condition| condition.text.into()),
        ),
        (
            "is_primary",
            if create.is_primary {
                true.into()
            } else {
                Value::Missing
            },
        ),
        ("state", state.into()),
        ("using", "gsi".into()),
        ("entries", size.entries.into()),
        ("memory_bytes", size.memory.into()),
    ])))
}
