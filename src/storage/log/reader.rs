//! Reading a segment batch by batch, checking everything on the way.

use std::io;
use std::path::PathBuf;

use memchr::memmem;

use super::disk::{BLOCK, Disk, File, end_of_data};
use super::error::OpenError;
use super::format1;
use super::record::{self, Record, Records};
use super::segment::{
    self, BATCH_HEADER_LEN, BatchHeader, FORMAT_VERSION, SEGMENT_HEADER_LEN, SegmentId,
};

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
    /// The last batch, if it was in format 1.
    translated: Vec<u8>,
}

impl Reader {
    /// Does not check the segment's header.
    pub(super) fn open(disk: &dyn Disk, id: SegmentId) -> io::Result<Reader> {
        Reader::open_named(disk, &segment::name(id.number), id)
    }

    pub(in crate::storage) fn open_named(
        disk: &dyn Disk,
        name: &str,
        id: SegmentId,
    ) -> io::Result<Reader> {
        let file = disk.open(name)?;
        Ok(Reader {
            size: file.size()?,
            file,
            path: disk.path(name),
            id,
            offset: SEGMENT_HEADER_LEN,
            last: None,
            fault: 0,
            buffer: Vec::new(),
            buffer_offset: 0,
            translated: Vec::new(),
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
        if header.format > FORMAT_VERSION {
            return Err(self.newer_format(self.offset));
        }
        let (marker, is_old) = (self.id.marker, header.format == 1);
        let mut translated = Vec::new();
        let records = self.bytes(start, len)?;
        let mut checked = 0;
        while checked < len {
            let (rest, offset) = (&records[checked..], start + checked as u64);
            let (intact_size, decoded) = match is_old {
                true => (format1::intact_size(rest, marker), format1::decode(rest)),
                false => (record::intact_size(rest, marker), Record::decode(rest)),
            };
            let Some(size) = intact_size else {
                self.fault = offset;
                return Ok(None);
            };
            match decoded {
                None => return Err(self.newer_format(offset)),
                Some((record, _)) if is_old => record.encode().write(&mut translated),
                Some(_) => {}
            }
            checked += size;
        }
        (self.offset, self.last) = (start + len as u64, Some(header));
        self.translated = translated;
        Ok(Some(Records(match is_old {
            true => &self.translated,
            false => self.bytes(start, len)?,
        })))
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
    pub(in crate::storage) fn find_header(
        &mut self,
        mut from: u64,
    ) -> io::Result<Option<(u64, BatchHeader)>> {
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

    pub(in crate::storage) fn header_at(&mut self, offset: u64) -> io::Result<Option<BatchHeader>> {
        let id = self.id;
        let bytes = self.bytes(offset, BATCH_HEADER_LEN)?;
        Ok(BatchHeader::decode(bytes, id, offset))
    }

    /// `len` bytes from `offset`, or as many as there are.
    pub(in crate::storage) fn bytes(&mut self, offset: u64, len: usize) -> io::Result<&[u8]> {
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
