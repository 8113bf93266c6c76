//! A segment: a header, then batches of records.

use std::io;

use bytes::{Buf, BufMut};

use super::disk::{Disk, File};

/// The version of the files that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 2;

pub const SEGMENT_HEADER_LEN: u64 = 32;
pub const BATCH_HEADER_LEN: usize = 28;
const MAGIC: &[u8; 8] = b"tallyseg";
/// Where both kinds of file have their format's version, after their magic.
pub const VERSION_OFFSET: u64 = 8;

/// Which segment of which log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentId {
    /// Random for each folder. It starts every batch, so batches can be found after damage.
    pub marker: u64,
    pub number: u64,
}

pub fn name(number: u64) -> String {
    format!("segment-{number:010}.log")
}

/// The numbers of the segments in the folder, in order.
pub fn list(disk: &dyn Disk) -> io::Result<Vec<u64>> {
    let number_in = |file: &String| {
        let digits = file.strip_prefix("segment-")?.strip_suffix(".log")?;
        digits.parse().ok().filter(|&number| name(number) == *file)
    };
    let mut numbers: Vec<_> = disk.list()?.iter().filter_map(number_in).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

/// What is wrong with a file's header.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BadHeader {
    Damaged,
    Newer,
}

/// Puts the magic and version before `fields`, and a checksum after.
pub fn frame(magic: &[u8; 8], version: u32, fields: &[u64]) -> Vec<u8> {
    let mut bytes = magic.to_vec();
    bytes.put_u32_le(version);
    fields.iter().for_each(|&field| bytes.put_u64_le(field));
    bytes.put_u32_le(crc32fast::hash(&bytes));
    bytes
}

/// Reads the version and fields of what [`frame`] made.
pub fn read_frame<const N: usize>(
    file: &dyn File,
    offset: u64,
    magic: &[u8; 8],
) -> io::Result<Result<(u32, [u64; N]), BadHeader>> {
    let mut bytes = frame(magic, 0, &[0; N]);
    if file.size()? < offset + bytes.len() as u64 {
        return Ok(Err(BadHeader::Damaged));
    }
    file.read(offset, &mut bytes)?;
    let mut rest = &bytes[magic.len()..];
    let version = rest.get_u32_le();
    if bytes.starts_with(magic) && version > FORMAT_VERSION {
        return Ok(Err(BadHeader::Newer));
    }
    let fields = std::array::from_fn(|_| rest.get_u64_le());
    let is_intact = frame(magic, version, &fields) == bytes;
    Ok(is_intact
        .then_some((version, fields))
        .ok_or(BadHeader::Damaged))
}

impl SegmentId {
    pub fn header(self) -> Vec<u8> {
        frame(MAGIC, FORMAT_VERSION, &[self.marker, self.number])
    }

    pub fn read(file: &dyn File) -> io::Result<Result<SegmentId, BadHeader>> {
        let fields = read_frame(file, 0, MAGIC)?;
        Ok(fields.map(|(_, [marker, number])| SegmentId { marker, number }))
    }

    /// Makes the segment's file, empty, so that it is there after a power cut.
    pub fn create(self, disk: &dyn Disk) -> io::Result<Box<dyn File>> {
        let file = disk.create(&name(self.number))?;
        file.write(0, &self.header())?;
        file.sync()?;
        disk.sync()?;
        Ok(file)
    }
}

/// The start of a batch, which is one write's worth of records and is recovered whole or not at
/// all.
#[derive(Clone, Copy, Debug)]
pub struct BatchHeader {
    /// How much of this segment was already synced when the batch was written.
    pub synced: u64,
    pub records_len: u32,
    /// The log goes on in the next segment.
    pub closes: bool,
    /// The format of its records. A segment that was open during a migration has both.
    pub format: u32,
}

impl BatchHeader {
    /// The checksum covers the batch's place, so one that turns up elsewhere is not believed.
    pub fn encode(self, segment: SegmentId, offset: u64) -> [u8; BATCH_HEADER_LEN] {
        let mut bytes = [0; BATCH_HEADER_LEN];
        let (fields, checksum) = bytes.split_at_mut(BATCH_HEADER_LEN - 4);
        let mut rest = &mut *fields;
        rest.put_u64_le(segment.marker);
        rest.put_u64_le(self.synced);
        rest.put_u32_le(self.records_len);
        rest.put_u16_le(self.closes.into());
        rest.put_u16_le((self.format - 1) as u16);
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(fields);
        hasher.update(&segment.number.to_le_bytes());
        hasher.update(&offset.to_le_bytes());
        checksum.copy_from_slice(&hasher.finalize().to_le_bytes());
        bytes
    }

    pub fn decode(bytes: &[u8], segment: SegmentId, offset: u64) -> Option<BatchHeader> {
        let bytes = bytes.get(..BATCH_HEADER_LEN)?;
        let mut fields = &bytes[size_of_val(&segment.marker)..];
        let header = BatchHeader {
            synced: fields.get_u64_le(),
            records_len: fields.get_u32_le(),
            closes: fields.get_u16_le() != 0,
            format: u32::from(fields.get_u16_le()) + 1,
        };
        (header.encode(segment, offset) == bytes).then_some(header)
    }
}
