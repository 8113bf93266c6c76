//! Reading the query service's envelope without holding its rows.

use std::fmt;
use std::io::{self, Read};

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::error::QueryError;
use crate::client::error::Fault;
use crate::client::options::ConnectOptions;
use crate::query::{Columns, Position};

/// All of a reply but its rows.
#[derive(Default)]
pub struct Summary {
    pub columns: Columns,
    pub errors: Vec<StatementError>,
    pub metrics: Metrics,
}

#[derive(Deserialize)]
pub struct StatementError {
    pub code: u32,
    #[serde(rename = "msg")]
    pub message: String,
    #[serde(flatten)]
    pub position: Option<Position>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metrics {
    pub result_count: u64,
    pub mutation_count: u64,
}

pub type OnRow<'a> = &'a mut dyn FnMut(&Columns, Box<RawValue>) -> io::Result<()>;

pub fn read(
    body: impl Read,
    on_row: OnRow,
    options: &ConnectOptions,
) -> Result<Summary, QueryError> {
    let mut rows = Rows {
        on_row,
        columns: Columns::default(),
        failure: None,
    };
    let mut json = serde_json::Deserializer::from_reader(body);
    let summary = json.deserialize_map(Envelope(&mut rows));
    let summary = summary.and_then(|summary| json.end().map(|()| summary));
    summary.map_err(|error| match rows.failure {
        Some(failure) => QueryError::Output(failure),
        None if error.is_io() => (io::Error::from(error).downcast())
            .unwrap_or_else(|error| options.error(Fault::Io(error)).into()),
        None => options
            .error(Fault::NotQueryReply(error.to_string()))
            .into(),
    })
}

/// Reads the reply's members, passing `results` to [`Rows`].
struct Envelope<'a, 'r>(&'a mut Rows<'r>);

impl<'de> Visitor<'de> for Envelope<'_, '_> {
    type Value = Summary;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Summary, A::Error> {
        let (mut summary, mut status) = (Summary::default(), String::new());
        while let Some(name) = map.next_key::<String>()? {
            match name.as_str() {
                "signature" => self.0.columns = map.next_value()?,
                "results" => map.next_value_seed(&mut *self.0)?,
                "errors" => summary.errors = map.next_value()?,
                "metrics" => summary.metrics = map.next_value()?,
                "status" => status = map.next_value()?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        if status != "success" && summary.errors.is_empty() {
            return Err(de::Error::custom("neither success nor an error"));
        }
        summary.columns = std::mem::take(&mut self.0.columns);
        Ok(summary)
    }
}

/// Hands over each row as it is read. serde's errors cannot carry `on_row`'s, so that is kept here.
struct Rows<'a> {
    on_row: OnRow<'a>,
    columns: Columns,
    failure: Option<io::Error>,
}

impl<'de> DeserializeSeed<'de> for &mut Rows<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for &mut Rows<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array of rows")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<(), A::Error> {
        while let Some(row) = rows.next_element()? {
            if let Err(failure) = (self.on_row)(&self.columns, row) {
                self.failure = Some(failure);
                return Err(de::Error::custom("the rows are not wanted"));
            }
        }
        Ok(())
    }
}
