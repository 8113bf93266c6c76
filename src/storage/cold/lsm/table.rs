//! One immutable, sorted file. Every error from `lsm-tree` is given the file's name here.

use std::fs::{self, File};
use std::io;
use std::ops::Bound;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use lsm_tree::checksum::ChecksummedWriter;
use lsm_tree::{Cache, Checksum, InternalValue, SeqNo, Table};

use super::folder::{Folder, TableName};
use crate::storage::cold::error::{ColdError, InFile, Result};
use crate::storage::cold::tree::{Bytes, Walk};

/// A table has at most eight sections.
const MAX_SECTIONS: u32 = 16;

/// A key with its value, or with `None` where it was deleted.
#[derive(Clone)]
pub struct Entry {
    pub key: Bytes,
    pub value: Option<Bytes>,
}

impl Entry {
    /// About what an entry takes in a table before compression. Merges are planned in these bytes.
    pub fn bytes_for(key: &[u8], value_len: usize) -> u64 {
        (key.len() + value_len + 4) as u64
    }

    pub fn bytes(&self) -> u64 {
        Entry::bytes_for(
            &self.key,
            self.value.as_ref().map_or(0, |value| value.len()),
        )
    }
}

impl From<InternalValue> for Entry {
    fn from(stored: InternalValue) -> Entry {
        Entry {
            value: (!stored.is_tombstone()).then_some(stored.value),
            key: stored.key.user_key,
        }
    }
}

pub type TableEntries = Box<dyn Iterator<Item = Result<Entry>> + Send>;

impl<T> InFile<T> for lsm_tree::Result<T> {
    fn in_file(self, file: &Path) -> Result<T> {
        self.map_err(|error| match error {
            lsm_tree::Error::Io(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
                ColdError::io(file, error)
            }
            _ => ColdError::damaged(file, "a block fails its checks"),
        })
    }
}

pub struct TableFile {
    pub folder: Arc<Folder>,
    pub name: TableName,
    pub path: PathBuf,
    pub checksum: u128,
    pub disk_bytes: u64,
    pub entry_bytes: u64,
    pub largest_entry: u64,
    pub last_key: Bytes,
    /// Whether a manifest may name it. If not, the file is deleted when its last reader is done.
    pub is_kept: AtomicBool,
}

impl TableFile {
    /// A file that is yet to be described.
    pub fn new(folder: &Arc<Folder>, name: TableName, is_kept: bool) -> TableFile {
        TableFile {
            folder: folder.clone(),
            name,
            path: folder.table_path(name),
            checksum: 0,
            disk_bytes: 0,
            entry_bytes: 0,
            largest_entry: 0,
            last_key: Bytes::empty(),
            is_kept: AtomicBool::new(is_kept),
        }
    }

    /// `hash` is the key's, for the filter.
    pub fn get(&self, key: &[u8], hash: u64) -> Result<Option<Entry>> {
        let found = self.cached()?.get(key, SeqNo::MAX, hash);
        Ok(found.in_file(&self.path)?.map(Entry::from))
    }

    pub fn range(self: Arc<Self>, start: Bytes, end: Bound<Bytes>, walk: Walk) -> TableEntries {
        let table = match walk {
            Walk::Forwards | Walk::Backwards => self.cached(),
            Walk::Once => self.open(&self.folder.caches.no_blocks),
        };
        let entries = match table {
            Ok(table) => table.range((Bound::Included(start), end)),
            Err(error) => return Box::new(std::iter::once(Err(error))),
        };
        let entries = entries.map(move |stored| stored.in_file(&self.path).map(Entry::from));
        match walk {
            Walk::Forwards | Walk::Once => Box::new(entries),
            Walk::Backwards => Box::new(entries.rev()),
        }
    }

    fn cache_key(&self) -> (u64, u64) {
        (self.folder.id, self.name.id)
    }

    fn cached(&self) -> Result<Table> {
        let caches = &self.folder.caches;
        caches
            .tables
            .get_or_insert_with(&self.cache_key(), || self.open(&caches.blocks))
    }

    fn open(&self, blocks: &Arc<Cache>) -> Result<Table> {
        self.check_section_count()?;
        let (checksum, files) = (Checksum::from_raw(self.checksum), &self.folder.caches.files);
        let (sequence_number, pins_filter, pins_index) = (0, false, false);
        let table = Table::recover(
            self.path.clone(),
            checksum,
            sequence_number,
            self.folder.id,
            blocks.clone(),
            Some(files.clone()),
            pins_filter,
            pins_index,
        )
        .in_file(&self.path)?;
        if table.id() != self.name.id || *table.metadata.key_range.max() != self.last_key {
            return Err(ColdError::damaged(&self.path, "it is another table"));
        }
        Ok(table)
    }

    /// `lsm-tree` allocates room for a table's list of sections before it verifies the list, so a
    /// flipped bit high in the count would abort the process.
    fn check_section_count(&self) -> Result<()> {
        let file = File::open(&self.path).in_file(&self.path)?;
        self.check_length(file.metadata())?;
        // The file ends with the list's offset and length. The count follows four bytes of magic.
        let (mut offset, mut count) = ([0; 8], [0; 4]);
        let trailer = self.disk_bytes.saturating_sub(16);
        file.read_exact_at(&mut offset, trailer)
            .in_file(&self.path)?;
        let offset = u64::from_le_bytes(offset);
        if offset < trailer {
            file.read_exact_at(&mut count, offset + 4)
                .in_file(&self.path)?;
        }
        match u32::from_le_bytes(count) {
            1..=MAX_SECTIONS => Ok(()),
            _ => Err(ColdError::damaged(
                &self.path,
                "its list of sections is wrong",
            )),
        }
    }

    pub fn check_length(&self, metadata: io::Result<fs::Metadata>) -> Result<()> {
        if metadata.in_file(&self.path)?.len() != self.disk_bytes {
            return Err(ColdError::damaged(&self.path, "it has the wrong length"));
        }
        Ok(())
    }

    /// Reads every byte.
    pub fn verify(&self) -> Result<()> {
        let mut file = File::open(&self.path).in_file(&self.path)?;
        let mut hasher = ChecksummedWriter::new(io::sink());
        io::copy(&mut file, &mut hasher).in_file(&self.path)?;
        if hasher.checksum().into_u128() != self.checksum {
            return Err(ColdError::damaged(&self.path, "it fails its checksum"));
        }
        Ok(())
    }
}

impl Drop for TableFile {
    fn drop(&mut self) {
        let caches = &self.folder.caches;
        caches.tables.remove(&self.cache_key());
        caches.files.remove_for_table(&self.cache_key().into());
        if !self.is_kept.load(Relaxed) {
            // If this fails, the next start deletes the file.
            fs::remove_file(&self.path).ok();
        }
    }
}
