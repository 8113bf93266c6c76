//! Checks a record and picks out its type and time in one pass, with no allocation.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::value::RawValue;

use super::quote::quote;
use crate::model::event_key::{EventType, Hour, KeyError, Series};
use crate::model::json::{Quoted, Reader};
use crate::model::log_time::{self, Context, Problem, TimeFormat};

#[derive(Clone)]
pub enum TypeSource {
    Fixed(EventType),
    Field(String),
}

/// Decides which series a record belongs to. Fields are named by dotted paths.
#[derive(Clone)]
pub struct Classifier {
    pub type_source: TypeSource,
    pub time_field: Option<String>,
    /// The zone of times that name none.
    pub zone: TimeZone,
}

#[derive(Debug, thiserror::Error)]
pub enum BadRecord {
    #[error("the record is not UTF-8")]
    Encoding,
    #[error("invalid JSON: {0} of the record")]
    Syntax(#[from] serde_json::Error),
    #[error("no field {path:?} (name another with {flag})")]
    Missing { path: String, flag: &'static str },
    #[error("the field {path:?} holds {kind}")]
    WrongKind { path: String, kind: &'static str },
    #[error(transparent)]
    Type(#[from] KeyError),
    #[error("the time {} {problem}", quote(text))]
    Time { text: String, problem: Problem },
}

impl Classifier {
    pub fn series(&self, record: &[u8], now: Timestamp) -> Result<Series, BadRecord> {
        let [type_value, time_value] = self.find(record)?;
        let event_type = self.event_type(type_value)?;
        let time = match &self.time_field {
            None => now,
            Some(path) => {
                let context = Context {
                    zone: &self.zone,
                    now,
                    previous: None,
                };
                read_time(&scalar(time_value, path, "--time-field")?, None, &context)?
            }
        };
        let hour = hour_of(time)?;
        Ok(Series { event_type, hour })
    }

    /// The values of the type's field and the time's, as they are written.
    pub(super) fn find<'a>(&self, record: &'a [u8]) -> Result<[Option<&'a [u8]>; 2], BadRecord> {
        let type_field = match &self.type_source {
            TypeSource::Fixed(_) => None,
            TypeSource::Field(path) => Some(path.as_str()),
        };
        find(record, [type_field, self.time_field.as_deref()]).ok_or_else(|| why_invalid(record))
    }

    pub(super) fn event_type(&self, value: Option<&[u8]>) -> Result<EventType, BadRecord> {
        Ok(match &self.type_source {
            TypeSource::Fixed(event_type) => event_type.clone(),
            TypeSource::Field(path) => scalar(value, path, "--type-field")?.parse()?,
        })
    }
}

pub(super) fn read_time(
    text: &str,
    format: Option<&TimeFormat>,
    context: &Context,
) -> Result<Timestamp, BadRecord> {
    let time = log_time::read(text, format).and_then(|written| written.instant(context));
    time.map_err(|problem| BadRecord::Time {
        text: text.into(),
        problem,
    })
}

pub(super) fn hour_of(time: Timestamp) -> Result<Hour, BadRecord> {
    Hour::containing(time).ok_or_else(|| BadRecord::Time {
        text: time.to_string(),
        problem: Problem::OutOfRange,
    })
}

/// A string's content, or a number or boolean as it is written.
pub(super) fn scalar<'a>(
    json: Option<&'a [u8]>,
    path: &str,
    flag: &'static str,
) -> Result<Cow<'a, str>, BadRecord> {
    let Some(json) = json else {
        return Err(BadRecord::Missing {
            path: path.into(),
            flag,
        });
    };
    let kind = match json {
        [b'{', ..] => "an object",
        [b'[', ..] => "an array",
        b"null" => "null",
        _ => {
            return Ok(
                Quoted::parse(json).map_or_else(|| String::from_utf8_lossy(json), Quoted::text)
            );
        }
    };
    Err(BadRecord::WrongKind {
        path: path.into(),
        kind,
    })
}

/// `a.b` matches a field of that name as well as `b` inside `a`. The last match wins.
/// `None` unless `object` is a JSON object.
fn find<'a, const N: usize>(
    object: &'a [u8],
    paths: [Option<&str>; N],
) -> Option<[Option<&'a [u8]>; N]> {
    let (mut reader, mut found) = (Reader::new(object), [None; N]);
    reader.members(|reader, name| {
        let value = reader.raw_value()?;
        for (path, found) in paths.iter().zip(&mut found) {
            let Some(path) = path else { continue };
            if name.spells(path) {
                *found = Some(value);
            } else if value.starts_with(b"{")
                && let Some(rest) = path.strip_prefix(&*name.text())
                && let Some(rest) = rest.strip_prefix('.')
                && let Some([Some(inner)]) = find(value, [Some(rest)])
            {
                *found = Some(inner);
            }
        }
        Some(())
    })?;
    reader.finish().map(|()| found)
}

/// Our reader does not say what it stopped at, and `serde_json` accepts the same texts.
#[cold]
fn why_invalid(record: &[u8]) -> BadRecord {
    match str::from_utf8(record).map(serde_json::from_str::<&RawValue>) {
        Err(_) => BadRecord::Encoding,
        Ok(Err(error)) => error.into(),
        Ok(Ok(_)) => BadRecord::Syntax(serde::de::Error::custom("expected `{` at the start")),
    }
}
