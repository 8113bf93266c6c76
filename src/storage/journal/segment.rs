//! One file of the journal: a header, then batches as in the engine's log.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::record::{self, Kind};
use super::stream::{Place, StreamId};
use crate::storage::log::segment::{BadHeader, FORMAT_VERSION, SegmentId, frame, read_frame};
use crate::storage::log::{Disk, File};

pub const MANIFEST: &str = "raft-manifest";
pub const HEADER_LEN: u64 = 40;
const MAGIC: &[u8; 8] = b"tallyrft";

pub fn name(number: u64) -> String {
    format!("raft-{number:010}")
}

/// The numbers of the journal's segments in the folder.
pub fn list(disk: &dyn Disk) -> io::Result<Vec<u64>> {
    let number_in = |file: &String| {
        let number = file.strip_prefix("raft-")?.parse().ok();
        number.filter(|&number| name(number) == *file)
    };
    Ok(disk.list()?.iter().filter_map(number_in).collect())
}

/// `previous_len` shows if the segment before this one is ever cut short.
pub fn header(id: SegmentId, previous_len: u64) -> Vec<u8> {
    frame(MAGIC, FORMAT_VERSION, &[id.marker, id.number, previous_len])
}

pub fn damage(path: &Path, offset: u64, what: &str) -> io::Error {
    let message = format!("{} is damaged at offset {offset}: {what}", path.display());
    io::Error::new(ErrorKind::InvalidData, message)
}

pub fn newer_format(path: &Path) -> io::Error {
    let path = path.display();
    let message = format!("{path} has a newer format than this release reads. Upgrade tallyd");
    io::Error::new(ErrorKind::Unsupported, message)
}

pub fn bad_header(path: &Path, problem: BadHeader) -> io::Error {
    match problem {
        BadHeader::Damaged => damage(path, 0, "its header is unreadable"),
        BadHeader::Newer => newer_format(path),
    }
}

pub struct Segment {
    pub id: SegmentId,
    /// The position of its first byte.
    pub base: u64,
    pub file: Box<dyn File>,
    pub path: PathBuf,
}

impl Segment {
    /// Opens the segment that follows `previous`, and checks its header.
    pub fn open(disk: &dyn Disk, id: SegmentId, previous: Option<&Segment>) -> io::Result<Segment> {
        let name = name(id.number);
        let (file, path) = (disk.open(&name)?, disk.path(&name));
        let (_, [marker, number, previous_len]) =
            read_frame(&*file, 0, MAGIC)?.map_err(|problem| bad_header(&path, problem))?;
        if id != (SegmentId { marker, number }) {
            let what = "it belongs to another folder or has been renamed";
            return Err(damage(&path, 0, what));
        }
        Ok(Segment {
            id,
            base: previous.map_or(0, |previous| previous.base + previous_len),
            file,
            path,
        })
    }

    pub fn read_entry(&self, stream: StreamId, index: u64, place: Place) -> io::Result<Bytes> {
        let offset = place.position - self.base;
        let mut bytes = vec![0; record::HEADER_LEN + place.payload_len as usize];
        self.file.read(offset, &mut bytes).map_err(|error| {
            let message = format!("cannot read {}: {error}", self.path.display());
            io::Error::new(error.kind(), message)
        })?;
        let record = record::intact(&bytes, self.id.marker).and_then(record::decode);
        let expected = (Kind::Entry, stream, index, bytes.len());
        match record.is_some_and(|r| (r.kind, r.stream, r.index, r.size()) == expected) {
            true => Ok(Bytes::from(bytes).slice(record::HEADER_LEN..)),
            false => Err(damage(&self.path, offset, "an entry fails its checksum")),
        }
    }
}
