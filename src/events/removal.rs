//! How much a retention would remove.

use std::collections::BTreeSet;
use std::fmt;
use std::num::NonZeroU32;

use indicatif::HumanCount;
use jiff::Timestamp;

use super::directory::Directory;
use super::error::Error;
use crate::client::{Buckets, ConnectOptions};
use crate::model::event_key::Hour;
use crate::model::{Hours, Retention, bucket_of};

/// By the counters, so it includes gaps and events that have expired.
pub struct Removal {
    events: u64,
    types: usize,
    hours: Hours,
}

impl Removal {
    /// `None` if no collection of the bucket that `options` names has events older than `period`.
    pub fn by(options: &ConnectOptions, period: NonZeroU32) -> Result<Option<Removal>, Error> {
        let mut directory = Directory::connect(options)?;
        let now = directory.client.server_time()?.ok_or(Error::NoServerTime)?;
        let horizon = Retention::default()
            .with_period(Some(period), now as u32)
            .horizon;
        let last = Timestamp::from_second(i64::from(horizon) - 1).ok();
        let Some(last) = last.and_then(Hour::containing).filter(|_| horizon > 0) else {
            return Ok(None);
        };
        let old = Hours {
            last,
            ..Hours::all()
        };
        let mut types = Vec::from_iter(directory.types(old)?);
        for name in Buckets::connect(options)?.keyspaces()? {
            if name != options.bucket && bucket_of(&name) == options.bucket {
                types.extend(Directory::connect(&options.in_bucket(&name))?.types(old)?);
            }
        }
        let hours = types.iter().map(|(_, it)| it.hours).reduce(Hours::joined);
        Ok(hours.map(|hours| Removal {
            events: types
                .iter()
                .fold(0, |sum, (_, it)| sum.saturating_add(it.count)),
            types: BTreeSet::from_iter(types.iter().map(|(name, _)| name)).len(),
            hours,
        }))
    }
}

impl fmt::Display for Removal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let plural = |count| if count == 1 { "" } else { "s" };
        let (events, types) = (self.events, self.types as u64);
        let time = |hour: Hour| format!("{} {:02}", hour.day(), hour.of_day());
        write!(
            f,
            "{} event{} of {types} type{}, from {}:00 to {}:59 UTC",
            HumanCount(events),
            plural(events),
            plural(types),
            time(self.hours.first),
            time(self.hours.last),
        )
    }
}
