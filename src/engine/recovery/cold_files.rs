//! Finding each keyspace's cold files at a start.

use std::collections::BTreeMap;

use crate::engine::catalog::{Bucket, ColdFiles};
use crate::engine::cold::Cold;
use crate::model::Selection;
use crate::storage::cold::{ColdError, ColdStore, Summary, Values};

/// The newest files of each keyspace. Older ones were flushed, and those with no checkpoint were
/// left by a crash, so both are marked obsolete.
pub fn open_newest(cold: &Cold) -> Result<BTreeMap<u32, ColdFiles>, ColdError> {
    let mut newest = BTreeMap::new();
    for (keyspace, name) in ColdFiles::newest_first(cold.trees.list()?) {
        let store = (!newest.contains_key(&keyspace)).then(|| ColdStore::open(&*cold.trees, &name));
        match store
            .transpose()?
            .filter(|store| store.summary() != Summary::default())
        {
            Some(store) => _ = newest.insert(keyspace, ColdFiles { name, store }),
            None => cold.obsolete.lock().push(name),
        }
    }
    Ok(newest)
}

/// Gives a new bucket its files. Their totals are counted again if a repair has lost some items.
pub fn attach(bucket: &Bucket, files: ColdFiles) -> Result<(), ColdError> {
    let summary = files.store.summary();
    let (mut items, mut bytes) = (summary.items as usize, summary.data_bytes as usize);
    if summary.needs_recount {
        (items, bytes) = (0, 0);
        let mut scan = files.store.scan(Selection::All, Values::NotWanted);
        while let Some((item, value_len)) = scan.next()? {
            if !item.attributes.deleted {
                (items, bytes) = (items + 1, bytes + item.key.len() + value_len);
            }
        }
    }
    (bucket.cold.wants_checkpoint)
        .store(summary.needs_recount, std::sync::atomic::Ordering::Relaxed);
    bucket.cold.attach(files, items, bytes);
    Ok(())
}
