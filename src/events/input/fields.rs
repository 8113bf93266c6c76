//! Checks a record and picks out its type and time in one pass, without building a tree.

use std::borrow::Cow;
use std::fmt;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use super::quote::quote;
use super::time;
use crate::model::event_key::{EventType, Hour, KeyError, Series};
use crate::model::json::Quoted;

pub enum TypeSource {
    Fixed(EventType),
    Field(String),
}

/// Decides which series a record belongs to. Fields are named by dotted paths.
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
    Time {
        text: String,
        problem: time::Problem,
    },
}

impl Classifier {
    pub fn series(&self, record: &[u8], now: Timestamp) -> Result<Series, BadRecord> {
        let record = str::from_utf8(record).map_err(|_| BadRecord::Encoding)?;
        let type_field = match &self.type_source {
            TypeSource::Fixed(_) => None,
            TypeSource::Field(path) => Some(path.as_str()),
        };
        let [type_value, time_value] =
            Paths([type_field, self.time_field.as_deref()]).find(record)?;
        let event_type = match &self.type_source {
            TypeSource::Fixed(event_type) => event_type.clone(),
            TypeSource::Field(path) => scalar(type_value, path, "--type-field")?.parse()?,
        };
        let (text, time) = match &self.time_field {
            None => ("now".into(), Ok(now)),
            Some(path) => {
                let text = scalar(time_value, path, "--time-field")?;
                let time = time::parse(&text, &self.zone);
                (text, time)
            }
        };
        match time.and_then(|time| Hour::containing(time).ok_or(time::Problem::OutOfRange)) {
            Ok(hour) => Ok(Series { event_type, hour }),
            Err(problem) => Err(BadRecord::Time {
                text: text.into(),
                problem,
            }),
        }
    }
}

/// A string's content. `serde_json` would refuse half a surrogate pair, which is JSON all the same.
fn content(json: &str) -> Option<Cow<'_, str>> {
    Quoted::parse(json.as_bytes()).map(Quoted::text)
}

/// A string's content, or a number or boolean as it is written.
fn scalar<'a>(
    json: Option<&'a str>,
    path: &str,
    flag: &'static str,
) -> Result<Cow<'a, str>, BadRecord> {
    let Some(json) = json else {
        return Err(BadRecord::Missing {
            path: path.into(),
            flag,
        });
    };
    let kind = match json.as_bytes() {
        [b'{', ..] => "an object",
        [b'[', ..] => "an array",
        b"null" => "null",
        _ => return Ok(content(json).unwrap_or(json.into())),
    };
    Err(BadRecord::WrongKind {
        path: path.into(),
        kind,
    })
}

/// `a.b` matches a field of that name as well as `b` inside `a`. The last match wins.
struct Paths<'p, const N: usize>([Option<&'p str>; N]);

impl<const N: usize> Paths<'_, N> {
    fn find(self, object: &str) -> serde_json::Result<[Option<&str>; N]> {
        serde_json::Deserializer::from_str(object).deserialize_map(self)
    }
}

impl<'de, const N: usize> Visitor<'de> for Paths<'_, N> {
    type Value = [Option<&'de str>; N];

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut found = [None; N];
        while let Some((name, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            let name = content(name.get()).expect("a name is a string");
            for (path, found) in self.0.iter().zip(&mut found) {
                let Some(rest) = path.and_then(|path| path.strip_prefix(&*name)) else {
                    continue;
                };
                if rest.is_empty() {
                    *found = Some(value.get());
                } else if let Some(rest) = rest.strip_prefix('.')
                    && let Ok([Some(inner)]) = Paths([Some(rest)]).find(value.get())
                {
                    *found = Some(inner);
                }
            }
        }
        Ok(found)
    }
}
