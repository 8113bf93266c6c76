//! How long a bucket keeps events, by the hour in their keys.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::event_key::{Hour, hour_of};

const HOUR: u32 = 3600;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retention {
    /// In seconds.
    pub period: Option<NonZeroU32>,
    /// The Unix time of the first hour that is kept, or 0 for all. What is before it may be partly
    /// removed, so no later period or clock moves it back.
    pub horizon: u32,
}

impl Retention {
    /// An hour goes once all of it is older than the period.
    #[inline]
    pub fn as_of(self, now: u32) -> Retention {
        let oldest = (self.period).map_or(0, |period| now.saturating_sub(period.get()));
        Retention {
            horizon: self.horizon.max(oldest - oldest % HOUR),
            ..self
        }
    }

    pub fn with_period(self, period: Option<NonZeroU32>, now: u32) -> Retention {
        Retention { period, ..self }.as_of(now)
    }

    /// An empty bucket has no partly removed hours, so it starts afresh.
    pub fn after_flush(self, now: u32) -> Retention {
        Retention::default().with_period(self.period, now)
    }

    /// Whether it is the key of an event or a counter from before the horizon.
    #[inline(always)]
    pub fn has_removed(self, key: &[u8]) -> bool {
        self.horizon > 0 && self.has_removed_hour(hour_of(key))
    }

    pub fn has_removed_hour(self, hour: Option<Hour>) -> bool {
        self.horizon > 0 && hour.is_some_and(|hour| hour.unix_time() < self.horizon.into())
    }

    #[inline]
    pub fn to_bits(self) -> u64 {
        u64::from(self.period.map_or(0, NonZeroU32::get)) << u32::BITS | u64::from(self.horizon)
    }

    #[inline]
    pub fn from_bits(bits: u64) -> Retention {
        Retention {
            period: NonZeroU32::new((bits >> u32::BITS) as u32),
            horizon: bits as u32,
        }
    }
}
