//! Turns a stream in any format into events.

use jiff::Timestamp;

use super::bookmark::{Arrivals, Bookmark};
use super::buffer::Position;
use super::csv::Rows;
use super::filer::{Decoded, Filer, Options};
use super::format::Format;
use super::line::Lines;
use super::split::Splitter;

enum Cutter {
    Json(Splitter),
    Csv(Box<Rows>),
    Lines(Lines),
}

pub struct Decoder {
    cutter: Cutter,
    filer: Filer,
    arrivals: Arrivals,
    /// The offset of the end of what has been fed.
    end: u64,
}

impl Decoder {
    /// The stream that it is fed must start at the bookmark's position.
    pub fn new(options: &Options, bookmark: Bookmark) -> Decoder {
        let at = bookmark.position;
        Decoder {
            cutter: match options.format {
                Format::Json => Cutter::Json(Splitter::starting_at(
                    at,
                    bookmark.layout,
                    options.keeps_unparsed,
                )),
                Format::Csv => Cutter::Csv(Box::new(Rows::starting_at(at, bookmark.header))),
                _ => Cutter::Lines(Lines::starting_at(at)),
            },
            filer: Filer::new(options, bookmark.previous),
            arrivals: bookmark.arrivals,
            end: at.offset,
        }
    }

    /// Takes the next piece of the stream, which arrived `now`. An empty one marks the end.
    pub fn feed(&mut self, piece: &[u8], now: Timestamp) {
        if self.end == 0 && self.arrivals.is_empty() && self.filer.may_borrow_time() {
            self.filer.previous = self.first_time_in(piece, now);
        }
        self.end += piece.len() as u64;
        let done = self.bookmark().position.offset;
        self.arrivals.note(done, self.end, now);
        self.cutter.feed(piece);
    }

    /// `None` once the pieces so far are used up.
    pub fn next_record(&mut self) -> Option<(Position, Decoded<'_>)> {
        self.filer.object.start();
        let part = match &mut self.cutter {
            Cutter::Json(splitter) => splitter.next_part(),
            Cutter::Csv(rows) => rows.next_part(&mut self.filer.object),
            Cutter::Lines(lines) => lines.next_part(),
        }?;
        let now = self.arrivals.of(part.at.offset + part.text.len() as u64);
        Some((part.at, self.filer.file(part, now)))
    }

    /// A point at or before the next record.
    pub fn bookmark(&self) -> Bookmark {
        let mut bookmark = Bookmark {
            previous: self.filer.previous,
            arrivals: self.arrivals.clone(),
            ..Bookmark::default()
        };
        match &self.cutter {
            Cutter::Json(splitter) => {
                (bookmark.position, bookmark.layout) = splitter.restart_point()
            }
            Cutter::Csv(rows) => (bookmark.position, bookmark.header) = rows.restart_point(),
            Cutter::Lines(lines) => bookmark.position = lines.restart_point(),
        }
        bookmark
    }

    /// Lines at the top of a file have no record before them, so they go with the first after.
    fn first_time_in(&self, piece: &[u8], now: Timestamp) -> Option<Timestamp> {
        let mut ahead = Decoder::new(&self.filer.options, Bookmark::default());
        ahead.arrivals.note(0, piece.len() as u64, now);
        ahead.cutter.feed(piece);
        while ahead.filer.previous.is_none() {
            ahead.next_record()?;
        }
        ahead.filer.previous
    }
}

impl Cutter {
    fn feed(&mut self, piece: &[u8]) {
        match self {
            Cutter::Json(splitter) => splitter.feed(piece),
            Cutter::Csv(rows) => rows.buffer.feed(piece),
            Cutter::Lines(lines) => lines.buffer.feed(piece),
        }
    }
}
