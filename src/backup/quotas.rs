//! Gives restored buckets their quotas. It runs after the items, as a bucket may be over its quota.

use std::collections::BTreeMap;

use super::catalog::Catalog;
use super::error::Error;
use crate::client::{Buckets, ConnectOptions, Fault};
use crate::model::is_named_collection;
use crate::protocol::catalog::{BucketEntry, CatalogEntry};

/// A bucket that did not get the dump's quota.
pub struct QuotaNotSet {
    pub bucket: String,
    pub dumped: u64,
    /// The quota that the bucket had already, and keeps. `None` if the server has no quotas.
    pub kept: Option<u64>,
}

/// `targets` gives the bucket that each dumped one went into.
pub fn restore_quotas(
    options: &ConnectOptions,
    catalog: &Catalog,
    targets: &BTreeMap<String, String>,
) -> Result<Vec<QuotaNotSet>, Error> {
    let (mut server, mut not_set) = (Buckets::connect(options)?, Vec::new());
    for (source, bucket) in targets {
        let Some(dumped) = (catalog.quota(source)).filter(|_| !is_named_collection(bucket)) else {
            continue;
        };
        let kept = match server.catalog(bucket)?.unwrap_or_default().first() {
            Some(CatalogEntry::Bucket(BucketEntry { quota, .. })) => *quota,
            _ => None,
        };
        let is_set = match kept {
            Some(kept) => kept == dumped,
            None => match server.set_quota(bucket, Some(dumped)) {
                Err(error) if matches!(error.fault, Fault::Lacks(_)) => false,
                outcome => outcome.map(|()| true)?,
            },
        };
        not_set.extend((!is_set).then(|| QuotaNotSet {
            bucket: bucket.clone(),
            dumped: dumped.get(),
            kept: kept.map(u64::from),
        }));
    }
    Ok(not_set)
}
