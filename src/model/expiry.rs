//! The moment an item stops existing.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::is_counter_key;

/// How many seconds a counter outlives its events. The groups of a cluster differ a little in time.
pub const COUNTER_MARGIN: u32 = 4;

/// A Unix time in seconds. Later expiries compare greater, and `NEVER` greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Expiry(pub u32);

impl Expiry {
    pub const NEVER: Expiry = Expiry(u32::MAX);
    pub const PAST: Expiry = Expiry(0);

    #[inline]
    pub fn has_passed(self, now: u32) -> bool {
        self.0 <= now
    }

    /// What an item with this key is given, if it is written `now` where `max_ttl` is in force.
    #[inline(always)]
    pub fn capped(self, max_ttl: Option<NonZeroU32>, key: &[u8], now: u32) -> Expiry {
        let Some(seconds) = max_ttl else {
            return self;
        };
        let start = now.saturating_add(u32::from(is_counter_key(key)) * COUNTER_MARGIN);
        self.min(Expiry(start.saturating_add(seconds.get())))
    }

    pub fn unix_time(self) -> Option<u32> {
        (self != Expiry::NEVER).then_some(self.0)
    }

    pub fn seconds_left(self, now: u32) -> Option<u32> {
        self.unix_time().map(|time| time.saturating_sub(now))
    }
}

impl Default for Expiry {
    fn default() -> Expiry {
        Expiry::NEVER
    }
}
