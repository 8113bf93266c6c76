//! One text on its way into batches.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use nix::poll::{PollFd, PollFlags, poll};

use super::complaints::Complaints;
use super::fingerprint::Ends;
use super::place::{Place, Stamp};
use super::sink::{Records, Sink, Update};
use crate::events::input::{Decoded, Decoder, Options};
use crate::events::writer::Batch;

/// The most text that is read at once.
pub const PIECE_LEN: usize = 1 << 20;
/// The size, and the number of records, at which no more join a batch.
const BATCH_LEN: usize = 2 << 20;
const BATCH_RECORDS: usize = 32 * 1024;
/// The longest that a busy pipe's text is held, to make a larger batch.
const MAX_GATHERING: Duration = Duration::from_millis(5);

#[derive(PartialEq)]
pub enum Step {
    More,
    /// A file that is followed has no more for now.
    Idle,
    Ended,
}

pub struct Reading {
    name: String,
    text: Box<dyn Read + Send>,
    decoder: Decoder,
    complaints: Complaints,
    /// Its bookmark and fingerprint are those that it was opened with.
    place: Place,
    ends: Ends,
    /// The file, if its place is to be saved.
    kept: Option<Arc<File>>,
    pipe: Option<Arc<File>>,
    /// Whether any event has come of it. Until then no place is saved, so that a run with the wrong
    /// flags can be repeated with the right ones.
    has_events: bool,
    is_finished: bool,
}

impl Reading {
    /// `text` starts at the place's bookmark.
    pub fn new(
        name: String,
        text: Box<dyn Read + Send>,
        options: &Options,
        place: Place,
    ) -> Reading {
        let has_events = place.bookmark.position.offset > 0;
        Reading {
            name,
            text,
            decoder: Decoder::new(options, place.bookmark.clone()),
            complaints: Complaints::new(options.format, has_events),
            place,
            ends: Ends::default(),
            kept: None,
            pipe: None,
            has_events,
            is_finished: false,
        }
    }

    /// Sends places along with the batches. `ends` are those of the text before the bookmark.
    pub fn keep_place(&mut self, file: Arc<File>, ends: Ends) {
        (self.kept, self.ends) = (Some(file), ends);
    }

    /// Sends on what has come through this pipe, without waiting for a whole piece.
    pub fn hurry(&mut self, pipe: Arc<File>) {
        self.pipe = Some(pipe);
    }

    /// How much of the text has been read.
    pub fn len(&self) -> u64 {
        self.ends.len
    }

    pub fn place(&self) -> Place {
        // Until the text is read as far as last time, the old fingerprint covers more of it.
        let prints = [self.place.fingerprint, self.ends.fingerprint()];
        Place {
            fingerprint: prints[usize::from(self.ends.len >= prints[0].len)],
            bookmark: self.decoder.bookmark(),
            ..self.place.clone()
        }
    }

    /// Reads a piece and sends its records. Those before a failure are sent too.
    pub fn step(&mut self, piece: &mut [u8], sink: &Sink) -> io::Result<Step> {
        let metadata = self.kept.as_ref().map(|file| file.metadata()).transpose()?;
        let (len, step) = self.fill(piece);
        // Once truncated, the file has the stamp of another text.
        if let Some(metadata) = metadata.filter(|_| len > 0 || step.is_ok()) {
            let stamp = Stamp::from(&metadata);
            self.place.is_finished &= self.place.stamp == stamp;
            self.place.stamp = stamp;
        }
        if len > 0 {
            if self.ends.len == 0 {
                self.complaints.look_at_start(&piece[..len])?;
            }
            self.ends.extend(&piece[..len]);
            self.is_finished = false;
            self.decode(&piece[..len], sink);
        }
        if let Ok(Step::Ended) = step {
            self.finish(sink);
        }
        step
    }

    /// Takes the text to end here, so that a last line with no line end is sent.
    pub fn finish(&mut self, sink: &Sink) {
        if !std::mem::replace(&mut self.is_finished, true) {
            self.decode(&[], sink);
        }
    }

    fn fill(&mut self, piece: &mut [u8]) -> (usize, io::Result<Step>) {
        let (mut len, mut began) = (0, None);
        loop {
            match self.text.read(&mut piece[len..]) {
                Ok(0) => return (len, Ok(Step::Ended)),
                Ok(more) => len += more,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    return (len, Ok(Step::Idle));
                }
                Err(error) => return (len, Err(error)),
            }
            let has_waited = began.get_or_insert_with(Instant::now).elapsed() > MAX_GATHERING;
            let is_due = |pipe: &Arc<File>| has_waited || !is_readable(pipe, 1);
            if len == piece.len() || self.pipe.as_ref().is_some_and(is_due) {
                return (len, Ok(Step::More));
            }
        }
    }

    fn decode(&mut self, piece: &[u8], sink: &Sink) {
        self.decoder.feed(piece, Timestamp::now());
        let mut is_drained = false;
        while !is_drained {
            let before = self.kept.is_some().then(|| self.place());
            let mut records = Records {
                name: self.name.clone(),
                batch: Batch::new(self.place.source),
                span: None,
                unparsed: 0,
                rejected: Vec::new(),
                unlisted: 0,
                places: None,
            };
            is_drained = self.gather(&mut records, sink);
            self.has_events |= records.span.is_some();
            self.place.is_finished = is_drained && piece.is_empty();
            let before = before.filter(|_| self.has_events);
            records.places = before.map(|before| [before, self.place()]);
            sink.send(Update::Records(Box::new(records)));
        }
    }

    /// Returns whether the decoder has run out before the batch was full.
    fn gather(&mut self, records: &mut Records, sink: &Sink) -> bool {
        for _ in 0..BATCH_RECORDS {
            let Some((at, decoded)) = self.decoder.next_record() else {
                return true;
            };
            let (series, json) = match decoded {
                Decoded::Event(series, json) => {
                    self.complaints.accept(at, records, sink);
                    (series, json)
                }
                Decoded::Unparsed(series, json) => {
                    self.complaints.keep(records, sink);
                    (series, json)
                }
                Decoded::Rejected(cause) => {
                    self.complaints.reject(at, &cause, records);
                    continue;
                }
            };
            records.batch.push(&series, json, at.offset + 1, at);
            records.span = Some((records.span.map_or(at, |(first, _)| first), at));
            if records.batch.bytes() >= BATCH_LEN {
                break;
            }
        }
        false
    }
}

/// Whether a read would return at once, after waiting up to so many milliseconds.
pub fn is_readable(file: &File, wait: u8) -> bool {
    poll(&mut [PollFd::new(file.as_fd(), PollFlags::POLLIN)], wait) != Ok(0)
}
