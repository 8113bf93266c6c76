//! The `system:` keyspaces.

use super::source::{IndexInfo, IndexSize, Source, ViewInfo};
use super::value::Object;
use super::{Code, Error, Result, Value, syntax};

pub fn rows(source: &Source, keyspace: &str) -> Result<Value> {
    match keyspace {
        "keyspaces" | "all_keyspaces" | "buckets" => Ok(source
            .bucket_names()
            .iter()
            .map(|name| bucket_row(name))
            .collect()),
        "dual" => Ok(vec![Value::Null].into()),
        "indexes" | "all_indexes" => {
            let mut rows = Vec::new();
            for mut bucket in source.buckets()? {
                for (index, size) in bucket.indexes_with_sizes()? {
                    rows.push(index_row(bucket.name(), &index, size)?);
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

fn bucket_row(name: &str) -> Value {
    let path = format!("default:{name}");
    let members = [
        ("id", name),
        ("name", name),
        ("path", &path),
        ("namespace", "default"),
        ("namespace_id", "default"),
    ];
    Object::from_iter(members.map(|(name, text)| (name, text.into()))).into()
}

fn view_row(view: &ViewInfo) -> Value {
    let state = if view.is_ready { "online" } else { "building" };
    let members = [
        ("name", &*view.name),
        ("keyspace_id", &view.bucket),
        ("definition", &view.definition),
        ("state", state),
    ];
    let members = members.into_iter().map(|(name, text)| (name, text.into()));
    Object::from_iter(members.chain([("keep_expired", view.keeps_lapsed.into())])).into()
}

fn index_row(bucket: &str, index: &IndexInfo, size: IndexSize) -> Result<Value> {
    let create = syntax::parse_index(&index.definition)?;
    let keys = create
        .keys
        .iter()
        .filter(|_| !create.is_primary)
        .map(|key| key.text.clone().into());
    Ok(Value::from(Object::from_iter([
        ("id", format!("{bucket}/{}", index.name).into()),
        ("name", index.name.as_str().into()),
        ("namespace_id", "default".into()),
        ("keyspace_id", bucket.into()),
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
        (
            "state",
            if size.is_built { "online" } else { "building" }.into(),
        ),
        ("using", "gsi".into()),
        ("entries", size.entries.into()),
        ("memory_bytes", size.memory.into()),
    ])))
}
