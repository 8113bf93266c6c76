//! The options that choose which hours' events are read.

use jiff::Timestamp;

use crate::events::period::{Bound, NamedDay, Period};
use crate::model::Hours;
use crate::model::event_key::Hour;

#[derive(clap::Args)]
#[command(next_help_heading = "Period, in whole UTC hours")]
pub struct PeriodArgs {
    /// Start at 12h or 7d ago, yesterday, 2015-06-22 or 2015-06-22T16:30
    #[arg(long, value_name = "WHEN")]
    since: Option<Bound>,

    /// End there, in the same forms; a day is included
    #[arg(long, value_name = "WHEN")]
    until: Option<Bound>,

    /// One day: today, yesterday or YYYY-MM-DD
    #[arg(long, value_name = "DAY", conflicts_with_all = ["since", "until"])]
    day: Option<NamedDay>,

    /// One hour
    #[arg(long, value_name = "YYYYMMDDHH", conflicts_with_all = ["since", "until", "day"])]
    hour: Option<Hour>,
}

impl PeriodArgs {
    pub fn period(&self, now: Timestamp) -> anyhow::Result<Period> {
        let day = self.day.map(|day| day.hours(now));
        Ok(match day.or(self.hour.map(Hours::only)) {
            Some(hours) => hours.into(),
            None => Period::between(self.since, self.until, now)?,
        })
    }
}
