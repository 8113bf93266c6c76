//! Finds which types and hours a bucket has events of.

use std::collections::{BTreeMap, BTreeSet};

use super::error::Error;
use super::reader::{self, Extent};
use crate::client::{BinaryClient, ConnectOptions, Listing, SeriesClient, with_failover};
use crate::model::event_key::{EventType, Series, split_counter_key};
use crate::model::{Hours, TypeSummary};

/// Looking for event 0 costs a read for each series. In a summary of more series than this, it is
/// done only for the types whose first or last hour has one.
pub const MAX_PROBED_SERIES: u64 = 20_000;

pub type Types = BTreeMap<EventType, TypeSummary>;

pub struct Directory {
    options: ConnectOptions,
    lister: Option<SeriesClient>,
    /// Every series of a server that can only list all of its keys, so that it does that once.
    crawled: Option<BTreeSet<Series>>,
    pub client: BinaryClient,
}

impl Directory {
    pub fn connect(options: &ConnectOptions) -> Result<Directory, Error> {
        Ok(Directory {
            client: BinaryClient::connect(options)?,
            options: options.clone(),
            lister: None,
            crawled: None,
        })
    }

    /// The series that have a counter, of one type or of all, by type and then hour.
    pub fn series(&mut self, only: Option<&EventType>, hours: Hours) -> Result<Vec<Series>, Error> {
        if let Some(mut series) = self.lister()?.series(only, hours)? {
            series.sort_unstable();
            return Ok(series);
        }
        let crawled = match &mut self.crawled {
            Some(crawled) => crawled,
            none => none.insert(crawl(&self.options)?),
        };
        let is_wanted = |series: &&Series| {
            hours.contains(series.hour) && only.is_none_or(|only| series.event_type == *only)
        };
        Ok(crawled.iter().filter(is_wanted).cloned().collect())
    }

    /// Each type that has events in those hours.
    pub fn types(&mut self, hours: Hours) -> Result<Types, Error> {
        let mut types = match self.lister()?.types(hours)? {
            Some(mut types)
                if types.values().map(|it| it.series).sum::<u64>() > MAX_PROBED_SERIES =>
            {
                for event_type in self.numbered_from_zero(&types)? {
                    types.extend(self.add_up(Some(&event_type), hours)?);
                }
                types
            }
            _ => self.add_up(None, hours)?,
        };
        types.retain(|_, summary| summary.count > 0);
        Ok(types)
    }

    fn add_up(&mut self, only: Option<&EventType>, hours: Hours) -> Result<Types, Error> {
        let (series, mut types) = (self.series(only, hours)?, Types::new());
        let extents = reader::readable_extents(&mut self.client, &series)?;
        for (Series { event_type, hour }, extent) in series.into_iter().zip(extents) {
            let count = extent.map_or(0, Extent::count);
            if count > 0 {
                (types.entry(event_type))
                    .and_modify(|summary| summary.add(hour, count))
                    .or_insert(TypeSummary::of(hour, count));
            }
        }
        Ok(types)
    }

    fn numbered_from_zero(&mut self, types: &Types) -> Result<BTreeSet<EventType>, Error> {
        let ends = Vec::from_iter(types.iter().flat_map(|(event_type, summary)| {
            [summary.hours.first, summary.hours.last].map(|hour| Series {
                event_type: event_type.clone(),
                hour,
            })
        }));
        let extents = reader::readable_extents(&mut self.client, &ends)?;
        let with_zero = (ends.into_iter().zip(extents))
            .filter(|(_, extent)| extent.is_some_and(|it| it.has_event_zero));
        Ok(with_zero.map(|(series, _)| series.event_type).collect())
    }

    fn lister(&mut self) -> Result<&mut SeriesClient, Error> {
        Ok(match &mut self.lister {
            Some(lister) => lister,
            none => none.insert(SeriesClient::connect(&self.options)?),
        })
    }
}

fn crawl(options: &ConnectOptions) -> Result<BTreeSet<Series>, Error> {
    Ok(with_failover(options, || {
        let (mut listing, mut series) = (Listing::start(options)?, BTreeSet::new());
        while let Some(keys) = listing.next_keys()? {
            let counters = keys.iter().filter_map(|it| split_counter_key(&it.key));
            series.extend(counters.map(|(spelling, hour)| Series {
                event_type: EventType::verbatim(spelling),
                hour,
            }));
        }
        Ok(series)
    })?)
}
