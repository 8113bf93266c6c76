//! Opening a log: first read it all without changing anything, then make it ready for writes.
//!
//! | Found | Done |
//! | --- | --- |
//! | A fault in the last segment that no batch or manifest says was synced | A torn tail: set aside and cleared |
//! | Any other fault, a missing segment or manifest, a newer format | The start stops |
//! | A segment before the first, or an empty one after the last | Left over from a crash: deleted |

use std::io;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::backlog::{Backlog, Burden};
use super::disk::{Disk, File, for_each_block, is_out_of_space, keep_copy};
use super::error::OpenError;
use super::files::Files;
use super::manifest::{self, Manifest};
use super::queue::Queue;
use super::reader::Reader;
use super::record::Records;
use super::segment::{self, BadHeader, SEGMENT_HEADER_LEN, VERSION_OFFSET};
use super::space::Space;
use super::state::{Fsync, Log};
use crate::model::Stamp;

/// What reading a whole log found.
pub struct Survey {
    manifest: Manifest,
    is_new: bool,
    /// How much of each segment is intact.
    sizes: Vec<u64>,
    /// How much of the last is known to have been synced.
    synced: u64,
    torn_tail: Range<u64>,
}

impl Survey {
    /// No stamp in a segment that has been deleted is above this.
    pub fn last_stamp(&self) -> Stamp {
        self.manifest.last_stamp
    }

    /// Whether the folder has never held a log.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    pub fn first_segment(&self) -> u64 {
        self.manifest.first
    }

    pub fn last_segment(&self) -> u64 {
        self.manifest.last
    }

    /// Fails if the cold files know of a segment that the log does not.
    pub fn reaching(self, disk: &dyn Disk, segment: Option<u64>) -> Result<Survey, OpenError> {
        match segment.filter(|&number| number > self.manifest.last) {
            Some(number) => Err(OpenError::Missing {
                file: disk.path(&segment::name(number)),
            }),
            None => Ok(self),
        }
    }

    pub fn segment_sizes(&self) -> &[u64] {
        &self.sizes
    }

    /// The name of the last segment and the bytes in it that a crash left unfinished, if any.
    pub fn torn_tail(&self) -> Option<(String, Range<u64>)> {
        let name = segment::name(self.manifest.last);
        (!self.torn_tail.is_empty()).then(|| (name, self.torn_tail.clone()))
    }
}

/// Where a batch is.
#[derive(Clone, Copy)]
pub struct Place {
    pub segment: u64,
    /// The share of the segments that come before.
    pub done: f64,
}

/// Makes sure that no earlier release opens the folder again. It must hold a log.
pub fn commit_to_format(disk: &dyn Disk) -> Result<(), OpenError> {
    Ok(read_manifest(disk)?.write(&*disk.open(manifest::NAME)?)?)
}

/// Checks the whole log, and passes each batch to `visit`.
pub fn survey(
    disk: &dyn Disk,
    mut visit: impl FnMut(Records, Place) -> Result<(), OpenError>,
) -> Result<Survey, OpenError> {
    let present = segment::list(disk)?;
    let manifest = read_manifest(disk);
    let is_lost = matches!(
        manifest,
        Err(OpenError::Missing { .. } | OpenError::Damaged { .. })
    );
    let is_new = is_lost && present.is_empty();
    let manifest = if is_new { Manifest::fresh() } else { manifest? };
    let numbers = manifest.first..=manifest.last;
    if let Some(number) = numbers.clone().find(|n| present.binary_search(n).is_err()) {
        let file = disk.path(&segment::name(number));
        return Err(OpenError::Missing { file });
    }
    for &number in present.iter().filter(|&&number| number > manifest.last) {
        let reader = Reader::open(disk, manifest.segment(number))?;
        if reader.end_of_data()? > SEGMENT_HEADER_LEN {
            return Err(reader.damage(0, "it is newer than the manifest"));
        }
    }

    let mut survey = Survey {
        manifest,
        is_new,
        sizes: Vec::new(),
        synced: manifest.synced,
        torn_tail: 0..0,
    };
    for number in numbers {
        let done = (number - manifest.first) as f64 / (manifest.last + 1 - manifest.first) as f64;
        let mut reader = Reader::open(disk, manifest.segment(number))?;
        reader.check_header()?;
        while let Some(records) = reader.next_batch()? {
            visit(
                records,
                Place {
                    segment: number,
                    done,
                },
            )?;
        }
        survey.sizes.push(reader.offset);
        if number < manifest.last {
            reader.check_closed()?;
            continue;
        }
        survey.synced = survey.synced.max(reader.last.map_or(0, |last| last.synced));
        let mut from = reader.offset;
        while let Some((offset, header)) = reader.find_header(from)? {
            survey.synced = survey.synced.max(header.synced);
            from = offset + 1;
        }
        if survey.synced > reader.offset {
            return Err(reader.damage_at_fault());
        }
        survey.torn_tail = reader.offset..reader.end_of_data()?;
    }
    Ok(survey)
}

pub(super) fn read_manifest(disk: &dyn Disk) -> Result<Manifest, OpenError> {
    let file = disk.path(manifest::NAME);
    let manifest = match disk.open(manifest::NAME) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Err(OpenError::Missing { file });
        }
        opened => Manifest::read(&*opened?)?,
    };
    manifest.map_err(|problem| match problem {
        BadHeader::Damaged => OpenError::Damaged {
            file,
            offset: 0,
            what: "both of its copies are unreadable",
        },
        BadHeader::Newer => OpenError::NewerFormat {
            file,
            offset: VERSION_OFFSET,
        },
    })
}

impl Log {
    /// Syncs what `survey` found, so that nothing served from it can be lost later.
    pub fn open(
        disk: Arc<dyn Disk>,
        mut survey: Survey,
        fsync: Fsync,
        last_stamp: Stamp,
        (limit, replayed): (Burden, Burden),
        merge_room: u64,
    ) -> io::Result<Log> {
        let mut manifest = survey.manifest;
        let manifest_file = if survey.is_new {
            let file = disk.create(manifest::NAME)?;
            manifest.write(&*file)?;
            file
        } else {
            disk.open(manifest::NAME)?
        };
        // A process that was killed may have left any of these in the system's cache alone.
        manifest_file.sync()?;
        disk.sync()?;
        let head = if let Some(size) = survey.sizes.pop() {
            manifest.synced = size;
            trim_head(&*disk, &survey, size)?
        } else {
            manifest.last = manifest.first;
            manifest.segment(manifest.last).create(&*disk)?
        };
        manifest.last_stamp = last_stamp;
        manifest.write(&*manifest_file)?;
        for number in segment::list(&*disk)? {
            if !(manifest.first..=manifest.last).contains(&number) {
                disk.remove(&segment::name(number))?;
            }
        }

        let mut queue = Queue::default();
        queue.space = Space::on_disk_of(disk.capacity()?);
        queue.batch.last_stamp = last_stamp;
        queue.backlog = Backlog::new(limit, replayed);
        let log = Log {
            next_round: Default::default(),
            fsync,
            queue: Mutex::new(queue).into(),
            lanes: Default::default(),
            files: Mutex::new(Files::new(
                disk,
                (manifest, manifest_file),
                survey.sizes,
                head,
            ))
            .into(),
            syncing: Mutex::default(),
            sections: Default::default(),
            written: 0.into(),
            synced: 0.into(),
            has_failed: false.into(),
            progress: Default::default(),
            sync_latency: Default::default(),
            wake_writer: Default::default(),
            wake_syncer: Default::default(),
            wake_checkpointer: Default::default(),
        };
        log.count_segments(&log.files.lock());
        log.files.lock().merge_room = merge_room;
        log.files.lock().look_for_space()?;
        log.write()?;
        Ok(log)
    }
}

/// Cuts the last segment to its intact `size`, and syncs it.
fn trim_head(disk: &dyn Disk, survey: &Survey, size: u64) -> io::Result<Box<dyn File>> {
    let name = segment::name(survey.manifest.last);
    let head = disk.open(&name)?;
    if let Some((_, tail)) = survey.torn_tail() {
        // Frees the space that was set aside, which on a full disk makes room for the copy.
        head.truncate(tail.end)?;
        let kept = match keep_copy(disk, &*head, tail.clone(), &format!("{name}.torn")) {
            Ok(path) => format!("set aside in {}", path.display()),
            Err(error) if is_out_of_space(&error) => "dropped for lack of space".to_owned(),
            Err(error) => return Err(error),
        };
        let (len, start) = (tail.end - tail.start, tail.start);
        tracing::warn!("{name} had a torn tail of {len} bytes at offset {start}; it was {kept}");
    }
    head.truncate(size)?;
    // After a failed sync the system's cache can hold pages that it will never write by itself.
    for_each_block(&*head, survey.synced..size, |offset, block| {
        head.write(offset, block)
    })?;
    head.sync()?;
    Ok(head)
}
