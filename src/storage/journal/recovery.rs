//! Opening a journal: first read it all without changing anything, then make it ready for writes.
//!
//! | Found | Done |
//! | --- | --- |
//! | A fault in the last segment that no batch or manifest says was synced | A torn tail: cut off |
//! | Any other fault, a missing segment or manifest, a newer format | The start stops |
//! | A segment before the first, or an empty one after the last | Left over from a crash: deleted |

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use super::files::{Files, Head};
use super::record::{self, Kind};
use super::segment::{self, HEADER_LEN, MANIFEST, Segment, bad_header, damage, newer_format};
use super::stream::{Place, Stream, StreamId};
use crate::storage::log::Disk;
use crate::storage::log::disk::{end_of_data, for_each_block};
use crate::storage::log::manifest::Manifest;
use crate::storage::log::reader::Reader;
use crate::storage::log::segment::{BATCH_HEADER_LEN, FORMAT_VERSION};

type Streams = BTreeMap<StreamId, Stream>;

pub fn recover(disk: Arc<dyn Disk>, streams: &mut Streams) -> io::Result<Files> {
    let present = segment::list(&*disk)?;
    let mut manifest = match find_manifest(&*disk, &present)? {
        Some(manifest) if manifest.last > 0 => manifest,
        // The first flush did not get as far as a batch, and the next starts over.
        unused => {
            unused.map_or(Ok(()), |it| delete_leftovers(&*disk, &it, &present))?;
            return Files::new(disk, Manifest::fresh(), Vec::new(), Head::default());
        }
    };
    let Replayed {
        segments,
        synced,
        len,
        entries,
    } = replay(&*disk, &manifest, &present, streams)?;

    // A process that was killed may have left any of this in the system's cache alone.
    disk.open(MANIFEST)?.sync()?;
    disk.sync()?;
    delete_leftovers(&*disk, &manifest, &present)?;
    let file = &*segments[segments.len() - 1].file;
    file.truncate(len)?;
    // After a failed sync the system's cache can hold pages that it will never write by itself.
    for_each_block(file, synced..len, |offset, block| file.write(offset, block))?;
    file.sync()?;
    manifest.synced = len;
    let mut files = Files::new(disk, manifest, segments, Head::synced_to(len, entries))?;
    files.refill_reserve()?;
    files.store_manifest()?;
    Ok(files)
}

pub fn check(disk: &dyn Disk) -> io::Result<Option<u64>> {
    let (present, mut streams) = (segment::list(disk)?, Streams::new());
    let Some(manifest) = find_manifest(disk, &present)? else {
        return Ok(None);
    };
    if manifest.last > 0 {
        replay(disk, &manifest, &present, &mut streams)?;
    }
    check_leftovers(disk, &manifest, &present)?;
    let held = streams.values().map(|stream| stream.state().entries);
    Ok(Some(held.map(|entries| entries.end - entries.start).sum()))
}

/// The segments, and these figures of the newest.
struct Replayed {
    segments: Vec<Arc<Segment>>,
    synced: u64,
    len: u64,
    entries: usize,
}

fn replay(
    disk: &dyn Disk,
    manifest: &Manifest,
    present: &[u64],
    streams: &mut Streams,
) -> io::Result<Replayed> {
    let mut segments: Vec<Arc<Segment>> = Vec::new();
    for number in manifest.first..=manifest.last {
        if !present.contains(&number) {
            return Err(missing(disk, &segment::name(number)));
        }
        let previous = segments.last().map(Arc::as_ref);
        segments.push(Segment::open(disk, manifest.segment(number), previous)?.into());
    }
    for pair in segments.windows(2) {
        let len = pair[1].base - pair[0].base;
        let mut replay = Replay::new(disk, &pair[0])?;
        while replay.offset < len && replay.next_batch(streams)? {}
        replay.check_reached(len)?;
    }
    let newest = &segments[segments.len() - 1];
    let mut replay = Replay::new(disk, newest)?;
    while replay.next_batch(streams)? {}
    let synced = replay.known_synced()?.max(manifest.synced);
    replay.check_reached(synced)?;
    let (len, entries) = (replay.offset, replay.entries);
    Ok(Replayed {
        segments,
        synced,
        len,
        entries,
    })
}

/// With no segments, a manifest that is absent or torn does not count.
fn find_manifest(disk: &dyn Disk, present: &[u64]) -> io::Result<Option<Manifest>> {
    match read_manifest(disk) {
        Err(error)
            if present.is_empty()
                && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidData) =>
        {
            Ok(None)
        }
        found => found.map(Some),
    }
}

fn missing(disk: &dyn Disk, name: &str) -> io::Error {
    let message = format!("{} is missing", disk.path(name).display());
    io::Error::new(ErrorKind::NotFound, message)
}

fn read_manifest(disk: &dyn Disk) -> io::Result<Manifest> {
    let file = disk.open(MANIFEST).map_err(|error| match error.kind() {
        ErrorKind::NotFound => missing(disk, MANIFEST),
        _ => error,
    })?;
    Manifest::read(&*file)?.map_err(|problem| bad_header(&disk.path(MANIFEST), problem))
}

fn check_leftovers(disk: &dyn Disk, manifest: &Manifest, present: &[u64]) -> io::Result<()> {
    for &number in present.iter().filter(|&&number| number > manifest.last) {
        let name = segment::name(number);
        let file = disk.open(&name)?;
        if end_of_data(&*file, 0..file.size()?)? > HEADER_LEN {
            let what = "it is newer than the manifest";
            return Err(damage(&disk.path(&name), 0, what));
        }
    }
    Ok(())
}

fn delete_leftovers(disk: &dyn Disk, manifest: &Manifest, present: &[u64]) -> io::Result<()> {
    check_leftovers(disk, manifest, present)?;
    for &number in present {
        if !(manifest.first..=manifest.last).contains(&number) {
            // The manifest that disowns it must last, even if its last sync failed.
            manifest.write(&*disk.open(MANIFEST)?)?;
            disk.remove(&segment::name(number))?;
            disk.sync()?;
        }
    }
    Ok(())
}

/// Applies one segment's batches to the streams.
struct Replay<'a> {
    segment: &'a Segment,
    reader: Reader,
    /// Where the next batch should start.
    offset: u64,
    /// The most that a batch so far says was synced.
    synced: u64,
    entries: usize,
}

impl Replay<'_> {
    fn new<'a>(disk: &dyn Disk, segment: &'a Segment) -> io::Result<Replay<'a>> {
        Ok(Replay {
            segment,
            reader: Reader::open_named(disk, &segment::name(segment.id.number), segment.id)?,
            offset: HEADER_LEN,
            synced: HEADER_LEN,
            entries: 0,
        })
    }

    /// Returns false, with nothing applied, at the end and at a batch that is not intact.
    fn next_batch(&mut self, streams: &mut Streams) -> io::Result<bool> {
        let Segment { id, base, path, .. } = self.segment;
        let Some(header) = self.reader.header_at(self.offset)? else {
            return Ok(false);
        };
        if header.format > FORMAT_VERSION {
            return Err(newer_format(path));
        }
        let mut offset = self.offset + BATCH_HEADER_LEN as u64;
        let len = header.records_len as usize;
        let bytes = self.reader.bytes(offset, len)?;
        let (mut records, mut checked) = (Vec::new(), 0);
        while checked < len {
            let Some(record) = record::intact(&bytes[checked..], id.marker) else {
                return Ok(false);
            };
            records.push(record::decode(record).ok_or_else(|| newer_format(path))?);
            checked += record.len();
        }
        for record in records {
            match record.kind {
                Kind::Entry => {
                    let stream = streams.entry(record.stream).or_default();
                    if !stream.can_continue_at(record.index) {
                        return Err(damage(path, offset, "an entry is out of order"));
                    }
                    let place = Place {
                        position: base + offset,
                        payload_len: record.body.len() as u32,
                    };
                    stream.push_recovered(record.index, place);
                    self.entries += 1;
                }
                Kind::State => {
                    let state = record.state().ok_or_else(|| newer_format(path))?;
                    let stream = streams.entry(record.stream).or_default();
                    stream.drop_from(state.entries.end);
                    stream.drop_before(state.entries.start);
                    (stream.vote, stream.purged) = (state.vote, state.purged);
                }
                Kind::Removal => drop(streams.remove(&record.stream)),
            }
            offset += record.size() as u64;
        }
        (self.offset, self.synced) = (offset, header.synced);
        Ok(true)
    }

    /// After the last intact batch: the most that any batch, before or after, says was synced.
    fn known_synced(&mut self) -> io::Result<u64> {
        let (mut from, mut synced) = (self.offset, self.synced);
        while let Some((offset, header)) = self.reader.find_header(from)? {
            (from, synced) = (offset + 1, synced.max(header.synced));
        }
        Ok(synced)
    }

    fn check_reached(&self, synced: u64) -> io::Result<()> {
        let what = match self.segment.file.size()? < synced {
            _ if self.offset >= synced => return Ok(()),
            true => "the file has been cut short",
            false => "data that was synced fails its checksum",
        };
        Err(damage(&self.segment.path, self.offset, what))
    }
}
