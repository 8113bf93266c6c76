//! The parts of a date: reading, adding, subtracting and truncating by them.

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};

use super::time::{EPOCH, Time};

const DAY_MILLIS: i64 = 86_400_000;

#[derive(Clone, Copy, PartialEq, strum::EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Part {
    Millennium,
    Century,
    Decade,
    Year,
    Quarter,
    /// Adding one to 31 January runs over into March.
    Month,
    /// Adding one stops at the month's last day, and a last day stays last.
    CalendarMonth,
    Week,
    IsoWeek,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    #[strum(serialize = "day_of_year", serialize = "doy")]
    DayOfYear,
    #[strum(serialize = "day_of_week", serialize = "dow")]
    DayOfWeek,
    IsoYear,
    IsoDow,
    Timezone,
    TimezoneHour,
    TimezoneMinute,
}

enum Length {
    Months(i64),
    Days(i64),
    Millis(i64),
}

impl Part {
    fn length(self) -> Option<Length> {
        Some(match self {
            Part::Millennium => Length::Months(12_000),
            Part::Century => Length::Months(1200),
            Part::Decade => Length::Months(120),
            Part::Year => Length::Months(12),
            Part::Quarter => Length::Months(3),
            Part::Month | Part::CalendarMonth => Length::Months(1),
            Part::Week => Length::Days(7),
            Part::Day => Length::Days(1),
            Part::Hour => Length::Millis(3_600_000),
            Part::Minute => Length::Millis(60_000),
            Part::Second => Length::Millis(1000),
            Part::Millisecond => Length::Millis(1),
            _ => return None,
        })
    }

    /// Whether so many of it can be added, or counted between two dates.
    pub fn is_unit(self) -> bool {
        self.length().is_some()
    }

    /// Whether a date can be truncated to it.
    pub fn is_period(self) -> bool {
        self == Part::IsoWeek || self.is_unit()
    }
}

/// Counted from January of the year 0.
fn month_number(civil: DateTime) -> i64 {
    i64::from(civil.year()) * 12 + i64::from(civil.month()) - 1
}

fn first_of_month(number: i64) -> Option<Date> {
    Date::new(
        number.div_euclid(12).try_into().ok()?,
        number.rem_euclid(12) as i8 + 1,
        1,
    )
    .ok()
}

fn add_days(date: Date, days: i64) -> Option<Date> {
    date.checked_add(SignedDuration::from_millis(days.checked_mul(DAY_MILLIS)?))
        .ok()
}

impl Time {
    pub fn part(&self, part: Part) -> i64 {
        let (civil, offset) = (self.civil, i64::from(self.offset.seconds()));
        let year = i64::from(civil.year());
        match part {
            Part::Millennium => year / 1000 + 1,
            Part::Century => year / 100 + 1,
            Part::Decade => year / 10,
            Part::Year => year,
            Part::Quarter => (i64::from(civil.month()) + 2) / 3,
            Part::Month | Part::CalendarMonth => civil.month().into(),
            Part::Week => (i64::from(civil.day_of_year()) + 6) / 7,
            Part::IsoWeek => civil.iso_week_date().week().into(),
            Part::Day => civil.day().into(),
            Part::Hour => civil.hour().into(),
            Part::Minute => civil.minute().into(),
            Part::Second => civil.second().into(),
            Part::Millisecond => civil.millisecond().into(),
            Part::DayOfYear => civil.day_of_year().into(),
            Part::DayOfWeek => civil.weekday().to_sunday_zero_offset().into(),
            Part::IsoYear => civil.iso_week_date().year().into(),
            Part::IsoDow => civil.weekday().to_monday_one_offset().into(),
            Part::Timezone => offset,
            Part::TimezoneHour => offset / 3600,
            Part::TimezoneMinute => offset % 3600 / 60,
        }
    }

    pub fn add(&self, count: i64, part: Part) -> Option<Time> {
        let date = match part.length()? {
            Length::Millis(each) => {
                let elapsed = SignedDuration::from_millis(count.checked_mul(each)?);
                return Time::at(self.since_epoch().checked_add(elapsed)?, self.zone.clone());
            }
            Length::Days(each) => add_days(self.civil.date(), count.checked_mul(each)?)?,
            Length::Months(each) => {
                let first = first_of_month(
                    month_number(self.civil).checked_add(count.checked_mul(each)?)?,
                )?;
                let day = match self.civil.day() {
                    day if part != Part::CalendarMonth => day,
                    day if day == self.civil.days_in_month() => first.days_in_month(),
                    day => day.min(first.days_in_month()),
                };
                add_days(first, i64::from(day) - 1)?
            }
        };
        Time::new(date.to_datetime(self.civil.time()), self.zone.clone())
    }

    /// How many boundaries of `part` lie between the two. Weeks are whole sevens of days, and
    /// decades and above are whole numbers of years.
    pub fn since(&self, earlier: &Time, part: Part) -> Option<i64> {
        Some(match part.length()? {
            Length::Months(each) => {
                let unit = each.min(12);
                let number = |time: &Time| month_number(time.civil).div_euclid(unit);
                (number(self) - number(earlier)) / (each / unit)
            }
            Length::Days(each) => {
                self.civil
                    .date()
                    .duration_since(earlier.civil.date())
                    .as_hours()
                    / 24
                    / each
            }
            Length::Millis(each) => {
                // Both on one clock, whatever their offsets.
                let shift = self.offset.duration_since(earlier.offset);
                let number = |elapsed: SignedDuration| {
                    elapsed.as_nanos().div_euclid(i128::from(each) * 1_000_000) as i64
                };
                number(self.civil.duration_since(EPOCH))
                    - number(earlier.civil.duration_since(EPOCH) + shift)
            }
        })
    }

    pub fn truncate(&self, part: Part) -> Option<Time> {
        let date = match (part, part.length()) {
            (Part::IsoWeek, _) => add_days(self.civil.date(), 1 - self.part(Part::IsoDow))?,
            (Part::Week, _) => add_days(self.civil.date(), -self.part(Part::DayOfWeek))?,
            (_, Some(Length::Months(each))) => {
                first_of_month(month_number(self.civil).div_euclid(each) * each)?
            }
            (_, Some(Length::Millis(each))) => {
                let excess = self
                    .civil
                    .duration_since(EPOCH)
                    .as_nanos()
                    .rem_euclid(i128::from(each) * 1_000_000);
                return Time::at(
                    self.since_epoch() - SignedDuration::from_nanos(excess as i64),
                    self.zone.clone(),
                );
            }
            _ => self.civil.date(),
        };
        Time::new(date.into(), self.zone.clone())
    }
}
