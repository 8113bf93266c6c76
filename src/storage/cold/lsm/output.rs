//! Writes sorted entries to new tables. Their files are deleted unless a manifest takes them.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use lsm_tree::table::Writer;
use lsm_tree::{CompressionType, InternalValue, ValueType};

use super::folder::{Folder, TableName};
use super::layers::Part;
use super::table::{Entry, TableFile};
use crate::storage::cold::error::{InFile, Result};
use crate::storage::cold::tree::Bytes;

pub const COMPRESSION: CompressionType = CompressionType::Lz4;
const BLOCK_BYTES: u32 = 8192;
/// An entry this large starts a block, so that reading its neighbours does not read it.
const LARGE_ENTRY_BYTES: u64 = 4 * BLOCK_BYTES as u64;

pub struct Output {
    folder: Arc<Folder>,
    recency: u64,
    /// The last entry, which is held back until the size of the next is known.
    held: Option<Entry>,
    open: Option<Box<OpenTable>>,
    parts: Vec<Part>,
}

struct OpenTable {
    writer: Writer,
    file: TableFile,
    start: Bytes,
}

impl Output {
    pub fn new(folder: &Arc<Folder>, recency: u64) -> Output {
        Output {
            folder: folder.clone(),
            recency,
            held: None,
            open: None,
            parts: Vec::new(),
        }
    }

    pub fn push(&mut self, entry: Entry) -> Result<()> {
        if let Some(held) = self.held.take() {
            assert!(held.key < entry.key, "a table's keys ascend");
            self.write(held, entry.bytes() >= LARGE_ENTRY_BYTES)?;
        }
        self.held = Some(entry);
        Ok(())
    }

    /// Ends the current table, and gives those that follow another recency.
    pub fn cut(&mut self, recency: u64) -> Result<()> {
        if let Some(held) = self.held.take() {
            self.write(held, false)?;
        }
        self.recency = recency;
        self.open.take().map_or(Ok(()), |table| self.close(*table))
    }

    /// The tables and their names are synced.
    pub fn finish(mut self) -> Result<Vec<Part>> {
        self.cut(self.recency)?;
        Ok(self.parts)
    }

    fn write(&mut self, entry: Entry, ends_block: bool) -> Result<()> {
        let mut table = match self.open.take() {
            Some(table) => table,
            None => self.start_table(entry.key.clone())?,
        };
        table.file.entry_bytes += entry.bytes();
        table.file.largest_entry = table.file.largest_entry.max(entry.bytes());
        table.file.last_key = entry.key.clone();
        let (value, kind) = match entry.value {
            Some(value) => (value, ValueType::Value),
            None => (Bytes::empty(), ValueType::Tombstone),
        };
        // The order of the layers says which entry is newer, so all have sequence number zero.
        let stored = InternalValue::from_components(entry.key, value, 0, kind);
        if ends_block {
            table.writer = table.writer.use_data_block_size(0);
        }
        table.writer.write(stored).in_file(&table.file.path)?;
        if ends_block {
            table.writer = table.writer.use_data_block_size(BLOCK_BYTES);
        }
        if table.file.entry_bytes >= self.folder.table_bytes {
            return self.close(*table);
        }
        self.open = Some(table);
        Ok(())
    }

    fn start_table(&self, start: Bytes) -> Result<Box<OpenTable>> {
        let (recency, id) = (self.recency, self.folder.next_table.fetch_add(1, Relaxed));
        let file = TableFile::new(&self.folder, TableName { recency, id }, false);
        let writer = Writer::new(file.path.clone(), id, 0)
            .in_file(&file.path)?
            .use_data_block_size(BLOCK_BYTES)
            .use_data_block_compression(COMPRESSION)
            .use_partitioned_index()
            .use_partitioned_filter();
        Ok(Box::new(OpenTable {
            writer,
            file,
            start,
        }))
    }

    fn close(&mut self, table: OpenTable) -> Result<()> {
        let OpenTable {
            writer,
            mut file,
            start,
        } = table;
        let (_, checksum) = writer
            .finish()
            .in_file(&file.path)?
            .expect("it has an entry");
        file.checksum = checksum.into_u128();
        file.disk_bytes = fs::metadata(&file.path).in_file(&file.path)?.len();
        self.folder
            .bytes_written
            .fetch_add(file.disk_bytes, Relaxed);
        let file = Arc::new(file);
        self.parts.push(Part { file, start });
        Ok(())
    }
}
