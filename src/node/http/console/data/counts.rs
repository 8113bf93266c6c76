//! A day's counts by type and hour, found by walking the counter keys.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::str::FromStr;

use foldhash::HashMap;
use serde::Serialize;

use super::reading::{Reading, Text};
use crate::cluster::Scan;
use crate::engine::Scanned;
use crate::events::reader::Extent;
use crate::model::event_key::{Day, EventType, Series, split_counter_key};
use crate::model::{Selection, parse_counter};
use crate::node::http::console::problem::Problem;
use crate::node::http::console::visit::{MAX_PREFETCHED, Visit};

const MAX_ROWS: usize = 1000;

#[derive(Serialize)]
pub struct Counts {
    pub day: Text<Day>,
    /// Every day that has a counter, earliest first.
    pub days: Vec<Text<Day>>,
    /// This, `hours` and `type_count` cover every type that passes the filter.
    pub total: u64,
    pub hours: [u64; 24],
    pub type_count: usize,
    pub unreadable_counters: usize,
    pub offset: usize,
    pub limit: usize,
    pub types: Vec<Row>,
    #[serde(skip)]
    pub filter: String,
    #[serde(skip)]
    pub order: Order,
    #[serde(skip)]
    pub largest_cell: u64,
}

#[derive(Serialize)]
pub struct Row {
    #[serde(rename = "type")]
    pub name: String,
    /// Whether the type's keys hold its name unescaped, unlike those that `tallyd ingest` makes.
    pub verbatim: bool,
    pub total: u64,
    pub hours: [u64; 24],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Total,
    Name,
    Hour(usize),
}

impl FromStr for Order {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Order, Self::Err> {
        match (text, text.parse()) {
            ("total", _) => Ok(Order::Total),
            ("name", _) => Ok(Order::Name),
            (_, Ok(hour @ 0..24)) => Ok(Order::Hour(hour)),
            _ => Err("expected total, name, or an hour from 0 to 23"),
        }
    }
}

impl Reading for Counts {
    const PARAMETERS: &[&str] = &["day", "filter", "sort", "offset", "limit"];
    const SCANS: bool = true;

    fn read(visit: &Visit) -> Result<Counts, Problem> {
        let filter: String = visit.parse("filter")?.unwrap_or_default();
        let order = visit.parse("sort")?.unwrap_or(Order::Total);
        let offset = visit.parse("offset")?.unwrap_or(0);
        let limit = visit.limit(MAX_ROWS)?;
        let survey = Survey::take(visit, visit.parse("day")?)?;
        let day = survey.day.unwrap_or(visit.this_hour().day());

        let wanted = filter.trim().to_lowercase();
        let tallies: Vec<Tally> = (survey.counters.iter())
            .map(|(spelling, counters)| Tally::new(spelling, counters))
            .filter(|tally| tally.name.to_lowercase().contains(&wanted))
            .collect();
        let mut rows = Vec::new();
        for batch in tallies.chunks(MAX_PREFETCHED / 24) {
            let hours = batch.iter().flat_map(|tally| tally.hours(day));
            visit.prefetch(hours.map(|(.., event_zero)| event_zero));
            for tally in batch {
                rows.extend(Row::read(visit, tally, day)?);
            }
        }
        rows.sort_by(|a, b| a.rank(order).cmp(&b.rank(order)));
        let hours = std::array::from_fn(|hour| sum(rows.iter().map(|row| row.hours[hour])));
        Ok(Counts {
            day: Text(day),
            days: survey.days.into_iter().map(Text).collect(),
            total: sum(hours),
            hours,
            type_count: rows.len(),
            unreadable_counters: survey.unreadable,
            largest_cell: rows.iter().flat_map(|row| row.hours).max().unwrap_or(0),
            types: rows.into_iter().skip(offset).take(limit).collect(),
            offset,
            limit,
            filter,
            order,
        })
    }
}

type Counters = [Option<u64>; 24];

/// Which days have counters, and the counters of one of them.
#[derive(Default)]
struct Survey {
    days: BTreeSet<Day>,
    day: Option<Day>,
    /// By the type's spelling in keys.
    counters: HashMap<String, Counters>,
    unreadable: usize,
}

impl Survey {
    /// With no `chosen` day it keeps the latest seen so far, so one pass is enough.
    fn take(visit: &Visit, chosen: Option<Day>) -> Result<Survey, Problem> {
        let mut survey = Survey {
            day: chosen,
            ..Survey::default()
        };
        let mut scan = Scan::items(Selection::Counters);
        while !scan.is_done() {
            visit.step(&mut scan, |Scanned { item, .. }| {
                let Some((spelling, hour)) = split_counter_key(item.key) else {
                    return;
                };
                survey.days.insert(hour.day());
                let day = Some(hour.day());
                if chosen.is_none() && day > survey.day {
                    survey.counters.clear();
                    (survey.day, survey.unreadable) = (day, 0);
                }
                if day == survey.day {
                    let counter = parse_counter(item.value);
                    survey.unreadable += usize::from(counter.is_none());
                    survey.counters.entry(spelling.to_owned()).or_default()[hour.of_day()] =
                        counter;
                }
            })?;
        }
        Ok(survey)
    }
}

/// One type's counters for a day.
struct Tally<'a> {
    name: String,
    verbatim: bool,
    event_type: EventType,
    counters: &'a Counters,
}

impl<'a> Tally<'a> {
    fn new(spelling: &str, counters: &'a Counters) -> Tally<'a> {
        let event_type = EventType::verbatim(spelling);
        let verbatim = !event_type.follows_escape();
        let name = if verbatim {
            spelling.to_owned()
        } else {
            event_type.name()
        };
        Tally {
            name,
            verbatim,
            event_type,
            counters,
        }
    }

    /// Each hour that has a counter, with that and the key of its event 0.
    fn hours(&self, day: Day) -> impl Iterator<Item = (usize, u64, String)> {
        let series = Series::of_day(&self.event_type, day);
        let counters = self.counters.iter().enumerate();
        counters.filter_map(move |(hour, &counter)| {
            Some((hour, counter?, series[hour].keys().event(0)))
        })
    }
}

impl Row {
    /// `None` if it has no events.
    fn read(visit: &Visit, tally: &Tally, day: Day) -> Result<Option<Row>, Problem> {
        let mut hours = [0; 24];
        for (hour, counter, event_zero) in tally.hours(day) {
            let has_event_zero = visit.has(event_zero)?;
            hours[hour] = Extent {
                counter,
                has_event_zero,
            }
            .count();
        }
        let total = sum(hours);
        Ok((total > 0).then(|| Row {
            name: tally.name.clone(),
            verbatim: tally.verbatim,
            total,
            hours,
        }))
    }

    fn rank(&self, order: Order) -> impl Ord {
        let size = match order {
            Order::Total => (self.total, 0),
            Order::Name => (0, 0),
            Order::Hour(hour) => (self.hours[hour], self.total),
        };
        (Reverse(size), &self.name, self.verbatim)
    }
}

fn sum(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}
