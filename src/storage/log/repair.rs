//! Saving what can be saved from a damaged folder.
//!
//! Each damaged segment is copied aside and then replaced by one that holds its intact records.
//! Every step can be repeated, so a repair that is interrupted can be run again.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::PathBuf;

use super::disk::{BLOCK, Disk, File, keep_copy};
use super::error::OpenError;
use super::format1;
use super::manifest::{self, Manifest};
use super::reader::Reader;
use super::record::{self, Record};
use super::recovery::read_manifest;
use super::segment::{
    self, BATCH_HEADER_LEN, BatchHeader, FORMAT_VERSION, SEGMENT_HEADER_LEN, SegmentId,
};
use crate::model::{Expiry, KeyspaceChange, Mutation, Stamp};

/// An empty file that a repair makes first. It tells the next start that writes may have been
/// lost, so that it raises the counters that are behind their events.
pub const REPAIR_MARK: &str = "repaired";

pub fn mark_repaired(disk: &dyn Disk) -> io::Result<()> {
    disk.create(REPAIR_MARK)?;
    disk.sync()
}

pub fn is_marked_repaired(disk: &dyn Disk) -> io::Result<bool> {
    Ok(disk.list()?.iter().any(|name| name == REPAIR_MARK))
}

#[derive(Default)]
pub struct Repair {
    pub losses: Vec<Loss>,
    /// Copies of the files that were replaced.
    pub originals: Vec<PathBuf>,
}

pub enum Loss {
    Segment(PathBuf),
    /// With the key that the first record there appears to have.
    Bytes(PathBuf, Range<u64>, Option<Vec<u8>>),
    /// Whatever followed this offset.
    End(PathBuf, u64),
    Manifest,
    /// Called off, because what was lost after it may have carried it out or replaced it.
    DelayedFlush,
}

/// What the records so far amount to.
#[derive(Clone, Default)]
struct History {
    /// The keyspaces with a delayed flush, and whether the repair has called it off.
    delayed_flushes: BTreeMap<u32, bool>,
}

impl History {
    fn note(&mut self, record: Record) {
        match record.mutation {
            Mutation::Keyspace(KeyspaceChange::FlushAt(time)) if time != Expiry::NEVER => {
                self.delayed_flushes.insert(record.keyspace, false);
            }
            Mutation::Keyspace(KeyspaceChange::Flush | KeyspaceChange::FlushAt(_)) => {
                self.delayed_flushes.remove(&record.keyspace);
            }
            _ => {}
        }
    }
}

/// Afterwards the last segment's number is at least `newest_checkpoint`.
pub fn repair(disk: &dyn Disk, newest_checkpoint: u64) -> Result<Repair, OpenError> {
    let mut repair = Repair::default();
    let present = segment::list(disk)?;
    let markers = markers_of(disk, &present)?;
    let found = match read_manifest(disk) {
        // No record would pass its checksum under the marker of another folder's manifest.
        Ok(manifest) => {
            Some(manifest).filter(|m| markers.is_empty() || markers.contains(&m.marker))
        }
        Err(OpenError::Missing { .. } | OpenError::Damaged { .. }) => None,
        Err(error) => return Err(error),
    };
    let mut manifest =
        found.unwrap_or_else(|| guess_manifest(&present, &markers, newest_checkpoint));
    let last = newest_checkpoint.max(present.last().copied().unwrap_or(0));
    if last > manifest.last {
        (manifest.last, manifest.synced) = (last, SEGMENT_HEADER_LEN);
    }
    repair
        .losses
        .extend(found.is_none().then_some(Loss::Manifest));

    mark_repaired(disk)?;
    let mut history = History::default();
    for number in manifest.first..=manifest.last {
        let (id, name) = (manifest.segment(number), segment::name(number));
        let promised = (number == manifest.last).then_some(manifest.synced);
        let reader = present.contains(&number).then(|| Reader::open(disk, id));
        let mut reader = reader.transpose()?;
        let before = history.clone();
        if let Some(reader) = &mut reader
            && is_intact(reader, promised, &mut history)?
        {
            continue;
        }
        let temporary = format!("{name}.repairing");
        let mut copy = Rewrite::start(disk.create(&temporary)?, id, before)?;
        if let Some(mut reader) = reader {
            salvage(
                &mut reader,
                promised,
                &mut copy,
                disk.path(&name),
                &mut repair.losses,
            )?;
            let stem = format!("{name}.damaged");
            (repair.originals).push(keep_copy(disk, &*reader.file, 0..reader.size, &stem)?);
        } else {
            repair.losses.push(Loss::Segment(disk.path(&name)));
            copy.note_gap();
        }
        history = copy.history.clone();
        let size = copy.finish()?;
        disk.rename(&temporary, &name)?;
        disk.sync()?;
        manifest.synced = promised.map_or(manifest.synced, |_| size);
    }

    if history.delayed_flushes.values().any(|&is_off| is_off) {
        repair.losses.push(Loss::DelayedFlush);
    }
    if found != Some(manifest) {
        if let Ok(old) = disk.open(manifest::NAME) {
            let copy = keep_copy(disk, &*old, 0..old.size()?, "manifest.damaged")?;
            repair.originals.push(copy);
        }
        manifest.write(&*disk.create("manifest.repairing")?)?;
        disk.rename("manifest.repairing", manifest::NAME)?;
        disk.sync()?;
    }
    Ok(repair)
}

/// The markers of the segments whose headers are intact.
fn markers_of(disk: &dyn Disk, present: &[u64]) -> Result<Vec<u64>, OpenError> {
    let mut markers = Vec::new();
    for &number in present {
        let id = SegmentId::read(&*disk.open(&segment::name(number))?)?;
        markers.extend(id.ok().map(|id| id.marker));
    }
    Ok(markers)
}

fn guess_manifest(present: &[u64], markers: &[u64], newest_checkpoint: u64) -> Manifest {
    let fresh = Manifest::fresh();
    Manifest {
        marker: markers.first().copied().unwrap_or(fresh.marker),
        first: present
            .first()
            .copied()
            .unwrap_or(fresh.first.max(newest_checkpoint)),
        ..fresh
    }
}

/// `promised` is how much of the last segment must be there, and `None` for any other.
fn is_intact(
    reader: &mut Reader,
    promised: Option<u64>,
    history: &mut History,
) -> Result<bool, OpenError> {
    match reader.check_header() {
        Err(OpenError::Damaged { .. }) => return Ok(false),
        outcome => outcome?,
    }
    while let Some(records) = reader.next_batch()? {
        records.for_each(|record| history.note(record));
    }
    Ok(match promised {
        Some(promised) => reader.offset >= promised && reader.end_of_data()? == reader.offset,
        None => reader.check_closed().is_ok(),
    })
}

/// Copies every record whose checksum holds, stepping over damage a byte at a time.
fn salvage(
    reader: &mut Reader,
    promised: Option<u64>,
    copy: &mut Rewrite,
    path: PathBuf,
    losses: &mut Vec<Loss>,
) -> Result<(), OpenError> {
    reader.offset = SEGMENT_HEADER_LEN;
    let (id, data_end) = (copy.id, reader.end_of_data()? as usize);
    let bytes = reader.bytes(0, reader.size as usize)?;
    let (mut offset, mut damage_start, mut is_closed) = (SEGMENT_HEADER_LEN as usize, None, false);
    let mut report = |range: Range<usize>| {
        let rest = &bytes[range.start..];
        let record = Record::decode(rest).or_else(|| format1::decode(rest));
        let key = record.and_then(|(record, _)| match record.mutation {
            Mutation::Item(change) => Some(change.key().to_vec()),
            Mutation::Keyspace(_) => None,
        });
        losses.push(Loss::Bytes(
            path.clone(),
            range.start as u64..range.end as u64,
            key,
        ));
    };
    while offset < data_end {
        let rest = &bytes[offset..];
        let size = if let Some(header) = BatchHeader::decode(rest, id, offset as u64) {
            is_closed = header.closes;
            BATCH_HEADER_LEN
        } else if let Some((record, size)) = intact_record(rest, id.marker) {
            copy.push(record)?;
            is_closed = false;
            size
        } else {
            if damage_start.is_none() {
                damage_start = Some(offset);
                copy.note_gap();
            }
            offset += 1;
            continue;
        };
        damage_start.take().inspect(|&start| report(start..offset));
        offset += size;
    }
    damage_start.inspect(|&start| report(start..offset));
    if promised.map_or(!is_closed, |promised| (offset as u64) < promised) {
        losses.push(Loss::End(path, offset as u64));
        copy.note_gap();
    }
    Ok(())
}

/// The header that says which format a record is in may be what was damaged, so both are tried.
fn intact_record(bytes: &[u8], marker: u64) -> Option<(Record<'_>, usize)> {
    // Spares most false starts the cost of a checksum over the megabytes that they claim.
    let is_plausible = |(record, size): &(Record, usize)| {
        *size < BLOCK / 16 || record.keyspace < 1 << 20 && record.stamp.0 >> 56 != 0
    };
    let current = Record::decode(bytes).filter(is_plausible);
    (current.filter(|_| record::intact_size(bytes, marker).is_some())).or_else(|| {
        let old = format1::decode(bytes).filter(is_plausible);
        old.filter(|_| format1::intact_size(bytes, marker).is_some())
    })
}

/// A segment being written afresh.
struct Rewrite {
    file: Box<dyn File>,
    id: SegmentId,
    offset: u64,
    records: Vec<u8>,
    history: History,
}

impl Rewrite {
    fn start(file: Box<dyn File>, id: SegmentId, history: History) -> Result<Rewrite, OpenError> {
        file.write(0, &id.header())?;
        Ok(Rewrite {
            file,
            id,
            offset: SEGMENT_HEADER_LEN,
            records: Vec::new(),
            history,
        })
    }

    fn push(&mut self, record: Record) -> Result<(), OpenError> {
        self.history.note(record);
        record.encode().write(&mut self.records);
        if self.records.len() >= BLOCK {
            self.write_batch(false)?;
        }
        Ok(())
    }

    /// Records are lost here. If one ended a delayed flush, that flush would run at the next start
    /// and take everything written since, so it is called off.
    fn note_gap(&mut self) {
        for (&keyspace, is_off) in &mut self.history.delayed_flushes {
            if !std::mem::replace(is_off, true) {
                let call_off = Mutation::Keyspace(KeyspaceChange::FlushAt(Expiry::NEVER));
                let record = Record::new(keyspace, Stamp::default(), call_off);
                record.encode().write(&mut self.records);
            }
        }
    }

    fn write_batch(&mut self, closes: bool) -> Result<(), OpenError> {
        record::add_checksums(&mut self.records, self.id.marker);
        let header = BatchHeader {
            synced: self.offset,
            records_len: self.records.len() as u32,
            closes,
            format: FORMAT_VERSION,
        };
        for part in [&header.encode(self.id, self.offset)[..], &self.records] {
            self.file.write(self.offset, part)?;
            self.offset += part.len() as u64;
        }
        self.records.clear();
        Ok(())
    }

    /// Returns the segment's size.
    fn finish(mut self) -> Result<u64, OpenError> {
        self.write_batch(true)?;
        self.file.sync()?;
        Ok(self.offset)
    }
}
