//! A page of one type's events in one hour, from the counter down.

use axum::http::StatusCode;
use serde::Serialize;

use super::reading::{Reading, Text};
use super::value::Value;
use crate::events::reader::Extent;
use crate::model::event_key::{EventType, Hour, Keys, Series};
use crate::model::parse_counter;
use crate::node::http::console::problem::Problem;
use crate::node::http::console::visit::{MAX_PREFETCHED, Visit};

const MAX_EVENTS: usize = 200;
/// The most numbers that one page tries. A counter can be far above its events.
const MAX_TRIED: usize = 100_000;
pub const MAX_SHOWN_BYTES: usize = 16 << 10;

#[derive(Serialize)]
pub struct Events {
    #[serde(rename = "type")]
    pub name: String,
    pub hour: Text<Hour>,
    pub counter_key: String,
    pub counter: Option<u64>,
    pub count: u64,
    pub entries: Vec<Entry>,
    /// The `before` of the next page.
    pub next: Option<u64>,
    #[serde(skip)]
    pub keys: Keys,
    #[serde(skip)]
    pub before: Option<u64>,
    #[serde(skip)]
    pub limit: u64,
    #[serde(skip)]
    pub expand: bool,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Entry {
    Event {
        number: u64,
        key: String,
        value: Value,
    },
    /// Numbers that were handed out but hold no event.
    Gap { first: u64, last: u64 },
}

impl Entry {
    /// Its lowest and highest number.
    pub fn span(&self) -> (u64, u64) {
        match *self {
            Entry::Event { number, .. } => (number, number),
            Entry::Gap { first, last } => (first, last),
        }
    }
}

impl Reading for Events {
    const PARAMETERS: &[&str] = &["type", "hour", "before", "limit", "verbatim", "expand"];

    fn read(visit: &Visit) -> Result<Events, Problem> {
        let name: String = visit
            .parse("type")?
            .ok_or_else(|| Problem::missing("type"))?;
        let hour = visit.parse("hour")?.unwrap_or(visit.this_hour());
        let (before, limit) = (visit.parse::<u64>("before")?, visit.limit(MAX_EVENTS)?);
        let keys = find_keys(visit, &name, hour)?;
        let counter = visit.inspect(keys.counter(), |item, _| {
            parse_counter(item.value()).ok_or_else(|| {
                let message = format!("the value of {} is not a number", keys.counter());
                Problem::new(StatusCode::CONFLICT, message)
            })
        });
        let counter = counter?.transpose()?;
        let extent = Extent {
            counter: counter.unwrap_or(0),
            has_event_zero: visit.has(keys.event(0))?,
        };
        let lowest = u64::from(!extent.has_event_zero);
        let ceiling = before.map_or(Some(u64::MAX), |before| before.checked_sub(1));
        let numbers = ceiling
            .into_iter()
            .flat_map(|top| (lowest..=top.min(extent.counter)).rev());
        let entries = walk(visit, &keys, numbers, limit)?;
        Ok(Events {
            name,
            hour: Text(hour),
            counter_key: keys.counter().to_owned(),
            counter,
            count: extent.count(),
            next: (entries.last().map(|entry| entry.span().0)).filter(|&last| last > lowest),
            entries,
            keys,
            before,
            limit: limit as u64,
            expand: visit.flag("expand")?,
        })
    }
}

/// The escaped spelling of the type, unless the other is asked for or is the only one in use.
fn find_keys(visit: &Visit, name: &str, hour: Hour) -> Result<Keys, Problem> {
    let keys = |event_type| Series { event_type, hour }.keys();
    let (escaped, verbatim) = (name.parse().map(keys), EventType::verbatim(name));
    let is_escaped_used = (escaped.as_ref()).map_or(Ok(false), |keys| visit.has(keys.counter()))?;
    // `a%20b` is the escape of the type `a b`, and so not a spelling of the type `a%20b`.
    let may_be_unescaped = !verbatim.follows_escape() && !is_escaped_used;
    let verbatim = keys(verbatim);
    if visit.flag("verbatim")? || (may_be_unescaped && visit.has(verbatim.counter())?) {
        return Ok(verbatim);
    }
    escaped.map_err(|cause| Problem::bad_parameter("type", cause))
}

fn walk(
    visit: &Visit,
    keys: &Keys,
    numbers: impl Iterator<Item = u64> + Clone,
    mut wanted: usize,
) -> Result<Vec<Entry>, Problem> {
    let (mut entries, mut ahead, mut fetched) = (Vec::new(), numbers.clone(), 0);
    for (tried, number) in numbers.take(MAX_TRIED).enumerate() {
        if tried == fetched {
            // Batches double, so that a long gap takes few trips.
            let batch = wanted.max(tried).min(MAX_PREFETCHED);
            visit.prefetch(ahead.by_ref().take(batch).map(|it| keys.event(it)));
            fetched += batch;
        }
        let key = keys.event(number);
        match (
            Value::read(visit, key.as_bytes(), MAX_SHOWN_BYTES)?,
            entries.last_mut(),
        ) {
            (Some((value, _)), _) => {
                entries.push(Entry::Event { number, key, value });
                wanted -= 1;
                if wanted == 0 {
                    break;
                }
            }
            (None, Some(Entry::Gap { first, .. })) => *first = number,
            (None, _) => entries.push(Entry::Gap {
                first: number,
                last: number,
            }),
        }
    }
    Ok(entries)
}
