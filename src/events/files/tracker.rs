//! `--follow` and `--resume`: reads files from their saved places, through any rotation.
//!
//! It polls, which works on every file system, and cannot miss a change as notifications can.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::thread;
use std::time::{Duration, Instant};

use super::Input;
use super::log_file::{FileId, LogFile, STALE};
use super::name::name_of;
use super::place::{Place, Stamp, full_path};
use super::reading::{PIECE_LEN, Reading, Step};
use super::rotation::Rotation;
use super::sink::{Sink, Update};

const POLL_PERIOD: Duration = Duration::from_millis(100);
/// How long a rotated file must be quiet before a last line with no line end counts as complete.
const SETTLED_AFTER: Duration = Duration::from_secs(5);
/// How long it stays open, for a writer that has not yet turned to the new file.
const CLOSED_AFTER: Duration = Duration::from_secs(300);

pub struct Tracker {
    logs: Vec<Log>,
    /// The files that are being read, oldest first, and the places of all others.
    tails: Vec<Tail>,
    closed: Vec<Place>,
    follows: bool,
    piece: Vec<u8>,
    sink: Sink,
}

struct Log {
    input: Input,
    /// What had its name when it was last looked at.
    last_seen: Option<Option<Stamp>>,
}

struct Tail {
    log: usize,
    file: LogFile,
    reading: Reading,
    quiet_since: Instant,
    /// It stays in the list while it has its name, so that the failure is told once.
    has_failed: bool,
}

impl Tracker {
    pub fn new(inputs: Vec<Input>, places: Vec<Place>, follows: bool, sink: Sink) -> Tracker {
        let log = |input| Log {
            input,
            last_seen: None,
        };
        Tracker {
            logs: inputs.into_iter().map(log).collect(),
            tails: Vec::new(),
            closed: places,
            follows,
            piece: vec![0; PIECE_LEN],
            sink,
        }
    }

    pub fn run(mut self) {
        while self.follows && !self.sink.is_stopping() {
            let named: Vec<_> = (0..self.logs.len())
                .filter_map(|log| self.watch(log))
                .collect();
            if !self.read_each(&named) {
                thread::sleep(POLL_PERIOD);
            }
        }
        for log in 0..self.logs.len() {
            if self.sink.is_stopping() {
                break;
            }
            self.look_at(log);
            while !self.tails.is_empty() && !self.sink.is_stopping() {
                self.read_each(&[]);
            }
        }
    }

    /// Notices a new file under the log's name, and returns the one that has it.
    fn watch(&mut self, log: usize) -> Option<FileId> {
        let metadata = fs::metadata(&self.logs[log].input.path).ok();
        let id = metadata.as_ref().map(|found| (found.dev(), found.ino()));
        let seen = Some(metadata.as_ref().map(Stamp::from));
        let is_open = self.tails.iter().any(|tail| Some(tail.file.id) == id);
        if !is_open && self.logs[log].last_seen != seen {
            self.look_at(log);
            self.logs[log].last_seen = seen;
        }
        id
    }

    /// Opens the log's file, and those of its rotated files that may hold more.
    fn look_at(&mut self, log: usize) {
        let Log { input, last_seen } = &self.logs[log];
        let name = name_of(&input.path);
        let current = LogFile::open(&input.path, input.encoding);
        match &current {
            Err(error) if error.kind() != ErrorKind::NotFound || !self.follows => {
                self.cannot_open(&name, error);
            }
            Err(_) if last_seen.is_none() => {
                (self.sink).send(Update::Notice(format!("waiting for {name} to appear")));
            }
            _ => {}
        }
        let open: Vec<_> = (self.tails.iter())
            .map(|tail| (tail.file.id, tail.reading.place()))
            .collect();
        let current = (current.ok()).filter(|file| open.iter().all(|(id, _)| *id != file.id));
        let current_id = current.as_ref().map(|file| file.id);
        let rotation = Rotation {
            input,
            full_path: &full_path(&input.path),
            open: &open,
        };
        let found = rotation.find(current, &mut self.closed);
        if found.has_lost_latest {
            self.sink.send(Update::Notice(format!(
                "{name} was truncated or replaced, and no rotated file beside it holds all that was read; reading it from its start"
            )));
        }
        for place in found.lost {
            self.sink.send(Update::Gone(place.source));
        }
        for (file, place) in found.files {
            let waits = self.follows && (file.is_plain || Some(file.id) == current_id);
            if !waits && file.is_finished(&place) {
                self.closed.push(place);
            } else if let Err(error) = self.open(log, &file, place.clone(), waits) {
                self.cannot_open(&name_of(&file.path), &error);
                self.closed.push(place);
            }
        }
    }

    /// A file that is truncated just then has changed, so it is looked at again.
    fn cannot_open(&self, name: &str, error: &io::Error) {
        if error.kind() != STALE || !self.follows {
            self.sink.cannot_read(name, error);
        }
    }

    fn open(&mut self, log: usize, file: &LogFile, place: Place, waits: bool) -> io::Result<()> {
        let offset = place.bookmark.position.offset;
        let (text, options) = (
            file.text_from(offset, waits)?,
            &self.logs[log].input.options,
        );
        let mut reading = Reading::new(name_of(&file.path), text, options, place);
        reading.keep_place(file.file.clone(), file.ends(offset)?);
        self.tails.push(Tail {
            log,
            file: file.clone(),
            reading,
            quiet_since: Instant::now(),
            has_failed: false,
        });
        Ok(())
    }

    /// Reads a piece of each log, from its oldest file that has one. Returns whether there is more.
    fn read_each(&mut self, named: &[FileId]) -> bool {
        let mut busy_logs = Vec::new();
        for mut tail in std::mem::take(&mut self.tails) {
            let is_named = named.contains(&tail.file.id);
            let stays_open = if busy_logs.contains(&tail.log) {
                true
            } else if tail.has_failed {
                is_named
            } else {
                let len_before = tail.reading.len();
                let step = tail.reading.step(&mut self.piece, &self.sink);
                if is_named || tail.reading.len() > len_before {
                    tail.quiet_since = Instant::now();
                }
                busy_logs.extend(matches!(step, Ok(Step::More)).then_some(tail.log));
                self.stays_open(&mut tail, step)
            };
            match stays_open {
                true => self.tails.push(tail),
                false => self.closed.push(tail.reading.place()),
            }
        }
        !busy_logs.is_empty()
    }

    fn stays_open(&mut self, tail: &mut Tail, step: io::Result<Step>) -> bool {
        match step {
            Ok(Step::More) => true,
            Ok(Step::Ended) => false,
            Ok(Step::Idle) if tail.quiet_since.elapsed() < SETTLED_AFTER => true,
            Ok(Step::Idle) => {
                tail.reading.finish(&self.sink);
                let is_linked = (tail.file.file.metadata()).is_ok_and(|found| found.nlink() > 0);
                is_linked && tail.quiet_since.elapsed() < CLOSED_AFTER
            }
            Err(error) if error.kind() == STALE && self.follows => {
                self.logs[tail.log].last_seen = Some(Some(Stamp::default()));
                false
            }
            Err(error) => {
                self.sink.cannot_read(&name_of(&tail.file.path), &error);
                tail.has_failed = true;
                true
            }
        }
    }
}
