//! The manifest: which segments make up the log, so that a missing or shortened one is noticed.
//!
//! It is overwritten in place, which works on a full disk. Its two copies are written and synced
//! in turn, so one is always intact.

use std::io;

use super::disk::File;
use super::format1;
use super::segment::{BadHeader, FORMAT_VERSION, SEGMENT_HEADER_LEN, SegmentId, frame, read_frame};
use crate::model::Stamp;

pub const NAME: &str = "manifest";
const MAGIC: &[u8; 8] = b"tallyman";
/// In different disk blocks.
const COPIES: [u64; 2] = [0, 4096];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Manifest {
    pub marker: u64,
    pub first: u64,
    /// One less than `first` in a folder that has no segment yet.
    pub last: u64,
    /// At least this much of the last segment is synced: all of it, after a clean stop.
    pub synced: u64,
    /// No stamp in a segment that has been deleted is above this.
    pub last_stamp: Stamp,
}

impl Manifest {
    pub fn fresh() -> Manifest {
        Manifest {
            marker: fastrand::u64(1..),
            first: 1,
            last: 0,
            synced: SEGMENT_HEADER_LEN,
            last_stamp: Stamp::default(),
        }
    }

    pub fn segment(&self, number: u64) -> SegmentId {
        let marker = self.marker;
        SegmentId { marker, number }
    }

    pub fn read(file: &dyn File) -> io::Result<Result<Manifest, BadHeader>> {
        let fields = match read_frame(file, COPIES[0], MAGIC)? {
            Err(BadHeader::Damaged) => read_frame(file, COPIES[1], MAGIC)?,
            first_copy => first_copy,
        };
        Ok(
            fields.map(|(version, [marker, first, last, synced, stamp])| Manifest {
                marker,
                first,
                last,
                synced,
                last_stamp: match version {
                    1 => format1::last_stamp(stamp),
                    _ => Stamp(stamp),
                },
            }),
        )
    }

    pub fn write(&self, file: &dyn File) -> io::Result<()> {
        let fields = [
            self.marker,
            self.first,
            self.last,
            self.synced,
            self.last_stamp.0,
        ];
        let mut copies = COPIES;
        // The copy that readers trust is overwritten last.
        if read_frame::<5>(file, COPIES[0], MAGIC)?.is_ok() {
            copies.reverse();
        }
        copies.into_iter().try_for_each(|offset| {
            file.write(offset, &frame(MAGIC, FORMAT_VERSION, &fields))?;
            file.sync()
        })
    }
}
