//! What the log says of the cold files. Files that are gone, or are from an older backup, must not
//! pass for an emptier bucket.

use std::collections::BTreeMap;

use crate::model::KeyspaceChange;
use crate::storage::log::{Disk, OpenError};

/// By keyspace: the checkpoint that its cold files have reached.
#[derive(Default)]
pub struct Promises(BTreeMap<u32, u64>);

impl Promises {
    pub fn note(&mut self, keyspace: u32, change: KeyspaceChange) {
        match change {
            KeyspaceChange::Stored { segment } => _ = self.0.insert(keyspace, segment),
            KeyspaceChange::Flush | KeyspaceChange::Drop => _ = self.0.remove(&keyspace),
            _ => {}
        }
    }

    /// `reached` gives the checkpoint of a keyspace's files, if it has any.
    pub fn broken(
        &self,
        disk: &dyn Disk,
        reached: impl Fn(u32) -> Option<u64>,
    ) -> impl Iterator<Item = OpenError> {
        self.0.iter().filter_map(move |(&keyspace, &promised)| {
            let file = disk.path(&format!("cold-{keyspace}-*"));
            match reached(keyspace) {
                None => Some(OpenError::Missing { file }),
                Some(segment) => (segment < promised).then_some(OpenError::Outdated { file }),
            }
        })
    }
}
