//! The log's open files, and how far the newest segment is written and allocated.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::disk::{Disk, File, is_out_of_space};
use super::manifest::Manifest;
use super::queue::Lsn;
use super::record;
use super::segment::{
    BATCH_HEADER_LEN, BatchHeader, FORMAT_VERSION, SEGMENT_HEADER_LEN, SegmentId,
};

/// A sync is cheaper over blocks that have been written before. That is worth writing twice for
/// only when batches are small.
pub const SMALL_BATCH: usize = 16 << 10;
static ZEROS: [u8; 256 << 10] = [0; 256 << 10];

/// Writes more zeros in `spare`, the file's unused end, if a small batch could pass `zeroed`.
pub fn zero_ahead(file: &dyn File, spare: Range<u64>, zeroed: &mut u64) -> io::Result<()> {
    if spare.start + SMALL_BATCH as u64 > *zeroed {
        let start = spare.start.max(*zeroed);
        *zeroed = spare.end.min(start + ZEROS.len() as u64).max(start);
        file.write(start, &ZEROS[..(*zeroed - start) as usize])?;
    }
    Ok(())
}

pub struct Head {
    pub id: SegmentId,
    pub file: Box<dyn File>,
    pub synced: AtomicU64,
}

pub struct Files {
    pub disk: Arc<dyn Disk>,
    pub manifest: Manifest,
    manifest_file: Box<dyn File>,
    /// The sizes of the segments before the head, oldest first.
    pub closed: VecDeque<u64>,
    pub head: Arc<Head>,
    /// Offsets in the head.
    pub written: u64,
    zeroed: u64,
    pub allocated: u64,
    /// Where the head's last record ends, until a later batch says that it is synced.
    pub unmarked: Option<u64>,
    /// A batch taken from the queue and not yet written, and its last record.
    pub batch: Vec<u8>,
    pub batch_lsn: Lsn,
    /// The disk's free space at the last look, and how much of it merges of cold files need.
    pub free: u64,
    pub merge_room: u64,
    pub is_nearly_full: bool,
    /// An allocation that failed for want of space is not tried again until the next tick.
    pub may_allocate: bool,
    pub was_full: bool,
}

impl Files {
    /// `head` must be synced, and `manifest.synced` long.
    pub fn new(
        disk: Arc<dyn Disk>,
        (manifest, manifest_file): (Manifest, Box<dyn File>),
        closed: Vec<u64>,
        head: Box<dyn File>,
    ) -> Files {
        Files {
            disk,
            manifest,
            manifest_file,
            closed: closed.into(),
            head: Head::new(&manifest, head),
            written: manifest.synced,
            zeroed: 0,
            allocated: manifest.synced,
            unmarked: None,
            batch: Vec::new(),
            batch_lsn: 0,
            may_allocate: true,
            free: 0,
            merge_room: 0,
            is_nearly_full: false,
            was_full: false,
        }
    }

    /// Fills in the header of `batch` and writes it at the end of the head.
    pub fn write_batch(&mut self, batch: &mut [u8], closes: bool) -> io::Result<()> {
        let (header_bytes, records) = batch.split_at_mut(BATCH_HEADER_LEN);
        record::add_checksums(records, self.head.id.marker);
        let header = BatchHeader {
            synced: self.head.synced.load(Relaxed),
            records_len: records.len() as u32,
            closes,
            format: FORMAT_VERSION,
        };
        header_bytes.copy_from_slice(&header.encode(self.head.id, self.written));
        self.head.file.write(self.written, batch)?;
        self.written += batch.len() as u64;
        self.allocated = self.allocated.max(self.written);
        self.unmarked = match header.records_len {
            0 => self.unmarked.filter(|&end| end > header.synced),
            _ => Some(self.written),
        };
        Ok(())
    }

    pub fn zero_ahead(&mut self) -> io::Result<()> {
        zero_ahead(
            &*self.head.file,
            self.written..self.allocated,
            &mut self.zeroed,
        )
    }

    pub fn look_for_space(&mut self) -> io::Result<()> {
        (self.free, self.may_allocate) = (self.disk.free_space()?, true);
        Ok(())
    }

    pub fn truncate_head(&mut self, size: u64) -> io::Result<()> {
        self.head.file.truncate(size)?;
        (self.allocated, self.zeroed) = (size, self.zeroed.min(size));
        Ok(())
    }

    /// Extends the head to `size`, or as near as the disk allows. Returns whether it got there.
    pub fn allocate(&mut self, size: u64, smallest_step: u64) -> io::Result<bool> {
        let mut step = u64::MAX;
        while self.allocated < size && step >= smallest_step.max(1) {
            let end = size.min(self.allocated.saturating_add(step));
            match self.head.file.allocate(self.allocated..end) {
                Ok(()) => self.allocated = end,
                Err(error) if is_out_of_space(&error) => {
                    step = (end - self.allocated) / 2;
                    self.truncate_head(self.allocated)?;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(self.allocated >= size)
    }

    /// Makes `file`, the next segment, the head. The old one must be closed and synced.
    pub fn advance(&mut self, file: Box<dyn File>) -> io::Result<()> {
        self.update_manifest(|m| (m.last, m.synced) = (m.last + 1, SEGMENT_HEADER_LEN))?;
        self.closed.push_back(self.written);
        self.head = Head::new(&self.manifest, file);
        (self.written, self.allocated) = (SEGMENT_HEADER_LEN, SEGMENT_HEADER_LEN);
        (self.zeroed, self.unmarked) = (0, None);
        Ok(())
    }

    pub fn update_manifest(&mut self, change: impl FnOnce(&mut Manifest)) -> io::Result<()> {
        change(&mut self.manifest);
        self.manifest.write(&*self.manifest_file)
    }
}

impl Head {
    pub fn new(manifest: &Manifest, file: Box<dyn File>) -> Arc<Head> {
        Arc::new(Head {
            id: manifest.segment(manifest.last),
            file,
            synced: AtomicU64::new(manifest.synced),
        })
    }
}
