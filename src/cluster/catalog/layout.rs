//! How a [`Schema`] is stored, so that a folder with an earlier layout still opens.
//!
//! The encoding is positional, and the first layout had no number. It began with the schema's version,
//! so each later one begins with a version that no schema reaches.

use std::fmt;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::schema::{BucketId, BucketSpec, IndexSpec, Schema};
use crate::model::Expiry;

const SECOND_LAYOUT: u64 = u64::MAX;

/// The schema's own fields, in the present layout.
#[derive(Serialize)]
struct Written<'a>(#[serde(serialize_with = "Schema::serialize")] &'a Schema);

#[derive(Deserialize)]
struct Read(#[serde(deserialize_with = "Schema::deserialize")] Schema);

#[derive(Deserialize)]
struct FirstBucketSpec {
    id: BucketId,
    name: String,
    quota: Option<u64>,
    flushed_in: u64,
    delayed_flush: Option<(u64, Expiry)>,
    indexes: Vec<FirstIndexSpec>,
}

/// Its name, its definition, and the version that defined it.
type FirstIndexSpec = (String, String, u64);

impl From<FirstBucketSpec> for BucketSpec {
    fn from(first: FirstBucketSpec) -> BucketSpec {
        let index = |(name, definition, defined_in)| IndexSpec {
            name,
            definition,
            defined_in,
        };
        BucketSpec {
            id: first.id,
            name: first.name,
            quota: first.quota,
            flushed_in: first.flushed_in,
            delayed_flush: first.delayed_flush,
            indexes: first.indexes.into_iter().map(index).collect(),
            ..BucketSpec::default()
        }
    }
}

impl Serialize for Schema {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (SECOND_LAYOUT, Written(self)).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Schema {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Schema, D::Error> {
        deserializer.deserialize_tuple(2, AnyLayout)
    }
}

struct AnyLayout;

impl<'de> Visitor<'de> for AnyLayout {
    type Value = Schema;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a schema")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<Schema, A::Error> {
        let schema = match parts.next_element()? {
            Some(SECOND_LAYOUT) => parts.next_element()?.map(|Read(schema)| schema),
            Some(version) => (parts.next_element()?).map(|buckets: Vec<FirstBucketSpec>| Schema {
                version,
                buckets: buckets.into_iter().map(BucketSpec::from).collect(),
                ..Schema::default()
            }),
            None => None,
        };
        schema.ok_or_else(|| A::Error::custom("a schema is cut short"))
    }
}
