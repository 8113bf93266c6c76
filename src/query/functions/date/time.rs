//! An instant in a zone. jiff's `Zoned` ends a day short of 9999-12-31, which is a common stand-in
//! for "never", so this is kept as a civil time and an offset.

use std::ops::RangeInclusive;

use jiff::civil::{DateTime, date};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

pub const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

/// The instants whose year has four digits in every zone, as in Couchbase.
const MILLIS: RangeInclusive<f64> = -377_705_073_600_000.0..=253_402_250_399_999.0;

#[derive(Clone)]
pub struct Time {
    pub civil: DateTime,
    pub offset: Offset,
    pub zone: TimeZone,
}

impl Time {
    /// A time that the zone skips is moved forward, and one that it repeats is the earlier.
    pub fn new(civil: DateTime, zone: TimeZone) -> Option<Time> {
        match zone.to_ambiguous_timestamp(civil).offset() {
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Fold { before: offset, .. } => Some(Time {
                civil,
                offset,
                zone,
            }),
            AmbiguousOffset::Gap { before, after } => {
                let civil = civil.checked_add(after.duration_since(before)).ok()?;
                Some(Time {
                    civil,
                    offset: after,
                    zone,
                })
            }
        }
    }

    pub fn at(since_epoch: SignedDuration, zone: TimeZone) -> Option<Time> {
        let offset = zone.to_offset(nearest_timestamp(since_epoch));
        let civil = EPOCH
            .checked_add(since_epoch.checked_add(offset.duration_since(Offset::UTC))?)
            .ok()?;
        Some(Time {
            civil,
            offset,
            zone,
        })
    }

    pub fn from_millis(millis: f64, zone: TimeZone) -> Option<Time> {
        let millis = Some(millis).filter(|millis| MILLIS.contains(millis))?;
        let fraction = SignedDuration::from_nanos((millis.fract() * 1e6) as i64);
        Time::at(SignedDuration::from_millis(millis as i64) + fraction, zone)
    }

    pub fn since_epoch(&self) -> SignedDuration {
        self.civil.duration_since(EPOCH) - self.offset.duration_since(Offset::UTC)
    }

    /// To the nearest, with a half going up.
    pub fn millis(&self) -> i64 {
        let elapsed = self.since_epoch();
        elapsed.as_secs() * 1000 + i64::from(elapsed.subsec_nanos() + 500_000).div_euclid(1_000_000)
    }

    /// Such as `EST`.
    pub fn zone_abbreviation(&self) -> String {
        self.zone
            .to_offset_info(nearest_timestamp(self.since_epoch()))
            .abbreviation()
            .to_owned()
    }
}

fn nearest_timestamp(since_epoch: SignedDuration) -> Timestamp {
    let limit = if since_epoch.is_negative() {
        Timestamp::MIN
    } else {
        Timestamp::MAX
    };
    Timestamp::from_duration(since_epoch).unwrap_or(limit)
}
