//! What `counts` and `last` share: finding a type's hours, and saying why there are none.

use jiff::Timestamp;

use super::options::connect::BucketArgs;
use super::options::period::PeriodArgs;
use super::streams::note;
use crate::client::display::printable;
use crate::events::directory::Directory;
use crate::events::period::{self, Period};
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
        Ok(OneType {
            period: period.period(now)?,
            directory: Directory::connect(&connect.options()?)?,
            event_type,
            now,
        })
    }

    pub fn name(&self) -> String {
        printable(&self.event_type.name())
    }

    /// The series of the period that may have events, earliest first.
    pub fn series(&mut self) -> anyhow::Result<Vec<Series>> {
        let hours = self.period.hours(self.now);
        if hours.count() <= MAX_GUESSED_HOURS {
            let series = hours.iter().map(|hour| Series {
                event_type: self.event_type.clone(),
                hour,
            });
            return Ok(series.collect());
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
        let types = self.directory.types(Hours::all())?;
        let names = types
            .keys()
            .filter(|it| it.follows_escape())
            .map(EventType::name);
        Ok(Some(match &alike(&self.event_type.name(), names)[..] {
            [] if types.is_empty() => "this bucket has no events at all".to_owned(),
            [] => "`tallyd types` lists those that there are".to_owned(),
            names => format!("did you mean {}?", printable(&names.join(" or "))),
        }))
    }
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
