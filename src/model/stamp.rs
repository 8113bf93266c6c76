//! The hybrid clock, whose readings are the CAS values and sequence numbers of changes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Unix nanoseconds, or one more than an earlier stamp if that is higher.
///
/// Each partition and each client remembers the last that it saw, and a change gets a stamp above
/// both. So stamps grow for a key and for a connection, and workers share no counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp(pub u64);

impl Stamp {
    /// The stamp after which the next is `time`.
    #[inline]
    pub fn just_before(time: Duration) -> Stamp {
        Stamp((time.as_nanos() as u64).saturating_sub(1))
    }

    #[inline]
    pub fn next(self) -> Stamp {
        Stamp(self.0 + 1)
    }
}
