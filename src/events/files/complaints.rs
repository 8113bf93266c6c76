//! Decides which rejections are listed, so that a file in the wrong format gets one message.

use std::fmt::Display;
use std::io;

use super::sink::{Records, Sink, Update};
use crate::events::input::{Format, Position};

/// How many rejections are listed for a file in which no record has yet been good.
const MAX_LISTED_AT_START: u64 = 20;

pub struct Complaints {
    format: Format,
    /// What to say if the file seems to be in another format.
    advice: Option<String>,
    /// How many more are listed. `None` once a record has been good, and all are.
    allowed: Option<u64>,
    unlisted: u64,
}

impl Complaints {
    pub fn new(format: Format, has_good_records: bool) -> Complaints {
        Complaints {
            format,
            advice: None,
            allowed: (!has_good_records).then_some(MAX_LISTED_AT_START),
            unlisted: 0,
        }
    }

    /// Fails if the text is to be read as CSV and is none, since it would be accepted as nonsense.
    pub fn look_at_start(&mut self, start: &[u8]) -> io::Result<()> {
        self.advice = self.format.likelier(start).map(|likely| {
            let (what, flag) = (likely.description(), likely.name());
            format!("this looks like {what}, so give --format {flag}")
        });
        match self.advice.take_if(|_| self.format == Format::Csv) {
            Some(advice) => Err(io::Error::other(advice)),
            None => Ok(()),
        }
    }

    pub fn reject(&mut self, at: Position, cause: &impl Display, records: &mut Records) {
        let message = match (self.allowed, self.advice.take()) {
            (None, _) => cause.to_string(),
            (Some(0), _) => {
                self.unlisted += 1;
                records.unlisted += 1;
                return;
            }
            (Some(_), Some(advice)) => {
                self.allowed = Some(1);
                format!("{cause}; {advice}")
            }
            (Some(1), None) => format!("{cause}; no more are listed until a record is good"),
            (Some(_), None) => cause.to_string(),
        };
        self.allowed = self.allowed.map(|allowed| allowed - 1);
        records.rejected.push((at, message));
    }

    /// For a line that is kept though it did not parse.
    pub fn keep(&mut self, records: &mut Records, sink: &Sink) {
        records.unparsed += 1;
        if let (Some(advice), Some(_)) = (self.advice.take(), self.allowed) {
            sink.send(Update::Notice(format!("{}: {advice}", records.name)));
        }
    }

    #[inline]
    pub fn accept(&mut self, at: Position, records: &Records, sink: &Sink) {
        if self.allowed.take().is_some() && self.unlisted > 0 {
            let (name, count, line) = (&records.name, self.unlisted, at.line);
            let notice = format!("{name}: {count} more records before line {line} were rejected");
            sink.send(Update::Notice(notice));
        }
    }
}
