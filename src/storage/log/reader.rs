//! Reading a segment batch by batch, checking everything on the way.

use std::io;
use std::path::PathBuf;

use memchr::memmem;

use super::disk::{BLOCK, end_of_data};
use super::record::{self, Record, Records};
use super::segment::{self, BATCH_HEADER_LEN, BatchHeader, SEGMENT_HEADER_LEN, SegmentId};
use super::{Disk, File, OpenError};

pub struct Reader {
    pub(super) file: Box<dyn File>,
    path: PathBuf,
    id: SegmentId,
    pub(super) size: u64,
    /// Where the next batch should start.
    pub(super) offset: u64,
    /// The last batch that was read.
    pub(super) last: Option<BatchHeader>,
    /// Where the check of the next batch failed.
    pub(super) fault: u64,
    buffer: Vec<u8>,
    buffer_offset: u64,
}

impl Reader {
    /// Does not check the segment's header.
    pub(super) fn open(disk: &dyn Disk, id: SegmentId) -> io::Result<Reader> {
        let name = segment::name(id.number);
        let file = disk.open(&name)?;
        Ok(Reader {
            size: file.size()?,
            file,
            path: disk.path(&name),
            id,
            offset: SEGMENT_HEADER_LEN,
            last: None,
            fault: 0,
            buffer: Vec::new(),
            buffer_offset: 0,
        })
    }

    pub(super) fn check_header(&self) -> Result<(), OpenError> {
        match SegmentId::read(&*self.file)? {
            Ok(id) if id == self.id => Ok(()),
            Ok(_) => Err(self.damage(0, "it belongs to another folder or has been renamed")),
            Err(segment::BadHeader::Damaged) => Err(self.damage(0, "its header is unreadable")),
            Err(segment::BadHeader::Newer) => Err(self.newer_format(segment::VERSION_OFFSET)),
        }
    }

    /// `None` at the end, and at a batch that is not intact.
    pub fn next_batch(&mut self) -> Result<Option<Records<'_>>, OpenError> {
        self.fault = self.offset;
        let Some(header) = self.header_at(self.offset)? else {
            return Ok(None);
        };
        let (start, len) = (
            self.offset + BATCH_HEADER_LEN as u64,
            header.records_len as usize,
        );
        let marker = self.id.marker;
        let records = self.bytes(start, len)?;
        let mut checked = 0;
        while checked < len {
            let (rest, offset) = (&records[checked..], start + checked as u64);
            let Some(size) = record::intact_size(rest, marker) else {
                self.fault = offset;
                return Ok(None);
            };
            if !Record::decode(rest).is_some_and(|record| record.is_understood()) {
                return Err(self.newer_format(offset));
            }
            checked += size;
        }
        (self.offset, self.last) = (start + len as u64, Some(header));
        Ok(Some(Records(self.bytes(start, len)?)))
    }

    /// After the last batch: fails unless that closed the segment and nothing follows it.
    pub fn check_closed(&self) -> Result<(), OpenError> {
        if self.last.is_some_and(|last| last.closes) && self.end_of_data()? == self.offset {
            return Ok(());
        }
        Err(self.damage_at_fault())
    }

    pub(super) fn end_of_data(&self) -> io::Result<u64> {
        end_of_data(&*self.file, self.offset..self.size.max(self.offset))
    }

    /// The first intact batch header at or after `from`.
    pub(super) fn find_header(&mut self, mut from: u64) -> io::Result<Option<(u64, BatchHeader)>> {
        let marker = self.id.marker.to_le_bytes();
        loop {
            let ahead = self.buffered(from, BATCH_HEADER_LEN)?;
            match memmem::find(ahead, &marker) {
                None if ahead.len() < BATCH_HEADER_LEN => return Ok(None),
                None => from += (ahead.len() - marker.len()) as u64,
                Some(at) => {
                    from += at as u64;
                    if let Some(header) = self.header_at(from)? {
                        return Ok(Some((from, header)));
                    }
                    from += 1;
                }
            }
        }
    }

    fn header_at(&mut self, offset: u64) -> io::Result<Option<BatchHeader>> {
        let id = self.id;
        let bytes = self.bytes(offset, BATCH_HEADER_LEN)?;
        Ok(BatchHeader::decode(bytes, id, offset))
    }

    /// `len` bytes from `offset`, or as many as there are.
    pub(super) fn bytes(&mut self, offset: u64, len: usize) -> io::Result<&[u8]> {
        let bytes = self.buffered(offset, len)?;
        Ok(&bytes[..len.min(bytes.len())])
    }

    /// At least `len` bytes from `offset`, unless the file ends first.
    fn buffered(&mut self, offset: u64, len: usize) -> io::Result<&[u8]> {
        let left = self.size.saturating_sub(offset);
        let buffer_end = self.buffer_offset + self.buffer.len() as u64;
        if offset < self.buffer_offset || offset + left.min(len as u64) > buffer_end {
            self.buffer
                .resize(left.min(len.max(BLOCK) as u64) as usize, 0);
            self.buffer_offset = offset;
            self.file.read(offset, &mut self.buffer)?;
        }
        Ok(&self.buffer[(offset - self.buffer_offset) as usize..])
    }

    pub(super) fn damage_at_fault(&self) -> OpenError {
        if self.fault >= self.size {
            self.damage(self.size, "the file has been cut short")
        } else {
            self.damage(self.fault, "data that was synced fails its checksum")
        }
    }

    pub(super) fn damage(&self, offset: u64, what: &'static str) -> OpenError {
        let file = self.path.clone();
        OpenError::Damaged { file, offset, what }
    }

    fn newer_format(&self, offset: u64) -> OpenError {
        let file = self.path.clone();
        OpenError::NewerFormat { file, offset }
    }
}
