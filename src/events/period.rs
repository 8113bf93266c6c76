//! Periods as people type them.

use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;

use crate::model::Hours;
use crate::model::duration::parse_duration;
use crate::model::event_key::{Day, Hour};

/// A period with no end stops this many hours from now. That allows for events stamped in any time
/// zone, and leaves out those of a clock that is years ahead.
const HOURS_AHEAD: i32 = 24;
/// A smaller number is more likely a duration that lacks its unit, and a larger one is not seconds.
const UNIX_TIMES: Range<i64> = 100_000_000..10_000_000_000;

/// One end of a period.
#[derive(Clone, Copy, Debug)]
pub enum Bound {
    Ago(Duration),
    Time(Timestamp),
    Hour(Hour),
    Day(NamedDay),
}

#[derive(Clone, Copy, Debug)]
pub enum NamedDay {
    Today,
    Yesterday,
    Date(Day),
}

impl FromStr for NamedDay {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<NamedDay, Self::Err> {
        match text.trim().to_lowercase().as_str() {
            "today" => Ok(NamedDay::Today),
            "yesterday" => Ok(NamedDay::Yesterday),
            date => (date.parse().map(NamedDay::Date)).map_err(
                |_| "expected today, yesterday, or a UTC day as YYYY-MM-DD, such as 2015-06-22",
            ),
        }
    }
}

impl NamedDay {
    pub fn day(self, now: Timestamp) -> Day {
        let today = hour_of(now).day();
        match self {
            NamedDay::Today => today,
            NamedDay::Yesterday => today.plus(-1).unwrap_or(today),
            NamedDay::Date(day) => day,
        }
    }

    pub fn hours(self, now: Timestamp) -> Hours {
        Hours::of_days(self.day(now), self.day(now))
    }
}

impl FromStr for Bound {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Bound, Self::Err> {
        let text = text.trim();
        let is_number = text.parse::<f64>().is_ok();
        // Ten digits that spell an hour before 1970 are a Unix time.
        let hour = || (text.parse().ok()).filter(|hour: &Hour| hour.day().date().year() >= 1970);
        let ago = || match text {
            "now" => Some(Duration::ZERO),
            _ => parse_duration(text).ok().filter(|_| !is_number),
        };
        let time = || match text.parse() {
            Ok(seconds) if UNIX_TIMES.contains(&seconds) => Timestamp::from_second(seconds).ok(),
            _ => (text.parse().or_else(|_| format!("{text}Z").parse())).ok(),
        };
        (text.parse().ok().map(Bound::Day))
            .or_else(|| hour().map(Bound::Hour))
            .or_else(|| ago().map(Bound::Ago))
            .or_else(|| time().map(Bound::Time))
            .ok_or("expected how long ago (90m, 12h, 7d, 2w), today, yesterday, a day (2015-06-22), an hour (2015062216) or a time (2015-06-22T16:30)")
    }
}

impl Bound {
    /// The hours that a period which starts here, and one which ends here, start and end with.
    fn hours(self, now: Timestamp) -> Hours {
        let time = match self {
            Bound::Day(day) => return day.hours(now),
            Bound::Hour(hour) => return Hours::only(hour),
            Bound::Ago(ago) => return Hours::only(hour_of(before(now, ago))),
            Bound::Time(time) => time,
        };
        Hours {
            first: hour_of(time),
            // Until 17:00 is through 16:59.
            last: hour_of(before(time, Duration::from_nanos(1))),
        }
    }
}

fn before(time: Timestamp, duration: Duration) -> Timestamp {
    time.checked_sub(duration).unwrap_or(Timestamp::MIN)
}

/// The first hour that a key can hold, for a time before that.
fn hour_of(time: Timestamp) -> Hour {
    Hour::containing(time).unwrap_or(Hours::all().first)
}

/// The last hour that is not taken for a mistake.
fn horizon(now: Timestamp) -> Hour {
    hour_of(now).plus(HOURS_AHEAD).unwrap_or(Hours::all().last)
}

/// What to show when no period is asked for: the last 24 hours, or the day of the latest event if
/// that is older.
pub fn latest(latest_event: Option<Hour>, now: Timestamp) -> Hours {
    let recent = Hours::ending_with(hour_of(now), 24);
    match latest_event {
        Some(hour) if hour < recent.first => Hours::of_days(hour.day(), hour.day()),
        Some(hour) => recent.joined(Hours::only(hour)),
        None => recent,
    }
}

/// The hours that were asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Period {
    pub first: Option<Hour>,
    pub last: Option<Hour>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the period would end at {}, before it starts at {}", end_of(.0.last), start_of(.0.first))]
pub struct Backwards(Hours);

impl Period {
    pub fn between(
        since: Option<Bound>,
        until: Option<Bound>,
        now: Timestamp,
    ) -> Result<Period, Backwards> {
        let period = Period {
            first: since.map(|bound| bound.hours(now).first),
            last: until.map(|bound| bound.hours(now).last),
        };
        match period.hours(now) {
            hours if hours.count() == 0 => Err(Backwards(hours)),
            _ => Ok(period),
        }
    }

    pub fn is_given(self) -> bool {
        self != Period::default()
    }

    /// Where to look for its events.
    pub fn hours(self, now: Timestamp) -> Hours {
        let first = self.first.unwrap_or(Hours::all().first);
        let open_end = Some(horizon(now)).filter(|&horizon| horizon >= first);
        let last = self.last.or(open_end).unwrap_or(Hours::all().last);
        Hours { first, last }
    }

    /// What to show of it, given the hours that its events were `found` in. An open end is now,
    /// unless there are later events.
    pub fn shown(self, found: Option<Hours>, now: Timestamp) -> Hours {
        let latest = found.map_or(hour_of(now), |it| it.last.max(hour_of(now)));
        let last = self.last.or(self.first.max(Some(latest))).unwrap_or(latest);
        let first = self.first.or(found.map(|it| it.first)).unwrap_or(last);
        Hours { first, last }
    }
}

impl From<Hours> for Period {
    fn from(hours: Hours) -> Period {
        Period {
            first: Some(hours.first),
            last: Some(hours.last),
        }
    }
}

/// Such as `2015-06-22 16:00`, which reads back as a [`Bound`].
pub fn start_of(hour: Hour) -> String {
    format!("{} {:02}:00", hour.day(), hour.of_day())
}

/// Such as `2015-06-22 16:59`.
pub fn end_of(hour: Hour) -> String {
    format!("{} {:02}:59", hour.day(), hour.of_day())
}

/// The day, if they are just one.
pub fn whole_day(hours: Hours) -> Option<Day> {
    let day = hours.first.day();
    (hours == Hours::of_days(day, day)).then_some(day)
}

/// Such as `on 2015-06-22`, to follow a noun.
pub fn describe(hours: Hours) -> String {
    let (first, last) = (hours.first.day(), hours.last.day());
    match whole_day(hours) {
        Some(day) => format!("on {day}"),
        None if hours == Hours::of_days(first, last) => format!("from {first} to {last}"),
        None => format!("from {} to {}", start_of(hours.first), end_of(hours.last)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn now() -> Timestamp {
        "2016-03-01T10:20:00Z".parse().unwrap()
    }

    fn hours(first: &str, last: &str) -> Hours {
        [first, last].map(String::from).try_into().unwrap()
    }

    #[test]
    fn a_bound_starts_and_ends_a_period_at_whole_hours() {
        for (text, first, last) in [
            ("7d", "2016022310", "2016022310"),
            ("30m", "2016030109", "2016030109"),
            ("now", "2016030110", "2016030110"),
            ("Today", "2016030100", "2016030123"),
            ("yesterday", "2016022900", "2016022923"),
            ("2015-06-22", "2015062200", "2015062223"),
            ("2015062216", "2015062216", "2015062216"),
            ("2015-06-22 16:30", "2015062216", "2015062216"),
            ("2015-06-22T17:00", "2015062217", "2015062216"),
            ("2015-06-22T00:30:00+02:00", "2015062122", "2015062122"),
            ("1701010101", "2023112614", "2023112614"),
            ("999999w", "0000010100", "0000010100"),
        ] {
            let bound: Bound = text.parse().expect(text);
            assert_eq!(bound.hours(now()), hours(first, last), "{text}");
        }
        for text in ["7", "", "-7d", "soon", "2015-02-30", "01/02/2015"] {
            assert!(text.parse::<Bound>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_open_period_reaches_a_day_ahead_unless_it_starts_later() {
        let since = |text: &str| Period::between(text.parse().ok(), None, now()).unwrap();
        assert_eq!(since("1h").hours(now()), hours("2016030109", "2016030210"));
        assert_eq!(since("2062-01-01").hours(now()).last, Hours::all().last);
        assert!(Period::between("1h".parse().ok(), "1d".parse().ok(), now()).is_err());
    }
}
