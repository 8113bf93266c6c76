//! Makes an event of each record: its JSON, its type and its hour.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::buffer::Part;
use super::fields::{BadRecord, Classifier, TypeSource, hour_of, read_time, scalar};
use super::flaw::Flaw;
use super::format::Format;
use super::line::{access, logfmt, syslog, text};
use super::object::Object;
use crate::model::event_key::{EventType, Series};
use crate::model::log_time::{Context, Problem, TimeFormat};

/// The type of lines that did not parse, unless all events have one type.
pub const UNPARSED_TYPE: &str = "unparsed";

#[derive(Clone)]
pub struct Options {
    pub format: Format,
    /// `None` for the format's usual type.
    pub type_source: Option<TypeSource>,
    /// `None` for the line's own time in syslog and access logs, and otherwise its arrival.
    pub time_field: Option<String>,
    pub time_format: Option<TimeFormat>,
    pub zone: TimeZone,
    pub keeps_unparsed: bool,
}

pub enum Decoded<'a> {
    Event(Series, &'a [u8]),
    /// A line that did not parse, as an event of its own.
    Unparsed(Series, &'a [u8]),
    Rejected(Cause),
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error(transparent)]
    Flaw(#[from] Flaw),
    #[error(transparent)]
    Record(#[from] BadRecord),
}

pub struct Filer {
    pub options: Options,
    classifier: Classifier,
    /// The event in the making, in every format but JSON.
    pub object: Object,
    /// The time of the last record that had one of its own.
    pub previous: Option<Timestamp>,
}

impl Filer {
    pub fn new(options: &Options, previous: Option<Timestamp>) -> Filer {
        let usual_type = || match options.format {
            Format::Json => TypeSource::Field("type".into()),
            format => TypeSource::Fixed(EventType::verbatim(format.name())),
        };
        // In these formats that field is the line's own time, already read.
        let has_own_time = matches!(options.format, Format::Syslog | Format::Access);
        let time_field = options.time_field.clone();
        Filer {
            options: options.clone(),
            classifier: Classifier {
                type_source: options.type_source.clone().unwrap_or_else(usual_type),
                time_field: time_field.filter(|name| !has_own_time || name != "time"),
                zone: options.zone.clone(),
            },
            object: Object::default(),
            previous,
        }
    }

    /// Whether a line can take its time from a neighbour.
    pub fn may_borrow_time(&self) -> bool {
        self.options.keeps_unparsed || self.options.format == Format::Text
    }

    pub fn file<'a>(&'a mut self, part: Part<'a>, now: Timestamp) -> Decoded<'a> {
        let filed = match part.flaw {
            Some(flaw) => Err(flaw.into()),
            None => self.series(part.text, now),
        };
        match filed {
            Ok(series) if self.options.format == Format::Json => Decoded::Event(series, part.text),
            Ok(series) => Decoded::Event(series, self.object.json()),
            Err(cause) if self.options.keeps_unparsed && !part.text.is_empty() => {
                self.unparsed(part.text, cause, now)
            }
            Err(cause) => Decoded::Rejected(cause),
        }
    }

    fn series(&mut self, record: &[u8], now: Timestamp) -> Result<Series, Cause> {
        let format = self.options.format;
        let context = Context {
            zone: &self.options.zone,
            now,
            previous: (self.previous).filter(|_| !matches!(format, Format::Json | Format::Csv)),
        };
        let (json, own_time) = match format {
            Format::Json => (record, None),
            _ => {
                let time = convert(record, &self.options, &context, &mut self.object)?;
                (self.object.json(), time)
            }
        };
        let [type_value, time_value] = self.classifier.find(json)?;
        // A stack trace's lines have neither a level nor a time, and are text all the same.
        let is_text = format == Format::Text;
        let event_type = match (&self.options.type_source, self.object.suggested_type()) {
            (None, Some(suggested)) => suggested.parse().map_err(BadRecord::Type)?,
            (Some(TypeSource::Field(_)), _) if is_text && type_value.is_none() => {
                EventType::verbatim(format.name())
            }
            _ => self.classifier.event_type(type_value)?,
        };
        let time = match &self.classifier.time_field {
            None => own_time,
            Some(_) if is_text && time_value.is_none() => None,
            Some(path) => {
                let text = scalar(time_value, path, "--time-field")?;
                if format == Format::Csv && self.options.time_format.is_none() {
                    refuse_serial_date(&text)?;
                }
                Some(read_time(
                    &text,
                    self.options.time_format.as_ref(),
                    &context,
                )?)
            }
        };
        let time = time.or(self.previous);
        let hour = hour_of(time.unwrap_or(now))?;
        self.previous = time;
        Ok(Series { event_type, hour })
    }

    fn unparsed(&mut self, line: &[u8], cause: Cause, now: Timestamp) -> Decoded<'_> {
        let time = self.previous.unwrap_or(now);
        let Ok(hour) = hour_of(time) else {
            return Decoded::Rejected(cause);
        };
        let event_type = match &self.options.type_source {
            Some(TypeSource::Fixed(event_type)) => event_type.clone(),
            _ => EventType::verbatim(UNPARSED_TYPE),
        };
        self.object.start();
        self.object.add("time", time);
        self.object.add("message", String::from_utf8_lossy(line));
        self.object.add("unparsed", cause.to_string());
        self.object.finish();
        Decoded::Unparsed(Series { event_type, hour }, self.object.json())
    }
}

/// Completes the record's object, and returns the time that its format gives it.
fn convert(
    record: &[u8],
    options: &Options,
    context: &Context,
    object: &mut Object,
) -> Result<Option<Timestamp>, Cause> {
    let (line, time_format) = (
        String::from_utf8_lossy(record),
        options.time_format.as_ref(),
    );
    let mut written_time = None;
    match options.format {
        // A row's cells were added as it was cut.
        Format::Json | Format::Csv => {}
        Format::Logfmt => logfmt::convert(&line, object)?,
        Format::Syslog => written_time = syslog::convert(&line, time_format, object)?,
        Format::Access => written_time = Some(access::convert(&line, object)?),
        Format::Text => text::convert(&line, time_format, object),
    }
    let time = written_time.map(|text| read_time(text, time_format, context));
    let time = time.transpose()?;
    object.add_some("time", time);
    object.finish();
    Ok(time)
}

/// A spreadsheet counts days since 1900, which would pass for a Unix time on the first day of 1970.
fn refuse_serial_date(text: &str) -> Result<(), BadRecord> {
    match text.parse::<f64>() {
        Ok(1.0..100_000.0) => Err(BadRecord::Time {
            text: text.into(),
            problem: Problem::SerialDate,
        }),
        _ => Ok(()),
    }
}
