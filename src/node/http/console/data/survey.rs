//! One pass over the counters: which days have any, and the sums of one day, week or month.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::engine::Grant;
use crate::events::step::Step;
use crate::model::event_key::{Day, EventType, Hour, Series};
use crate::model::{Hours, Selection};
use crate::node::http::console::problem::Problem;
use crate::node::http::console::visit::{MAX_PREFETCHED, Visit};

const MAX_COLUMNS: usize = 31;
/// A type's sums and its slot in a table that may be half empty, without its name.
const TALLY_FOOTPRINT: usize = 2 * size_of::<(String, Tally)>();

pub struct Survey {
    pub days: BTreeSet<Day>,
    pub hours: Hours,
    /// By the type's spelling in keys.
    pub tallies: HashMap<String, Tally>,
    pub unreadable: usize,
    span: Step,
    memory: Grant,
}

/// One type's counters.
#[derive(Default)]
pub struct Tally {
    /// By the hour in a day, and otherwise by the day.
    pub sums: [u64; MAX_COLUMNS],
    /// For each day, a bit for each hour that has a counter.
    counted: [u32; MAX_COLUMNS],
}

impl Survey {
    /// With no `chosen` day it keeps the latest span seen so far, so one pass is enough. A span
    /// that has yet to begin is passed over.
    pub fn take(visit: &Visit, span: Step, chosen: Option<Day>) -> Result<Survey, Problem> {
        let now = visit.this_hour();
        let start = chosen.map_or(now, |day| Hours::of_days(day, day).first);
        let mut survey = Survey {
            days: BTreeSet::new(),
            hours: span.around(start),
            tallies: HashMap::default(),
            unreadable: 0,
            span,
            memory: visit.service.engine.reserve().empty_grant(),
        };
        let (latest, mut has_found) = (survey.hours.last, false);
        visit.counters(Selection::Counters, |spelling, hour, counter| {
            survey.days.insert(hour.day());
            if chosen.is_none() && hour <= latest && (!has_found || hour > survey.hours.last) {
                survey.tallies.clear();
                (survey.hours, survey.unreadable, has_found) = (span.around(hour), 0, true);
            }
            match counter {
                _ if !survey.hours.contains(hour) => {}
                Some(counter) => survey.add(spelling, hour, counter)?,
                None => survey.unreadable += 1,
            }
            Ok(())
        })?;
        Ok(survey)
    }

    fn add(&mut self, spelling: &str, hour: Hour, count: u64) -> Result<(), Problem> {
        if !self.tallies.contains_key(spelling) {
            let footprint = (self.tallies.len() + 1) * (TALLY_FOOTPRINT + spelling.len());
            (self.memory.resize(footprint.max(self.memory.bytes())))
                .map_err(Problem::out_of_reserve)?;
            self.tallies.insert(spelling.to_owned(), Tally::default());
        }
        let tally = self.tallies.get_mut(spelling).expect("just made");
        let day = self.hours.place_of(hour) / 24;
        let column = if self.span == Step::Day {
            hour.of_day()
        } else {
            day
        };
        tally.sums[column] = tally.sums[column].saturating_add(count);
        tally.counted[day] |= 1 << hour.of_day();
        Ok(())
    }

    /// Adds the events that are numbered 0, which no counter counts.
    pub fn add_event_zeros(&mut self, visit: &Visit) -> Result<(), Problem> {
        let all = Vec::from_iter(self.hours.iter());
        let types = Vec::from_iter(
            self.tallies
                .iter()
                .map(|(name, it)| (name.clone(), it.counted)),
        );
        let hours = |counted: [u32; MAX_COLUMNS]| {
            let has_counter = move |place: &usize| counted[place / 24] >> (place % 24) & 1 == 1;
            (0..all.len()).filter(has_counter).map(|place| all[place])
        };
        let series = (types.iter())
            .flat_map(|(spelling, counted)| hours(*counted).map(move |hour| (&spelling[..], hour)));
        find_event_zeros(visit, series, |spelling, hour| self.add(spelling, hour, 1))
    }
}

fn find_event_zeros<'a>(
    visit: &Visit,
    mut series: impl Iterator<Item = (&'a str, Hour)>,
    mut found: impl FnMut(&str, Hour) -> Result<(), Problem>,
) -> Result<(), Problem> {
    loop {
        let batch = series
            .by_ref()
            .take(MAX_PREFETCHED)
            .map(|(spelling, hour)| {
                let event_type = EventType::verbatim(spelling);
                (spelling, hour, Series { event_type, hour }.keys().event(0))
            });
        let batch = Vec::from_iter(batch);
        if batch.is_empty() {
            return Ok(());
        }
        visit.prefetch(batch.iter().map(|(.., key)| key));
        for (spelling, hour, key) in batch {
            if visit.has(key)? {
                found(spelling, hour)?;
            }
        }
    }
}
