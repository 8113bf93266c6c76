//! A statement's rows as bars, if they are numbers beside a time or a label.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use maud::{Markup, html};

use super::chart::{Bar, chart};
use crate::client::display::{cell, printable};
use crate::client::table::Table;
use crate::query::Value;

/// Rows with more columns of either kind are records, rather than figures with their labels.
const MAX_LABEL_COLUMNS: usize = 2;
const MAX_CHARTS: usize = 4;
/// With the gaps between times.
const MAX_BARS: usize = 1000;
/// How many characters of labels fit under a chart, and under that of a narrow screen.
const AXIS_WIDTH: usize = 140;
const NARROW_AXIS_WIDTH: usize = 50;
/// Under more bars than this, names are shown for only some.
const MAX_NAMES: usize = 20;
const DAY: i64 = 24 * 3600;

/// A place along the axis.
struct Slot<'a> {
    /// `None` for a time that no row has.
    row: Option<&'a [Value]>,
    title: String,
    label: String,
}

/// One chart for each column of numbers.
pub fn result_chart(table: &Table) -> Option<Markup> {
    let has_number = |column: usize| table.rows.iter().any(|row| row[column].as_f64().is_some());
    let (mut figures, mut labels): (Vec<_>, Vec<_>) =
        (0..table.columns.len()).partition(|&it| table.is_numeric(it) && has_number(it));
    // As with a status code, or the hour of the day.
    if labels.is_empty() {
        labels.push(figures.remove(0));
    }
    let is_plain = |row: &Vec<Value>| row.iter().all(|value| value.depth() == 0);
    if !(2..=MAX_BARS).contains(&table.rows.len())
        || !(1..=MAX_CHARTS).contains(&figures.len())
        || labels.len() > MAX_LABEL_COLUMNS
        || !table.rows.iter().all(is_plain)
    {
        return None;
    }
    let slots = match labels[..] {
        [only] => by_time(table, only),
        _ => None,
    };
    let slots = slots.unwrap_or_else(|| by_label(table, &labels));
    let by = Vec::from_iter(labels.iter().map(|&it| printable(&table.columns[it]))).join(" and ");
    Some(html! {
        section.card #chart {
            @for column in figures {
                @let description = format!("{} by {by}", printable(&table.columns[column]));
                div.bar {
                    h2 { (description) }
                    @if let Some(highest) = table.rows.iter().map(|row| &row[column]).max() {
                        span.quiet { "Highest: " (cell(highest)) }
                    }
                }
                (chart(&description, &bars(&slots, column), true))
            }
        }
    })
}

/// In the order of the rows.
fn by_label<'a>(table: &'a Table, columns: &[usize]) -> Vec<Slot<'a>> {
    let room = AXIS_WIDTH / table.rows.len().min(MAX_NAMES) - 1;
    let slot = |row: &'a Vec<Value>| {
        let title = Vec::from_iter(columns.iter().map(|&it| cell(&row[it]))).join(" ");
        let label = match title.chars().count() <= room {
            true => title.clone(),
            false => title.chars().take(room - 1).chain(['…']).collect(),
        };
        let row = Some(&row[..]);
        Slot { row, title, label }
    };
    table.rows.iter().map(slot).collect()
}

/// Earliest first, if every row has a time. Where they keep to a step, a missing one leaves a gap.
fn by_time(table: &Table, column: usize) -> Option<Vec<Slot<'_>>> {
    let rows = table.rows.iter();
    let rows = rows.map(|row| Some((parse_time(row[column].as_str()?)?, Some(&row[..]))));
    let mut rows = rows.collect::<Option<Vec<_>>>()?;
    rows.sort_by_key(|&(time, _)| time);
    let seconds = Vec::from_iter(rows.iter().map(|(time, _)| time.as_second()));
    let (first, last) = (seconds[0], seconds[seconds.len() - 1]);
    let step = seconds.windows(2).map(|pair| pair[1] - pair[0]).min()?;
    if step > 0
        && (last - first) / step < MAX_BARS as i64
        && seconds.iter().all(|second| (second - first) % step == 0)
    {
        let all = (first..last).step_by(step as usize);
        let gaps = all.filter(|second| seconds.binary_search(second).is_err());
        rows.extend(gaps.filter_map(|second| Some((Timestamp::from_second(second).ok()?, None))));
        rows.sort_by_key(|&(time, _)| time);
    }
    let format = match last - first {
        _ if seconds.iter().all(|second| second % DAY == 0) => "%F",
        span if span >= 365 * DAY => "%F",
        span if span >= DAY => "%-d %b %R",
        _ if seconds.iter().all(|second| second % 60 == 0) => "%R",
        _ => "%T",
    };
    let slots = rows.into_iter().map(|(time, row)| Slot {
        title: row.map_or_else(|| time.to_string(), |row| cell(&row[column])),
        label: time.strftime(format).to_string(),
        row,
    });
    Some(slots.collect())
}

/// As SQL++ writes one. Without an offset, it is taken for UTC.
fn parse_time(text: &str) -> Option<Timestamp> {
    text.get(4..)?.strip_prefix('-')?;
    text.parse().ok().or_else(|| {
        let civil = text.parse::<DateTime>();
        Offset::UTC.to_timestamp(civil.ok()?).ok()
    })
}

fn bars(slots: &[Slot], column: usize) -> Vec<Bar> {
    let longest = slots.iter().map(|it| it.label.chars().count()).max();
    let needed = slots.len() * (1 + longest.unwrap_or(0));
    let labelled = needed.div_ceil(AXIS_WIDTH);
    let labelled_if_narrow = needed
        .div_ceil(NARROW_AXIS_WIDTH)
        .next_multiple_of(labelled);
    // A label that is wider than its bar would stick out at either end.
    let fits = |place: usize, every: usize| {
        place.is_multiple_of(every) && place.min(slots.len() - 1 - place) >= (every - 1) / 2
    };
    let bar = |(place, slot): (usize, &Slot)| {
        let value = slot.row.map(|row| &row[column]);
        let value = value.filter(|value| !value.is_unknown());
        Bar {
            value: value.and_then(Value::as_f64).unwrap_or(0.0),
            link: None,
            title: format!("{}: {}", slot.title, value.map_or("none".into(), cell)),
            label: fits(place, labelled).then(|| slot.label.clone()),
            is_minor: !fits(place, labelled_if_narrow),
            is_chosen: false,
            is_unfinished: false,
        }
    };
    slots.iter().enumerate().map(bar).collect()
}
