//! One tree's folder, and the caches that all trees share.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use lsm_tree::{Cache, DescriptorTable, Table};
use parking_lot::Mutex;

use super::gate::Gate;
use crate::storage::cold::error::{InFile, Result};

pub const MANIFEST: &str = "manifest";
/// What the manifest is renamed to when the tree is removed.
pub const REMOVED: &str = "removed";
pub const MAX_OPEN_FILES: usize = 256;
/// What an open table takes besides its top-level indexes, roughly.
const OPEN_TABLE_BYTES: u64 = 1024;

pub struct Caches {
    pub blocks: Arc<Cache>,
    /// It admits nothing, for reads that will not be repeated.
    pub no_blocks: Arc<Cache>,
    pub files: Arc<DescriptorTable>,
    /// Tables are opened when needed, so neither a start nor memory depends on their number.
    pub tables: quick_cache::sync::Cache<(u64, u64), Table, TableWeight>,
    pub large_reads: Arc<Gate>,
    next_folder: AtomicU64,
}

#[derive(Clone)]
pub struct TableWeight;

impl quick_cache::Weighter<(u64, u64), Table> for TableWeight {
    fn weight(&self, _: &(u64, u64), table: &Table) -> u64 {
        let filter_index = table.regions.filter_tli.map_or(0, |block| block.size());
        OPEN_TABLE_BYTES + table.pinned_block_index_size() as u64 + u64::from(filter_index)
    }
}

impl Caches {
    pub fn new(bytes: u64) -> Caches {
        let for_tables = bytes / 4;
        let tables = (for_tables / (16 * OPEN_TABLE_BYTES)).max(1) as usize;
        Caches {
            blocks: Cache::with_capacity_bytes(bytes - for_tables).into(),
            no_blocks: Cache::with_capacity_bytes(0).into(),
            files: DescriptorTable::new(MAX_OPEN_FILES).into(),
            tables: quick_cache::sync::Cache::with_weighter(tables, for_tables, TableWeight),
            large_reads: Arc::default(),
            next_folder: AtomicU64::new(0),
        }
    }
}

/// Names a table's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableName {
    /// Where two tables have a key, the one with the higher recency is not out of date. Only a repair
    /// that has no manifest relies on it.
    pub recency: u64,
    pub id: u64,
}

impl TableName {
    fn file_name(self) -> String {
        format!("{:010}-{:010}.table", self.recency, self.id)
    }

    fn parse(file_name: &str) -> Option<TableName> {
        let (recency, id) = file_name.strip_suffix(".table")?.split_once('-')?;
        let (recency, id) = (recency.parse().ok()?, id.parse().ok()?);
        Some(TableName { recency, id }).filter(|name| name.file_name() == file_name)
    }
}

pub struct Folder {
    pub path: PathBuf,
    /// Tells its tables from those of other folders in the caches.
    pub id: u64,
    pub caches: Arc<Caches>,
    /// How many bytes of entries make a full table.
    pub table_bytes: u64,
    pub next_table: AtomicU64,
    pub bytes_written: AtomicU64,
    /// Locked while the manifest is replaced.
    pub is_removed: Mutex<bool>,
}

impl Folder {
    pub fn new(path: PathBuf, caches: Arc<Caches>, table_bytes: u64) -> Folder {
        Folder {
            path,
            id: caches.next_folder.fetch_add(1, Relaxed),
            caches,
            table_bytes,
            next_table: AtomicU64::new(0),
            bytes_written: AtomicU64::new(0),
            is_removed: Mutex::new(false),
        }
    }

    pub fn table_path(&self, name: TableName) -> PathBuf {
        self.path.join(name.file_name())
    }

    /// The tables that are on the disk, oldest first. New ones will be numbered above them.
    pub fn tables(&self) -> Result<Vec<TableName>> {
        let files = file_names(&self.path).in_file(&self.path)?;
        let mut names: Vec<_> = files
            .iter()
            .filter_map(|file| TableName::parse(file))
            .collect();
        names.sort_unstable();
        names.iter().for_each(|&name| self.number_above(name));
        Ok(names)
    }

    pub fn number_above(&self, name: TableName) {
        self.next_table
            .fetch_max(name.id.max(name.recency) + 1, Relaxed);
    }

    /// A folder is no tree once it is marked as removed, or if a crash cut its making short.
    pub fn holds_tree(&self) -> Result<bool> {
        let has = |file| fs::exists(self.path.join(file)).in_file(&self.path);
        Ok(has("")? && !has(REMOVED)? && (has(MANIFEST)? || !self.tables()?.is_empty()))
    }

    /// Deletes the folder. The mark goes after the tables, so a crash cannot make it seem damaged.
    pub fn delete(&self) -> Result<()> {
        for name in self.tables()? {
            fs::remove_file(self.table_path(name)).in_file(&self.path)?;
        }
        sync(&self.path)?;
        fs::remove_dir_all(&self.path).in_file(&self.path)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if *self.is_removed.get_mut()
            && let Err(error) = self.delete()
        {
            tracing::warn!("could not delete a removed keyspace's files: {error}");
        }
    }
}

pub fn file_names(folder: &Path) -> io::Result<Vec<String>> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into());
    fs::read_dir(folder)?.map(name).collect()
}

/// Syncs a file or a folder.
pub fn sync(path: &Path) -> Result<()> {
    File::open(path)
        .and_then(|file| file.sync_all())
        .in_file(path)
}
