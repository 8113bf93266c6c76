//! Gives restored buckets and collections their max TTLs. It runs after the items, so that those keep
//! the expiries that they were dumped with.

use std::collections::BTreeMap;

use super::catalog::Catalog;
use super::error::Error;
use crate::client::{Buckets, ConnectOptions};
use crate::model::{KeyspacePath, MaxTtl, is_named_collection};

/// Returns the paths of those that had another already, and keep it.
pub fn restore_max_ttls(
    options: &ConnectOptions,
    dumped: &Catalog,
    targets: &BTreeMap<String, String>,
) -> Result<Vec<String>, Error> {
    let (mut server, mut kept) = (Buckets::connect(options)?, Vec::new());
    for (source, target) in targets {
        let of_bucket = (dumped.bucket_ttl(source)).filter(|_| !is_named_collection(target));
        let own = dumped.collection_ttl(source);
        if of_bucket.is_none() && own.is_of_bucket() {
            continue;
        }
        let present = Catalog::of(server.catalog(target)?.unwrap_or_default())?;
        match present.bucket_ttl(target) {
            seconds if of_bucket.is_none() || seconds == of_bucket => {}
            None => server.set_max_ttl(target, of_bucket)?,
            Some(_) => kept.push(target.clone()),
        }
        let path = KeyspacePath::of_keyspace(target).to_string();
        match present.collection_ttl(target) {
            max_ttl if own.is_of_bucket() || max_ttl == own => {}
            MaxTtl::OfBucket => server.set_collection_ttl(&path, own)?,
            _ => kept.push(path),
        }
    }
    Ok(kept)
}
