//! Cutting a period into bars that follow the calendar.

use super::period::start_of;
use crate::model::Hours;
use crate::model::event_key::Hour;

/// How long one bar of a chart is.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Step {
    Hour,
    Day,
    Week,
    Month,
    Year,
}

impl Step {
    /// The shortest that cuts `hours` into about `most` bars or fewer.
    pub fn fitting(hours: Hours, most: usize) -> Step {
        let lengths = [(Step::Hour, 1), (Step::Day, 24), (Step::Month, 31 * 24)];
        let mut fitting = lengths
            .into_iter()
            .filter(|it| hours.count() <= most * it.1);
        fitting.next().map_or(Step::Year, |(step, _)| step)
    }

    /// The hour, day, week from Monday, month or year that holds `hour`.
    pub fn around(self, hour: Hour) -> Hours {
        let (day, date) = (hour.day(), hour.day().date());
        let (past, length) = match self {
            Step::Hour => return Hours::only(hour),
            Step::Day => (0, 1),
            Step::Week => (date.weekday().to_monday_zero_offset().into(), 7),
            Step::Month => (i32::from(date.day()) - 1, date.days_in_month().into()),
            Step::Year => (
                i32::from(date.day_of_year()) - 1,
                date.days_in_year().into(),
            ),
        };
        Hours::of_days(
            day.plus(-past).unwrap_or(Hours::all().first.day()),
            (day.plus(length - past - 1)).unwrap_or(Hours::all().last.day()),
        )
    }

    /// The first and the last bar may be shorter than the others.
    pub fn cut(self, hours: Hours) -> impl Iterator<Item = Hours> {
        let bar = move |hour| {
            hours
                .contains(hour)
                .then(|| self.around(hour).within(hours))
        };
        std::iter::successors(bar(hours.first), move |last| bar(last.last.plus(1)?))
    }

    /// Names the bar that starts with `hour`.
    pub fn label(self, hour: Hour) -> String {
        let date = hour.day().date();
        match self {
            Step::Hour => start_of(hour),
            Step::Day | Step::Week => date.to_string(),
            Step::Month => date.strftime("%Y-%m").to_string(),
            Step::Year => date.strftime("%Y").to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hours(first: &str, last: &str) -> Hours {
        [first, last].map(String::from).try_into().unwrap()
    }

    #[test]
    fn bars_follow_the_calendar() {
        let cut = |step: Step| Vec::from_iter(step.cut(hours("2016022805", "2016030102")));
        let (february, march) = (
            hours("2016022805", "2016022923"),
            hours("2016030100", "2016030102"),
        );
        assert_eq!(cut(Step::Month), [february, march]);
        let (sunday, rest) = (
            hours("2016022805", "2016022823"),
            hours("2016022900", "2016030102"),
        );
        assert_eq!(cut(Step::Week), [sunday, rest]);
        assert_eq!(cut(Step::Hour).len(), 19 + 24 + 3);
        assert_eq!(Step::Year.cut(Hours::all()).count(), 10_000);
    }
}
