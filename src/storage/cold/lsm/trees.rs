//! The trees in a data folder, each in a folder of its own.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::folder::{self, Caches, Folder, MANIFEST, REMOVED};
use super::layers::Layers;
use super::manifest;
use super::merge::SPARE_TABLES;
use super::salvage::{self, Repair};
use super::tree::LsmTree;
use crate::storage::cold::error::{ColdError, InFile, Result};
use crate::storage::cold::tree::{Ingestion, Snapshot, Tree, Trees};

const FOLDER_PREFIX: &str = "cold-";
/// Tables are sized so that merging needs a sixteenth of a small disk.
const TABLES_PER_DISK: u64 = 16 * SPARE_TABLES;
const MIN_TABLE_BYTES: u64 = 32 << 10;
const MAX_TABLE_BYTES: u64 = 32 << 20;

pub struct LsmTrees {
    path: PathBuf,
    caches: Arc<Caches>,
    cache_bytes: u64,
    table_bytes: u64,
    /// The folders that something still reads or writes, by their tree's name.
    in_use: Mutex<HashMap<String, Weak<Folder>>>,
}

impl LsmTrees {
    /// `disk_capacity` is the size of the disk that the folder is on. This does no I/O.
    pub fn new(folder: impl Into<PathBuf>, cache_bytes: u64, disk_capacity: u64) -> LsmTrees {
        LsmTrees {
            path: folder.into(),
            caches: Arc::new(Caches::new(cache_bytes)),
            cache_bytes,
            table_bytes: (disk_capacity / TABLES_PER_DISK).clamp(MIN_TABLE_BYTES, MAX_TABLE_BYTES),
            in_use: Mutex::default(),
        }
    }

    /// The tree's folder, and whether it was already in use.
    fn folder(&self, name: &str) -> (Arc<Folder>, bool) {
        let mut in_use = self.in_use.lock();
        if let Some(folder) = in_use.get(name).and_then(Weak::upgrade) {
            return (folder, true);
        }
        in_use.retain(|_, folder| folder.strong_count() > 0);
        let path = self.path.join([FOLDER_PREFIX, name].concat());
        let folder = Arc::new(Folder::new(path, self.caches.clone(), self.table_bytes));
        in_use.insert(name.into(), Arc::downgrade(&folder));
        (folder, false)
    }

    /// Two users of one folder would delete each other's tables.
    fn unused_folder(&self, name: &str) -> Result<Arc<Folder>> {
        match self.folder(name) {
            (folder, false) => Ok(folder),
            (folder, true) => Err(ColdError::io(
                &folder.path,
                io::ErrorKind::ResourceBusy.into(),
            )),
        }
    }

    fn folder_names(&self) -> Result<Vec<String>> {
        let files = folder::file_names(&self.path).in_file(&self.path)?;
        let names = files
            .iter()
            .filter_map(|file| file.strip_prefix(FOLDER_PREFIX));
        Ok(names.map(str::to_owned).collect())
    }

    /// Those of the trees, in order. It changes nothing.
    pub fn names(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for name in self.folder_names()? {
            if self.folder(&name).0.holds_tree()? {
                names.push(name);
            }
        }
        names.sort_unstable();
        Ok(names)
    }

    /// A tree that is not open, and its size on the disk. It changes nothing.
    pub(in crate::storage::cold) fn peek(&self, name: &str) -> Result<(impl Snapshot, u64)> {
        let tree = manifest::read(&self.unused_folder(name)?)?;
        let bytes = tree.files().map(|file| file.disk_bytes).sum();
        Ok((tree, bytes))
    }

    pub(in crate::storage::cold) fn check(&self, name: &str) -> Vec<ColdError> {
        match self
            .unused_folder(name)
            .and_then(|folder| manifest::read(&folder))
        {
            Ok(tree) => tree
                .files()
                .filter_map(|file| file.verify().err())
                .collect(),
            Err(error) => vec![error],
        }
    }

    /// Makes the tree sound. If anything was lost, what `mark` writes is part of the same change.
    pub(in crate::storage::cold) fn salvage(
        &self,
        name: &str,
        mark: impl FnOnce(&dyn Snapshot, &mut dyn Ingestion) -> Result<()>,
    ) -> Result<Repair> {
        let (layers, repair) = salvage::salvage(&self.unused_folder(name)?)?;
        let tree = LsmTree::new(layers);
        let mut ingestion = tree.ingest();
        if !repair.losses.is_empty() {
            mark(&*tree.snapshot(), &mut *ingestion)?;
        }
        ingestion.commit()?;
        Ok(repair)
    }
}

impl Trees for LsmTrees {
    /// It also deletes what a crash left of trees that were being made or removed.
    fn list(&self) -> Result<Vec<String>> {
        for name in self.folder_names()? {
            let (folder, is_in_use) = self.folder(&name);
            if !is_in_use && folder.path.is_dir() && !folder.holds_tree()? {
                folder.delete()?;
            }
        }
        self.names()
    }

    fn open(&self, name: &str) -> Result<Arc<dyn Tree>> {
        Ok(Arc::new(LsmTree::open(&self.unused_folder(name)?)?))
    }

    fn create(&self, name: &str) -> Result<Arc<dyn Tree>> {
        let folder = self.unused_folder(name)?;
        if folder.holds_tree()? {
            return Err(ColdError::io(
                &folder.path,
                io::ErrorKind::AlreadyExists.into(),
            ));
        }
        if folder.path.is_dir() {
            folder.delete()?;
        }
        fs::create_dir(&folder.path).in_file(&folder.path)?;
        let tree = LsmTree::new(Layers::empty(folder.clone()));
        if let Err(error) = tree.publish(|_| {}).and_then(|()| folder::sync(&self.path)) {
            *folder.is_removed.lock() = true;
            return Err(error);
        }
        Ok(Arc::new(tree))
    }

    fn remove(&self, name: &str) -> Result<()> {
        let (folder, _) = self.folder(name);
        let mut is_removed = folder.is_removed.lock();
        if !folder.path.is_dir() {
            return Ok(());
        }
        // Renaming needs no room on the disk.
        let mark = folder.path.join(REMOVED);
        fs::rename(folder.path.join(MANIFEST), &mark)
            .or_else(|_| fs::write(&mark, []))
            .in_file(&mark)?;
        folder::sync(&folder.path)?;
        *is_removed = true;
        Ok(())
    }

    fn cache_bytes(&self) -> u64 {
        self.cache_bytes
    }

    fn room_needed(&self) -> u64 {
        SPARE_TABLES * self.table_bytes
    }
}
