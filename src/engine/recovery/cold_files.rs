//! Finding each keyspace's cold files at a start.

use std::collections::BTreeMap;

use crate::engine::catalog::{Bucket, ColdFiles};
use crate::engine::cold::Cold;
use crate::model::Selection;
use crate::storage::cold::{ColdError, ColdStore, Summary, Values};

/// The newest files of each keyspace. Older ones were flushed, and are marked obsolete. Those with no
/// checkpoint were left by a crash or a full disk, and go at once, as the replay may need their names.
pub fn open_newest(cold: &Cold) -> Result<BTreeMap<u32, ColdFiles>, ColdError> {
    let mut newest = BTreeMap::new();
    for (keyspace, name) in ColdFiles::newest_first(cold.trees.list()?) {
        if newest.contains_key(&keyspace) {
            cold.obsolete.lock().push(name);
            continue;
        }
        let store = ColdStore::open(&*cold.trees, &name)?;
        if store.summary() == Summary::default() {
            cold.trees.remove(&name)?;
        } else {
            newest.insert(keyspace, ColdFiles::new(name, store));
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
        let mut scan = files.store.scan(Selection::All, Values::Wanted);
        while let Some((item, _)) = scan.next()? {
            let weight = item.weight();
            (items, bytes) = (items + usize::from(weight.is_item), bytes + weight.bytes);
        }
    }
    (bucket.cold.wants_checkpoint)
        .store(summary.needs_recount, std::sync::atomic::Ordering::Relaxed);
    bucket.cold.attach(files, items, bytes);
    Ok(())
}
