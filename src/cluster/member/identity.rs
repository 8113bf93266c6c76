//! Who a data folder is, and the last catalog that it has acted on.

use std::io;

use serde::{Deserialize, Serialize};

use crate::cluster::catalog::{Catalog, NodeId};
use crate::storage::journal::Journal;
use crate::storage::log::{self, Disk};
use crate::storage::twin_file::TwinFile;

const FILE: TwinFile = TwinFile {
    names: ["cluster", "cluster.spare"],
    magic: b"tallyid1",
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    pub node: NodeId,
    /// Counts its starts.
    pub incarnation: u64,
    /// If so, a catalog without it means that it has been removed.
    pub was_admitted: bool,
    pub catalog: Catalog,
}

impl Identity {
    /// For a node that is starting, before its engine recovers. A folder that has been repaired, or
    /// has no journal, may have lost what it voted for or held. So it becomes a new node.
    pub fn begin(disk: &dyn Disk) -> io::Result<Identity> {
        let fresh = |catalog| Identity {
            node: fastrand::u64(1..),
            incarnation: 0,
            was_admitted: false,
            catalog,
        };
        let is_repaired = log::is_marked_repaired(disk)?;
        let has_journal = Journal::exists(disk)?;
        let mut identity = match Identity::read(disk)? {
            Some(old) if is_repaired || old.was_admitted && !has_journal => fresh(old.catalog),
            old => old.unwrap_or_else(|| fresh(Catalog::default())),
        };
        identity.incarnation += 1;
        identity.write(disk)?;
        if is_repaired {
            Journal::erase(disk)?;
        }
        Ok(identity)
    }

    /// Whether the folder has founded or joined a cluster.
    pub fn is_in_cluster(disk: &dyn Disk) -> io::Result<bool> {
        Ok(Identity::read(disk)?.is_some_and(|identity| identity.catalog.is_formed()))
    }

    fn read(disk: &dyn Disk) -> io::Result<Option<Identity>> {
        FILE.read(disk)
    }

    pub(super) fn write(&self, disk: &dyn Disk) -> io::Result<()> {
        FILE.write(disk, self)
    }

    /// For a node that was turned away before it had a cluster.
    pub(super) fn erase(disk: &dyn Disk) -> io::Result<()> {
        FILE.erase(disk)
    }
}
