//! Asks tallyd which types and hours have a counter.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

use super::buckets;
use super::connection::Connection;
use super::error::{Error, Fault, UNKNOWN_COMMAND};
use super::failover::Link;
use super::options::ConnectOptions;
use super::replies::take_line;
use crate::model::event_key::{EventType, Series};
use crate::model::{Hours, TypeSummary};
use crate::protocol::printable::printable;

/// Each method gives `None` if the server lacks its command.
pub struct SeriesClient {
    link: Link<Connection>,
}

impl SeriesClient {
    pub fn connect(options: &ConnectOptions) -> Result<SeriesClient, Error> {
        let link = Link::connect(options, buckets::open_text)?;
        Ok(SeriesClient { link })
    }

    /// The series of one type or of all, in no order.
    pub fn series(
        &mut self,
        only: Option<&EventType>,
        Hours { first, last }: Hours,
    ) -> Result<Option<Vec<Series>>, Error> {
        // A spelling that is not one word is picked out of all.
        let spelling = only.map(EventType::spelling);
        let word = spelling.filter(|it| printable(it.as_bytes()) == *it);
        let request = format!("counters {} {first} {last}\r\n", word.unwrap_or("*"));
        let mut series = self.list(&request, "COUNTER", |event_type, figures| {
            let hour = figures.first()?.parse().ok()?;
            Some(Series { event_type, hour })
        })?;
        if let Some((series, only)) = series.as_mut().zip(only) {
            series.retain(|it| it.event_type == *only);
        }
        Ok(series)
    }

    /// The sums of the counters, which leave out any event 0.
    pub fn types(
        &mut self,
        Hours { first, last }: Hours,
    ) -> Result<Option<BTreeMap<EventType, TypeSummary>>, Error> {
        let request = format!("types {first} {last}\r\n");
        let types = self.list(&request, "TYPE", |event_type, figures| {
            let [count, series, first, last, ..] = *figures else {
                return None;
            };
            let summary = TypeSummary {
                count: count.parse().ok()?,
                series: series.parse().ok()?,
                hours: [first, last].map(String::from).try_into().ok()?,
            };
            Some((event_type, summary))
        })?;
        Ok(types.map(BTreeMap::from_iter))
    }

    fn list<T>(
        &mut self,
        request: &str,
        kind: &str,
        parse: impl Fn(EventType, &[&str]) -> Option<T>,
    ) -> Result<Option<Vec<T>>, Error> {
        let parse_line = |line: &str| match Vec::from_iter(line.split(' '))[..] {
            [word, shown, ref figures @ ..] if word == kind => {
                let spelling = match figures.last() {
                    Some(&"escaped") => percent_decode_str(shown).decode_utf8_lossy(),
                    _ => shown.into(),
                };
                parse(EventType::verbatim(&spelling), figures)
            }
            _ => None,
        };
        self.link.run(|connection| {
            let (mut found, mut is_known) = (Vec::new(), true);
            connection.exchange(request.as_bytes(), |input| {
                while let Some(line) = take_line(input)? {
                    if line == "END" || line == UNKNOWN_COMMAND {
                        is_known = line == "END";
                        return Ok(true);
                    }
                    found.push(parse_line(&line).ok_or(Fault::NoCounters(line))?);
                }
                Ok(false)
            })?;
            Ok(is_known.then_some(found))
        })
    }
}
