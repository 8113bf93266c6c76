//! The events of a period that hold some text or have some value in a field.

mod findings;
mod statement;
mod sweep;

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::events::MAX_SHOWN_BYTES;
use super::reading::{Effort, Reading, Text};
use super::value::Value;
use crate::events::period::{self, Period};
use crate::events::step::Step;
use crate::model::event_key::{EventType, Hour, Series};
use crate::model::{Hours, Selection};
use crate::node::http::console::problem::Problem;
use crate::node::http::console::visit::Visit;
use crate::node::threads::on_query_thread;
use findings::Findings;
pub use statement::Test;
use sweep::Sweep;

const DEFAULT_SECONDS: u64 = 5;
pub const MAX_SECONDS: u64 = 30;
const MAX_EVENTS: usize = 200;
const MAX_TYPES: usize = 12;
/// A week and a day of hours, so that `since=7d` has a bar for each.
const MAX_BARS: usize = 192;

#[derive(Serialize)]
pub struct Search {
    first_hour: Text<Hour>,
    last_hour: Text<Hour>,
    pub total: u64,
    complete: bool,
    /// Every later hour was searched whole.
    pub stopped_in: Option<Text<Hour>>,
    pub too_large: u64,
    pub step: Text<Step>,
    pub bars: Vec<Bar>,
    pub type_count: usize,
    /// Those with the most matches.
    pub types: Vec<TypeTotal>,
    pub events: Vec<Match>,
    #[serde(skip)]
    pub hours: Hours,
    /// The hour that `events` is narrowed to.
    #[serde(skip)]
    pub chosen: Option<Hour>,
    #[serde(skip)]
    pub seconds: u64,
}

#[derive(Serialize)]
pub struct Bar {
    first_hour: Text<Hour>,
    pub count: u64,
    #[serde(skip)]
    pub hours: Hours,
}

#[derive(Serialize)]
pub struct TypeTotal {
    #[serde(rename = "type")]
    pub name: String,
    pub verbatim: bool,
    pub total: u64,
}

#[derive(Serialize)]
pub struct Match {
    #[serde(rename = "type")]
    pub name: String,
    pub verbatim: bool,
    pub hour: Text<Hour>,
    pub number: u64,
    pub key: String,
    pub value: Value,
}

/// What the page shows beside its form: nothing until something is asked, and then even a mistake.
pub struct SearchPage(pub Option<Result<Search, Problem>>);

impl Reading for SearchPage {
    const PARAMETERS: &[&str] = Search::PARAMETERS;
    const EFFORT: Effort = Search::EFFORT;

    fn read(visit: &Visit) -> Result<SearchPage, Problem> {
        let is_asked = (Search::PARAMETERS.iter()).any(|name| visit.bytes(name).is_some());
        Ok(SearchPage(is_asked.then(|| Search::read(visit))))
    }
}

impl Reading for Search {
    const PARAMETERS: &[&str] = &[
        "text", "field", "test", "value", "type", "verbatim", "since", "until", "hour", "limit",
        "seconds",
    ];
    const EFFORT: Effort = Effort::Search;

    fn read(visit: &Visit) -> Result<Search, Problem> {
        let now = visit.now();
        let (limit, chosen) = (visit.limit(MAX_EVENTS)?, visit.parse("hour")?);
        let seconds = visit.number("seconds", DEFAULT_SECONDS, MAX_SECONDS)?;
        let mut period = Period::between(visit.parse("since")?, visit.parse("until")?, now)
            .map_err(|cause| Problem::bad_parameter("until", cause))?;
        let only = match visit.flag("verbatim")? {
            true => visit
                .parse("type")?
                .map(|it: String| EventType::verbatim(&it)),
            false => visit.parse("type")?,
        };
        let question = statement::question(visit, only.as_ref())?;

        let counted = match period.first.zip(period.last) {
            Some(_) => None,
            None => hours_with_counters(visit, only.as_ref(), period.hours(now))?,
        };
        if !period.is_given() {
            period = period::latest(counted.map(|it| it.last), now).into();
        }
        let database = &visit.database;
        let sweep = Sweep {
            database,
            question,
            deadline: Instant::now() + Duration::from_secs(seconds),
        };
        let mut findings = Findings::new((limit, chosen), database.engine.reserve());
        let stopped_in = on_query_thread(|| sweep.run(period.hours(now), &mut findings));
        let stopped_in = (stopped_in.map_err(Problem::internal)?).map_err(Problem::unavailable)?;

        let found = findings.by_hour.keys().map(|&hour| Hours::only(hour));
        let hours = period.shown(found.chain(counted).reduce(Hours::joined), now);
        let step = Step::fitting(hours, MAX_BARS);
        let bar = |hours: Hours| Bar {
            first_hour: Text(hours.first),
            count: (findings
                .by_hour
                .range(hours.first..=hours.last)
                .map(|it| it.1))
            .sum(),
            hours,
        };
        Ok(Search {
            first_hour: Text(hours.first),
            last_hour: Text(hours.last),
            total: findings.by_hour.values().sum(),
            complete: stopped_in.is_none() && findings.too_large == 0,
            stopped_in: stopped_in.map(Text),
            too_large: findings.too_large,
            step: Text(step),
            bars: step.cut(hours).map(bar).collect(),
            type_count: findings.by_type.len(),
            types: commonest_types(&findings),
            events: newest_events(visit, &findings)?,
            hours,
            chosen,
            seconds,
        })
    }
}

/// From the first to the last. They give a period the ends that it lacks.
fn hours_with_counters(
    visit: &Visit,
    only: Option<&EventType>,
    within: Hours,
) -> Result<Option<Hours>, Problem> {
    let mut hours: Option<Hours> = None;
    visit.counters(Selection::counters_in(only, within), |_, hour, _| {
        let hour = Hours::only(hour);
        hours = Some(hours.map_or(hour, |hours| hours.joined(hour)));
        Ok(())
    })?;
    Ok(hours)
}

fn commonest_types(findings: &Findings) -> Vec<TypeTotal> {
    let mut types = Vec::from_iter(&findings.by_type);
    types.sort_by_key(|&(_, total)| Reverse(total));
    let types = types.into_iter().take(MAX_TYPES);
    let describe = types.map(|(event_type, &total)| TypeTotal {
        name: event_type.label(),
        verbatim: !event_type.follows_escape(),
        total,
    });
    describe.collect()
}

/// One that has gone since it matched is left out.
fn newest_events(visit: &Visit, findings: &Findings) -> Result<Vec<Match>, Problem> {
    let places = Vec::from_iter(findings.newest().map(|place| {
        let (event_type, hour) = (place.event_type.clone(), place.hour);
        let key = Series { event_type, hour }.keys().event(place.number);
        (place, key)
    }));
    visit.prefetch(places.iter().map(|(_, key)| key));
    let mut events = Vec::new();
    for (place, key) in places {
        let found = Value::read(visit, key.as_bytes(), MAX_SHOWN_BYTES)?;
        events.extend(found.map(|(value, _)| Match {
            name: place.event_type.label(),
            verbatim: !place.event_type.follows_escape(),
            hour: Text(place.hour),
            number: place.number,
            key,
            value,
        }));
    }
    Ok(events)
}
