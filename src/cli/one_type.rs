//! What `counts` and `last` share: finding a type's hours, and saying why there are none.

use jiff::Timestamp;

use super::options::connect::BucketArgs;
use super::options::period::PeriodArgs;
use super::streams::note;
use crate::client::display::printable;
use crate::events::directory::Directory;
use crate::events::period::{self, Period};
use crate::events::reader::readable_extents;
use crate::model::Hours;
use crate::model::event_key::{EventType, Series};

/// Up to this many hours are each asked for by key, which memcached too answers at once.
const MAX_GUESSED_HOURS: usize = 93 * 24;
const MAX_SUGGESTIONS: usize = 5;
/// By Jaro's measure, from 0 to 1.
const LEAST_LIKENESS: f64 = 0.8;

pub struct OneType {
    pub directory: Directory,
    pub event_type: EventType,
    pub period: Period,
    pub now: Timestamp,
}

impl OneType {
    pub fn connect(
        event_type: EventType,
        period: &PeriodArgs,
        connect: &BucketArgs,
    ) -> anyhow::Result<OneType> {
        let now = Timestamp::now();
        let period = period.period(now)?;
        let mut directory = Directory::connect(&connect.options()?)?;
        Ok(OneType {
            event_type: spelling_in_use(&mut directory, event_type, period.hours(now))?,
            period,
            directory,
            now,
        })
    }

    pub fn name(&self) -> String {
        printable(&self.event_type.label())
    }

    /// The series of the period that may have events, earliest first.
    pub fn series(&mut self) -> anyhow::Result<Vec<Series>> {
        let hours = self.period.hours(self.now);
        if let Some(series) = guessed_series(&self.event_type, hours) {
            return Ok(series);
        }
        let onwards = Hours {
            last: self.period.last.unwrap_or(Hours::all().last),
            ..hours
        };
        let mut series = self.directory.series(Some(&self.event_type), onwards)?;
        let future = series.split_off(series.partition_point(|it| hours.contains(it.hour)));
        if let Some(Series { hour, .. }) = future.first() {
            let (name, day) = (self.name(), hour.day());
            note(format!(
                "{name} has events dated in the future, which are left out; see them with --since {day}"
            ));
        }
        Ok(series)
    }

    /// For when the period has no events. A server that cannot list its counters gives no hint.
    pub fn explain_absence(&mut self) {
        let when = if self.period.is_given() {
            " in this period"
        } else {
            ""
        };
        let hint = self.hint().ok().flatten();
        let hint = hint.map(|hint| format!("; {hint}")).unwrap_or_default();
        note(format!("no events of type {}{when}{hint}", self.name()));
    }

    fn hint(&mut self) -> anyhow::Result<Option<String>> {
        let series = (self.directory).series(Some(&self.event_type), Hours::all())?;
        if let Some((first, last)) = series.first().zip(series.last()) {
            let found = Hours::only(first.hour).joined(Hours::only(last.hour));
            let is_elsewhere = !series
                .iter()
                .any(|it| self.period.hours(self.now).contains(it.hour));
            return Ok(is_elsewhere.then(|| format!("it has some {}", period::describe(found))));
        }
        let types = self.directory.type_names()?;
        let names = types.iter().map(EventType::label);
        Ok(Some(match &alike(&self.event_type.label(), names)[..] {
            [] if types.is_empty() => "this bucket has no events at all".to_owned(),
            [] => "`tallyd types` lists those that there are".to_owned(),
            names => format!("did you mean {}?", printable(&names.join(" or "))),
        }))
    }
}

fn guessed_series(event_type: &EventType, hours: Hours) -> Option<Vec<Series>> {
    let series = |hour| Series {
        event_type: event_type.clone(),
        hour,
    };
    (hours.count() <= MAX_GUESSED_HOURS).then(|| hours.iter().map(series).collect())
}

/// A writer may have put a name such as `100%` in its keys without the escape.
fn spelling_in_use(
    directory: &mut Directory,
    escaped: EventType,
    hours: Hours,
) -> anyhow::Result<EventType> {
    let mut has_events = |event_type: &EventType| {
        let Some(series) = guessed_series(event_type, hours) else {
            return anyhow::Ok(!directory.series(Some(event_type), hours)?.is_empty());
        };
        let extents = readable_extents(&mut directory.client, &series)?;
        Ok(extents.iter().flatten().any(|it| it.count() > 0))
    };
    let verbatim = EventType::verbatim(&escaped.name());
    let is_meant = !verbatim.follows_escape() && !has_events(&escaped)? && has_events(&verbatim)?;
    Ok(if is_meant { verbatim } else { escaped })
}

/// The names that differ from `wanted` only in case, or else those most like it.
fn alike(wanted: &str, names: impl Iterator<Item = String>) -> Vec<String> {
    let wanted = wanted.to_lowercase();
    let likeness = |name: &str| match name.to_lowercase() {
        name if name.contains(&wanted) => strsim::jaro(&wanted, &name).max(LEAST_LIKENESS),
        name => strsim::jaro(&wanted, &name),
    };
    let mut scored = Vec::from_iter(names.map(|name| (likeness(&name), name)));
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let has_equal = scored.first().is_some_and(|best| best.0 >= 1.0);
    let least = if has_equal { 1.0 } else { LEAST_LIKENESS };
    let good = scored.into_iter().take_while(|it| it.0 >= least);
    good.take(MAX_SUGGESTIONS).map(|(_, name)| name).collect()
}
