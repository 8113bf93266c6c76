//! Who a data folder is, and the last catalog that it has acted on.
//!
//! Two files hold the same. They are overwritten in place and in turn, which works on a full disk,
//! and leaves one intact after any crash.

use std::io::{self, ErrorKind};

use serde::{Deserialize, Serialize};

use crate::cluster::catalog::{Catalog, NodeId};
use crate::cluster::command::encode;
use crate::storage::journal::Journal;
use crate::storage::log::{self, Disk};

/// The first is trusted if it is intact.
const FILES: [&str; 2] = ["cluster", "cluster.spare"];
const MAGIC: &[u8; 8] = b"tallyid1";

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
        if !disk.list()?.iter().any(|name| name == FILES[0]) {
            return Ok(None);
        }
        let damaged = || {
            let file = disk.path(FILES[0]);
            io::Error::other(format!(
                "{} is damaged, or is from a later release",
                file.display()
            ))
        };
        match read_copy(disk, FILES[0])? {
            None => read_copy(disk, FILES[1])?.map(Some).ok_or_else(damaged),
            intact => Ok(intact),
        }
    }

    pub(super) fn write(&self, disk: &dyn Disk) -> io::Result<()> {
        let content = encode(self);
        let header = [content.len() as u32, crc32fast::hash(&content)].map(u32::to_le_bytes);
        let bytes = [MAGIC, header.as_flattened(), &content].concat();
        let (present, mut order) = (disk.list()?, FILES);
        let exists = |name| present.iter().any(|other| other == name);
        if !exists(FILES[0]) || read_copy(disk, FILES[0])?.is_some() {
            order.reverse();
        }
        for name in order {
            let file = if exists(name) {
                disk.open(name)?
            } else {
                disk.create(name)?
            };
            file.write(0, &bytes)?;
            file.sync()?;
            if !exists(name) {
                disk.sync()?;
            }
        }
        Ok(())
    }

    /// For a node that was turned away before it had a cluster.
    pub(super) fn erase(disk: &dyn Disk) -> io::Result<()> {
        FILES
            .iter()
            .try_for_each(|name| disk.remove(name).and_then(|()| disk.sync()))
    }
}

fn read_copy(disk: &dyn Disk, name: &str) -> io::Result<Option<Identity>> {
    let file = match disk.open(name) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let mut bytes = vec![0; file.size()? as usize];
    file.read(0, &mut bytes)?;
    let parse = || {
        let (len, rest) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
        let (checksum, rest) = rest.split_first_chunk()?;
        let content = rest.get(..u32::from_le_bytes(*len) as usize)?;
        (crc32fast::hash(content).to_le_bytes() == *checksum)
            .then(|| postcard::from_bytes(content).ok())?
    };
    Ok(parse())
}
