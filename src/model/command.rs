//! The commands, as data and free of any dialect.

use serde::{Deserialize, Serialize};

use super::Expiry;

/// An expiry as clients send it: 0 for never, seconds up to 30 days, else a Unix time.
/// A negative one has already passed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ttl(pub i64);

impl Ttl {
    const DAY: i64 = 24 * 60 * 60;
    const LONGEST_DURATION: i64 = 30 * Ttl::DAY;
    const TEN_YEARS: i64 = 3653 * Ttl::DAY;

    #[inline]
    pub fn expiry(self, now: u32) -> Expiry {
        match self.0 {
            ..0 => Expiry::PAST,
            0 => Expiry::NEVER,
            1..=Ttl::LONGEST_DURATION => Expiry(now.saturating_add(self.0 as u32)),
            time => Expiry(time.try_into().unwrap_or(u32::MAX)),
        }
    }

    /// Names that moment, which must be after 1980.
    pub fn until(expiry: Expiry) -> Ttl {
        Ttl(expiry.unix_time().map_or(0, i64::from))
    }

    /// Whether it reads as a date in the 1970s, and so was surely meant as a duration.
    #[inline]
    pub fn is_overlong_duration(self) -> bool {
        self.0 > Ttl::LONGEST_DURATION && self.0 < Ttl::TEN_YEARS
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum StoreMode {
    #[default]
    Set,
    Add,
    Replace,
    Append,
    Prepend,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Store<'a> {
    pub mode: StoreMode,
    #[serde(with = "serde_bytes")]
    pub value: &'a [u8],
    pub flags: u32,
    pub ttl: Ttl,
    /// Use `ttl` only for a new item.
    pub keep_expiry: bool,
    /// Only over the item that has this CAS.
    pub if_cas: Option<u64>,
    /// With an `if_cas` older than the item's, store anyway and mark the item stale.
    pub accept_older_cas: bool,
    /// Let an append or prepend create the item, whatever `if_cas` says.
    pub create: bool,
    /// A CAS of the client's choosing.
    pub new_cas: Option<u64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Step {
    /// Wraps around.
    Up(u64),
    /// Stops at zero.
    Down(u64),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Count {
    pub step: Step,
    /// The value and expiry to give an absent counter, which then takes no step. `if_cas` does
    /// not prevent this.
    pub create: Option<(u64, Ttl)>,
    /// The new expiry of a counter that is already there.
    pub touch: Option<Ttl>,
    pub if_cas: Option<u64>,
    pub new_cas: Option<u64>,
}

impl Count {
    pub fn by(step: Step) -> Count {
        Count {
            step,
            create: None,
            touch: None,
            if_cas: None,
            new_cas: None,
        }
    }
}

/// A delete that leaves the item in place, emptied or marked stale for meta clients.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Invalidate {
    pub empty: bool,
    pub mark_stale: bool,
    /// For the emptied item.
    pub flags: u32,
    pub touch: Option<Ttl>,
    pub if_cas: Option<u64>,
    pub new_cas: Option<u64>,
}

/// A read that may also change the item.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Fetch {
    pub touch: Option<Ttl>,
    /// Do not count it as a use of the item.
    pub peek: bool,
    pub lease: Option<Lease>,
    /// The reply has no use for the value, so another node need not send it.
    pub ignores_value: bool,
}

/// Asks to be the one client that refreshes an item that is stale, absent or about to expire.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Lease {
    /// Put an empty item with this expiry in the place of an absent one.
    pub create: Option<Ttl>,
    pub if_expiring_before: Option<Ttl>,
    /// Compare that with the expiry that the fetch sets, instead of the one that it finds.
    pub judges_new_expiry: bool,
    pub new_cas: Option<u64>,
}

/// Decimal digits, with the `+` and surrounding white space that memcached allows.
#[inline]
pub fn parse_counter(value: &[u8]) -> Option<u64> {
    str::from_utf8(value.trim_ascii()).ok()?.parse().ok()
}
