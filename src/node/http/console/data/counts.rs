//! The counts of a day by type and hour, or of a week or month by type and day.

use std::cmp::Reverse;
use std::ops::Deref;
use std::str::FromStr;

use serde::Serialize;

use super::reading::{Effort, Reading, Text};
use super::survey::Survey;
use crate::events::period::NamedDay;
use crate::events::step::Step;
use crate::model::Hours;
use crate::model::event_key::{Day, EventType};
use crate::node::http::console::problem::Problem;
use crate::node::http::console::visit::Visit;

const MAX_ROWS: usize = 1000;

#[derive(Serialize)]
pub struct Counts {
    pub day: Text<Day>,
    pub span: Text<Step>,
    first_day: Text<Day>,
    last_day: Text<Day>,
    /// Every day that has a counter, earliest first.
    pub days: Vec<Text<Day>>,
    /// This, `cells` and `type_count` cover every type that passes the filter.
    pub total: u64,
    #[serde(flatten)]
    pub cells: Cells,
    pub type_count: usize,
    pub unreadable_counters: usize,
    pub offset: usize,
    pub limit: usize,
    pub types: Vec<Row>,
    #[serde(skip)]
    pub hours: Hours,
    #[serde(skip)]
    pub columns: Vec<Hours>,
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
    #[serde(flatten)]
    pub cells: Cells,
}

/// A count for each column.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cells {
    Hours(Vec<u64>),
    Daily(Vec<u64>),
}

impl Deref for Cells {
    type Target = [u64];

    fn deref(&self) -> &[u64] {
        let (Cells::Hours(counts) | Cells::Daily(counts)) = self;
        counts
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Total,
    Name,
    Column(usize),
}

const BAD_ORDER: &str =
    "expected total, name, or a column from 0: an hour of a day, or a day of a week or month";

impl FromStr for Order {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Order, Self::Err> {
        match text {
            "total" => Ok(Order::Total),
            "name" => Ok(Order::Name),
            column => column.parse().map(Order::Column).map_err(|_| BAD_ORDER),
        }
    }
}

impl Reading for Counts {
    const PARAMETERS: &[&str] = &["day", "span", "filter", "sort", "offset", "limit"];
    const EFFORT: Effort = Effort::Scan;

    fn read(visit: &Visit) -> Result<Counts, Problem> {
        let filter: String = visit.parse("filter")?.unwrap_or_default();
        let order = visit.parse("sort")?.unwrap_or(Order::Total);
        let offset = visit.parse("offset")?.unwrap_or(0);
        let limit = visit.limit(MAX_ROWS)?;
        let (span, step, cells): (_, _, fn(_) -> _) = match visit.parse("span") {
            Ok(None | Some(Step::Day)) => (Step::Day, Step::Hour, Cells::Hours),
            Ok(Some(span @ (Step::Week | Step::Month))) => (span, Step::Day, Cells::Daily),
            _ => {
                return Err(Problem::bad_parameter(
                    "span",
                    "expected day, week or month",
                ));
            }
        };
        let chosen = visit.parse("day")?.map(|it: NamedDay| it.day(visit.now()));
        let mut survey = Survey::take(visit, span, chosen)?;
        let (hours, today) = (survey.hours, visit.this_hour().day());
        let columns = Vec::from_iter(step.cut(hours));
        if matches!(order, Order::Column(column) if column >= columns.len()) {
            return Err(Problem::bad_parameter("sort", BAD_ORDER));
        }

        let wanted = filter.trim().to_lowercase();
        let is_wanted = |it: &str| {
            EventType::verbatim(it)
                .label()
                .to_lowercase()
                .contains(&wanted)
        };
        survey.tallies.retain(|spelling, _| is_wanted(spelling));
        survey.add_event_zeros(visit)?;
        let rows = survey.tallies.drain().map(|(spelling, tally)| {
            let event_type = EventType::verbatim(&spelling);
            Row {
                name: event_type.label(),
                verbatim: !event_type.follows_escape(),
                total: sum(tally.sums),
                cells: cells(tally.sums[..columns.len()].to_vec()),
            }
        });
        let mut rows = Vec::from_iter(rows.filter(|row| row.total > 0));
        rows.sort_by(|a, b| a.rank(order).cmp(&b.rank(order)));
        let totals = (0..columns.len()).map(|column| sum(rows.iter().map(|row| row.cells[column])));
        let totals = cells(totals.collect());
        let latest = survey
            .days
            .range(..=today.min(hours.last.day()))
            .next_back();
        let latest = latest.copied().filter(|&day| day >= hours.first.day());
        Ok(Counts {
            day: Text(chosen.or(latest).unwrap_or(today)),
            span: Text(span),
            first_day: Text(hours.first.day()),
            last_day: Text(hours.last.day()),
            days: survey.days.into_iter().map(Text).collect(),
            total: sum(totals.iter().copied()),
            cells: totals,
            type_count: rows.len(),
            unreadable_counters: survey.unreadable,
            largest_cell: *rows.iter().flat_map(|row| &*row.cells).max().unwrap_or(&0),
            types: rows.into_iter().skip(offset).take(limit).collect(),
            offset,
            limit,
            hours,
            columns,
            filter,
            order,
        })
    }
}

impl Row {
    fn rank(&self, order: Order) -> impl Ord {
        let size = match order {
            Order::Total => (self.total, 0),
            Order::Name => (0, 0),
            Order::Column(column) => (self.cells[column], self.total),
        };
        (Reverse(size), &self.name, self.verbatim)
    }
}

fn sum(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}
