//! Finds which types and hours a bucket has events of.

use std::collections::{BTreeMap, BTreeSet};

use super::error::Error;
use super::reader::{self, Extent};
use crate::client::{BinaryClient, ConnectOptions, Listing, SeriesClient, with_failover};
use crate::model::event_key::{EventType, Series, split_counter_key};
use crate::model::{Hours, TypeSummary};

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
        let (series, mut types) = (self.series(None, hours)?, Types::new());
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

    /// Each type that has a counter. Unlike [`Directory::types`], it does not look for each event 0.
    pub fn type_names(&mut self) -> Result<Vec<EventType>, Error> {
        let listed = self.lister()?.types(Hours::all())?;
        let types = listed.map_or_else(|| self.types(Hours::all()), Ok)?;
        Ok(types.into_keys().collect())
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
