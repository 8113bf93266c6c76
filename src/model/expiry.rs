//! The moment an item stops existing.

use serde::{Deserialize, Serialize};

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
