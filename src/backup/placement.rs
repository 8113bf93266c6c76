//! Which parts of a dump are loaded, and where each goes.

use std::collections::{BTreeMap, BTreeSet};

use super::catalog::Catalog;
use crate::model::{KeyspacePath, bucket_of};

pub struct Placement {
    /// The dump's keyspaces that are loaded, each with the one that it goes into.
    pub keyspaces: BTreeMap<String, String>,
    /// The paths that its scopes get, since some may have no collection.
    pub scopes: Vec<String>,
}

impl Placement {
    /// `chosen` is a path. It picks a part of the dump if that has it. Otherwise it is the new name of
    /// the dump's only bucket, or only collection. An error gives the cause in words.
    pub fn new(catalog: &Catalog, chosen: Option<&str>) -> Result<Placement, String> {
        let Some(chosen) = chosen.map(KeyspacePath::split) else {
            return Ok(Placement::by(catalog, Some));
        };
        let part = Placement::by(catalog, |path| chosen.contains(path).then_some(path));
        let dumped = Vec::from_iter(catalog.buckets());
        let buckets = BTreeSet::from_iter(catalog.buckets().chain(catalog.scopes()).map(bucket_of));
        match (chosen.scope, chosen.collection) {
            _ if !part.keyspaces.is_empty() || !part.scopes.is_empty() => Ok(part),
            (None, _) if buckets.len() == 1 => {
                let bucket = chosen.bucket;
                Ok(Placement::by(catalog, |path| {
                    Some(KeyspacePath { bucket, ..path })
                }))
            }
            (_, Some(_)) if dumped.len() == 1 => Ok(Placement::by(catalog, |path| {
                path.collection.and(Some(chosen))
            })),
            _ => Err(format!(
                "the dump has no {} {chosen}, only {}",
                chosen.kind(),
                dumped.join(", ")
            )),
        }
    }

    fn by<'a>(
        catalog: &'a Catalog,
        place: impl Fn(KeyspacePath<'a>) -> Option<KeyspacePath<'a>>,
    ) -> Placement {
        let keyspaces = catalog.buckets().filter_map(|name| {
            let target = place(KeyspacePath::of_keyspace(name))?;
            Some((name.to_owned(), target.keyspace_name()))
        });
        let scopes = (catalog.scopes()).filter_map(|path| place(KeyspacePath::split(path)));
        Placement {
            keyspaces: keyspaces.collect(),
            scopes: scopes.map(|path| path.to_string()).collect(),
        }
    }
}
